//! `EXISTS`, `IN`, `ANY` and `ALL`, with three-valued logic.
//!
//! Each is, or negates, the question whether a subquery has a row for which a comparison is true. If
//! it has none, the answer is NULL where it has one for which the comparison is NULL.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, JoinType, Result, ScalarValue, Spans, not_impl_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery,
    binary_expr, lit, when,
};

use super::attach::Outer;
use super::domain::Unnester;
use super::flat::{FlatSubquery, bounds, joined_schema};
use super::references::{Renaming, as_outer, is_correlated};
use crate::plans::{self, all_named, columns};
use crate::shared::Shared;

/// An `EXISTS`, `IN`, `ANY` or `ALL` predicate.
pub(super) struct SubqueryPredicate<'a> {
    subquery: &'a LogicalPlan,
    /// The outer row's value, and how it is compared with the subquery's. `EXISTS` has none.
    comparison: Option<(&'a Expr, Operator)>,
    is_negated: bool,
}

/// A test that is true or false, and never NULL.
enum TwoValuedTest {
    HasRow(Box<FlatSubquery>),
    Holds(Box<Expr>),
}

impl<'a> SubqueryPredicate<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let (subquery, comparison, is_negated) = match expr {
            Expr::Not(inner) => {
                return Self::of(inner).map(|it| Self { is_negated: !it.is_negated, ..it });
            }
            Expr::Exists(Exists { subquery, negated }) => (subquery, None, *negated),
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (subquery, Some((&**expr, Operator::Eq)), *negated)
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                match quantifier {
                    SetQuantifier::Any => (subquery, Some((&**expr, *op)), false),
                    SetQuantifier::All => (subquery, Some((&**expr, op.negate()?)), true),
                }
            }
            _ => return None,
        };
        Some(Self { subquery: &subquery.subquery, comparison, is_negated })
    }

    /// The outer row's value that it compares.
    pub fn probe(&self) -> Option<&Expr> {
        self.comparison.map(|(probe, _)| probe)
    }
}

impl Unnester<'_> {
    /// The rows of `outer` for which `predicate` is true.
    pub fn keep_where(
        &mut self,
        mut outer: LogicalPlan,
        predicate: &SubqueryPredicate<'_>,
    ) -> Result<LogicalPlan> {
        let join_type = if predicate.is_negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
        for test in self.tests(outer.schema(), predicate, predicate.is_negated)? {
            outer = match test {
                TwoValuedTest::HasRow(flat) => {
                    self.join(Outer { plan: outer, columns: &Renaming::new() }, *flat, join_type)?
                        .plan
                }
                TwoValuedTest::Holds(test) if predicate.is_negated => {
                    plans::filter(outer, [!*test])?
                }
                TwoValuedTest::Holds(test) => plans::filter(outer, [*test])?,
            };
        }
        Ok(outer)
    }

    /// The value of `predicate`, for which columns are added to `outer`. If `is_condition`, false may
    /// stand for NULL.
    pub fn truth(
        &mut self,
        outer: &mut LogicalPlan,
        predicate: &SubqueryPredicate<'_>,
        is_condition: bool,
    ) -> Result<Expr> {
        let mut answers = Vec::new();
        for test in self.tests(outer.schema(), predicate, predicate.is_negated || !is_condition)? {
            answers.push(match test {
                TwoValuedTest::HasRow(flat) => {
                    let rows = Outer { plan: outer.clone(), columns: &Renaming::new() };
                    let mut attached = self.join(rows, *flat, JoinType::LeftMark)?;
                    *outer = attached.plan;
                    attached.outputs.remove(0)
                }
                TwoValuedTest::Holds(test) => *test,
            });
        }
        let unknown = answers.split_off(1).pop().map(|it| it.and(lit(ScalarValue::Boolean(None))));
        let truth = disjunction(answers.into_iter().chain(unknown)).unwrap_or_default();
        Ok(if predicate.is_negated { !truth } else { truth })
    }

    /// Whether a comparison is true and then, if `needs_unknown` and one could be, whether one is NULL.
    fn tests(
        &mut self,
        outer: &DFSchema,
        predicate: &SubqueryPredicate<'_>,
        needs_unknown: bool,
    ) -> Result<Vec<TwoValuedTest>> {
        let Some((probe, operator)) = predicate.comparison else {
            return Ok(vec![self.exists(predicate.subquery)?]);
        };
        let (probes, mut subquery) = unpack_rows(probe, predicate.subquery)?;
        let is_constant = !is_correlated(&subquery);
        if is_constant {
            // It may be read twice, and to keep one column costs less than a second join.
            let is_costly = subquery.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
            subquery = Shared::around(subquery, is_costly && needs_unknown);
        }
        let flat = self.start(&subquery)?;
        let flat = self.apply_last_step(flat)?;
        let flat = self.linked(flat)?;
        let schema = joined_schema(&flat.inputs.iter().collect::<Vec<_>>())?;
        let mut comparisons = Vec::new();
        for (probe, value) in probes.iter().zip(&flat.outputs) {
            let comparison = binary_expr(as_outer(probe.clone(), outer)?, operator, value.clone());
            comparisons.push(self.dialect.plan_expr(comparison, &schema)?);
        }
        let comparison = match operator {
            Operator::NotEq => disjunction(comparisons),
            _ if operator == Operator::Eq || comparisons.len() == 1 => conjunction(comparisons),
            _ => return not_impl_err!("rows compared by {operator} with a subquery"),
        };
        let comparison = comparison.unwrap_or_default();
        let has_row = |condition: Expr| {
            let mut flat = flat.clone();
            flat.conditions.push(condition);
            TwoValuedTest::HasRow(Box::new(flat))
        };

        // A few aggregates of a constant subquery spare the comparison of every pair.
        let only_probe = match &probes[..] {
            [only] if is_constant => Some(only),
            _ => None,
        };
        let by_extremes = only_probe.map(|it| self.by_extremes(it, operator, &subquery, outer));
        let mut tests =
            vec![by_extremes.transpose()?.flatten().unwrap_or(has_row(comparison.clone()))];
        if needs_unknown {
            tests.push(match only_probe {
                Some(probe) => meets_null(probe, subquery)?,
                None => has_row(comparison.is_null()),
            });
        }
        Ok(tests)
    }

    fn exists(&mut self, mut subquery: &LogicalPlan) -> Result<TwoValuedTest> {
        // None of these changes whether there is a row.
        loop {
            subquery = match subquery {
                LogicalPlan::Limit(limit) if matches!(bounds(limit), Ok((0, None | Some(1..)))) => {
                    &limit.input
                }
                LogicalPlan::Projection(_)
                | LogicalPlan::SubqueryAlias(_)
                | LogicalPlan::Sort(_)
                | LogicalPlan::Distinct(Distinct::All(_)) => subquery.inputs()[0],
                _ => break,
            };
        }
        if !is_correlated(subquery) {
            let first = LogicalPlanBuilder::from(subquery.clone()).limit(0, Some(1))?.build()?;
            return Ok(TwoValuedTest::Holds(Box::new(scalar(first, count(lit(1)))?.gt(lit(0i64)))));
        }
        let flat = self.start(subquery)?;
        Ok(TwoValuedTest::HasRow(Box::new(FlatSubquery {
            outputs: Vec::new(),
            ..self.apply_last_step(flat)?
        })))
    }

    /// An inequality with any value of a constant subquery, by the least and the greatest of them.
    fn by_extremes(
        &self,
        probe: &Expr,
        operator: Operator,
        subquery: &LogicalPlan,
        outer: &DFSchema,
    ) -> Result<Option<TwoValuedTest>> {
        let value = columns(subquery.schema()).remove(0);
        let types = [probe.get_type(outer)?, value.get_type(subquery.schema())?];
        let are_ordered_alike = types.iter().all(|it| it.is_numeric())
            || types.iter().all(|it| it.is_string())
            || (types[0] == types[1] && types[0].is_temporal());
        let extremes: &[fn(Expr) -> Expr] = match operator {
            _ if !are_ordered_alike => return Ok(None),
            Operator::Gt | Operator::GtEq => &[min],
            Operator::Lt | Operator::LtEq => &[max],
            Operator::NotEq => &[min, max],
            _ => return Ok(None),
        };
        let mut comparisons = Vec::new();
        for extreme in extremes {
            let call = self.dialect.plan_expr(extreme(value.clone()), subquery.schema())?;
            if !matches!(call, Expr::AggregateFunction(_)) {
                return Ok(None);
            }
            let comparison = binary_expr(probe.clone(), operator, scalar(subquery.clone(), call)?);
            comparisons.push(self.dialect.plan_expr(comparison, outer)?);
        }
        Ok(disjunction(comparisons).map(|any| TwoValuedTest::Holds(Box::new(any.is_true()))))
    }
}

/// Whether the comparison of `probe` with some value of a constant subquery is NULL.
fn meets_null(probe: &Expr, subquery: LogicalPlan) -> Result<TwoValuedTest> {
    // The subquery scores 0 without rows, 2 with a NULL, and otherwise 1.
    let score = |value: Expr, base: i64| when(value.is_null(), lit(base + 1)).otherwise(lit(base));
    let highest = max(score(columns(subquery.schema()).remove(0), 1)?);
    let highest = coalesce(vec![scalar(subquery, highest)?, lit(0i64)]);
    Ok(TwoValuedTest::Holds(Box::new((highest + score(probe.clone(), 0)?).gt_eq(lit(2i64)))))
}

/// One aggregate of all `rows`, as a value that is computed once.
fn scalar(rows: LogicalPlan, aggregate: Expr) -> Result<Expr> {
    let subquery = Arc::new(plans::aggregate(rows, Vec::new(), all_named([aggregate]).0)?);
    Ok(Expr::ScalarSubquery(Subquery {
        subquery,
        outer_ref_columns: Vec::new(),
        spans: Spans::new(),
    }))
}

/// The values to compare, and a subquery with a column for each. The SQL planner allows only one, so
/// `(a, b) IN (...)` comes as two structs.
fn unpack_rows(probe: &Expr, subquery: &LogicalPlan) -> Result<(Vec<Expr>, LogicalPlan)> {
    let members = |expr: &Expr| match expr.clone().unalias() {
        Expr::ScalarFunction(call) if call.name() == "struct" => Some(call.args),
        _ => None,
    };
    if let LogicalPlan::Projection(projection) = subquery
        && let Some(probes) = members(probe)
        && let Some(values) = projection.expr.first().and_then(members)
        && probes.len() == values.len()
    {
        let input = LogicalPlan::clone(&projection.input);
        return Ok((probes, plans::project(input, all_named(values).0)?));
    }
    Ok((vec![probe.clone()], subquery.clone()))
}
