//! External merge sort: sorted runs that fit in memory go to disk, and are merged from there.

use std::sync::Arc;

use craton_types::memory::bytes_of_rows;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use futures::{StreamExt, TryStreamExt};

use super::Plan;
use super::budget::{Cost, HeldRows, Share};
use super::task::{
    Batches, Feed, Task, forward, from_disk, generate, lock, stream_of, with_schema,
};
use crate::record_batches::slices;
use crate::spill_file::{Block, SpilledBatches, Spiller};

/// The rows, and their keys in the form in which they are compared.
const COST: Cost = Cost { copies: 2, bytes_per_row: 8 };
/// A merge holds up to this many blocks' worth of memory for each run.
const BLOCKS_PER_RUN: usize = 3;
/// Blocks are made small enough for this many runs to be merged at once, within these bounds.
const WANTED_FAN_IN: usize = 64;
const LEAST_BLOCK_BYTES: usize = 16 << 10;
const MOST_BLOCK_BYTES: usize = 1 << 20;
/// The size to which a merge's batches are kept, where their rows are wide.
const BATCH_BYTES: usize = 4 << 20;

pub(super) fn applies_to(operator: &Plan) -> Result<bool> {
    let Some(sort) = operator.downcast_ref::<SortExec>() else { return Ok(false) };
    Ok(!sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())?)
}

/// Runs the task's own sort.
pub(super) fn run(input: Batches, task: Task) -> Batches {
    let sorter = Arc::clone(&task.fed);
    sorted_by(sorter, input, task)
}

/// `input` sorted by `keys`, within the memory of `task`.
pub(super) fn sorted(
    input: Batches,
    schema: &SchemaRef,
    keys: Vec<PhysicalSortExpr>,
    task: &Task,
) -> Result<Batches> {
    let keys =
        LexOrdering::new(keys).ok_or_else(|| internal_datafusion_err!("a sort has no keys"))?;
    Ok(sorted_by(Arc::new(SortExec::new(keys, Feed::plain(schema, 0))), input, task.clone()))
}

fn sorted_by(sorter: Plan, input: Batches, task: Task) -> Batches {
    generate(move |mut out| async move {
        let sort = sorter.downcast_ref::<SortExec>();
        let sort = sort.ok_or_else(|| internal_datafusion_err!("{} is no sort", sorter.name()))?;
        let order =
            Order { schema: sorter.schema(), keys: sort.expr().clone(), fetch: sort.fetch() };
        let sorted = match order.fetch {
            Some(_) => first_rows(&sorter, order, input, &task).await?,
            None => all_rows(&sorter, order, input, &task).await?,
        };
        forward(sorted, &mut out).await
    })
}

async fn all_rows(sorter: &Plan, order: Order, mut input: Batches, task: &Task) -> Result<Batches> {
    let mut held = HeldRows::new(task.budget(Share::AsNeeded), COST);
    let mut has_ended = held.fill(&mut input).await?;
    let first = task.run(sorter, vec![stream_of(held.take())])?;
    if has_ended {
        return Ok(Arc::new(held.budget).held_during(first));
    }
    let mut runs = Runs::new(order, task)?;
    runs.add(first).await?;
    held = HeldRows::new(task.budget(Share::Even), COST);
    while !has_ended {
        has_ended = held.fill(&mut input).await?;
        runs.add(task.run(sorter, vec![stream_of(held.take())])?).await?;
    }
    drop((held, input));
    runs.merged().await
}

/// A sort with a limit keeps only the best rows so far. If even those do not fit, they become a run.
async fn first_rows(sorter: &Plan, order: Order, input: Batches, task: &Task) -> Result<Batches> {
    let (mut best, rest) = task.run_rationed(sorter, input, |counted, _| counted * COST.copies)?;
    // The sort has read all that it will once it gives anything.
    let head = best.try_next().await?;
    let best = stream_of(head.into_iter().collect()).chain(best).boxed();
    let mut unread = lock(&rest).take();
    if unread.is_none() {
        return Ok(best);
    }
    let mut runs = Runs::new(order.clone(), task)?;
    runs.add(best).await?;
    while let Some(input) = unread {
        let sort = SortExec::new(order.keys.clone(), Feed::plain(&order.schema, 0));
        let sorter: Plan = Arc::new(sort.with_fetch(order.fetch));
        let (best, rest) = task.run_rationed(&sorter, input, |counted, _| counted * COST.copies)?;
        runs.add(best).await?;
        unread = lock(&rest).take();
    }
    runs.merged().await
}

#[derive(Clone)]
struct Order {
    schema: SchemaRef,
    keys: LexOrdering,
    fetch: Option<usize>,
}

/// Sorted runs in one file.
struct Runs {
    order: Order,
    task: Task,
    spiller: Spiller,
    count: usize,
    block_bytes: usize,
    /// The greatest mean size of the rows of a batch.
    row_bytes: usize,
}

impl Runs {
    fn new(order: Order, task: &Task) -> Result<Self> {
        let allowance = task.budget(Share::Even).allowance();
        let block_bytes =
            (allowance / WANTED_FAN_IN / BLOCKS_PER_RUN).clamp(LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES);
        let spiller = Spiller::new(&task.context, 0)?;
        Ok(Self { order, task: task.clone(), spiller, count: 0, block_bytes, row_bytes: 1 })
    }

    async fn add(&mut self, mut sorted: Batches) -> Result<()> {
        while let Some(batch) = sorted.try_next().await? {
            let row_bytes = bytes_of_rows(&batch).div_ceil(batch.num_rows().max(1)).max(1);
            self.row_bytes = self.row_bytes.max(row_bytes);
            for block in slices(&batch, self.block_bytes.div_ceil(row_bytes)) {
                self.spiller.append(&block, self.count)?;
            }
            self.task.spilled_rows.add(batch.num_rows());
        }
        self.count += 1;
        Ok(())
    }

    /// All the rows in order. Runs that are too many to merge at once are first merged into fewer.
    async fn merged(mut self) -> Result<Batches> {
        loop {
            let Self { order, task, spiller, count, block_bytes, row_bytes } = self;
            let file = spiller.finish(count)?;
            let budget = task.budget(Share::Even);
            let run_bytes = block_bytes.max(row_bytes) * BLOCKS_PER_RUN;
            let fan_in = (budget.allowance() / run_bytes).max(4);
            budget.hold(run_bytes * count.min(fan_in));
            let batch_rows = BATCH_BYTES.div_ceil(row_bytes).min(task.batch_rows());
            if count <= fan_in {
                return Ok(Arc::new(budget).held_during(order.merge(
                    &file,
                    &file.groups,
                    batch_rows,
                )?));
            }
            self = Self::new(order.clone(), &task)?;
            for runs in file.groups.chunks(fan_in) {
                self.add(order.merge(&file, runs, batch_rows)?).await?;
            }
        }
    }
}

impl Order {
    fn merge(
        &self,
        file: &SpilledBatches,
        runs: &[Vec<Block>],
        batch_rows: usize,
    ) -> Result<Batches> {
        let read = |run: &Vec<Block>| {
            let blocks = from_disk(Arc::clone(&self.schema), file.read(run));
            with_schema(Arc::clone(&self.schema), blocks)
        };
        let uncounted: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merge = StreamingMergeBuilder::new()
            .with_streams(runs.iter().map(read).collect())
            .with_schema(Arc::clone(&self.schema))
            .with_expressions(&self.keys)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(batch_rows)
            .with_fetch(self.fetch)
            .with_reservation(MemoryConsumer::new("a merge").register(&uncounted));
        Ok(merge.build()?.boxed())
    }
}
