//! Correlated spatial subqueries that DataFusion cannot plan, rewritten to joins.
//!
//! | Subquery | Join |
//! |---|---|
//! | An aggregate, as a value or `LATERAL` | A left join, grouped by the outer row |
//! | `LIMIT 1` with no order, as a value | The same, taking any match |
//! | `ORDER BY` a distance with a `LIMIT`, as a value or `LATERAL` | Nearest neighbours |
//! | `EXISTS` in the select list | A mark join |

mod attach;
mod flat;

use std::sync::Arc;

use attach::{Attached, Attacher};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, Filter, Join, LogicalPlan, LogicalPlanBuilder, Projection, lit,
};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub(crate) struct DecorrelateSpatial;

impl AnalyzerRule for DecorrelateSpatial {
    fn name(&self) -> &str {
        "decorrelate_spatial"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut attacher = Attacher::default();
        plan.transform_up_with_subqueries(|node| {
            let rewritten = match &node {
                LogicalPlan::Projection(projection) => {
                    in_select_list(&node, projection, &mut attacher)?
                }
                LogicalPlan::Filter(filter) => in_filter(filter, &mut attacher)?,
                LogicalPlan::Join(join) => lateral(join, &mut attacher)?,
                _ => None,
            };
            Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }
}

/// Replaces the subqueries of `expr` with columns, which it joins to `input`.
fn replace_subqueries(
    expr: Expr,
    input: &mut LogicalPlan,
    takes_exists: bool,
    attacher: &mut Attacher,
) -> Result<Transformed<Expr>> {
    expr.transform_down(|expr| {
        let attached = match &expr {
            Expr::ScalarSubquery(subquery) => attacher.value(input, &subquery.subquery)?,
            Expr::Exists(Exists { subquery, negated }) if takes_exists => {
                attacher.exists(input, &subquery.subquery, *negated)?
            }
            _ => None,
        };
        let Some(Attached { plan, mut outputs }) = attached else {
            return Ok(Transformed::no(expr));
        };
        *input = plan;
        Ok(Transformed::yes(outputs.swap_remove(0)))
    })
}

fn in_select_list(
    node: &LogicalPlan,
    projection: &Projection,
    attacher: &mut Attacher,
) -> Result<Option<LogicalPlan>> {
    let (mut input, names) = (LogicalPlan::clone(&projection.input), NamePreserver::new(node));
    let (mut exprs, mut has_changed) = (Vec::new(), false);
    for expr in &projection.expr {
        let replaced = replace_subqueries(expr.clone(), &mut input, true, attacher)?;
        has_changed |= replaced.transformed;
        exprs.push(names.save(expr).restore(replaced.data));
    }
    has_changed
        .then(|| Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection))
        .transpose()
}

/// DataFusion plans `EXISTS` in a filter itself.
fn in_filter(filter: &Filter, attacher: &mut Attacher) -> Result<Option<LogicalPlan>> {
    let has_subquery = |expr: &Expr| {
        expr.exists(|expr| Ok(matches!(expr, Expr::ScalarSubquery(_)))).unwrap_or(false)
    };
    let (later, first): (Vec<Expr>, _) =
        split_conjunction(&filter.predicate).into_iter().cloned().partition(has_subquery);
    let Some(later) = conjunction(later) else { return Ok(None) };
    let mut input = LogicalPlanBuilder::from(Arc::clone(&filter.input))
        .filter(conjunction(first).unwrap_or(lit(true)))?
        .build()?;
    let replaced = replace_subqueries(later, &mut input, false, attacher)?;
    let columns = filter.input.schema().columns().into_iter().map(Expr::Column);
    replaced
        .transformed
        .then(|| LogicalPlanBuilder::from(input).filter(replaced.data)?.project(columns)?.build())
        .transpose()
}

fn lateral(join: &Join, attacher: &mut Attacher) -> Result<Option<LogicalPlan>> {
    let unaliased = match &*join.right {
        LogicalPlan::SubqueryAlias(aliased) => &aliased.input,
        right => right,
    };
    let condition = join.filter.clone().filter(|condition| *condition != lit(true));
    let is_supported = join.join_type == JoinType::Inner
        || (join.join_type == JoinType::Left && condition.is_none());
    let attached = match is_supported && join.on.is_empty() && holds_subquery(unaliased) {
        true => attacher.rows(&join.left, unaliased, join.join_type)?,
        false => None,
    };
    let Some(Attached { plan, outputs }) = attached else { return Ok(None) };
    let name = |(output, column): (Expr, datafusion::common::Column)| {
        output.alias_qualified(column.relation, column.name)
    };
    let outer = join.left.schema().columns().into_iter().map(Expr::Column);
    let columns = outer.chain(outputs.into_iter().zip(join.right.schema().columns()).map(name));
    LogicalPlanBuilder::from(plan)
        .project(columns)?
        .filter(condition.unwrap_or(lit(true)))?
        .build()
        .map(Some)
}

/// Whether a join's input is a lateral subquery, perhaps with its columns renamed.
fn holds_subquery(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => holds_subquery(&projection.input),
        plan => matches!(plan, LogicalPlan::Subquery(_)),
    }
}
