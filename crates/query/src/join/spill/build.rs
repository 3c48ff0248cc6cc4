//! The build side on disk, cut into cells.

use std::ops::Range;
use std::sync::Arc;

use craton_functions::condition::Relation;
use craton_geometry::Bounds;
use craton_index::rtree::Envelope;
use craton_types::spatial_layout::SpatialLayout;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::StreamExt;
use futures::stream::BoxStream;

use super::blocks::{self, SpilledBlock};
use crate::join::routing::{CellRouter, NeighbourSample, envelopes_of};
use crate::join::spec::JoinSpec;

/// The memory that a join on disk may use, and the sizes that follow from it.
#[derive(Debug, Clone, Copy)]
pub(in crate::join) struct Budget {
    /// The bytes that each partition may hold at once.
    pub(super) partition_bytes: usize,
    pub(super) partitions: usize,
}

impl Budget {
    /// A smaller budget would only make absurdly many cells.
    const MIN_PARTITION_BYTES: usize = 4 << 10;
    /// A cell of this size is indexed and probed within the processor's cache.
    const CACHED_CELL_BYTES: usize = 24 << 20;
    /// Smaller blocks cost more to write and read than their rows do, and larger ones gain nothing.
    const BLOCK_BYTES: Range<usize> = 64 << 10..128 << 10;

    /// `bytes` are for all `partitions`.
    pub fn new(bytes: usize, partitions: usize) -> Self {
        Self { partition_bytes: (bytes / partitions).max(Self::MIN_PARTITION_BYTES), partitions }
    }

    /// The size to aim for in the cells of a build side of `total` bytes.
    pub(super) fn cell_bytes(self, total: usize, relation: &Relation) -> usize {
        // A sample does not foretell a cell's size exactly.
        let fitting = self.partition_bytes / 3 * 2;
        if matches!(relation, Relation::Nearest(..)) {
            // The search radius is only roughly bounded, so a row would go to many small cells.
            return fitting;
        }
        let max_cells = (self.partition_bytes / 2 / Self::BLOCK_BYTES.start).max(1);
        (total / max_cells).max(Self::CACHED_CELL_BYTES).min(fitting)
    }

    /// The bytes of rows that a partition holds before it writes them to `cells` cells.
    pub(super) fn buffer_bytes(self, cells: usize) -> usize {
        // With less than this, the blocks' headers would outweigh their rows.
        const MIN_BYTES: usize = 32 << 10;
        let wanted = (cells * Self::BLOCK_BYTES.end).max(Self::CACHED_CELL_BYTES);
        wanted.min(self.partition_bytes / 2).max(MIN_BYTES)
    }
}

/// As many of a cell's rows as one partition may hold at once. Most cells are one chunk.
pub(super) struct CellChunk {
    pub cell: usize,
    /// How many rows it has at most.
    pub rows: usize,
    pub source: ChunkSource,
}

pub(super) enum ChunkSource {
    Spilled(Vec<SpilledBlock>),
    /// Some parts of the input's own files, and the box that their metadata gives them.
    InPlace(Arc<SpatialLayout>, Range<usize>, Bounds),
}

impl CellChunk {
    /// Reads its rows, which come in the same order each time.
    pub fn read(
        &self,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        Ok(match &self.source {
            ChunkSource::Spilled(spilled) => blocks::read(spilled.clone()),
            ChunkSource::InPlace(layout, parts, _) => {
                (layout.plan_of)(parts.clone())?.execute(0, Arc::clone(context))?.boxed()
            }
        })
    }
}

/// The build side on disk, which all partitions share.
pub(in crate::join) struct SpilledBuildSide {
    pub(super) chunks: Vec<CellChunk>,
    pub(super) cell_count: usize,
    router: CellRouter,
    neighbours: NeighbourSample,
    /// The box of all rows, with their radii, if they are in the plane.
    pub extent: Bounds,
    pub(super) budget: Budget,
}

impl SpilledBuildSide {
    /// `extents` are those of the cells. `sample` is needed only for nearest neighbours.
    pub(super) fn new(
        chunks: Vec<CellChunk>,
        extents: &[Envelope<3>],
        sample: Vec<Envelope<3>>,
        relation: &Relation,
        budget: Budget,
    ) -> Self {
        let planar =
            |[min, max]: &Envelope<3>| Bounds { min: [min[0], min[1]], max: [max[0], max[1]] };
        Self {
            chunks,
            cell_count: extents.len(),
            router: CellRouter::new(extents, relation),
            neighbours: NeighbourSample::new(sample),
            extent: extents.iter().fold(Bounds::EMPTY, |all, cell| all.union(&planar(cell))),
            budget,
        }
    }

    /// Pairs each row of a batch of the probe side with each cell in which it may have a match.
    pub(super) fn routes(
        &self,
        spec: &JoinSpec,
        batch: &RecordBatch,
    ) -> Result<Vec<(usize, usize)>> {
        let envelopes = envelopes_of(&spec.right, &spec.relation, batch)?;
        Ok(self.router.routes(&envelopes, |envelope| match &spec.relation {
            // The filter may reject every row of the sample, so the sample bounds nothing.
            Relation::Nearest(..) if spec.filter.is_some() => f64::INFINITY,
            Relation::Nearest(metric, k) => self.neighbours.search_radius(envelope, metric, *k),
            _ => 0.0,
        }))
    }
}
