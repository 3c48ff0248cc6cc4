//! Keeping the lists of two `IN`s from being merged where that changes the answer.
//!
//! DataFusion treats the lists in `x IN (...) AND x IN (...)` as sets of distinct values, although a
//! column may equal another and NULL equals nothing. Where no value is left it gives `false` or `true`,
//! although `x` may be NULL.
//!
//! Upstream, for the latter: <https://github.com/apache/datafusion/pull/24258>.

use craton_dialect::balanced::balanced;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit, when};

pub(super) fn keep_apart(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        Expr::InList(test) if !test.list.iter().all(is_known) && !test.expr.is_volatile() => {
            Ok(Transformed::yes(split(test)))
        }
        Expr::BinaryExpr(BinaryExpr { ref left, op: op @ (Operator::And | Operator::Or), ref right })
            // `x = 1 OR x = 2` is merged rightly.
            if let Some((value, is_negated)) = tested(left)
                && (op == Operator::And || is_negated)
                && tested(right).is_some_and(|(other, _)| other == value)
                && !value.is_volatile()
                && value.nullable(schema).unwrap_or(true) =>
        {
            let is_present = value.clone().is_not_null();
            Ok(Transformed::yes(when(is_present, expr).end()?))
        }
        _ => Ok(Transformed::no(expr)),
    }
}

/// Whether a member of a list is a constant other than the literal NULL.
fn is_known(member: &Expr) -> bool {
    match member {
        Expr::Cast(cast) => is_known(&cast.expr),
        Expr::Literal(value, _) => !value.is_null(),
        // DataFusion makes `x IN (subquery)` of a list that has only this, after subqueries are unnested.
        Expr::ScalarSubquery(_) => false,
        other => !other.any_column_refs() && !other.contains_outer(),
    }
}

/// Leaves only known constants in the list, and compares the others one by one.
fn split(test: InList) -> Expr {
    let (known, others): (Vec<_>, Vec<_>) = test.list.into_iter().partition(is_known);
    let listed =
        if known.is_empty() { lit(false) } else { test.expr.clone().in_list(known, false) };
    let equalities = others.into_iter().map(|other| Expr::clone(&test.expr).eq(other));
    let any =
        balanced([listed].into_iter().chain(equalities).collect(), &Expr::or).unwrap_or_default();
    if test.negated { !any } else { any }
}

/// The value that a condition looks for in a list, once it is simplified, and whether it is negated.
fn tested(condition: &Expr) -> Option<(&Expr, bool)> {
    match condition {
        Expr::InList(test) => Some((&test.expr, test.negated)),
        Expr::Not(inner) => tested(inner).map(|(value, is_negated)| (value, !is_negated)),
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, right, .. }) => match &**right {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_known(right) => {
                Some((left, false))
            }
            other => tested(other),
        },
        _ => None,
    }
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_merges_lists_wrongly() {
    use super::simplifier::plain_answer;
    // PostgreSQL gives true, and then 2.
    let of_columns = plain_answer("x IN (y, 5) AND x IN (0, 6)").await;
    assert_eq!(of_columns.unwrap(), false.into());
    let of_null = plain_answer("count(x IN (2, 3) AND x IN (4, 5))").await;
    assert_eq!(of_null.unwrap(), 3_i64.into());
}
