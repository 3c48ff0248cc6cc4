//! The context in which one statement is planned and run.

use std::sync::Arc;

use craton_catalog::{CATALOG_NAME, Catalog, Name};
use craton_dialect::DialectPlanner;
use craton_types::QueryContext;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::TryStreamExt;

/// A session, together with what belongs to one of its statements.
#[derive(Clone)]
pub(crate) struct StatementContext {
    /// The settings and the functions.
    pub session: SessionContext,
    /// The tables and views, and the transaction.
    pub catalog: Arc<Catalog>,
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

    /// Runs `plan`, and gives its rows in the order of the table that it reads.
    pub async fn rows_in_order(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        let frame = self.frame(plan);
        let task = Arc::new(frame.task_ctx());
        craton_formats::execute_in_order(frame.create_physical_plan().await?, task)?
            .try_collect()
            .await
    }

    /// The planner of PostgreSQL's casts, under the session's settings.
    pub fn dialect(&self) -> DialectPlanner {
        DialectPlanner::new(Arc::clone(self.session.state_ref().read().config_options()))
    }

    /// `name` with the session's schema, if it has none of its own.
    pub fn full_name(&self, name: &TableReference) -> Result<Name> {
        if let Some(other) = name.catalog().filter(|catalog| *catalog != CATALOG_NAME) {
            return plan_err!("there is no catalog {other}\nhelp: write the name as schema.table");
        }
        let default =
            || self.session.state_ref().read().config_options().catalog.default_schema.clone();
        Ok(Name::new(name.schema().map_or_else(default, str::to_owned), name.table()))
    }
}
