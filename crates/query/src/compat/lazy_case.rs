//! Keeping a boolean `CASE` from evaluating the branches that it does not take.
//!
//! DataFusion simplifies `CASE WHEN d <> 0 THEN n / d > 1 END` to `AND` and `OR`, which evaluate
//! both sides for every row. It leaves `CASE true WHEN ...` alone, so that is what it is given.
//!
//! Upstream: <https://github.com/apache/datafusion/pull/25143>.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, lit, when};

use crate::plans::{contains, is_fallible};

pub(super) fn keep_lazy(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_boolean = |expr: &Expr| matches!(expr.get_type(schema), Ok(DataType::Boolean));
    // `coalesce` would be simplified to such a `CASE`.
    if let Expr::ScalarFunction(call) = &expr
        && let ("coalesce", [first, middle @ .., last]) = (call.name(), &call.args[..])
        && is_boolean(first)
        && call.args[1..].iter().any(can_fail)
    {
        let mut case = when(first.clone().is_not_null(), first.clone());
        for value in middle {
            case = case.when(value.clone().is_not_null(), value.clone());
        }
        expr = case.otherwise(last.clone())?;
    }
    let is_changed = match &mut expr {
        Expr::Case(case) if is_boolean(&case.when_then_expr[0].1) => pin(case),
        // A comparison with a constant is moved into the branches, which makes them boolean.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, right }) => {
            match (&mut **left, &mut **right) {
                (Expr::Case(case), _) | (_, Expr::Case(case)) => pin(case),
                _ => false,
            }
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, is_changed))
}

fn pin(case: &mut Case) -> bool {
    let branches = case.when_then_expr.iter().flat_map(|(test, result)| [test, result]);
    // Each branch of the simplified form repeats the tests of all those before it.
    let is_long = case.when_then_expr.len() > 16;
    let is_needed = case.expr.is_none()
        && (is_long || branches.skip(1).chain(&case.else_expr).any(|part| can_fail(part)));
    if is_needed {
        case.expr = Some(Box::new(lit(true)));
    }
    is_needed
}

fn can_fail(expr: &Expr) -> bool {
    contains(expr, is_fallible)
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_evaluates_every_branch() {
    let answer =
        super::simplifier::plain_answer("CASE WHEN x > 0 THEN 2 / x > 1 ELSE false END").await;
    assert!(answer.unwrap_err().to_string().contains("Divide by zero"));
}
