//! Views. A view is planned from its statement at each use, so that it sees its files as they are then.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use craton_catalog::{Contents, Entry, Found, Lifetime, Name, View};
use craton_dialect::syntax::normalized;
use craton_dialect::walk::visit_relations;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, TableReference, not_impl_err};
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{self, Statement};

use crate::context::StatementContext;

/// The `CREATE VIEW` from which the view `name` is planned.
pub(crate) fn statement_of(
    contents: &Contents,
    name: &Name,
    view: &View,
) -> Result<Box<Statement>> {
    if let Some(statement) = &view.statement {
        return Ok(statement.clone());
    }
    let mut statement = craton_sql::view_statement(&view.sql, &view.aliases, view.is_duckdb)?;
    if view.is_duckdb {
        let is_beside = |table: &str| contents.find(&Name::new(&name.schema, table)).is_some();
        craton_sql::qualify_tables(&mut statement, &name.schema, &is_beside);
    }
    Ok(Box::new(statement))
}

/// The names of the tables and views in a query.
pub(crate) fn names_in(query: &ast::Query) -> Vec<TableReference> {
    let mut names = Vec::new();
    let _ = visit_relations(query, |name| {
        names.extend(object_name_to_table_reference(name.clone(), true));
        ControlFlow::<()>::Continue(())
    });
    names
}

/// The views that name the table or view `name`.
pub(crate) fn readers_of(
    context: &StatementContext,
    contents: &Contents,
    name: &Name,
) -> Vec<Found> {
    let is_it = |read: &TableReference| {
        let found = context.full_name(read).ok().and_then(|read| contents.find(&read));
        found.is_some_and(|found| found.name == *name)
    };
    let reads_it = |found: &Found| {
        let Entry::View(view) = &found.entry else { return false };
        let statement = statement_of(contents, &found.name, view).map(|statement| *statement);
        matches!(statement, Ok(Statement::CreateView(it)) if names_in(&it.query).iter().any(is_it))
    };
    contents.entries().into_iter().filter(reads_it).collect()
}

/// Refuses the plan of a stored view that would write a file. Whoever reads the view later may not be
/// who made it.
pub(crate) fn check_storable(plan: &LogicalPlan) -> Result<()> {
    if craton_formats::scan::has_rejects(plan)? {
        return not_impl_err!("the option rejects in a stored view\nhelp: use CREATE TEMP VIEW");
    }
    Ok(())
}

/// A view's plan as listings of the catalog read it. They show no definition that may hold a secret.
pub(crate) fn listed(plan: LogicalPlan, definition: Option<String>) -> Result<Arc<ViewTable>> {
    let plan = TypeCoercion::new().analyze(plan, &ConfigOptions::default())?;
    plan.schema().as_ref().clone().strip_qualifiers().check_names()?;
    let definition = definition.filter(|sql| !craton_sql::may_hold_secret(sql));
    Ok(Arc::new(ViewTable::new(plan, definition)))
}

/// The entry of a new view. One that `reads_inputs` of its own statement could not find them again,
/// so it keeps the plan that it has now.
pub(crate) fn entry_of(
    statement: &ast::CreateView,
    plan: LogicalPlan,
    lifetime: Lifetime,
    reads_inputs: bool,
) -> Result<Entry> {
    if reads_inputs {
        return Ok(Entry::Registered(listed(plan, None)?));
    }
    let is_stored = lifetime == Lifetime::Stored;
    if is_stored {
        check_storable(&plan)?;
    }
    Ok(Entry::View(Arc::new(View {
        sql: if is_stored {
            craton_sql::view_sql(&statement.query)?
        } else {
            statement.query.to_string()
        },
        aliases: statement.columns.iter().map(|column| normalized(&column.name)).collect(),
        statement: (!is_stored).then(|| Box::new(Statement::CreateView(statement.clone()))),
        first_plan: OnceLock::from(listed(plan, Some(statement.to_string()))?),
        ..View::default()
    })))
}
