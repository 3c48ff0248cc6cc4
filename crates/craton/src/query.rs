//! A planned statement, and its result.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use craton_functions::geoarrow;
use craton_io::{
    Inference, Target, TextFormat, TextWriter, WriteOptions, Written, execute_in_order,
};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use datafusion::prelude::DataFrame;
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};

use crate::statement::position_of;
use crate::{Error, Result, memory};

/// Plans a query, surveying its text files as thoroughly as it is told.
pub(crate) type Recipe =
    Arc<dyn Fn(Inference) -> BoxFuture<'static, Result<DataFrame, DataFusionError>> + Send + Sync>;

/// A planned statement.
///
/// The columns of text files are found from a sample. If a later row does not fit them before any
/// row has been returned, the query is planned again from all rows, so its schema can still widen.
#[derive(Clone)]
pub struct Query {
    recipe: Recipe,
    inference: Inference,
    frame: Arc<DataFrame>,
}

impl Query {
    pub(crate) async fn plan(recipe: Recipe) -> Result<Self> {
        let mut inference = Inference::Sample;
        loop {
            match Self::plan_with(Arc::clone(&recipe), inference).await {
                Err(error) if error.inference_to_try() > inference => {
                    inference = error.inference_to_try()
                }
                planned => return planned,
            }
        }
    }

    async fn plan_with(recipe: Recipe, inference: Inference) -> Result<Self> {
        let frame =
            AssertUnwindSafe(recipe(inference)).catch_unwind().await.map_err(panic_error)??;
        Ok(Self { recipe, inference, frame: Arc::new(frame) })
    }

    /// A query that is never planned again.
    pub(crate) fn fixed(frame: impl Into<Arc<DataFrame>>) -> Self {
        let frame = frame.into();
        let same = Arc::clone(&frame);
        let recipe: Recipe = Arc::new(move |_| future::ok(DataFrame::clone(&same)).boxed());
        Self { recipe, inference: Inference::AllRows, frame }
    }

    /// The query that `step` makes of the plans of `inputs`, now and whenever it is planned again.
    pub(crate) async fn derive<F>(
        inputs: Vec<Self>,
        step: impl Fn(Vec<LogicalPlan>, Inference) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<DataFrame, DataFusionError>> + Send,
    {
        let parts = Arc::new((inputs, step));
        Self::plan(Arc::new(move |inference| {
            let parts = Arc::clone(&parts);
            async move {
                let ((inputs, step), mut plans) = (&*parts, Vec::new());
                for input in inputs {
                    plans.push(match inference <= input.inference {
                        true => input.frame.logical_plan().clone(),
                        false => (input.recipe)(inference).await?.into_unoptimized_plan(),
                    });
                }
                let frame = step(plans, inference).await?;
                Ok(if inputs.is_empty() { frame } else { keeping_order(frame) })
            }
            .boxed()
        }))
        .await
    }

    pub(crate) fn datafusion(&self) -> &Arc<DataFrame> {
        &self.frame
    }

    /// The query with `step` applied to its rows, now and whenever it is planned again.
    pub fn then(
        self,
        step: impl Fn(DataFrame) -> Result<DataFrame, DataFusionError> + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let Self { recipe, inference, frame } = self;
        let frame = Arc::new(step(Arc::unwrap_or_clone(frame))?);
        let recipe: Recipe = Arc::new(move |inference| {
            let step = step.clone();
            recipe(inference).map(move |frame| step(frame?)).boxed()
        });
        Ok(Self { recipe, inference, frame })
    }

    /// The result's columns, with geometry in its internal type.
    pub fn own_schema(&self) -> SchemaRef {
        Arc::clone(self.frame.schema().inner())
    }

    /// The result's columns. A statement that returns no rows, such as `CREATE VIEW`, has none.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(geoarrow::export(&RecordBatch::new_empty(self.own_schema()))?.schema())
    }

    /// The types that `$1` to `$n` must have, in a statement that was planned without their values.
    /// A type is `None` where nothing decides it, and geometry has its internal type.
    pub fn parameter_types(&self) -> Result<Vec<Option<DataType>>> {
        let mut types = self.frame.logical_plan().get_parameter_types()?;
        let count = types.keys().filter_map(|name| position_of(name.strip_prefix('$')?)).max();
        Ok((1..=count.unwrap_or(0)).map(|at| types.remove(&format!("${at}")).flatten()).collect())
    }

    /// The plan that DataFusion would run, in which geometry has its internal type.
    pub async fn physical_plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.frame.create_physical_plan().await?)
    }

    /// Runs the query, and returns its rows as they come. Those of a query that only filters and
    /// computes columns of one table come in that table's order.
    pub async fn stream(self) -> Result<Rows> {
        self.attempt(async |query| {
            let mut rows = query.start()?;
            let first = rows.try_next().await?;
            Ok(Rows { batches: stream::iter(first.map(Ok)).chain(rows.batches).boxed(), ..rows })
        })
        .await
    }

    /// Runs the query, and returns all its rows.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.attempt(async |query| query.start()?.try_collect().await).await
    }

    /// Runs the query, and prints its rows as they come.
    pub async fn print(self, format: TextFormat, out: impl Write) -> Result<()> {
        let warnings = self.frame.task_ctx().session_config().get_extension().unwrap_or_default();
        let mut rows = self.stream().await?;
        if rows.schema.fields().is_empty() {
            return Ok(());
        }
        let mut writer = TextWriter::new(out, format, rows.schema(), warnings)?;
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch)?;
        }
        Ok(writer.finish()?)
    }

    /// Runs the query, writes its rows to the file or folder at `path`, and gives their number.
    ///
    /// If it fails or is dropped, whatever was at `path` stays as it was.
    pub async fn write(self, path: &str, options: WriteOptions) -> Result<u64> {
        Ok(self.write_to(&Target::new(path, options).await?).await?.rows)
    }

    pub(crate) async fn write_to(self, target: &Target) -> Result<Written> {
        let write = |query: Self| {
            AssertUnwindSafe(target.write(Arc::unwrap_or_clone(query.frame))).catch_unwind()
        };
        self.attempt(|query| write(query).map(|written| Ok(written.map_err(panic_error)??))).await
    }

    /// Runs the query, and folds each of its partitions into a state, on the thread that makes its
    /// rows. In the batches geometry has its internal type.
    pub async fn fold<S: Send + 'static>(
        self,
        start: impl Fn() -> S,
        step: fn(&mut S, RecordBatch) -> Result<(), DataFusionError>,
    ) -> Result<Vec<S>> {
        let start = &start;
        self.attempt(|query| async move {
            let (plan, context) = (query.physical_plan().await?, Arc::new(query.frame.task_ctx()));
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
        })
        .await
    }

    /// Runs the query, only to see whether it fails.
    pub(crate) async fn read_through(self) -> Result<()> {
        self.attempt(async |query| {
            query.start()?.try_for_each(|_| std::future::ready(Ok(()))).await
        })
        .await
    }

    /// Applies `run` to the query, and once more with wider types if it meets a misfit.
    async fn attempt<T, F: Future<Output = Result<T>>>(self, run: impl Fn(Self) -> F) -> Result<T> {
        let (recipe, inference) = (Arc::clone(&self.recipe), self.inference);
        match run(self).await {
            Err(error)
                if error.inference_to_try() == Inference::AllRows
                    && inference != Inference::AllRows =>
            {
                run(Self::plan_with(recipe, Inference::AllRows).await?).await
            }
            result => result,
        }
    }

    fn start(&self) -> Result<Rows> {
        let frame = Arc::clone(&self.frame);
        let batches = async move {
            let (plan, context) = (frame.create_physical_plan().await?, Arc::new(frame.task_ctx()));
            match memory::is_pipeline(&plan) {
                true => memory::execute_in_order(&plan, &context),
                false => execute_in_order(plan, context),
            }
        };
        let batches = batches.try_flatten_stream();
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let export = |batch: std::thread::Result<Result<RecordBatch, _>>| {
            Ok(geoarrow::export(&batch.map_err(panic_error)??)?)
        };
        Ok(Rows {
            schema: self.schema()?,
            batches: AssertUnwindSafe(batches).catch_unwind().map(export).fuse().boxed(),
        })
    }
}

async fn outcome_of<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.await.map_err(|cause| {
        panic_error(cause.try_into_panic().unwrap_or_else(|other| Box::new(other)))
    })?
}

/// Keeps the order of a sort that later steps only filter and compute columns of. DataFusion would
/// deal its batches out to the threads.
fn keeping_order(frame: DataFrame) -> DataFrame {
    use LogicalPlan::{Filter, Limit, Projection, Sort, SubqueryAlias};
    let mut step = frame.logical_plan();
    while matches!(step, Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_)) {
        step = step.inputs()[0];
        if matches!(step, Sort(_)) {
            let (mut state, plan) = frame.into_parts();
            state.config_mut().options_mut().optimizer.enable_round_robin_repartition = false;
            return DataFrame::new(state, plan);
        }
    }
    frame
}

/// A panic, as when a library meets a damaged file, ends the query and not the process.
fn panic_error(panic: Box<dyn std::any::Any + Send>) -> Error {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied());
    internal_datafusion_err!("{}", text.unwrap_or("the query stopped unexpectedly")).into()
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
