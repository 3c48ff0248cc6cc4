//! Refusing a comparison that takes a distance in degrees for one in metres.

use craton_functions::condition::{as_distance, check_compared_distance};
use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::AnalyzerRule;

/// Refuses `ST_Distance(a, b) < 500` on longitude and latitude, which would be true of any pair.
#[derive(Debug)]
pub(crate) struct GuardDegrees;

impl AnalyzerRule for GuardDegrees {
    fn name(&self) -> &str {
        "guard_degrees"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| {
            let schema = merge_schema(&node.inputs());
            node.apply_expressions(|expr| {
                expr.apply(|expr| {
                    if let Expr::BinaryExpr(BinaryExpr {
                        left,
                        op: Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq,
                        right,
                    }) = expr
                    {
                        check(left, right, &schema).and(check(right, left, &schema))?;
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(plan)
    }
}

fn check(distance: &Expr, bound: &Expr, schema: &DFSchema) -> Result<()> {
    let bound = match bound {
        Expr::Cast(cast) => &cast.expr,
        bound => bound,
    };
    let bound = bound.as_literal().and_then(|bound| bound.cast_to(&DataType::Float64).ok());
    let (Some(([a, b, ..], None)), Some(ScalarValue::Float64(Some(bound)))) =
        (as_distance(distance), bound)
    else {
        return Ok(());
    };
    let [a, b] = [a, b].map(|operand| {
        operand.get_type(schema).ok().as_ref().and_then(GeometryType::of).unwrap_or_default()
    });
    check_compared_distance(&a.unify(&b)?, bound)
}
