//! Planning for the cluster's size, and deciding which parts of a plan run there.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;

use super::exec::{ClusterExec, Remote};
use super::{Cluster, Shape};
use crate::Plan;
use crate::plan::{Cutter, RouteExec, place_joins};

#[derive(Debug)]
pub(super) struct ClusterPlanner {
    pub cluster: Cluster,
    pub local: Arc<dyn QueryPlanner + Send + Sync>,
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        if matches!(plan, LogicalPlan::EmptyRelation(_)) {
            return self.local.create_physical_plan(plan, session).await;
        }
        let Some(mut state) = session.as_any().downcast_ref::<SessionState>().cloned() else {
            return internal_err!("a session has no state");
        };
        let shape = self.cluster.shape(state.config_options()).await?;
        state.config_mut().options_mut().execution.target_partitions = shape.partitions;
        let rule = Arc::new(SendToCluster {
            cluster: self.cluster.clone(),
            shape,
            is_analyzed: matches!(plan, LogicalPlan::Analyze(_)),
        });
        let state = SessionStateBuilder::new_from_existing(state)
            .with_physical_optimizer_rule(rule)
            .build();
        self.local.create_physical_plan(plan, &state).await
    }
}

/// Puts a [`ClusterExec`] in place of each largest part of a plan that workers can run. What is
/// left above them needs the client: its own functions, its tables being changed, or its control,
/// as a recursive query does.
#[derive(Debug, Clone)]
struct SendToCluster {
    cluster: Cluster,
    shape: Shape,
    is_analyzed: bool,
}

impl SendToCluster {
    fn send(&self, plan: Plan, options: &ConfigOptions, is_top: bool) -> Result<Plan> {
        let Self { cluster, shape: shape @ Shape { broadcast_bytes, .. }, is_analyzed } =
            self.clone();
        let placed = place_joins(Arc::clone(&plan), shape)?;
        let trial =
            Cutter { is_trial: true, ..cluster.cutter(options, broadcast_bytes, is_analyzed) };
        if let Ok(stages) = trial.cut(&placed) {
            // Below the top a plan may await a subquery's value, as a route awaits its layout.
            let is_final = is_top && !placed.exists(|node| Ok(node.is::<RouteExec>()))?;
            let stages = Mutex::new(is_final.then_some(stages));
            let remote = Remote { cluster, plan: placed, stages, broadcast_bytes, is_analyzed };
            return Ok(Arc::new(ClusterExec::new(Arc::new(remote), is_top)));
        }
        let children =
            plan.children().into_iter().map(|child| self.send(Arc::clone(child), options, false));
        replace_children_if_necessary(Arc::clone(&plan), children.collect::<Result<_>>()?)
    }
}

impl PhysicalOptimizerRule for SendToCluster {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        // Only beneath the top does a node keep its job, whose counts an analysis shows.
        self.send(plan, options, !self.is_analyzed)
    }

    fn name(&self) -> &str {
        "send_to_cluster"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
