//! The build side on disk, cut into cells.

use std::sync::Arc;

use craton_functions::condition::Relation;
use craton_geometry::Bounds;
use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, IndexBuilder, Partitioner, Position, SystematicSample};
use craton_types::Settings;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::join::build_side::Matches;
use crate::join::routing::{
    self, CellRouter, NeighbourSample, centre, envelopes_of, is_empty_envelope, union,
};
use crate::join::spec::JoinSpec;
use crate::spill_file::{Block, SpilledBatches, Spiller};

const MAX_SAMPLE: usize = 1 << 15;
/// A smaller budget would only make absurdly many cells.
const MIN_PARTITION_BUDGET: usize = 4 << 10;

/// As many of a cell's rows as one partition may hold at once. Most cells are one chunk.
pub(super) struct CellChunk {
    pub cell: usize,
    pub blocks: Vec<Block>,
    pub matches: Arc<Matches>,
}

/// The build side on disk, which all partitions share.
pub(in crate::join) struct SpilledBuildSide {
    pub(super) file: SpilledBatches,
    pub(super) chunks: Vec<CellChunk>,
    router: CellRouter,
    neighbours: NeighbourSample,
    /// The box of all rows, with their radii, if they are in the plane.
    pub extent: Bounds,
    /// The bytes that each partition may hold at once.
    pub(super) partition_budget: usize,
}

impl SpilledBuildSide {
    /// Writes the input once to sample it, and again cell by cell. `budget` is for all partitions.
    pub async fn write(
        mut input: BoxStream<'_, Result<RecordBatch>>,
        spec: &JoinSpec,
        budget: usize,
        partitions: usize,
        context: &TaskContext,
    ) -> Result<Self> {
        let mut unsorted = Spiller::new(context, 0)?;
        let mut sample = SystematicSample::new(MAX_SAMPLE);
        while let Some(batch) = input.try_next().await? {
            envelopes_of(&spec.left, &spec.relation, &batch)?
                .into_iter()
                .filter(|envelope| !is_empty_envelope(envelope))
                .for_each(|envelope| sample.offer(envelope));
            unsorted.append(&batch, 0)?;
        }
        let unsorted = unsorted.finish(1)?;
        let sample = sample.into_items();

        let partition_budget = (budget / partitions).max(MIN_PARTITION_BUDGET);
        let total: usize = unsorted.groups[0].iter().map(cost).sum();
        let mut centres: Vec<Position> = sample.iter().map(centre).collect();
        let scheme = Settings::of(context.session_config().options()).partitioner;
        // Cells are made a little small, as the sample does not foretell their sizes exactly.
        let partitioner =
            Partitioner::new(scheme, &mut centres, (total + total / 4).div_ceil(partition_budget));

        let mut sorted = Spiller::new(context, partition_budget / 2)?;
        let mut extents = vec![EMPTY_ENVELOPE; partitioner.cell_count()];
        for batch in unsorted.read(&unsorted.groups[0]) {
            let batch = batch?;
            let mut cell_of = |envelope: Envelope<3>| {
                let cell = routing::cell_of(&partitioner, &envelope);
                extents[cell] = union(&extents[cell], &envelope);
                cell
            };
            sorted.scatter(
                &batch,
                envelopes_of(&spec.left, &spec.relation, &batch)?
                    .into_iter()
                    .map(&mut cell_of)
                    .enumerate(),
            )?;
            tokio::task::yield_now().await;
        }
        let file = sorted.finish(extents.len())?;
        let chunks = (0..)
            .zip(&file.groups)
            .flat_map(|(cell, blocks)| chunks_of(cell, blocks, partition_budget, partitions))
            .collect();
        let planar =
            |[min, max]: &Envelope<3>| Bounds { min: [min[0], min[1]], max: [max[0], max[1]] };
        let extent = extents.iter().fold(Bounds::EMPTY, |all, cell| all.union(&planar(cell)));
        let router = CellRouter::new(&extents, &spec.relation);
        Ok(Self {
            file,
            chunks,
            extent,
            router,
            neighbours: NeighbourSample::new(sample),
            partition_budget,
        })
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

/// The bytes that a block takes in memory, with its index.
fn cost(block: &Block) -> usize {
    (block.bytes.end - block.bytes.start) as usize + block.rows * IndexBuilder::BYTES_PER_ROW
}

/// Cuts a cell into chunks that fit the budget. No partitioner can split a cell of a million equal
/// points, but it can be joined chunk by chunk.
fn chunks_of(
    cell: usize,
    blocks: &[Block],
    partition_budget: usize,
    partitions: usize,
) -> Vec<CellChunk> {
    let mut chunks = Vec::<CellChunk>::new();
    let mut bytes = 0;
    for block in blocks {
        bytes += cost(block);
        match chunks.last_mut() {
            Some(chunk) if bytes <= partition_budget => chunk.blocks.push(block.clone()),
            _ => {
                bytes = cost(block);
                chunks.push(CellChunk {
                    cell,
                    blocks: vec![block.clone()],
                    matches: Matches::new(partitions),
                });
            }
        }
    }
    chunks
}
