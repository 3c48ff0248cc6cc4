//! Turning `1 = x` round to `x = 1`, before the conditions on one column are merged.
//!
//! DataFusion takes `1 = x AND x = 1` for a contradiction, and of `x >= 1 AND 1 < x` it keeps the weaker.
//! It turns such comparisons round itself, but not once a function of constants has become the literal.
//! No upstream issue is known.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};

/// Swaps the operands of such comparisons in the filters at the top of `plan`.
pub(super) fn put_columns_first(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Filter(_)) {
        return Ok(Transformed::no(plan));
    }
    plan.map_expressions(|condition| condition.transform_down(in_conjunction))?
        .transform_data(|filter| filter.map_children(put_columns_first))
}

fn in_conjunction(condition: Expr) -> Result<Transformed<Expr>> {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq};
    Ok(match condition {
        Expr::BinaryExpr(BinaryExpr { op: And, .. }) | Expr::Alias(_) => Transformed::no(condition),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Gt | GtEq | Lt | LtEq), right })
            if matches!((&*left, &*right), (Expr::Literal(..), Expr::Column(_))) =>
        {
            Transformed::yes(binary_expr(*right, op.swap().unwrap_or(op), *left))
        }
        other => Transformed::new(other, false, TreeNodeRecursion::Jump),
    })
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_takes_a_turned_equality_for_another() {
    let count = "(SELECT count(*) FROM range(3) WHERE abs(1) = value AND value = 1)";
    assert_eq!(super::simplifier::plain_answer(count).await.unwrap(), 0i64.into());
}
