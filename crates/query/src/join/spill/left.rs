//! The left input on disk, cut into cells.

use std::sync::Arc;

use craton_geometry::Bounds;
use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, IndexBuilder, Partitioner, Position};
use craton_types::Settings;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::file::{Block, Spilled, Spiller};
use super::routing::{CELL_OF_NOWHERE, Router, boxes_of, centre, is_nowhere, union};
use super::sample::Sample;
use crate::join::indexed_side::Matches;
use crate::join::spec::JoinSpec;

const MAX_SAMPLE: usize = 1 << 15;
/// Below this, a limit would only make the parts absurdly many.
const MIN_SHARE: usize = 4 << 10;

/// Some of a cell's rows: as many as one partition may hold. Most cells are one load.
pub(super) struct Load {
    pub cell: usize,
    pub blocks: Vec<Block>,
    pub matches: Arc<Matches>,
}

/// The left input on disk, shared by all partitions.
pub(in crate::join) struct SpilledSide {
    pub(super) file: Spilled,
    pub(super) loads: Vec<Load>,
    pub(super) router: Router,
    /// The box of all rows, with their radii, if they are in the plane.
    pub extent: Bounds,
    /// The bytes that each partition may hold at once.
    pub(super) share: usize,
}

impl SpilledSide {
    /// Writes the input once to sample it, and again cell by cell. `budget` is for all partitions.
    pub async fn write(
        mut input: BoxStream<'_, Result<RecordBatch>>,
        spec: &JoinSpec,
        budget: usize,
        partitions: usize,
        context: &TaskContext,
    ) -> Result<Self> {
        let mut unsorted = Spiller::new(context, 0)?;
        let mut sample = Sample::new(MAX_SAMPLE);
        while let Some(batch) = input.try_next().await? {
            boxes_of(&spec.left, &spec.relation, &batch)?
                .into_iter()
                .for_each(|corners| sample.offer(corners));
            unsorted.append(&batch, 0)?;
        }
        let unsorted = unsorted.finish(1)?;

        let share = (budget / partitions).max(MIN_SHARE);
        let total: usize = unsorted.groups[0].iter().map(cost).sum();
        let mut centres: Vec<Position> = sample.boxes.iter().map(centre).collect();
        let scheme = Settings::of(context.session_config().options()).partitioner;
        // Cells are made a little small, as the sample does not foretell their sizes exactly.
        let partitioner =
            Partitioner::new(scheme, &mut centres, (total + total / 4).div_ceil(share));

        let mut sorted = Spiller::new(context, share / 2)?;
        let mut extents = vec![EMPTY_ENVELOPE; partitioner.cell_count()];
        for batch in unsorted.read(&unsorted.groups[0]) {
            let batch = batch?;
            let mut cell_of = |corners: Envelope<3>| {
                let cell = if is_nowhere(&corners) {
                    CELL_OF_NOWHERE
                } else {
                    partitioner.cell_of(centre(&corners))
                };
                extents[cell] = union(&extents[cell], &corners);
                cell
            };
            sorted.scatter(
                &batch,
                boxes_of(&spec.left, &spec.relation, &batch)?
                    .into_iter()
                    .map(&mut cell_of)
                    .enumerate(),
            )?;
            tokio::task::yield_now().await;
        }
        let file = sorted.finish(extents.len())?;
        let loads = (0..)
            .zip(&file.groups)
            .flat_map(|(cell, blocks)| loads_of(cell, blocks, share, partitions))
            .collect();
        let planar =
            |[min, max]: &Envelope<3>| Bounds { min: [min[0], min[1]], max: [max[0], max[1]] };
        let extent = extents.iter().fold(Bounds::EMPTY, |all, cell| all.union(&planar(cell)));
        Ok(Self { file, loads, extent, router: Router::new(&extents, sample.boxes), share })
    }
}

/// The bytes that a block takes in memory, with its index.
fn cost(block: &Block) -> usize {
    (block.bytes.end - block.bytes.start) as usize + block.rows * IndexBuilder::BYTES_PER_ROW
}

/// A cell that no partitioner could make small enough, as of a million equal points, is joined in parts.
fn loads_of(cell: usize, blocks: &[Block], share: usize, partitions: usize) -> Vec<Load> {
    let mut loads = Vec::<Load>::new();
    let mut bytes = 0;
    for block in blocks {
        bytes += cost(block);
        match loads.last_mut() {
            Some(load) if bytes <= share => load.blocks.push(block.clone()),
            _ => {
                bytes = cost(block);
                loads.push(Load {
                    cell,
                    blocks: vec![block.clone()],
                    matches: Matches::new(partitions),
                });
            }
        }
    }
    loads
}
