//! A planned statement, which can be planned again.

mod planned;
mod run;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use craton_formats::Inference;
use craton_types::QueryContext;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::FutureExt;
use futures::future::{self, BoxFuture};

use self::planned::Planned;
use crate::statement::position_of;
use crate::{Error, Result};

pub use run::Rows;

/// Plans a query, surveying its text files as thoroughly as it is told.
pub(crate) type Recipe =
    Arc<dyn Fn(Inference) -> BoxFuture<'static, Result<DataFrame, DataFusionError>> + Send + Sync>;

/// A planned statement.
///
/// The columns of text files are found from a sample. If a later row does not fit them before any
/// row has been returned, the query is planned again from all rows, so its schema can still widen.
///
/// Clones are the same query: keep one to watch or [cancel](Self::cancel) another that is running.
#[derive(Clone)]
pub struct Query {
    recipe: Recipe,
    inference: Inference,
    planned: Arc<Planned>,
    context: QueryContext,
}

impl Query {
    pub(crate) async fn plan(context: QueryContext, recipe: Recipe) -> Result<Self> {
        let mut inference = Inference::Sample;
        loop {
            match Self::plan_with(context.clone(), Arc::clone(&recipe), inference).await {
                Err(error) if error.inference_to_try() > inference => {
                    inference = error.inference_to_try()
                }
                planned => return planned,
            }
        }
    }

    async fn plan_with(
        context: QueryContext,
        recipe: Recipe,
        inference: Inference,
    ) -> Result<Self> {
        let frame =
            AssertUnwindSafe(recipe(inference)).catch_unwind().await.map_err(panic_error)??;
        Ok(Self { recipe, inference, planned: Arc::new(Planned::new(frame, &context)), context })
    }

    /// A query that is never planned again.
    pub(crate) fn fixed(
        plan: LogicalPlan,
        session: &SessionContext,
        context: QueryContext,
    ) -> Self {
        let planned = Planned::in_session(plan, session.clone(), context.clone());
        Self::fixed_at(Arc::new(planned), context)
    }

    /// This query, but never planned again.
    pub(crate) fn into_fixed(self) -> Self {
        Self::fixed_at(self.planned, self.context)
    }

    fn fixed_at(planned: Arc<Planned>, context: QueryContext) -> Self {
        let same = Arc::clone(&planned);
        let recipe: Recipe = Arc::new(move |_| future::ok(same.to_frame()).boxed());
        Self { recipe, inference: Inference::AllRows, planned, context }
    }

    /// The same plan as a query that is watched and cancelled apart from those of earlier calls.
    pub(crate) fn next_run(&self) -> Self {
        // The first needs no copy of the session's state.
        if !self.planned.is_handed_out.swap(true, Relaxed) {
            return self.clone();
        }
        let context = self.context.next_query();
        context.warnings().include(self.context.warnings());
        let planned = Arc::new(Arc::clone(&self.planned).for_query(context.clone()));
        Self { planned, context, ..self.clone() }
    }

    /// The query that `step` makes of the plans of `inputs`, now and whenever it is planned again.
    pub(crate) async fn derive<F>(
        context: QueryContext,
        inputs: Vec<Self>,
        step: impl Fn(Vec<LogicalPlan>, Inference) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<DataFrame, DataFusionError>> + Send,
    {
        for input in &inputs {
            context.warnings().include(input.context.warnings());
        }
        let parts = Arc::new((inputs, step));
        Self::plan(
            context,
            Arc::new(move |inference| {
                let parts = Arc::clone(&parts);
                async move {
                    let (inputs, step) = &*parts;
                    let mut plans = Vec::new();
                    for input in inputs {
                        plans.push(input.plan_at(inference).await?);
                    }
                    step(plans, inference).await
                }
                .boxed()
            }),
        )
        .await
    }

    /// Its plan, with its text files surveyed at least as thoroughly as `inference` says.
    pub(crate) async fn plan_at(
        &self,
        inference: Inference,
    ) -> Result<LogicalPlan, DataFusionError> {
        Ok(if inference <= self.inference {
            self.logical_plan().clone()
        } else {
            (self.recipe)(inference).await?.into_unoptimized_plan()
        })
    }

    /// The geometry column to use where only one can be: the one named `geometry` or else the
    /// first, unless its file names another as the primary one.
    pub fn main_geometry(&self) -> Option<String> {
        craton_formats::Declared::of(self.logical_plan()).main_geometry
    }

    pub(crate) fn logical_plan(&self) -> &LogicalPlan {
        &self.planned.plan
    }

    /// The query with `step` applied to its rows, now and whenever it is planned again.
    pub fn then(
        self,
        step: impl Fn(DataFrame) -> Result<DataFrame, DataFusionError> + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let Self { recipe, inference, planned, context } = self;
        let planned = Arc::new(Planned::new(step(planned.to_frame())?, &context));
        let recipe: Recipe = Arc::new(move |inference| {
            let step = step.clone();
            recipe(inference).map(move |frame| step(frame?)).boxed()
        });
        Ok(Self { recipe, inference, planned, context })
    }

    /// The warnings that planning and running this query have given so far. Each is a line of cause,
    /// and perhaps a line of help.
    pub fn warnings(&self) -> Vec<String> {
        self.context.warnings().all()
    }

    /// How much of its files this query has read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.context.progress().fraction()
    }

    /// Stops this query. Whatever is running it, or runs it later, ends with an error.
    pub fn cancel(&self) {
        self.context.cancel();
    }

    /// The result's columns, with geometry in its internal type.
    pub fn own_schema(&self) -> SchemaRef {
        Arc::clone(self.logical_plan().schema().inner())
    }

    /// The result's columns. A statement that returns no rows, such as `CREATE VIEW`, has none.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.planned.export(&RecordBatch::new_empty(self.own_schema()), None)?.schema())
    }

    /// The types that `$1` to `$n` must have, in a statement that was planned without their values.
    /// A type is `None` where nothing decides it, and geometry has its internal type.
    pub fn parameter_types(&self) -> Result<Vec<Option<DataType>>> {
        let mut types = self.logical_plan().get_parameter_types()?;
        let count = types.keys().filter_map(|name| position_of(name.strip_prefix('$')?)).max();
        Ok((1..=count.unwrap_or(0)).map(|at| types.remove(&format!("${at}")).flatten()).collect())
    }

    /// The plan that DataFusion would run, in which geometry has its internal type.
    pub async fn physical_plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.planned.physical_plan().await?)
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
