//! Reading the window functions of a physical plan.

use std::sync::Arc;

use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};

/// The window functions that `node` computes, which are none unless it is a window operator.
pub(crate) fn window_calls(node: &Arc<dyn ExecutionPlan>) -> &[Arc<dyn WindowExpr>] {
    let whole = node.downcast_ref().map(WindowAggExec::window_expr);
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    whole.or(bounded).unwrap_or_default()
}

/// The aggregate that `call` evaluates over each frame, if it has one.
pub(crate) fn window_aggregate(call: &dyn WindowExpr) -> Option<&AggregateFunctionExpr> {
    let call = call.as_any();
    let plain = call.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    plain.or_else(|| call.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))
}
