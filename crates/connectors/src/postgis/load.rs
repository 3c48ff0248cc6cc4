//! The one transaction in which rows are written to a table.
//!
//! Rows go by binary `COPY`, which needs each column's exact type. A new table is made with the rows'
//! own types. An existing table that has others is filled through a temporary one, so that PostgreSQL
//! converts the values as its `INSERT` would.

use std::collections::BTreeSet;
use std::pin::Pin;

use bytes::Bytes;
use craton_pgtypes::{WireType, copy};
use craton_types::Edges;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, SchemaRef, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use futures::SinkExt;
use tokio_postgres::CopyInSink;

use super::address::Address;
use super::connection::{Connection, database_error};
use super::quoting::{TableName, identifier};
use super::relation::{Column, FreeNumeric, Relation, Source, find_table};
use super::spatial_ref_sys::Postgis;
use super::typmod::CommonShape;

/// What becomes of a table that exists already.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It is an error.
    Create,
    Append,
    Replace,
}

/// Where and how to write.
pub struct Load {
    pub address: Address,
    /// The table as the user wrote it.
    pub table: String,
    pub mode: Mode,
    pub makes_spatial_index: bool,
    pub primary_key: Vec<String>,
}

/// A write that has begun. Unless it is committed, the database stays as it was.
pub struct Transaction {
    connection: Connection,
    postgis: Option<Postgis>,
    /// The quoted table that takes the rows, and its quoted columns.
    table: String,
    names: Vec<String>,
    wire_types: Vec<WireType>,
    /// For a table that is made here, what the geometries of each column have in common.
    shapes: Option<Vec<CommonShape>>,
    copy: Option<Pin<Box<CopyInSink<Bytes>>>>,
    rows: u64,
    rounded_columns: BTreeSet<String>,
    /// The statements that follow the last row.
    ending: Vec<String>,
}

impl Load {
    /// Begins to write rows that have these columns.
    pub async fn begin(&self, schema: SchemaRef) -> Result<Transaction> {
        let connection = Connection::open(&self.address).await?;
        connection.run("BEGIN").await?;
        let existing = find_table(&connection, &self.table).await?;
        let mut transaction = Transaction {
            postgis: Postgis::find(&connection).await?,
            connection,
            table: String::new(),
            names: schema.fields().iter().map(|field| identifier(field.name())).collect(),
            wire_types: schema.fields().iter().map(|field| WireType::of(field)).collect(),
            shapes: None,
            copy: None,
            rows: 0,
            rounded_columns: BTreeSet::new(),
            ending: Vec::new(),
        };
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        match (existing, self.mode) {
            (Some(_), Mode::Create) => {
                return exec_err!(
                    "the table exists already\nhelp: give the option mode 'append' or 'replace'"
                );
            }
            (Some(table), Mode::Append) => transaction.append_to(table, &names).await?,
            (Some(table), Mode::Replace) => {
                // The old table can be read until the end, also by the query that is being written.
                let staged = TableName { table: staging_name(), ..table.clone() }.quoted();
                transaction.create(&staged).await?;
                transaction.ending.push(format!("DROP TABLE {}", table.quoted()));
                transaction
                    .ending
                    .push(format!("ALTER TABLE {staged} RENAME TO {}", identifier(&table.table)));
                transaction.ending.extend(self.finishing(
                    &table,
                    &names,
                    &transaction.wire_types,
                )?);
            }
            (None, _) => {
                let table = TableName::parse(&self.table)?;
                transaction.create(&table.quoted()).await?;
                transaction.ending.extend(self.finishing(
                    &table,
                    &names,
                    &transaction.wire_types,
                )?);
            }
        }
        Ok(transaction)
    }

    /// The statements that give a new table its key, indexes and statistics. They are quickest last.
    fn finishing(
        &self,
        table: &TableName,
        names: &[&str],
        types: &[WireType],
    ) -> Result<Vec<String>> {
        let table = table.quoted();
        let mut statements = Vec::new();
        let key_column = |wanted: &String| {
            let found = position_of(wanted, names).map(|index| identifier(names[index]));
            found.ok_or_else(|| {
                exec_datafusion_err!("the primary key {wanted} is no column of the query")
            })
        };
        let key = self.primary_key.iter().map(key_column).collect::<Result<Vec<_>>>()?;
        if !key.is_empty() {
            statements.push(format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", key.join(", ")));
        }
        for (name, wire_type) in names.iter().zip(types) {
            if self.makes_spatial_index && matches!(wire_type, WireType::Spatial(_)) {
                statements
                    .push(format!("CREATE INDEX ON {table} USING gist ({})", identifier(name)));
            }
        }
        statements.push(format!("ANALYZE {table}"));
        Ok(statements)
    }
}

impl Transaction {
    /// Makes the table that takes the rows, with their own types.
    async fn create(&mut self, table: &str) -> Result<()> {
        self.number_crss().await?;
        let shapes = vec![CommonShape::Unseen; self.names.len()];
        self.connection
            .run(&format!("CREATE TABLE {table} ({})", self.declarations(&shapes)))
            .await?;
        table.clone_into(&mut self.table);
        self.shapes = Some(shapes);
        Ok(())
    }

    /// Gives each geometry column the database's SRID for its CRS.
    async fn number_crss(&mut self) -> Result<()> {
        for wire_type in &mut self.wire_types {
            let WireType::Spatial(spatial) = wire_type else { continue };
            let Some(postgis) = &self.postgis else {
                return exec_err!(
                    "the database has no PostGIS\nhelp: run CREATE EXTENSION postgis in it"
                );
            };
            spatial.srid = match &spatial.geometry.crs {
                Some(crs) => Some(postgis.srid(&self.connection, crs).await?),
                None => (spatial.geometry.edges == Edges::Spherical).then_some(4326),
            };
        }
        Ok(())
    }

    fn declarations(&self, shapes: &[CommonShape]) -> String {
        let declare =
            |(index, shape)| format!("{} {}", self.names[index], self.sql_type(index, shape));
        shapes.iter().copied().enumerate().map(declare).collect::<Vec<_>>().join(", ")
    }

    fn sql_type(&self, column: usize, shape: CommonShape) -> String {
        match (&self.wire_types[column], &self.postgis) {
            (own @ WireType::Spatial(spatial), Some(postgis)) => {
                format!("{}.{own}{}", postgis.schema, shape.modifiers(spatial.srid))
            }
            (own, _) => own.to_string(),
        }
    }

    /// Matches the rows' columns with those of an existing table. Its other columns get their defaults.
    async fn append_to(&mut self, table: TableName, names: &[&str]) -> Result<()> {
        let quoted = table.quoted();
        let relation =
            Relation::describe(&self.connection, Source::Table(table), FreeNumeric::Decimal)
                .await?;
        let targets = matching_columns(names, &self.wire_types, &relation.columns)?;
        self.number_crss().await?;
        for (wire_type, target) in self.wire_types.iter_mut().zip(&targets) {
            if let (WireType::Spatial(own), WireType::Spatial(theirs)) =
                (wire_type, &target.wire_type)
            {
                if own.srid == theirs.srid {
                    continue;
                }
                own.geometry.unify(&theirs.geometry).map_err(|it| {
                    exec_datafusion_err!("column {}: {}", target.name, it.message())
                })?;
                own.srid = theirs.srid.or(own.srid);
            }
        }
        let target_names: Vec<String> =
            targets.iter().map(|target| identifier(&target.name)).collect();
        let takes_as_it_is = |(own, target): (&WireType, &&Column)| {
            target.is_native
                && own.oid() == target.wire_type.oid()
                && (own.oid().is_some() || own.to_string() == target.wire_type.to_string())
        };
        if self.wire_types.iter().zip(&targets).all(takes_as_it_is) {
            self.table = quoted;
            self.names = target_names;
            return Ok(());
        }
        self.table = format!("pg_temp.{}", staging_name());
        let declarations = self.declarations(&vec![CommonShape::Mixed; names.len()]);
        self.connection
            .run(&format!("CREATE TABLE {} ({declarations}) ON COMMIT DROP", self.table))
            .await?;
        // INSERT would read a quoted text as the column's type, but a column of texts needs a cast.
        let value = |((name, own), target): ((&String, &WireType), &&Column)| match own {
            WireType::Text => format!("{name}::{}", target.sql_type),
            WireType::Array(member) if **member == WireType::Text => {
                format!("{name}::{}", target.sql_type)
            }
            _ => name.clone(),
        };
        let values: Vec<String> =
            self.names.iter().zip(&self.wire_types).zip(&targets).map(value).collect();
        let insert = format!(
            "INSERT INTO {quoted} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
            target_names.join(", "),
            values.join(", "),
            self.table
        );
        // A type that cannot be converted is refused now, and not after all the rows.
        self.connection.prepare(&insert).await.map_err(database_error)?;
        self.ending.push(insert);
        Ok(())
    }

    /// Sends some rows.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.fit_modifiers(batch).await?;
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if has_nanoseconds(array)? {
                self.rounded_columns.insert(field.name().clone());
            }
        }
        let mut bytes = Vec::new();
        let copy = match &mut self.copy {
            Some(copy) => copy,
            none => {
                // The rows of a table that nobody else can see yet need not be rewritten by a later vacuum.
                let freeze = if self.shapes.is_some() { ", FREEZE" } else { "" };
                let sql = format!(
                    "COPY {} ({}) FROM STDIN (FORMAT binary{freeze})",
                    self.table,
                    self.names.join(", ")
                );
                bytes.extend(copy::HEADER);
                none.insert(Box::pin(self.connection.copy_in(&sql).await.map_err(database_error)?))
            }
        };
        copy::write_rows(batch, &self.wire_types, &mut bytes)?;
        copy.send(bytes.into()).await.map_err(database_error)
    }

    /// Has the type of each new geometry column declare as much as is true of its rows. That is known
    /// only at the end, but changing it rewrites the table. So it is set by the first geometries, and
    /// widened by the first that differ, which can happen only twice.
    async fn fit_modifiers(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(mut shapes) = self.shapes.clone() else { return Ok(()) };
        for (index, shape) in shapes.iter_mut().enumerate() {
            if !matches!(self.wire_types[index], WireType::Spatial(_)) {
                continue;
            }
            let before = std::mem::replace(shape, shape.with(batch.column(index))?);
            if *shape != before {
                self.end_copy().await?;
                let sql_type = self.sql_type(index, *shape);
                self.connection
                    .run(&format!(
                        "ALTER TABLE {} ALTER {} TYPE {sql_type}",
                        self.table, self.names[index]
                    ))
                    .await?;
            }
        }
        self.shapes = Some(shapes);
        Ok(())
    }

    async fn end_copy(&mut self) -> Result<()> {
        if let Some(mut copy) = self.copy.take() {
            copy.send(Bytes::from_static(copy::TRAILER)).await.map_err(database_error)?;
            self.rows += copy.as_mut().finish().await.map_err(database_error)?;
        }
        Ok(())
    }

    /// The columns some of whose times were finer than a microsecond.
    pub fn rounded_columns(&self) -> &BTreeSet<String> {
        &self.rounded_columns
    }

    /// Makes the rows visible, and gives their number.
    pub async fn commit(mut self) -> Result<u64> {
        self.end_copy().await?;
        for statement in &self.ending {
            self.connection.run(statement).await?;
        }
        self.connection.run("COMMIT").await?;
        Ok(self.rows)
    }
}

fn staging_name() -> String {
    format!("craton_load_{:016x}", rand::random::<u64>())
}

/// The exact spelling wins, and then the only one that differs in letter case.
fn position_of(wanted: &str, names: &[&str]) -> Option<usize> {
    let mut alike = (0..names.len()).filter(|index| names[*index].eq_ignore_ascii_case(wanted));
    names
        .iter()
        .position(|name| *name == wanted)
        .or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// The column of the table for each of the rows' columns. If each side has one geometry, their names
/// may differ, since files say `geometry` and tables often `geom`.
fn matching_columns<'a>(
    names: &[&str],
    types: &[WireType],
    columns: &'a [Column],
) -> Result<Vec<&'a Column>> {
    let is_spatial = |wire_type: &WireType| matches!(wire_type, WireType::Spatial(_));
    let theirs: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let their_geometries: Vec<&Column> =
        columns.iter().filter(|it| is_spatial(&it.wire_type)).collect();
    let has_one_geometry = types.iter().filter(|it| is_spatial(it)).count() == 1;
    let find =
        |(name, own): (&&str, &WireType)| match (position_of(name, &theirs), &their_geometries[..])
        {
            (Some(index), _) => Ok(&columns[index]),
            (None, [only]) if has_one_geometry && is_spatial(own) => Ok(*only),
            _ => exec_err!(
                "the table has no column {name}\nhelp: its columns are {}",
                theirs.join(", ")
            ),
        };
    names.iter().zip(types).map(find).collect()
}

fn has_nanoseconds(array: &ArrayRef) -> Result<bool> {
    use DataType::{Duration, Time64, Timestamp};
    use TimeUnit::Nanosecond;
    match array.data_type() {
        Timestamp(Nanosecond, _) | Time64(Nanosecond) | Duration(Nanosecond) => {
            let counts = cast(array, &DataType::Int64)?;
            Ok(counts.as_primitive::<Int64Type>().iter().flatten().any(|count| count % 1000 != 0))
        }
        DataType::List(_) => has_nanoseconds(array.as_list::<i32>().values()),
        _ => Ok(false),
    }
}
