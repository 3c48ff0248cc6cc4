//! Offering a scan to a spatial join as parts with known boxes, which it can read one at a time.

use std::ops::Range;
use std::sync::Arc;

use craton_functions::condition::as_stored_wkb;
use craton_types::spatial_layout::{LayoutFinder, SpatialLayout};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::in_order::{as_pipeline, pipeline_over};

inventory::submit!(LayoutFinder(layout_of));

fn layout_of(plan: &Arc<dyn ExecutionPlan>, column: usize) -> Option<SpatialLayout> {
    let (steps, mut config, source) = as_pipeline(plan)?;
    // Each plan copies the configuration, and needs none of its items.
    config.file_groups.clear();
    let geometry = as_stored_wkb(&source.projection.source.iter().nth(column)?.expr)?.index();
    if geometry >= source.provider.schema.file_schema().fields().len() {
        return None;
    }
    let parts = source.provider.table.layout(&source.projection.file_indices, geometry)?;
    let (items, parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let is_filtered = steps.iter().any(|step| !step.is::<ProjectionExec>());
    let plan_of = move |parts: Range<usize>| {
        let files = items[parts].iter().map(|item| source.provider.file_of(item.clone()));
        pipeline_over(&steps, &config, &source, files.collect())
    };
    Some(SpatialLayout { parts, is_filtered, plan_of: Box::new(plan_of) })
}
