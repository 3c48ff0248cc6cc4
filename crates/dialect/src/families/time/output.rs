//! Times as they leave a session.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Distinct, Expr, LogicalPlan};

use super::casts::CAST;
use super::extract::is_whole_field;
use super::kernel::target;
use super::moment::Kind;

/// A column of instants labelled with `zone`, in which they then print. `None` for any other column.
pub fn instants_in_zone(
    field: &Field,
    array: &ArrayRef,
    zone: &str,
) -> Result<Option<(Field, ArrayRef)>> {
    let DataType::Timestamp(unit, Some(_)) = field.data_type() else { return Ok(None) };
    let labelled = DataType::Timestamp(*unit, Some(zone.into()));
    Ok(Some((field.clone().with_data_type(labelled.clone()), cast(array, &labelled)?)))
}

/// A column of instants as PostgreSQL spells them in the zone of their label. `None` for any other column.
pub fn instants_as_text(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let DataType::Timestamp(_, Some(zone)) = array.data_type() else { return Ok(None) };
    let constants = [target(&DataType::Utf8View), ScalarValue::from(&**zone)];
    let args =
        [ColumnarValue::Array(Arc::clone(array))].into_iter().chain(constants.map(Into::into));
    CAST.apply(args.collect(), array.len()).map(Some)
}

/// A column of intervals or durations as PostgreSQL casts it to `to`. `None` for any other column.
pub fn intervals_as(
    field: &Field,
    array: &ArrayRef,
    to: &DataType,
) -> Result<Option<(Field, ArrayRef)>> {
    if Kind::of(field.data_type()) != Some(Kind::Interval) {
        return Ok(None);
    }
    let args = vec![ColumnarValue::Array(Arc::clone(array)), target(to).into()];
    Ok(Some((field.clone().with_data_type(to.clone()), CAST.apply(args, array.len())?)))
}

/// Whether a column of a result is a whole field of a time, such as its year.
///
/// Within a query such a field is a double, so that dividing it does not truncate. It leaves as an
/// integer, so that it prints as PostgreSQL's does, with no decimal point.
pub fn is_whole_field_column(plan: &LogicalPlan, column: usize) -> bool {
    use LogicalPlan::{Aggregate, Filter, Limit, Projection, Sort, SubqueryAlias, Window};
    let mut expr = match plan {
        Projection(it) => it.expr.get(column),
        // Grouping sets have more columns than expressions.
        Aggregate(it) if it.schema.fields().len() == it.group_expr.len() + it.aggr_expr.len() => {
            it.group_expr.iter().chain(&it.aggr_expr).nth(column)
        }
        Sort(_)
        | Limit(_)
        | Filter(_)
        | SubqueryAlias(_)
        | Window(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => {
            return is_whole_field_column(plan.inputs()[0], column);
        }
        _ => None,
    };
    loop {
        expr = match expr {
            Some(Expr::Alias(alias)) => Some(&*alias.expr),
            Some(Expr::AggregateFunction(call)) if matches!(call.func.name(), "min" | "max") => {
                call.params.args.first()
            }
            _ => break,
        };
    }
    match expr {
        Some(Expr::Column(source)) => {
            let input = plan.inputs()[0];
            input
                .schema()
                .maybe_index_of_column(source)
                .is_some_and(|column| is_whole_field_column(input, column))
        }
        Some(Expr::ScalarFunction(call)) => is_whole_field(call),
        _ => false,
    }
}
