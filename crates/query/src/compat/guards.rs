//! Letting one condition guard another, as in `WHERE n <> 0 AND total / n > 1`.
//!
//! DataFusion merges a subquery's `WHERE` with the conditions above it, reorders them, and evaluates each
//! on a whole batch. So an expression can fail on a row that another condition was written to keep from it.
//!
//! Conditions still run that way, which is fastest. Only if that fails are they evaluated again, one at a
//! time and on the rows that are still undecided, and the error stands only if no order avoids it.
//!
//! Upstream: <https://github.com/apache/datafusion/issues/8927>.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::kernels::boolean::{and_kleene, or_kleene};
use datafusion::arrow::compute::{filter_record_batch, prep_null_mask_filter};
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_common::utils::scatter;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder,
};
use datafusion::physical_plan::projection::ProjectionExec;

use crate::plans::{contains, is_fallible};

type Plan = Arc<dyn ExecutionPlan>;

/// An `AND` or an `OR` whose terms guard each other.
#[derive(Debug, Eq)]
pub struct Guarded {
    terms: PhysicalExprRef,
    /// Whether only true counts, so that a NULL term decides an `AND` too.
    is_condition: bool,
}

impl Guarded {
    /// `terms`, guarded. If `is_condition`, it may be false where it should be NULL.
    pub fn around(terms: PhysicalExprRef, is_condition: bool) -> PhysicalExprRef {
        Arc::new(Self { terms, is_condition })
    }

    /// Whether it may be false where it should be NULL.
    pub fn is_condition(&self) -> bool {
        self.is_condition
    }
}

/// Evaluates `expr`, whose terms guard each other if it is an `AND` or an `OR`.
pub(crate) fn evaluate(
    expr: &PhysicalExprRef,
    batch: &RecordBatch,
    is_condition: bool,
) -> Result<ColumnarValue> {
    expr.evaluate(batch).or_else(|error| match connective(expr) {
        Some(operator) => term_by_term(expr, operator, batch, is_condition),
        None => match tested_for_truth(expr) {
            Some(condition) if is_condition => evaluate(condition, batch, true),
            _ => Err(error),
        },
    })
}

/// The operand of `IS TRUE`.
fn tested_for_truth(expr: &PhysicalExprRef) -> Option<&PhysicalExprRef> {
    let test = expr.downcast_ref::<BinaryExpr>()?;
    let is_true = test.right().downcast_ref::<Literal>()?.value() == &true.into();
    (is_true && *test.op() == Operator::IsNotDistinctFrom).then(|| test.left())
}

fn connective(expr: &PhysicalExprRef) -> Option<Operator> {
    let operator = *expr.downcast_ref::<BinaryExpr>()?.op();
    matches!(operator, Operator::And | Operator::Or).then_some(operator)
}

fn terms_of(expr: &PhysicalExprRef, operator: Operator) -> Vec<&PhysicalExprRef> {
    let mut terms = Vec::new();
    let mut unsplit = vec![expr];
    while let Some(next) = unsplit.pop() {
        if connective(next) == Some(operator) {
            unsplit.extend(next.children().into_iter().rev());
        } else {
            terms.push(next);
        }
    }
    terms
}

fn term_by_term(
    expr: &PhysicalExprRef,
    operator: Operator,
    batch: &RecordBatch,
    is_condition: bool,
) -> Result<ColumnarValue> {
    let is_and = operator == Operator::And;
    let mut result = BooleanArray::from(vec![is_and; batch.num_rows()]);
    let mut pending = terms_of(expr, operator);
    while !pending.is_empty() {
        let undecided: BooleanArray = result.iter().map(|it| Some(it != Some(!is_and))).collect();
        let rows = filter_record_batch(batch, &undecided)?;
        if rows.num_rows() == 0 {
            break;
        }
        let mut outcomes = pending.iter().map(|term| evaluate(term, &rows, is_condition));
        let (position, values) = match outcomes.next() {
            Some(Err(error)) => (1..)
                .zip(outcomes)
                .find_map(|(position, it)| Some((position, it.ok()?)))
                .ok_or(error)?,
            Some(Ok(values)) => (0, values),
            None => break,
        };
        pending.remove(position);
        let values = scatter(&undecided, &values.into_array(rows.num_rows())?)?;
        let mut values = values.as_boolean().clone();
        if is_condition && values.iter().any(|value| value.is_none()) {
            values = prep_null_mask_filter(&values);
        }
        result = if is_and { and_kleene(&result, &values)? } else { or_kleene(&result, &values)? };
    }
    Ok(ColumnarValue::Array(Arc::new(result)))
}

impl PartialEq for Guarded {
    fn eq(&self, other: &Self) -> bool {
        self.terms.eq(&other.terms) && self.is_condition == other.is_condition
    }
}

impl std::hash::Hash for Guarded {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.terms.hash(state);
    }
}

impl fmt::Display for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.terms.fmt(f)
    }
}

impl PhysicalExpr for Guarded {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.terms.return_field(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        evaluate(&self.terms, batch, self.is_condition)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.terms]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Self::around(children.swap_remove(0), self.is_condition))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.terms.fmt_sql(f)
    }
}

/// Makes a [`Guarded`] of each `AND` and `OR` that could fail. It hides their terms, so it runs last.
#[derive(Debug)]
pub(crate) struct GuardConditions;

impl PhysicalOptimizerRule for GuardConditions {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        // An operator above may rely on a constant that a hidden equality proved. The plan then
        // stays unguarded.
        Ok(Arc::clone(&plan).transform_up(guard_operator).data().unwrap_or(plan))
    }

    fn name(&self) -> &str {
        "guard_conditions"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn guard_operator(plan: Plan) -> Result<Transformed<Plan>> {
    let guarded: Plan = if let Some(filter) = plan.downcast_ref::<FilterExec>()
        && let Some(guarded) = guard(filter.predicate(), true)?
    {
        // Equalities that cannot fail are also kept outside the guard, since operators above rely
        // on what they prove.
        let safe = terms_of(filter.predicate(), Operator::And).into_iter();
        let proofs = safe.filter(|term| is_equality(term) && !can_fail(term)).cloned();
        let predicate = datafusion::physical_expr::conjunction(proofs.chain([guarded]));
        Arc::new(FilterExecBuilder::from(filter).with_predicate(predicate).build()?)
    } else if let Some(join) = with_join_condition(&plan, |condition| guard(condition, true))? {
        join
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let mut columns = projection.expr().to_vec();
        let mut has_changed = false;
        for column in &mut columns {
            if let Some(guarded) = guard(&column.expr, false)? {
                column.expr = guarded;
                has_changed = true;
            }
        }
        if !has_changed {
            return Ok(Transformed::no(plan));
        }
        Arc::new(ProjectionExec::try_new(columns, Arc::clone(projection.input()))?)
    } else {
        return Ok(Transformed::no(plan));
    };
    Ok(Transformed::yes(guarded))
}

/// If `plan` is one of DataFusion's joins and `change` replaces its condition: the join with the new one.
pub(crate) fn with_join_condition(
    plan: &Plan,
    change: impl Fn(&PhysicalExprRef) -> Result<Option<PhysicalExprRef>>,
) -> Result<Option<Plan>> {
    let changed = |filter: Option<&JoinFilter>| -> Result<Option<JoinFilter>> {
        let Some(filter) = filter else { return Ok(None) };
        let with = |expr| {
            JoinFilter::new(expr, filter.column_indices().to_vec(), Arc::clone(filter.schema()))
        };
        Ok(change(filter.expression())?.map(with))
    };
    if let Some(join) = plan.downcast_ref::<HashJoinExec>()
        && let Some(filter) = changed(join.filter())?
    {
        return join.builder().with_filter(Some(filter)).build_exec().map(Some);
    }
    if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>()
        && let Some(filter) = changed(join.filter())?
    {
        let join = NestedLoopJoinExecBuilder::from(join).with_filter(Some(filter)).build()?;
        return Ok(Some(Arc::new(join)));
    }
    Ok(None)
}

/// `expr` with its outermost connectives guarded, if it has any that could fail.
fn guard(expr: &PhysicalExprRef, is_condition: bool) -> Result<Option<PhysicalExprRef>> {
    let guarded = Arc::clone(expr).transform_down(|part| {
        if connective(&part).is_none() {
            return Ok(Transformed::no(part));
        }
        let is_changed = can_fail(&part);
        let is_condition = is_condition && Arc::ptr_eq(&part, expr);
        let part = if is_changed { Guarded::around(part, is_condition) } else { part };
        Ok(Transformed::new(part, is_changed, TreeNodeRecursion::Jump))
    })?;
    Ok(guarded.transformed.then_some(guarded.data))
}

fn is_equality(expr: &PhysicalExprRef) -> bool {
    expr.downcast_ref::<BinaryExpr>().is_some_and(|it| *it.op() == Operator::Eq)
}

fn can_fail(expr: &PhysicalExprRef) -> bool {
    let is_fallible = |part: &PhysicalExprRef| {
        let operator = part.downcast_ref::<BinaryExpr>().map(BinaryExpr::op);
        let divides = matches!(operator, Some(Operator::Divide | Operator::Modulo));
        Ok(divides || part.is::<CastExpr>() || part.is::<ScalarFunctionExpr>())
    };
    expr.exists(is_fallible).unwrap_or(true)
}

/// Keeps an expression that could fail from being computed before the filter that guards it.
///
/// DataFusion computes beforehand whatever occurs both in a filter's first term and in another. So a
/// term that has no part in such an expression is put first.
#[derive(Debug)]
pub(crate) struct PutGuardFirst;

impl OptimizerRule for PutGuardFirst {
    fn name(&self) -> &str {
        "put_guard_first"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(filter) = &mut plan else { return Ok(Transformed::no(plan)) };
        let mut terms = split_conjunction(&filter.predicate);
        let has_repeated = |term: &&Expr| {
            contains(term, |part| {
                let mut count = 0;
                let _ = is_fallible(part).then(|| {
                    filter.predicate.apply(|other| {
                        count += usize::from(other == part);
                        Ok(TreeNodeRecursion::Continue)
                    })
                });
                count > 1
            })
        };
        let Some(guard @ 1..) = terms.iter().position(|term| !has_repeated(term)) else {
            return Ok(Transformed::no(plan));
        };
        terms[..=guard].rotate_right(1);
        filter.predicate = conjunction(terms.into_iter().cloned()).unwrap_or_default();
        Ok(Transformed::yes(plan))
    }
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_evaluates_a_guarded_term() {
    let answer = super::simplifier::plain_answer("x <> 0 AND 2 / x > 1").await;
    assert!(answer.unwrap_err().to_string().contains("Divide by zero"));
}
