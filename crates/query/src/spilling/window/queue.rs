//! Rows that wait their turn, on disk if many do.

use std::collections::VecDeque;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::{Result, internal_datafusion_err};

use crate::compaction::concat_compactly;
use crate::stored::{BatchStore, StoredBatch};

/// How many batches may wait before the next are counted against the limit.
const SHORT: usize = 6;

enum Piece {
    Rows(RecordBatch),
    Stored(StoredBatch),
    /// One value, so many times.
    Repeated(ArrayRef, usize),
}

/// A first-in, first-out queue of whole batches, or of the values of one column.
pub(super) struct Queue {
    store: BatchStore,
    pieces: VecDeque<Piece>,
    rows: usize,
}

impl Queue {
    pub fn new(store: &BatchStore) -> Self {
        Self { store: store.clone(), pieces: VecDeque::new(), rows: 0 }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let is_short = self.pieces.len() < SHORT;
        let piece =
            if is_short { Piece::Rows(batch) } else { Piece::Stored(self.store.keep(&batch)?) };
        self.pieces.push_back(piece);
        Ok(())
    }

    pub fn push_values(&mut self, values: ArrayRef) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        self.push(RecordBatch::try_from_iter_with_nullable([("value", values, true)])?)
    }

    /// Adds the only value of `value` as `count` rows.
    pub fn push_repeated(&mut self, value: ArrayRef, count: usize) {
        self.rows += count;
        self.pieces.push_back(Piece::Repeated(value, count));
    }

    /// Removes the first batch, if it has no more than `most_rows`.
    pub fn pop_batch(&mut self, most_rows: usize) -> Result<Option<RecordBatch>> {
        let batch = match self.pieces.front() {
            Some(Piece::Rows(batch)) if batch.num_rows() <= most_rows => batch.clone(),
            Some(Piece::Stored(batch)) if batch.num_rows() <= most_rows => batch.load()?,
            _ => return Ok(None),
        };
        self.pieces.pop_front();
        self.rows -= batch.num_rows();
        Ok(Some(batch))
    }

    /// Removes the first `count` values, of which there is at least one.
    pub fn pop_values(&mut self, mut count: usize) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while count > 0 {
            let piece = self.pieces.pop_front();
            let part =
                match piece.ok_or_else(|| internal_datafusion_err!("a window lacks results"))? {
                    Piece::Rows(batch) => self.first_values(&batch, count),
                    Piece::Stored(batch) => self.first_values(&batch.load()?, count),
                    Piece::Repeated(value, times) => {
                        let part = repeated(&value, times.min(count))?;
                        if times > count {
                            self.pieces.push_front(Piece::Repeated(value, times - count));
                        }
                        part
                    }
                };
            count -= part.len();
            self.rows -= part.len();
            parts.push(part);
        }
        concat_compactly(&parts)
    }

    /// Up to `count` values of a batch that was first in the queue. The rest go back.
    fn first_values(&mut self, batch: &RecordBatch, count: usize) -> ArrayRef {
        let rows = batch.num_rows();
        if rows > count {
            self.pieces.push_front(Piece::Rows(batch.slice(count, rows - count)));
        }
        batch.column(0).slice(0, rows.min(count))
    }
}

/// The first of `values`, `count` times.
pub(super) fn repeated(values: &ArrayRef, count: usize) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from_value(0, count), None)?)
}
