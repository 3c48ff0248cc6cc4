//! Planning the calls of aggregates and window functions on numbers.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    AggregateUDF, Expr, WindowFrameBound, WindowFrameUnits, cast, lit, when,
};

use super::accumulators::{correct, unordered};
use super::arithmetic::NUMERIC_DIVIDE;
use super::casts::TO_NUMERIC;
use super::kind::{Kind, call_of, places};
use super::rounding::ROUND;
use super::unify::normalized;
use crate::families::family::Scope;

pub(super) fn plan(mut call: Expr, scope: &Scope<'_>) -> Result<Expr> {
    let kind = call_of(&call).and_then(|(_, args)| Kind::of(args.first()?, scope));
    match &mut call {
        Expr::AggregateFunction(aggregate) => {
            let params = &mut aggregate.params;
            match (aggregate.func.name(), kind) {
                ("count", Some(_)) if params.distinct => normalize(&mut params.args[0], scope),
                ("percentile_cont", Some(Kind::Real)) => {
                    params.args[0] = cast(std::mem::take(&mut params.args[0]), DataType::Float64);
                }
                ("min" | "max", Some(Kind::Real | Kind::Double)) => {
                    aggregate.func = unordered(&aggregate.func);
                }
                _ => {}
            }
            // With DISTINCT, the keys of an ORDER BY must stay the same as the arguments.
            if !params.distinct || params.order_by.is_empty() {
                apply_filter_first(&mut params.args, params.filter.as_deref())?;
            }
        }
        Expr::WindowFunction(window) => {
            plan_keys(window, scope);
            apply_filter_first(&mut window.params.args, window.params.filter.as_deref())?;
            let is_boolean = |arg: &Expr| scope.type_of(arg) == Some(DataType::Boolean);
            let takes_boolean = window.params.args.first().is_some_and(is_boolean);
            match window.fun.name() {
                "lag" | "lead" => return plan_shift(WindowFunction::clone(window), scope),
                // These two functions have no sliding frames, but `min` and `max` of booleans do,
                // and give the same results.
                "bool_and" if takes_boolean => window.fun = unordered(&min_udaf()).into(),
                "bool_or" if takes_boolean => window.fun = unordered(&max_udaf()).into(),
                "count" => window.fun = unordered(&count_udaf()).into(),
                _ => {}
            }
        }
        _ => {}
    }
    Ok(match (call_of(&call), kind) {
        // DataFusion's mean has only four more places than its operand.
        (Some(("avg", [_])), Some(Kind::Decimal)) => {
            let mut sum = sum_udaf();
            correct(&mut sum);
            NUMERIC_DIVIDE
                .call([with_function(call.clone(), sum), with_function(call, count_udaf())])
        }
        // The errors of many additions are far below the last place that the operand can have.
        (Some(("sum", [operand])), Some(Kind::Numeric)) => match places(operand, scope) {
            Some(places) => ROUND.call([call, lit(i64::from(places))]),
            None => TO_NUMERIC.call([call, lit(false)]),
        },
        (Some(("avg", [_])), Some(Kind::Numeric)) => TO_NUMERIC.call([call, lit(false)]),
        _ => call,
    })
}

fn with_function(mut call: Expr, function: Arc<AggregateUDF>) -> Expr {
    match &mut call {
        Expr::AggregateFunction(aggregate) => aggregate.func = function,
        Expr::WindowFunction(window) => window.fun = function.into(),
        _ => {}
    }
    call
}

fn normalize(expr: &mut Expr, scope: &Scope<'_>) {
    *expr = normalized(std::mem::take(expr), scope);
}

/// Keeps `sum(a / b) FILTER (WHERE b <> 0)` from dividing in the rows that it leaves out.
fn apply_filter_first(args: &mut [Expr], filter: Option<&Expr>) -> Result<()> {
    let Some(filter) = filter.filter(|filter| !filter.is_volatile()) else { return Ok(()) };
    for arg in args {
        let can_fail =
            arg.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Cast(_))))?;
        if can_fail && arg.any_column_refs() {
            *arg = when(filter.clone(), std::mem::take(arg)).end()?;
        }
    }
    Ok(())
}

/// Makes peers of 0 and -0, and keeps a frame's offset from overflowing a narrow key.
fn plan_keys(window: &mut WindowFunction, scope: &Scope<'_>) {
    let params = &mut window.params;
    params.partition_by.iter_mut().for_each(|key| normalize(key, scope));
    let frame = &params.window_frame;
    let is_offset =
        |bound: &WindowFrameBound| *bound != WindowFrameBound::CurrentRow && !bound.is_unbounded();
    let has_offset = frame.units == WindowFrameUnits::Range
        && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound));
    for key in params.order_by.iter_mut().map(|key| &mut key.expr) {
        normalize(key, scope);
        let is_narrow = |of: DataType| of.is_integer() && of.primitive_width() < Some(8);
        if has_offset && scope.type_of(key).is_some_and(is_narrow) {
            *key = cast(std::mem::take(key), DataType::Int64);
        }
    }
}

/// Plans `lag` or `lead`. DataFusion reads a NULL offset as 1, and takes only a constant default.
fn plan_shift(mut window: WindowFunction, scope: &Scope<'_>) -> Result<Expr> {
    let args = &mut window.params.args;
    if args.get(1).and_then(Expr::as_literal).is_some_and(ScalarValue::is_null) {
        let data_type = scope.type_of(&args[0]).unwrap_or(DataType::Null);
        return Ok(lit(ScalarValue::try_new_null(&data_type)?));
    }
    let skips_nulls = window.params.null_treatment == Some(NullTreatment::IgnoreNulls);
    if args.len() != 3 || !(args[2].any_column_refs() || args[2].contains_outer()) || skips_nulls {
        return Ok(window.into());
    }
    let default = args.remove(2);
    let mut has_row = window.clone();
    has_row.params.args[0] = lit(true);
    when(Expr::from(has_row).is_not_null(), window.into()).otherwise(default)
}
