//! Sorting the NULL members of arrays and rows as the greatest values, as PostgreSQL does.
//!
//! Arrow applies `NULLS FIRST` and `NULLS LAST` to the members too. So where a key does not put NULL
//! with the greatest values, it becomes two: whether the whole value is NULL, and then the value.

use craton_types::GeometryType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, SortExpr};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// It must come after the rule that makes `DISTINCT ON` an aggregate.
#[derive(Debug)]
pub(crate) struct SortNullMembersLast;

impl OptimizerRule for SortNullMembersLast {
    fn name(&self) -> &str {
        "sort_null_members_last"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let schema = match &mut plan {
            LogicalPlan::Sort(sort) => {
                let has_changed = split(&mut sort.expr, sort.input.schema());
                return Ok(Transformed::new_transformed(plan, has_changed));
            }
            LogicalPlan::Window(window) => window.input.schema().clone(),
            LogicalPlan::Aggregate(aggregate) => aggregate.input.schema().clone(),
            _ => return Ok(Transformed::no(plan)),
        };
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = expr.transform_down(|mut call| {
                let has_changed = match &mut call {
                    Expr::WindowFunction(call) => split(&mut call.params.order_by, &schema),
                    // With `DISTINCT`, the keys must stay the same as the arguments.
                    Expr::AggregateFunction(call) if !call.params.distinct => {
                        split(&mut call.params.order_by, &schema)
                    }
                    _ => false,
                };
                Ok(Transformed::new_transformed(call, has_changed))
            })?;
            Ok(expr.update_data(|expr| name.restore(expr)))
        })
    }
}

/// Makes two of each key that needs it, and says whether any did.
fn split(keys: &mut Vec<SortExpr>, schema: &DFSchema) -> bool {
    let count = keys.len();
    for key in std::mem::take(keys) {
        let has_members = || {
            key.expr
                .get_type(schema)
                .is_ok_and(|it| it.is_nested() && GeometryType::of(&it).is_none())
        };
        if key.asc == key.nulls_first && has_members() {
            keys.push(key.expr.clone().unalias().is_null().sort(!key.nulls_first, false));
            keys.push(SortExpr { nulls_first: !key.asc, ..key });
        } else {
            keys.push(key);
        }
    }
    keys.len() > count
}
