//! Any table's rows as BigQuery takes them, and the schema that says so.

use std::sync::Arc;

use craton_formats::{free_name, nested_as_text, readable};
use craton_grids::bigquery_schema::type_of;
use craton_types::{GeometryType, Warnings, geoarrow};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::common::Result;

use super::geography::geography;

const MAX_NAME_LENGTH: usize = 290;
const BANNED_PREFIXES: [&str; 9] = [
    "_TABLE_",
    "_FILE_",
    "_PARTITION",
    "_ROW_TIMESTAMP",
    "__ROOT__",
    "_COLIDENTIFIER",
    "_CHANGE_SEQUENCE_NUMBER",
    "_CHANGE_TYPE",
    "_CHANGE_TIMESTAMP",
];

fn legal_name(name: &str) -> String {
    let plain: String = name
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' })
        .take(MAX_NAME_LENGTH)
        .collect();
    let is_banned =
        BANNED_PREFIXES.iter().any(|prefix| plain.to_ascii_uppercase().starts_with(prefix));
    if is_banned || !plain.starts_with(|first: char| !first.is_ascii_digit()) {
        format!("c{plain}")
    } else {
        plain
    }
}

/// The batch with legal names, BigQuery's types, and flat geometry in longitude and latitude.
pub(super) fn prepared(batch: &RecordBatch, warnings: &Warnings) -> Result<RecordBatch> {
    let mut columns: Vec<(String, ArrayRef, bool)> = Vec::new();
    for (index, (field, values)) in
        batch.schema_ref().fields().iter().zip(batch.columns()).enumerate()
    {
        let name = free_name(&legal_name(field.name()), |name| {
            columns.iter().any(|(taken, ..)| taken.eq_ignore_ascii_case(name))
        });
        if name != *field.name() {
            warnings.push(format!("in BigQuery, column {} is named {name}", field.name()));
        }
        let mut values = Arc::clone(values);
        if let Some(geometry) = GeometryType::of(field.data_type()) {
            values = geography(field.name(), &values, geometry, warnings)?;
        } else if field.data_type().is_nested() {
            warnings.push(format!("in BigQuery, column {name} is JSON text"));
            let text = readable(&geoarrow::export(&batch.project(&[index])?)?)?;
            values = Arc::clone(geoarrow::replace_columns(&text, &nested_as_text)?.column(0));
        } else {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            let sent = cast_with_options(&values, &type_of(field.data_type()).1, &strict)?;
            if sent.data_type().is_temporal()
                && *cast_with_options(&sent, field.data_type(), &strict)? != *values
            {
                warnings.push(format!(
                    "in BigQuery, the times of column {name} are cut to microseconds"
                ));
            }
            values = sent;
        }
        columns.push((name, values, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
