//! The rows that DuckDB keeps in the catalog itself, when a statement adds only a few.
//!
//! SQLite has them as integers, bytes, and the text that DuckDB shows for every other value.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, ListArray, MapArray, RecordBatch, StringViewArray, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, exec_datafusion_err};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::columns::{self, StoredColumn};
use super::conform::strict_cast;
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

/// The values of `column` that DuckDB shows as `texts`, in the type of its field with ids.
pub(super) fn parse(texts: Vec<Option<String>>, column: &StoredColumn) -> Result<ArrayRef> {
    let data_type = column.field(true).data_type().clone();
    let nulls = Some(NullBuffer::from_iter(texts.iter().map(Option::is_some)));
    let members = || -> Vec<Vec<&str>> {
        texts.iter().map(|text| text.as_deref().map(members_of).unwrap_or_default()).collect()
    };
    let offsets = |members: &[Vec<&str>]| OffsetBuffer::from_lengths(members.iter().map(Vec::len));
    Ok(match (data_type, &column.children[..]) {
        (DataType::List(item), [child]) => {
            let members = members();
            let values = parse(members.iter().flatten().map(|it| value_of(it)).collect(), child)?;
            Arc::new(ListArray::try_new(item, offsets(&members), values, nulls)?)
        }
        (DataType::Struct(fields), children) => {
            let members = members();
            let field = |(position, child)| {
                let value =
                    |row: &Vec<&str>| value_of(split(row.get::<usize>(position)?, ':', 2).pop()?);
                parse(members.iter().map(value).collect(), child)
            };
            let arrays = children.iter().enumerate().map(field).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields, arrays, nulls)?)
        }
        (DataType::Map(entries, is_sorted), children) => {
            let members = members();
            let side = |(position, child)| {
                let value = |entry: &&str| value_of(split(entry, '=', 2).get::<usize>(position)?);
                parse(members.iter().flatten().map(value).collect(), child)
            };
            let arrays = children.iter().enumerate().map(side).collect::<Result<_>>()?;
            let fields = children.iter().enumerate();
            let fields =
                fields.map(|(position, child)| child.field(true).with_nullable(position > 0));
            let pairs = StructArray::try_new(fields.collect(), arrays, None)?;
            Arc::new(MapArray::try_new(entries, offsets(&members), pairs, nulls, is_sorted)?)
        }
        (DataType::BinaryView, _) => Arc::new(BinaryViewArray::from_iter(
            texts.iter().map(|text| text.as_deref().map(unescape)),
        )),
        (data_type, _) => {
            let texts: ArrayRef = Arc::new(StringViewArray::from(texts.clone()));
            strict_cast(&texts, &data_type).map_err(|cause| {
                exec_datafusion_err!("column {}: {}", column.name, cause.message())
            })?
        }
    })
}

/// What is between the commas of `[a, b]` or `{a, b}`.
fn members_of(text: &str) -> Vec<&str> {
    let inner = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
    if inner.is_empty() { Vec::new() } else { split(inner, ',', usize::MAX) }
}

/// `text` cut into up to `most` pieces, at each `separator` that is in no quotes and no brackets.
fn split(text: &str, separator: char, most: usize) -> Vec<&str> {
    let mut depth = 0_i32;
    let mut is_quoted = false;
    let mut is_escaped = false;
    let pieces = text.splitn(most, |letter| {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' if is_quoted => is_escaped = true,
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '[' | '{' | '(' => depth += 1,
            ']' | '}' | ')' => depth -= 1,
            _ => return letter == separator && depth == 0,
        }
        false
    });
    pieces.map(|piece| piece.trim_start_matches(' ')).collect()
}

/// The text of a member, which is quoted only if it could otherwise be misread.
fn value_of(member: &str) -> Option<String> {
    let Some(inner) = member.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) else {
        return (member != "NULL").then(|| member.to_owned());
    };
    let mut is_escaped = false;
    let is_kept = |letter: &char| {
        is_escaped = !is_escaped && *letter == '\\';
        !is_escaped
    };
    Some(inner.chars().filter(is_kept).collect())
}

/// The bytes of a text in which `\xFF` stands for any byte that is not printable.
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split("\\x");
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).unwrap_or(("", piece));
        bytes.extend(u8::from_str_radix(digits, 16).ok());
        bytes.extend(rest.bytes());
    }
    bytes
}
