//! The schema that is written beside polygons which were made for BigQuery, in its own JSON.

use craton_storage::Location;
use craton_storage::markers::LEDGER_FOLDER;
use craton_types::GeometryType;
use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::Result;
use serde_json::{Value, json};

/// Where a job's folder keeps the schema of its rows.
pub fn schema_in_folder() -> String {
    format!("{LEDGER_FOLDER}/schema.json")
}

/// Where the schema of a single file is.
pub fn schema_beside(file: &Location) -> Location {
    file.with_extension("schema")
}

/// BigQuery's type for a column, and the Arrow type in which to send it. Whatever it lacks is text.
pub fn type_of(data_type: &DataType) -> (&'static str, DataType) {
    match data_type {
        _ if GeometryType::of(data_type).is_some() => ("GEOGRAPHY", data_type.clone()),
        DataType::Boolean => ("BOOLEAN", DataType::Boolean),
        DataType::UInt64 => ("NUMERIC", DataType::Decimal128(20, 0)),
        DataType::Decimal128(digits, scale @ 0..=9)
            if digits.saturating_sub(*scale as u8) <= 29 =>
        {
            ("NUMERIC", data_type.clone())
        }
        DataType::Decimal128(_, 0..) => ("BIGNUMERIC", data_type.clone()),
        DataType::Date32 | DataType::Date64 => ("DATE", DataType::Date32),
        DataType::Time32(_) | DataType::Time64(_) => {
            ("TIME", DataType::Time64(TimeUnit::Microsecond))
        }
        DataType::Timestamp(_, None) => {
            ("DATETIME", DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        DataType::Timestamp(..) => {
            ("TIMESTAMP", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
        }
        _ if data_type.is_integer() => ("INTEGER", DataType::Int64),
        _ if data_type.is_floating() => ("FLOAT", DataType::Float64),
        _ if data_type.is_binary() => ("BYTES", DataType::BinaryView),
        _ => ("STRING", DataType::Utf8View),
    }
}

/// The fields of a table's schema in BigQuery's JSON.
pub fn fields(schema: &Schema) -> Value {
    schema
        .fields()
        .iter()
        .map(|field| json!({"name": field.name(), "type": type_of(field.data_type()).0}))
        .collect()
}

/// The schema of polygons that were made for BigQuery, as text.
pub(crate) fn polygon_schema(schema: &Schema) -> Result<String> {
    let mut fields = fields(schema);
    // Only integers that are too long for JSON are written as text, and this type holds them all.
    if schema.field_with_name("value")?.data_type().is_string() {
        fields[2]["type"] = "NUMERIC".into();
    }
    Ok(format!("{fields:#}\n"))
}
