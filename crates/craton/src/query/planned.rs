//! A plan, and the state of the session that it runs in.
//!
//! That state holds every function by name. Copying and freeing it is a good part of a small query,
//! so no copy is made that is not needed.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use craton_dialect::is_whole_field_column;
use craton_types::{QueryContext, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, SessionContext};

type Plan = Arc<dyn ExecutionPlan>;

pub(super) struct Planned {
    pub plan: LogicalPlan,
    pub state: LazyLock<SessionState, Box<dyn FnOnce() -> SessionState + Send>>,
    /// Whether [`super::Query::next_run`] has given out the query that `state` belongs to.
    pub is_handed_out: AtomicBool,
}

impl Planned {
    fn lazy(plan: LogicalPlan, state: impl FnOnce() -> SessionState + Send + 'static) -> Self {
        Self { plan, state: LazyLock::new(Box::new(state)), is_handed_out: AtomicBool::new(false) }
    }

    pub fn new(frame: DataFrame, query: &QueryContext) -> Self {
        let (state, plan) = frame.into_parts();
        let state = query.attach(state);
        Self::lazy(plan, move || state)
    }

    /// A plan that copies its session's state only if it is run by itself, and not as another's input.
    pub fn in_session(plan: LogicalPlan, session: SessionContext, query: QueryContext) -> Self {
        Self::lazy(plan, move || query.attach(session.state()))
    }

    /// The same plan and settings, for another query.
    pub fn for_query(self: Arc<Self>, query: QueryContext) -> Self {
        let plan = self.plan.clone();
        Self::lazy(plan, move || query.attach(self.state.clone()))
    }

    pub fn to_frame(&self) -> DataFrame {
        DataFrame::new(self.state.clone(), self.plan.clone())
    }

    /// A batch as it leaves the session. Its instants are in the session's zone, or if none was set
    /// in `default_zone`, or else keep their labels.
    pub fn export(&self, batch: &RecordBatch, default_zone: Option<&str>) -> Result<RecordBatch> {
        let batch = self.with_integer_columns(geoarrow::export(batch)?)?;
        geoarrow::replace_columns(&batch, &|field, array| {
            if !field.data_type().is_temporal() {
                return Ok(None);
            }
            let zone = self.state.config_options().execution.time_zone.as_deref().or(default_zone);
            zone.map_or(Ok(None), |zone| craton_dialect::instants_in_zone(field, array, zone))
        })
    }

    fn with_integer_columns(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let indices = integer_columns(&self.plan);
        if indices.is_empty() {
            return Ok(batch);
        }
        let (schema, mut columns, _) = batch.into_parts();
        let mut fields = schema.fields().to_vec();
        for index in indices {
            columns[index] = compute::cast(&columns[index], &DataType::Int32)?;
            fields[index] = Arc::new(Field::clone(&fields[index]).with_data_type(DataType::Int32));
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
    }

    /// The rows as files should hold them.
    pub fn to_written_frame(&self) -> Result<DataFrame> {
        Ok(DataFrame::new(self.state.clone(), with_exported_types(self.plan.clone())?))
    }

    pub async fn physical_plan(&self) -> Result<Plan> {
        self.state.create_physical_plan(&self.plan).await
    }

    /// The physical plan, and the context in which to run it.
    pub async fn ready_to_run(&self) -> Result<(Plan, Arc<TaskContext>)> {
        let plan = self.physical_plan().await?;
        let state = &*self.state;
        // The scans of `information_schema` look functions up. Those of files and memory do not.
        if plan.exists(|node| Ok(node.children().is_empty() && !node.is::<DataSourceExec>()))? {
            return Ok((plan, state.task_ctx()));
        }
        let context = TaskContext::new(
            None,
            state.session_id().to_owned(),
            state.config().clone(),
            Default::default(),
            Default::default(),
            Default::default(),
            Default::default(),
            Arc::clone(state.runtime_env()),
        );
        Ok((plan, Arc::new(context)))
    }
}

/// The positions of the columns that are doubles in `plan` but leave the session as integers, as the
/// result of `extract(year FROM ...)` does.
fn integer_columns(plan: &LogicalPlan) -> Vec<usize> {
    let fields = plan.schema().fields().iter().enumerate();
    let doubles = fields.filter(|(_, field)| field.data_type() == &DataType::Float64);
    doubles.map(|(index, _)| index).filter(|index| is_whole_field_column(plan, *index)).collect()
}

/// `plan` with its [`integer_columns`] cast to integers, as files should hold them.
pub(crate) fn with_exported_types(plan: LogicalPlan) -> Result<LogicalPlan> {
    let integers = integer_columns(&plan);
    if integers.is_empty() {
        return Ok(plan);
    }
    let columns = plan.schema().columns().into_iter().enumerate().map(|(index, column)| {
        if !integers.contains(&index) {
            return Expr::Column(column);
        }
        cast(column.clone().into(), DataType::Int32).alias_qualified(column.relation, column.name)
    });
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}
