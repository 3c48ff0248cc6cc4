//! The threads on which a session's queries compute.
//!
//! Tokio cannot take a thread back from a task, and one batch or one call into GEOS may hold it for
//! minutes. So queries that run at the same time each get a runtime of their own, called a *lane*,
//! and the operating system shares the cores among them. A session that runs one query after
//! another only ever starts one lane. No lane serves a socket: see [`crate::network`].

use std::any::Any;
use std::cell::OnceCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use craton_geometry::interrupt::{self, Interrupt, Interrupted};
use datafusion::common::runtime::{JoinSetTracer, SpawnedTask, set_join_set_tracer};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_datafusion_err};
use futures::future::{BoxFuture, poll_fn};
use futures::{FutureExt, TryFutureExt};
use tokio::runtime::{Builder, Handle, Runtime};

/// Planning recurses once for each level of a statement. Unused pages cost no memory.
const STACK_BYTES: usize = 128 << 20;
/// When more queries than this run at once, they share lanes.
const MAX_LANES: usize = 32;

/// How busy a lane is: the number of its [`Run`]s, and of the tasks that it is polling. The latter
/// keeps new queries away from a lane in which a stopped one is still inside a long call.
type Load = Arc<AtomicUsize>;

thread_local! {
    /// The load of the lane that this thread belongs to.
    static OWN_LOAD: OnceCell<Load> = const { OnceCell::new() };
}

/// A handle to a session's lanes, which start on first use and end with the last handle.
#[derive(Debug, Clone)]
pub struct Executor(Arc<Lanes>);

#[derive(Debug)]
struct Lanes {
    threads: usize,
    /// The process that the lanes were started in. A fork of it has none of their threads.
    process: u32,
    started: Mutex<Vec<(Runtime, Load)>>,
}

impl Drop for Lanes {
    fn drop(&mut self) {
        let started = self.started.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (runtime, _) in started.drain(..) {
            if self.process == std::process::id() {
                runtime.shutdown_background();
            } else {
                std::mem::forget(runtime);
            }
        }
    }
}

impl Executor {
    /// An executor that gives each query `threads` threads.
    pub fn new(threads: usize) -> Self {
        static TRACER: Once = Once::new();
        // If the program has a tracer of its own, a query's other tasks stop only between batches.
        TRACER.call_once(|| drop(set_join_set_tracer(&PassInterruptOn)));
        Self(Arc::new(Lanes { threads, process: std::process::id(), started: Mutex::default() }))
    }

    fn lanes(&self) -> MutexGuard<'_, Vec<(Runtime, Load)>> {
        self.0.started.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Begins a run in an idle lane. A run that another one begins stays in that one's lane.
    pub fn begin(&self) -> Result<Run> {
        let run_in = |runtime: Handle, load: Load| Run {
            interrupt: Interrupt::default(),
            runtime,
            _load: Counted::among(load),
            _executor: self.clone(),
        };
        if let Some(load) = own_load() {
            return Ok(run_in(Handle::current(), load));
        }
        if self.0.process != std::process::id() {
            return Err(exec_datafusion_err!("a session does not survive a fork"));
        }
        let mut lanes = self.lanes();
        let loads = lanes.iter().map(|(_, load)| load.load(Relaxed));
        let index = match loads.enumerate().min_by_key(|(_, load)| *load) {
            Some((index, load)) if load == 0 || lanes.len() == MAX_LANES => index,
            _ => {
                lanes.push(start_lane(self.0.threads)?);
                lanes.len() - 1
            }
        };
        let (runtime, load) = &lanes[index];
        Ok(run_in(runtime.handle().clone(), Arc::clone(load)))
    }

    /// Drops every task, and waits up to `timeout` for them to clean up. It must not be called
    /// from asynchronous code.
    pub fn shut_down(&self, timeout: Duration) {
        let start = Instant::now();
        let lanes = std::mem::take(&mut *self.lanes());
        for (runtime, _) in lanes {
            runtime.shutdown_timeout(timeout.saturating_sub(start.elapsed()));
        }
    }
}

fn start_lane(threads: usize) -> Result<(Runtime, Load)> {
    let load = Load::default();
    let own = Arc::clone(&load);
    let mut builder = runtime_builder("craton", threads);
    builder.on_thread_start(move || OWN_LOAD.with(|cell| drop(cell.set(Arc::clone(&own)))));
    Ok((builder.build().map_err(cannot_start)?, load))
}

pub(crate) fn runtime_builder(name: &str, threads: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name(name).thread_stack_size(STACK_BYTES).enable_all();
    builder
}

pub(crate) fn cannot_start(cause: std::io::Error) -> DataFusionError {
    exec_datafusion_err!("cannot start threads: {cause}")
}

fn own_load() -> Option<Load> {
    OWN_LOAD.with(|cell| cell.get().cloned())
}

/// One unit of a lane's load, for as long as it lives.
#[derive(Debug)]
struct Counted(Load);

impl Counted {
    fn among(load: Load) -> Self {
        load.fetch_add(1, Relaxed);
        Self(load)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A lane, and an interrupt for the tasks that are spawned there. Dropping it raises the interrupt.
#[derive(Debug)]
pub struct Run {
    interrupt: Interrupt,
    runtime: Handle,
    _load: Counted,
    _executor: Executor,
}

impl Run {
    /// What stops its tasks.
    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Starts `work`, and gives a future of its outcome that any thread may wait for. Dropping that
    /// future drops the work when it next yields. A panic in the work is an error.
    pub fn spawn<T, F>(&self, work: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        spawn_on(&self.runtime, interruptible(Some(self.interrupt.clone()), work.boxed()))
    }

    /// Does as [`Self::spawn`], with a future that holds the run. So dropping it also interrupts the work.
    pub fn into_task<T, F>(self, work: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        self.spawn(work).inspect(move |_| drop(self)).boxed()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.interrupt.raise();
    }
}

/// Starts a task that does not inherit the caller's interrupt.
pub(crate) fn spawn_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    let _entered = runtime.enter();
    let task = interrupt::within(None, || SpawnedTask::spawn(work));
    task.map_err(|cause| cause.try_into_panic().map_or_else(|_| cancelled(), panic_error)).boxed()
}

/// The error with which a stopped query ends.
pub fn cancelled() -> DataFusionError {
    exec_datafusion_err!("the query was cancelled")
}

/// The error for work that has unwound with this payload.
pub fn panic_error(panic: Box<dyn Any + Send>) -> DataFusionError {
    if panic.is::<Interrupted>() {
        return cancelled();
    }
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied());
    internal_datafusion_err!("{}", text.unwrap_or("the query stopped unexpectedly"))
}

/// `work`, polled within `interrupt`.
fn interruptible<T: 'static>(
    interrupt: Option<Interrupt>,
    mut work: BoxFuture<'static, T>,
) -> BoxFuture<'static, T> {
    if interrupt.is_none() {
        return work;
    }
    let poll = poll_fn(move |context| {
        let _polling = own_load().map(Counted::among);
        interrupt::within(interrupt.as_ref(), || work.poll_unpin(context))
    });
    poll.boxed()
}

/// Gives each task that DataFusion's `SpawnedTask` or `JoinSet` starts the interrupt of its starter.
struct PassInterruptOn;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for PassInterruptOn {
    fn trace_future(&self, work: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        interruptible(Interrupt::current(), work)
    }

    fn trace_block(
        &self,
        work: Box<dyn FnOnce() -> Output + Send>,
    ) -> Box<dyn FnOnce() -> Output + Send> {
        let interrupt = Interrupt::current();
        Box::new(move || interrupt::within(interrupt.as_ref(), work))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn dropping_a_run_stops_the_tasks_that_it_has_started() {
        let (started, has_started) = oneshot::channel();
        let (alive, has_ended) = oneshot::channel::<()>();
        let endless = move || {
            let _alive = alive;
            started.send(()).unwrap();
            loop {
                interrupt::check();
            }
        };
        let parent = async { SpawnedTask::<()>::spawn_blocking(endless).await };
        let executor = Executor::new(1);
        let task = executor.begin().unwrap().into_task(parent);
        has_started.await.unwrap();
        drop(task);
        has_ended.await.unwrap_err();
    }

    #[tokio::test]
    async fn a_call_that_cannot_be_stopped_holds_up_no_other_run() {
        let executor = Executor::new(1);
        let run = |number: u8| executor.begin().unwrap().into_task(async move { number });
        assert_eq!([run(1).await.unwrap(), run(2).await.unwrap()], [1, 2]);
        assert_eq!(executor.lanes().len(), 1);

        let (started, has_started) = oneshot::channel();
        let (_release, released) = mpsc::channel::<()>();
        let stuck = async move { started.send(()).map(|()| released.recv()) };
        let stuck = executor.begin().unwrap().into_task(stuck);
        has_started.await.unwrap();
        drop(stuck);
        assert_eq!(run(3).await.unwrap(), 3);
    }
}
