//! Batches that are held in memory, and from which each partition's rows are gathered.

use std::sync::Arc;

use craton_types::geoarrow;
use craton_types::views::logical_bytes_of;
use datafusion::arrow::array::{ArrayRef, AsArray, GenericByteViewArray, RecordBatch};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{ByteViewType, Field};
use datafusion::common::Result;

use crate::columns::BATCH_BYTES;

/// The most rows that are gathered into one batch.
const BATCH_ROWS: usize = 8192;

/// The number of a held batch, and of a row in it.
#[derive(Clone, Copy)]
pub(super) struct RowId(u32, u32);

#[derive(Default)]
pub(super) struct HeldRows {
    batches: Vec<RecordBatch>,
    rows: usize,
    value_bytes: usize,
}

impl HeldRows {
    /// Holds `batch`, and gives the id of each of its rows.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<impl Iterator<Item = RowId> + use<>> {
        let batch = compacted(batch)?;
        let number = self.batches.len() as u32;
        let rows = batch.num_rows();
        self.rows += rows;
        self.value_bytes += logical_bytes_of(batch.columns());
        self.batches.push(batch);
        Ok((0..rows as u32).map(move |row| RowId(number, row)))
    }

    /// About how much memory the rows and their ids take.
    pub fn bytes(&self) -> usize {
        self.value_bytes + self.rows * size_of::<RowId>()
    }

    /// The mean size of a row.
    pub fn row_bytes(&self) -> usize {
        self.value_bytes / self.rows.max(1) + 1
    }

    /// The rows with these ids, which are in ascending order.
    pub fn gather(self: Arc<Self>, ids: Vec<RowId>) -> impl Iterator<Item = Result<RecordBatch>> {
        let step = (BATCH_BYTES / self.row_bytes()).clamp(1, BATCH_ROWS);
        let starts = (0..ids.len()).step_by(step);
        starts.map(move |start| self.batch_of(&ids[start..ids.len().min(start + step)]))
    }

    fn batch_of(&self, ids: &[RowId]) -> Result<RecordBatch> {
        // Only the batches that give a row are passed, since the cost grows with their number.
        let mut sources = Vec::new();
        let mut indices = Vec::with_capacity(ids.len());
        for run in ids.chunk_by(|a, b| a.0 == b.0) {
            indices.extend(run.iter().map(|id| (sources.len(), id.1 as usize)));
            sources.push(&self.batches[run[0].0 as usize]);
        }
        compacted(&interleave_record_batch(&sources, &indices)?)
    }
}

/// The batch with its text and bytes copied, at any depth, where their buffers hold mostly other rows'.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    fn if_sparse<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let retained: usize = views.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
        (retained > views.total_buffer_bytes_used() * 3 / 2).then(|| Arc::new(views.gc()) as _)
    }
    geoarrow::replace_columns(batch, &|field: &Field, array: &ArrayRef| {
        let text = array.as_string_view_opt().and_then(if_sparse);
        let compact = text.or_else(|| array.as_binary_view_opt().and_then(if_sparse));
        Ok(compact.map(|compact| (field.clone(), compact)))
    })
}
