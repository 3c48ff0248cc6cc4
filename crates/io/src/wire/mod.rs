//! Scans and writes, as they are sent to the workers of a cluster.
//!
//! No open file and no credential from the environment is sent. A worker opens the same files with
//! the same options, and checks that they are the versions that the client saw.

pub(crate) mod by_name;
mod errand;
mod origin;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use errand::Errand;
pub use errand::ErrandExec;
pub use origin::Origin;
pub(crate) use origin::{Reading, SourceAddress, address_of, unseen};

pub use crate::scan::ScanCodec;

/// Other processes that run plans.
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

/// The extension of a session's config that says that it runs on a cluster.
pub struct OnCluster(pub Arc<dyn Workers>);

impl OnCluster {
    pub(crate) fn workers(context: &TaskContext) -> Option<Arc<dyn Workers>> {
        context.session_config().get_extension::<Self>().map(|cluster| Arc::clone(&cluster.0))
    }
}
