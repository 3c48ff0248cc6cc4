//! Planning the tables that a session's [`TableResolver`] finds, and the keys of rows.

use std::sync::Arc;

use craton_catalog::{Entry, ROW_NUMBER};
use craton_sql::{Catalog, TableUse};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, TableReference, internal_err};
use datafusion::logical_expr::{
    DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, cast, col, lit,
};
use datafusion::sql::parser::Statement;

use super::pipeline::Pipeline;
use crate::resolver::{ROW_KEY, ResolvedTable, TableResolver, names_row_key};
use crate::tables;

impl Pipeline<'_> {
    /// Adds the table `name` to `catalog` if `resolver` has it, or if it is one of the session's whose
    /// [`ROW_KEY`] may be named. Returns whether it did.
    pub(super) async fn resolve_outside(
        &self,
        name: &TableReference,
        table_use: &TableUse<'_>,
        resolver: &dyn TableResolver,
        catalog: &mut Catalog,
        depth: usize,
    ) -> Result<bool> {
        let needs_keys = names_row_key(table_use.statement);
        if let Some(found) = self.find(name) {
            let (Entry::Table(table), true) = (found.entry, needs_keys) else { return Ok(false) };
            catalog.tables.insert(name.clone(), tables::noted_schema(&table.definition));
            let plain = table.scan(name.table(), false).await?;
            let plain = tables::with_primary_key(plain, &table.definition)?;
            let numbered = table.scan(name.table(), true).await?;
            let keyed = (!plain.schema().has_column_with_unqualified_name(ROW_KEY))
                .then(|| with_key(numbered));
            return catalog.add_wide_view(name.clone(), plain, keyed.transpose()?).map(|()| true);
        }
        let plan = match resolver.resolve(name).await? {
            None => return Ok(false),
            Some(ResolvedTable::Plan(plan)) => *plan,
            Some(ResolvedTable::View(definition)) => {
                let definition = Statement::Statement(definition);
                // Keys count all the table's files, so a filter must not spare it the listing of some.
                let planning = if needs_keys {
                    self.plan(definition, &[], depth + 1)
                } else {
                    self.plan_view(definition, table_use, depth + 1)
                };
                match planning.await?.0 {
                    LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                        Arc::unwrap_or_clone(view.input)
                    }
                    _ => return internal_err!("the definition of {name} is not that of a view"),
                }
            }
        };
        let keyed = needs_keys.then(|| craton_formats::scan::with_row_keys(&plan, ROW_KEY));
        catalog.add_wide_view(name.clone(), plan, keyed.transpose()?.flatten()).map(|()| true)
    }
}

/// Makes the numbers of a table's rows into keys, which count from 1.
fn with_key(numbered: LogicalPlan) -> Result<LogicalPlan> {
    let mut columns: Vec<Expr> = numbered.schema().columns().into_iter().map(Expr::from).collect();
    columns.pop();
    columns.push((cast(col(ROW_NUMBER), DataType::Int64) + lit(1_i64)).alias(ROW_KEY));
    LogicalPlanBuilder::from(numbered).project(columns)?.build()
}
