//! Computing once the window calls that have become equal, such as `sum(1 + 1)` and `sum(2)`.
//!
//! DataFusion would take them for a common expression, and move it to a projection, which cannot compute it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, Window};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::plans::{self, columns};

/// Must come just before the rule that finds common expressions.
#[derive(Debug)]
pub(crate) struct MergeEqualWindows;

impl OptimizerRule for MergeEqualWindows {
    fn name(&self) -> &str {
        "merge_equal_windows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Window(window) = &plan else { return Ok(Transformed::no(plan)) };
        let mut values = columns(&window.schema);
        let first = window.input.schema().fields().len();
        // Each distinct call, without its aliases, and its position among the calls.
        let mut kept: Vec<(Expr, usize)> = Vec::new();
        for (position, call) in window.window_expr.iter().enumerate() {
            let bare = call.clone().unalias_nested().data;
            match kept.iter().find(|(known, _)| *known == bare && !bare.is_volatile()) {
                Some((_, same)) => values[first + position] = values[first + same].clone(),
                None => kept.push((bare, position)),
            }
        }
        if kept.len() == window.window_expr.len() {
            return Ok(Transformed::no(plan));
        }
        let calls = kept.iter().map(|(_, position)| window.window_expr[*position].clone());
        let merged = Window::try_new(calls.collect(), Arc::clone(&window.input))?;
        plans::project_as(LogicalPlan::Window(merged), values, &window.schema).map(Transformed::yes)
    }
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_moves_a_window_call_to_a_projection() {
    assert!(super::simplifier::plain_answer("sum(1 + 1) OVER (), sum(2) OVER ()").await.is_err());
}
