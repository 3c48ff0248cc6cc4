//! Where the rows of a scan lie, part by part, as far as its files' metadata tells.

use std::ops::Range;
use std::sync::Arc;

use craton_geometry::Bounds;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;

type Plan = Arc<dyn ExecutionPlan>;

/// Rows that can be read by themselves, such as a row group.
#[derive(Debug, Clone, Copy)]
pub struct LayoutPart {
    /// A box that holds every vertex of their geometries, if one is known.
    pub bounds: Option<Bounds>,
    /// How many rows there are before any filter.
    pub rows: usize,
    /// About how many bytes the scanned columns take once decoded.
    pub bytes: usize,
}

/// The rows of a plan, as parts whose boxes are known without reading them.
pub struct SpatialLayout {
    /// The parts, in the order of the files.
    pub parts: Vec<LayoutPart>,
    /// Whether the plan may leave out some of the parts' rows.
    pub is_filtered: bool,
    /// Makes a plan of one partition that gives the rows of some parts, always in the same order.
    pub plan_of: Box<dyn Fn(Range<usize>) -> Result<Plan> + Send + Sync>,
}

/// Registers, by `inventory::submit!`, a way to answer [`SpatialLayout::of`] for some kind of scan.
pub struct LayoutFinder(pub fn(&Plan, usize) -> Option<SpatialLayout>);

inventory::collect!(LayoutFinder);

impl SpatialLayout {
    /// The layout of a plan that only filters one scan and computes columns. The geometry is that
    /// in the scan's output column number `column`.
    pub fn of(plan: &Plan, column: usize) -> Option<Self> {
        inventory::iter::<LayoutFinder>().find_map(|LayoutFinder(find)| find(plan, column))
    }
}
