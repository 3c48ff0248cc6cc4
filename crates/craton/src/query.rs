//! A planned statement, and its result.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use craton_functions::geoarrow;
use craton_io::{Inference, TextFormat, TextWriter};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::DataFrame;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};

use crate::planner::Planner;
use crate::{Error, Result, Statement, type_names};

/// A planned statement.
///
/// The columns of text files are found from a sample. If a later row does not fit them before any
/// row has been returned, the query is planned again from all rows, so its schema can still widen.
#[derive(Clone)]
pub struct Query {
    planner: Arc<Planner>,
    statement: Statement,
    inference: Inference,
    frame: DataFrame,
}

impl Query {
    pub(crate) async fn plan(planner: Arc<Planner>, statement: Statement) -> Result<Self> {
        let mut inference = Inference::Sample;
        loop {
            match Self::plan_with(Arc::clone(&planner), statement.clone(), inference).await {
                Err(error) if error.inference_to_try() > inference => {
                    inference = error.inference_to_try()
                }
                planned => return planned,
            }
        }
    }

    async fn plan_with(
        planner: Arc<Planner>,
        statement: Statement,
        inference: Inference,
    ) -> Result<Self> {
        let plan = async {
            let context = planner.context();
            match planner.plan(statement.0.clone(), inference).await? {
                LogicalPlan::DescribeTable(table) => context.read_batch(describe(&table.schema)?),
                // A change to a table is made now, and its count of rows is the result.
                plan @ LogicalPlan::Dml(_) => {
                    context.execute_logical_plan(plan).await?.cache().await
                }
                plan => context.execute_logical_plan(plan).await,
            }
        };
        let frame = AssertUnwindSafe(plan).catch_unwind().await.map_err(panic_error)??;
        Ok(Self { planner, statement, inference, frame })
    }

    /// The result's columns. A statement that returns no rows, such as `CREATE VIEW`, has none.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(geoarrow::export(&RecordBatch::new_empty(Arc::clone(self.frame.schema().inner())))?
            .schema())
    }

    /// The plan that DataFusion would run, in which geometry has its internal type.
    pub async fn physical_plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.frame.create_physical_plan().await?)
    }

    /// Runs the query, and returns its rows as they come.
    pub async fn stream(self) -> Result<Rows> {
        self.attempt(async |mut rows| {
            let first = rows.try_next().await?;
            Ok(Rows { batches: stream::iter(first.map(Ok)).chain(rows.batches).boxed(), ..rows })
        })
        .await
    }

    /// Runs the query, and returns all its rows.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.attempt(TryStreamExt::try_collect).await
    }

    /// Runs the query, and prints its rows as they come.
    pub async fn print(self, format: TextFormat, out: impl Write) -> Result<()> {
        let mut rows = self.stream().await?;
        if rows.schema.fields().is_empty() {
            return Ok(());
        }
        let mut writer = TextWriter::new(out, format, rows.schema())?;
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch)?;
        }
        Ok(writer.finish()?)
    }

    /// Applies `consume` to the rows, and once more with wider types if it meets a misfit.
    async fn attempt<T, F: Future<Output = Result<T>>>(
        self,
        consume: impl Fn(Rows) -> F,
    ) -> Result<T> {
        match consume(self.start()?).await {
            Err(error)
                if error.inference_to_try() == Inference::AllRows
                    && self.inference != Inference::AllRows =>
            {
                let wider =
                    Self::plan_with(self.planner, self.statement, Inference::AllRows).await?;
                consume(wider.start()?).await
            }
            result => result,
        }
    }

    fn start(&self) -> Result<Rows> {
        let batches = stream::once(self.frame.clone().execute_stream()).try_flatten();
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

/// A panic, as when a library meets a damaged file, ends the query and not the process.
fn panic_error(panic: Box<dyn std::any::Any + Send>) -> Error {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied());
    internal_datafusion_err!("{}", text.unwrap_or("the query stopped unexpectedly")).into()
}

/// The name and type of each column.
fn describe(schema: &Schema) -> Result<RecordBatch, DataFusionError> {
    let fields = schema.fields().iter();
    let names = StringArray::from_iter_values(fields.clone().map(|field| field.name()));
    let types = StringArray::from_iter_values(
        fields.map(|field| type_names::respell(&field.data_type().to_string()).0),
    );
    Ok(RecordBatch::try_from_iter([
        ("column_name", Arc::new(names) as ArrayRef),
        ("data_type", Arc::new(types)),
    ])?)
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
