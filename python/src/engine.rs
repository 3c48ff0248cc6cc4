//! Running the engine's futures while Python waits, free of the GIL and ready for Ctrl-C.

use std::num::NonZeroUsize;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use craton::{Session, SessionBuilder};
use craton_types::{Settings, ThreadPool};
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::error::{OrRaise, raise};

/// Planning recurses once for each operator of an expression, and generated SQL has thousands.
const STACK_BYTES: usize = 64 << 20;
/// How often a waiting thread looks for a signal.
const TICK: Duration = Duration::from_millis(100);

/// A session, and the threads that it runs on.
pub struct Engine {
    pub session: Session,
    /// Present until it is dropped.
    runtime: Option<Runtime>,
    process: u32,
    /// The `Watcher` that shows progress and warnings.
    watcher: Py<PyAny>,
}

impl Engine {
    pub fn start(
        py: Python<'_>,
        mut session: SessionBuilder,
        threads: Option<NonZeroUsize>,
        watcher: Py<PyAny>,
    ) -> PyResult<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        if let Some(threads) = threads {
            session = session.threads(threads);
            runtime.worker_threads(threads.get());
        }
        let runtime =
            runtime.thread_stack_size(STACK_BYTES).thread_name("craton").enable_all().build()?;
        let build = || {
            let _context = runtime.enter();
            session.build()
        };
        let session = py.detach(build).or_raise(py)?;
        Ok(Self { session, runtime: Some(runtime), process: std::process::id(), watcher })
    }

    /// The session's thread pool.
    pub fn pool(&self) -> ThreadPool {
        Settings::of(self.session.datafusion().state_ref().read().config_options()).pool
    }

    /// Waits for `work`. If a signal's handler raises, as that of Ctrl-C does, the work is dropped.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = craton::Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        let Some(runtime) = self.runtime.as_ref().filter(|_| self.is_in_own_process()) else {
            let help = "call craton.connect() in this process";
            return Err(raise(
                py,
                "CratonError",
                "a connection does not survive a fork",
                Some(help),
            ));
        };
        let (sender, mut receiver) = mpsc::channel();
        let task = runtime.spawn(async move { drop(sender.send(work.await)) });
        let start = Instant::now();
        let mut has_ticked = false;
        let outcome = loop {
            let receiver = &mut receiver;
            match py.detach(move || receiver.recv_timeout(TICK)) {
                Ok(outcome) => break outcome.or_raise(py),
                Err(RecvTimeoutError::Disconnected) => {
                    break Err(raise(py, "InternalError", "the query stopped unexpectedly", None));
                }
                Err(RecvTimeoutError::Timeout) => has_ticked = true,
            }
            let progress = (self.session.progress(), start.elapsed().as_secs_f64());
            let shown =
                py.check_signals().and_then(|()| self.watcher.call_method1(py, "tick", progress));
            if let Err(interruption) = shown {
                task.abort();
                break Err(interruption);
            }
        };
        let warnings = self.session.take_warnings();
        if has_ticked || !warnings.is_empty() {
            let told = self.watcher.call_method1(py, "finish", (warnings,));
            return outcome.and_then(|value| told.map(|_| value));
        }
        outcome
    }

    /// A forked process has the runtime's state, but none of its threads.
    fn is_in_own_process(&self) -> bool {
        self.process == std::process::id()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        match self.runtime.take() {
            // A thread may still be in one long call of a query that was interrupted.
            Some(runtime) if self.is_in_own_process() => runtime.shutdown_background(),
            other => std::mem::forget(other),
        }
    }
}
