//! Batches that are kept for later: in memory while there is room, and otherwise on disk.

mod scan;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use craton_types::memory::{bytes_of_rows, limit_of, reserve_spare};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::metrics::Count;
use futures::{Stream, TryStreamExt};

pub use self::scan::{contiguous_partitions, scan_stored, scan_stored_numbered};
use crate::anonymous_file::AnonymousFile;
use crate::compaction::compact_below;
use crate::record_batches::with_columns;

/// Batches stay in memory until this much of the limit is in use. It leaves some of the spare memory
/// for reading ahead.
const MEMORY_PERCENT: usize = 40;

/// Keeps batches in memory while most of the memory limit is free, and otherwise in one file.
#[derive(Debug, Clone)]
pub struct BatchStore {
    pool: Arc<dyn MemoryPool>,
    account: Arc<MemoryReservation>,
    file: Arc<OnceLock<AnonymousFile>>,
    spilled_rows: Count,
}

impl BatchStore {
    /// A store under the limit of `runtime`. `owner` says whose it is, such as "a table".
    pub fn new(runtime: Arc<RuntimeEnv>, owner: &str) -> Self {
        let pool = Arc::clone(&runtime.memory_pool);
        let account = Arc::new(MemoryConsumer::new(owner).register(&pool));
        Self { pool, account, file: Arc::default(), spilled_rows: Count::new() }
    }

    /// Keeps the rows of `batch`.
    pub fn keep(&self, batch: &RecordBatch) -> Result<StoredBatch> {
        let bytes = bytes_of_rows(batch);
        let has_room = self.pool.reserved() + bytes <= limit_of(&self.pool) / 100 * MEMORY_PERCENT;
        let place =
            match has_room.then(|| reserve_spare(&self.pool, &self.account, bytes)).flatten() {
                Some(reservation) => {
                    let columns = compact_below(batch, 0.5)?.columns().to_vec();
                    let batch = with_columns(batch.schema(), columns, batch.num_rows())?;
                    Place::Memory { batch, _reservation: reservation }
                }
                None => {
                    let file = self.file()?.clone();
                    self.spilled_rows.add(batch.num_rows());
                    Place::Disk { range: file.append_batch(batch)?, file, schema: batch.schema() }
                }
            };
        Ok(StoredBatch { place: Arc::new(place), rows: batch.num_rows(), bytes })
    }

    /// Keeps those of `batches` that have rows, in their order.
    pub async fn keep_all(
        &self,
        batches: impl Stream<Item = Result<RecordBatch>>,
    ) -> Result<Vec<StoredBatch>> {
        let keep =
            |batch: RecordBatch| (batch.num_rows() > 0).then(|| self.keep(&batch)).transpose();
        batches.try_filter_map(|batch| std::future::ready(keep(batch))).try_collect().await
    }

    /// The same store, which adds the rows that it writes to disk to `metric`.
    pub(crate) fn counting_in(self, metric: &Count) -> Self {
        Self { spilled_rows: metric.clone(), ..self }
    }

    fn file(&self) -> Result<&AnonymousFile> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = AnonymousFile::new()?;
        Ok(self.file.get_or_init(|| file))
    }
}

/// A batch in a [`BatchStore`]. Its clones share the rows, whose memory or disk is freed with the last.
#[derive(Debug, Clone)]
pub struct StoredBatch {
    place: Arc<Place>,
    rows: usize,
    bytes: usize,
}

#[derive(Debug)]
enum Place {
    Memory { batch: RecordBatch, _reservation: MemoryReservation },
    Disk { file: AnonymousFile, range: Range<u64>, schema: SchemaRef },
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Self::Disk { file, range, .. } = self {
            file.discard(range.clone());
        }
    }
}

impl StoredBatch {
    /// How many rows it has.
    pub fn num_rows(&self) -> usize {
        self.rows
    }

    /// Whether the rows are in a file, and not in memory.
    pub fn is_on_disk(&self) -> bool {
        matches!(*self.place, Place::Disk { .. })
    }

    /// The rows, with the schema that they were given with.
    pub fn load(&self) -> Result<RecordBatch> {
        match &*self.place {
            Place::Memory { batch, .. } => Ok(batch.clone()),
            Place::Disk { file, range, schema } => {
                let (_, columns, rows) = file.read_batch(range.clone(), None)?.into_parts();
                with_columns(Arc::clone(schema), columns, rows)
            }
        }
    }

    /// The columns at these positions. No others are read.
    pub fn load_columns(&self, positions: &[usize]) -> Result<RecordBatch> {
        match &*self.place {
            Place::Memory { batch, .. } => Ok(batch.project(positions)?),
            Place::Disk { file, range, .. } => file.read_batch(range.clone(), Some(positions)),
        }
    }
}
