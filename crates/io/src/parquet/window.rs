//! The window that a spatial filter confines a column to, and whether a row group can reach it.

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
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::file::ParquetFile;

/// Where a filter's geometry is stored.
enum Stored {
    Wkb(String),
    Xy([String; 2]),
}

/// A box that a row's geometry must meet for a filter to pass it.
pub(super) struct Window {
    stored: Stored,
    bounds: Bounds,
}

impl Window {
    /// The window of a condition between a stored geometry and a constant or a scalar subquery.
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
        let reach = match (relation, radius) {
            (Relation::Topological(_), _) => 0.0,
            (Relation::Within(Metric::Planar, rule), Some(radius)) => {
                let radii = rule.read(&radius.evaluate(&one_row).ok()?.into_array(1).ok()?).ok()?;
                Metric::Planar.reach(radii.iter().next()??.max(0.0))
            }
            _ => return None,
        };
        let values =
            constant.iter().map(|expr| expr.evaluate(&one_row).ok()).collect::<Option<Vec<_>>>()?;
        let bounds =
            Bounded::new(read_probes(&values, 1).ok()?.get(0, &mut Vec::new()).ok()??).bounds;
        // An empty constant equals empty rows, which no box tells of.
        (!bounds.is_empty())
            .then_some(Self { stored: stored(&operand)?, bounds: bounds.widened(reach) })
    }

    /// False if what the footer says of `group` puts all of it outside the window.
    pub fn may_meet(&self, file: &ParquetFile, group: &RowGroupMetaData) -> bool {
        let chunk = |path: &[&str]| {
            group.columns().iter().find(|chunk| chunk.column_path().parts() == path)
        };
        let range = |path: &[&str]| match chunk(path)?.statistics()? {
            Statistics::Double(range) => Some([*range.min_opt()?, *range.max_opt()?]),
            // Covering boxes of floats are not always rounded outwards.
            Statistics::Float(range) => {
                Some([range.min_opt()?.next_down().into(), range.max_opt()?.next_up().into()])
            }
            _ => None,
        };
        // A range that wraps round, or holds NaN, rules nothing out.
        let meets = |axis: usize, range: Option<[f64; 2]>| {
            !range.is_some_and(|[min, max]| {
                min <= max && (max < self.bounds.min[axis] || min > self.bounds.max[axis])
            })
        };
        (0..2).all(|axis| match &self.stored {
            Stored::Xy(names) => meets(axis, range(&[&names[axis]])),
            Stored::Wkb(name) => {
                let own = chunk(&[name]).and_then(|chunk| chunk.geo_statistics()?.bounding_box());
                let own = own.map(|it| {
                    if axis == 0 {
                        [it.get_xmin(), it.get_xmax()]
                    } else {
                        [it.get_ymin(), it.get_ymax()]
                    }
                });
                let covering = file.geo.covering(name, axis);
                let covering =
                    covering.and_then(|[min, max]| Some([range(&min)?[0], range(&max)?[1]]));
                [own, covering, file.geo.extent(name, axis)]
                    .into_iter()
                    .all(|range| meets(axis, range))
            }
        })
    }
}

fn stored(operand: &[PhysicalExprRef]) -> Option<Stored> {
    let name = |expr: &PhysicalExprRef| Some(expr.downcast_ref::<Column>()?.name().to_owned());
    match operand {
        [x, y] => Some(Stored::Xy([name(x)?, name(y)?])),
        [geometry] => as_xy(geometry).map_or_else(
            || Some(Stored::Wkb(as_stored_wkb(geometry)?.name().to_owned())),
            |xy| stored(&xy),
        ),
        _ => None,
    }
}
