//! Estimates and properties of a join's input, read from its plan.

use craton_formats::ScanCodec;
pub(super) use craton_types::plans::leaf_of_pipeline;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::Plan;

/// Whether running `plan` again, anywhere, is sure to give the same geometries. A limit or a window
/// may choose otherwise among equals, and an aggregate may add in another order.
pub(super) fn is_repeatable(plan: &Plan) -> bool {
    let may_differ = |node: &Plan| {
        let stop_at = |expr: &_| {
            Ok(if is_volatile(expr) {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        };
        let is_random = node.apply_expressions(&mut { stop_at })? == TreeNodeRecursion::Stop;
        let depends_on_order = node.is::<WindowAggExec>()
            || node.is::<BoundedWindowAggExec>()
            || node.is::<AggregateExec>();
        Ok(is_random || depends_on_order || node.fetch().is_some())
    };
    !plan.exists(may_differ).unwrap_or(true)
}

/// `plan` without the node that gathers its partitions, if that is its top.
pub(super) fn ungathered(plan: &Plan) -> &Plan {
    match plan.downcast_ref::<CoalescePartitionsExec>() {
        Some(gather) if plan.fetch().is_none() => gather.input(),
        _ => plan,
    }
}

/// What `plan` is estimated to take in a join's index.
pub(super) fn bytes_of(plan: &Plan) -> Option<usize> {
    craton_query::cost_to_index(plan).ok()?
}

/// Whether it is cheaper for each worker to read `plan` from its files than to be sent its rows.
pub(super) fn is_cheap_to_repeat(plan: &Plan, bytes: usize) -> bool {
    let scan = leaf_of_pipeline(ungathered(plan)).filter(|leaf| ScanCodec::takes(leaf));
    scan.and_then(bytes_of).is_some_and(|own| own <= bytes) && is_repeatable(plan)
}

/// What it is estimated to cost to stream `plan` past an index, in the units of [`bytes_of`].
pub(super) fn probing_cost(plan: &Plan) -> Option<usize> {
    /// Looking a row up takes about as long as indexing this many bytes.
    const BYTES_A_PROBE_IS_WORTH: usize = 32;
    let statistics =
        StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?;
    let rows = *statistics.num_rows.get_value()?;
    let columns = statistics.column_statistics.iter().map(|column| column.byte_size.get_value());
    match columns.sum::<Option<usize>>() {
        Some(bytes) => Some(rows.saturating_mul(BYTES_A_PROBE_IS_WORTH).saturating_add(bytes)),
        None => bytes_of(plan),
    }
}

/// Whether any task can read any partition of `plan` from its files, however often, and get the same
/// rows.
pub(super) fn is_repeatable_scan(plan: &Plan) -> bool {
    leaf_of_pipeline(plan).is_some_and(ScanCodec::takes_stateless) && is_repeatable(plan)
}
