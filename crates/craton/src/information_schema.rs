//! `information_schema.columns`, with PostgreSQL's names for types. DataFusion's own has Arrow's.

use std::sync::Arc;

use craton_dialect::NUMERIC_COLUMN;
use craton_types::{Edges, GeometryType, JsonType, type_name};
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::{Result, TableReference};
use datafusion::prelude::SessionContext;

use crate::catalogs;

/// What PostgreSQL calls the type of an extension, and a composite type.
const USER_DEFINED: &str = "USER-DEFINED";

/// One row of the listing.
struct Listed {
    /// The names of the column's catalog, schema and table.
    path: [String; 3],
    position: i32,
    field: FieldRef,
}

/// Whether `name` is that of this listing.
pub(crate) fn is_columns(name: &TableReference) -> bool {
    name.schema() == Some("information_schema") && name.table() == "columns"
}

/// A row for each column of the session's tables and views.
pub(crate) async fn columns(context: &SessionContext) -> Result<RecordBatch> {
    let mut rows = Vec::new();
    for (path, table) in catalogs::all_tables(context).await? {
        for (position, field) in (1..).zip(table.schema().fields().iter()) {
            rows.push(Listed { path: path.clone(), position, field: Arc::clone(field) });
        }
    }
    let texts = |of: fn(&Listed) -> Option<String>| -> ArrayRef {
        Arc::new(rows.iter().map(of).collect::<StringArray>())
    };
    let numbers = |of: fn(&Listed) -> Option<i32>| -> ArrayRef {
        Arc::new(rows.iter().map(of).collect::<Int32Array>())
    };
    let is_nullable =
        |row: &Listed| Some(String::from(if row.field.is_nullable() { "YES" } else { "NO" }));
    Ok(RecordBatch::try_from_iter([
        ("table_catalog", texts(|row| Some(row.path[0].clone()))),
        ("table_schema", texts(|row| Some(row.path[1].clone()))),
        ("table_name", texts(|row| Some(row.path[2].clone()))),
        ("column_name", texts(|row| Some(row.field.name().clone()))),
        ("ordinal_position", numbers(|row| Some(row.position))),
        ("column_default", texts(|_| None)),
        ("is_nullable", texts(is_nullable)),
        ("data_type", texts(|row| Some(names_of(row.field.data_type()).0))),
        ("character_maximum_length", numbers(|_| None)),
        ("character_octet_length", numbers(|_| None)),
        ("numeric_precision", numbers(|row| digits_of(row.field.data_type())?.precision)),
        ("numeric_precision_radix", numbers(|row| Some(digits_of(row.field.data_type())?.radix))),
        ("numeric_scale", numbers(|row| digits_of(row.field.data_type())?.scale)),
        ("datetime_precision", numbers(|row| decimals_of_seconds(row.field.data_type()))),
        ("interval_type", texts(|_| None)),
        ("udt_name", texts(|row| Some(names_of(row.field.data_type()).1))),
    ])?)
}

/// A type's `data_type` and `udt_name`. One that PostgreSQL lacks has the name that `DESCRIBE` gives it.
fn names_of(data_type: &DataType) -> (String, String) {
    use DataType::*;
    let edges = GeometryType::of(data_type).map(|geometry| geometry.edges);
    let (standard, internal) = match data_type {
        _ if edges == Some(Edges::Planar) => (USER_DEFINED, "geometry"),
        _ if edges == Some(Edges::Spherical) => (USER_DEFINED, "geography"),
        _ if JsonType::of(data_type) == Some(JsonType::Json) => ("json", "json"),
        _ if JsonType::of(data_type) == Some(JsonType::Jsonb) => ("jsonb", "jsonb"),
        Boolean => ("boolean", "bool"),
        Int8 | UInt8 | Int16 => ("smallint", "int2"),
        UInt16 | Int32 => ("integer", "int4"),
        UInt32 | Int64 => ("bigint", "int8"),
        UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            ("numeric", "numeric")
        }
        Float16 | Float32 => ("real", "float4"),
        Float64 => ("double precision", "float8"),
        Null | Utf8 | LargeUtf8 | Utf8View => ("text", "text"),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => ("bytea", "bytea"),
        Date32 | Date64 => ("date", "date"),
        Time32(_) | Time64(_) => ("time without time zone", "time"),
        Timestamp(_, None) => ("timestamp without time zone", "timestamp"),
        Timestamp(_, Some(_)) => ("timestamp with time zone", "timestamptz"),
        Duration(_) | Interval(_) => ("interval", "interval"),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let (_, member) = names_of(item.data_type());
            return ("ARRAY".to_owned(), format!("_{}", member.trim_start_matches('_')));
        }
        Dictionary(_, values) => return names_of(values),
        other => return (USER_DEFINED.to_owned(), type_name(other)),
    };
    (standard.to_owned(), internal.to_owned())
}

/// How many digits a type of number has, and in which base they are counted.
struct Digits {
    precision: Option<i32>,
    radix: i32,
    scale: Option<i32>,
}

fn digits_of(data_type: &DataType) -> Option<Digits> {
    use DataType::*;
    let (precision, radix, scale) = match data_type {
        Int8 | UInt8 | Int16 => (Some(16), 2, Some(0)),
        UInt16 | Int32 => (Some(32), 2, Some(0)),
        UInt32 | Int64 => (Some(64), 2, Some(0)),
        UInt64 => (Some(20), 10, Some(0)),
        Float16 | Float32 => (Some(24), 2, None),
        Float64 => (Some(53), 2, None),
        bare if *bare == NUMERIC_COLUMN => (None, 10, None),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            (Some(i32::from(*precision)), 10, Some(i32::from(*scale)))
        }
        _ => return None,
    };
    Some(Digits { precision, radix, scale })
}

fn decimals_of_seconds(data_type: &DataType) -> Option<i32> {
    use DataType::*;
    match data_type {
        Date32 | Date64 | Timestamp(TimeUnit::Second, _) => Some(0),
        Timestamp(TimeUnit::Millisecond, _) => Some(3),
        Timestamp(TimeUnit::Nanosecond, _) => Some(9),
        other => other.is_temporal().then_some(6),
    }
}
