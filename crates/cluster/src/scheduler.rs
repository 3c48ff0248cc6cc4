//! Ballista's scheduler, on one port.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::{BallistaCluster, JobStateEvent, JobStateEventStream};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use futures::{FutureExt, StreamExt};
use tonic::transport::server::{Router, TcpIncoming};

use crate::Identity;
use crate::lease::{LeaseService, Server};
use crate::network::{MAX_MESSAGE_BYTES, root_cause};
use crate::query_log::log_job;
use crate::side_channels::memory_limit_of;
use crate::stage::StageCodec;
use crate::status::{Status, StatusService, VERSION};

/// A worker that is silent for this long is lost. A busy one calls every five seconds.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(12);
/// A result is removed when its client releases it, and at the latest after this long.
const RESULT_RETENTION: Duration = Duration::from_secs(24 * 60 * 60);
const JOB_RECORD_RETENTION: Duration = Duration::from_secs(60);

/// A scheduler that has its port, and is ready to run.
pub struct Scheduler {
    router: Router,
    connections: TcpIncoming,
    job_events: JobStateEventStream,
    leases: LeaseService,
    url: String,
}

impl Scheduler {
    /// Takes `address`, whose port may be 0 for any free one.
    pub async fn listen(address: SocketAddr, identity: &Identity) -> Result<Self> {
        let (mut server, connections, address) = identity.listen(address).await?;
        let config = SchedulerConfig {
            // Ballista's workers can take pushed tasks only on a port that has no TLS.
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            executor_timeout_seconds: HEARTBEAT_TIMEOUT.as_secs(),
            expire_dead_executor_interval_seconds: 1,
            finished_job_data_clean_up_interval_seconds: RESULT_RETENTION.as_secs(),
            finished_job_state_clean_up_interval_seconds: JOB_RECORD_RETENTION.as_secs(),
            override_physical_codec: Some(Arc::new(StageCodec::default())),
            override_create_grpc_client_endpoint: Some(identity.for_endpoints()),
            use_tls: true,
            ..SchedulerConfig::default()
        };
        let settings = identity.ballista_config();
        let cluster = BallistaCluster::new_memory(
            address.to_string(),
            Arc::new(|config| Ok(SessionStateBuilder::new().with_config(config).build())),
            Arc::new(move || settings.clone()),
        );
        let job_events =
            cluster.job_state().job_state_events().await.map_err(BallistaError::into_datafusion)?;
        let ballista: Server = create_scheduler(cluster, Arc::new(config))
            .await
            .map_err(BallistaError::into_datafusion)?;
        let service = SchedulerGrpcServer::new(ballista.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let leases = LeaseService::new(ballista.clone());
        let status = StatusService(Arc::new(move |job| status(ballista.clone(), job).boxed()));
        let url = format!("https://{address}");
        Ok(Self {
            router: server.add_service(service).add_service(status).add_service(leases.clone()),
            leases,
            connections,
            job_events,
            url,
        })
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until it is dropped.
    pub async fn run(self) -> Result<()> {
        let logging = self.job_events.for_each(async |event| {
            if let JobStateEvent::JobUpdated { status, .. } = event {
                self.leases.observe(&status);
                log_job(&status);
            }
        });
        let served = tokio::select! {
            served = self.router.serve_with_incoming(self.connections) => served,
            never = logging.then(|()| std::future::pending()) => never,
        };
        served
            .map_err(|cause| exec_datafusion_err!("the scheduler stopped: {}", root_cause(&cause)))
    }
}

async fn status(server: Server, job: String) -> Status {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut workers = server.state.executor_manager.get_executors_state().await.unwrap_or_default();
    workers
        .retain(|(_, last_seen, _)| last_seen.is_some_and(|seen| seen + HEARTBEAT_TIMEOUT > now));
    let mut progress = 0.0;
    for running in server.state.task_manager.get_running_job_cache().values() {
        let graph = running.execution_graph.read().await;
        if graph.job_name() != job {
            continue;
        }
        let done = graph.stages().values().map(|stage| match stage {
            ExecutionStage::Successful(_) => 1.0,
            ExecutionStage::Running(stage) => {
                stage.successful_tasks() as f64 / stage.partitions.max(1) as f64
            }
            _ => 0.0,
        });
        progress = done.sum::<f64>() / graph.stages().len().max(1) as f64;
    }
    Status {
        version: VERSION.to_owned(),
        workers: workers.len() as u32,
        threads: workers.iter().map(|(worker, ..)| worker.specification.vcores).sum(),
        memory: workers
            .iter()
            .filter_map(|(worker, ..)| memory_limit_of(&worker.id))
            .min()
            .unwrap_or(0),
        progress,
    }
}
