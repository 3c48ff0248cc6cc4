//! What belongs to one query while it is planned and run.

mod access;
mod progress;
mod running;
mod warnings;

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;

use self::running::Cancellation;
use crate::Executor;

pub use access::AccessPolicy;
pub use progress::Progress;
pub use warnings::Warnings;

/// The warnings, progress, cancellation and access policy of one query.
///
/// It travels among the options of the query's `SessionState` and `TaskContext`, where planners,
/// operators and functions find it. A session's own options hold one too, from which
/// [`QueryContext::next_query`] makes that of each statement. Clones are the same query.
#[derive(Debug, Clone)]
pub struct QueryContext {
    warnings: Arc<Warnings>,
    progress: Arc<Progress>,
    cancellation: Arc<Cancellation>,
    session: Arc<SessionShare>,
}

/// What the queries of one session share.
#[derive(Debug)]
struct SessionShare {
    access: AccessPolicy,
    executor: Executor,
    latest_cancellation: Mutex<Weak<Cancellation>>,
    unread_warnings: Arc<Warnings>,
    latest_progress: Mutex<Arc<Progress>>,
}

impl QueryContext {
    /// The context of a new session, whose queries are all bound by `access`.
    pub fn new(access: AccessPolicy) -> Self {
        Self::on(Executor::new(1), access)
    }

    /// As [`Self::new`], for a session whose queries run on `executor`.
    pub fn on(executor: Executor, access: AccessPolicy) -> Self {
        Self::in_session(Arc::new(SessionShare {
            access,
            executor,
            latest_cancellation: Mutex::default(),
            unread_warnings: Arc::default(),
            latest_progress: Mutex::default(),
        }))
    }

    fn in_session(session: Arc<SessionShare>) -> Self {
        Self {
            warnings: Arc::new(Warnings::copied_to(Arc::clone(&session.unread_warnings))),
            progress: Arc::default(),
            cancellation: Arc::default(),
            session,
        }
    }

    /// The context in `config`: see [`Self::of_options`].
    pub fn of(config: &SessionConfig) -> Self {
        Self::of_options(config.options())
    }

    /// The context among `options`. If they have none, this is one that nobody watches and that may
    /// reach nothing.
    pub fn of_options(options: &ConfigOptions) -> Self {
        options.extensions.get().cloned().unwrap_or_else(|| Self::new(AccessPolicy::NOTHING))
    }

    /// `state`, as the state of this query.
    pub fn attach(&self, mut state: SessionState) -> SessionState {
        state.config_mut().options_mut().extensions.insert(self.clone());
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

    /// Which files and hosts the query may reach.
    pub fn access(&self) -> AccessPolicy {
        self.session.access.clone()
    }

    /// The query's warnings.
    pub fn warnings(&self) -> Arc<Warnings> {
        Arc::clone(&self.warnings)
    }

    /// How far the query's scans have got.
    pub fn progress(&self) -> Arc<Progress> {
        Arc::clone(&self.progress)
    }

    /// The threads that the session's queries run on.
    pub fn executor(&self) -> Executor {
        self.session.executor.clone()
    }

    /// Makes this the query whose progress [`Self::session_progress`] gives.
    pub fn mark_latest(&self) {
        let latest = &self.session.latest_progress;
        *latest.lock().unwrap_or_else(PoisonError::into_inner) = self.progress();
        let latest = &self.session.latest_cancellation;
        *latest.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&self.cancellation);
    }

    /// Interrupts the session's latest statement. Returns false if that has committed a change, and
    /// its result has not been dropped yet.
    pub fn interrupt_latest(&self) -> bool {
        let latest = self.session.latest_cancellation.lock();
        let latest = latest.unwrap_or_else(PoisonError::into_inner).upgrade();
        latest.is_none_or(|cancellation| cancellation.interrupt())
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

/// Scalar functions are given only the options, so the context is stored as a group of options that
/// has no entries. `SET` cannot change it, and it is never sent to another process.
impl ConfigExtension for QueryContext {
    const PREFIX: &'static str = "craton_query";
}

impl ExtensionOptions for QueryContext {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, name: &str, _: &str) -> Result<()> {
        plan_err!("there is no setting {}.{name}", Self::PREFIX)
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}
