//! Making and cutting batches.

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

/// A batch of `rows` rows, which may have no columns.
pub(crate) fn with_columns(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// `batch` in slices of at most `most_rows` rows, none of them empty.
pub(crate) fn slices(
    batch: &RecordBatch,
    most_rows: usize,
) -> impl Iterator<Item = RecordBatch> + use<> {
    let batch = batch.clone();
    let rows = batch.num_rows();
    (0..rows).step_by(most_rows).map(move |start| batch.slice(start, most_rows.min(rows - start)))
}
