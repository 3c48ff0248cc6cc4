//! `string_agg`, and the order of aggregates of distinct values.

use datafusion::arrow::array::{Array, AsArray, BinaryArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_nested::expr_fn::{array_sort, make_array};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Expr, cast, lit};

use super::casts::{stringify, type_literals};
use crate::families::arrays::JOIN;
use crate::families::family::Scope;
use crate::kernel::{BYTES, Kernel, TEXT};

/// Joins the first of each pair, with the second before it as its separator.
pub(super) static JOIN_PAIRS: Kernel = Kernel::new(
    "join_pairs(bytea[][])",
    |_| Some((vec![DataType::new_list(DataType::new_list(BYTES, true), true)], DataType::Binary)),
    |args| {
        let groups = args.array(0).as_list::<i32>();
        args.collect::<BinaryArray, _>(|row| {
            if groups.is_null(row) {
                return Ok(None);
            }
            let mut joined: Option<Vec<u8>> = None;
            let pairs = groups.value(row);
            for pair in pairs.as_list::<i32>().iter().flatten() {
                let mut pair = pair.as_binary_view().iter();
                let Some(value) = pair.next().flatten() else { continue };
                if let Some(joined) = &mut joined {
                    joined.extend(pair.next().flatten().unwrap_or_default());
                }
                joined.get_or_insert_default().extend(value);
            }
            Ok(joined)
        })
    },
);

pub(super) fn plan_aggregate(mut expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
    let is_sliding = matches!(&expr, Expr::WindowFunction(call) if !call.params.window_frame.is_ever_expanding());
    let (name, args) = match &mut expr {
        Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args),
        Expr::WindowFunction(call) => (call.fun.name(), &mut call.params.args),
        _ => return Ok(expr),
    };
    let ("string_agg", [value, separator]) = (name, &mut args[..]) else {
        return Ok(sort_distinct(expr, scope));
    };
    let is_binary = scope.value_type(value).is_binary();
    if is_binary {
        type_literals([value, separator], scope)?;
    } else {
        stringify(value, scope)?;
        if !is_sliding && !separator.any_column_refs() && !separator.contains_outer() {
            return Ok(join_ordered(sort_distinct(expr, scope)));
        }
    }
    // DataFusion's `string_agg` takes only texts, one constant separator, and no sliding frame.
    let pair = make_array(args.drain(..).map(|arg| cast(arg, BYTES)).collect());
    args.push(pair.clone());
    match &mut expr {
        Expr::AggregateFunction(call) => {
            call.func = array_agg_udaf();
            if call.params.distinct {
                let order = call.params.order_by.pop().map(|order| order.with_expr(pair.clone()));
                call.params.order_by = vec![order.unwrap_or_else(|| pair.sort(true, false))];
            }
        }
        Expr::WindowFunction(call) => call.fun = array_agg_udaf().into(),
        _ => {}
    }
    Ok(cast(JOIN_PAIRS.call([expr]), if is_binary { DataType::Binary } else { TEXT }))
}

/// Makes an ordered `string_agg` of an `array_agg`. DataFusion's own needs its input sorted, and so
/// cannot stand beside one that has another order.
fn join_ordered(expr: Expr) -> Expr {
    match expr {
        Expr::AggregateFunction(AggregateFunction { mut params, .. })
            if !params.order_by.is_empty() && !params.distinct =>
        {
            let separator = coalesce(vec![params.args.remove(1), lit("")]);
            params.null_treatment = Some(NullTreatment::IgnoreNulls);
            let texts =
                Expr::AggregateFunction(AggregateFunction { func: array_agg_udaf(), params });
            JOIN.call([texts, separator])
        }
        other => other,
    }
}

/// Sorts the result of `array_agg` or `string_agg` of distinct values. PostgreSQL finds those by
/// sorting, and queries rely on that order. Sorting the result costs less than sorting the input.
fn sort_distinct(expr: Expr, scope: &Scope<'_>) -> Expr {
    let Expr::AggregateFunction(call) = &expr else { return expr };
    let (value, separator) = match (call.func.name(), &call.params.args[..]) {
        ("array_agg", [value]) if !scope.value_type(value).is_nested() => (value, None),
        ("string_agg", [value, separator]) => (value, Some(separator)),
        _ => return expr,
    };
    let (is_ascending, nulls_first) = match &call.params.order_by[..] {
        [] if call.params.distinct => (true, false),
        [order] if call.params.distinct && order.expr == *value => (order.asc, order.nulls_first),
        _ => return expr,
    };
    let mut params = call.params.clone();
    params.args.truncate(1);
    params.order_by.clear();
    if separator.is_some() {
        params.null_treatment = Some(NullTreatment::IgnoreNulls);
    }
    let sorted = array_sort(
        Expr::AggregateFunction(AggregateFunction { func: array_agg_udaf(), params }),
        lit(if is_ascending { "ASC" } else { "DESC" }),
        lit(if nulls_first { "NULLS FIRST" } else { "NULLS LAST" }),
    );
    match separator {
        Some(separator) => JOIN.call([sorted, coalesce(vec![separator.clone(), lit("")])]),
        None => sorted,
    }
}
