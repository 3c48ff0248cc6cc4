//! Keeping the meaning of `ST_KNN` while the plan is optimized.
//!
//! It is no predicate of a pair: it depends on which other rows there are. So nothing may change
//! the rows on its object side, and other conditions apply to the pairs that it has chosen.

use std::sync::Arc;

use craton_functions::condition::as_nearest;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::fence::Fence;

/// Fences in each join on `ST_KNN`, whether that is written in `ON` or in `WHERE`.
#[derive(Debug)]
pub(crate) struct FenceNearestJoins;

impl AnalyzerRule for FenceNearestJoins {
    fn name(&self) -> &str {
        "fence_nearest_joins"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            let (condition, join) = match &node {
                LogicalPlan::Join(join @ Join { filter: Some(filter), .. })
                    if !Fence::is_open(&join.left) =>
                {
                    (filter, Join { filter: None, ..join.clone() })
                }
                LogicalPlan::Filter(Filter { predicate, input, .. }) => match &**input {
                    LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                        (predicate, join.clone())
                    }
                    _ => return Ok(Transformed::no(node)),
                },
                _ => return Ok(Transformed::no(node)),
            };
            let mut conditions = split_conjunction(condition);
            let Some(place) =
                conditions.iter().position(|condition| as_nearest(condition).is_some())
            else {
                return Ok(Transformed::no(node));
            };
            let nearest = conditions.remove(place).clone();
            rewrite(join, nearest, conditions.into_iter().cloned().collect()).map(Transformed::yes)
        })
        .data()
    }
}

/// `join` on `nearest` alone, with `others` and its own conditions applied afterwards.
fn rewrite(mut join: Join, nearest: Expr, mut others: Vec<Expr>) -> Result<LogicalPlan> {
    others.extend(join.filter.take());
    others.extend(join.on.drain(..).map(|(left, right)| left.eq(right)));
    if join.join_type != JoinType::Inner && !others.is_empty() {
        return plan_err!(
            "an outer join on ST_KNN can have no other condition\n\
             help: filter the table in a subquery to choose among fewer rows, or the result with WHERE"
        );
    }
    let fenced = fenced_join(join, nearest, None)?;
    match conjunction(others) {
        Some(after) => Ok(LogicalPlan::Filter(Filter::try_new(after, Arc::new(fenced))?)),
        None => Ok(fenced),
    }
}

/// `join`, which has no conditions, on `nearest` among the pairs that pass `before`.
pub(crate) fn fenced_join(join: Join, nearest: Expr, before: Option<Expr>) -> Result<LogicalPlan> {
    let reads_only = |expr: &Expr, input: &LogicalPlan| {
        let columns = expr.column_refs();
        !columns.is_empty() && columns.iter().all(|column| input.schema().has_column(column))
    };
    let links = |queries, objects| matches!(as_nearest(&nearest), Some([query, object, ..]) if reads_only(query, queries) && reads_only(object, objects));
    let objects = match join.join_type {
        JoinType::Inner | JoinType::Left if links(&join.left, &join.right) => &join.right,
        JoinType::Inner | JoinType::Right if links(&join.right, &join.left) => &join.left,
        _ => {
            return plan_err!(
                "ST_KNN must join two tables, with one geometry from each, and an outer join must keep the table of the first\n\
                 help: write FROM queries q [LEFT] JOIN objects o ON ST_KNN(q.geometry, o.geometry, k)"
            );
        }
    };
    let guarded = objects.schema().fields().iter().map(|field| field.name().clone()).collect();
    let [left, right] = [&join.left, &join.right]
        .map(|input| Arc::new(Fence::around(LogicalPlan::clone(input), Vec::new())));
    let filter = conjunction([nearest].into_iter().chain(before));
    Ok(Fence::around(LogicalPlan::Join(Join { left, right, filter, ..join }), guarded))
}
