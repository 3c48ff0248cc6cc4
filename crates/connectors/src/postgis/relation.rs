//! The columns of a table or a query in a database.

use craton_pgtypes::{Spatial, WireType};
use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::{Result, plan_err};
use tokio_postgres::types::Kind;

use super::connection::{Connection, database_error};
use super::quoting::{TableName, identifier};
use super::spatial_ref_sys::Postgis;
use super::typmod::declared_srid;

const BPCHAR_OID: u32 = 1042;
/// The most tables that a message suggests.
const SUGGESTED_TABLES: usize = 20;

/// What to read.
#[derive(Debug, Clone)]
pub enum Source {
    Table(TableName),
    Query(String),
}

/// What a `numeric` that declares no scale is read as.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FreeNumeric {
    #[default]
    Decimal,
    Double,
    Text,
}

/// A table, view or query.
#[derive(Debug, Clone)]
pub struct Relation {
    pub source: Source,
    pub columns: Vec<Column>,
    pub postgis: Option<Postgis>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    /// The type in which its values are fetched.
    pub wire_type: WireType,
    /// Whether that is its own type. If not, the server casts the values.
    pub is_native: bool,
    /// Its own type as SQL, with no modifier.
    pub sql_type: String,
}

impl Column {
    /// The SQL of its values in the type in which they are fetched.
    pub fn value(&self) -> String {
        let name = identifier(&self.name);
        if self.is_native { name } else { format!("{name}::{}", self.wire_type) }
    }
}

impl Source {
    /// It as an item of `FROM`.
    pub fn sql(&self) -> String {
        match self {
            Self::Table(name) => name.quoted(),
            // The query may end with a comment.
            Self::Query(query) => {
                format!("(\n{}\n) AS query", query.trim_end().trim_end_matches(';'))
            }
        }
    }
}

impl Relation {
    /// Finds the columns. Only a geometry that declares no SRID has a row read, to find one.
    pub async fn describe(
        connection: &Connection,
        source: Source,
        numeric: FreeNumeric,
    ) -> Result<Self> {
        let postgis = Postgis::find(connection).await?;
        let from = source.sql();
        let statement =
            connection.prepare(&format!("SELECT * FROM {from}")).await.map_err(database_error)?;
        let mut columns: Vec<Column> = Vec::new();
        for column in statement.columns() {
            let name = column.name().to_owned();
            if columns.iter().any(|other| other.name == name) {
                return plan_err!(
                    "the query has two columns named {name}\nhelp: rename one with AS"
                );
            }
            let own = column.type_();
            let edges = match own.name() {
                "geometry" => Some(Edges::Planar),
                "geography" => Some(Edges::Spherical),
                _ => None,
            };
            let (wire_type, is_native) = match (&postgis, edges) {
                (Some(postgis), Some(edges)) => {
                    let spatial = spatial_type(connection, postgis, &from, column, edges).await?;
                    (WireType::Spatial(spatial), true)
                }
                _ => plain_type(column, numeric),
            };
            // Without a length, `character` would mean one character, and so would cut a text.
            let sql_type = match own.oid() {
                BPCHAR_OID => "text".to_owned(),
                _ => format!("{}.{}", identifier(own.schema()), identifier(own.name())),
            };
            columns.push(Column { name, wire_type, is_native, sql_type });
        }
        Ok(Self { source, columns, postgis })
    }
}

/// The type in which a column is fetched, and whether it is the column's own. Whatever has no
/// counterpart here, such as a `uuid` or an enum, is fetched as its text.
fn plain_type(column: &tokio_postgres::Column, numeric: FreeNumeric) -> (WireType, bool) {
    let is_array = matches!(column.type_().kind(), Kind::Array(_));
    let cast_to =
        |member| (if is_array { WireType::Array(Box::new(member)) } else { member }, false);
    let Some(own) = WireType::from_oid(column.type_().oid(), column.type_modifier()) else {
        return cast_to(WireType::Text);
    };
    let member = if let WireType::Array(member) = &own { &**member } else { &own };
    match (member, numeric) {
        (WireType::Numeric(None), FreeNumeric::Double) => cast_to(WireType::Float8),
        (WireType::Numeric(None), FreeNumeric::Text) => cast_to(WireType::Text),
        _ => (own, true),
    }
}

async fn spatial_type(
    connection: &Connection,
    postgis: &Postgis,
    from: &str,
    column: &tokio_postgres::Column,
    edges: Edges,
) -> Result<Spatial> {
    let mut srid = declared_srid(column.type_modifier());
    if srid.is_none() {
        let name = identifier(column.name());
        let sql = format!(
            "SELECT {}.ST_SRID({name}) FROM {from} WHERE {name} IS NOT NULL LIMIT 1",
            postgis.schema
        );
        let row = connection.query_typed_opt(&sql, &[]).await.map_err(database_error)?;
        srid = row.map(|row| row.get(0)).filter(|srid| *srid > 0);
    }
    let crs = match srid {
        Some(srid) => postgis.crs(connection, srid).await?,
        None => (edges == Edges::Spherical).then(Crs::lon_lat),
    };
    let srid = srid.or_else(|| crs.as_ref()?.srid());
    // PostGIS may leave the usual SRID out of a geography's bytes.
    let adopts_unknown = edges == Edges::Spherical;
    Ok(Spatial { geometry: GeometryType { crs, edges }, srid, adopts_unknown })
}

/// The table, view or the like that `text` names, with its schema. If SQL's reading of the text names
/// none, its exact letters are tried, as a list of tables in QGIS shows them.
pub async fn find_table(connection: &Connection, text: &str) -> Result<Option<TableName>> {
    let sql = "SELECT nspname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
               WHERE c.oid = coalesce(to_regclass($1), to_regclass($2))";
    let as_in_sql = TableName::parse(text)?.quoted();
    let exact =
        if text.contains('"') { as_in_sql.clone() } else { TableName::verbatim(text).quoted() };
    let row = connection.query_opt(sql, &[&as_in_sql, &exact]).await.map_err(database_error)?;
    Ok(row.map(|row| TableName { schema: row.get(0), table: row.get(1) }))
}

/// Some of the tables and views that the user may read, in words for a message.
pub async fn list_tables(connection: &Connection) -> Result<String> {
    let sql = format!(
        "SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
         WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND has_any_column_privilege(c.oid, 'SELECT') \
         AND nspname NOT IN ('pg_catalog', 'information_schema') \
         AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e') \
         ORDER BY 1 LIMIT {SUGGESTED_TABLES} + 1"
    );
    let rows = connection.query_typed(&sql, &[]).await.map_err(database_error)?;
    let mut names: Vec<&str> = rows.iter().map(|row| row.get(0)).collect();
    if let Some(last) = names.get_mut(SUGGESTED_TABLES) {
        *last = "and more";
    }
    Ok(if names.is_empty() {
        "it has no tables".to_owned()
    } else {
        format!("its tables are {}", names.join(", "))
    })
}
