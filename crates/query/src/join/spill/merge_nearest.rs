//! Choosing each row's nearest neighbours from among those that several cells found.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{Float64Type, UInt64Type};
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::TaskContext;

use crate::spill_file::Spiller;

/// Sorts candidate pairs on disk into buckets of right rows, each small enough to rank in memory.
pub(super) struct NearestMerger {
    k: usize,
    /// The index of the column that numbers the probe rows. The distance and the tie break follow
    /// it.
    number_column: usize,
    partition_budget: usize,
    batch_size: usize,
    /// It is chosen from the size of the first batch of pairs.
    rows_per_bucket: Option<u64>,
    spiller: Spiller,
}

impl NearestMerger {
    pub fn new(
        k: usize,
        number_column: usize,
        partition_budget: usize,
        context: &TaskContext,
    ) -> Result<Self> {
        let spiller = Spiller::new(context, partition_budget / 2)?;
        let batch_size = context.session_config().batch_size();
        Ok(Self { k, number_column, partition_budget, batch_size, rows_per_bucket: None, spiller })
    }

    pub fn add(&mut self, pairs: &RecordBatch) -> Result<()> {
        /// A row near a corner finds its `k` in each of about this many cells.
        const CELLS_PER_ROW: usize = 4;
        let pairs = crate::compaction::compact_below(pairs, 0.9)?;
        let row_bytes = get_record_batch_memory_size(&pairs).div_ceil(pairs.num_rows().max(1));
        let fitting = (self.partition_budget
            / row_bytes.saturating_mul(self.k).saturating_mul(CELLS_PER_ROW).max(1))
        .max(1);
        let per_bucket = *self.rows_per_bucket.get_or_insert(fitting as u64);
        let numbers = pairs.column(self.number_column).as_primitive::<UInt64Type>().values();
        self.spiller.scatter(
            &pairs,
            numbers.iter().map(|number| (number / per_bucket) as usize).enumerate(),
        )
    }

    /// The pairs that are among the nearest overall.
    pub fn finish(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let Self { k, number_column, batch_size, spiller, .. } = self;
        let file = spiller.finish(0)?;
        Ok((0..file.groups.len()).flat_map(move |bucket| {
            let batches = file.read(&file.groups[bucket]).collect::<Result<Vec<_>>>();
            let best = batches.map(|batches| {
                let rows = best_rows(&batches, number_column, k);
                let batches: Vec<&RecordBatch> = batches.iter().collect();
                rows.chunks(batch_size)
                    .map(|rows| Ok(interleave_record_batch(&batches, rows)?))
                    .collect()
            });
            best.unwrap_or_else(|error| vec![Err(error)])
        }))
    }
}

/// The batch and row of each right row's first `k` pairs, by distance and then tie break.
fn best_rows(batches: &[RecordBatch], number_column: usize, k: usize) -> Vec<(usize, usize)> {
    let mut ranked = Vec::new();
    for (position, batch) in batches.iter().enumerate() {
        let [numbers, ties] =
            [0, 2].map(|after| batch.column(number_column + after).as_primitive::<UInt64Type>());
        let distances = batch.column(number_column + 1).as_primitive::<Float64Type>();
        // The bits of numbers that are not negative sort as the numbers do.
        let key = |row| {
            (numbers.value(row), distances.value(row).to_bits(), ties.value(row), position, row)
        };
        ranked.extend((0..batch.num_rows()).map(key));
    }
    ranked.sort_unstable();
    let of_rows = ranked.chunk_by(|a, b| a.0 == b.0);
    of_rows
        .flat_map(|pairs| pairs.iter().take(k).map(|(.., position, row)| (*position, *row)))
        .collect()
}
