//! One partition of a window on disk, which each call reads in the way that suits it.

use std::sync::Arc;

use craton_types::memory::bytes_of_rows;
use datafusion::arrow::array::{
    ArrayRef, AsArray, Float64Array, RecordBatch, UInt32Array, UInt64Array,
};
use datafusion::arrow::compute::{cast, concat_batches, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Float64Type, SchemaRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::{WindowFrame, WindowFunctionDefinition};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::windows::{WindowUDFExpr, create_window_expr};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::evaluators::{can_stream, covers_partition};
use super::queue::repeated;
use super::{Call, streaming};
use crate::compaction::concat_compactly;
use crate::compat::serialization::LogicalWindowCalls;
use crate::spill_file::{Block, SpilledBatches, Spiller};
use crate::spilling::aggregate::one_group::{self, Given, is_holistic};
use crate::spilling::budget::Share;
use crate::spilling::task::{Batches, Task, from_disk, generate};
use crate::windows::window_aggregate;

/// A call's results, as one array for each batch of the partition.
type Results = BoxStream<'static, Result<ArrayRef>>;

/// A partition that is being written.
pub(super) struct LargePartition {
    schema: SchemaRef,
    spiller: Spiller,
    task: Task,
}

impl LargePartition {
    pub fn new(schema: SchemaRef, task: &Task) -> Result<Self> {
        Ok(Self { schema, spiller: Spiller::new(&task.context, 0)?, task: task.clone() })
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.task.spilled_rows.add(batch.num_rows());
        if batch.num_rows() == 0 { Ok(()) } else { self.spiller.append(batch, 0) }
    }

    /// The partition's rows, with a column for each of `calls`.
    pub async fn evaluate(
        self,
        calls: &[Call],
        logical: Option<&LogicalWindowCalls>,
    ) -> Result<Batches> {
        let Self { schema, spiller, task } = self;
        let partition = Written { schema, file: spiller.finish(1)?, task };
        let mut columns = Vec::new();
        for call in calls {
            let may_filter = logical.is_some_and(|logical| logical.may_have_filter(&**call));
            columns.push(partition.results(call, may_filter).await?);
        }
        let calls = calls.to_vec();
        let mut batches = partition.read();
        Ok(generate(move |mut out| async move {
            while let Some(batch) = batches.try_next().await? {
                let mut results = Vec::new();
                for column in &mut columns {
                    let next = column.try_next().await?;
                    results.push(
                        next.ok_or_else(|| internal_datafusion_err!("a window lacks results"))?,
                    );
                }
                out.emit(streaming::with_results(&batch, &calls, results)?).await;
            }
            Ok(())
        }))
    }
}

struct Written {
    schema: SchemaRef,
    file: SpilledBatches,
    task: Task,
}

impl Written {
    fn blocks(&self) -> &[Block] {
        &self.file.groups[0]
    }

    fn rows(&self) -> usize {
        self.blocks().iter().map(|block| block.rows).sum()
    }

    fn read(&self) -> Batches {
        from_disk(Arc::clone(&self.schema), self.file.read(self.blocks()))
    }

    /// The results that `of_rows` gives for the position and the length of each batch.
    fn by_position(
        &self,
        of_rows: impl Fn(usize, usize) -> Result<ArrayRef> + Send + 'static,
    ) -> Results {
        let mut end = 0;
        let next = move |block: Block| {
            end += block.rows;
            of_rows(end - block.rows, block.rows)
        };
        stream::iter(self.blocks().to_vec()).map(next).boxed()
    }

    fn streamed(&self, call: &Call) -> Results {
        only_column(streaming::results(call, self.read(), &self.task))
    }

    async fn results(&self, call: &Call, may_filter: bool) -> Result<Results> {
        if can_stream(call) {
            return Ok(self.streamed(call));
        }
        let aggregate = window_aggregate(&**call);
        if let Some(aggregate) = aggregate.filter(|_| covers_partition(call) && !may_filter) {
            let arguments = self.arguments(call);
            let value = one_group::evaluate(
                aggregate,
                &self.schema,
                arguments,
                Given::Arguments,
                &self.task,
            )
            .await?;
            return Ok(self.by_position(move |_, rows| repeated(&value, rows)));
        }
        if let Some(results) = self.by_rank(call)? {
            return Ok(results);
        }
        match call.get_reverse_expr().filter(can_stream) {
            Some(reverse) if !aggregate.is_some_and(is_holistic) => self.backwards(&reverse).await,
            _ => self.in_memory(call).await,
        }
    }

    fn arguments(&self, call: &Call) -> Batches {
        let call = Arc::clone(call);
        let evaluate = move |batch: Result<RecordBatch>| -> Result<RecordBatch> {
            let columns = call.evaluate_args(&batch?)?.into_iter().map(|it| ("argument", it, true));
            Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
        };
        self.read().map(evaluate).boxed()
    }

    /// The functions that need only a row's rank and the size of its partition.
    fn by_rank(&self, call: &Call) -> Result<Option<Results>> {
        let Some(function) = function_of(call) else { return Ok(None) };
        let rows = self.rows();
        Ok(Some(match function.fun().name() {
            "percent_rank" => self.shares(call, rank_udwf().into(), &[], 1.0)?,
            "cume_dist" => self.shares(call, count_udaf().into(), &[lit(1)], 0.0)?,
            "ntile" => {
                let tiles = function.args().first().and_then(|it| it.downcast_ref::<Literal>());
                let tiles = tiles.map(|it| it.value().cast_to(&DataType::UInt64)).transpose()?;
                let Some(ScalarValue::UInt64(Some(tiles @ 1..))) = tiles else { return Ok(None) };
                self.by_position(move |start, length| {
                    let tile = |row: usize| tile_of(row as u64, rows as u64, tiles);
                    Ok(Arc::new(UInt64Array::from_iter_values((start..start + length).map(tile))))
                })
            }
            _ => return Ok(None),
        }))
    }

    /// What `counter` gives for each row as a share of the partition's rows, with `base` taken off both.
    fn shares(
        &self,
        call: &Call,
        counter: WindowFunctionDefinition,
        arguments: &[PhysicalExprRef],
        base: f64,
    ) -> Result<Results> {
        let up_to_peers = WindowFrame::new((!call.order_by().is_empty()).then_some(false));
        let counter = create_window_expr(
            &counter,
            call.name().to_owned(),
            arguments,
            &[],
            call.order_by(),
            Arc::new(up_to_peers),
            Arc::clone(&self.schema),
            false,
            false,
            None,
        )?;
        let whole = (self.rows() as f64 - base).max(1.0);
        let share = move |counts: Result<ArrayRef>| -> Result<ArrayRef> {
            let counts = cast(&counts?, &DataType::Float64)?;
            let shares: Float64Array =
                counts.as_primitive::<Float64Type>().unary(|it| (it - base) / whole);
            Ok(Arc::new(shares))
        };
        Ok(self.streamed(&counter).map(share).boxed())
    }

    /// A frame that ends with the partition starts with it when the rows are read from last to first.
    async fn backwards(&self, reverse: &Call) -> Result<Results> {
        let mut results = streaming::results(reverse, self.reversed(&self.file), &self.task);
        let mut spiller = Spiller::new(&self.task.context, 0)?;
        while let Some(batch) = results.try_next().await? {
            spiller.append(&batch, 0)?;
        }
        Ok(only_column(self.reversed(&spiller.finish(1)?)))
    }

    fn reversed(&self, file: &SpilledBatches) -> Batches {
        let blocks: Vec<Block> = file.groups[0].iter().rev().cloned().collect();
        let reverse = |batch: Result<RecordBatch>| -> Result<RecordBatch> {
            let batch = batch?;
            let rows = UInt32Array::from_iter_values((0..batch.num_rows() as u32).rev());
            Ok(take_record_batch(&batch, &rows)?)
        };
        from_disk(Arc::clone(&self.schema), file.read(&blocks).map(reverse))
    }

    /// Gives the function the whole partition, or only its arguments if it needs no more.
    async fn in_memory(&self, call: &Call) -> Result<Results> {
        let standard = call.as_any().downcast_ref::<StandardWindowExpr>();
        let evaluator =
            standard.map(|it| it.get_standard_func_expr().create_evaluator()).transpose()?;
        let evaluator = evaluator.filter(|it| !it.uses_window_frame() && !it.include_rank());
        let evaluator = evaluator.filter(|_| !call.expressions().is_empty());
        let name = function_of(call).map(|it| it.fun().name());
        let name =
            name.or(window_aggregate(&**call).map(|it| it.fun().name())).unwrap_or("a window");

        let budget = self.task.budget(Share::AsNeeded);
        let mut needed = if evaluator.is_some() { self.arguments(call) } else { self.read() };
        let mut batches = Vec::new();
        let mut bytes = 0;
        while let Some(batch) = needed.try_next().await? {
            bytes += bytes_of_rows(&batch);
            budget.require(bytes, || format!("the rows of one partition of {name}"))?;
            batches.push(batch);
        }
        let results = match evaluator {
            Some(mut evaluator) => {
                let whole = |index| {
                    let parts = batches.iter().map(|it| Arc::clone(it.column(index)));
                    concat_compactly(&parts.collect::<Vec<_>>())
                };
                let arguments =
                    (0..batches[0].num_columns()).map(whole).collect::<Result<Vec<_>>>()?;
                drop(batches);
                evaluator.evaluate_all(&arguments, self.rows())?
            }
            None => {
                let whole = concat_batches(&self.schema, &std::mem::take(&mut batches))?;
                call.evaluate(&whole)?
            }
        };
        budget.hold(results.get_array_memory_size());
        let slices = self.by_position(move |start, length| Ok(results.slice(start, length)));
        Ok(Arc::new(budget).held_during(slices))
    }
}

fn function_of(call: &Call) -> Option<&WindowUDFExpr> {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
    standard.get_standard_func_expr().as_any().downcast_ref()
}

fn only_column(batches: Batches) -> Results {
    batches.map_ok(|batch| Arc::clone(batch.column(0))).boxed()
}

/// Which of `tiles` the row at `position` is in, from 1. The first ones have a row more than the others.
fn tile_of(position: u64, rows: u64, tiles: u64) -> u64 {
    let size = rows / tiles;
    let larger = rows % tiles;
    match position.checked_sub(larger * (size + 1)) {
        None => position / (size + 1) + 1,
        Some(past_larger) => larger + past_larger / size + 1,
    }
}
