//! Running the engine's futures while Python waits, free of the GIL and ready for Ctrl-C.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use craton::{Session, SessionBuilder};
use craton_types::{Settings, ThreadPool, network};
use pyo3::prelude::*;

use crate::error::{OrRaise, raise};

/// How often a waiting thread looks for a signal.
const TICK: Duration = Duration::from_millis(100);

/// A session, and what shows its progress.
pub struct Engine {
    pub session: Session,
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
        if let Some(threads) = threads {
            session = session.threads(threads);
        }
        let session = py.detach(|| session.build()).or_raise(py)?;
        Ok(Self { session, process: std::process::id(), watcher })
    }

    /// The session's thread pool.
    pub fn pool(&self) -> ThreadPool {
        Settings::of(self.session.datafusion().state_ref().read().config_options()).pool
    }

    /// Waits for `work`. If a signal's handler raises, as that of Ctrl-C does, the work is stopped.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = craton::Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        // A forked process has none of the session's threads.
        if self.process != std::process::id() {
            let help = "call craton.connect() in this process";
            return Err(raise(
                py,
                "CratonError",
                "a connection does not survive a fork",
                Some(help),
            ));
        }
        // The work only waits for runs on the session's threads, and dropping it stops them. On one
        // of those threads it could not be dropped until the query had let go of that thread.
        let mut task = network::spawn(work).map_err(craton::Error::from).or_raise(py)?;
        let timer = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let start = Instant::now();
        let mut has_ticked = false;
        let outcome = loop {
            let wait = async { tokio::time::timeout(TICK, &mut task).await };
            if let Ok(outcome) = py.detach(|| timer.block_on(wait)) {
                break outcome.map_err(craton::Error::from).flatten().or_raise(py);
            }
            has_ticked = true;
            let progress = (self.session.progress(), start.elapsed().as_secs_f64());
            let shown =
                py.check_signals().and_then(|()| self.watcher.call_method1(py, "tick", progress));
            if let Err(interruption) = shown {
                drop(task);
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
}
