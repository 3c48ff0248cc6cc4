//! A temporary file of batches, sorted into groups.

mod held_rows;

use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;

use self::held_rows::HeldRows;
use crate::anonymous_file::AnonymousFile;
use crate::compaction::compact_below;

/// Where one batch lies in its file.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub bytes: Range<u64>,
    pub rows: usize,
}

/// A finished file. It is removed when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct SpilledBatches {
    file: AnonymousFile,
    /// The blocks of each group, in the order of their writing.
    pub groups: Vec<Vec<Block>>,
}

impl SpilledBatches {
    /// Reads `blocks` one at a time.
    pub fn read(
        &self,
        blocks: &[Block],
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let file = self.file.clone();
        let blocks = blocks.to_vec();
        blocks.into_iter().map(move |block| file.read_batch(block.bytes, None))
    }

    pub fn size(&self) -> usize {
        self.file.bytes() as usize
    }
}

/// Writes rows to groups. It holds batches until there are enough for blocks of a useful size.
pub(crate) struct Spiller {
    spilled: SpilledBatches,
    held: HeldRows,
    buffer_bytes: usize,
    block_rows: usize,
}

impl Spiller {
    pub fn new(context: &TaskContext, buffer_bytes: usize) -> Result<Self> {
        let file = AnonymousFile::new()?;
        Ok(Self {
            spilled: SpilledBatches { file, groups: Vec::new() },
            held: HeldRows::default(),
            buffer_bytes,
            block_rows: context.session_config().batch_size(),
        })
    }

    /// Adds the rows of `batch` that `routes` names, each as a row and a group.
    pub fn scatter(
        &mut self,
        batch: &RecordBatch,
        routes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<()> {
        /// A row is copied once for each of its routes, so only so many are taken at a time.
        const MAX_COPIES: usize = 4;
        let batch = compact_below(batch, 0.5)?;
        let mut routes = routes.into_iter().peekable();
        while routes.peek().is_some() {
            self.held.add(batch.clone(), routes.by_ref().take(MAX_COPIES * batch.num_rows()))?;
            if self.held.bytes() > self.buffer_bytes {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Writes a whole batch to `group` at once.
    pub fn append(&mut self, batch: &RecordBatch, group: usize) -> Result<()> {
        let bytes = self.spilled.file.append_batch(batch)?;
        self.reserve(group + 1);
        self.spilled.groups[group].push(Block { bytes, rows: batch.num_rows() });
        Ok(())
    }

    fn reserve(&mut self, groups: usize) {
        self.spilled.groups.resize(groups.max(self.spilled.groups.len()), Vec::new());
    }

    fn flush(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        held.into_blocks(self.block_rows, |block, group| self.append(block, group))
    }

    /// Ends the file, which has at least `groups` groups.
    pub fn finish(mut self, groups: usize) -> Result<SpilledBatches> {
        self.flush()?;
        self.reserve(groups);
        Ok(self.spilled)
    }
}
