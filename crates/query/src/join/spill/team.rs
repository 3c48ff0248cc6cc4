//! Sharing the cells of a join on disk among partitions, so that each cell is indexed once.
//!
//! The partitions of a team first write their probe rows to the cells, and then draw cells from one
//! queue. None depends on another being read: a partition that has written its own rows goes on to
//! write those of any that has not started.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use craton_functions::condition::Relation;
use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{JoinSide, Result};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt};

use super::blocks::{SpilledBlock, stretches};
use super::merge_nearest::NearestMerger;
use super::probe::SpilledJoin;
use crate::join::build_side::Matches;
use crate::join::spec::JoinSpec;
use crate::spill_file::{SpilledBatches, Spiller};

pub(super) const ROW_NUMBER: &str = "row number";
/// A cell with many probe rows is split, so that each partition has at least about this many tasks.
const TASKS_PER_PARTITION: usize = 4;
/// Each task of a split cell indexes it again, so it must have this many probe rows for each row.
const MIN_PROBES_PER_ROW: usize = 8;

type SharedFile = Shared<BoxFuture<'static, Result<Arc<SpilledBatches>, Arc<DataFusionError>>>>;

/// The partitions of a join that pool their probe rows. Any of them may output any pair.
pub(in crate::join) struct Team {
    /// The probe rows of each partition, by cell. They are written by whichever asks first.
    files: Vec<SharedFile>,
    /// How many probe rows have been given numbers.
    numbered_rows: Arc<AtomicUsize>,
    queue: OnceLock<Queue>,
}

impl std::fmt::Debug for Team {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a team of {} partitions", self.files.len())
    }
}

/// Some probe rows to be joined to one chunk of the build side.
pub(super) struct Task {
    pub chunk: usize,
    pub probes: Vec<SpilledBlock>,
    /// Shared by all the tasks of the chunk.
    pub matches: Arc<Matches>,
}

/// A team's work, once all its probe rows are on disk.
pub(super) struct Queue {
    tasks: Vec<Task>,
    next: AtomicUsize,
    /// The tasks that have not ended, and one for the end of the queue.
    unfinished: AtomicUsize,
    /// A bit for each numbered probe row, which is set once it has matched.
    matched: Vec<AtomicU64>,
    /// Every probe row with its number, if the join preserves them.
    pub all_probes: Vec<SpilledBlock>,
    /// The nearest neighbours that the cells have found so far.
    pub merger: Mutex<Option<NearestMerger>>,
}

/// Whether a probe row's output depends on several cells, so that it needs a number.
pub(super) fn numbers_rows(spec: &JoinSpec) -> bool {
    spec.preserved_rows(JoinSide::Right).is_some() || matches!(spec.relation, Relation::Nearest(..))
}

impl Team {
    /// A team with one partition for each of `inputs`, which start that partition's probe rows.
    pub fn new(
        join: &SpilledJoin,
        inputs: impl Iterator<
            Item = impl FnOnce() -> Result<SendableRecordBatchStream> + Send + 'static,
        >,
    ) -> Self {
        let numbered_rows = Arc::new(AtomicUsize::new(0));
        let files = inputs.map(|start| {
            let join = join.clone();
            let numbered_rows = Arc::clone(&numbered_rows);
            let file = async move { scatter(start()?, &join, &numbered_rows).await };
            file.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        });
        Self { files: files.collect(), numbered_rows, queue: OnceLock::new() }
    }

    /// Waits until all probe rows are on disk. The caller starts with those of partition `member`.
    pub(super) async fn queue(&self, member: usize, join: &SpilledJoin) -> Result<&Queue> {
        let mut files = Vec::new();
        for file in self.files[member..].iter().chain(&self.files[..member]) {
            files.push(file.clone().await.map_err(DataFusionError::Shared)?);
        }
        let numbered_rows = self.numbered_rows.load(Ordering::Relaxed);
        Ok(self.queue.get_or_init(|| Queue::new(&files, numbered_rows, join)))
    }
}

/// Writes probe rows to disk by cell. If the join preserves probe rows, one more group after the
/// cells holds them all.
async fn scatter(
    mut input: SendableRecordBatchStream,
    SpilledJoin { left, spec, context, metrics, .. }: &SpilledJoin,
    numbered_rows: &AtomicUsize,
) -> Result<SpilledBatches> {
    let mut fields = input.schema().fields().to_vec();
    fields.push(Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, false)));
    let numbered_schema = Arc::new(Schema::new(fields));
    let buffer_bytes = left.budget.buffer_bytes(left.cell_count);
    let memory = MemoryConsumer::new("the streamed side of a spatial join on its way to disk")
        .register(context.memory_pool());
    memory.grow(buffer_bytes);
    let mut spiller = Spiller::new(context, buffer_bytes)?;
    while let Some(mut batch) = input.try_next().await? {
        let routes = left.routes(spec, &batch)?;
        let rows = batch.num_rows();
        if numbers_rows(spec) {
            let first = numbered_rows.fetch_add(rows, Ordering::Relaxed) as u64;
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)));
            batch = RecordBatch::try_new(Arc::clone(&numbered_schema), columns)?;
        }
        spiller.scatter(&batch, routes)?;
        if spec.preserved_rows(JoinSide::Right).is_some() {
            spiller.append(&batch, left.cell_count)?;
        }
        metrics.spill.spilled_rows.add(rows);
    }
    let file = spiller.finish(left.cell_count + 1)?;
    metrics.spill.spill_file_count.add(1);
    metrics.spill.spilled_bytes.add(file.size());
    Ok(file)
}

impl Queue {
    fn new(files: &[Arc<SpilledBatches>], numbered_rows: usize, join: &SpilledJoin) -> Self {
        let mut cells = SpilledBlock::by_group(files, join.left.cell_count + 1);
        let all_probes = cells.pop().unwrap_or_default();
        let total: usize = cells.iter().flatten().map(SpilledBlock::rows).sum();
        let share =
            if files.len() > 1 { total / (TASKS_PER_PARTITION * files.len()) } else { total };
        let mut tasks = Vec::new();
        for (number, chunk) in join.left.chunks.iter().enumerate() {
            let max_rows = share.max(MIN_PROBES_PER_ROW * chunk.rows);
            let mut parts: Vec<_> =
                stretches(&cells[chunk.cell], SpilledBlock::rows, max_rows).collect();
            if parts.is_empty() && join.spec.preserved_rows(JoinSide::Left).is_some() {
                parts.push(&[]);
            }
            let matches = Matches::new(parts.len());
            tasks.extend(parts.into_iter().map(|probes| Task {
                chunk: number,
                probes: probes.to_vec(),
                matches: Arc::clone(&matches),
            }));
        }
        Self {
            next: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(tasks.len() + 1),
            tasks,
            matched: (0..numbered_rows.div_ceil(64)).map(|_| AtomicU64::new(0)).collect(),
            all_probes,
            merger: Mutex::default(),
        }
    }

    /// Runs tasks until none is left to start. It gives true to one caller only, once all tasks have
    /// ended.
    pub async fn work<'a, F: Future<Output = Result<()>>>(
        &'a self,
        run: impl Fn(&'a Task) -> F,
    ) -> Result<bool> {
        loop {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            if number > self.tasks.len() {
                return Ok(false);
            }
            if let Some(task) = self.tasks.get(number) {
                run(task).await?;
            }
            // This ordering shows the last caller the matches that all others have noted.
            if self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
                return Ok(true);
            }
        }
    }

    pub fn note_match(&self, row: u64) {
        self.matched[row as usize / 64].fetch_or(1 << (row % 64), Ordering::Relaxed);
    }

    pub fn has_matched(&self, row: u64) -> bool {
        self.matched[row as usize / 64].load(Ordering::Relaxed) & (1 << (row % 64)) != 0
    }
}
