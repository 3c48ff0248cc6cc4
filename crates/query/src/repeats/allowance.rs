//! A share of the memory limit for what is only worth keeping while there is room.

use std::sync::Arc;

use craton_types::memory::limit_of;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

/// An allowance is this fraction of the limit, and never more than [`MAX_BYTES`].
const SHARE: usize = 8;
const MAX_BYTES: usize = 2 << 30;

#[derive(Debug)]
pub(super) struct Allowance {
    reservation: MemoryReservation,
    limit: usize,
}

/// Bytes of an [`Allowance`], which go back to it when this is dropped.
#[derive(Debug)]
pub(super) struct Grant(Arc<Allowance>, usize);

impl Allowance {
    pub fn new(purpose: &str, pool: &Arc<dyn MemoryPool>) -> Arc<Self> {
        let limit = (limit_of(pool) / SHARE).min(MAX_BYTES);
        Arc::new(Self { reservation: MemoryConsumer::new(purpose).register(pool), limit })
    }

    /// Counts memory that cannot be done without, for as long as the allowance lasts.
    pub fn charge(&self, bytes: usize) {
        self.reservation.grow(bytes);
    }

    /// `None` if the allowance or the pool has no room.
    pub fn grant(self: &Arc<Self>, bytes: usize) -> Option<Grant> {
        let fits = self.reservation.size() + bytes <= self.limit;
        (fits && self.reservation.try_grow(bytes).is_ok()).then(|| Grant(Arc::clone(self), bytes))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.0.reservation.shrink(self.1);
    }
}
