//! The bounding box that a spatial filter confines a column to, for pruning.

use std::sync::Arc;

use craton_functions::condition::{Condition, Relation, as_stored_wkb, as_xy};
use craton_functions::read_probes;
use craton_geometry::{Bounded, Bounds};
use craton_index::Metric;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;

/// The columns in which a filter's geometry is stored.
pub(crate) enum GeometryStorage {
    Wkb(String),
    Xy([String; 2]),
}

/// A box that a row's geometry must intersect in order to pass a filter.
pub(crate) struct BboxFilter {
    pub stored: GeometryStorage,
    pub bounds: Bounds,
    /// Whether the rows are taken as geographies, whose arcs can leave the box of their vertices.
    is_on_sphere: bool,
}

impl BboxFilter {
    /// The box for a condition between a stored geometry and a constant or a scalar subquery.
    pub fn of(filter: &PhysicalExprRef, schema: &Schema) -> Option<Self> {
        let Condition { relation, operands: [first, second], radius } =
            Condition::recognize(filter, schema).ok()??;
        let is_constant =
            |exprs: &[PhysicalExprRef]| exprs.iter().all(|expr| collect_columns(expr).is_empty());
        let (constant, operand) =
            if is_constant(&first) { (first, second) } else { (second, first) };
        if !is_constant(&constant) || !is_constant(radius.as_slice()) {
            return None;
        }
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let one_row =
            RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)
                .ok()?;
        let is_on_sphere = matches!(relation, Relation::Spherical(_));
        let margin = match (relation, radius) {
            (Relation::Topological(_) | Relation::Spherical(_), _) => 0.0,
            (Relation::Within(Metric::Planar, rule), Some(radius)) => {
                let radii = rule.read(&radius.evaluate(&one_row).ok()?.into_array(1).ok()?).ok()?;
                Metric::Planar.search_radius(radii.iter().next()??.max(0.0))
            }
            _ => return None,
        };
        let values =
            constant.iter().map(|expr| expr.evaluate(&one_row).ok()).collect::<Option<Vec<_>>>()?;
        let probes = read_probes(&values, 1).ok()?;
        let mut buffer = Vec::new();
        let constant = Bounded::new(probes.get(0, &mut buffer).ok()??);
        let bounds =
            if is_on_sphere { craton_sphere::bounds(&constant).ok()? } else { constant.bounds };
        // An empty constant equals the empty rows, and no box can describe those.
        (!bounds.is_empty()).then_some(Self {
            stored: stored(&operand)?,
            bounds: bounds.widened(margin),
            is_on_sphere,
        })
    }

    /// Whether rows whose vertices have these ranges along the axes may intersect the box. A range
    /// that is unknown, wraps around the antimeridian or holds NaN always may.
    pub fn meets(&self, range_along: impl Fn(usize) -> Option<[f64; 2]>) -> bool {
        let [[west, east], [south, north]] = [0, 1].map(|axis| {
            range_along(axis)
                .filter(|[min, max]| min <= max)
                .unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
        });
        let vertices = Bounds { min: [west, south], max: [east, north] };
        let rows =
            if self.is_on_sphere { craton_sphere::bounds_of_vertices(&vertices) } else { vertices };
        rows.intersects(&self.bounds)
    }
}

fn stored(operand: &[PhysicalExprRef]) -> Option<GeometryStorage> {
    let name = |expr: &PhysicalExprRef| Some(expr.downcast_ref::<Column>()?.name().to_owned());
    match operand {
        [x, y] => Some(GeometryStorage::Xy([name(x)?, name(y)?])),
        [geometry] => as_xy(geometry).map_or_else(
            || Some(GeometryStorage::Wkb(as_stored_wkb(geometry)?.name().to_owned())),
            |xy| stored(&xy),
        ),
        _ => None,
    }
}

/// The box that the geometry in `column` must intersect for its row to pass `filter`, if there is
/// one. A filter on geography has none, since the box is compared with vertices.
pub fn filter_bounds(column: &str, filter: &PhysicalExprRef, schema: &Schema) -> Option<Bounds> {
    let bbox_filter = BboxFilter::of(filter, schema)?;
    matches!(&bbox_filter.stored, GeometryStorage::Wkb(name) if name == column && !bbox_filter.is_on_sphere)
        .then_some(bbox_filter.bounds)
}
