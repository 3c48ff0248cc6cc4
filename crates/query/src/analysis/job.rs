//! One run of an analysis: reading its inputs, sharing the work among threads, and sending its rows on.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton_analysis::Resources;
use craton_analysis::overlay::{Layer, Overlayer};
use craton_geometry::GeometryError;
use craton_types::Settings;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{BatchCoalescer, concat_batches};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::StreamExt;
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::table::Table;
use super::{Analysis, Operation, overlay, statistics};

/// A thread sends its rows on once it has cut this much geometry, however few they are.
const MOST_BYTES_PER_BATCH: usize = 4 << 20;

/// The batches of one input, read on a thread that may block.
pub(super) struct Input {
    schema: SchemaRef,
    operand_count: usize,
    batches: Receiver<Result<RecordBatch>>,
}

impl Input {
    /// The input's rows as they arrive, cut up as by [`Table::into_chunks`].
    pub fn into_chunks(mut self) -> impl Iterator<Item = Result<Table>> + Send {
        let operand_count = self.operand_count;
        std::iter::from_fn(move || self.batches.blocking_recv()).flat_map(move |batch| match batch
            .and_then(|batch| Table::new(&batch, operand_count))
        {
            Ok(table) => table.into_chunks().map(Ok).collect::<Vec<_>>(),
            Err(error) => vec![Err(error)],
        })
    }
}

/// What the threads of one analysis share.
pub(super) struct Job {
    pub analysis: Arc<Analysis>,
    schema: SchemaRef,
    settings: Settings,
    batch_size: usize,
    memory: MemoryReservation,
    /// Why more memory was refused. Kernels have errors of their own type, which would lose its kind.
    memory_error: Mutex<Option<DataFusionError>>,
    /// The channel is closed when the query is stopped, or needs no more rows.
    output: Sender<Result<RecordBatch>>,
}

/// Starts `analysis`. Dropping the stream stops it.
pub(super) fn start(
    analysis: &Arc<Analysis>,
    plans: &[Arc<dyn ExecutionPlan>],
    schema: SchemaRef,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let mut builder = RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 2);
    let mut inputs = Vec::new();
    for (position, plan) in plans.iter().enumerate() {
        let (sender, batches) = mpsc::channel(2);
        let stream = execute_stream(Arc::clone(plan), Arc::clone(&context))?;
        // An input that panicked would look like one that has ended, so that is sent as an error too.
        builder.spawn(async move {
            let mut stream = AssertUnwindSafe(stream).catch_unwind();
            while let Some(batch) = stream.next().await {
                let batch = batch.unwrap_or_else(|_| {
                    Err(DataFusionError::Internal("an input of an analysis panicked".to_owned()))
                });
                if sender.send(batch).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        let operand_count = analysis.operand_count(position);
        inputs.push(Input { schema: plan.schema(), operand_count, batches });
    }
    let consumer = MemoryConsumer::new(format!("the tables of {}", analysis.function));
    let job = Job {
        analysis: Arc::clone(analysis),
        schema,
        settings: Settings::of(context.session_config().options()),
        batch_size: context.session_config().batch_size(),
        memory: consumer.register(context.memory_pool()),
        memory_error: Mutex::default(),
        output: builder.tx(),
    };
    builder.spawn_blocking(move || job.run(inputs));
    Ok(builder.build())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job {
    fn run(&self, mut inputs: Vec<Input>) -> Result<()> {
        let first = inputs.remove(0);
        match (&self.analysis.operation, inputs.pop()) {
            (Operation::GlobalMoran(rule), _) => statistics::of_table(self, first, *rule),
            (_, None) => statistics::of_each_row(self, first),
            (_, Some(second)) => overlay::run(self, first, second),
        }
    }

    /// Reads a whole input into memory.
    pub fn hold(&self, mut input: Input) -> Result<Table> {
        let mut batches = Vec::new();
        let mut counter = RecordBatchMemoryCounter::new();
        while let Some(batch) = input.batches.blocking_recv().transpose()? {
            self.memory.try_grow(counter.count_batch(&batch))?;
            batches.push(batch);
        }
        Table::new(&concat_batches(&input.schema, &batches)?, input.operand_count)
    }

    /// Calls a kernel with all the threads.
    pub fn kernel<T>(
        &self,
        call: impl FnOnce(Resources<'_>) -> craton_geometry::Result<T>,
    ) -> Result<T> {
        let claim = |bytes: usize| {
            if self.output.is_closed() {
                return Err(GeometryError::new("the query was stopped"));
            }
            if bytes == 0 {
                return Ok(());
            }
            self.memory.try_grow(bytes).map_err(|memory_error| {
                *lock(&self.memory_error) = Some(memory_error);
                GeometryError::new("the memory limit is too low")
            })
        };
        let pool = &self.settings.pool;
        let strategy = self.settings.index;
        call(Resources { pool, strategy, claim: &claim }).map_err(|error| {
            lock(&self.memory_error).take().unwrap_or_else(|| {
                DataFusionError::Execution(format!("{}: {error}", self.analysis.function))
            })
        })
    }

    /// Runs `work` on each chunk in the thread pool, and sends on the rows that it makes. Only this
    /// thread waits for the input and for the reader, so a stalled query holds none of the workers.
    pub fn for_each_chunk(
        &self,
        chunks: impl Iterator<Item = Result<Table>>,
        layer: &Layer,
        work: impl Fn(&mut Overlayer<'_>, Table) -> Result<RecordBatch> + Sync,
    ) -> Result<()> {
        let mut chunks = chunks.take_while(|_| !self.output.is_closed()).peekable();
        if let Some(Ok(first)) = chunks.peek() {
            layer.prepare_for(&first.wkb);
        }
        let new_state = || ChunkState {
            overlayer: layer.overlayer(),
            rows: BatchCoalescer::new(Arc::clone(&self.schema), self.batch_size),
            bytes: 0,
        };
        let run = |state: &mut ChunkState<'_>, chunk: Table| -> Result<Vec<RecordBatch>> {
            if self.output.is_closed() {
                return Ok(Vec::new());
            }
            state.bytes += chunk.wkb.total_buffer_bytes_used();
            state.rows.push_batch(work(&mut state.overlayer, chunk)?)?;
            state.take_batches(state.bytes >= MOST_BYTES_PER_BATCH)
        };
        let send_all = |batches: Vec<RecordBatch>| batches.iter().for_each(|rows| self.send(rows));
        for mut state in self.settings.pool.for_each_unordered(chunks, new_state, run, send_all)? {
            send_all(state.take_batches(true)?);
        }
        Ok(())
    }

    /// Output rows, of which there may be some even if no column is read.
    pub fn batch(&self, columns: Vec<ArrayRef>, row_count: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }

    /// Sends rows on, and waits while the reader is behind.
    pub fn send(&self, rows: &RecordBatch) {
        for start in (0..rows.num_rows()).step_by(self.batch_size) {
            let batch = rows.slice(start, self.batch_size.min(rows.num_rows() - start));
            if self.output.blocking_send(Ok(batch)).is_err() {
                return;
            }
        }
    }
}

/// What one worker keeps from chunk to chunk.
struct ChunkState<'a> {
    overlayer: Overlayer<'a>,
    rows: BatchCoalescer,
    /// The size of the geometries that it has cut since it last flushed its rows.
    bytes: usize,
}

impl ChunkState<'_> {
    /// The batches that are full, and if `flushes`, the last one too.
    fn take_batches(&mut self, flushes: bool) -> Result<Vec<RecordBatch>> {
        if flushes {
            self.rows.finish_buffered_batch()?;
            self.bytes = 0;
        }
        Ok(std::iter::from_fn(|| self.rows.next_completed_batch()).collect())
    }
}
