//! Window functions over partitions that may not fit in memory.
//!
//! Most calls are computed as the rows go by, while the rows that await a result wait in a queue that
//! spills. The others need all of a partition first, so a large one is written to disk and read again.

mod evaluators;
mod large_partition;
mod queue;
mod streaming;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};
use futures::TryStreamExt;

use self::evaluators::can_stream;
use self::large_partition::LargePartition;
use super::Plan;
use super::boundaries::Boundaries;
use super::budget::{Cost, HeldRows, Share};
use super::task::{Batches, Output, Task, forward, generate, stream_of};
use crate::compat::serialization::LogicalWindowCalls;
use crate::record_batches::slices;
use crate::windows::window_calls;

type Call = Arc<dyn WindowExpr>;

pub(super) fn applies_to(operator: &Plan) -> bool {
    let bounded = operator.downcast_ref::<BoundedWindowAggExec>();
    bounded.is_some_and(|it| it.input_order_mode == InputOrderMode::Sorted)
        || operator.is::<WindowAggExec>()
}

pub(super) fn run(
    mut input: Batches,
    task: Task,
    logical: Option<Arc<LogicalWindowCalls>>,
) -> Batches {
    let calls = window_calls(&task.fed).to_vec();
    if task.fed.is::<BoundedWindowAggExec>() {
        return streaming::rows_and_results(calls, input, task);
    }
    generate(move |mut out| async move {
        // The rows, their concatenation, and each result as a scalar and twice in an array.
        let cost = Cost { copies: 2, bytes_per_row: 80 * calls.len() };
        let mut held = HeldRows::new(task.budget(Share::AsNeeded), cost);
        if held.fill(&mut input).await? {
            drop(input);
            return in_memory(held.take(), &task, &mut out).await;
        }
        let input = held.followed_by(input);
        if calls.iter().all(can_stream) {
            return forward(streaming::rows_and_results(calls, input, task), &mut out).await;
        }
        let held = HeldRows::new(task.budget(Share::Even), cost);
        by_partitions(&calls, input, held, logical, &task, &mut out).await
    })
}

/// Runs the operator on whole partitions. It gives one batch of them all.
async fn in_memory(batches: Vec<RecordBatch>, task: &Task, out: &mut Output) -> Result<()> {
    let mut results = task.run_fed(vec![stream_of(batches)])?;
    while let Some(all) = results.try_next().await? {
        for batch in slices(&all, task.batch_rows()) {
            out.emit(batch).await;
        }
    }
    Ok(())
}

/// Runs the operator on as many partitions at a time as fit, and computes a larger one from disk.
async fn by_partitions(
    calls: &[Call],
    mut input: Batches,
    mut held: HeldRows,
    logical: Option<Arc<LogicalWindowCalls>>,
    task: &Task,
    out: &mut Output,
) -> Result<()> {
    let mut partitions = Boundaries::new(calls[0].partition_by().to_vec());
    // How many of the held batches are of partitions that have ended.
    let mut ended = 0;
    let mut large: Option<LargePartition> = None;
    while let Some(batch) = input.try_next().await? {
        let rows = batch.num_rows();
        if rows == 0 {
            continue;
        }
        let starts = partitions.starts(&batch)?;
        let mut first = 0;
        if let Some(partition) = &mut large {
            first = starts.first().copied().unwrap_or(rows);
            partition.push(&batch.slice(0, first))?;
        }
        if let Some(partition) = large.take_if(|_| first < rows) {
            forward(partition.evaluate(calls, logical.as_deref()).await?, out).await?;
        }
        if let Some(&last) = starts.last() {
            if last > first {
                held.push(batch.slice(first, last - first))?;
            }
            ended = held.batch_count();
            first = last;
        }
        if first == rows || held.push(batch.slice(first, rows - first))? {
            continue;
        }
        let mut whole = held.take();
        let open = whole.split_off(std::mem::take(&mut ended));
        in_memory(whole, task, out).await?;
        if !held.fill(&mut stream_of(open.clone())).await? {
            held.take();
            held.budget.hold(0);
            let partition = large.insert(LargePartition::new(batch.schema(), task)?);
            open.iter().try_for_each(|batch| partition.push(batch))?;
        }
    }
    drop(input);
    match large {
        Some(partition) => forward(partition.evaluate(calls, logical.as_deref()).await?, out).await,
        None => in_memory(held.take(), task, out).await,
    }
}
