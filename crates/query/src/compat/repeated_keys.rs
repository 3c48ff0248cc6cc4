//! Dropping a key that an aggregate's `ORDER BY` repeats.
//!
//! DataFusion drops it from the order, but still counts it in the aggregate's state, and then fails.
//!
//! Upstream: <https://github.com/apache/datafusion/issues/25398>.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// It runs after the rules that can make two keys alike.
#[derive(Debug)]
pub(crate) struct DropRepeatedKeys;

impl OptimizerRule for DropRepeatedKeys {
    fn name(&self) -> &str {
        "drop_repeated_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let schema = Arc::clone(aggregate.input.schema());
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = expr.transform_up(|part| drop_repeats(part, &schema))?;
            Ok(expr.update_data(|expr| name.restore(expr)))
        })
    }
}

fn drop_repeats(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let count = call.params.order_by.len();
    let mut seen = Vec::new();
    call.params.order_by.retain(|key| {
        let key = match key.expr.clone().unalias_nested().data {
            // A cast to the same type is gone from the physical plan.
            Expr::Cast(Cast { expr, field })
                if expr.get_type(schema).is_ok_and(|own| own == *field.data_type()) =>
            {
                *expr
            }
            other => other,
        };
        let is_new = !seen.contains(&key);
        seen.push(key);
        is_new
    });
    let has_changed = call.params.order_by.len() < count;
    Ok(Transformed::new_transformed(expr, has_changed))
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_fails_on_a_repeated_key() {
    let sql = "(SELECT max(s) FROM (SELECT string_agg(value::text, ',' ORDER BY value, value) AS s
                                    FROM range(20000) GROUP BY value % 3))";
    assert!(super::simplifier::plain_answer(sql).await.is_err());
}
