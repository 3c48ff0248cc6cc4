//! Joining one partition of the probe side to a build side on disk.

use std::sync::Arc;

use craton_functions::condition::Relation;
use craton_index::ThreadPool;
use craton_types::Settings;
use datafusion::arrow::array::{AsArray, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc::Sender;

use super::build::{CellChunk, SpilledBuildSide};
use super::merge_nearest::NearestMerger;
use crate::join::build_side::BuildSideBuilder;
use crate::join::metrics::JoinMetrics;
use crate::join::nearest::Ranker;
use crate::join::output::{preserved_rows, unmatched};
use crate::join::prober::Prober;
use crate::join::spec::{DISTANCE, JoinSpec, RANK, TIE_BREAK};
use crate::join::stream::joined_rows;
use crate::spill_file::{SpilledBatches, Spiller};

/// What one partition needs in order to run.
pub(in crate::join) struct SpilledJoin {
    pub left: Arc<SpilledBuildSide>,
    pub left_schema: SchemaRef,
    pub spec: Arc<JoinSpec>,
    pub context: Arc<TaskContext>,
    pub metrics: JoinMetrics,
}

impl SpilledJoin {
    /// The partition's output.
    pub fn rows(self, input: SendableRecordBatchStream) -> BoxStream<'static, Result<RecordBatch>> {
        let mut output = RecordBatchReceiverStream::builder(Arc::clone(&self.spec.schema), 1);
        let sender = output.tx();
        output.spawn(self.run(input, sender));
        output.build().boxed()
    }

    async fn run(
        self,
        input: SendableRecordBatchStream,
        sender: Sender<Result<RecordBatch>>,
    ) -> Result<()> {
        // Should the receiver be gone, this task is being aborted anyway.
        let send = async |batch| drop(sender.send(Ok(batch)).await);
        let width = input.schema().fields().len();
        let outputs = self.spec.output.len();
        let (right, rows) = self.scatter(input).await?;
        self.metrics.spill.spill_file_count.add(1);
        self.metrics.spill.spilled_rows.add(rows);
        self.metrics.spill.spilled_bytes.add(right.size());

        let in_cell = Arc::new(self.spec_within_cells(width));
        let number_column = in_cell
            .output
            .iter()
            .position(|column| *column == row_number(width))
            .unwrap_or_default();
        let is_output =
            self.spec.emits_pairs() || self.spec.preserved_rows(JoinSide::Left).is_some();
        let mut merger = match self.spec.relation {
            Relation::Nearest(_, k) => {
                Some(NearestMerger::new(k, outputs, self.left.partition_budget, &self.context)?)
            }
            _ => None,
        };
        let mut matches = unmatched(rows);
        for chunk in &self.left.chunks {
            let mut batches = self.join_chunk(chunk, &right, &in_cell)?;
            while let Some(batch) = batches.try_next().await? {
                let numbers = batch.column(number_column).as_primitive::<UInt64Type>();
                numbers.iter().flatten().for_each(|row| matches.set_bit(row as usize, true));
                match &mut merger {
                    Some(merger) => merger.add(&batch)?,
                    None if is_output => send(self.without_extras(&batch)?).await,
                    None => {}
                }
                tokio::task::yield_now().await;
            }
        }
        let mut ranker = Ranker::default();
        for batch in merger.map(NearestMerger::finish).transpose()?.into_iter().flatten() {
            // Each cell ranked only its own neighbours, so the ranks are computed again over all
            // cells.
            let (schema, mut columns, _) = batch?.into_parts();
            let numbers = columns[outputs].as_primitive::<UInt64Type>().values();
            let ranks = Arc::new(ranker.ranks(numbers.iter().copied()));
            for position in (0..outputs).filter(|position| self.spec.output[*position] == RANK) {
                columns[position] = ranks.clone();
            }
            send(self.without_extras(&RecordBatch::try_new(schema, columns)?)?).await;
        }

        let matches = matches.finish();
        let mut first = 0;
        for batch in right.read(&right.groups[self.left.file.groups.len()]) {
            let batch = batch?;
            for rows in preserved_rows(
                &self.spec,
                JoinSide::Right,
                batch.columns(),
                matches.slice(first, batch.num_rows()),
                usize::MAX,
            ) {
                send(rows?).await;
            }
            first += batch.num_rows();
        }
        Ok(())
    }

    /// Numbers the probe rows, writes them to disk by cell, and counts them. If the join preserves
    /// probe rows, one more group after the cells holds them all.
    async fn scatter(
        &self,
        mut input: SendableRecordBatchStream,
    ) -> Result<(SpilledBatches, usize)> {
        let mut fields = input.schema().fields().to_vec();
        fields.push(Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, false)));
        let schema = Arc::new(Schema::new(fields));
        let cells = self.left.file.groups.len();
        let mut spiller = Spiller::new(&self.context, self.left.partition_budget / 2)?;
        let mut rows = 0;
        while let Some(batch) = input.try_next().await? {
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(
                (rows..rows + batch.num_rows()).map(|row| row as u64),
            )));
            rows += batch.num_rows();
            spiller.scatter(
                &RecordBatch::try_new(Arc::clone(&schema), columns)?,
                self.left.routes(&self.spec, &batch)?,
            )?;
            if self.spec.preserved_rows(JoinSide::Right).is_some() {
                spiller.append(&batch, cells)?;
            }
        }
        Ok((spiller.finish(cells + 1)?, rows))
    }

    /// The join to run within one cell. It cannot tell whether a probe row matches in another cell,
    /// so it preserves no probe rows. Instead it outputs the numbers of those that match, after the
    /// other columns.
    fn spec_within_cells(&self, width: usize) -> JoinSpec {
        let mut spec = JoinSpec::clone(&self.spec);
        let mut fields: Vec<Field> =
            spec.schema.fields().iter().map(|field| Field::clone(field)).collect();
        spec.join_type = match spec.join_type {
            JoinType::Right => JoinType::Inner,
            JoinType::Full => JoinType::Left,
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                spec.output.clear();
                fields.clear();
                JoinType::RightSemi
            }
            others => others,
        };
        let mut extras = vec![(row_number(width), ROW_NUMBER, DataType::UInt64)];
        if matches!(spec.relation, Relation::Nearest(..)) {
            extras.extend([
                (DISTANCE, "distance", DataType::Float64),
                (TIE_BREAK, "tie break", DataType::UInt64),
            ]);
        }
        for (column, name, data_type) in extras {
            spec.output.push(column);
            fields.push(Field::new(name, data_type, true));
        }
        JoinSpec { schema: Arc::new(Schema::new(fields)), ..spec }
    }

    fn join_chunk(
        &self,
        chunk: &CellChunk,
        right: &SpilledBatches,
        spec: &Arc<JoinSpec>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let blocks = &right.groups[chunk.cell];
        if blocks.is_empty() && spec.preserved_rows(JoinSide::Left).is_none() {
            return Ok(stream::empty().boxed());
        }
        let mut builder = BuildSideBuilder::new(Arc::clone(spec), Arc::clone(&self.left_schema));
        self.left.file.read(&chunk.blocks).try_for_each(|batch| builder.push(batch?))?;
        let memory =
            MemoryConsumer::new("one part of a spatial join").register(self.context.memory_pool());
        // The chunk was sized to fit, and cannot be made smaller.
        memory.grow(builder.bytes);
        let config = self.context.session_config();
        let build_side = builder.finish(
            (Settings::of(config.options()).index, ThreadPool::SERIAL),
            Arc::clone(&chunk.matches),
            memory,
        )?;
        let probes = blocks.iter().map(|block| block.rows).sum();
        let prober = Prober::new(
            Arc::new(build_side),
            Arc::clone(spec),
            probes,
            &self.context,
            self.metrics.clone(),
        )?
        .without_gpu_cost_probe();
        Ok(joined_rows(prober, stream::iter(right.read(blocks)).boxed(), config.batch_size()))
    }

    fn without_extras(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns()[..self.spec.output.len()].to_vec();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.spec.schema), columns, &options)?)
    }
}

const ROW_NUMBER: &str = "row number";

/// The column that numbers a partition's probe rows, which follows the `width` columns of their own.
fn row_number(width: usize) -> ColumnIndex {
    ColumnIndex { index: width, side: JoinSide::Right }
}
