//! Running a job and fetching its result, so that no lost worker can cut the rows short.
//!
//! A job that is run again may give its rows in another order, or other rows if it is volatile. So it
//! cannot take over from a result of which some rows have gone out. The whole result is fetched
//! first, and if that fails the job runs again from its start.

use std::sync::Arc;

use craton_query::{BatchStore, StoredBatch};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::{Cluster, Job};
use crate::Plan;

const ATTEMPTS: usize = 3;
/// How many partitions are fetched at once.
const AT_ONCE: usize = 8;
/// About this much of a result stays in memory, and the rest goes to a temporary file.
const MEMORY_BYTES: usize = 32 << 20;

/// The result of a job that has ended.
pub(super) struct Download {
    /// The stages with their counts, if they were analyzed.
    pub description: String,
    schema: SchemaRef,
    partitions: usize,
    rows: Place,
}

enum Place {
    /// The batches of each partition.
    Client(Vec<Vec<StoredBatch>>),
    /// The result is too large for the client's disk, and is lost if one of its workers is.
    Workers(Arc<Job>),
}

impl Download {
    /// Runs `stages`, which were made from `plan`.
    pub async fn of(
        cluster: &Cluster,
        plan: &Plan,
        stages: Plan,
        context: &TaskContext,
        shows_progress: bool,
    ) -> Result<Self> {
        let schema = plan.schema();
        let partitions = plan.output_partitioning().partition_count();
        let mut attempts = 0;
        loop {
            attempts += 1;
            let job =
                Job::run(cluster.clone(), Arc::clone(&stages), context, shows_progress).await?;
            let description = job.describe();
            match fetch(Arc::new(job), Arc::clone(&schema), partitions).await {
                Ok(rows) => return Ok(Self { description, schema, partitions, rows }),
                Err(error) if attempts == ATTEMPTS => return Err(error),
                Err(_) => {}
            }
        }
    }

    /// The rows of one partition.
    pub fn rows(&self, partition: usize) -> BoxStream<'static, Result<RecordBatch>> {
        match &self.rows {
            Place::Client(partitions) => {
                stream::iter(partitions[partition].clone()).map(|batch| batch.load()).boxed()
            }
            Place::Workers(job) => Arc::clone(job).rows(partition, Arc::clone(&self.schema)),
        }
    }

    /// The rows of one partition after another.
    pub fn all_rows(self: Arc<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        stream::iter(0..self.partitions).flat_map(move |partition| self.rows(partition)).boxed()
    }
}

async fn fetch(job: Arc<Job>, schema: SchemaRef, partitions: usize) -> Result<Place> {
    if job.result_bytes() > (MEMORY_BYTES as u64).max(free_disk_bytes() / 2) {
        return Ok(Place::Workers(job));
    }
    // A store leaves most of its limit free.
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(3 * MEMORY_BYTES, 1.0).build_arc()?;
    let store = BatchStore::new(runtime, "a cluster's result");
    let keep = move |partition| {
        let store = store.clone();
        let batches = Arc::clone(&job).rows(partition, Arc::clone(&schema));
        async move { store.keep_all(batches).await }
    };
    let kept = stream::iter(0..partitions).map(keep).buffered(AT_ONCE).try_collect();
    Ok(Place::Client(kept.await?))
}

/// The room in the folder for temporary files.
fn free_disk_bytes() -> u64 {
    let disk = rustix::fs::statvfs(std::env::temp_dir());
    disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
