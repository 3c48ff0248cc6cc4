//! Writing the build side to disk cell by cell.
//!
//! The cells are cut from the rows that were read before memory ran out, so that most inputs are
//! written once. If those rows were not typical, as in a sorted input, some cells come out too large.
//! Only those are cut and written again, by a sample of the whole input.

use std::sync::{Arc, Mutex, PoisonError};

use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, SystematicSample};
use craton_types::Settings;
use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::blocks::{self, SpilledBlock, stretches};
use super::build::{Budget, CellChunk, ChunkSource, SpilledBuildSide};
use super::placement::Placement;
use crate::join::routing::{CELL_OF_EMPTY_ROWS, envelopes_of, is_empty_envelope, union};
use crate::join::spec::JoinSpec;
use crate::spill_file::Spiller;

const MAX_SAMPLE: usize = 1 << 15;
/// An input of unknown size is taken to be this many times what has been read of it.
const ASSUMED_GROWTH: usize = 8;
/// A cell of this many times the intended size is cut again, even if it fits in memory.
const MAX_OVERSIZE: usize = 8;

/// The start of the build side, which has filled its memory.
pub(in crate::join) struct FirstRows {
    pub batches: Vec<RecordBatch>,
    /// What they take with their index.
    pub bytes: usize,
    /// The planner's estimate of the rows in the whole input.
    pub expected_rows: Option<usize>,
}

struct Cell {
    extent: Envelope<3>,
    blocks: Vec<SpilledBlock>,
}

impl Cell {
    fn cost(&self) -> usize {
        self.blocks.iter().map(SpilledBlock::cost).sum()
    }
}

impl SpilledBuildSide {
    /// Partitions the input, which is `first` and then `rest`.
    pub async fn write(
        first: FirstRows,
        rest: BoxStream<'static, Result<RecordBatch>>,
        spec: &Arc<JoinSpec>,
        budget: Budget,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let scheme = Settings::of(context.session_config().options()).partitioner;
        let rows = first.batches.iter().map(RecordBatch::num_rows).sum::<usize>().max(1);
        let growth = first.expected_rows.map_or(ASSUMED_GROWTH, |all| all.div_ceil(rows).max(2));
        let expected = first.bytes.saturating_mul(growth);
        let cells = expected.div_ceil(budget.cell_bytes(expected, &spec.relation));
        let placement = Placement::new(scheme, &sample_of(&first.batches, rows, spec)?, cells);
        let input = stream::iter(first.batches).map(Ok).chain(rest).map_ok(|batch| (0, batch));
        let pass = Pass::new(vec![placement], spec, budget, context);
        let mut cells = pass.run(input.boxed()).await?;
        let sample = pass.take_sample();

        let cell_bytes = budget.cell_bytes(cells.iter().map(Cell::cost).sum(), &spec.relation);
        let mut samples = vec![Vec::new(); cells.len()];
        sample.iter().for_each(|envelope| samples[pass.cell_of(0, envelope)].push(*envelope));
        let mut placements = Vec::new();
        let mut inputs = Vec::new();
        for (cell, sample) in cells.iter_mut().zip(samples) {
            let cost = cell.cost();
            if cost <= budget.partition_bytes.min(MAX_OVERSIZE * cell_bytes) || sample.len() < 2 {
                continue;
            }
            let number = placements.len();
            placements.push(Placement::new(scheme, &sample, cost.div_ceil(cell_bytes)));
            inputs.push(
                blocks::read(std::mem::take(&mut cell.blocks)).map_ok(move |it| (number, it)),
            );
            cell.extent = EMPTY_ENVELOPE;
        }
        if !inputs.is_empty() {
            let pass = Pass::new(placements, spec, budget, context);
            cells.extend(pass.run(stream::iter(inputs).flatten().boxed()).await?);
        }

        // No partitioner can split a cell of a million equal points, but it can be joined in chunks.
        let mut chunks = Vec::new();
        for (cell, Cell { blocks, .. }) in cells.iter().enumerate() {
            let chunk = |blocks: &[SpilledBlock]| CellChunk {
                cell,
                rows: blocks.iter().map(SpilledBlock::rows).sum(),
                source: ChunkSource::Spilled(blocks.to_vec()),
            };
            chunks.extend(stretches(blocks, SpilledBlock::cost, budget.partition_bytes).map(chunk));
        }
        let extents: Vec<_> = cells.iter().map(|cell| cell.extent).collect();
        Ok(Self::new(chunks, &extents, sample, &spec.relation, budget))
    }
}

/// The envelopes of evenly spaced rows among the `rows` of `batches`, without the empty ones.
fn sample_of(batches: &[RecordBatch], rows: usize, spec: &JoinSpec) -> Result<Vec<Envelope<3>>> {
    let mut sample = Vec::new();
    for batch in batches {
        let picked = (0..batch.num_rows() as u32).step_by(rows.div_ceil(MAX_SAMPLE));
        let picked = take_record_batch(batch, &UInt32Array::from_iter_values(picked))?;
        sample.extend(envelopes_of(&spec.left, &spec.relation, &picked)?);
    }
    sample.retain(|envelope| !is_empty_envelope(envelope));
    Ok(sample)
}

/// One pass over some rows, in which several threads write them to cells.
struct Pass {
    /// The ways to cut the rows, each after the number of its first cell.
    placements: Vec<(usize, Placement)>,
    cell_count: usize,
    spec: Arc<JoinSpec>,
    budget: Budget,
    context: Arc<TaskContext>,
    /// The writers that no thread is using, each with the extents of the rows that it has written.
    idle_writers: Mutex<Vec<(Spiller, Vec<Envelope<3>>)>>,
    sample: Mutex<SystematicSample<Envelope<3>>>,
}

impl Pass {
    fn new(
        placements: Vec<Placement>,
        spec: &Arc<JoinSpec>,
        budget: Budget,
        context: &Arc<TaskContext>,
    ) -> Arc<Self> {
        let mut cell_count = CELL_OF_EMPTY_ROWS + 1;
        let numbered = |placement: Placement| {
            cell_count += placement.cell_count();
            (cell_count - placement.cell_count(), placement)
        };
        Arc::new(Self {
            placements: placements.into_iter().map(numbered).collect(),
            cell_count,
            spec: Arc::clone(spec),
            budget,
            context: Arc::clone(context),
            idle_writers: Mutex::default(),
            sample: Mutex::new(SystematicSample::new(MAX_SAMPLE)),
        })
    }

    /// Writes each batch to the cells of the placement whose number it comes with.
    async fn run(
        self: &Arc<Self>,
        input: BoxStream<'static, Result<(usize, RecordBatch)>>,
    ) -> Result<Vec<Cell>> {
        let write = |(placement, batch)| {
            let pass = Arc::clone(self);
            on_another_thread(move || pass.write(placement, &batch))
        };
        let writes = input.map_ok(write).try_buffer_unordered(self.budget.partitions);
        writes.try_collect::<()>().await?;

        let cell_count = self.cell_count;
        let (spillers, extents): (Vec<_>, Vec<_>) = lock(&self.idle_writers).drain(..).unzip();
        let finish =
            |spiller: Spiller| on_another_thread(move || spiller.finish(cell_count).map(Arc::new));
        let files = future::try_join_all(spillers.into_iter().map(finish)).await?;
        let cell = |(cell, blocks): (usize, _)| Cell {
            extent: extents.iter().fold(EMPTY_ENVELOPE, |all, own| union(&all, &own[cell])),
            blocks,
        };
        Ok(SpilledBlock::by_group(&files, cell_count).into_iter().enumerate().map(cell).collect())
    }

    /// Empty rows have a cell to themselves, which has no sample and so is never cut again.
    fn cell_of(&self, placement: usize, envelope: &Envelope<3>) -> usize {
        let (first_cell, placement) = &self.placements[placement];
        if is_empty_envelope(envelope) {
            CELL_OF_EMPTY_ROWS
        } else {
            first_cell + placement.cell_of(envelope)
        }
    }

    fn write(&self, placement: usize, batch: &RecordBatch) -> Result<()> {
        let envelopes = envelopes_of(&self.spec.left, &self.spec.relation, batch)?;
        let idle = lock(&self.idle_writers).pop();
        let (mut spiller, mut extents) = match idle {
            Some(writer) => writer,
            None => (
                Spiller::new(&self.context, self.budget.buffer_bytes(self.cell_count))?,
                vec![EMPTY_ENVELOPE; self.cell_count],
            ),
        };
        let cell_of = |envelope: &Envelope<3>| {
            let cell = self.cell_of(placement, envelope);
            extents[cell] = union(&extents[cell], envelope);
            cell
        };
        spiller.scatter(batch, envelopes.iter().map(cell_of).enumerate())?;
        lock(&self.idle_writers).push((spiller, extents));
        let mut sample = lock(&self.sample);
        let present = envelopes.into_iter().filter(|envelope| !is_empty_envelope(envelope));
        present.for_each(|envelope| sample.offer(envelope));
        Ok(())
    }

    /// A sample of the envelopes that have been written, without the empty ones.
    fn take_sample(&self) -> Vec<Envelope<3>> {
        std::mem::replace(&mut *lock(&self.sample), SystematicSample::new(MAX_SAMPLE)).into_items()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` as a task of its own, once this future is polled.
async fn on_another_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = SpawnedTask::spawn(async move { work() }).join_unwind().await;
    outcome.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
}
