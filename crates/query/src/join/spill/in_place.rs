//! Taking the row groups of files that have a spatial layout as the cells of a join.

use std::sync::Arc;

use craton_functions::condition::Relation;
use craton_geometry::Bounds;
use craton_index::rtree::Envelope;
use craton_index::{IndexBuilder, Metric};
use craton_types::spatial_layout::{LayoutPart, SpatialLayout};

use super::blocks::stretches;
use super::build::{Budget, CellChunk, ChunkSource, SpilledBuildSide};
use crate::join::routing::{CellRouter, centre, matches_empty_rows};
use crate::join::spec::JoinSpec;

/// Where a probe row would be copied to more cells than this on average, partitioning is cheaper.
const MAX_REPLICATION: f64 = 2.5;
/// The replication is estimated at about this many parts.
const MAX_SAMPLED_PARTS: usize = 256;

const EVERYWHERE: Bounds = Bounds { min: [f64::NEG_INFINITY; 2], max: [f64::INFINITY; 2] };

fn cost(part: &LayoutPart) -> usize {
    part.bytes + part.rows * IndexBuilder::BYTES_PER_ROW
}

fn envelope_of(Bounds { min, max }: Bounds) -> Envelope<3> {
    [min, max].map(|[x, y]| [x, y, 0.0])
}

impl SpilledBuildSide {
    /// Whether all the rows of `layout` are certain to take more than `bytes`, with their index.
    pub fn would_exceed(layout: &SpatialLayout, bytes: usize) -> bool {
        !layout.is_filtered && layout.parts.iter().map(cost).sum::<usize>() > bytes
    }

    /// The build side as it lies in its files, if its parts are small enough and overlap little.
    pub fn in_place(layout: SpatialLayout, spec: &JoinSpec, budget: Budget) -> Option<Self> {
        let is_bounded_by_vertices = match &spec.relation {
            // Empty geometries may be in any part.
            Relation::Topological(_) => !matches_empty_rows(&spec.relation),
            Relation::Within(Metric::Planar, _) => spec.left.radius.is_none(),
            _ => false,
        };
        let costs = || layout.parts.iter().map(cost);
        if !is_bounded_by_vertices || costs().any(|cost| cost > budget.partition_bytes) {
            return None;
        }
        let cell_bytes = budget.cell_bytes(costs().sum(), &spec.relation);
        let layout = Arc::new(layout);
        let mut chunks = Vec::new();
        let mut extents = Vec::new();
        let mut first = 0;
        for (cell, parts) in stretches(&layout.parts, cost, cell_bytes).enumerate() {
            let boxes = parts.iter().map(|part| part.bounds.unwrap_or(EVERYWHERE));
            let bounds = boxes.fold(Bounds::EMPTY, |all, own| all.union(&own));
            let source =
                ChunkSource::InPlace(Arc::clone(&layout), first..first + parts.len(), bounds);
            chunks.push(CellChunk { cell, rows: parts.iter().map(|part| part.rows).sum(), source });
            extents.push(envelope_of(bounds));
            first += parts.len();
        }
        (replication(&layout.parts, &extents, &spec.relation)? <= MAX_REPLICATION)
            .then(|| Self::new(chunks, &extents, Vec::new(), &spec.relation, budget))
    }
}

/// The mean number of cells that hold the centre of a part, unless no part has a known box.
fn replication(parts: &[LayoutPart], cells: &[Envelope<3>], relation: &Relation) -> Option<f64> {
    let sampled = parts.iter().step_by(parts.len() / MAX_SAMPLED_PARTS + 1);
    let boxes = sampled.filter_map(|part| part.bounds).filter(|bounds| !bounds.is_empty());
    let centres: Vec<_> = boxes.map(|bounds| [centre(&envelope_of(bounds)); 2]).collect();
    let routes = CellRouter::new(cells, relation).routes(&centres, |_| 0.0);
    (!centres.is_empty()).then(|| routes.len() as f64 / centres.len() as f64)
}
