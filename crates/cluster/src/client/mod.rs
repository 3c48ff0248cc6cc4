//! A session whose queries run on a cluster.

mod download;
mod exec;
mod job;
mod planner;
mod sampling;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use craton_types::Settings;
use craton_types::workers::{SessionWorkers, Workers};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use download::Download;
use exec::ClusterExec;
use futures::TryStreamExt;
use job::Job;
use planner::ClusterPlanner;
use tonic::transport::{Channel, Endpoint};

use crate::network::unreachable;
use crate::plan::{ClusterSize, StagePlanner};
use crate::status::{Status, VERSION};
use crate::{Identity, Plan};

/// Several tasks for each thread even out the work, and leave some for a worker that joins later.
const TASKS_PER_THREAD: usize = 4;
/// How long a query waits for a first worker.
const FIRST_WORKER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// `state`, with its queries run by the scheduler at `url`. Nothing connects before the first query.
pub fn attach(mut state: SessionState, url: &str, identity: Identity) -> Result<SessionState> {
    let options = state.config_mut().options_mut();
    // A shuffle that only evens out batches costs more than it gains.
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.repartition_file_scans = false;
    // These wait on partitions that other workers run.
    options.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    let cluster = Cluster(Arc::new(Connection {
        endpoint: identity.scheduler(url)?,
        identity,
        channel: OnceLock::new(),
        state: state.clone(),
    }));
    state.config_mut().set_extension(Arc::new(SessionWorkers(Arc::new(cluster.clone()))));
    let planner = ClusterPlanner { cluster, local: Arc::clone(state.query_planner()) };
    Ok(SessionStateBuilder::new_from_existing(state).with_query_planner(Arc::new(planner)).build())
}

#[derive(Clone)]
struct Cluster(Arc<Connection>);

struct Connection {
    endpoint: Endpoint,
    identity: Identity,
    channel: OnceLock<Channel>,
    /// The session as it was before its user added any function. The workers' sessions have the
    /// same functions.
    state: SessionState,
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.endpoint.uri().fmt(f)
    }
}

impl Cluster {
    fn channel(&self) -> Channel {
        let connect = || {
            // The connection outlives the query that opens it, and must not wait behind any.
            let network = craton_types::network::runtime().ok();
            let _entered = network.as_ref().map(tokio::runtime::Handle::enter);
            self.0.endpoint.connect_lazy()
        };
        self.0.channel.get_or_init(connect).clone()
    }

    async fn status(&self, job: &str) -> Result<Status> {
        Status::get(self.channel(), job)
            .await
            .map_err(|cause| unreachable(&self.0.endpoint, &cause))
    }

    fn no_workers<T>(&self) -> Result<T> {
        let url = self.0.endpoint.uri().to_string();
        exec_err!(
            "the cluster has no workers\nhelp: start one with craton worker --scheduler {}",
            url.trim_end_matches('/')
        )
    }

    /// The status, once there is a worker.
    async fn ready(&self) -> Result<Status> {
        let start = Instant::now();
        loop {
            match self.status("").await? {
                Status { version, .. } if version != VERSION => {
                    return exec_err!("the cluster runs Craton {version}, and this is {VERSION}");
                }
                status if status.workers > 0 => return Ok(status),
                _ if start.elapsed() > FIRST_WORKER_TIMEOUT => return self.no_workers(),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn size(&self, options: &ConfigOptions) -> Result<ClusterSize> {
        let Status { workers, threads, memory, .. } = self.ready().await?;
        let broadcast_bytes =
            Settings::of(options).join_memory.unwrap_or(usize::MAX).min(memory as usize / 3);
        Ok(ClusterSize {
            workers: workers as usize,
            threads: threads as usize,
            partitions: threads as usize * TASKS_PER_THREAD,
            broadcast_bytes,
        })
    }

    fn stage_planner(
        &self,
        options: &ConfigOptions,
        broadcast_bytes: usize,
        is_analyzed: bool,
    ) -> StagePlanner<'_> {
        let mut defaults = ConfigOptions::default();
        defaults.extensions.insert(Settings::default());
        let defaults = defaults.entries();
        let is_sent = |entry: &datafusion::common::config::ConfigEntry| {
            !entry.key.ends_with(".target_partitions")
                && !defaults.iter().any(|own| (&own.key, &own.value) == (&entry.key, &entry.value))
        };
        let settings = options
            .entries()
            .into_iter()
            .filter(is_sent)
            .filter_map(|entry| Some((entry.key, entry.value?)));
        let state = &self.0.state;
        let settings = settings.collect();
        StagePlanner { state, settings, broadcast_bytes, is_analyzed, validates: false }
    }

    /// Runs a plan whose partitioned joins have their partition maps, and collects its rows.
    async fn collect(
        &self,
        plan: &Plan,
        context: &Arc<TaskContext>,
        broadcast_bytes: usize,
        shows_progress: bool,
    ) -> Result<Vec<RecordBatch>> {
        let stages = self
            .stage_planner(context.session_config().options(), broadcast_bytes, false)
            .plan_stages(plan)?;
        let download = Download::of(self, plan, stages, context, shows_progress).await?;
        Arc::new(download).all_rows().try_collect().await
    }
}

#[async_trait]
impl Workers for Cluster {
    async fn threads(&self) -> Result<usize> {
        Ok(self.ready().await?.threads as usize)
    }

    fn remote_plan(&self, plan: &Plan) -> Option<Plan> {
        Some(Arc::clone(&plan.downcast_ref::<ClusterExec>()?.remote.plan))
    }

    async fn run(&self, plan: Plan, context: Arc<TaskContext>) -> Result<Vec<RecordBatch>> {
        // Whoever sends many errands that have no input counts their progress.
        if plan.children().is_empty() {
            return self.collect(&plan, &context, 0, false).await;
        }
        let bytes = self.size(context.session_config().options()).await?.broadcast_bytes;
        self.collect(&self.map_partitions(plan, &context, bytes).await?, &context, bytes, true)
            .await
    }
}
