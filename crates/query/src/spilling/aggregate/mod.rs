//! Aggregates that DataFusion's own spilling cannot keep within the limit.
//!
//! It needs each group's state whole, which for a *holistic* aggregate, like `median` or
//! `count(DISTINCT)`, is all the group's values. And it fails if its share of memory is small. Here the
//! partial aggregate gives out its states whenever they fill its memory. The final one divides the
//! states by their keys until a bucket fits, or has only one group, which is then computed by itself.

pub(super) mod one_group;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{StreamExt, TryStreamExt, future};

use self::one_group::{Given, is_holistic, keeps_buffers};
use super::Plan;
use super::buckets::Bucket;
use super::budget::{Cost, HeldRows, Share};
use super::task::{Batches, Feed, Output, Task, forward, generate, lock, stream_of};
use crate::record_batches::with_columns;

/// A partial aggregate's states are copied as they leave it, and the final one needs room to take them.
const PARTIAL_WEIGHT: usize = 4;
/// The most input that is held in order to aggregate it in one step. More goes through two, in which
/// distinct values are dropped as they come.
const MOST_IN_ONE_STEP: usize = 256 << 20;
/// With this much memory for each partition, ordinary groups are left to DataFusion. It merges states
/// as they come, and so spills later.
const AMPLE_BYTES: usize = 256 << 20;

pub(super) fn applies_to(operator: &Plan) -> bool {
    let Some(aggregate) = operator.downcast_ref::<AggregateExec>() else { return false };
    // An aggregate of sorted rows holds one group at a time, and the plan may rely on its order.
    let is_unordered = *aggregate.input_order_mode() == InputOrderMode::Linear;
    match aggregate.mode() {
        AggregateMode::PartialReduce => false,
        AggregateMode::Partial if has_holistic_call(aggregate) => true,
        _ if has_holistic_call(aggregate) => is_unordered,
        _ => {
            is_unordered
                && !aggregate.group_expr().is_empty()
                && aggregate.limit_options().is_none()
        }
    }
}

fn has_holistic_call(aggregate: &AggregateExec) -> bool {
    aggregate.aggr_expr().iter().any(|call| is_holistic(call))
}

pub(super) fn run(input: Batches, task: Task) -> Result<Batches> {
    let fed = Arc::clone(&task.fed);
    let aggregate = task.operator::<AggregateExec>()?;
    if !has_holistic_call(aggregate) && task.budget(Share::Even).allowance() >= AMPLE_BYTES {
        return task.run_in(&fed, vec![input], Arc::clone(task.context.memory_pool()));
    }
    let mode = *aggregate.mode();
    Ok(match mode {
        AggregateMode::Partial => states(fed, input, task),
        AggregateMode::Final | AggregateMode::FinalPartitioned => results(fed, input, task),
        _ => in_one_step(input, task),
    })
}

fn cost_of(aggregate: &AggregateExec) -> Cost {
    let calls = aggregate.aggr_expr();
    // A vector of values has up to twice the room that it needs, and a set of them more.
    let copies = if calls.iter().any(|call| call.is_distinct()) { 6 } else { 3 };
    // A call that has no accumulator for many groups makes a whole one for each.
    let states =
        calls.iter().map(|call| if call.groups_accumulator_supported() { 48 } else { 384 });
    Cost { copies, bytes_per_row: 32 + states.sum::<usize>() }
}

fn in_one_step(mut input: Batches, task: Task) -> Batches {
    generate(move |mut out| async move {
        let single = task.operator::<AggregateExec>()?;
        let mut held = HeldRows::new(task.budget(Share::AsNeeded), cost_of(single));
        loop {
            let Some(batch) = input.try_next().await? else {
                return forward(task.run_fed(vec![stream_of(held.take())])?, &mut out).await;
            };
            if !held.push(batch)? || held.bytes() > MOST_IN_ONE_STEP {
                break;
            }
        }
        let partial = AggregateExec::try_new(
            AggregateMode::Partial,
            single.group_expr().clone(),
            single.aggr_expr().to_vec(),
            single.filter_expr().to_vec(),
            Arc::clone(single.input()),
            single.input_schema(),
        )?;
        let last = AggregateExec::try_new(
            AggregateMode::Final,
            partial.group_expr().as_final(),
            partial.aggr_expr().to_vec(),
            vec![None; partial.aggr_expr().len()],
            Feed::plain(&partial.schema(), 0),
            single.input_schema(),
        )?;
        let states = states(Arc::new(partial), held.followed_by(input), task.clone());
        forward(results(Arc::new(last), states, task.clone()), &mut out).await
    })
}

/// Runs a partial aggregate on as much of `input` at a time as it has room for.
fn states(partial: Plan, input: Batches, task: Task) -> Batches {
    generate(move |mut out| async move {
        let calls = partial.downcast_ref().map(AggregateExec::aggr_expr).unwrap_or_default();
        let held: fn(usize, usize) -> usize = if calls.iter().any(|call| keeps_buffers(call)) {
            |counted, input| counted.max(input) * PARTIAL_WEIGHT
        } else {
            |counted, _| counted * PARTIAL_WEIGHT
        };
        let mut unread = Some(input);
        while let Some(input) = unread {
            let (states, rest) = task.run_rationed(&partial, input, held)?;
            forward(states, &mut out).await?;
            unread = lock(&rest).take();
        }
        Ok(())
    })
}

/// Runs a final aggregate on `states`.
fn results(last: Plan, mut states: Batches, task: Task) -> Batches {
    generate(move |mut out| async move {
        let aggregate = last.downcast_ref::<AggregateExec>();
        let aggregate =
            aggregate.ok_or_else(|| internal_datafusion_err!("an aggregate is lost"))?;
        let mut held = HeldRows::new(task.budget(Share::AsNeeded), cost_of(aggregate));
        if held.fill(&mut states).await? {
            drop(states);
            return forward(task.run(&last, vec![stream_of(held.take())])?, &mut out).await;
        }
        let keys = aggregate.group_expr().input_exprs();
        let schema = aggregate.input().schema();
        let mut waiting =
            Bucket::divide(held.followed_by(states), &schema, &keys, 0, &task).await?;
        while let Some(bucket) = waiting.pop() {
            if bucket.rows() == 0 {
                continue;
            }
            let mut held = HeldRows::new(task.budget(Share::Even), cost_of(aggregate));
            if held.fill(&mut bucket.read()).await? {
                forward(task.run(&last, vec![stream_of(held.take())])?, &mut out).await?;
                continue;
            }
            drop(held);
            if bucket.is_divisible() {
                waiting.extend(bucket.divide_again(&keys, &task).await?);
            } else {
                each_group_alone(aggregate, &bucket, &task, &mut out).await?;
            }
        }
        Ok(())
    })
}

/// Computes the groups of a bucket whose keys all have one hash. There is seldom more than one.
async fn each_group_alone(
    aggregate: &AggregateExec,
    bucket: &Bucket,
    task: &Task,
    out: &mut Output,
) -> Result<()> {
    let keys = aggregate.group_expr().input_exprs();
    let mut rows_left = bucket.rows();
    for group in 0.. {
        let mut row: Vec<ArrayRef> = Vec::new();
        let mut states = states_of_group(aggregate, bucket, group)?;
        while let Some(batch) = states.try_next().await? {
            row = evaluate_expressions_to_arrays(&keys, &batch.slice(0, 1))?;
            rows_left -= batch.num_rows();
        }
        let mut first_column = keys.len();
        for call in aggregate.aggr_expr() {
            let columns: Vec<usize> = (first_column..).take(call.state_fields()?.len()).collect();
            first_column += columns.len();
            let states = states_of_group(aggregate, bucket, group)?;
            let states = states.map(move |batch| Ok(batch?.project(&columns)?)).boxed();
            let schema = aggregate.input_schema();
            row.push(one_group::evaluate(call, &schema, states, Given::States, task).await?);
        }
        out.emit(with_columns(aggregate.schema(), row, 1)?).await;
        if rows_left == 0 {
            break;
        }
    }
    Ok(())
}

/// The rows of the bucket's group of this number, in batches that are not empty.
fn states_of_group(aggregate: &AggregateExec, bucket: &Bucket, group: usize) -> Result<Batches> {
    let keys = aggregate.group_expr().input_exprs();
    if keys.is_empty() {
        return Ok(bucket.read());
    }
    let schema = aggregate.group_expr().group_schema(&aggregate.input().schema())?;
    let mut known = new_group_values(schema, &GroupOrdering::None)?;
    let select = move |batch: Result<RecordBatch>| -> Result<RecordBatch> {
        let batch = batch?;
        let mut groups = Vec::new();
        known.intern(&evaluate_expressions_to_arrays(&keys, &batch)?, &mut groups)?;
        let is_own: BooleanArray = groups.iter().map(|found| Some(*found == group)).collect();
        Ok(filter_record_batch(&batch, &is_own)?)
    };
    Ok(bucket.read().map(select).try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed())
}
