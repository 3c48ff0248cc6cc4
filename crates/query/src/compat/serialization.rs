//! What DataFusion silently leaves out of a physical plan that it serializes.
//!
//! - A window function loses its `FILTER`, its `IGNORE NULLS`, and the fact that the optimizer has
//!   reversed it to share another's sort.
//! - A series such as `range(9)` loses its projection.
//!
//! Upstream, the window functions were mended for logical plans only:
//! <https://github.com/apache/datafusion/issues/17417>.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunctionParams};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::windows::WindowExpr;

use crate::windows::{window_aggregate, window_calls};

type Plan = Arc<dyn ExecutionPlan>;

/// The window calls of a logical plan, by the names of their output columns.
///
/// A physical window function keeps private all that serialization would lose, so it is judged by
/// the logical call that it was planned from. One whose call cannot be found is taken to be unsafe.
#[derive(Debug)]
pub struct LogicalWindowCalls(HashMap<String, Vec<WindowFunctionParams>>);

impl LogicalWindowCalls {
    /// Collects the calls of a plan that [`prepare_for_execution`](crate::prepare_for_execution) gave.
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut calls: HashMap<String, Vec<_>> = HashMap::new();
        plan.apply_with_subqueries(|node| {
            let LogicalPlan::Window(window) = node else { return Ok(TreeNodeRecursion::Continue) };
            for named in &window.window_expr {
                if let Expr::WindowFunction(call) = named.clone().unalias_nested().data {
                    calls.entry(named.qualified_name().1).or_default().push(call.params);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self(calls))
    }

    /// Whether every window function in `plan` would mean the same after serialization.
    pub fn are_serializable_in(&self, plan: &Plan) -> Result<bool> {
        let has_lossy_call = |node: &Plan| {
            Ok(window_calls(node).iter().any(|call| !self.is_serializable(call.as_ref())))
        };
        Ok(!plan.exists(has_lossy_call)?)
    }

    /// Whether `physical` has a `FILTER`, or cannot be shown to have none.
    pub(crate) fn may_have_filter(&self, physical: &dyn WindowExpr) -> bool {
        self.0.get(physical.name()).is_none_or(|calls| calls.iter().any(|it| it.filter.is_some()))
    }

    fn is_serializable(&self, physical: &dyn WindowExpr) -> bool {
        let loses_nothing = |logical: &WindowFunctionParams| {
            logical.filter.is_none()
                && logical.null_treatment != Some(NullTreatment::IgnoreNulls)
                && !is_reversed(physical, logical)
        };
        self.0.get(physical.name()).is_some_and(|calls| calls.iter().all(loses_nothing))
    }
}

/// Whether `physical` has been reversed in a way that its order and frame do not fully describe.
fn is_reversed(physical: &dyn WindowExpr, logical: &WindowFunctionParams) -> bool {
    if let Some(aggregate) = window_aggregate(physical) {
        return aggregate.is_reversed();
    }
    let planned = physical.order_by().iter().map(|key| !key.options.descending);
    !planned.eq(logical.order_by.iter().map(|key| key.asc))
}

/// A series such as `range(9)` of which no column is read, as the whole series under a projection.
/// The series' own projection would be lost.
pub fn bare_series(plan: &Plan) -> Result<Option<Plan>> {
    let series = plan.downcast_ref::<LazyMemoryExec>();
    let Some([generator]) = series.map(|series| &series.generators()[..]) else { return Ok(None) };
    if !plan.schema().fields().is_empty() {
        return Ok(None);
    }
    let spare = generator.read().reset_state();
    let Some(first) = spare.write().generate_next_batch()? else { return Ok(None) };
    let whole = LazyMemoryExec::try_new(first.schema(), vec![Arc::clone(generator)])?;
    Ok(Some(Arc::new(ProjectionExec::try_new(Vec::<ProjectionExpr>::new(), Arc::new(whole))?)))
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::collect;
    use datafusion::prelude::SessionContext;
    use datafusion_proto::bytes::{physical_plan_from_bytes, physical_plan_to_bytes};

    use super::LogicalWindowCalls;

    async fn is_judged_serializable(calls: &str) -> bool {
        let sql = format!("SELECT {calls} FROM (VALUES (2), (NULL), (1)) t(x)");
        let query = SessionContext::new().sql(&sql).await.unwrap();
        let logical = query.clone().into_optimized_plan().unwrap();
        let physical = query.create_physical_plan().await.unwrap();
        LogicalWindowCalls::of(&logical).unwrap().are_serializable_in(&physical).unwrap()
    }

    #[tokio::test]
    async fn only_windows_that_lose_nothing_are_serializable() {
        for calls in [
            "sum(x) OVER (), lag(x) OVER (ORDER BY x DESC)",
            "sum(x) OVER (ORDER BY x ROWS 1 PRECEDING), sum(x) OVER (ORDER BY x DESC ROWS 1 PRECEDING)",
            "lag('filter: Some') OVER (ORDER BY x)",
        ] {
            assert!(is_judged_serializable(calls).await, "{calls}");
        }
        for calls in [
            "sum(x) FILTER (WHERE x > 1) OVER ()",
            "lag(x) IGNORE NULLS OVER (ORDER BY x)",
            "lag(x) OVER (ORDER BY x), lag(x) OVER (ORDER BY x DESC)",
        ] {
            assert!(!is_judged_serializable(calls).await, "{calls}");
        }
    }

    /// Whether a query gives the same result after its plan has been serialized.
    async fn survives(sql: &str) -> bool {
        let context = SessionContext::new();
        let plan = context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
        let bytes = physical_plan_to_bytes(plan.clone()).unwrap();
        let Ok(copy) = physical_plan_from_bytes(&bytes, &context.task_ctx()) else { return false };
        let rows = collect(plan, context.task_ctx()).await.unwrap();
        collect(copy, context.task_ctx()).await.is_ok_and(|copied| copied == rows)
    }

    #[tokio::test]
    async fn datafusion_still_loses_the_filter_of_a_window() {
        assert!(survives("SELECT sum(value) OVER () FROM range(3)").await);
        assert!(
            !survives("SELECT sum(value) FILTER (WHERE value < 2) OVER () FROM range(3)").await
        );
    }
}
