//! Applying an operation of the dialect to the members of arrays.
//!
//! The members of all rows lie in one Arrow array, so a cast or a comparison of them is an ordinary
//! expression. It is planned as the query runs, which keeps one set of rules for values in and out
//! of arrays. The session's time zone is passed as an argument, since a worker has no other.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{self as logical, Expr, col, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;

use crate::families::family::Scope;
use crate::families::planner::DialectPlanner;

/// The argument that tells a kernel the session's time zone.
pub(crate) fn zone_of(scope: &Scope<'_>) -> Expr {
    lit(ScalarValue::Utf8View(scope.planner.options().execution.time_zone.clone()))
}

/// Casts `values` as `::` would in a session that has this time zone.
pub fn cast_values(values: &ArrayRef, to: &DataType, zone: Option<&str>) -> Result<ArrayRef> {
    let conversion = logical::cast(col("value"), to.clone());
    Ok(cast(&evaluate(conversion, &[("value", Arc::clone(values))], zone)?, to)?)
}

/// Evaluates one operation on named columns of the same length.
pub(crate) fn evaluate(
    operation: Expr,
    columns: &[(&str, ArrayRef)],
    zone: Option<&str>,
) -> Result<ArrayRef> {
    let columns = columns.iter().map(|(name, values)| (name, Arc::clone(values), true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    let schema = Arc::new(DFSchema::try_from(batch.schema())?);
    let mut options = ConfigOptions::default();
    options.execution.time_zone = zone.map(str::to_owned);

    let planned = DialectPlanner::new(Arc::new(options)).plan_expr(operation, &schema)?;
    let context = SimplifyContext::builder().with_schema(Arc::clone(&schema)).build();
    let simplifier = ExprSimplifier::new(context);
    let planned = simplifier.simplify(simplifier.coerce(planned, &schema)?)?;
    let context = PhysicalPlanningContext::default();
    let physical = create_physical_expr(&planned, &schema, &ExecutionProps::new(), &context)?;
    physical.evaluate(&batch)?.into_array(batch.num_rows())
}
