//! Passing a subquery's `ORDER BY` on to what reads its rows in order, as happens in PostgreSQL.
//!
//! Rows travel between operators on many threads, in no order. So the sort's keys are carried up as
//! further columns, and become the order of each aggregate, window, `DISTINCT ON` or `LIMIT` that has
//! need of one, and of the result. A sort that nothing needs is dropped.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, JoinType, Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::functions::core::expr_fn::greatest;
use datafusion::functions_nested::length::array_length;
use datafusion::functions_nested::range::range_udf;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Distinct, DistinctOn, Expr, ExprSchemable, Limit, LogicalPlan, Sort,
    SortExpr, TableScan, Union, Unnest, Window, WindowFrame, WindowFrameUnits,
    WindowFunctionDefinition, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::plans::{self, all_named, columns, with_columns_of};
use crate::shared::Shared;

/// The aggregates whose results show the order of their rows, beside those that declare it.
const ORDERED_AGGREGATES: [&str; 4] = ["any_value", "array_agg", "nth_value", "string_agg"];

#[derive(Debug)]
pub(crate) struct PassOrderOn;

impl AnalyzerRule for PassOrderOn {
    fn name(&self) -> &str {
        "pass_order_on"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|node| {
            Ok(match in_order(&node)? {
                Some(ordered) => Transformed::yes(with_columns_of(&node, ordered)?),
                None => Transformed::no(node),
            })
        })?;
        result_in_order(plan.data)?.transform_down_with_subqueries(drop_sorts_beneath).data()
    }
}

/// A plan with the columns that it had and more, by which its rows are meant to be ordered.
struct OrderedPlan {
    plan: LogicalPlan,
    keys: Vec<SortExpr>,
}

/// `plan` with the keys of its order as columns, if it has an order.
///
/// If `includes_implicit`, the orders that PostgreSQL has without an `ORDER BY` count too: that of
/// a series, of a union's operands, and of a join's left side and then its right. Those are not
/// worth a sort of the final result.
fn keyed(plan: &LogicalPlan, includes_implicit: bool) -> Result<Option<OrderedPlan>> {
    let with_columns = |keys: &[SortExpr], columns: Vec<Expr>| -> Vec<SortExpr> {
        keys.iter().zip(columns).map(|(key, column)| key.with_expr(column)).collect()
    };
    match plan {
        LogicalPlan::Sort(Sort { expr, input, fetch }) => {
            let values = expr.iter().map(|key| key.expr.clone());
            let (mut plan, added) = plans::extend(LogicalPlan::clone(input), values)?;
            let keys = with_columns(expr, added);
            if fetch.is_some() {
                plan = plans::sort(plan, keys.clone(), *fetch);
            }
            return Ok(Some(OrderedPlan { plan, keys }));
        }
        LogicalPlan::Distinct(Distinct::On(
            distinct @ DistinctOn { sort_expr: Some(order), .. },
        )) => {
            let (computed, added) = all_named(distinct.on_expr.iter().cloned());
            let mut wider = distinct.clone();
            wider.select_expr.extend(computed);
            let plan = LogicalPlan::Distinct(Distinct::On(wider)).recompute_schema()?;
            return Ok(Some(OrderedPlan { plan, keys: with_columns(order, added) }));
        }
        LogicalPlan::Join(join)
            if includes_implicit && matches!(join.join_type, JoinType::Inner | JoinType::Left) =>
        {
            let mut keys = Vec::new();
            let joined = plan.clone().map_children(|side| {
                let Some(side_keyed) = keyed(&side, true)? else {
                    return Ok(Transformed::no(side));
                };
                keys.extend(side_keyed.keys);
                Ok(Transformed::yes(side_keyed.plan))
            })?;
            let plan = joined.data.recompute_schema()?;
            return Ok((!keys.is_empty()).then_some(OrderedPlan { plan, keys }));
        }
        LogicalPlan::Unnest(unnest) => return keyed_unnest(unnest, includes_implicit),
        LogicalPlan::Union(union) => return keyed_union(union, includes_implicit),
        LogicalPlan::TableScan(scan) if includes_implicit && is_generate_series(scan) => {
            let (plan, number) = plans::numbered(plan.clone())?;
            return Ok(Some(OrderedPlan {
                plan,
                keys: vec![Expr::from(number).sort(true, false)],
            }));
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Subquery(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Limit(_) => {}
        _ => return Ok(None),
    }
    let is_limit = matches!(plan, LogicalPlan::Limit(_));
    let Some(OrderedPlan { plan: mut input, mut keys }) =
        keyed(plan.inputs()[0], includes_implicit && !is_limit)?
    else {
        return Ok(None);
    };
    let mut node = plan.clone();
    match &mut node {
        LogicalPlan::Projection(projection) => {
            projection.expr.extend(keys.iter().map(|key| key.expr.clone()));
        }
        LogicalPlan::SubqueryAlias(aliased) => {
            for key in &mut keys {
                if let Expr::Column(Column { relation, .. }) = &mut key.expr {
                    *relation = Some(aliased.alias.clone());
                }
            }
        }
        LogicalPlan::Limit(_) => input = plans::sort(input, keys.clone(), None),
        _ => {}
    }
    Ok(Some(OrderedPlan { plan: with_input(node, input)?, keys }))
}

/// Whether `scan` reads `generate_series`. The same provider serves `range`, which PostgreSQL lacks.
fn is_generate_series(scan: &TableScan) -> bool {
    source_as_provider(&scan.source).is_ok_and(|table| table.is::<GenerateSeriesTable>())
        && scan.table_name.table() == "generate_series()"
}

/// The members of lists, in the order of their rows and then of their positions.
fn keyed_unnest(unnest: &Unnest, includes_implicit: bool) -> Result<Option<OrderedPlan>> {
    if unnest.list_type_columns.iter().any(|(_, list)| list.depth > 1) {
        return Ok(None);
    }
    let Some(OrderedPlan { plan, mut keys }) = keyed(&unnest.input, includes_implicit)? else {
        return Ok(None);
    };
    let length = |(position, _): &(usize, _)| {
        array_length(unnest.input.schema().qualified_field(*position).into())
    };
    let lengths: Vec<Expr> = unnest.list_type_columns.iter().map(length).collect();
    let positions = (!lengths.is_empty())
        .then(|| range_udf().call(vec![cast(greatest(lengths), DataType::Int64)]));
    let (plan, positions) = plans::extend(plan, positions)?;
    let mut unnested = unnest.exec_columns.clone();
    unnested.extend(positions.iter().filter_map(Expr::try_as_col).cloned());
    keys.extend(positions.into_iter().map(|position| position.sort(true, false)));
    Ok(Some(OrderedPlan {
        plan: unnest_with_options(plan, unnested, unnest.options.clone())?,
        keys,
    }))
}

/// A union in the order of its operands, each in its own order. The keys of the others are NULL in its rows.
fn keyed_union(union: &Union, includes_implicit: bool) -> Result<Option<OrderedPlan>> {
    let operands = union.inputs.iter().map(|input| keyed(input, includes_implicit));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let are_single_rows = union.inputs.iter().all(|input| input.max_rows() == Some(1));
    if operands.iter().all(Option::is_none) && !includes_implicit && !are_single_rows {
        return Ok(None);
    }
    let operand_number = plans::new_column();
    let mut keys = vec![Expr::from(operand_number.clone()).sort(true, false)];
    let mut nulls = Vec::new();
    for OrderedPlan { plan, keys: own } in operands.iter().flatten() {
        for key in own {
            let null = lit(ScalarValue::try_new_null(&key.expr.get_type(plan.schema())?)?);
            let column = plans::new_column();
            keys.push(key.with_expr(column.clone().into()));
            nulls.push((null, column.name));
        }
    }
    let mut inputs = Vec::new();
    let mut start = 0;
    for (position, (input, operand)) in union.inputs.iter().zip(operands).enumerate() {
        let OrderedPlan { plan, keys: own } = operand
            .unwrap_or_else(|| OrderedPlan { plan: LogicalPlan::clone(input), keys: Vec::new() });
        let mut values = nulls.clone();
        values[start..].iter_mut().zip(&own).for_each(|(value, key)| value.0 = key.expr.clone());
        start += own.len();
        let added = [(lit(position as i64), operand_number.name.clone())].into_iter().chain(values);
        let added = added.map(|(value, name)| value.alias(name));
        inputs.push(Arc::new(plans::project(
            plan,
            columns(input.schema()).into_iter().chain(added),
        )?));
    }
    Ok(Some(OrderedPlan {
        plan: LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
        keys,
    }))
}

fn with_input(node: LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    node.map_children(|_| Ok(Transformed::yes(input.clone())))?.data.recompute_schema()
}

/// Rewrites `node` to use the order of its input, if `node` depends on an order and the input has
/// one.
fn in_order(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    match node {
        LogicalPlan::Aggregate(aggregate) => aggregate_in_order(aggregate),
        LogicalPlan::Window(window) => window_in_order(window),
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let Some(OrderedPlan { plan, keys }) = keyed(&distinct.input, true)? else {
                return Ok(None);
            };
            let by_groups = distinct.on_expr.iter().map(|key| key.clone().sort(true, false));
            let own = distinct.sort_expr.clone().unwrap_or_else(|| by_groups.collect());
            let sort_expr = Some([own, keys].concat());
            let ordered = DistinctOn { sort_expr, input: Arc::new(plan), ..distinct.clone() };
            Ok(Some(LogicalPlan::Distinct(Distinct::On(ordered))))
        }
        // DataFusion moves a limit, but not a bare offset, down to a sort that only projections hide.
        LogicalPlan::Limit(limit)
            if limit.fetch.is_none()
                || !is_sort(&limit.input, |it| matches!(it, LogicalPlan::Projection(_))) =>
        {
            Ok(keyed(node, false)?.map(|keyed| keyed.plan))
        }
        // Every copy must have the same columns, whether its own reader needs the keys or not.
        _ => {
            let Some(shared) = Shared::of(node) else { return Ok(None) };
            let Some(OrderedPlan { plan, keys }) = keyed(shared.input(), false)? else {
                return Ok(None);
            };
            Ok(Some(plans::sort(with_input(node.clone(), plan)?, keys, None)))
        }
    }
}

/// Whether `plan` is a sort, or one beneath nothing but aliases and operators that `keeps_order`.
fn is_sort(plan: &LogicalPlan, keeps_order: fn(&LogicalPlan) -> bool) -> bool {
    match plan {
        LogicalPlan::Sort(_) | LogicalPlan::Distinct(Distinct::On(_)) => true,
        LogicalPlan::SubqueryAlias(aliased) => is_sort(&aliased.input, keeps_order),
        other => keeps_order(other) && is_sort(other.inputs()[0], keeps_order),
    }
}

fn result_in_order(plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Analyze(_) = plan {
        return plan.map_children(|query| result_in_order(query).map(Transformed::yes)).data();
    }
    // A projection that computes anything is spread over the threads, and loses the order.
    let keeps_order = |node: &LogicalPlan| match node {
        LogicalPlan::Projection(projection) => projection.expr.iter().all(|expr| match expr {
            Expr::Alias(aliased) => matches!(*aliased.expr, Expr::Column(_)),
            other => matches!(other, Expr::Column(_)),
        }),
        other => matches!(other, LogicalPlan::Limit(Limit { fetch: Some(_), .. })),
    };
    if is_sort(&plan, keeps_order) {
        return Ok(plan);
    }
    match keyed(&plan, false)? {
        Some(keyed) => with_columns_of(&plan, plans::sort(keyed.plan, keyed.keys, None)),
        None => Ok(plan),
    }
}

fn aggregate_in_order(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let lacks_order = |call: &Expr| {
        matches!(call, Expr::AggregateFunction(AggregateFunction { func, params })
            if is_ordered(func) && params.order_by.is_empty() && !params.distinct)
    };
    if !aggregate.aggr_expr.iter().any(|call| plans::contains(call, lacks_order)) {
        return Ok(None);
    }
    let Some(OrderedPlan { plan, keys }) = keyed(&aggregate.input, true)? else { return Ok(None) };
    let mut calls = Vec::new();
    for original in &aggregate.aggr_expr {
        let mut call = original.clone().unalias();
        if lacks_order(&call)
            && let Expr::AggregateFunction(call) = &mut call
        {
            call.params.order_by.clone_from(&keys);
        }
        calls.push(call.alias_if_changed(original.name_for_alias()?)?);
    }
    plans::aggregate(plan, aggregate.group_expr.clone(), calls).map(Some)
}

fn is_ordered(aggregate: &AggregateUDF) -> bool {
    aggregate.order_sensitivity().is_beneficial() || ORDERED_AGGREGATES.contains(&aggregate.name())
}

fn window_in_order(window: &Window) -> Result<Option<LogicalPlan>> {
    let lacks_order = |call: &Expr| matches!(call, Expr::WindowFunction(call) if sees_ties(call));
    if !window.window_expr.iter().any(|call| plans::contains(call, lacks_order)) {
        return Ok(None);
    }
    let Some(OrderedPlan { mut plan, keys }) = keyed(&window.input, true)? else { return Ok(None) };
    for original in &window.window_expr {
        let mut call = original.clone().unalias();
        if let Expr::WindowFunction(call) = &mut call
            && sees_ties(call)
        {
            call.params.order_by.extend(keys.iter().cloned());
            if call.params.window_frame.units != WindowFrameUnits::Rows {
                call.params.window_frame = WindowFrame::new(None);
            }
        }
        // The calls of one operator must share their order, and these may not.
        plan = plans::window(plan, vec![call.alias_if_changed(original.name_for_alias()?)?])?;
    }
    Ok(Some(plans::sort(plan, keys, None)))
}

/// Whether a call's result shows the order of rows that its own `ORDER BY` leaves tied.
fn sees_ties(call: &WindowFunction) -> bool {
    let frame = &call.params.window_frame;
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let counts_rows = frame.units == WindowFrameUnits::Rows;
    match (&call.fun, call.fun.name()) {
        (_, "row_number" | "lag" | "lead" | "ntile") => true,
        (_, "first_value" | "last_value" | "nth_value") => counts_rows,
        (WindowFunctionDefinition::AggregateUDF(aggregate), _) => {
            counts_rows && (!is_whole || is_ordered(aggregate))
        }
        _ => false,
    }
}

/// Drops the sorts whose rows go to `node`, unless that keeps or uses their order.
fn drop_sorts_beneath(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    fn unsorted(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::Sort(Sort { input, fetch: None, .. }) => {
                Ok(Transformed::yes(unsorted(Arc::unwrap_or_clone(input))?.data))
            }
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                plan.map_children(unsorted)
            }
            other => Ok(Transformed::no(other)),
        }
    }
    match node {
        LogicalPlan::Aggregate(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Window(_) => node.map_children(unsorted),
        other => Ok(Transformed::no(other)),
    }
}
