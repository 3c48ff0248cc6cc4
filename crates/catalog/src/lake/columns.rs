//! Columns as the catalog records them, and the Arrow types that stand for its types.

use std::collections::HashMap;
use std::sync::Arc;

use craton_types::{GeometryType, JsonType, type_name};
use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::common::{Result, not_impl_err};
use rusqlite::Connection;

use super::{Fallible, IS_LIVE, query};

/// The key of the metadata in which an Arrow field has its Parquet field id.
pub(super) const FIELD_ID: &str = "PARQUET:field_id";

/// A column, or a member of a nested one. Files know it by its id, so a change of name rewrites none.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct StoredColumn {
    pub id: i64,
    pub name: String,
    /// DuckLake's name for its type.
    pub type_name: String,
    /// The text of its value in the files that were written before it was added.
    pub initial_default: Option<String>,
    pub default: Option<StoredDefault>,
    pub is_nullable: bool,
    pub children: Vec<StoredColumn>,
}

/// A default, as every program that reads the catalog understands it.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum StoredDefault {
    /// The text of a value.
    Literal(String),
    /// An expression in DuckDB's SQL.
    Expression(String),
}

/// The types that are the same thing in DuckLake and in Arrow.
fn plain_types() -> [(&'static str, DataType); 20] {
    use DataType::*;
    [
        ("boolean", Boolean),
        ("int8", Int8),
        ("int16", Int16),
        ("int32", Int32),
        ("int64", Int64),
        ("uint8", UInt8),
        ("uint16", UInt16),
        ("uint32", UInt32),
        ("uint64", UInt64),
        ("float32", Float32),
        ("float64", Float64),
        ("varchar", Utf8View),
        ("blob", BinaryView),
        ("date", Date32),
        ("time", Time64(TimeUnit::Microsecond)),
        ("timestamp", Timestamp(TimeUnit::Microsecond, None)),
        ("timestamp_s", Timestamp(TimeUnit::Second, None)),
        ("timestamp_ms", Timestamp(TimeUnit::Millisecond, None)),
        ("timestamp_ns", Timestamp(TimeUnit::Nanosecond, None)),
        ("timestamptz", Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
    ]
}

impl StoredColumn {
    /// A new column for values of `data_type`. It and its members take the ids after `last_id`.
    pub fn new(name: &str, data_type: &DataType, last_id: &mut i64) -> Result<Self> {
        let column = match data_type {
            _ if GeometryType::of(data_type).is_some() => Self::leaf(name, "geometry", last_id),
            _ if JsonType::of(data_type).is_some() => Self::leaf(name, "json", last_id),
            // DuckLake's intervals keep only milliseconds, and none that is negative.
            DataType::Interval(_) | DataType::Null => Self::leaf(name, "varchar", last_id),
            DataType::Duration(_) => Self::leaf(name, "int64", last_id),
            other => match Self::member(name, other, last_id) {
                Some(column) => column,
                None => {
                    return not_impl_err!(
                        "storing the column {name}, of the type {}, in a database\n\
                         help: cast it, unnest it, or use CREATE TEMP TABLE",
                        type_name(data_type)
                    );
                }
            },
        };
        Ok(column)
    }

    fn leaf(name: &str, type_name: &str, last_id: &mut i64) -> Self {
        *last_id += 1;
        Self {
            id: *last_id,
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            initial_default: None,
            default: None,
            is_nullable: true,
            children: Vec::new(),
        }
    }

    /// A column of a type that may also be nested, if DuckLake has that type.
    fn member(name: &str, data_type: &DataType, last_id: &mut i64) -> Option<Self> {
        use DataType::*;
        let mut members: Vec<(&str, &DataType)> = Vec::new();
        let type_name = match data_type {
            Dictionary(_, values) => return Self::member(name, values, last_id),
            Utf8 | LargeUtf8 => "varchar".to_owned(),
            Binary | LargeBinary | FixedSizeBinary(_) => "blob".to_owned(),
            Float16 => "float32".to_owned(),
            Date64 => "date".to_owned(),
            Time32(_) | Time64(_) => "time".to_owned(),
            Timestamp(_, Some(_)) => "timestamptz".to_owned(),
            Timestamp(TimeUnit::Second | TimeUnit::Millisecond, None) => "timestamp".to_owned(),
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                (*digits <= 38 && *scale >= 0).then(|| format!("decimal({digits},{scale})"))?
            }
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                members.push(("element", item.data_type()));
                "list".to_owned()
            }
            Struct(fields) if !fields.is_empty() => {
                members.extend(fields.iter().map(|field| (&**field.name(), field.data_type())));
                "struct".to_owned()
            }
            Map(entries, _) => {
                let Struct(pair) = entries.data_type() else { return None };
                members
                    .extend(["key", "value"].into_iter().zip(pair.iter().map(|it| it.data_type())));
                "map".to_owned()
            }
            other => plain_types().into_iter().find(|(_, plain)| plain == other)?.0.to_owned(),
        };
        let mut column = Self::leaf(name, &type_name, last_id);
        for (name, data_type) in members {
            column.children.push(Self::member(name, data_type, last_id)?);
        }
        Some(column)
    }

    pub fn is_geometry(&self) -> bool {
        self.type_name == "geometry"
    }

    /// The column and all its members, each with the id of its parent.
    pub fn flattened(&self) -> Vec<(&Self, Option<i64>)> {
        let members = self.children.iter().flat_map(Self::flattened);
        let members = members.map(|(member, parent)| (member, parent.or(Some(self.id))));
        std::iter::once((self, None)).chain(members).collect()
    }

    /// The Arrow type of its values, if it is not nested and can be both read and written.
    fn writable_type(&self) -> Option<DataType> {
        if let Some(digits) = self.type_name.strip_prefix("decimal(") {
            let (digits, scale) = digits.trim_end_matches(')').split_once(',')?;
            return Some(DataType::Decimal128(
                digits.trim().parse().ok()?,
                scale.trim().parse().ok()?,
            ));
        }
        let name = match self.type_name.as_str() {
            "geometry" => "blob",
            "json" => "varchar",
            other => other,
        };
        plain_types().into_iter().find(|(plain, _)| *plain == name).map(|(_, data_type)| data_type)
    }

    fn readable_type(&self) -> Option<DataType> {
        match self.type_name.as_str() {
            "uuid" => Some(DataType::Utf8View),
            "int128" | "uint128" => Some(DataType::Decimal128(38, 0)),
            "time_ns" => Some(DataType::Time64(TimeUnit::Nanosecond)),
            _ => self.writable_type(),
        }
    }

    /// Refuses a column that another program gave a type which Craton cannot read, or cannot write.
    pub fn check_supported(&self, is_written: bool) -> Result<()> {
        for (leaf, _) in self.flattened().into_iter().filter(|(it, _)| it.children.is_empty()) {
            let data_type = if is_written { leaf.writable_type() } else { leaf.readable_type() };
            if data_type.is_none() {
                let action = if is_written { "writing" } else { "reading" };
                return not_impl_err!(
                    "{action} the column {}, which has DuckLake's type {}\n\
                     help: change its type in the program that made it",
                    self.name,
                    leaf.type_name
                );
            }
        }
        Ok(())
    }

    /// Its field in a scan, or `with_ids` in a file. Geometry is WKB, and JSON is text.
    pub fn field(&self, with_ids: bool) -> Field {
        let members: Vec<Field> = self.children.iter().map(|it| it.field(with_ids)).collect();
        let data_type = match (self.type_name.as_str(), &members[..]) {
            ("list", [item]) if with_ids => DataType::List(Arc::new(item.clone())),
            ("list", [item]) => DataType::new_list(item.data_type().clone(), true),
            ("map", [key, value]) => {
                let mut key = key.clone().with_nullable(false);
                // DataFusion looks a text up only among keys of this type.
                if !with_ids && key.data_type().is_string() {
                    key.set_data_type(DataType::Utf8);
                }
                let pair = Fields::from(vec![key, value.clone()]);
                DataType::Map(Arc::new(Field::new("entries", DataType::Struct(pair), false)), false)
            }
            ("struct", [_, ..]) => DataType::Struct(members.into()),
            _ => self.readable_type().unwrap_or(DataType::Utf8View),
        };
        let id = with_ids.then(|| (FIELD_ID.to_owned(), self.id.to_string()));
        Field::new(&self.name, data_type, true).with_metadata(HashMap::from_iter(id))
    }
}

/// The field id of a file's column or member.
pub(super) fn field_id(field: &Field) -> Option<i64> {
    field.metadata().get(FIELD_ID)?.parse().ok()
}

/// The columns that a table had in a snapshot.
pub(super) fn load(
    connection: &Connection,
    snapshot: i64,
    table: i64,
) -> Fallible<Vec<StoredColumn>> {
    let all = load_where(connection, "table_id = ?2", [snapshot, table])?;
    Ok(all.into_values().next().unwrap_or_default())
}

/// The columns of each table of a snapshot, by the table's id.
pub(super) fn load_all(
    connection: &Connection,
    snapshot: i64,
) -> Fallible<HashMap<i64, Vec<StoredColumn>>> {
    load_where(connection, "true", [snapshot])
}

fn load_where(
    connection: &Connection,
    condition: &str,
    parameters: impl rusqlite::Params,
) -> Fallible<HashMap<i64, Vec<StoredColumn>>> {
    let sql = format!(
        "SELECT table_id, parent_column, column_id, column_name, column_type, initial_default,
                default_value, default_value_type, nulls_allowed
         FROM ducklake_column WHERE {IS_LIVE} AND {condition} ORDER BY column_order"
    );
    let mut by_parent: HashMap<(i64, Option<i64>), Vec<StoredColumn>> = HashMap::new();
    query(connection, &sql, parameters, |row| {
        let is_expression = row.get::<_, Option<String>>(7)?.is_some_and(|it| it == "expression");
        let default = row.get::<_, Option<String>>(6)?.filter(|text| text != "NULL");
        let kind = if is_expression { StoredDefault::Expression } else { StoredDefault::Literal };
        by_parent.entry((row.get(0)?, row.get(1)?)).or_default().push(StoredColumn {
            id: row.get(2)?,
            name: row.get(3)?,
            type_name: row.get::<_, String>(4)?.to_lowercase(),
            initial_default: row.get(5)?,
            default: default.map(kind),
            is_nullable: row.get::<_, Option<bool>>(8)?.unwrap_or(true),
            children: Vec::new(),
        });
        Ok(())
    })?;
    let tables: Vec<i64> =
        by_parent.keys().filter(|key| key.1.is_none()).map(|key| key.0).collect();
    Ok(tables.into_iter().map(|table| (table, take_members(&mut by_parent, table, None))).collect())
}

fn take_members(
    by_parent: &mut HashMap<(i64, Option<i64>), Vec<StoredColumn>>,
    table: i64,
    parent: Option<i64>,
) -> Vec<StoredColumn> {
    let mut members = by_parent.remove(&(table, parent)).unwrap_or_default();
    for member in &mut members {
        member.children = take_members(by_parent, table, Some(member.id));
    }
    members
}
