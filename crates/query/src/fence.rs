//! A node that keeps the optimizer from moving filters, limits and joins across it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

/// Passes its input on unchanged, and leaves nothing in the physical plan.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Fence {
    input: LogicalPlan,
    /// The names of the columns on which no filter may pass it.
    guarded: Vec<String>,
}

impl Fence {
    /// Whether `plan` is a fence that lets every filter pass, as those on a join's inputs do.
    pub fn is_open(plan: &LogicalPlan) -> bool {
        let LogicalPlan::Extension(extension) = plan else { return false };
        extension.node.as_any().downcast_ref::<Self>().is_some_and(|fence| fence.guarded.is_empty())
    }

    /// The input of `plan`, if that is a fence.
    pub fn inside(plan: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref::<Self>().map(|fence| &fence.input)
    }

    pub fn around(input: LogicalPlan, guarded: Vec<String>) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { input, guarded }) })
    }
}

impl UserDefinedLogicalNodeCore for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.guarded.iter().cloned().collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Fence")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: inputs.swap_remove(0), guarded: self.guarded.clone() })
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }
}

/// DataFusion's physical planner, taught to pass over a [`Fence`].
#[derive(Debug)]
pub(crate) struct FencePlanner;

#[async_trait]
impl QueryPlanner for FencePlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)])
            .create_physical_plan(plan, session)
            .await
    }
}

#[async_trait]
impl ExtensionPlanner for FencePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(inputs.first().filter(|_| node.as_any().is::<Fence>()).cloned())
    }
}
