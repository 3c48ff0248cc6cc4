//! Building a join's output rows.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_plan::joins::utils::ColumnIndex;

use super::spec::{DISTANCE, JoinSpec, PreservedRows, RANK};

/// A batch of `rows` rows, whose columns `build` makes.
pub(super) fn batch_of(
    spec: &JoinSpec,
    rows: usize,
    build: impl Fn(&ColumnIndex, &FieldRef) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let columns =
        spec.output.iter().zip(spec.schema.fields()).map(|(column, field)| build(column, field));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(&spec.schema),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

/// The rows of one input that the join outputs without a partner, given which of them have matched.
pub(super) fn preserved_rows(
    spec: &Arc<JoinSpec>,
    side: JoinSide,
    columns: &[ArrayRef],
    matches: BooleanBuffer,
    batch_size: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let chosen = UInt32Array::from_iter_values(match spec.preserved_rows(side) {
        None => Vec::new(),
        Some(PreservedRows::Matched) => matches.set_indices_u32().collect(),
        Some(PreservedRows::Unmatched) => (!&matches).set_indices_u32().collect(),
        Some(PreservedRows::All) => (0..matches.len() as u32).collect(),
    });
    let spec = Arc::clone(spec);
    let columns = columns.to_vec();
    let marks = BooleanArray::from(matches);
    slices(chosen.len(), batch_size).map(move |(start, len)| {
        let rows = chosen.slice(start, len);
        batch_of(&spec, len, |column, field| {
            Ok(match column.side {
                JoinSide::None if ![DISTANCE, RANK].contains(column) => take(&marks, &rows, None)?,
                own if own == side => take(&columns[column.index], &rows, None)?,
                _ => new_null_array(field.data_type(), len),
            })
        })
    })
}

/// A bitmap of matches for `rows` rows, with none set.
pub(super) fn unmatched(rows: usize) -> BooleanBufferBuilder {
    let mut matches = BooleanBufferBuilder::new(rows);
    matches.append_n(rows, false);
    matches
}

/// The start and length of each batch that `rows` rows make.
pub(super) fn slices(rows: usize, batch_size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).step_by(batch_size).map(move |start| (start, batch_size.min(rows - start)))
}
