//! Showing the columns that a table hides by default, such as the bounding boxes of GeoParquet.

use std::sync::Arc;

use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SubqueryAlias};

use crate::scan;

/// Adds a table's hidden covering columns to the end of its plan. Gives `None` if it has none.
pub fn with_coverings(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) = plan else {
        return Ok(None);
    };
    let LogicalPlan::Projection(shown) = &**input else { return Ok(None) };
    let Some(table) = scan::table_of(&shown.input) else { return Ok(None) };
    let coverings = table.declared_columns().iter().filter(|column| {
        column.is_covering && !shown.schema.has_column_with_unqualified_name(column.field.name())
    });
    let coverings: Vec<Expr> = coverings
        .map(|column| Column::new(Some(alias.clone()), column.field.name()).into())
        .collect();
    if coverings.is_empty() {
        return Ok(None);
    }
    let all = shown.expr.iter().cloned().chain(coverings);
    let scan = LogicalPlanBuilder::from(Arc::clone(&shown.input));
    scan.project(all)?.alias(alias.clone())?.build().map(Some)
}
