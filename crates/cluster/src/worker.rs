//! Ballista's executor, on one port.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::error::BallistaError;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpcServer;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{ExecutorRegistration, ExecutorStoppedParams};
use ballista_core::serde::scheduler::{
    ExecutorOperatingSystemSpecification, ExecutorSpecification,
};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tonic::transport::Endpoint;

use crate::Identity;
use crate::network::{MAX_MESSAGE_BYTES, root_cause, unreachable};
use crate::side_channels::worker_id;
use crate::stage::{ExecutorState, StageCodec, Tasks};
use crate::status::{Status, VERSION};

/// How long a new worker waits for its scheduler, so that the two can be started together.
const SCHEDULER_TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses between requests for work: while tasks keep coming, and when idle.
const POLL_INTERVALS: [Duration; 2] = [Duration::from_millis(4), Duration::from_millis(50)];
const DEREGISTRATION_TIMEOUT: Duration = Duration::from_secs(1);

/// A worker's settings.
pub struct Worker {
    /// The scheduler's address.
    pub scheduler: String,
    /// Where it serves its shuffle files. The default is a free port of the address from which it
    /// reaches the scheduler.
    pub listen: Option<SocketAddr>,
    /// The worker's certificates.
    pub identity: Identity,
    /// The functions, threads and memory limit with which it runs tasks.
    pub state: SessionState,
}

impl Worker {
    /// Works until `stop`, and then tells the scheduler to give its work to others. `on_ready` is
    /// told the worker's address.
    pub async fn run(
        self,
        on_ready: impl FnOnce(SocketAddr),
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let endpoint = self.identity.scheduler(&self.scheduler)?;
        let own_ip = await_scheduler(&endpoint).await?;
        let (mut server, connections, mut address) =
            self.identity.listen(self.listen.unwrap_or((own_ip, 0).into())).await?;
        if address.ip().is_unspecified() {
            address.set_ip(own_ip);
        }
        let folder = craton_storage::ScratchFolder::new()?;
        let work_dir = folder.path().display().to_string();
        let threads = self.state.config().target_partitions();
        let runtime = Arc::clone(self.state.runtime_env());
        let id = worker_id(match runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes,
            _ => usize::MAX,
        });
        let registration = ExecutorRegistration {
            id: id.clone(),
            host: address.to_string().rsplit_once(':').map(|(host, _)| host.to_owned()),
            port: address.port().into(),
            grpc_port: address.port().into(),
            specification: Some(
                ExecutorSpecification::default().with_vcores(threads as u32).into(),
            ),
            os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        let registry = BallistaFunctionRegistry::from(&self.state);
        let executor_state = Arc::new(ExecutorState::new(self.state));
        let tasks = Arc::new(Tasks::default());
        let config = self.identity.ballista_config().with_extension(Arc::clone(&executor_state));
        let executor = Arc::new(Executor::new(
            registration,
            &work_dir,
            Arc::new(move |_| Ok(Arc::clone(&runtime))),
            Arc::new(move || Tasks::config_of_one(config.clone())),
            Arc::new(registry),
            Arc::new(LoggingMetricsCollector::default()),
            threads,
            Arc::clone(&tasks) as _,
        ));
        let files = FlightServiceServer::new(BallistaFlightService::new(work_dir))
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let serving = server
            .add_service(files)
            .add_service(ExecutorGrpcServer::from_arc(Arc::clone(&tasks)))
            .serve_with_incoming(connections);

        let mut scheduler = SchedulerGrpcClient::new(endpoint.connect_lazy())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let codec: BallistaCodec = BallistaCodec::new(
            Arc::new(BallistaLogicalExtensionCodec::default()),
            Arc::new(StageCodec::default()),
        );
        let wake = Arc::new(Notify::new());
        let polling = poll_loop(
            scheduler.clone(),
            executor,
            codec,
            Some(Arc::clone(&wake)),
            None,
            ExecutorHealth::new(),
        );
        let ticking = async {
            loop {
                tokio::time::sleep(
                    POLL_INTERVALS[usize::from(!executor_state.evict_idle_stages())],
                )
                .await;
                executor_state.log.log_idle_jobs();
                wake.notify_one();
            }
        };
        // Were the poll loop dropped before its tasks are cancelled, it would wait for them.
        let mut polling = std::pin::pin!(polling);
        on_ready(address);
        let outcome = tokio::select! {
            served = serving => served.map_err(|cause| exec_datafusion_err!("the worker stopped: {}", root_cause(&cause))),
            polled = &mut polling => polled.map_err(BallistaError::into_datafusion),
            () = ticking => Ok(()),
            () = stop => Ok(()),
        };
        tasks.cancel_all();
        let deregistration = scheduler.executor_stopped(ExecutorStoppedParams {
            executor_id: id,
            reason: "stopped".to_owned(),
        });
        // A scheduler that does not hear this will notice the silence.
        let _ = tokio::time::timeout(DEREGISTRATION_TIMEOUT, deregistration).await;
        outcome
    }
}

/// The address from which this machine reaches the scheduler, once that answers.
async fn await_scheduler(endpoint: &Endpoint) -> Result<IpAddr> {
    let start = Instant::now();
    let authority = endpoint.uri().authority().map_or("", |it| it.as_str());
    let own = loop {
        match TcpStream::connect(authority).await {
            Ok(stream) => break stream.local_addr()?.ip(),
            Err(cause) if start.elapsed() > SCHEDULER_TIMEOUT => {
                return Err(unreachable(endpoint, &cause));
            }
            Err(_) => tokio::time::sleep(POLL_INTERVALS[1]).await,
        }
    };
    match Status::get(endpoint.connect_lazy(), "")
        .await
        .map_err(|cause| unreachable(endpoint, &cause))?
        .version
    {
        version if version == VERSION => Ok(own),
        version => exec_err!("the scheduler runs Craton {version}, and this is {VERSION}"),
    }
}
