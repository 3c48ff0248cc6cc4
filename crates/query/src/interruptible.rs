//! Making a physical plan check for interruption as its batches pass.
//!
//! Tokio drops a task only when it yields, which a cross join under an aggregate may not do for
//! hours. A join's condition checks too, since it can reject pairs for as long without giving a batch.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use craton_types::interrupt;
use craton_types::plans::is_pipeline_step;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
    replace_children_if_necessary,
};
use futures::StreamExt;

use crate::compat::guards::with_join_condition;

type Plan = Arc<dyn ExecutionPlan>;

/// `plan` with its checks. It prints and downcasts as before, but must not be optimized or serialized.
pub fn make_interruptible(plan: Plan) -> Result<Plan> {
    let add_checks = |node: Plan| {
        // A step gives no more batches than its input, which has checked.
        if is_pipeline_step(&node) {
            return Ok(Transformed::no(node));
        }
        let checked = |condition: &_| Ok(Some(Arc::new(CheckedExpr(Arc::clone(condition))) as _));
        let node = with_join_condition(&node, checked)?.unwrap_or(node);
        Ok(Transformed::yes(Arc::new(CheckedExec(node)) as Plan))
    };
    plan.transform_up(add_checks).data()
}

/// Takes the checks out of the plan that a table has made for its scan, as a view does. It must be
/// the first rule.
#[derive(Debug)]
pub(crate) struct RemoveChecks;

impl PhysicalOptimizerRule for RemoveChecks {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let remove_checks = |node: Plan| {
            let Some(CheckedExec(inner)) = (node.as_ref() as &dyn Any).downcast_ref() else {
                return Ok(Transformed::no(node));
            };
            let unchecked = |condition: &PhysicalExprRef| {
                Ok(condition.downcast_ref::<CheckedExpr>().map(|checked| Arc::clone(&checked.0)))
            };
            let rebuilt = with_join_condition(inner, unchecked)?;
            Ok(Transformed::yes(rebuilt.unwrap_or_else(|| Arc::clone(inner))))
        };
        plan.transform_down(remove_checks).data()
    }

    fn name(&self) -> &str {
        "remove_checks"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A node that checks before it passes on each batch, and otherwise stands for the node that it wraps.
#[derive(Debug)]
struct CheckedExec(Plan);

impl DisplayAs for CheckedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for CheckedExec {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.0.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.0.maintains_input_order()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(replace_children_if_necessary(Arc::clone(&self.0), children)?)))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(Self(Arc::clone(&self.0).reset_state()?)))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Plan> {
        Some(Arc::new(Self(self.0.with_new_state(state)?)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, context)?;
        let schema = batches.schema();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches.inspect(|_| interrupt::check()))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }

    fn fetch(&self) -> Option<usize> {
        self.0.fetch()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.0.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.0.statistics_from_inputs(inputs, args)
    }
}

/// An expression that checks each time that it is evaluated.
#[derive(Debug, Eq)]
struct CheckedExpr(PhysicalExprRef);

impl PartialEq for CheckedExpr {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq(&other.0)
    }
}

impl std::hash::Hash for CheckedExpr {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Display for CheckedExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PhysicalExpr for CheckedExpr {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.0.return_field(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        interrupt::check();
        self.0.evaluate(batch)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.0]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}
