//! The plan node of an `UPDATE` or a `DELETE`, and the sink that it becomes.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DFSchemaRef, Result, ToDFSchema, internal_datafusion_err};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use super::change::PlannedChange;

/// Changes the rows that its input finds, and gives one row with their count.
#[derive(Debug, Clone)]
pub(super) struct ChangeNode {
    change: Arc<PlannedChange>,
    input: LogicalPlan,
    schema: DFSchemaRef,
}

impl ChangeNode {
    pub fn plan(change: PlannedChange) -> Result<LogicalPlan> {
        let schema = Schema::new(vec![Field::new("count", DataType::UInt64, false)]);
        let input = change.query.clone();
        let node = Self { change: Arc::new(change), input, schema: schema.to_dfschema_ref()? };
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }

    /// What tells one node from another.
    fn identity(&self) -> (*const PlannedChange, &LogicalPlan) {
        (Arc::as_ptr(&self.change), &self.input)
    }
}

impl PartialEq for ChangeNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ChangeNode {}

impl PartialOrd for ChangeNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for ChangeNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for ChangeNode {
    fn name(&self) -> &str {
        "Change"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.change)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input =
            inputs.pop().ok_or_else(|| internal_datafusion_err!("a change has no input"))?;
        Ok(Self { change: Arc::clone(&self.change), input, schema: Arc::clone(&self.schema) })
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}

/// Makes the physical plan of an `UPDATE` or a `DELETE`.
pub(crate) struct ChangePlanner;

#[async_trait]
impl ExtensionPlanner for ChangePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(node), [input]) = (node.as_any().downcast_ref::<ChangeNode>(), inputs) else {
            return Ok(None);
        };
        let sink = ChangeSink { change: Arc::clone(&node.change), schema: input.schema() };
        Ok(Some(Arc::new(DataSinkExec::new(Arc::clone(input), Arc::new(sink), None))))
    }
}

#[derive(Debug)]
struct ChangeSink {
    change: Arc<PlannedChange>,
    schema: SchemaRef,
}

impl DisplayAs for ChangeSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.change)
    }
}

#[async_trait]
impl DataSink for ChangeSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        self.change.apply(rows).await
    }
}
