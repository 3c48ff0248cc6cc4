//! Knowing a value by its address from one batch to the next.
//!
//! An address is given out again once its buffer is freed. So each buffer gets a serial number, which
//! goes into the keys of its values, and is held here for as long as anything else holds it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use craton_types::views::{row_keys, tag_of};
use datafusion::arrow::array::Array;
use datafusion::arrow::buffer::Buffer;
use datafusion::common::{HashMap, HashSet};

/// Up to this many buffers are swept at every call. More are swept when their number has doubled.
const FEW_BUFFERS: usize = 1024;

/// The buffers that one plan has seen. A plan has only one of these, or each would keep the other's.
#[derive(Debug, Default)]
pub(super) struct Allocations(Mutex<Held>);

#[derive(Debug, Default)]
struct Held {
    by_address: HashMap<usize, (Buffer, u32)>,
    serials: HashSet<u32>,
    next_serial: u32,
    left_by_last_sweep: usize,
}

impl Allocations {
    fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As [`row_keys`], but equal keys mean equal values in any two batches.
    pub fn keys(&self, column: &dyn Array) -> Option<Vec<u128>> {
        self.sweep();
        let Held { by_address, serials, next_serial, .. } = &mut *self.held();
        // The numbers cannot run out within one column, and are never used twice.
        if *next_serial > u32::MAX / 2 {
            return None;
        }
        row_keys(column, |buffer| {
            let entry = by_address.entry(buffer.data_ptr().addr().get()).or_insert_with(|| {
                *next_serial += 1;
                serials.insert(*next_serial);
                (buffer.clone(), *next_serial)
            });
            entry.1
        })
    }

    /// Lets go of the buffers that nothing else holds.
    pub fn sweep(&self) {
        let Held { by_address, serials, left_by_last_sweep, .. } = &mut *self.held();
        if by_address.len() <= FEW_BUFFERS || by_address.len() >= 2 * *left_by_last_sweep {
            for (_, (_, serial)) in
                by_address.extract_if(|_, (buffer, _)| buffer.strong_count() == 1)
            {
                serials.remove(&serial);
            }
            *left_by_last_sweep = by_address.len();
        }
    }

    /// Whether a value with this key can still appear in a batch.
    pub fn may_recur(&self, key: u128) -> bool {
        tag_of(key).is_none_or(|serial| self.held().serials.contains(&serial))
    }
}
