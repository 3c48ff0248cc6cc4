//! Tying a job to its client.
//!
//! A client keeps one call open for as long as it wants a job or its result. When that call ends,
//! because the query was dropped or its process died, the scheduler cancels the job and removes its files.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{CleanJobDataParams, JobStatus};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::future::{self, BoxFuture, Ready};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::{NamedService, ServerStreamingService};
use tonic::transport::Channel;
use tonic::{Request, Response, Streaming};
use tonic_prost::ProstCodec;

/// How long the scheduler looks for a released job, which may not have been submitted at all.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);
const RELEASE_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// A client's hold on a job. Dropping it releases the job.
pub(crate) struct Lease {
    _call: Mutex<Streaming<()>>,
}

impl Lease {
    /// Holds the job that has the name `job`, or is about to.
    pub async fn take(channel: Channel, job: &str) -> Result<Self, tonic::Status> {
        let mut client = tonic::client::Grpc::new(channel);
        client.ready().await.map_err(|cause| tonic::Status::from_error(cause.into()))?;
        let path = http::uri::PathAndQuery::from_static("/craton.Leases/Take");
        let request = Request::new(job.to_owned());
        let call = client.server_streaming(request, path, ProstCodec::default()).await?;
        Ok(Self { _call: Mutex::new(call.into_inner()) })
    }
}

/// Answers [`Lease::take`].
#[derive(Clone)]
pub(crate) struct LeaseService {
    server: Server,
    /// The ids of the jobs that have ended but are not yet released, by their names.
    ended: Arc<Mutex<HashMap<String, String>>>,
}

impl LeaseService {
    pub fn new(server: Server) -> Self {
        Self { server, ended: Arc::default() }
    }

    fn ended(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.ended.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a change in a job's status.
    pub fn observe(&self, job: &JobStatus) {
        if matches!(job.status, Some(Status::Successful(_) | Status::Failed(_))) {
            self.ended().insert(job.job_name.clone(), job.job_id.clone());
        }
    }

    /// Cancels the job called `name` unless it has ended, and then removes its files.
    async fn release(self, name: String) {
        let start = Instant::now();
        let mut is_cancelled = false;
        while start.elapsed() < RELEASE_TIMEOUT {
            let ended = self.ended().remove(&name);
            if let Some(job_id) = ended {
                let request = CleanJobDataParams { job_id, remove_stage_ids: Vec::new() };
                // Files that stay are removed when their retention ends.
                let _ = self.server.clean_job_data(Request::new(request)).await;
                return;
            }
            for (id, running) in self.server.state.task_manager.get_running_job_cache().iter() {
                if !is_cancelled && running.execution_graph.read().await.job_name() == name {
                    is_cancelled = self.server.cancel_job(id.clone()).await.is_ok();
                }
            }
            tokio::time::sleep(RELEASE_INTERVAL).await;
        }
    }
}

/// The scheduler's end of a lease, which lives in the reply's stream.
struct Held {
    service: LeaseService,
    job: String,
}

impl Drop for Held {
    fn drop(&mut self) {
        tokio::spawn(self.service.clone().release(std::mem::take(&mut self.job)));
    }
}

impl NamedService for LeaseService {
    const NAME: &str = "craton.Leases";
}

struct Call(LeaseService);

impl ServerStreamingService<String> for Call {
    type Response = ();
    type ResponseStream = BoxStream<'static, Result<(), tonic::Status>>;
    type Future = Ready<Result<Response<Self::ResponseStream>, tonic::Status>>;

    fn call(&mut self, job: Request<String>) -> Self::Future {
        let held = Held { service: self.0.clone(), job: job.into_inner() };
        let silence = stream::once(async move {
            let _held = held;
            future::pending().await
        });
        future::ok(Response::new(silence.boxed()))
    }
}

impl Service<http::Request<Body>> for LeaseService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let call = Call(self.clone());
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
        async move { Ok(grpc.server_streaming(call, request).await) }.boxed()
    }
}
