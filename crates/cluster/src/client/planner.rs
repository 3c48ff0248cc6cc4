//! Planning for the cluster's size, and deciding which parts of a plan run there.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use craton_query::{LogicalWindowCalls, prepare_for_execution};
use craton_types::sink::written_query;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;

use super::Cluster;
use super::exec::{ClusterExec, RemotePlan};
use crate::Plan;
use crate::plan::{ClusterSize, StagePlanner, distribute_joins};
use crate::route::RouteExec;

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
        // A write plans its own query, which then comes here as a statement of its own.
        if plan.exists(|node| Ok(written_query(node).is_some()))? {
            return self.local.create_physical_plan(plan, session).await;
        }
        let Some(mut state) = session.as_any().downcast_ref::<SessionState>().cloned() else {
            return internal_err!("a session has no state");
        };
        let size = self.cluster.size(state.config_options()).await?;
        state.config_mut().options_mut().execution.target_partitions = size.partitions;
        let plan = &prepare_for_execution(plan, &state)?;
        let rule = Arc::new(SendToCluster {
            windows: Arc::new(LogicalWindowCalls::of(plan)?),
            cluster: self.cluster.clone(),
            size,
            is_analyzed: matches!(plan, LogicalPlan::Analyze(_)),
        });
        let state = SessionStateBuilder::new_from_existing(state)
            .with_physical_optimizer_rule(rule)
            .build();
        self.local.create_physical_plan(plan, &state).await
    }
}

/// Replaces each largest subtree that workers can run with a [`ClusterExec`]. What is left above
/// them needs the client: for its own functions, for the tables that it changes, or to drive a
/// recursive query.
#[derive(Debug, Clone)]
struct SendToCluster {
    cluster: Cluster,
    size: ClusterSize,
    windows: Arc<LogicalWindowCalls>,
    is_analyzed: bool,
}

impl SendToCluster {
    fn send(&self, plan: Plan, options: &ConfigOptions, is_top: bool) -> Result<Plan> {
        let Self {
            cluster,
            size: size @ ClusterSize { broadcast_bytes, .. },
            windows,
            is_analyzed,
        } = self.clone();
        let distributed = distribute_joins(Arc::clone(&plan), size)?;
        let validating = StagePlanner {
            validates: true,
            ..cluster.stage_planner(options, broadcast_bytes, is_analyzed)
        };
        if windows.are_serializable_in(&plan)?
            && let Ok(stages) = validating.plan_stages(&distributed)
        {
            // The stages must be made again if they wait for a subquery's value, as they may below
            // the top, or for a partition map.
            let is_final = is_top && !distributed.exists(|node| Ok(node.is::<RouteExec>()))?;
            let stages = Mutex::new(is_final.then_some(stages));
            let remote =
                RemotePlan { cluster, plan: distributed, stages, broadcast_bytes, is_analyzed };
            return Ok(Arc::new(ClusterExec::new(Arc::new(remote), is_top)));
        }
        let children =
            plan.children().into_iter().map(|child| self.send(Arc::clone(child), options, false));
        replace_children_if_necessary(Arc::clone(&plan), children.collect::<Result<_>>()?)
    }
}

impl PhysicalOptimizerRule for SendToCluster {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        // `EXPLAIN ANALYZE` needs the job's counts, and only a node that is not the top keeps its
        // job.
        self.send(plan, options, !self.is_analyzed)
    }

    fn name(&self) -> &str {
        "send_to_cluster"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
