//! Aggregating a sorted frame, whose order SQL would forget.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, SortExpr};

use crate::query::is_sorted;

/// The aggregates whose results show the order of their rows.
const ORDERED: [&str; 7] = [
    "array_agg",
    "first_value",
    "last_value",
    "nth_value",
    "string_agg",
    "st_collect_agg",
    "st_makeline_agg",
];

/// `plan`, with each of those in its topmost grouping ordered as the rows beneath are sorted, unless
/// it has an order of its own.
pub(super) fn aggregating_in_order(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_down(|step| {
        let LogicalPlan::Aggregate(grouping) = &step else { return Ok(Transformed::no(step)) };
        let ordered = is_sorted(&grouping.input).then(|| in_order(grouping)).transpose()?;
        Ok(Transformed::new(ordered.unwrap_or(step), true, TreeNodeRecursion::Stop))
    })
    .data()
}

fn in_order(grouping: &Aggregate) -> Result<LogicalPlan> {
    let (input, keys) = with_sort_keys(&grouping.input)?;
    let ordered = |aggregate: &Expr| {
        let ordered = aggregate.clone().transform(|mut expr| {
            if let Expr::AggregateFunction(call) = &mut expr
                && ORDERED.iter().any(|name| name.eq_ignore_ascii_case(call.func.name()))
                && call.params.order_by.is_empty()
                && !call.params.distinct
            {
                call.params.order_by.clone_from(&keys);
            }
            Ok(Transformed::yes(expr))
        });
        ordered?.data.alias_if_changed(aggregate.name_for_alias()?)
    };
    let aggregates = grouping.aggr_expr.iter().map(ordered).collect::<Result<_>>()?;
    Aggregate::try_new(Arc::new(input), grouping.group_expr.clone(), aggregates)
        .map(LogicalPlan::Aggregate)
}

/// A sorted plan with its keys as further columns, since later steps may have dropped or replaced
/// those that it was sorted by. Also gives the order in terms of them.
fn with_sort_keys(plan: &LogicalPlan) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    let (plan, keys) = match plan {
        LogicalPlan::Sort(sort) => {
            let own = plan.schema().columns().into_iter().map(Expr::Column);
            let keys = sort.expr.iter().enumerate();
            let keys = keys.map(|(place, key)| key.expr.clone().alias(format!("__order_{place}")));
            let wider = Projection::try_new(own.chain(keys).collect(), Arc::new(plan.clone()))?;
            (LogicalPlan::Projection(wider), sort.expr.clone())
        }
        step => {
            let ((input, keys), mut expressions) =
                (with_sort_keys(step.inputs()[0])?, step.expressions());
            let wider = if matches!(step, LogicalPlan::Projection(_)) {
                expressions.extend(keys.iter().map(|key| key.expr.clone()));
                LogicalPlan::Projection(Projection::try_new(expressions, Arc::new(input))?)
            } else {
                step.with_new_exprs(expressions, vec![input])?
            };
            (wider, keys)
        }
    };
    let mut columns = plan.schema().columns();
    let last = columns.split_off(columns.len() - keys.len());
    Ok((plan, keys.iter().zip(last).map(|(key, column)| key.with_expr(column.into())).collect()))
}
