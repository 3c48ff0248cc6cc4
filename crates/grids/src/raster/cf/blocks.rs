//! The blocks that a reader has decoded. GDAL caches those of its rasters, but not of its arrays.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::buffer::Buffer;
use datafusion::common::Result;

/// Once all caches together hold this much, each drops its oldest blocks, down to its own share.
const TOTAL_BYTES: usize = 256 << 20;
const OWN_BYTES: usize = 16 << 20;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// A band's number, and the first column and row of a block.
type Key = [usize; 3];

#[derive(Default)]
pub(crate) struct BlockCache {
    blocks: HashMap<Key, Buffer, foldhash::fast::FixedState>,
    oldest_first: VecDeque<Key>,
    bytes: usize,
}

impl BlockCache {
    /// The block at `key`, which `read` gives if it is not here.
    pub(super) fn get(
        &mut self,
        key: Key,
        read: impl FnOnce() -> Result<Buffer>,
    ) -> Result<Buffer> {
        if let Some(block) = self.blocks.get(&key) {
            return Ok(block.clone());
        }
        while self.bytes > OWN_BYTES && HELD.load(Ordering::Relaxed) > TOTAL_BYTES {
            let Some(oldest) = self.oldest_first.pop_front() else { break };
            let freed = self.blocks.remove(&oldest).map_or(0, |block| block.capacity());
            self.bytes -= freed;
            HELD.fetch_sub(freed, Ordering::Relaxed);
        }
        let block = read()?;
        self.bytes += block.capacity();
        HELD.fetch_add(block.capacity(), Ordering::Relaxed);
        self.oldest_first.push_back(key);
        self.blocks.insert(key, block.clone());
        Ok(block)
    }
}

impl Drop for BlockCache {
    fn drop(&mut self) {
        HELD.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
