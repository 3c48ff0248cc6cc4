//! A temporary file of batches, sorted into groups.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};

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
    file: Arc<dyn SpillFile>,
    /// The blocks of each group, in the order of their writing.
    pub groups: Vec<Vec<Block>>,
}

impl SpilledBatches {
    /// Reads `blocks` one at a time.
    pub fn read(
        &self,
        blocks: &[Block],
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let file = Arc::clone(&self.file);
        let blocks = blocks.to_vec();
        blocks.into_iter().map(move |block| {
            let mut source = File::open(
                file.path().ok_or_else(|| internal_datafusion_err!("a spill file has no path"))?,
            )?;
            source.seek(SeekFrom::Start(block.bytes.start))?;
            let mut batches = StreamReader::try_new(
                BufReader::new(source.take(block.bytes.end - block.bytes.start)),
                None,
            )?;
            Ok(batches
                .next()
                .ok_or_else(|| internal_datafusion_err!("a spill file is cut off"))??)
        })
    }

    pub fn size(&self) -> usize {
        self.file.size().unwrap_or_default() as usize
    }
}

/// Writes rows to groups. It holds batches until there are enough for blocks of a useful size.
pub(crate) struct Spiller {
    spilled: SpilledBatches,
    writer: Box<dyn SpillWriter>,
    written: u64,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    /// For each group, its rows among the held batches.
    pending: Vec<Vec<(usize, usize)>>,
    buffer_bytes: usize,
    block_rows: usize,
}

impl Spiller {
    pub fn new(context: &TaskContext, buffer_bytes: usize) -> Result<Self> {
        let file =
            context.runtime_env().disk_manager.create_tmp_file("a query").map_err(cannot_spill)?;
        Ok(Self {
            writer: file.open_writer().map_err(cannot_spill)?,
            spilled: SpilledBatches { file, groups: Vec::new() },
            written: 0,
            held: Vec::new(),
            held_bytes: 0,
            pending: Vec::new(),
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
        let batch = compact_below(batch, 0.5)?;
        for (row, group) in routes {
            if group >= self.pending.len() {
                self.pending.resize(group + 1, Vec::new());
            }
            self.pending[group].push((self.held.len(), row));
            self.held_bytes += size_of::<(usize, usize)>();
        }
        self.held_bytes += datafusion::common::utils::memory::get_record_batch_memory_size(&batch);
        self.held.push(batch);
        if self.held_bytes > self.buffer_bytes { self.flush() } else { Ok(()) }
    }

    /// Writes a whole batch to `group` at once.
    pub fn append(&mut self, batch: &RecordBatch, group: usize) -> Result<()> {
        let mut encoder = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        encoder.write(&compact_below(batch, 0.9)?)?;
        let bytes = encoder.into_inner()?;
        self.writer.write_all(&bytes).map_err(|cause: io::Error| cannot_spill(cause.into()))?;
        let start = self.written;
        self.written += bytes.len() as u64;
        self.reserve(group + 1);
        self.spilled.groups[group]
            .push(Block { bytes: start..self.written, rows: batch.num_rows() });
        Ok(())
    }

    fn reserve(&mut self, groups: usize) {
        self.spilled.groups.resize(groups.max(self.spilled.groups.len()), Vec::new());
    }

    fn flush(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let batches: Vec<&RecordBatch> = held.iter().collect();
        for (group, rows) in std::mem::take(&mut self.pending).into_iter().enumerate() {
            for rows in rows.chunks(self.block_rows) {
                self.append(&interleave_record_batch(&batches, rows)?, group)?;
            }
        }
        self.held_bytes = 0;
        Ok(())
    }

    /// Ends the file, which has at least `groups` groups.
    pub fn finish(mut self, groups: usize) -> Result<SpilledBatches> {
        self.flush()?;
        self.writer.finish().map_err(cannot_spill)?;
        self.reserve(groups);
        Ok(self.spilled)
    }
}

fn cannot_spill(cause: DataFusionError) -> DataFusionError {
    DataFusionError::Execution(format!(
        "the query does not fit in memory, and cannot spill to {}: {}\n\
         help: free some space there, set TMPDIR to another disk, or raise the memory limit",
        std::env::temp_dir().display(),
        cause.message().lines().next().unwrap_or_default()
    ))
}
