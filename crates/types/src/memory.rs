//! Measuring rows, and counting them against the memory limit.

use std::sync::Arc;

use datafusion::arrow::array::GenericListArray;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// What an array costs besides its values. It is most of the size of a batch with few rows.
const ARRAY_OVERHEAD: usize = 200;

/// The pool's limit in bytes, which is `usize::MAX` if it has none.
pub fn limit_of(pool: &Arc<dyn MemoryPool>) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit,
        _ => usize::MAX,
    }
}

/// Reserves `bytes` for the owner of `account`, unless that would leave less than half of the limit
/// free. This is for memory that only saves time, so that it never crowds out an operator's.
pub fn reserve_spare(
    pool: &Arc<dyn MemoryPool>,
    account: &MemoryReservation,
    bytes: usize,
) -> Option<MemoryReservation> {
    (pool.reserved().saturating_add(bytes) <= limit_of(pool) / 2).then(|| {
        let reservation = account.new_empty();
        reservation.grow(bytes);
        reservation
    })
}

/// The bytes that the rows of `batch` need. A slice counts only its own part of the buffers, and a
/// value that views repeat counts at most as much as the buffers that hold it.
pub fn bytes_of_rows(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(bytes_of_values).sum()
}

fn bytes_of_values(array: &ArrayRef) -> usize {
    let of_views = |used: usize| (array.len() * 16 + used).min(array.get_buffer_memory_size());
    let values = match array.data_type() {
        DataType::Utf8View => of_views(array.as_string_view().total_buffer_bytes_used()),
        DataType::BinaryView => of_views(array.as_binary_view().total_buffer_bytes_used()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(bytes_of_values).sum(),
        DataType::List(_) => bytes_of_lists(array.as_list::<i32>()),
        DataType::LargeList(_) => bytes_of_lists(array.as_list::<i64>()),
        _ => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
    };
    values + ARRAY_OVERHEAD
}

fn bytes_of_lists<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> usize {
    let offsets = lists.value_offsets();
    let start = offsets[0].as_usize();
    let end = offsets[lists.len()].as_usize();
    size_of_val(offsets) + bytes_of_values(&lists.values().slice(start, end - start))
}
