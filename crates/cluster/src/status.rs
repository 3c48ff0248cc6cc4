//! The one call that Craton adds to the scheduler's service. It reports the workers, and a job's
//! progress.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;
use prost::Message;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::{NamedService, UnaryService};
use tonic::transport::Channel;
use tonic::{Request, Response};
use tonic_prost::ProstCodec;

/// Plans are exchanged only between processes of the same version.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Message)]
pub(crate) struct Status {
    #[prost(string, tag = 1)]
    pub version: String,
    #[prost(uint32, tag = 2)]
    pub workers: u32,
    /// The threads of all workers together.
    #[prost(uint32, tag = 3)]
    pub threads: u32,
    /// The least memory limit of any worker.
    #[prost(uint64, tag = 4)]
    pub memory: u64,
    /// The share of the job that is done, from 0 to 1.
    #[prost(double, tag = 5)]
    pub progress: f64,
}

impl Status {
    /// Asks the scheduler. `job` is the name of a running job, or empty.
    pub async fn get(channel: Channel, job: &str) -> Result<Self, tonic::Status> {
        let mut client = tonic::client::Grpc::new(channel);
        client.ready().await.map_err(|cause| tonic::Status::from_error(cause.into()))?;
        let path = http::uri::PathAndQuery::from_static("/craton.Cluster/Status");
        Ok(client
            .unary(Request::new(job.to_owned()), path, ProstCodec::default())
            .await?
            .into_inner())
    }
}

/// Answers [`Status::get`].
#[derive(Clone)]
pub(crate) struct StatusService(
    pub Arc<dyn Fn(String) -> BoxFuture<'static, Status> + Send + Sync>,
);

impl NamedService for StatusService {
    const NAME: &str = "craton.Cluster";
}

struct Call(StatusService);

impl UnaryService<String> for Call {
    type Response = Status;
    type Future = BoxFuture<'static, Result<Response<Status>, tonic::Status>>;

    fn call(&mut self, job: Request<String>) -> Self::Future {
        self.0.0(job.into_inner()).map(|status| Ok(Response::new(status))).boxed()
    }
}

impl Service<http::Request<Body>> for StatusService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let call = Call(self.clone());
        async move { Ok(tonic::server::Grpc::new(ProstCodec::default()).unary(call, request).await) }.boxed()
    }
}
