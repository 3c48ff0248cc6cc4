//! The context in which one statement is planned and run.

use craton_types::QueryContext;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};

/// A session, together with what belongs to one of its statements.
#[derive(Clone)]
pub(crate) struct StatementContext {
    /// The catalog and the settings.
    pub session: SessionContext,
    /// The statement's warnings, progress and cancellation.
    pub query: QueryContext,
}

impl StatementContext {
    /// A copy of the session's state, in which planners and operators report to this statement.
    pub fn state(&self) -> SessionState {
        self.query.attach(self.session.state())
    }

    /// `plan`, ready to run as a part of this statement.
    pub fn frame(&self, plan: LogicalPlan) -> DataFrame {
        DataFrame::new(self.state(), plan)
    }
}
