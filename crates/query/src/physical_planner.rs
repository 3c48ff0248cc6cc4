//! DataFusion's physical planner, extended with Craton's own logical nodes.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, internal_err};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use crate::analysis::AnalysisPlanner;
use crate::compat::empty_subquery::Nullable;
use crate::compat::serialization::LogicalWindowCalls;
use crate::fence::Fence;
use crate::repeats::share_repeats;
use crate::shared::{self, Buffers, MaterializeExec, Shared};
use crate::spilling::with_spilling;

pub(crate) struct Planner {
    /// The planners of the logical nodes that other crates define.
    pub extension_planners: Vec<Arc<dyn ExtensionPlanner + Send + Sync>>,
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Planner").finish_non_exhaustive()
    }
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
            return internal_err!("a session has no state");
        };
        let plan = prepare_for_execution(plan, state)?;
        let mut planners = self.extension_planners.clone();
        planners.push(Arc::new(AnalysisPlanner));
        planners.push(Arc::new(OwnNodes::default()));
        let planner = DefaultPhysicalPlanner::with_extension_planners(planners);
        let physical = planner.create_physical_plan(&plan, session).await?;
        let windows = LogicalWindowCalls::of(&plan)?;
        let physical = share_repeats(physical, &state.runtime_env().memory_pool, Some(&windows))?;
        with_spilling(crate::make_interruptible(physical)?, Some(windows))
    }
}

/// Plans the nodes of one query.
#[derive(Default)]
struct OwnNodes {
    buffers: Buffers,
}

#[async_trait]
impl ExtensionPlanner for OwnNodes {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(input) = inputs.first().cloned() else { return Ok(None) };
        if let Some(shared) = node.as_any().downcast_ref::<Shared>() {
            let partitions = session.config().target_partitions();
            let exec = MaterializeExec::new(input, shared.id(), &self.buffers, partitions);
            return Ok(Some(Arc::new(exec)));
        }
        let is_logical_only = node.as_any().is::<Fence>() || node.as_any().is::<Nullable>();
        Ok(is_logical_only.then_some(input))
    }
}

/// Applies the rewrites that must wait until the optimizer has finished, and so gives the logical
/// plan from which the physical one is made. Applying them a second time changes nothing.
pub fn prepare_for_execution(plan: &LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let revealed = shared::reveal(plan, state)?.unwrap_or_else(|| plan.clone());
    crate::compat::null_safe_keys::extract(revealed, state)
}
