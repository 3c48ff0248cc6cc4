//! Where `COPY` sends rows, and the plan node that sends them.
//!
//! The node is a leaf that holds its query as a plan of its own. As the node's child, the query would
//! lose its `ORDER BY` to the optimizer, and a sink could not run it twice, as the spatial layout does.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchemaRef, Result, ToDFSchema, internal_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use datafusion::prelude::DataFrame;
use futures::future::BoxFuture;
use futures::stream;

use crate::options::OptionValue;
use crate::plans::plain_properties;

type Plan = Arc<dyn ExecutionPlan>;

/// Opens the sinks at the addresses of one kind, such as the URLs of one scheme.
#[async_trait]
pub trait SinkFactory: Send + Sync {
    /// Whether `COPY ... TO 'address'` is for this factory. An address that none claims is a file's.
    fn claims_address(&self, address: &str) -> bool;

    /// The sink at `address`, given the options of `COPY` with their names in lower case. It must
    /// change nothing.
    async fn open(
        &self,
        address: &str,
        options: &[(String, OptionValue)],
        state: &SessionState,
    ) -> Result<Arc<dyn Sink>>;
}

/// A destination for the rows of a query, such as a file or a table of another database.
#[async_trait]
pub trait Sink: Send + Sync {
    /// What plans call it. It must show no secret.
    fn name(&self) -> &str;

    /// Refuses a query that cannot be written here. It is called before any part of the statement runs.
    async fn check(&self, _query: &LogicalPlan) -> Result<()> {
        Ok(())
    }

    /// Plans the writing of `query`, whose geometry has its internal type. It must change nothing.
    async fn plan(self: Arc<Self>, query: DataFrame) -> Result<PlannedWrite>;
}

/// A write that has not begun.
pub struct PlannedWrite {
    /// The plan whose rows it writes, for `EXPLAIN`. A sink that plans several passes later has none.
    pub input: Option<Plan>,
    /// Does the write, and gives the number of rows. If it fails or is dropped, the destination
    /// must be left as it was.
    pub run: BoxFuture<'static, Result<u64>>,
}

/// A plan that writes the rows of `query` to `sink`, and gives their `count` as one row.
pub fn write_plan(query: LogicalPlan, sink: Arc<dyn Sink>) -> Result<LogicalPlan> {
    let schema =
        Schema::new(vec![Field::new("count", DataType::UInt64, false)]).to_dfschema_ref()?;
    Ok(LogicalPlan::Extension(Extension { node: Arc::new(Write { query, sink, schema }) }))
}

/// The query whose rows `node` writes, if it was made by [`write_plan`].
pub fn written_query(node: &LogicalPlan) -> Option<&LogicalPlan> {
    let LogicalPlan::Extension(Extension { node }) = node else { return None };
    Some(&node.as_any().downcast_ref::<Write>()?.query)
}

#[derive(Clone)]
struct Write {
    query: LogicalPlan,
    sink: Arc<dyn Sink>,
    schema: DFSchemaRef,
}

impl Write {
    fn key(&self) -> (&str, &LogicalPlan) {
        (self.sink.name(), &self.query)
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        UserDefinedLogicalNodeCore::fmt_for_explain(self, f)
    }
}

impl PartialEq for Write {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Write {}

impl PartialOrd for Write {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.key().partial_cmp(&other.key())
    }
}

impl Hash for Write {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for Write {
    fn name(&self) -> &str {
        "Write"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Write: {}", self.sink.name())?;
        write_indented(f, self.query.display_indent())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

fn write_indented(f: &mut fmt::Formatter<'_>, plan: impl fmt::Display) -> fmt::Result {
    plan.to_string().lines().try_for_each(|line| write!(f, "\n  {line}"))
}

/// Plans the nodes that [`write_plan`] makes.
#[derive(Debug)]
pub struct WritePlanner;

#[async_trait]
impl ExtensionPlanner for WritePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Plan],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(write) = node.as_any().downcast_ref::<Write>() else { return Ok(None) };
        let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
            return internal_err!("a write needs the whole state of its session");
        };
        let query = DataFrame::new(state.clone(), write.query.clone());
        let PlannedWrite { input, run } = Arc::clone(&write.sink).plan(query).await?;
        Ok(Some(Arc::new(WriteExec {
            sink: write.sink.name().to_owned(),
            input,
            run: Mutex::new(Some(run)),
            properties: plain_properties(Arc::clone(write.schema.inner()), 1),
        })))
    }
}

struct WriteExec {
    sink: String,
    input: Option<Plan>,
    /// It is taken by the first execution, so that no write can happen twice.
    run: Mutex<Option<BoxFuture<'static, Result<u64>>>>,
    properties: Arc<PlanProperties>,
}

impl fmt::Debug for WriteExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "WriteExec: {}", self.sink)?;
        self.input
            .iter()
            .try_for_each(|input| write_indented(f, displayable(&**input).indent(false)))
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "WriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some(run) = self.run.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            return internal_err!("the write to {} has run already", self.sink);
        };
        let schema = self.schema();
        let count = async move {
            Ok(RecordBatch::try_new(schema, vec![Arc::new(UInt64Array::from(vec![run.await?]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(count))))
    }
}
