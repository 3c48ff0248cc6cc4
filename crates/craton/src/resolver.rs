//! Tables that a session does not hold, and that are found when a statement names them.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use craton_dialect::syntax::normalized;
use craton_dialect::walk::visit_expressions;
use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast;

/// The column in which a session that has a [`TableResolver`] gives the key of each row of a table.
/// It is a `BIGINT` of 48 bits, which is no part of `*` and holds until the table changes.
pub const ROW_KEY: &str = "ctid";

/// Finds tables by name, as the server does for the files of its folder and for `pg_catalog`.
#[async_trait]
pub trait TableResolver: Send + Sync {
    /// The table that has this name, if any. It is asked for each name that none of the session's
    /// own tables and views has.
    async fn resolve(&self, name: &TableReference) -> Result<Option<ResolvedTable>>;
}

/// What a [`TableResolver`] found.
pub enum ResolvedTable {
    /// The `CREATE VIEW` statement of a view that has its rows.
    View(Box<ast::Statement>),
    /// A plan of the rows.
    Plan(Box<LogicalPlan>),
}

/// A session's resolver, as its configuration holds it.
pub(crate) struct InstalledResolver(pub Arc<dyn TableResolver>);

pub(crate) fn of(config: &SessionConfig) -> Option<Arc<dyn TableResolver>> {
    config.get_extension::<InstalledResolver>().map(|installed| Arc::clone(&installed.0))
}

/// Whether `statement` names a column [`ROW_KEY`].
pub(crate) fn names_row_key(statement: &ast::Statement) -> bool {
    let found = visit_expressions(statement, |expr| {
        let name = match expr {
            ast::Expr::Identifier(name) => Some(name),
            ast::Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        match name.map(normalized) {
            Some(name) if name == ROW_KEY => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    });
    found.is_break()
}
