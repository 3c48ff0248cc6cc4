//! Joining the cells of a join on disk, each with the in-memory join.

use std::sync::{Arc, PoisonError};

use craton_functions::condition::Relation;
use craton_index::ThreadPool;
use craton_types::Settings;
use datafusion::arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::{JoinSide, JoinType, Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc::Sender;

use super::blocks::{self, SpilledBlock};
use super::build::{ChunkSource, SpilledBuildSide};
use super::merge_nearest::NearestMerger;
use super::team::{Queue, ROW_NUMBER, Task, Team, numbers_rows};
use crate::compaction::compact;
use crate::join::build_side::BuildSideBuilder;
use crate::join::metrics::JoinMetrics;
use crate::join::nearest::Ranker;
use crate::join::output::preserved_rows;
use crate::join::prober::Prober;
use crate::join::spec::{DISTANCE, JoinSpec, RANK, TIE_BREAK};
use crate::join::stream::joined_rows;

/// What one partition needs in order to run.
#[derive(Clone)]
pub(in crate::join) struct SpilledJoin {
    pub left: Arc<SpilledBuildSide>,
    pub left_schema: SchemaRef,
    /// The number of columns on the probe side.
    pub right_width: usize,
    pub spec: Arc<JoinSpec>,
    pub context: Arc<TaskContext>,
    pub metrics: JoinMetrics,
}

/// Where a partition's rows go.
struct Output(Sender<Result<RecordBatch>>);

impl Output {
    async fn send(&self, batch: RecordBatch) {
        // Should the receiver be gone, this task is being aborted anyway.
        drop(self.0.send(Ok(batch)).await);
    }
}

impl SpilledJoin {
    /// The output of the partition that is number `member` in `team`.
    pub fn rows(self, team: Arc<Team>, member: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let mut rows = RecordBatchReceiverStream::builder(Arc::clone(&self.spec.schema), 2);
        let output = Output(rows.tx());
        rows.spawn(async move {
            let queue = team.queue(member, &self).await?;
            if queue.work(|task| self.run(task, queue, &output)).await? {
                self.send_nearest(queue, &output).await?;
                self.send_preserved(queue, &output).await?;
            }
            Ok(())
        });
        rows.build().boxed()
    }

    async fn run(&self, task: &Task, queue: &Queue, output: &Output) -> Result<()> {
        if !numbers_rows(&self.spec) {
            let mut batches = self.join(task, Arc::clone(&self.spec)).await?;
            while let Some(batch) = batches.try_next().await? {
                output.send(batch).await;
            }
            return Ok(());
        }
        let in_cell = self.spec_within_cells();
        let number_column = in_cell.output.iter().position(|column| *column == self.row_number());
        let number_column = number_column.unwrap_or_default();
        let mut batches = self.join(task, Arc::new(in_cell)).await?;
        while let Some(batch) = batches.try_next().await? {
            let numbers = batch.column(number_column).as_primitive::<UInt64Type>();
            numbers.iter().flatten().for_each(|row| queue.note_match(row));
            if let Relation::Nearest(_, k) = self.spec.relation {
                let merger = &mut *queue.merger.lock().unwrap_or_else(PoisonError::into_inner);
                let budget = self.left.budget.partition_bytes;
                let merger = match merger {
                    Some(merger) => merger,
                    None => {
                        merger.insert(NearestMerger::new(k, number_column, budget, &self.context)?)
                    }
                };
                merger.add(&batch)?;
            } else if self.spec.emits_pairs() {
                output.send(self.without_extras(&batch)?).await;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Outputs the nearest neighbours among those that all cells found.
    async fn send_nearest(&self, queue: &Queue, output: &Output) -> Result<()> {
        let merger = queue.merger.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(merger) = merger else { return Ok(()) };
        let outputs = self.spec.output.len();
        let mut ranker = Ranker::default();
        for batch in merger.finish()? {
            // Each cell ranked only its own neighbours, so the ranks are computed again over all
            // cells.
            let (schema, mut columns, _) = batch?.into_parts();
            let numbers = columns[outputs].as_primitive::<UInt64Type>().values();
            let ranks = Arc::new(ranker.ranks(numbers.iter().copied()));
            for position in (0..outputs).filter(|position| self.spec.output[*position] == RANK) {
                columns[position] = ranks.clone();
            }
            output.send(self.without_extras(&RecordBatch::try_new(schema, columns)?)?).await;
        }
        Ok(())
    }

    /// Outputs the probe rows that the join gives without a partner.
    async fn send_preserved(&self, queue: &Queue, output: &Output) -> Result<()> {
        let mut batches = blocks::read(queue.all_probes.clone());
        while let Some(batch) = batches.try_next().await? {
            let numbers = batch.column(self.right_width).as_primitive::<UInt64Type>().values();
            let matches = numbers.iter().map(|row| queue.has_matched(*row)).collect();
            for rows in
                preserved_rows(&self.spec, JoinSide::Right, batch.columns(), matches, usize::MAX)
            {
                output.send(rows?).await;
            }
        }
        Ok(())
    }

    /// The column that numbers the probe rows, which follows their own.
    fn row_number(&self) -> ColumnIndex {
        ColumnIndex { index: self.right_width, side: JoinSide::Right }
    }

    /// The join to run within one cell. It cannot tell whether a probe row matches in another cell,
    /// so it preserves no probe rows. Instead it outputs the numbers of those that match, after the
    /// other columns.
    fn spec_within_cells(&self) -> JoinSpec {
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
        let mut extras = vec![(self.row_number(), ROW_NUMBER, DataType::UInt64)];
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

    /// Indexes the task's chunk, and streams its probe rows past that.
    async fn join(
        &self,
        task: &Task,
        spec: Arc<JoinSpec>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let chunk = &self.left.chunks[task.chunk];
        let mut builder = BuildSideBuilder::new(Arc::clone(&spec), Arc::clone(&self.left_schema));
        let mut batches = chunk.read(&self.context)?;
        while let Some(batch) = batches.try_next().await? {
            builder.push(compact(&batch)?)?;
        }
        let memory =
            MemoryConsumer::new("one part of a spatial join").register(self.context.memory_pool());
        // The chunk was sized to fit, and cannot be made smaller.
        memory.grow(builder.bytes);
        let config = self.context.session_config();
        let build_side = builder.finish(
            (Settings::of(config.options()).index, ThreadPool::SERIAL),
            Arc::clone(&task.matches),
            memory,
        )?;
        if let ChunkSource::InPlace(_, _, bounds) = &chunk.source {
            let extent = build_side.index.extent();
            if !extent.is_empty() && !bounds.covers(&extent) {
                return exec_err!(
                    "a file of a spatial join is damaged: a row lies outside its row group's bounding box\n\
                     help: copy it to a new file with COPY, which computes the boxes again"
                );
            }
            self.metrics.cells_read_in_place.add(1);
        }
        let probes = task.probes.iter().map(SpilledBlock::rows).sum();
        let metrics = self.metrics.clone();
        let prober = Prober::new(Arc::new(build_side), spec, probes, &self.context, metrics)?
            .without_gpu_cost_probe();
        Ok(joined_rows(prober, blocks::read(task.probes.clone()), config.batch_size()))
    }

    fn without_extras(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns()[..self.spec.output.len()].to_vec();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.spec.schema), columns, &options)?)
    }
}
