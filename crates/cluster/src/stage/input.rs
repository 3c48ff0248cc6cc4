//! Where a stage's body reads the rows of an earlier stage.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

use super::decode_from_shuffle;
use crate::Plan;

/// One task's shuffle readers. All tasks share a body, so these come through the task's context.
pub(super) struct TaskInputs {
    pub plans: Vec<Plan>,
    pub is_broadcast: Vec<bool>,
    /// The task's partition of the inputs that Ballista has cut down for it.
    pub partition: usize,
    /// The context that Ballista gave the task.
    pub context: Arc<TaskContext>,
}

/// The shuffle key that every row sent to this task must have.
pub(super) struct TaskKey(pub u32);

#[derive(Debug)]
pub(crate) struct InputExec {
    /// Which of the stage's inputs it is.
    pub index: usize,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl InputExec {
    pub fn plan(index: usize, properties: Arc<PlanProperties>) -> Plan {
        Arc::new(Self { index, properties, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for InputExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "InputExec: input={}", self.index)
    }
}

impl ExecutionPlan for InputExec {
    fn name(&self) -> &str {
        "InputExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let config = context.session_config();
        let (Some(inputs), Some(key)) =
            (config.get_extension::<TaskInputs>(), config.get_extension::<TaskKey>())
        else {
            return internal_err!("an input is read only within a task");
        };
        let reader = &inputs.plans[self.index];
        // A broadcast input is coalesced only to tell Ballista that each task needs all of it. The
        // body may still need its partitions apart.
        let batches = match (
            reader.downcast_ref::<CoalescePartitionsExec>(),
            inputs.is_broadcast[self.index],
        ) {
            (Some(whole), _) => whole.input().execute(partition, Arc::clone(&inputs.context)),
            (None, true) => reader.execute(partition, Arc::clone(&inputs.context)),
            (None, false) => reader.execute(inputs.partition, Arc::clone(&inputs.context)),
        }?;
        let schema = self.schema();
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let open = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let keys =
                batch.columns().last().and_then(|keys| keys.as_primitive_opt::<UInt32Type>());
            if keys.is_some_and(|keys| keys.values().iter().any(|own| *own != key.0)) {
                return internal_err!("rows were shuffled to the wrong task");
            }
            metrics.record_output(batch.num_rows());
            decode_from_shuffle(&batch, &schema)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map(open))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
