//! Releasing the bytes that a batch's views no longer point to.

use std::sync::Arc;

use craton_functions::geoarrow::replace_columns;
use datafusion::arrow::array::{ArrayRef, AsArray, GenericByteViewArray, RecordBatch};
use datafusion::arrow::datatypes::ByteViewType;
use datafusion::common::Result;

/// Copies text and geometry out of buffers that a filter or a slice has left mostly unused.
pub(super) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    compact_below(batch, 0.25)
}

/// The same wherever less than `share` of a column's buffers is in use.
pub(super) fn compact_below(batch: &RecordBatch, share: f64) -> Result<RecordBatch> {
    replace_columns(batch, &|field, array| {
        let binary = array.as_binary_view_opt().and_then(|views| copy_if_sparse(views, share));
        let copy = binary.or_else(|| copy_if_sparse(array.as_string_view_opt()?, share));
        Ok(copy.map(|copy| (field.clone(), copy)))
    })
}

fn copy_if_sparse<T: ByteViewType>(
    views: &GenericByteViewArray<T>,
    share: f64,
) -> Option<ArrayRef> {
    let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
    ((views.total_buffer_bytes_used() as f64) < share * held as f64)
        .then(|| Arc::new(views.gc()) as ArrayRef)
}
