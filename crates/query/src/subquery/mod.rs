//! Unnesting: every correlated subquery and lateral join becomes ordinary joins.
//!
//! The method is Neumann and Kemper's, from "Unnesting Arbitrary Queries". Subqueries are taken from
//! the outside in, so that the rows round each one are never correlated themselves.
//!
//! | Module | Job |
//! |---|---|
//! | [`flat`] | Pulls filters, computed columns and inner joins up to the subquery's top |
//! | [`domain`], [`operators`] | Give each other operator keys that keep the outer rows apart |
//! | [`attach`], [`nearest`] | Join the result to the outer rows |
//! | [`in_place`] | Spares the join where a lateral subquery reads no table |
//! | [`predicates`] | `EXISTS`, `IN`, `ANY` and `ALL` |
//!
//! A spatial condition thus ends up in a join, where it is indexed like any other. Only a value that
//! reads no outer row is left as a subquery, which DataFusion computes once.

mod attach;
mod domain;
mod flat;
mod in_place;
mod nearest;
mod operators;
mod predicates;
mod references;
mod single_value;
mod values;

use std::sync::Arc;

use craton_dialect::DialectPlanner;
use craton_functions::condition::as_nearest;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, not_impl_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Filter, Join, LogicalPlan, Operator};
use datafusion::optimizer::AnalyzerRule;

use self::attach::Outer;
use self::domain::{Unnester, varies_between_equal_rows};
use self::flat::is_fixed;
use self::predicates::SubqueryPredicate;
use self::references::{Renaming, as_outer, is_correlated, needs_join, subquery_of};
pub(crate) use self::single_value::single_value;
use crate::plans::{self, columns, conditions_of, contains};

#[derive(Debug)]
pub(crate) struct UnnestSubqueries;

impl AnalyzerRule for UnnestSubqueries {
    fn name(&self) -> &str {
        "unnest_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let is_nesting = |expr: &Expr| {
            subquery_of(expr).is_some() || matches!(expr, Expr::OuterReferenceColumn(..))
        };
        if !plan.exists(|node| Ok(any_expr(node, |expr| contains(expr, is_nesting))))? {
            return Ok(plan);
        }
        unnest(plan, &DialectPlanner::new(Arc::new(options.clone())))
    }
}

fn any_expr(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let step = node.apply_expressions(|expr| {
        Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    matches!(step, Ok(TreeNodeRecursion::Stop))
}

/// Unnests all the subqueries of a plan that is not correlated itself.
fn unnest(plan: LogicalPlan, dialect: &DialectPlanner) -> Result<LogicalPlan> {
    let on_the_way_down = |node: LogicalPlan| match node {
        LogicalPlan::Join(join)
            if is_correlated(&join.right) || conditions_of(&join).iter().any(needs_join) =>
        {
            let joined = unnest(dependent_join(&join, dialect)?, dialect)?;
            Ok(Transformed::new(joined, true, TreeNodeRecursion::Jump))
        }
        LogicalPlan::Subquery(subquery) => {
            let rows = unnest(Arc::unwrap_or_clone(subquery.subquery), dialect)?;
            Ok(Transformed::new(rows, true, TreeNodeRecursion::Jump))
        }
        other => Ok(Transformed::no(other)),
    };
    let on_the_way_up = |node: LogicalPlan| {
        if !any_expr(&node, |expr| contains(expr, |part| subquery_of(part).is_some())) {
            return Ok(Transformed::no(node));
        }
        let unnested = match node {
            LogicalPlan::Values(rows) => values::as_union(&rows)?,
            node if !any_expr(&node, needs_join) => return within_values(node, dialect),
            LogicalPlan::Filter(filter) => in_filter(filter, dialect)?,
            other => in_expressions(other, dialect)?,
        };
        unnest(unnested, dialect).map(Transformed::yes)
    };
    plan.transform_down_up(on_the_way_down, on_the_way_up).data()
}

/// Unnests what is inside those subqueries of `node` that are computed once.
fn within_values(node: LogicalPlan, dialect: &DialectPlanner) -> Result<Transformed<LogicalPlan>> {
    node.map_subqueries(|subquery| {
        let LogicalPlan::Subquery(mut subquery) = subquery else {
            return Ok(Transformed::no(subquery));
        };
        subquery.subquery = Arc::new(unnest(Arc::unwrap_or_clone(subquery.subquery), dialect)?);
        subquery.outer_ref_columns.clear();
        Ok(Transformed::yes(LogicalPlan::Subquery(subquery)))
    })
}

/// A lateral join, or one with a subquery in its condition.
fn dependent_join(join: &Join, dialect: &DialectPlanner) -> Result<LogicalPlan> {
    let conditions = conditions_of(join);
    let (left, right, join_type) = match join.join_type {
        JoinType::Full => {
            return not_impl_err!(
                "a subquery in the condition of a FULL JOIN\nhelp: make it a column of one side"
            );
        }
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
            (&join.right, &join.left, join.join_type.swap())
        }
        same => (&join.left, &join.right, same),
    };
    let left = unnest(LogicalPlan::clone(left), dialect)?;
    let mut right = LogicalPlan::clone(right);
    let mut afterwards = Vec::new();
    if join_type != JoinType::Inner {
        let conditions = conditions.into_iter().map(|condition| as_outer(condition, left.schema()));
        right = plans::filter(right, conditions.collect::<Result<Vec<_>>>()?)?;
    } else if is_correlated(&right) {
        afterwards = conditions;
    } else {
        return plans::filter(plans::product([left, right])?, conditions);
    }
    let own = columns(left.schema());
    if join_type == JoinType::Inner
        && let Some(applied) = in_place::apply(&left, &right)?
    {
        let values = [own, applied.outputs].concat();
        return plans::filter(plans::project_as(applied.plan, values, &join.schema)?, afterwards);
    }
    let attached = Unnester::over(left, dialect, |unnester, plan| {
        let outer = Outer { plan, columns: &Renaming::new() };
        let flat = unnester.start(&right)?;
        if matches!(join_type, JoinType::Inner | JoinType::Left) {
            return unnester.attach(outer, flat, join_type);
        }
        let flat = unnester.apply_last_step(flat)?;
        unnester.join(outer, flat, join_type)
    })?;
    let values = match join.join_type {
        JoinType::Inner | JoinType::Left => [own, attached.outputs].concat(),
        JoinType::Right => [attached.outputs, own].concat(),
        _ => own,
    };
    plans::filter(plans::project_as(attached.plan, values, &join.schema)?, afterwards)
}

fn in_filter(filter: Filter, dialect: &DialectPlanner) -> Result<LogicalPlan> {
    let conditions = split_conjunction(&filter.predicate).into_iter().cloned();
    let (nested, mut plain): (Vec<Expr>, Vec<Expr>) = conditions.partition(needs_join);
    let own = columns(filter.input.schema());
    let mut input = Arc::unwrap_or_clone(filter.input);
    // A subquery is evaluated only for the rows that pass the other conditions. `ST_KNN` is the
    // exception, since it chooses among all of a table's rows.
    if !nested.iter().any(|it| has_within(it, |part| as_nearest(part).is_some())) {
        input = plans::filter(input, std::mem::take(&mut plain))?;
    }
    let kept = Unnester::over(input, dialect, |unnester, mut rows| {
        for condition in &nested {
            rows = match SubqueryPredicate::of(condition)
                .filter(|it| !it.probe().is_some_and(is_fixed))
            {
                Some(predicate) => unnester.keep_where(rows, &predicate)?,
                None => {
                    let condition = unnester.replace(condition.clone(), &mut rows, true)?;
                    plans::filter(rows, [condition])?
                }
            };
        }
        Ok(rows)
    })?;
    plans::project(plans::filter(kept, plain)?, own)
}

/// Whether a subquery of `expr` has an expression that passes `test`.
fn has_within(expr: &Expr, test: fn(&Expr) -> bool) -> bool {
    let has_one = |node: &LogicalPlan| Ok(any_expr(node, |expr| contains(expr, test)));
    contains(expr, |part| {
        subquery_of(part).is_some_and(|it| it.subquery.exists(has_one).unwrap_or(false))
    })
}

/// Any other operator, whose subqueries become columns of its input.
fn in_expressions(node: LogicalPlan, dialect: &DialectPlanner) -> Result<LogicalPlan> {
    let ([input], false) = (&node.inputs()[..], matches!(node, LogicalPlan::Limit(_))) else {
        return not_impl_err!("a subquery in this clause");
    };
    let names = NamePreserver::new(&node);
    let rewritten = Unnester::over(LogicalPlan::clone(input), dialect, |unnester, mut rows| {
        let node = node.clone().map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(unnester.replace(expr, &mut rows, false)?)))
        })?;
        node.data.map_children(|_| Ok(Transformed::yes(rows.clone())))?.data.recompute_schema()
    })?;
    plans::with_columns_of(&node, rewritten)
}

impl Unnester<'_> {
    /// `expr` with columns in place of its subqueries, which are joined to `rows`. If `is_condition`,
    /// it may be false where it should be NULL.
    fn replace(&mut self, expr: Expr, rows: &mut LogicalPlan, is_condition: bool) -> Result<Expr> {
        if !needs_join(&expr) {
            return Ok(expr);
        }
        let is_connective =
            matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }));
        if let Expr::Case(case @ Case { expr: None, .. }) = expr {
            return self.replace_in_branches(case, rows);
        }
        let is_comparison = subquery_of(&expr).is_some();
        let expr = expr.map_children(|operand| {
            let operand = self.replace(operand, rows, is_condition && is_connective)?;
            if !(is_comparison && operand.is_volatile()) {
                return Ok(Transformed::yes(operand));
            }
            // It is drawn once for each outer row, and not for each pair.
            let (drawn, mut columns) = plans::extend(rows.clone(), [operand])?;
            *rows = drawn;
            Ok(Transformed::yes(columns.remove(0)))
        })?;
        let Some(subquery) = subquery_of(&expr.data) else { return Ok(expr.data) };
        let key = (expr.data.clone(), self.guards.clone(), is_condition);
        if let Some(value) = self.joined.get(&key) {
            return Ok(value.clone());
        }
        let value = match SubqueryPredicate::of(&expr.data) {
            Some(predicate) => self.truth(rows, &predicate, is_condition)?,
            None if matches!(expr.data, Expr::ScalarSubquery(_)) => {
                let flat = self.start(&subquery.subquery)?;
                let outer = Outer { plan: rows.clone(), columns: &Renaming::new() };
                let mut attached = self.value(outer, flat)?;
                *rows = attached.plan;
                attached.outputs.pop().unwrap_or_default()
            }
            None => return not_impl_err!("this operator before ALL"),
        };
        if !varies_between_equal_rows(&subquery.subquery)? {
            self.joined.insert(key, value.clone());
        }
        Ok(value)
    }

    /// Does as [`Self::replace`]. A subquery that could fail is evaluated only where its branch is taken.
    fn replace_in_branches(&mut self, mut case: Case, rows: &mut LogicalPlan) -> Result<Expr> {
        let outside = self.guards.len();
        let last = case.else_expr.iter_mut().map(|result| (None, result));
        let branches = case.when_then_expr.iter_mut().map(|(test, result)| (Some(test), result));
        let mut untaken = Vec::new();
        for (test, result) in branches.chain(last) {
            let guard =
                test.as_deref().filter(|test| !is_fixed(test)).map(|test| Expr::clone(test));
            if let Some(test) = test {
                **test = self.replace(std::mem::take(test), rows, true)?;
            }
            if has_within(result, plans::is_fallible) {
                self.guards.extend(untaken.iter().chain(&guard).cloned());
            }
            **result = self.replace(std::mem::take(result), rows, false)?;
            self.guards.truncate(outside);
            untaken.extend(guard.map(Expr::is_not_true));
        }
        Ok(Expr::Case(case))
    }
}
