//! Cutting a plan into stages.

use std::collections::HashMap;
use std::sync::Arc;

use craton_formats::ScanCodec;
use craton_query::{SpatialJoinExec, bare_series};
use craton_types::plans::plain_properties;
use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::common::{Result, internal_datafusion_err, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SessionState;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::inputs::{is_cheap_to_repeat, is_repeatable_scan};
use crate::Plan;
use crate::fragment::FragmentExec;
use crate::network::MAX_MESSAGE_BYTES;
use crate::route::{RouteExec, RouteMode};
use crate::stage::{
    BodyCodec, InputExec, ShuffleOutput, Stage, StageExec, encode_for_shuffle, encoded_bytes,
    shuffle_schema,
};

/// Cuts a physical plan into stages, wherever rows move between partitions.
pub(crate) struct StagePlanner<'a> {
    /// A session that has the same functions as a worker's.
    pub state: &'a SessionState,
    pub settings: HashMap<String, String>,
    pub broadcast_bytes: usize,
    pub is_analyzed: bool,
    /// Whether to decode each stage as a worker would. That is the only way to tell that a worker
    /// can run it.
    pub validates: bool,
}

/// The inputs of the stage that is being cut off.
struct Inputs {
    tasks: usize,
    plans: Vec<Plan>,
    is_broadcast: Vec<bool>,
}

impl Inputs {
    /// Adds an input that has the rows of `original`, and gives the leaf that reads it.
    fn add(&mut self, plan: Plan, is_broadcast: bool, original: &Plan) -> Plan {
        self.plans.push(plan);
        self.is_broadcast.push(is_broadcast);
        InputExec::plan(
            self.plans.len() - 1,
            plain_properties(original.schema(), partitions(original)),
        )
    }
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn gathers(plan: &Plan) -> bool {
    plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>()
}

/// Whether each partition of `plan` reads all of its first input.
fn shares_first_input(plan: &Plan) -> bool {
    plan.is::<NestedLoopJoinExec>()
        || plan.is::<CrossJoinExec>()
        || plan.downcast_ref::<SpatialJoinExec>().is_some_and(|join| !join.is_partitioned())
        || plan
            .downcast_ref::<HashJoinExec>()
            .is_some_and(|join| *join.partition_mode() != PartitionMode::Partitioned)
}

fn in_memory(plan: &Plan) -> Option<&MemorySourceConfig> {
    let table = plan
        .downcast_ref::<DataSourceExec>()?
        .data_source()
        .downcast_ref::<MemorySourceConfig>()?;
    (plan.fetch().is_none() && table.sort_information().is_empty()).then_some(table)
}

impl StagePlanner<'_> {
    /// The plan to submit to Ballista, which gives the rows of `plan` in the shuffle encoding. It
    /// is an error if a worker could not run some part of `plan`.
    pub fn plan_stages(&self, plan: &Plan) -> Result<Plan> {
        self.stage(plan, None)
    }

    /// Makes one stage. If it has a shuffle output, `top` is the exchange that partitions the
    /// stage's rows.
    fn stage(&self, top: &Plan, shuffle_output: Option<ShuffleOutput>) -> Result<Plan> {
        let source = shuffle_output.and_then(|_| top.children().pop()).unwrap_or(top);
        let mut inputs =
            Inputs { tasks: partitions(source), plans: Vec::new(), is_broadcast: Vec::new() };
        let mut body = self.body(source, 0, &mut inputs)?;
        body = match shuffle_output {
            Some(_) => replace_children_if_necessary(Arc::clone(top), vec![body])?,
            None => without_exchange_on_top(body),
        };
        let codec = BodyCodec::new(ScanCodec::default(), self.state);
        let bytes = codec.encode(&body)?;
        if self.validates {
            codec.decode(&bytes)?;
        }
        let stage = Stage {
            id: uuid::Uuid::new_v4().to_string(),
            schema: (&*shuffle_schema(&source.schema(), shuffle_output.is_some())).try_into()?,
            body: bytes.into(),
            descriptors: serde_json::to_vec(&codec.descriptors())
                .map_err(|cause| internal_datafusion_err!("{cause}"))?
                .into(),
            settings: self.settings.clone(),
            is_broadcast: inputs.is_broadcast,
            shuffle_output,
            is_analyzed: self.is_analyzed,
        };
        let number = |task| {
            RecordBatch::try_from_iter([("task", Arc::new(UInt32Array::from(vec![task])) as _)])
        };
        let numbers = (0..inputs.tasks as u32)
            .map(|task| Ok(vec![number(task)?]))
            .collect::<Result<Vec<_>>>()?;
        inputs
            .plans
            .insert(0, MemorySourceConfig::try_new_exec(&numbers, number(0)?.schema(), None)?);
        StageExec::plan(Arc::new(stage), inputs.plans)
    }

    /// The part of `plan` that belongs to the stage, whose task `first_task` runs its first partition.
    fn body(&self, plan: &Plan, mut first_task: usize, inputs: &mut Inputs) -> Result<Plan> {
        let needs_client = plan.is::<ScalarSubqueryExec>() || plan.is::<AnalyzeExec>();
        if needs_client || partitions(plan) == 0 {
            return not_impl_err!("{} on a worker", plan.name());
        }
        if plan.is::<RepartitionExec>()
            || plan
                .downcast_ref::<RouteExec>()
                .is_some_and(|route| route.mode != RouteMode::Sampled)
        {
            return self.shuffled(plan, first_task, inputs);
        }
        if let Some(table) = in_memory(plan) {
            return Ok(inputs.add(
                table_as_input(table, plan, first_task, inputs.tasks)?,
                false,
                plan,
            ));
        }
        if let Some(series) = bare_series(plan)? {
            return Ok(series);
        }
        let mut children = Vec::new();
        for child in plan.children() {
            let is_shared = children.is_empty() && shares_first_input(plan);
            let is_fragmented = plan.is::<FragmentExec>();
            let is_read_by_each = (is_shared && is_cheap_to_repeat(child, self.broadcast_bytes))
                || (is_fragmented && is_repeatable_scan(child));
            children.push(if is_read_by_each {
                Arc::clone(child)
            } else if gathers(plan) || is_fragmented || (is_shared && !gathers(child)) {
                inputs.add(
                    Arc::new(CoalescePartitionsExec::new(self.stage(child, None)?)),
                    true,
                    child,
                )
            } else {
                self.body(child, first_task, inputs)?
            });
            first_task += if plan.is::<UnionExec>() { partitions(child) } else { 0 };
        }
        replace_children_if_necessary(Arc::clone(plan), children)
    }

    fn shuffled(&self, exchange: &Plan, first_task: usize, inputs: &mut Inputs) -> Result<Plan> {
        let stage = self.stage(
            exchange,
            Some(ShuffleOutput { first_task: first_task as u32, tasks: inputs.tasks as u32 }),
        )?;
        let key = Arc::new(Column::new("key", stage.schema().fields().len() - 1));
        let shuffle = RepartitionExec::try_new(stage, Partitioning::Hash(vec![key], inputs.tasks))?;
        let mut rows = inputs.add(Arc::new(shuffle), false, exchange);
        match exchange.output_partitioning() {
            by_key @ Partitioning::Hash(..) => {
                rows = Arc::new(RepartitionExec::try_new(rows, by_key.clone())?)
            }
            _ if exchange.is::<RouteExec>() => {}
            other => return not_impl_err!("{other} on a cluster"),
        }
        Ok(match exchange.output_ordering() {
            Some(order) => {
                Arc::new(SortExec::new(order.clone(), rows).with_preserve_partitioning(true))
            }
            None => rows,
        })
    }
}

/// Removes a repartition from the top of a body. A worker would take it for the shuffle output, and
/// no node above needs it.
fn without_exchange_on_top(body: Plan) -> Plan {
    body.downcast_ref::<RepartitionExec>()
        .map_or_else(|| Arc::clone(&body), |top| Arc::clone(top.input()))
}

/// A table in memory as an input, of which Ballista sends each task only its own partition.
fn table_as_input(
    table: &MemorySourceConfig,
    plan: &Plan,
    first_task: usize,
    tasks: usize,
) -> Result<Plan> {
    let schema = shuffle_schema(&plan.schema(), false);
    let mut all = vec![Vec::new(); tasks];
    let mut bytes = 0;
    for (own, batches) in all[first_task..].iter_mut().zip(table.partitions()) {
        for batch in batches {
            let batch = table
                .projection()
                .as_ref()
                .map_or(Ok(batch.clone()), |columns| batch.project(columns))?;
            let batch = encode_for_shuffle(&batch, None, &schema)?;
            bytes += encoded_bytes(&batch);
            if bytes > MAX_MESSAGE_BYTES / 4 {
                return not_impl_err!("sending so large a table");
            }
            own.push(batch);
        }
    }
    Ok(MemorySourceConfig::try_new_exec(&all, schema, None)?)
}
