//! Streaming one partition of the right input past an index in memory.

use craton_types::interrupt;
use datafusion::arrow::array::{BooleanBufferBuilder, RecordBatch};
use datafusion::common::{JoinSide, Result};
use futures::{StreamExt, stream};

use super::output::{batch_of, preserved_rows, slices, unmatched};
use super::prober::{Prober, ProbingBatch, RowPairs};
use crate::gpu::Batches;

/// The join's output for `input`.
pub(super) fn joined_rows(prober: Prober, input: Batches, batch_size: usize) -> Batches {
    let left_matches = unmatched(prober.build_side.index.len());
    let partition =
        Partition { prober, input: Some(input), step: Step::Idle, left_matches, batch_size };
    let next = |mut partition: Partition| async move {
        Ok(partition.next_batch().await?.map(|batch| (batch, partition)))
    };
    stream::try_unfold(partition, next).boxed()
}

struct Partition {
    prober: Prober,
    /// `None` once it has ended.
    input: Option<Batches>,
    step: Step,
    left_matches: BooleanBufferBuilder,
    batch_size: usize,
}

enum Step {
    Idle,
    Searching(Box<Searching>),
    /// The preserved rows of one input are being output.
    Preserved(Box<dyn Iterator<Item = Result<RecordBatch>> + Send>),
}

/// A batch being searched.
struct Searching {
    probing: ProbingBatch,
    matches: BooleanBufferBuilder,
    /// Pairs that are found but not yet output, a batch of them in each.
    pending: Vec<RowPairs>,
}

impl Partition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let clock = self.prober.metrics.baseline.elapsed_compute().clone();
        loop {
            let timer = clock.timer();
            if let Some(batch) = self.advance()? {
                return Ok(Some(batch));
            }
            timer.done();
            let Some(input) = &mut self.input else { return Ok(None) };
            self.step = match self.prober.open_next(input).await? {
                Some(probing) => {
                    let matches = unmatched(probing.batch.num_rows());
                    Step::Searching(Box::new(Searching { probing, matches, pending: Vec::new() }))
                }
                None => self.finish(),
            };
        }
    }

    /// The next batch that needs no more input.
    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            interrupt::check();
            let Searching { probing, matches, pending } = match &mut self.step {
                Step::Idle => return Ok(None),
                Step::Preserved(batches) => return batches.next().transpose(),
                Step::Searching(searching) => &mut **searching,
            };
            if let Some(pairs) = pending.pop() {
                let column = |column: &_, _: &_| self.prober.column(column, &probing.batch, &pairs);
                return batch_of(&self.prober.spec, pairs.left.len(), column).map(Some);
            }
            let found = self.prober.next_pairs(probing, self.batch_size)?;
            let spec = &self.prober.spec;
            let Some(pairs) = found else {
                let rows = preserved_rows(
                    spec,
                    JoinSide::Right,
                    probing.batch.columns(),
                    matches.finish(),
                    self.batch_size,
                );
                self.step = Step::Preserved(Box::new(rows));
                continue;
            };
            let sides = [
                (JoinSide::Left, &pairs.left, &mut self.left_matches),
                (JoinSide::Right, &pairs.right, matches),
            ];
            for (_, rows, matches) in
                sides.into_iter().filter(|(side, ..)| spec.preserved_rows(*side).is_some())
            {
                rows.values().iter().for_each(|row| matches.set_bit(*row as usize, true));
            }
            if spec.emits_pairs() {
                pending.extend(
                    slices(pairs.left.len(), self.batch_size)
                        .map(|(start, len)| pairs.slice(start, len)),
                );
            }
        }
    }

    fn finish(&mut self) -> Step {
        self.input = None;
        let Prober { build_side, spec, .. } = &self.prober;
        build_side.matches.finish_partition(self.left_matches.finish()).map_or(
            Step::Idle,
            |matches| {
                Step::Preserved(Box::new(preserved_rows(
                    spec,
                    JoinSide::Left,
                    &build_side.columns,
                    matches,
                    self.batch_size,
                )))
            },
        )
    }
}
