//! The plan node that stands in for an operator, and looks like it to everything that inspects plans.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricValue, MetricsSet,
};
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    replace_children_if_necessary,
};
use futures::StreamExt;

use super::task::{Batches, Feed, Task};
use super::{Plan, aggregate, join, sort, window};
use crate::compat::serialization::LogicalWindowCalls;
use crate::record_batches::with_columns;

/// How an operator is kept within the limit.
enum Method {
    Sort,
    /// A merge holds a batch or two of each input. It would count the buffers that those share with a
    /// sort's other rows, which the sort has counted already.
    Merge,
    Join(Arc<join::Join>),
    Aggregate,
    Window,
}

pub(super) struct SpillingExec {
    operator: Plan,
    /// The operator, reading from [`Feed`]s.
    fed: Plan,
    method: Method,
    windows: Option<Arc<LogicalWindowCalls>>,
    /// What all the partitions hold together.
    held_bytes: Arc<AtomicUsize>,
    metrics: ExecutionPlanMetricsSet,
}

impl SpillingExec {
    /// `operator` in a wrapper, if it needs one.
    pub fn around(
        operator: &Plan,
        windows: Option<Arc<LogicalWindowCalls>>,
    ) -> Result<Option<Plan>> {
        let method = if sort::applies_to(operator)? {
            Method::Sort
        } else if operator.is::<SortPreservingMergeExec>() {
            Method::Merge
        } else if let Some(join) = join::Join::of(operator) {
            Method::Join(Arc::new(join))
        } else if aggregate::applies_to(operator) {
            Method::Aggregate
        } else if window::applies_to(operator) {
            Method::Window
        } else {
            return Ok(None);
        };
        let feeds = operator.children().into_iter().enumerate();
        let feeds = feeds.map(|(position, input)| Feed::in_place_of(input, position)).collect();
        Ok(Some(Arc::new(Self {
            operator: Arc::clone(operator),
            fed: replace_children_if_necessary(Arc::clone(operator), feeds)?,
            method,
            windows,
            held_bytes: Arc::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        })))
    }

    /// The operator that `node` wraps, if it is a wrapper.
    pub fn operator_of(node: &Plan) -> Option<Plan> {
        (&**node as &dyn Any).downcast_ref::<Self>().map(|it| Arc::clone(&it.operator))
    }

    fn wrap_again(&self, operator: Plan) -> Result<Plan> {
        Ok(Self::around(&operator, self.windows.clone())?.unwrap_or(operator))
    }

    fn start(&self, task: Task) -> Result<Batches> {
        let inputs = self.operator.children();
        let read = |partition| Ok(inputs[0].execute(partition, Arc::clone(&task.context))?.boxed());
        match &self.method {
            Method::Sort => Ok(sort::run(read(task.partition)?, task)),
            Method::Merge => {
                let partitions = 0..inputs[0].output_partitioning().partition_count();
                task.run_fed(partitions.map(read).collect::<Result<_>>()?)
            }
            Method::Join(join) => Arc::clone(join).run(inputs[0], inputs[1], task),
            Method::Aggregate => aggregate::run(read(task.partition)?, task),
            Method::Window => Ok(window::run(read(task.partition)?, task, self.windows.clone())),
        }
    }
}

impl fmt::Debug for SpillingExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.operator, f)
    }
}

impl DisplayAs for SpillingExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.operator)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.operator.children()
    }

    fn fetch(&self) -> Option<usize> {
        self.operator.fetch()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.wrap_again(replace_children_if_necessary(Arc::clone(&self.operator), children)?)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.wrap_again(Arc::clone(&self.operator).reset_state()?)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.operator.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.operator.statistics_from_inputs(inputs, args)
    }

    /// The operator may run on some rows twice or not at all, so its count of them is replaced.
    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.metrics.clone_inner();
        for metric in self.fed.metrics().unwrap_or_default().iter() {
            if !matches!(metric.value(), MetricValue::OutputRows(_)) {
                all.push(Arc::clone(metric));
            }
        }
        Some(all)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let output_rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let batches = self.start(Task {
            context,
            fed: Arc::clone(&self.fed),
            partition,
            partitions: self.properties().partitioning.partition_count(),
            held_bytes: Arc::clone(&self.held_bytes),
            spilled_rows: MetricBuilder::new(&self.metrics).spilled_rows(partition),
        })?;
        let schema = self.schema();
        let batches = batches.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            output_rows.add(rows);
            with_columns(Arc::clone(&schema), columns, rows)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
