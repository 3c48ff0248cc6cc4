//! Running window calls as the rows go by. Each batch of the input gives one batch of the same rows.

use std::sync::Arc;

use craton_types::memory::bytes_of_rows;
use craton_types::views::is_view;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaBuilder;
use datafusion::common::Result;
use futures::TryStreamExt;

use super::Call;
use super::evaluators::Evaluators;
use super::queue::Queue;
use crate::compaction::compact_below;
use crate::record_batches::with_columns;
use crate::spilling::budget::Share;
use crate::spilling::task::{Batches, Task, generate, stream_of};
use crate::stored::BatchStore;

/// The input's columns, and then one for each call.
pub(super) fn rows_and_results(calls: Vec<Call>, input: Batches, task: Task) -> Batches {
    run(calls, input, task, |batch| Ok(batch.clone()))
}

/// One column, of the results of `call`.
pub(super) fn results(call: &Call, input: Batches, task: &Task) -> Batches {
    run(vec![Arc::clone(call)], input, task.clone(), |batch| Ok(batch.project(&[])?))
}

fn run(
    calls: Vec<Call>,
    mut input: Batches,
    task: Task,
    passed_on: fn(&RecordBatch) -> Result<RecordBatch>,
) -> Batches {
    generate(move |mut out| async move {
        let store = BatchStore::new(task.context.runtime_env(), "the rows of a window");
        let store = store.counting_in(&task.spilled_rows);
        let budget = task.budget(Share::AsNeeded);
        let mut evaluators = Evaluators::new(&calls, &store);
        let mut waiting = Queue::new(&store);
        let gives_views =
            calls.iter().any(|call| call.field().is_ok_and(|it| is_view(it.data_type())));
        let mut has_ended = false;
        while !has_ended {
            match input.try_next().await? {
                Some(batch) if batch.num_rows() == 0 => continue,
                Some(batch) => {
                    // Each row's result lists all the buffers of its batch, and a sorted batch has many.
                    let batch = if gives_views { compact_below(&batch, 0.9)? } else { batch };
                    evaluators.push(&batch)?;
                    waiting.push(passed_on(&batch)?)?;
                    // A frame no larger than the batches that come in is never refused.
                    let bytes = evaluators.buffered().map_or(0, bytes_of_rows);
                    let bytes = bytes.saturating_sub(bytes_of_rows(&batch));
                    budget.require(2 * bytes, || "the rows of one window frame".to_owned())?;
                }
                None => {
                    has_ended = true;
                    // This frees what the operators below still hold.
                    input = stream_of(Vec::new());
                    evaluators.finish()?;
                }
            }
            while let Some(batch) = waiting.pop_batch(evaluators.ready_rows())? {
                let results = evaluators.take(batch.num_rows())?;
                out.emit(with_results(&batch, &calls, results)?).await;
            }
        }
        Ok(())
    })
}

/// `batch` with one more column for each call.
pub(super) fn with_results(
    batch: &RecordBatch,
    calls: &[Call],
    results: Vec<ArrayRef>,
) -> Result<RecordBatch> {
    let mut schema = SchemaBuilder::from(batch.schema_ref().fields());
    for call in calls {
        schema.push(call.field()?);
    }
    with_columns(Arc::new(schema.finish()), [batch.columns(), &results].concat(), batch.num_rows())
}
