//! Tracing a join's geometry down to where it is read or made.

use std::sync::Arc;

use craton_functions::condition::{as_stored_wkb, as_xy};
use craton_types::plans::is_pipeline_step;
use craton_types::spatial_layout::SpatialLayout;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::spec::SideKeys;

type Plan = Arc<dyn ExecutionPlan>;

/// The lowest node beneath `plan` over which some expression has the same boxes as `geometry`, with
/// that expression.
fn source_of<'a>(geometry: &PhysicalExprRef, plan: &'a Plan) -> (PhysicalExprRef, &'a Plan) {
    let below = || -> Option<(PhysicalExprRef, &'a Plan)> {
        let column = as_stored_wkb(geometry)?;
        let input = plan.children().pop()?;
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            return Some((Arc::clone(&projection.expr()[column.index()].expr), input));
        }
        let picked = plan.downcast_ref::<FilterExec>().and_then(|it| it.projection().as_ref());
        let keeps_columns = (is_pipeline_step(plan) || plan.is::<RepartitionExec>())
            && plan.schema() == input.schema();
        let index = match picked {
            Some(picked) => picked[column.index()],
            None => keeps_columns.then_some(column.index())?,
        };
        Some((Arc::new(Column::new(column.name(), index)), input))
    };
    match below() {
        Some((geometry, input)) => source_of(&geometry, input),
        None => (Arc::clone(geometry), plan),
    }
}

/// Whether the geometries of `input` are built as points, or are stored in as few bytes as points.
pub(super) fn seems_to_be_points(keys: &SideKeys, input: &Plan) -> Result<bool> {
    /// A point's WKB has 21 bytes, and a file adds its length.
    const POINT_BYTES: std::ops::RangeInclusive<usize> = 21..=30;
    let [geometry] = &keys.geometry[..] else { return Ok(true) };
    let (geometry, source) = source_of(geometry, input);
    let Some(column) = as_stored_wkb(&geometry) else { return Ok(as_xy(&geometry).is_some()) };
    let statistics = StatisticsContext::new().compute(source.as_ref(), &StatisticsArgs::new())?;
    let bytes = statistics.column_statistics[column.index()].byte_size;
    let size = bytes.get_value().zip(statistics.num_rows.get_value());
    Ok(size.is_some_and(|(bytes, rows)| POINT_BYTES.contains(&(bytes / rows.max(&1)))))
}

/// The layout of `input`, if its geometry is read from files as it is, and any part of it gives the
/// same rows each time that it is read.
pub(super) fn layout_of(keys: &SideKeys, input: &Plan) -> Option<SpatialLayout> {
    let input = match input.downcast_ref::<CoalescePartitionsExec>() {
        Some(gather) if input.fetch().is_none() => gather.input(),
        _ => input,
    };
    let [geometry] = &keys.geometry[..] else { return None };
    let (geometry, source) = source_of(geometry, input);
    let is_random = |node: &Plan| {
        let stop_at_volatile = &mut |expr: &PhysicalExprRef| {
            Ok(if is_volatile(expr) {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        };
        Ok(node.apply_expressions(stop_at_volatile)? == TreeNodeRecursion::Stop)
    };
    if !source.children().is_empty() || input.exists(is_random).ok()? {
        return None;
    }
    SpatialLayout::of(input, as_stored_wkb(&geometry)?.index())
}
