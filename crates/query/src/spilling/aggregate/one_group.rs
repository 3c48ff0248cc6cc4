//! An aggregate of one group whose values do not fit in memory.
//!
//! A median, a percentile, and the count, sum or mean of distinct values are found by sorting the values
//! on disk. Any other aggregate takes them a batch at a time, and is refused if its state outgrows the limit.

use std::sync::Arc;

use craton_types::memory::bytes_of_rows;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{SortOptions, filter, is_not_null, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal, lit};
use futures::{StreamExt, TryStreamExt};

use crate::record_batches::slices;
use crate::spilling::boundaries::Boundaries;
use crate::spilling::budget::Share;
use crate::spilling::sort;
use crate::spilling::task::{Batches, Task, generate, stream_of};
use crate::stored::{BatchStore, StoredBatch};

/// What the columns of a group's batches are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::spilling) enum Given {
    Arguments,
    States,
}

/// Whether the state of `call` grows with the rows of its group.
pub(in crate::spilling) fn is_holistic(call: &AggregateFunctionExpr) -> bool {
    // Those that gather geometries encode them in one large binary value.
    let is_collection = |of: &DataType| {
        matches!(of, DataType::List(_) | DataType::LargeList(_) | DataType::LargeBinary)
    };
    let is_extreme = matches!(call.fun().name(), "min" | "max" | "first_value" | "last_value");
    call.state_fields().is_ok_and(|state| {
        call.fun().name() == "string_agg"
            || (!is_extreme && state.iter().any(|field| is_collection(field.data_type())))
    })
}

/// Whether `call` holds all its values, but leaves the bytes of text and geometry out of its size.
pub(super) fn keeps_buffers(call: &AggregateFunctionExpr) -> bool {
    call.fun().name() == "array_agg" && !call.is_distinct()
}

/// The result of `call`, whose arguments are expressions over `schema`, as an array of one value.
pub(in crate::spilling) async fn evaluate(
    call: &AggregateFunctionExpr,
    schema: &SchemaRef,
    batches: Batches,
    given: Given,
    task: &Task,
) -> Result<ArrayRef> {
    let state = call.state_fields()?;
    let is_one_list = matches!(&state[..], [only] if matches!(only.data_type(), DataType::List(_)));
    match call.fun().name() {
        "median" | "percentile_cont" if is_one_list => {
            let values = sorted_values(call, batches, given, task).await?;
            let store = BatchStore::new(task.context.runtime_env(), "the values of a percentile");
            percentile(call, &store.keep_all(values).await?)
        }
        "count" | "sum" | "avg"
            if is_one_list && call.is_distinct() && call.expressions().len() == 1 =>
        {
            let of_all =
                AggregateExprBuilder::new(Arc::new(call.fun().clone()), call.expressions())
                    .schema(Arc::clone(schema))
                    .alias(call.name())
                    .build()?;
            let values = sorted_values(call, batches, given, task).await?;
            accumulate(&of_all, values, Given::Arguments, task).await
        }
        _ => accumulate(call, batches, given, task).await,
    }
}

async fn accumulate(
    call: &AggregateFunctionExpr,
    mut batches: Batches,
    given: Given,
    task: &Task,
) -> Result<ArrayRef> {
    let budget = task.budget(Share::AsNeeded);
    let mut accumulator = call.create_accumulator()?;
    let mut kept_bytes = 0;
    while let Some(batch) = batches.try_next().await? {
        match given {
            Given::Arguments => accumulator.update_batch(batch.columns())?,
            Given::States => accumulator.merge_batch(batch.columns())?,
        }
        if keeps_buffers(call) {
            kept_bytes += bytes_of_rows(&batch);
        }
        let what = || format!("the values of one group of {}", call.fun().name());
        budget.require(accumulator.size().max(kept_bytes), what)?;
    }
    accumulator.evaluate()?.to_array()
}

/// The values that are not NULL, in the call's order, and each only once if it is `DISTINCT`.
async fn sorted_values(
    call: &AggregateFunctionExpr,
    mut batches: Batches,
    given: Given,
    task: &Task,
) -> Result<Batches> {
    let Some(first) = batches.try_next().await? else { return Ok(stream_of(Vec::new())) };
    let value_type = match (given, first.column(0).data_type()) {
        (Given::States, DataType::List(item)) => item.data_type(),
        (_, other) => other,
    };
    let schema = Arc::new(Schema::new(vec![Field::new("value", value_type.clone(), true)]));
    let batches = stream_of(vec![first]).chain(batches).boxed();
    let values = values_of(batches, given, Arc::clone(&schema), task.batch_rows());
    let descending = call.order_bys().first().is_some_and(|key| key.options.descending);
    let key = Arc::new(Column::new("value", 0));
    let order = PhysicalSortExpr::new(key.clone(), SortOptions { descending, nulls_first: false });
    let sorted = sort::sorted(values, &schema, vec![order], task)?;
    if !call.is_distinct() {
        return Ok(sorted);
    }
    let mut runs = Boundaries::new(vec![key]);
    let first_of_each = move |batch: Result<RecordBatch>| -> Result<RecordBatch> {
        let batch = batch?;
        let starts = runs.starts(&batch)?.into_iter().map(|row| row as u64);
        Ok(take_record_batch(&batch, &UInt64Array::from_iter_values(starts))?)
    };
    Ok(sorted.map(first_of_each).boxed())
}

fn values_of(mut batches: Batches, given: Given, schema: SchemaRef, batch_rows: usize) -> Batches {
    generate(move |mut out| async move {
        while let Some(batch) = batches.try_next().await? {
            let column = batch.column(0);
            let values = match given {
                Given::Arguments => Arc::clone(column),
                Given::States => {
                    let lists = filter(column, &is_not_null(column)?)?;
                    let lists = lists.as_list::<i32>();
                    let offsets = lists.value_offsets();
                    let length = offsets[lists.len()] - offsets[0];
                    lists.values().slice(offsets[0] as usize, length as usize)
                }
            };
            let values = filter(&values, &is_not_null(&values)?)?;
            for slice in
                slices(&RecordBatch::try_new(Arc::clone(&schema), vec![values])?, batch_rows)
            {
                out.emit(slice).await;
            }
        }
        Ok(())
    })
}

/// Gives the function the one or two values that its result lies between, so that the arithmetic is its own.
fn percentile(call: &AggregateFunctionExpr, sorted: &[StoredBatch]) -> Result<ArrayRef> {
    let count: usize = sorted.iter().map(StoredBatch::num_rows).sum();
    let Some(last) = count.checked_sub(1) else {
        return call.create_accumulator()?.evaluate()?.to_array();
    };
    let mut arguments = call.expressions();
    let rank = match arguments.get_mut(1) {
        Some(argument) => {
            let fraction = argument.downcast_ref::<Literal>().map(Literal::value);
            let fraction = fraction.map(|it| it.cast_to(&DataType::Float64)).transpose()?;
            let Some(ScalarValue::Float64(Some(fraction))) = fraction else {
                return Err(internal_datafusion_err!("a percentile has no constant fraction"));
            };
            let rank = fraction * last as f64;
            *argument = lit(rank.fract());
            rank
        }
        None => last as f64 / 2.0,
    };
    let keys = call.order_bys().iter().map(|key| Arc::clone(&key.expr)).collect();
    let between = call.with_new_expressions(arguments, keys);
    let between =
        between.ok_or_else(|| internal_datafusion_err!("a percentile cannot be copied"))?;
    let mut accumulator = between.create_accumulator()?;
    for position in rank.floor() as usize..=rank.ceil() as usize {
        accumulator.update_batch(&[value_at(sorted, position)?])?;
    }
    accumulator.evaluate()?.to_array()
}

fn value_at(batches: &[StoredBatch], mut position: usize) -> Result<ArrayRef> {
    for batch in batches {
        if position < batch.num_rows() {
            return Ok(batch.load()?.column(0).slice(position, 1));
        }
        position -= batch.num_rows();
    }
    Err(internal_datafusion_err!("a percentile lies past its values"))
}
