//! The process's runtime for sockets and their timers. No query computes there, so servers,
//! heartbeats and downloads never wait behind one.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};

use datafusion::common::Result;
use datafusion::common::utils::get_available_parallelism;
use futures::future::{BoxFuture, poll_fn};
use tokio::runtime::Handle;

use crate::executor::{cannot_start, runtime_builder, spawn_on};

/// The runtime, which starts on first use and is never shut down.
pub fn runtime() -> Result<Handle> {
    /// With the process that started it, since a fork has none of its threads.
    static STARTED: Mutex<Option<(u32, Handle)>> = Mutex::new(None);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((process, handle)) = &*started
        && *process == std::process::id()
    {
        return Ok(handle.clone());
    }
    let mut builder = runtime_builder("craton-network", get_available_parallelism().max(2));
    let runtime = Box::leak(Box::new(builder.build().map_err(cannot_start)?));
    *started = Some((std::process::id(), runtime.handle().clone()));
    Ok(runtime.handle().clone())
}

/// Starts `work` there. Dropping the future of its outcome drops it.
pub fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<BoxFuture<'static, Result<T>>> {
    Ok(spawn_on(&runtime()?, work))
}

/// Awaits `request`, and leaves the sockets, timers and tasks that it starts to the network's
/// runtime. A pooled connection then belongs to no query's threads, and keeps reading while they are busy.
pub async fn run<T>(request: impl Future<Output = T>) -> T {
    // Without threads to spare, the caller's own runtime will do.
    let network = runtime().ok();
    let mut request = pin!(request);
    poll_fn(|context| {
        let _entered = network.as_ref().map(Handle::enter);
        request.as_mut().poll(context)
    })
    .await
}
