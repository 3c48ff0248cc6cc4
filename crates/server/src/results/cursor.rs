//! A running query, whose rows are taken a few at a time.
//!
//! Rows are made as they are fetched. To move backwards, a cursor keeps those that it has passed.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::Column;
use crate::error::{Result, ServerError};

/// The most that a cursor keeps of the rows behind it, unless it was declared `SCROLL`.
const RECENT_BYTES: usize = 4 << 20;

/// Which of the rows that it has passed a cursor keeps, and the memory that they count towards.
pub enum History {
    None,
    Recent(MemoryReservation),
    All(MemoryReservation),
}

/// Where `FETCH` or `MOVE` goes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    /// Over so many rows, which is backwards if the count is negative.
    Over(i64),
    /// To one row, counted from the end if its number is negative.
    Absolute(i64),
    /// To one row, counted from the current one.
    Relative(i64),
}

impl Direction {
    pub const ALL: Self = Self::Over(i64::MAX);
}

/// The rows that a `FETCH` has yet to give.
pub struct Fetch {
    remaining: u64,
    is_backward: bool,
}

impl Fetch {
    /// Whether it gave all the rows that it was asked for, so that more may follow.
    pub fn is_filled(&self) -> bool {
        self.remaining == 0
    }
}

pub struct Cursor {
    pub columns: Arc<[Column]>,
    source: Fuse<BoxStream<'static, Result<RecordBatch>>>,
    /// The latest batches, each with the number of rows before it.
    kept: VecDeque<(u64, RecordBatch)>,
    kept_bytes: usize,
    /// The number of rows that the source has given.
    read: u64,
    /// The number of the current row. It is 0 before the first, and `read + 1` after the last.
    position: u64,
    history: History,
}

impl Cursor {
    pub fn new(columns: Vec<Column>, source: BoxStream<'static, Result<RecordBatch>>) -> Self {
        Self {
            columns: columns.into(),
            source: source.fuse(),
            kept: VecDeque::new(),
            kept_bytes: 0,
            read: 0,
            position: 0,
            history: History::None,
        }
    }

    pub fn with_history(self, history: History) -> Self {
        Self { history, ..self }
    }

    /// Starts a `FETCH`, whose rows [`Self::next`] then gives.
    pub async fn fetch(&mut self, direction: Direction) -> Result<Fetch> {
        let target = match direction {
            Direction::Over(0) => self.position,
            Direction::Over(count) => {
                return Ok(Fetch { remaining: count.unsigned_abs(), is_backward: count < 0 });
            }
            Direction::Relative(count) => self.position.saturating_add_signed(count),
            Direction::Absolute(number @ 0..) => number.unsigned_abs(),
            Direction::Absolute(from_end) => {
                self.read_through(u64::MAX).await?;
                (self.read + 1).saturating_add_signed(from_end)
            }
        };
        self.read_through(target).await?;
        self.position = target.min(self.read + 1).saturating_sub(1);
        Ok(Fetch { remaining: u64::from(target > 0), is_backward: false })
    }

    pub async fn next(&mut self, fetch: &mut Fetch) -> Result<Option<RecordBatch>> {
        if fetch.is_filled() {
            return Ok(None);
        }
        let number =
            if fetch.is_backward { self.position.saturating_sub(1) } else { self.position + 1 };
        self.read_through(number).await?;
        if number == 0 || number > self.read {
            self.position = number.min(self.read + 1);
            return Ok(None);
        }
        let holder = self.kept.partition_point(|(before, _)| *before < number).checked_sub(1);
        let Some((before, batch)) = holder.map(|index| &self.kept[index]) else {
            let cause = "cursor can only scan forward\nhelp: declare it with SCROLL";
            return Err(ServerError::new("55000", cause));
        };
        let row = number - before - 1;
        let available = if fetch.is_backward { row + 1 } else { batch.num_rows() as u64 - row };
        let count = available.min(fetch.remaining);
        fetch.remaining -= count;
        if !fetch.is_backward {
            self.position += count;
            return Ok(Some(batch.slice(row as usize, count as usize)));
        }
        self.position -= count;
        let rows = UInt64Array::from_iter_values((row + 1 - count..=row).rev());
        Ok(Some(take_record_batch(batch, &rows).map_err(DataFusionError::from)?))
    }

    /// Reads until the row that has this number has come, or the source has ended.
    async fn read_through(&mut self, number: u64) -> Result<()> {
        while self.read < number
            && let Some(batch) = self.source.try_next().await?
        {
            self.trim_history()?;
            let before = self.read;
            self.read += batch.num_rows() as u64;
            self.kept_bytes += batch.get_array_memory_size();
            self.kept.push_back((before, batch));
        }
        Ok(())
    }

    /// Drops what may not be kept, before a further batch is added.
    fn trim_history(&mut self) -> Result<()> {
        let bytes = self.kept_bytes;
        let is_kept = match &self.history {
            History::None => false,
            History::Recent(memory) => bytes <= RECENT_BYTES && memory.try_resize(bytes).is_ok(),
            History::All(memory) => memory.try_resize(bytes).map(|()| true)?,
        };
        if !is_kept {
            self.kept.clear();
            self.kept_bytes = 0;
        }
        Ok(())
    }
}
