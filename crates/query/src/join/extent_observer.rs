//! Warning when a join finds nothing because its inputs' extents are disjoint, as in two different
//! CRSs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::condition::Relation;
use craton_geometry::Bounds;
use craton_index::Metric;
use craton_types::{GeometryType, Warnings};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;

use super::routing::{envelopes_of, is_empty_envelope};
use super::spec::{JoinSpec, SideKeys};

/// Accumulates the probe side's extent, until that intersects the build side's.
#[derive(Debug)]
pub(super) struct ExtentObserver {
    spec: Arc<JoinSpec>,
    left: Bounds,
    /// The right input's extent so far, and how many partitions have not finished.
    right: Mutex<(Bounds, usize)>,
    intersect: AtomicBool,
}

impl ExtentObserver {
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
            intersect: AtomicBool::new(false),
        }
    }

    pub fn observe(&self, batch: &RecordBatch) -> Result<()> {
        if self.left.is_empty() || self.intersect.load(Ordering::Relaxed) {
            return Ok(());
        }
        let boxes = envelopes_of(&self.spec.right, &self.spec.relation, batch)?;
        let (extent, _) = &mut *self.right.lock().unwrap_or_else(PoisonError::into_inner);
        for [[xmin, ymin, _], [xmax, ymax, _]] in
            boxes.into_iter().filter(|envelope| !is_empty_envelope(envelope))
        {
            *extent = extent.union(&Bounds { min: [xmin, ymin], max: [xmax, ymax] });
        }
        self.intersect.fetch_or(extent.intersects(&self.left), Ordering::Relaxed);
        Ok(())
    }

    pub fn observed_extents(&self) -> ObservedExtents {
        let right = self.right.lock().unwrap_or_else(PoisonError::into_inner).0;
        ObservedExtents {
            left: self.left,
            right,
            intersect: self.intersect.load(Ordering::Relaxed),
        }
    }

    /// Notes that a partition has ended. The last one warns if the extents are apart, unless the
    /// build side is only one part of the input.
    pub fn finish_partition(&self, warnings: &Warnings) {
        let is_last = {
            let (_, running) = &mut *self.right.lock().unwrap_or_else(PoisonError::into_inner);
            *running = running.saturating_sub(1);
            *running == 0
        };
        if is_last && !self.spec.is_partitioned {
            self.observed_extents().warn(warnings);
        }
    }
}

/// The extents of a join's inputs, as far as some of its partitions have seen them.
#[derive(Debug, Clone, Copy)]
pub struct ObservedExtents {
    /// The extent of the build side.
    pub left: Bounds,
    /// The extent of the probe rows, each widened by any radius. It is complete only if the two
    /// extents are disjoint.
    pub right: Bounds,
    /// Whether the two extents have been seen to intersect.
    pub intersect: bool,
}

impl ObservedExtents {
    /// Combines two observations of the same join.
    pub fn merged(self, other: Self) -> Self {
        let left = self.left.union(&other.left);
        let right = self.right.union(&other.right);
        Self {
            left,
            right,
            intersect: self.intersect || other.intersect || right.intersects(&left),
        }
    }

    /// Warns if the extents are apart.
    pub fn warn(self, warnings: &Warnings) {
        let show = |Bounds { min, max }: Bounds| {
            format!("({} {}, {} {})", min[0] as f32, min[1] as f32, max[0] as f32, max[1] as f32)
        };
        if !self.right.is_empty() && !self.intersect {
            warnings.push(format!(
                "a spatial join matched nothing: one side lies within {} and the other within {}\n\
                 help: if x and y are swapped or the CRSs differ, use ST_SetSRID and ST_Transform",
                show(self.left),
                show(self.right)
            ));
        }
    }
}
