//! The rows that DuckDB keeps in the catalog itself, when a statement adds only a few.
//!
//! SQLite has them as integers, bytes, and the text that DuckDB shows for every other value.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryViewArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::columns::{self, StoredColumn};
use super::values::parse;
use super::{Fallible, IS_LIVE, query, quoted};

/// The number of columns before the table's own: `row_id`, `begin_snapshot` and `end_snapshot`.
const SYSTEM_COLUMNS: usize = 3;

/// Where the rows of a batch are in the catalog.
pub(super) struct InlinedRows {
    pub table: String,
    pub row_ids: Vec<i64>,
}

fn tables_of(connection: &Connection, table: i64) -> Fallible<Vec<String>> {
    let sql = "SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = ? ORDER BY schema_version";
    query(connection, sql, [table], |row| Ok(row.get(0)?))
}

/// A table's inlined rows in a snapshot: a batch for each version of its columns that has some.
pub(super) fn load(
    connection: &Connection,
    snapshot: i64,
    table: i64,
) -> Fallible<Vec<(InlinedRows, RecordBatch)>> {
    let mut all = Vec::new();
    for name in tables_of(connection, table)? {
        let sql = format!("SELECT * FROM {} WHERE {IS_LIVE} ORDER BY row_id", quoted(&name));
        let mut row_ids = Vec::new();
        let mut written_in = 0;
        let rows = query(connection, &sql, [snapshot], |row| {
            row_ids.push(row.get(0)?);
            written_in = row.get(1)?;
            let positions = SYSTEM_COLUMNS..row.as_ref().column_count();
            positions.map(|position| Ok(bytes_of(row.get_ref(position)?))).collect()
        })?;
        let rows: Vec<Vec<Option<Vec<u8>>>> = rows;
        let Some(first) = rows.first() else { continue };
        let columns = columns::load(connection, written_in, table)?;
        if columns.len() != first.len() {
            return Err(format!("the table {name} does not have the columns that it should").into());
        }
        let mut arrays = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            let cells = rows.iter().map(|row| row[position].as_deref());
            arrays.push(if column.field(false).data_type().is_binary() {
                Arc::new(BinaryViewArray::from_iter(cells)) as ArrayRef
            } else {
                let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                parse(cells.map(|cell| cell.map(text)).collect(), column)?
            });
        }
        let fields: Vec<_> = columns.iter().map(|column| column.field(true)).collect();
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
        all.push((InlinedRows { table: name, row_ids }, batch));
    }
    Ok(all)
}

fn bytes_of(value: ValueRef<'_>) -> Option<Vec<u8>> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string().into_bytes()),
        ValueRef::Real(number) => Some(number.to_string().into_bytes()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes.to_vec()),
    }
}

/// Deletes all of a table's inlined rows from `snapshot` on.
pub(super) fn end_all(connection: &Connection, snapshot: i64, table: i64) -> Fallible<()> {
    for name in tables_of(connection, table)? {
        let sql =
            format!("UPDATE {} SET end_snapshot = ? WHERE end_snapshot IS NULL", quoted(&name));
        connection.execute(&sql, [snapshot])?;
    }
    Ok(())
}

/// DuckDB adds rows to a table's latest inlined table, so there must be a new one for new columns.
pub(super) fn follow_columns(
    connection: &Connection,
    table: i64,
    schema_version: i64,
    columns: &[StoredColumn],
) -> Fallible<()> {
    if tables_of(connection, table)?.is_empty() {
        return Ok(());
    }
    let name = format!("ducklake_inlined_data_{table}_{schema_version}");
    let mut sql =
        format!("CREATE TABLE {name} (row_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT");
    for column in columns {
        // DuckDB inlines no rows of such a table.
        if ["row_id", "begin_snapshot", "end_snapshot"].contains(&&*column.name.to_lowercase()) {
            return Ok(());
        }
        let sqlite_type = match column.field(false).data_type() {
            DataType::UInt64 => "VARCHAR",
            DataType::Boolean => "BIGINT",
            DataType::BinaryView => "BLOB",
            other if other.is_integer() => "BIGINT",
            _ => "VARCHAR",
        };
        sql += &format!(", {} {sqlite_type}", quoted(&column.name));
    }
    connection.execute(&(sql + ")"), [])?;
    let sql = "INSERT INTO ducklake_inlined_data_tables VALUES (?, ?, ?)";
    connection.execute(sql, (table, name, schema_version))?;
    Ok(())
}
