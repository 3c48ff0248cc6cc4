//! Columns of views (geometry, text and binary), whose rows may share their bytes.
//!
//! A join repeats a polygon by repeating its view. So a batch has two sizes: that of its buffers, and
//! its *logical* size, which counts each repeat and can be thousands of times larger. Any step that
//! reads or copies every row's bytes pays the logical size.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, ByteView, RecordBatch, UInt32Array,
};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{HashMap, Result};

use crate::{GeometryType, unwrap_wkb};

/// A value of at least this many bytes is *large*: working on it costs more than finding its repeats.
pub const LARGE_BYTES: usize = 1024;
/// The logical size to which a batch is cut before a step that pays it.
pub const SLICE_BYTES: usize = 8 << 20;
/// Arrow keeps a value this short in its view.
pub(crate) const INLINE_BYTES: usize = 12;

/// Whether a column of this type is one of views.
pub fn is_view(data_type: &DataType) -> bool {
    matches!(data_type, DataType::BinaryView | DataType::Utf8View)
        || GeometryType::of(data_type).is_some()
}

/// The bytes of each row, if it is a column of views. Nothing is copied.
pub fn as_bytes(column: &dyn Array) -> Option<BinaryViewArray> {
    match column.data_type() {
        DataType::BinaryView => Some(column.as_binary_view().clone()),
        DataType::Utf8View => Some(column.as_string_view().clone().to_binary_view()),
        other => GeometryType::of(other).and_then(|_| unwrap_wkb(column).ok()),
    }
}

/// The bytes that a column would take if no rows shared any.
pub fn logical_bytes(column: &dyn Array) -> usize {
    let of_views = |views: &[u128]| views.iter().map(|view| 16 + *view as u32 as usize).sum();
    match column.data_type() {
        DataType::BinaryView => of_views(column.as_binary_view().views()),
        DataType::Utf8View => of_views(column.as_string_view().views()),
        DataType::Struct(_) => logical_bytes_of(column.as_struct().columns()),
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let start = lists.offsets()[0] as usize;
            let end = lists.offsets()[lists.len()] as usize;
            logical_bytes(&lists.values().slice(start, end - start))
        }
        other => match other.primitive_width() {
            Some(width) => width * column.len(),
            None => column.to_data().get_slice_memory_size().unwrap_or(0),
        },
    }
}

/// The sum of [`logical_bytes`] over some columns.
pub fn logical_bytes_of(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| logical_bytes(column)).sum()
}

/// Cuts a batch into slices of at most [`SLICE_BYTES`] of logical size, or of one row.
pub fn bounded_slices(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> + Send {
    slices_by(batch, |slice| logical_bytes_of(slice.columns()))
}

/// As [`bounded_slices`], by another measure of size. Each slice is measured only when it is asked for.
pub fn slices_by(
    batch: RecordBatch,
    size: impl Fn(&RecordBatch) -> usize + Send,
) -> impl Iterator<Item = RecordBatch> + Send {
    let mut rest = Some(batch);
    std::iter::from_fn(move || {
        let whole = rest.take()?;
        let slice = leading_slice(&whole, &size);
        let left = whole.num_rows() - slice.num_rows();
        rest = (left > 0).then(|| whole.slice(slice.num_rows(), left));
        Some(slice)
    })
}

fn leading_slice(batch: &RecordBatch, size: impl Fn(&RecordBatch) -> usize) -> RecordBatch {
    let mut slice = batch.clone();
    while let rows @ 2.. = slice.num_rows()
        && let bytes = size(&slice)
        && bytes > SLICE_BYTES
    {
        let share = (SLICE_BYTES as f64 / bytes as f64).min(0.75);
        slice = slice.slice(0, ((rows as f64 * share) as usize).max(1));
    }
    slice
}

/// A key for each row, which is equal only for equal values. It is `None` for a type that has none.
///
/// A value that lies in a buffer is known by its address, so its bytes are not read and its copies
/// have other keys. `tag` gives each such buffer a number, which [`tag_of`] finds in the key.
pub fn row_keys(column: &dyn Array, mut tag: impl FnMut(&Buffer) -> u32) -> Option<Vec<u128>> {
    const NULL: u128 = u128::MAX;
    let mut keys: Vec<u128> = if let Some(bytes) = as_bytes(column) {
        let buffers = bytes.data_buffers();
        let mut tags = vec![None; buffers.len()];
        let key = |(row, view): (usize, &u128)| {
            let ByteView { length, buffer_index, offset, .. } = ByteView::from(*view);
            if length as usize <= INLINE_BYTES || bytes.is_null(row) {
                return *view;
            }
            let buffer = &buffers[buffer_index as usize];
            let tag = *tags[buffer_index as usize].get_or_insert_with(|| tag(buffer));
            let address = buffer.as_ptr().addr() + offset as usize;
            (address as u128) << 64 | u128::from(tag) << 32 | u128::from(length)
        };
        bytes.views().iter().enumerate().map(key).collect()
    } else if let Some(flags) = column.as_boolean_opt() {
        flags.values().iter().map(u128::from).collect()
    } else {
        let width = column.data_type().primitive_width().filter(|width| *width <= 8)?;
        let data = column.to_data();
        let values = data.buffers()[0][data.offset() * width..].chunks(width).take(data.len());
        // The low half stays zero, as the length of a value that lies in no buffer.
        let key =
            |value: &[u8]| value.iter().fold(0, |key, byte| key << 8 | u128::from(*byte)) << 64;
        values.map(key).collect()
    };
    if let Some(nulls) = column.nulls() {
        keys.iter_mut()
            .zip(nulls)
            .filter(|(_, is_valid)| !is_valid)
            .for_each(|(key, _)| *key = NULL);
    }
    Some(keys)
}

/// The tag in one of the [`row_keys`], if its value lies in a buffer.
pub fn tag_of(key: u128) -> Option<u32> {
    (key != u128::MAX && key as u32 as usize > INLINE_BYTES).then_some((key >> 32) as u32)
}

/// The rows of some columns that are not repeats of earlier rows, as far as [`row_keys`] tell.
pub struct DistinctRows {
    /// The first row of each kind.
    pub firsts: UInt32Array,
    /// For each row, the index of its kind in `firsts`.
    pub kinds: UInt32Array,
}

impl DistinctRows {
    /// It is `None` unless the rows are large on average, and each column has keys.
    pub fn of(columns: &[ArrayRef]) -> Option<Self> {
        let rows = columns.first()?.len();
        let views = columns.iter().filter(|column| is_view(column.data_type()));
        if views.map(|column| logical_bytes(column)).sum::<usize>() <= LARGE_BYTES * rows {
            return None;
        }
        let mut kinds = vec![0; rows];
        let mut firsts = Vec::new();
        for column in columns {
            let mut known = HashMap::new();
            firsts.clear();
            for ((row, kind), key) in (0..).zip(&mut kinds).zip(row_keys(column, |_| 0)?) {
                *kind = *known.entry((*kind, key)).or_insert_with(|| {
                    firsts.push(row);
                    firsts.len() as u32 - 1
                });
            }
        }
        Some(Self { firsts: firsts.into(), kinds: kinds.into() })
    }

    /// Whether any row repeats another.
    pub fn has_repeats(&self) -> bool {
        self.firsts.len() < self.kinds.len()
    }

    /// The first row of each kind.
    pub fn select(&self, column: &dyn Array) -> Result<ArrayRef> {
        Ok(take(column, &self.firsts, None)?)
    }

    /// The inverse of [`Self::select`]: a value for each row, from one for each kind. Views share
    /// their bytes.
    pub fn spread(&self, values: &ArrayRef) -> Result<ArrayRef> {
        if !self.has_repeats() {
            return Ok(Arc::clone(values));
        }
        Ok(take(values, &self.kinds, None)?)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{Float64Array, StringViewArray};

    use super::*;

    /// Two texts of 3 MB and a NULL, repeated in the order of `rows`.
    fn repeated(rows: &[u32]) -> ArrayRef {
        let texts = [Some("a".repeat(3 << 20)), Some("b".repeat(3 << 20)), None];
        take(&StringViewArray::from_iter(texts), &UInt32Array::from(rows.to_vec()), None).unwrap()
    }

    #[test]
    fn rows_are_alike_only_if_all_their_columns_are() {
        let numbers = Float64Array::from(vec![9.0, 0.0, 0.0, -0.0, 0.0, 0.0, 0.0]).slice(1, 6);
        let rows = DistinctRows::of(&[repeated(&[0, 1, 0, 0, 2, 2]), Arc::new(numbers)]).unwrap();
        assert_eq!(rows.firsts.values(), &[0, 1, 2, 4]);
        assert_eq!(rows.kinds.values(), &[0, 1, 2, 0, 3, 3]);
    }

    #[test]
    fn slices_are_bounded_and_hold_every_row() {
        let batch =
            RecordBatch::try_from_iter([("", repeated(&[0, 1, 2, 2, 0, 0, 0, 1]))]).unwrap();
        let slices: Vec<_> = bounded_slices(batch).collect();
        assert_eq!(slices.iter().map(RecordBatch::num_rows).sum::<usize>(), 8);
        assert!(slices.iter().all(|slice| logical_bytes_of(slice.columns()) <= SLICE_BYTES));
    }
}
