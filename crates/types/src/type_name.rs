//! The names of types as SQL spells them.

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::{GeometryType, JsonType};

/// A type as it would be written in a cast, such as `VARCHAR`, `BIGINT[]` or `GEOMETRY(EPSG:4326)`.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    if let Some(geometry) = GeometryType::of(data_type) {
        return geometry.to_string();
    }
    let name = match data_type {
        _ if JsonType::of(data_type) == Some(JsonType::Json) => "JSON",
        _ if JsonType::of(data_type) == Some(JsonType::Jsonb) => "JSONB",
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INTEGER UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float16 | Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Duration(_) | Interval(_) => "INTERVAL",
        Union(..) => "UNION",
        Timestamp(unit, zone) => {
            let zone = if zone.is_some() { "TZ" } else { "" };
            let digits = if *unit == TimeUnit::Nanosecond { "(9)" } else { "" };
            return format!("TIMESTAMP{zone}{digits}");
        }
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => return format!("DECIMAL({digits},{scale})"),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            return format!("{}[]", type_name(item.data_type()));
        }
        FixedSizeList(item, length) => return format!("{}[{length}]", type_name(item.data_type())),
        Dictionary(_, values) => return type_name(values),
        RunEndEncoded(_, values) => return type_name(values.data_type()),
        Struct(fields) => {
            let members =
                fields.iter().map(|it| format!("{} {}", it.name(), type_name(it.data_type())));
            return format!("STRUCT({})", members.collect::<Vec<_>>().join(", "));
        }
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return "MAP".to_owned() };
            let types = pair.iter().map(|field| type_name(field.data_type()));
            return format!("MAP({})", types.collect::<Vec<_>>().join(", "));
        }
    };
    name.to_owned()
}
