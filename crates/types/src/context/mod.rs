//! What belongs to one query while it is planned and run.

mod progress;
mod warnings;

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use tokio_util::sync::CancellationToken;

pub use progress::Progress;
pub use warnings::Warnings;

/// The warnings, progress and cancellation of one query.
///
/// It travels in the config of the query's `SessionState` and `TaskContext`, where planners and
/// operators find it with [`QueryContext::of`]. A session's own config holds one too, from which
/// [`QueryContext::next_query`] makes that of each statement. Clones are the same query.
#[derive(Debug, Clone)]
pub struct QueryContext {
    warnings: Arc<Warnings>,
    progress: Arc<Progress>,
    cancellation: CancellationToken,
    session: Arc<SessionActivity>,
}

/// What the queries of one session report to it.
#[derive(Debug, Default)]
struct SessionActivity {
    unread_warnings: Arc<Warnings>,
    latest_progress: Mutex<Arc<Progress>>,
}

/// The context of a new session.
impl Default for QueryContext {
    fn default() -> Self {
        Self::in_session(Arc::default())
    }
}

impl QueryContext {
    fn in_session(session: Arc<SessionActivity>) -> Self {
        Self {
            warnings: Arc::new(Warnings::copied_to(Arc::clone(&session.unread_warnings))),
            progress: Arc::default(),
            cancellation: CancellationToken::new(),
            session,
        }
    }

    /// The context in `config`. If it has none, this is one that nobody watches.
    pub fn of(config: &SessionConfig) -> Arc<Self> {
        config.get_extension().unwrap_or_default()
    }

    /// `state`, as the state of this query.
    pub fn attach(&self, mut state: SessionState) -> SessionState {
        state.config_mut().set_extension(Arc::new(self.clone()));
        state
    }

    /// A fresh context for another query of the same session.
    pub fn next_query(&self) -> Self {
        Self::in_session(Arc::clone(&self.session))
    }

    /// The same query, for a part of its work that must not count towards its progress.
    pub fn without_progress(&self) -> Self {
        Self { progress: Arc::default(), ..self.clone() }
    }

    /// The query's warnings.
    pub fn warnings(&self) -> Arc<Warnings> {
        Arc::clone(&self.warnings)
    }

    /// How far the query's scans have got.
    pub fn progress(&self) -> Arc<Progress> {
        Arc::clone(&self.progress)
    }

    /// Cancels the query. This cannot be undone.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Waits until the query is cancelled, and gives the error that it ends with.
    pub async fn cancelled(&self) -> DataFusionError {
        self.cancellation.cancelled().await;
        exec_datafusion_err!("the query was cancelled")
    }

    /// Runs `work`, unless the query is cancelled before or meanwhile, which drops it.
    pub async fn until_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.cancelled() => Err(error),
            outcome = work => Ok(outcome),
        }
    }

    /// Makes this the query whose progress [`Self::session_progress`] gives.
    pub fn mark_latest(&self) {
        let latest = &self.session.latest_progress;
        *latest.lock().unwrap_or_else(PoisonError::into_inner) = self.progress();
    }

    /// The progress of the session's latest query, from 0 to 1.
    pub fn session_progress(&self) -> f64 {
        self.session.latest_progress.lock().unwrap_or_else(PoisonError::into_inner).fraction()
    }

    /// Removes and returns the warnings that any query of the session gave since the last call.
    /// Each query keeps its own.
    pub fn take_session_warnings(&self) -> Vec<String> {
        self.session.unread_warnings.take()
    }
}
