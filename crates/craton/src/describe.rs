//! Listing columns with their types as SQL spells them.

use std::sync::Arc;

use craton_types::type_name;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;

/// The name and the type of each column.
pub(crate) fn column_types(schema: &Schema) -> Vec<(String, String)> {
    schema
        .fields()
        .iter()
        .map(|field| (field.name().clone(), type_name(field.data_type())))
        .collect()
}

/// The result of `DESCRIBE`.
pub(crate) fn describe(schema: &Schema) -> Result<RecordBatch> {
    let (names, types): (Vec<_>, Vec<_>) = column_types(schema).into_iter().unzip();
    let names: ArrayRef = Arc::new(StringArray::from(names));
    let types: ArrayRef = Arc::new(StringArray::from(types));
    Ok(RecordBatch::try_from_iter([("column_name", names), ("data_type", types)])?)
}
