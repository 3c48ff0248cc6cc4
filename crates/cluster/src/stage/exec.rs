//! A stage as Ballista sees it.

use std::fmt;
use std::sync::Arc;

use craton_types::plans::plain_properties;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{Schema, UInt32Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_err, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, PhysicalExprRef};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use datafusion_proto::protobuf;
use futures::TryStreamExt;
use prost::Message;
use tokio_util::sync::CancellationToken;

use super::ExecutorState;
use super::input::TaskInputs;
use super::tasks::TaskJob;
use crate::Plan;
use crate::side_channels::{encode_error, encode_report, error_kind};

/// All that a worker needs in order to run a stage. The scheduler reads only its schema.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Stage {
    /// An id that is new for each run of a query.
    #[prost(string, tag = 1)]
    pub id: String,
    /// The schema of the stage's rows, in the shuffle encoding.
    #[prost(message, required, tag = 2)]
    pub schema: protobuf::Schema,
    /// The serialized plan that the stage runs. If the stage has a shuffle output, the top node
    /// only says where rows go.
    #[prost(bytes = "bytes", tag = 3)]
    pub body: prost::bytes::Bytes,
    /// The tables that the body scans, as JSON.
    #[prost(bytes = "bytes", tag = 4)]
    pub descriptors: prost::bytes::Bytes,
    /// The session's settings that are not the defaults.
    #[prost(map = "string, string", tag = 5)]
    pub settings: std::collections::HashMap<String, String>,
    /// For each input, whether every task reads all of it, and not just its own partition.
    #[prost(bool, repeated, tag = 6)]
    pub is_broadcast: Vec<bool>,
    #[prost(message, optional, tag = 7)]
    pub shuffle_output: Option<ShuffleOutput>,
    #[prost(bool, tag = 8)]
    pub is_analyzed: bool,
}

/// The tasks of the next stage that receive a stage's rows. An operand of a union feeds only those
/// from `first_task` on.
#[derive(Clone, Copy, Message)]
pub(crate) struct ShuffleOutput {
    #[prost(uint32, tag = 1)]
    pub first_task: u32,
    #[prost(uint32, tag = 2)]
    pub tasks: u32,
}

/// The node that runs a stage on a worker.
///
/// Its first child is a table of task numbers, with one row in each partition. Ballista gives each
/// task only its own partition, which is how the task learns its number. The other children are the
/// stage's inputs.
pub(crate) struct StageExec {
    pub stage: Arc<Stage>,
    children: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StageExec {
    pub fn plan(stage: Arc<Stage>, children: Vec<Plan>) -> Result<Plan> {
        let Some(numbers) = children.first() else { return internal_err!("a stage has no tasks") };
        let properties = plain_properties(
            Arc::new(Schema::try_from(&stage.schema)?),
            numbers.output_partitioning().partition_count(),
        );
        Ok(Arc::new(Self { stage, children, properties, metrics: ExecutionPlanMetricsSet::new() }))
    }
}

impl fmt::Debug for StageExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        "StageExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Self::plan(Arc::clone(&self.stage), children)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let wanted = [false].iter().chain(&self.stage.is_broadcast).map(|is_broadcast| {
            if *is_broadcast {
                Distribution::SinglePartition
            } else {
                Distribution::UnspecifiedDistribution
            }
        });
        InputDistributionRequirements::new(wanted.collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let config = context.session_config();
        let (Some(executor_state), Some(cancellation)) =
            (config.get_extension::<ExecutorState>(), config.get_extension::<CancellationToken>())
        else {
            return internal_err!("a stage runs only on a worker");
        };
        let job = config.get_extension::<TaskJob>().unwrap_or_default();
        let log_entry = executor_state.log.start_task(job.0.get().map_or("", String::as_str));
        let mut numbers = self.children[0].execute(partition, Arc::clone(&context))?;
        let stage = Arc::clone(&self.stage);
        let metrics = self.metrics.clone();
        let plans = self.children[1..].to_vec();
        let mut output = RecordBatchReceiverStream::builder(self.schema(), 2);
        let sender = output.tx();
        let schema = self.schema();
        let worker = Arc::clone(&executor_state);
        let work = async move {
            let number = numbers
                .try_next()
                .await?
                .ok_or_else(|| internal_datafusion_err!("a task has no number"))?;
            let task = number.column(0).as_primitive::<UInt32Type>().value(0) as usize;
            let inputs =
                TaskInputs { plans, is_broadcast: stage.is_broadcast.clone(), partition, context };
            let shared = executor_state.join(&stage, task)?;
            let body = shared.body.clone();
            let compute = async move {
                executor_state.run(&stage, body, task, inputs, &schema, &sender).await
            };
            let (report, rows) = shared.run.spawn(compute).await??;
            // Metrics are the one thing besides rows that Ballista brings back from a task.
            MetricBuilder::new(&metrics).counter(encode_report(&report)?, partition).add(1);
            Ok(rows)
        };
        let stage = Arc::clone(&self.stage);
        // This only waits, so it ends at once when the task is cancelled.
        let guarded = async move {
            let outcome = cancellation.run_until_cancelled(work).await;
            if !matches!(outcome, Some(Ok(_))) {
                worker.forget(&stage);
            }
            let Some(outcome) = outcome else {
                return exec_err!("the query was stopped").map_err(encode_error);
            };
            let outcome = outcome.map_err(encode_error);
            log_entry
                .finish(outcome.as_ref().copied().map_err(|error| error_kind(&error.to_string())));
            outcome.map(drop)
        };
        output.spawn(guarded);
        Ok(output.build())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
