//! The other processes that a session may send its plans to.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

/// Other processes that run plans. The cluster implements it, and sinks share out their work by it.
#[async_trait]
pub trait Workers: Send + Sync {
    /// How many tasks they can run at once.
    async fn threads(&self) -> Result<usize>;

    /// What they would run for `plan`, if they would run all of it.
    fn remote_plan(&self, plan: &Arc<dyn ExecutionPlan>) -> Option<Arc<dyn ExecutionPlan>>;

    /// The rows of `plan`, partition after partition. Any partition may run more than once.
    async fn run(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<Vec<RecordBatch>>;
}

/// The extension of a session's config that holds its workers.
pub struct SessionWorkers(pub Arc<dyn Workers>);

impl SessionWorkers {
    /// The workers of the session that `context` belongs to, unless it runs in one process.
    pub fn of(context: &TaskContext) -> Option<Arc<dyn Workers>> {
        context.session_config().get_extension::<Self>().map(|workers| Arc::clone(&workers.0))
    }
}
