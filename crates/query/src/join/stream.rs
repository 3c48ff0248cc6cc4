//! Turning one partition's pairs into the rows that its kind of join outputs.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::RecordOutput;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryFutureExt, TryStreamExt, stream};

use super::prober::{Prober, ProbingBatch, RowPairs};
use super::spec::LoneRows;

/// The output of one partition.
pub(super) fn joined_rows(
    prober: impl Future<Output = Result<Prober>> + Send + 'static,
    input: SendableRecordBatchStream,
    schema: SchemaRef,
    batch_size: usize,
) -> SendableRecordBatchStream {
    let batches = prober.map_ok(move |prober| {
        let left_matches = unmatched(prober.indexed.index.len());
        let (input, pending) = (Some(input), VecDeque::new());
        let partition =
            Partition { prober, input, probing: None, left_matches, pending, batch_size };
        stream::try_unfold(partition, |mut partition| async move {
            Ok(partition.next_batch().await?.map(|batch| (batch, partition)))
        })
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.try_flatten_stream()))
}

struct Partition {
    prober: Prober,
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    /// The batch being searched, and which of its rows have matched.
    probing: Option<(ProbingBatch, BooleanBufferBuilder)>,
    left_matches: BooleanBufferBuilder,
    pending: VecDeque<Rows>,
    batch_size: usize,
}

/// Output rows that are chosen but not yet built.
enum Rows {
    Pairs(RecordBatch, RowPairs),
    /// Rows of one input, with that input's columns and which of all its rows matched.
    Lone {
        side: JoinSide,
        rows: UInt32Array,
        columns: Vec<ArrayRef>,
        matches: BooleanBuffer,
    },
}

impl Partition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let clock = self.prober.metrics.elapsed_compute().clone();
        loop {
            if let Some(rows) = self.pending.pop_front() {
                let _timer = clock.timer();
                return Ok(Some(self.build(rows)?.record_output(&self.prober.metrics)));
            }
            if self.probing.is_some() {
                let _timer = clock.timer();
                self.search()?;
                continue;
            }
            let Some(input) = &mut self.input else { return Ok(None) };
            match input.try_next().await? {
                Some(batch) => {
                    let matches = unmatched(batch.num_rows());
                    self.probing = Some((self.prober.open(batch)?, matches));
                }
                None => self.finish(),
            }
        }
    }

    /// Takes the search of the current batch one step on.
    fn search(&mut self) -> Result<()> {
        let Some((mut probing, mut right_matches)) = self.probing.take() else { return Ok(()) };
        let Some(pairs) = self.prober.next_pairs(&mut probing, self.batch_size)? else {
            self.queue_lone_rows(JoinSide::Right, probing.batch.columns(), right_matches.finish());
            return Ok(());
        };
        let spec = &self.prober.spec;
        let sides = [
            (JoinSide::Left, &pairs.left, &mut self.left_matches),
            (JoinSide::Right, &pairs.right, &mut right_matches),
        ];
        for (_, rows, matches) in
            sides.into_iter().filter(|(side, ..)| spec.lone_rows(*side).is_some())
        {
            rows.values().iter().for_each(|row| matches.set_bit(*row as usize, true));
        }
        if spec.emits_pairs() {
            for (start, len) in slices(pairs.left.len(), self.batch_size) {
                let part = RowPairs {
                    left: pairs.left.slice(start, len),
                    right: pairs.right.slice(start, len),
                };
                self.pending.push_back(Rows::Pairs(probing.batch.clone(), part));
            }
        }
        self.probing = Some((probing, right_matches));
        Ok(())
    }

    fn finish(&mut self) {
        self.input = None;
        let indexed = Arc::clone(&self.prober.indexed);
        if let Some(matches) = indexed.finish_partition(&self.left_matches.finish()) {
            self.queue_lone_rows(JoinSide::Left, &indexed.columns, matches);
        }
    }

    fn queue_lone_rows(&mut self, side: JoinSide, columns: &[ArrayRef], matches: BooleanBuffer) {
        let chosen = match self.prober.spec.lone_rows(side) {
            None => return,
            Some(LoneRows::Matched) => matches.clone(),
            Some(LoneRows::Unmatched) => !&matches,
            Some(LoneRows::All) => BooleanBuffer::new_set(matches.len()),
        };
        let rows = UInt32Array::from_iter_values(chosen.set_indices_u32());
        self.pending.extend(slices(rows.len(), self.batch_size).map(|(start, len)| Rows::Lone {
            side,
            rows: rows.slice(start, len),
            columns: columns.to_vec(),
            matches: matches.clone(),
        }));
    }

    fn build(&self, rows: Rows) -> Result<RecordBatch> {
        let spec = &self.prober.spec;
        let build_column = |(column, field): (_, &FieldRef)| match &rows {
            Rows::Pairs(batch, pairs) => self.prober.column(column, batch, pairs),
            Rows::Lone { side, rows, columns, matches } => Ok(match column.side {
                JoinSide::None => take(&BooleanArray::from(matches.clone()), rows, None)?,
                own if own == *side => take(&columns[column.index], rows, None)?,
                _ => new_null_array(field.data_type(), rows.len()),
            }),
        };
        let columns = spec
            .output
            .iter()
            .zip(spec.schema.fields())
            .map(build_column)
            .collect::<Result<_>>()?;
        let (Rows::Pairs(_, RowPairs { left: rows, .. }) | Rows::Lone { rows, .. }) = &rows;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&spec.schema), columns, &options)?)
    }
}

fn unmatched(rows: usize) -> BooleanBufferBuilder {
    let mut matches = BooleanBufferBuilder::new(rows);
    matches.append_n(rows, false);
    matches
}

/// The start and length of each batch that `rows` rows make.
fn slices(rows: usize, batch_size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).step_by(batch_size).map(move |start| (start, batch_size.min(rows - start)))
}
