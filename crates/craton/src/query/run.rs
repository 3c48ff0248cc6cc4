//! Running a query: to a stream, to memory, to text or to files.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use craton_formats::{Target, TextFormat, TextWriter, WriteOptions, Written};
use craton_query::wait_for_turn;
use craton_types::Inference;
use craton_types::executor::cancelled;
use craton_types::sink::{Sink, write_plan};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::DataFrame;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};

use super::Query;
use super::replanning::{catch_panic, panic_error};
use crate::{Error, Result};

/// The most output that is held back while a schema mismatch is possible. A query that ends within it
/// needs no separate pass to check its sampled columns.
const HELD_BYTES: usize = 32 << 20;

impl Query {
    /// Runs the query, and returns its rows as they come. Those of a query that only filters and
    /// computes columns of one table come in that table's order.
    ///
    /// The columns cannot change once rows have gone out. So if their types come from a sample of
    /// text files, the first rows come only when the rest of those files is known to fit.
    pub async fn stream(self) -> Result<Rows> {
        self.stream_in(None, usize::MAX).await
    }

    /// Does as [`Self::stream`] for rows that are to be shown, by a caller that stops once it has more
    /// than `wanted`. Where the session has set no time zone, their instants are in UTC, and not in
    /// the zones that their columns are labelled with.
    pub async fn stream_for_display(self, wanted: usize) -> Result<Rows> {
        self.stream_in(Some("UTC"), wanted).await
    }

    async fn stream_in(self, default_zone: Option<&'static str>, wanted: usize) -> Result<Rows> {
        let context = self.context.clone();
        let rows = self.with_retry(move |query| query.start_when_sound(default_zone, wanted));
        // The columns come first, as a batch of no rows.
        let rows = rows
            .map_ok(|rows| stream::iter([Ok(RecordBatch::new_empty(rows.schema()))]).chain(rows));
        let mut batches = context.stream(rows.try_flatten_stream())?;
        let columns = batches.try_next().await?.ok_or_else(cancelled)?;
        Ok(Rows { schema: columns.schema(), batches })
    }

    /// Starts the query, and holds its rows back until no schema mismatch can follow them.
    async fn start_when_sound(
        self,
        default_zone: Option<&'static str>,
        wanted: usize,
    ) -> Result<Rows> {
        let is_sampled = self.inference != Inference::AllRows
            && craton_formats::relies_on_sample(self.logical_plan())?;
        let mut rows = self.start(default_zone)?;
        let mut held = Vec::new();
        let mut count = 0;
        let mut bytes = 0;
        while let Some(batch) = rows.try_next().await? {
            count += batch.num_rows();
            bytes += batch.get_array_memory_size();
            held.push(Ok(batch));
            if !is_sampled || count > wanted {
                break;
            }
            if bytes > HELD_BYTES {
                self.check_samples().await?;
                break;
            }
        }
        Ok(Rows { batches: stream::iter(held).chain(rows.batches).boxed(), ..rows })
    }

    /// Reads the sampled columns through, and fails if a value does not fit. Any other error is left
    /// for the query itself to meet, which a `LIMIT` may spare it.
    async fn check_samples(&self) -> Result<()> {
        let state = &*self.planned.state;
        for check in craton_formats::sample_checks(&state.optimize(self.logical_plan())?)? {
            let outcome = DataFrame::new(state.clone(), check).collect().await.map_err(Error::from);
            if let Err(error) = outcome
                && error.is_schema_mismatch()
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Runs the query, and returns all its rows.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.attempt(|query| async move { query.start(None)?.try_collect().await }).await
    }

    /// Runs the query, and prints its rows as they come.
    pub async fn print(self, format: TextFormat, out: impl Write) -> Result<()> {
        let warnings = self.context.warnings();
        let declared = craton_formats::InheritedMetadata::of(self.logical_plan());
        let mut rows = self.stream_for_display(usize::MAX).await?;
        if rows.schema.fields().is_empty() {
            return Ok(());
        }
        let mut writer = TextWriter::new(out, format, declared.mark(rows.schema()), warnings)?;
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch)?;
        }
        Ok(writer.finish()?)
    }

    /// Runs the query, writes its rows to the file or folder at `path`, and gives their number.
    ///
    /// If it fails or is dropped, whatever was at `path` stays as it was.
    pub async fn write(self, path: &str, options: WriteOptions) -> Result<u64> {
        let target = Target::new(path, options, &self.context.access()).await?;
        Ok(self.write_to(Arc::new(target)).await?.rows)
    }

    /// Runs the plan that `COPY` would make of the query and `sink`.
    pub(crate) async fn write_to(self, sink: Arc<dyn Sink>) -> Result<Written> {
        sink.check(self.logical_plan()).await?;
        self.attempt(move |query| {
            let sink = Arc::clone(&sink);
            async move {
                let (state, rows) = query.planned.to_written_frame()?.into_parts();
                let schema = Arc::clone(rows.schema().inner());
                let count = DataFrame::new(state, write_plan(rows, sink)?).collect().await?;
                let counts = count.iter().map(|batch| batch.column(0).as_primitive::<UInt64Type>());
                Ok(Written { rows: counts.flatten().flatten().sum(), schema })
            }
        })
        .await
    }

    /// Runs the query, and folds each of its partitions into a state, on the thread that makes its
    /// rows. In the batches geometry has its internal type.
    pub async fn fold<S: Send + 'static>(
        self,
        start: impl Fn() -> S + Send + Sync + 'static,
        step: fn(&mut S, RecordBatch) -> Result<(), DataFusionError>,
    ) -> Result<Vec<S>> {
        let start = Arc::new(start);
        let fold = move |query: Self, start: Arc<dyn Fn() -> S + Send + Sync>| async move {
            let (plan, context) = query.planned.ready_to_run().await?;
            let mut tasks = Vec::new();
            for mut batches in execute_stream_partitioned(plan, context)? {
                let mut state = start();
                tasks.push(SpawnedTask::spawn(async move {
                    while let Some(batch) = batches.try_next().await? {
                        step(&mut state, batch)?;
                    }
                    Result::<S>::Ok(state)
                }));
            }
            futures::future::try_join_all(tasks.into_iter().map(outcome_of)).await
        };
        self.attempt(move |query| fold(query, Arc::clone(&start) as _)).await
    }

    /// Runs the query, only to see whether it fails.
    pub(crate) async fn read_through(self) -> Result<()> {
        self.attempt(|query| async move {
            query.start(None)?.try_for_each(|_| std::future::ready(Ok(()))).await
        })
        .await
    }

    /// Does as [`Self::with_retry`] on the session's threads, until the query is cancelled.
    async fn attempt<T, F>(self, run: impl Fn(Self) -> F + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.context.clone().run(self.with_retry(run)).await?
    }

    /// Applies `run` to the query, and once more with wider types after a schema mismatch.
    async fn with_retry<T, F>(self, run: impl Fn(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let context = self.context.clone();
        context.mark_latest();
        let _turn = wait_for_turn(self.planned.state.runtime_env(), &self.planned.plan).await;
        craton_formats::write_rejects(self.logical_plan()).await?;
        let factory = Arc::clone(&self.factory);
        let inference = self.inference;
        let first = run(self);
        match first.await {
            Err(error) if error.is_schema_mismatch() && inference != Inference::AllRows => {}
            result => return result,
        }
        let frame = catch_panic(factory(Inference::AllRows)).await?;
        let second = run(Self::new(context, factory, Inference::AllRows, frame));
        second.await
    }

    fn start(&self, default_zone: Option<&'static str>) -> Result<Rows> {
        let planned = Arc::clone(&self.planned);
        let batches = async move {
            let (plan, context) = planned.ready_to_run().await?;
            craton_formats::execute_in_order(plan, context)
        };
        let batches = batches.try_flatten_stream();
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let planned = Arc::clone(&self.planned);
        let schema =
            planned.export(&RecordBatch::new_empty(self.own_schema()), default_zone)?.schema();
        let export = move |batch: std::thread::Result<Result<RecordBatch, _>>| {
            Ok(planned.export(&batch.map_err(panic_error)??, default_zone)?)
        };
        Ok(Rows {
            schema,
            batches: AssertUnwindSafe(batches).catch_unwind().map(export).fuse().boxed(),
        })
    }
}

async fn outcome_of<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.await.map_err(|cause| {
        panic_error(cause.try_into_panic().unwrap_or_else(|other| Box::new(other)))
    })?
}

/// The batches of a running query, none of them empty. Dropping it stops the query.
pub struct Rows {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Rows {
    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}
