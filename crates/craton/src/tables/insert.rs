//! The rows of an `INSERT`.

use std::sync::Arc;

use craton_catalog::{CatalogError, Definition};
use craton_dialect::DialectPlanner;
use craton_sql::Assigned;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder};

use super::change::value_of;
use super::column::{Defaults, convert};
use crate::context::StatementContext;

/// The rows that DataFusion has planned for an `INSERT`, with PostgreSQL's meaning given to their
/// casts. DataFusion adds those to the topmost projection, and to `VALUES` directly beneath it.
pub(crate) fn inserted_rows(
    insert: DmlStatement,
    definition: &Definition,
    dialect: &DialectPlanner,
) -> Result<LogicalPlan> {
    if insert.target.schema() != definition.schema() {
        let message = "conflict: another statement has altered the table\nhelp: run this one again";
        return Err(CatalogError::raise(CatalogError::CONFLICT, message));
    }
    let recast = |value: &mut Expr, index: usize, schema: &DFSchema| -> Result<()> {
        let Expr::Cast(cast) = &*value else { return Ok(()) };
        let column = &definition.columns[index];
        *value = if column.has_free_scale {
            convert(column, Expr::clone(&cast.expr), dialect, schema)?
        } else {
            dialect.plan_expr(value.clone(), schema)?
        };
        Ok(())
    };
    let mut plan = Arc::unwrap_or_clone(insert.input);
    let LogicalPlan::Projection(rows) = &mut plan else { return Ok(plan) };
    let schema = Arc::clone(rows.input.schema());
    for (index, value) in rows.expr.iter_mut().enumerate() {
        let value = match value {
            Expr::Alias(aliased) => &mut *aliased.expr,
            other => other,
        };
        let source =
            value.column_refs().into_iter().find_map(|it| schema.maybe_index_of_column(it));
        recast(value, index, &schema)?;
        if let (Some(source), LogicalPlan::Values(listed)) =
            (source, Arc::make_mut(&mut rows.input))
        {
            for row in &mut listed.values {
                recast(&mut row[source], index, &DFSchema::empty())?;
            }
        }
    }
    Ok(plan)
}

/// The rows that `ON CONFLICT` knows as `excluded`: those of [`inserted_rows`], with their defaults.
/// Also gives the columns that are left NULL, to take the next numbers of their sequences.
pub(crate) fn proposed_rows(
    context: &StatementContext,
    definition: &Definition,
    rows: LogicalPlan,
    values: &[Assigned],
    defaults: &Defaults,
) -> Result<(LogicalPlan, Vec<usize>)> {
    let mut outputs = Vec::new();
    let mut drawn = Vec::new();
    for (index, (column, assigned)) in definition.columns.iter().zip(values).enumerate() {
        if let Assigned::GivenOrNext(_) = assigned {
            return not_impl_err!(
                "ON CONFLICT where only some rows have a value for {}",
                column.name()
            );
        }
        outputs.push(value_of(context, column, *assigned, &rows, defaults)?.alias(column.name()));
        drawn.extend(column.sequence.filter(|_| *assigned == Assigned::Default).map(|_| index));
    }
    Ok((LogicalPlanBuilder::from(rows).project(outputs)?.build()?, drawn))
}
