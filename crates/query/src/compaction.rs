//! Copying the bytes that a batch's views point to, where their buffers cost more than the copy.

use std::sync::Arc;

use craton_types::geoarrow::replace_columns;
use craton_types::views::DistinctRows;
use datafusion::arrow::array::{ArrayRef, AsArray, GenericByteViewArray, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{BinaryViewType, ByteViewType, DataType, StringViewType};
use datafusion::common::Result;

/// A column of more buffers than this is copied into one, if they are small.
const MANY_BUFFERS: usize = 64;
const SMALL_BUFFER_BYTES: usize = 16 << 10;

/// How a column of views uses its buffers.
struct Usage {
    buffers: usize,
    held_bytes: usize,
    used_bytes: usize,
}

/// Copies text and geometry out of buffers that a filter or a slice has left mostly unused.
pub(crate) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    compact_below(batch, 0.25)
}

/// The same wherever less than `share` of a column's buffers is in use.
pub(crate) fn compact_below(batch: &RecordBatch, share: f64) -> Result<RecordBatch> {
    copy_where(batch, |usage| (usage.used_bytes as f64) < share * usage.held_bytes as f64)
}

/// Joins the parts of a column. Every slice of the result will copy its list of buffers, as a window does
/// for each of its partitions, so many small buffers are merged.
pub(crate) fn concat_compactly(parts: &[ArrayRef]) -> Result<ArrayRef> {
    let column = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let merged = copy_where(&RecordBatch::try_from_iter([("", column)])?, |usage| {
        usage.buffers > MANY_BUFFERS && usage.used_bytes < usage.buffers * SMALL_BUFFER_BYTES
    })?;
    Ok(Arc::clone(merged.column(0)))
}

fn copy_where(batch: &RecordBatch, is_wasteful: impl Fn(Usage) -> bool) -> Result<RecordBatch> {
    replace_columns(batch, &|field, array| {
        let copy = match array.data_type() {
            DataType::BinaryView => copy_if::<BinaryViewType>(array, &is_wasteful)?,
            DataType::Utf8View => copy_if::<StringViewType>(array, &is_wasteful)?,
            _ => None,
        };
        Ok(copy.map(|copy| (field.clone(), copy)))
    })
}

/// A large value that many rows share is counted once, and they share its copy too.
fn copy_if<T: ByteViewType>(
    column: &ArrayRef,
    is_wasteful: impl Fn(Usage) -> bool,
) -> Result<Option<ArrayRef>> {
    let repeats = DistinctRows::of(std::slice::from_ref(column)).filter(DistinctRows::has_repeats);
    let distinct = repeats.as_ref().map(|rows| rows.select(column)).transpose()?;
    let views: &GenericByteViewArray<T> = distinct.as_ref().unwrap_or(column).as_byte_view();
    let usage = Usage {
        buffers: views.data_buffers().len(),
        held_bytes: views.data_buffers().iter().map(|buffer| buffer.len()).sum(),
        used_bytes: views.total_buffer_bytes_used(),
    };
    if !is_wasteful(usage) {
        return Ok(None);
    }
    let copy: ArrayRef = Arc::new(views.gc());
    repeats.map_or(Ok(Arc::clone(&copy)), |rows| rows.spread(&copy)).map(Some)
}

#[cfg(test)]
#[test]
fn many_small_parts_share_one_buffer() {
    use datafusion::arrow::array::StringViewArray;
    let texts: Vec<String> =
        (0..100).map(|n| format!("too long to be held in a view: {n}")).collect();
    let part = |text| Arc::new(StringViewArray::from_iter_values([text])) as ArrayRef;
    let column = concat_compactly(&texts.iter().map(part).collect::<Vec<_>>()).unwrap();
    assert_eq!(column.as_string_view(), &StringViewArray::from_iter_values(&texts));
    assert_eq!(column.as_string_view().data_buffers().len(), 1);
}
