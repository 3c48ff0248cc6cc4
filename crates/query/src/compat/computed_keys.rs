//! Computing the keys of a sort beforehand, where they are random, or expressions of expressions.
//!
//! To see whether rows are in order, DataFusion works out the range of each part of a key. That fails for
//! keys such as `abs(f(x))`, and it then rejects the plan that it has just sorted by them. For a
//! window it fails on any expression of a column that a join has made equal to another.
//!
//! It also computes a key anew at each step of a sort. So under `ORDER BY random() LIMIT`, some rows
//! must win several draws, and the sample is far from even.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::plans::{self, columns, named};

#[derive(Debug)]
pub(crate) struct ComputeKeysFirst;

impl OptimizerRule for ComputeKeysFirst {
    fn name(&self) -> &str {
        "compute_keys_first"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_sort = matches!(plan, LogicalPlan::Sort(_));
        let is_window = matches!(plan, LogicalPlan::Window(_));
        if !is_sort && !is_window && !matches!(plan, LogicalPlan::Aggregate(_)) {
            return Ok(Transformed::no(plan));
        }
        // Each key, with the alias that computes it and the column that it then is.
        let mut computed: Vec<(Expr, (Expr, Expr))> = Vec::new();
        let mut compute = |key: &mut Expr| {
            let bare = key.clone().unalias_nested().data;
            let is_plain = matches!(bare, Expr::Column(_) | Expr::Literal(..));
            if is_compound(&bare) || bare.is_volatile() || (is_window && !is_plain) {
                let known = computed.iter().position(|(known, _)| *known == bare);
                let position = known.unwrap_or(computed.len());
                computed.extend(known.is_none().then(|| (bare.clone(), named(bare))));
                *key = computed[position].1.1.clone();
            }
        };
        let names = NamePreserver::new(&plan);
        let rewritten = plan.clone().map_expressions(|mut expr| {
            if is_sort {
                compute(&mut expr);
                return Ok(Transformed::yes(expr));
            }
            let name = names.save(&expr);
            let expr = expr.transform_down(|mut call| {
                keys_of(&mut call).into_iter().for_each(&mut compute);
                Ok(Transformed::yes(call))
            })?;
            Ok(expr.update_data(|expr| name.restore(expr)))
        })?;
        if computed.is_empty() {
            return Ok(Transformed::no(plan));
        }
        let input = plan.inputs()[0];
        let all = columns(input.schema()).into_iter().chain(computed.into_iter().map(|it| it.1.0));
        let input = plans::project(input.clone(), all)?;
        let rewritten = rewritten.data.map_children(|_| Ok(Transformed::yes(input.clone())))?;
        plans::with_columns_of(&plan, rewritten.data.recompute_schema()?).map(Transformed::yes)
    }
}

/// What a call's rows are sorted by. With `DISTINCT`, those must stay the same as its arguments, so the
/// arguments count too.
fn keys_of(call: &mut Expr) -> Vec<&mut Expr> {
    let (others, order) = match call {
        Expr::WindowFunction(call) => {
            (&mut call.params.partition_by[..], &mut call.params.order_by)
        }
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            let has_tied_arguments = params.distinct && !params.order_by.is_empty();
            (if has_tied_arguments { &mut params.args[..] } else { &mut [] }, &mut params.order_by)
        }
        _ => return Vec::new(),
    };
    others.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)).collect()
}

fn is_compound(key: &Expr) -> bool {
    let step = key.apply_children(|operand| match operand {
        Expr::Column(_) | Expr::Literal(..) => Ok(TreeNodeRecursion::Continue),
        _ => Ok(TreeNodeRecursion::Stop),
    });
    matches!(step, Ok(TreeNodeRecursion::Stop))
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_rejects_its_own_sort() {
    let numbers = "SELECT row_number() OVER (ORDER BY abs(ascii(value::text))) AS n FROM range(3)";
    let answer =
        super::simplifier::plain_answer(&format!("(SELECT max(n) FROM ({numbers}))")).await;
    assert!(answer.is_err());
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_draws_an_uneven_sample() {
    // A fair sample has about 40 rows of each of these 50 batches.
    let sample = "SELECT value FROM range(409600) ORDER BY random() LIMIT 2000";
    let counts = format!("SELECT count(*) AS n FROM ({sample}) GROUP BY value / 8192");
    let is_uneven = format!("(SELECT min(n) < 15 OR count(*) < 50 FROM ({counts}))");
    assert_eq!(super::simplifier::plain_answer(&is_uneven).await.unwrap(), true.into());
}
