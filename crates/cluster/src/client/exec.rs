//! The leaf of a client's plan that stands for the part which runs on the cluster.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use craton_types::plans::plain_properties;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};

use super::{Cluster, Download};
use crate::Plan;

#[derive(Debug)]
pub(super) struct RemotePlan {
    pub cluster: Cluster,
    pub plan: Plan,
    /// The stages that were made to validate the plan, if its first run can use them.
    pub stages: Mutex<Option<Plan>>,
    pub broadcast_bytes: usize,
    pub is_analyzed: bool,
}

impl RemotePlan {
    async fn run(self: Arc<Self>, context: Arc<TaskContext>) -> Result<Arc<Download>> {
        let Self { cluster, plan, stages, broadcast_bytes, is_analyzed } = &*self;
        let ready = stages.lock().unwrap_or_else(PoisonError::into_inner).take();
        let stages = match ready {
            Some(stages) => stages,
            None => {
                let plan =
                    cluster.map_partitions(Arc::clone(plan), &context, *broadcast_bytes).await?;
                let options = context.session_config().options();
                cluster.stage_planner(options, *broadcast_bytes, *is_analyzed).plan_stages(&plan)?
            }
        };
        Download::of(cluster, plan, stages, &context, true).await.map(Arc::new)
    }
}

type SharedJob = Shared<BoxFuture<'static, Result<Arc<Download>, Arc<DataFusionError>>>>;

/// Runs a plan on the cluster, and has the same partitions as that plan. At the top of a query it
/// has one partition instead, and gives the plan's partitions one after another, which keeps a scan
/// in the order of its files.
#[derive(Debug)]
pub(super) struct ClusterExec {
    pub remote: Arc<RemotePlan>,
    is_top: bool,
    properties: Arc<PlanProperties>,
    job: OnceLock<SharedJob>,
}

impl ClusterExec {
    pub fn new(remote: Arc<RemotePlan>, is_top: bool) -> Self {
        let properties = if is_top {
            plain_properties(remote.plan.schema(), 1)
        } else {
            Arc::clone(remote.plan.properties())
        };
        Self { remote, is_top, properties, job: OnceLock::new() }
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let text = match self.job.get().and_then(Shared::peek) {
            Some(Ok(job)) if self.remote.is_analyzed => job.description.clone(),
            _ => displayable(self.remote.plan.as_ref()).indent(false).to_string(),
        };
        write!(f, "ClusterExec: scheduler={:?}", self.remote.cluster)?;
        text.lines().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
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

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(Self::new(Arc::clone(&self.remote), self.is_top)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let start = || Arc::clone(&self.remote).run(context).map_err(Arc::new).boxed().shared();
        let is_top = self.is_top;
        let job = if is_top { start() } else { self.job.get_or_init(start).clone() };
        let rows = job
            .map_err(DataFusionError::Shared)
            .map_ok(move |job| if is_top { job.all_rows() } else { job.rows(partition) });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.try_flatten_stream())))
    }
}
