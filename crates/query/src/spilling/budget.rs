//! How much memory an operator may take, and the rows that it holds in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use craton_types::memory::{bytes_of_rows, limit_of};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Result, human_readable_size, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::compaction::compact_below;

/// An operator may hold this many times what it leaves free, so there is always some for the next.
const HELD_PER_FREE: usize = 3;
/// It may have this part of the limit whatever others hold, so that it never works in tiny pieces.
const LEAST_SHARE: usize = 16;
/// The same, once the limit has been passed.
const LEAST_SHARE_WHEN_FULL: usize = 128;
/// Each partition may always have about a batch, unless that is a large part of the limit.
const LEAST_BYTES: usize = 1 << 20;

/// How an operator's memory is divided among its partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    /// Each takes what it needs, so rows that fit in all are not spilled for being skewed.
    AsNeeded,
    /// Each has an equal part, for when all would take as much as they could.
    Even,
}

/// One partition's reservation of memory.
pub(super) struct Budget {
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
    /// What all the partitions of the operator hold.
    together: Arc<AtomicUsize>,
    partitions: usize,
    share: Share,
}

impl Budget {
    pub fn new(
        pool: &Arc<dyn MemoryPool>,
        together: &Arc<AtomicUsize>,
        partitions: usize,
        share: Share,
    ) -> Self {
        let reservation = MemoryConsumer::new("an operator's rows").register(pool);
        Self {
            pool: Arc::clone(pool),
            reservation,
            together: Arc::clone(together),
            partitions,
            share,
        }
    }

    /// The most that it may hold now.
    pub fn allowance(&self) -> usize {
        let limit = limit_of(&self.pool);
        let reserved = self.pool.reserved();
        let together = self.together.load(Ordering::Relaxed);
        let available = limit.saturating_sub(reserved.saturating_sub(together));
        let for_operator = available / (HELD_PER_FREE + 1) * HELD_PER_FREE;
        let left = for_operator.saturating_sub(together.saturating_sub(self.reservation.size()));
        let fair = match self.share {
            Share::AsNeeded => left,
            Share::Even => left.min(for_operator / self.partitions),
        };
        let least = if reserved < limit { LEAST_SHARE } else { LEAST_SHARE_WHEN_FULL };
        fair.max(limit / least / self.partitions).max(LEAST_BYTES.min(limit / 4))
    }

    /// Records that it holds `bytes` in all, and says whether it may go on doing so.
    pub fn try_hold(&self, bytes: usize) -> bool {
        let fits = bytes <= self.allowance();
        self.hold(bytes);
        fits
    }

    pub fn hold(&self, bytes: usize) {
        self.together.fetch_add(bytes, Ordering::Relaxed);
        self.together.fetch_sub(self.reservation.size(), Ordering::Relaxed);
        self.reservation.resize(bytes);
    }

    /// Holds `bytes` for something that cannot be cut into pieces, which may take all that is free.
    /// The operator may have half of the limit even if others hold more, since they could have spilled.
    /// `what` names the thing in the error.
    pub fn require(&self, bytes: usize, what: impl FnOnce() -> String) -> Result<()> {
        let limit = limit_of(&self.pool);
        let left_by = |holders: usize, of: usize| {
            of.saturating_sub(holders.saturating_sub(self.reservation.size()))
        };
        let free = left_by(self.pool.reserved(), limit);
        let assured = left_by(self.together.load(Ordering::Relaxed), limit / 2);
        if bytes > free.max(assured).max(self.allowance()) {
            let size = human_readable_size(bytes);
            return resources_err!("{} must be in memory at once, and take {size} or more", what());
        }
        self.hold(bytes);
        Ok(())
    }

    /// `batches`, with the memory reserved until they are dropped.
    pub fn held_during<T: 'static>(
        self: Arc<Self>,
        batches: BoxStream<'static, T>,
    ) -> BoxStream<'static, T> {
        batches.inspect(move |_| _ = Arc::as_ptr(&self)).boxed()
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.hold(0);
    }
}

/// What an operator needs in order to work on rows, the rows included.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cost {
    pub copies: usize,
    pub bytes_per_row: usize,
}

/// Rows that are gathered for as long as an operator could work on them within its budget.
pub(super) struct HeldRows {
    pub budget: Budget,
    cost: Cost,
    batches: Vec<RecordBatch>,
    bytes: usize,
    rows: usize,
    /// Counts whole buffers, until memory is short. From then on batches are compacted, which costs
    /// a copy, and count only their rows.
    buffers: Option<RecordBatchMemoryCounter>,
}

impl HeldRows {
    pub fn new(budget: Budget, cost: Cost) -> Self {
        let buffers = Some(RecordBatchMemoryCounter::new());
        Self { budget, cost, batches: Vec::new(), bytes: 0, rows: 0, buffers }
    }

    /// The size of the rows themselves.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn batch_count(&self) -> usize {
        self.batches.len()
    }

    /// Adds `batch`, and says whether the rows still fit.
    pub fn push(&mut self, batch: RecordBatch) -> Result<bool> {
        self.rows += batch.num_rows();
        let Some(buffers) = &mut self.buffers else {
            self.push_compacted(&batch)?;
            return Ok(self.fits());
        };
        self.bytes += buffers.count_batch(&batch);
        self.batches.push(batch);
        if self.fits() {
            return Ok(true);
        }
        self.buffers = None;
        self.bytes = 0;
        for batch in std::mem::take(&mut self.batches) {
            self.push_compacted(&batch)?;
        }
        Ok(self.fits())
    }

    fn push_compacted(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = compact_below(batch, 0.75)?;
        self.bytes += bytes_of_rows(&batch);
        self.batches.push(batch);
        Ok(())
    }

    fn fits(&self) -> bool {
        self.budget.try_hold(self.bytes * self.cost.copies + self.rows * self.cost.bytes_per_row)
    }

    /// Adds batches until they no longer fit, and says whether `input` ended first.
    pub async fn fill(
        &mut self,
        input: &mut BoxStream<'static, Result<RecordBatch>>,
    ) -> Result<bool> {
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() > 0 && !self.push(batch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes the batches. Their memory stays reserved until more are added.
    pub fn take(&mut self) -> Vec<RecordBatch> {
        self.bytes = 0;
        self.rows = 0;
        self.buffers = self.buffers.take().map(|_| RecordBatchMemoryCounter::new());
        std::mem::take(&mut self.batches)
    }

    /// The batches and then `rest`. Their memory is released as they are read.
    pub fn followed_by(
        mut self,
        rest: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let mut bytes = self.bytes;
        let batches = self.take();
        let budget = self.budget;
        let each = bytes.div_ceil(batches.len().max(1));
        budget.hold(bytes);
        let release = move |batch| {
            bytes = bytes.saturating_sub(each);
            budget.hold(bytes);
            Ok(batch)
        };
        futures::stream::iter(batches).map(release).chain(rest).boxed()
    }
}
