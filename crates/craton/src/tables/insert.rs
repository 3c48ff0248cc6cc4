//! The rows of an `INSERT`.

use std::collections::HashMap;
use std::sync::Arc;

use craton_catalog::{CatalogError, Definition};
use craton_dialect::DialectPlanner;
use craton_sql::Assigned;
use datafusion::arrow::datatypes::Field;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Projection};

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
    let mut rows = match Arc::unwrap_or_clone(insert.input) {
        LogicalPlan::Projection(rows) => rows,
        other => return Ok(other),
    };
    // DataFusion gives `VALUES` the table's NOT NULL, but a NULL there may yet take a number.
    if let LogicalPlan::Values(listed) = Arc::make_mut(&mut rows.input) {
        let fields =
            listed.schema.fields().iter().map(|field| Field::clone(field).with_nullable(true));
        listed.schema =
            Arc::new(DFSchema::from_unqualified_fields(fields.collect(), HashMap::new())?);
    }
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
    Ok(LogicalPlan::Projection(Projection::try_new(rows.expr, rows.input)?))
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
