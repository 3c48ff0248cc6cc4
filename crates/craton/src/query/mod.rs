//! A planned statement, which can be planned again.

mod planned;
mod replanning;
mod run;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use craton_types::{Inference, QueryContext};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::FutureExt;
use futures::future::{self, BoxFuture};

use self::planned::Planned;
pub(crate) use self::planned::with_exported_types;
pub(crate) use self::replanning::{catch_panic, inference_for_errors_over, plan_with_retries};
pub use self::run::Rows;
use crate::error::{Error, Result};
use crate::statement::position_of;

/// Plans a query, and infers the schemas of its files as thoroughly as it is told. It changes nothing.
pub(crate) type PlanFactory =
    Arc<dyn Fn(Inference) -> BoxFuture<'static, Result<DataFrame>> + Send + Sync>;

/// A planned statement.
///
/// The columns of text files are found from a sample. If a later row does not fit them before any
/// row has been returned, the query is planned again from all rows, so its schema can still widen.
///
/// Clones are the same query: keep one to watch or [cancel](Self::cancel) another that is running.
#[derive(Clone)]
pub struct Query {
    factory: PlanFactory,
    inference: Inference,
    planned: Arc<Planned>,
    context: QueryContext,
    changed_rows: Option<u64>,
}

impl Query {
    /// The query whose plan `factory` has made with `inference`, which is `frame`.
    pub(crate) fn new(
        context: QueryContext,
        factory: PlanFactory,
        inference: Inference,
        frame: DataFrame,
    ) -> Self {
        let planned = Arc::new(Planned::new(frame, &context));
        Self { factory, inference, planned, context, changed_rows: None }
    }

    /// The query that `factory` plans.
    pub(crate) async fn plan(context: QueryContext, factory: PlanFactory) -> Result<Self> {
        let own = context.clone();
        let plan = async move {
            let (frame, inference) = plan_with_retries(|inference| factory(inference)).await?;
            craton_types::check_plan_size(frame.logical_plan())?;
            Ok(Self::new(own, factory, inference, frame))
        };
        context.run(plan).await?
    }

    /// A query that is never planned again.
    pub(crate) fn fixed(
        plan: LogicalPlan,
        session: &SessionContext,
        context: QueryContext,
    ) -> Self {
        let planned = Arc::new(Planned::in_session(plan, session.clone(), context.clone()));
        let same = Arc::clone(&planned);
        let factory: PlanFactory = Arc::new(move |_| future::ok(same.to_frame()).boxed());
        Self { factory, inference: Inference::AllRows, planned, context, changed_rows: None }
    }

    pub(crate) fn with_changed_rows(self, changed_rows: Option<u64>) -> Self {
        Self { changed_rows, ..self }
    }

    /// How many rows of a table the statement added, replaced or deleted, if it is of a kind that does.
    pub fn changed_rows(&self) -> Option<u64> {
        self.changed_rows
    }

    /// The same plan as a query that is watched and cancelled apart from those of earlier calls.
    pub(crate) fn next_run(&self) -> Self {
        // The first needs no copy of the session's state.
        if !self.planned.is_handed_out.swap(true, Relaxed) {
            return self.clone();
        }
        let context = self.context.next_query();
        self.pass_warnings_to(&context);
        let planned = Arc::new(Arc::clone(&self.planned).for_query(context.clone()));
        Self { planned, context, ..self.clone() }
    }

    /// Makes this query's warnings count among those of a query that reads it.
    pub(crate) fn pass_warnings_to(&self, reader: &QueryContext) {
        reader.warnings().include(self.context.warnings());
    }

    /// The query that `step` makes of the plans of `inputs`, now and whenever it is planned again.
    pub(crate) async fn derive(
        context: QueryContext,
        inputs: Vec<Self>,
        step: impl Fn(&[LogicalPlan]) -> Result<DataFrame, DataFusionError> + Send + Sync + 'static,
    ) -> Result<Self> {
        for input in &inputs {
            input.pass_warnings_to(&context);
        }
        let parts = Arc::new((inputs, step));
        let factory: PlanFactory = Arc::new(move |inference| {
            let parts = Arc::clone(&parts);
            async move {
                let (inputs, step) = &*parts;
                let mut plans = Vec::new();
                for input in inputs {
                    plans.push(input.plan_at(inference).await?);
                }
                step(&plans).map_err(|cause| {
                    let retries = plans.iter().map(inference_for_errors_over);
                    retries.fold(Error::from(cause), Error::with_retry)
                })
            }
            .boxed()
        });
        Self::plan(context, factory).await
    }

    /// Its plan, with the schemas of its files inferred at least as thoroughly as `inference` says.
    pub(crate) async fn plan_at(
        &self,
        inference: Inference,
    ) -> Result<LogicalPlan, DataFusionError> {
        if inference <= self.inference {
            return Ok(self.logical_plan().clone());
        }
        let frame = (self.factory)(inference).await.map_err(Error::into_source)?;
        Ok(frame.into_unoptimized_plan())
    }

    /// The geometry column to use where only one can be: the one named `geometry` or else the
    /// first, unless its file names another as the primary one.
    pub fn main_geometry(&self) -> Option<String> {
        craton_formats::InheritedMetadata::of(self.logical_plan()).main_geometry
    }

    /// Its plan before it is optimized, in which geometry has its internal type.
    pub fn logical_plan(&self) -> &LogicalPlan {
        &self.planned.plan
    }

    /// The query with `step` applied to its rows, now and whenever it is planned again.
    pub fn then(
        self,
        step: impl Fn(DataFrame) -> Result<DataFrame, DataFusionError> + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let Self { factory, inference, planned, context, changed_rows } = self;
        let planned = Arc::new(Planned::new(step(planned.to_frame())?, &context));
        let factory: PlanFactory = Arc::new(move |inference| {
            let step = step.clone();
            factory(inference).map(move |frame| Ok(step(frame?)?)).boxed()
        });
        Ok(Self { factory, inference, planned, context, changed_rows })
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
        Ok(in_parameter_order(self.logical_plan().get_parameter_types()?))
    }

    /// The plan that DataFusion would run, in which geometry has its internal type.
    pub async fn physical_plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let planned = Arc::clone(&self.planned);
        Ok(self.context.run(async move { planned.physical_plan().await }).await??)
    }
}

/// The types of `$1` to `$n`, from those that a plan has for their names.
pub(crate) fn in_parameter_order(
    mut types: HashMap<String, Option<DataType>>,
) -> Vec<Option<DataType>> {
    let count = types.keys().filter_map(|name| position_of(name.strip_prefix('$')?)).max();
    (1..=count.unwrap_or(0)).map(|at| types.remove(&format!("${at}")).flatten()).collect()
}
