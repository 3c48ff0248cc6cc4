//! What an analysis of whole tables may use.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, BinaryViewArray};
use craton_geometry::Result;
use craton_index::{GeometryIndex, IndexBuilder, Strategy, ThreadPool, Tuning};

/// The settings of each thread's matcher. They steer lazy work, and never change an answer.
pub(crate) const TUNING: Tuning = Tuning { expected_probes: 1 << 20, memory_limit: 64 << 20 };

/// The threads, indexes and memory of one analysis.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    /// The threads that it may use.
    pub pool: &'a ThreadPool,
    /// Which indexes it may use.
    pub strategy: Strategy,
    /// Reserves this many more bytes. It is called between steps, and an error ends the analysis,
    /// so this is also how a query is cancelled.
    pub claim: &'a (dyn Fn(usize) -> Result<()> + Sync),
}

impl Resources<'_> {
    pub(crate) fn index(&self, wkb: &BinaryViewArray) -> Result<Arc<GeometryIndex>> {
        (self.claim)(wkb.len() * IndexBuilder::BYTES_PER_ROW)?;
        let mut builder = IndexBuilder::default();
        builder.append(wkb)?;
        Ok(Arc::new(builder.finish(self.strategy, self.pool)))
    }
}

/// Cuts a column into runs of rows that are small enough to keep all threads busy to the end.
pub fn chunks(wkb: &BinaryViewArray) -> Vec<Range<usize>> {
    const CHUNK_BYTES: usize = 64 << 10;
    const BYTES_PER_ROW: usize = 16;
    let mut chunks = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (row, length) in wkb.lengths().enumerate() {
        bytes += BYTES_PER_ROW + length as usize;
        if bytes >= CHUNK_BYTES || row + 1 == wkb.len() {
            chunks.push(start..row + 1);
            start = row + 1;
            bytes = 0;
        }
    }
    chunks
}
