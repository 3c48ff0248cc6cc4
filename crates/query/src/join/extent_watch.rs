//! Noticing that a join found nothing because its inputs lie apart, as they do in two CRSs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::GeometryType;
use craton_functions::condition::Relation;
use craton_geometry::Bounds;
use craton_index::Metric;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;

use super::spec::{JoinSpec, SideKeys};
use super::spill::{boxes_of, is_nowhere};
use craton_functions::Warnings;

/// Gathers the right input's extent until it comes within reach of the left's.
pub(super) struct ExtentWatch {
    spec: Arc<JoinSpec>,
    left: Bounds,
    /// The right input's extent so far, and how many partitions have not finished.
    right: Mutex<(Bounds, usize)>,
    have_met: AtomicBool,
}

impl ExtentWatch {
    /// Whether the join is in the plane and one input's CRS is unknown, so that nothing has checked it.
    pub fn is_needed(spec: &JoinSpec, [left, right]: [&Schema; 2]) -> bool {
        let is_known = |side: &SideKeys, schema| {
            side.geometry[0]
                .data_type(schema)
                .ok()
                .as_ref()
                .and_then(GeometryType::of)
                .is_some_and(|it| it.crs.is_some())
        };
        matches!(spec.relation, Relation::Topological(_) | Relation::Within(Metric::Planar, _))
            && !(is_known(&spec.left, left) && is_known(&spec.right, right))
    }

    pub fn new(spec: Arc<JoinSpec>, left: Bounds, partitions: usize) -> Self {
        Self {
            spec,
            left,
            right: Mutex::new((Bounds::EMPTY, partitions)),
            have_met: left.is_empty().into(),
        }
    }

    pub fn observe(&self, batch: &RecordBatch) -> Result<()> {
        if self.have_met.load(Ordering::Relaxed) {
            return Ok(());
        }
        let boxes = boxes_of(&self.spec.right, self.spec.relation, batch)?;
        let (extent, _) = &mut *self.right.lock().unwrap_or_else(PoisonError::into_inner);
        for [[xmin, ymin, _], [xmax, ymax, _]] in
            boxes.into_iter().filter(|corners| !is_nowhere(corners))
        {
            *extent = extent.union(&Bounds { min: [xmin, ymin], max: [xmax, ymax] });
        }
        self.have_met.fetch_or(extent.intersects(&self.left), Ordering::Relaxed);
        Ok(())
    }

    /// Notes that a partition has ended. The last one warns if the extents are apart.
    pub fn finish_partition(&self, warnings: &Warnings) {
        let (right, running) = &mut *self.right.lock().unwrap_or_else(PoisonError::into_inner);
        *running = running.saturating_sub(1);
        if *running == 0 && !right.is_empty() && !self.have_met.load(Ordering::Relaxed) {
            let show = |Bounds { min, max }: Bounds| {
                format!(
                    "({} {}, {} {})",
                    min[0] as f32, min[1] as f32, max[0] as f32, max[1] as f32
                )
            };
            warnings.push(format!(
                "a spatial join matched nothing: one side lies within {} and the other within {}\n\
                 help: if x and y are swapped or the CRSs differ, use ST_SetSRID and ST_Transform",
                show(self.left),
                show(*right)
            ));
        }
    }
}
