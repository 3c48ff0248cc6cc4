//! Writing that a worker does for a client, which commits it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Workers;
use crate::job::JobErrand;
use crate::plans::plain_properties;
use crate::write::PartsErrand;

/// Each names its files for the work alone, so that doing it twice leaves what doing it once does.
#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    Parts(Box<PartsErrand>),
    Job(Box<JobErrand>),
}

impl Errand {
    /// Has it done once for each partition of `input`, or just once. Gives the outcomes.
    pub async fn send<T: DeserializeOwned>(
        self,
        input: Option<Arc<dyn ExecutionPlan>>,
        workers: &dyn Workers,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<T>> {
        let plan = ErrandExec::new(Arc::new(self), input);
        let batches = workers.run(Arc::new(plan), Arc::clone(context)).await?;
        let texts =
            batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>().iter().flatten());
        texts.map(|text| serde_json::from_str(text).map_err(damaged)).collect()
    }

    async fn run(
        &self,
        input: Option<SendableRecordBatchStream>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<String> {
        let outcome = match (self, input) {
            (Self::Parts(parts), Some(rows)) => {
                serde_json::to_string(&parts.run(rows, partition, &context).await?)
            }
            (Self::Job(job), None) => serde_json::to_string(&job.run(context).await?),
            _ => return internal_err!("an errand has the wrong input"),
        };
        outcome.map_err(damaged)
    }
}

fn damaged(cause: serde_json::Error) -> DataFusionError {
    internal_datafusion_err!("an errand is damaged: {cause}")
}

/// Writes files, and gives one row for each partition, which says what was written.
pub struct ErrandExec {
    errand: Arc<Errand>,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl ErrandExec {
    fn new(errand: Arc<Errand>, input: Option<Arc<dyn ExecutionPlan>>) -> Self {
        let schema = Schema::new(vec![Field::new("outcome", DataType::Utf8, false)]);
        let partitions =
            input.as_ref().map_or(1, |input| input.output_partitioning().partition_count());
        Self { errand, input, properties: plain_properties(Arc::new(schema), partitions) }
    }

    /// The node, without its input.
    pub fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(&*self.errand).map_err(damaged)
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(bytes: &[u8], inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Self> {
        Ok(Self::new(
            Arc::new(serde_json::from_slice(bytes).map_err(damaged)?),
            inputs.first().cloned(),
        ))
    }
}

impl fmt::Debug for ErrandExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for ErrandExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ErrandExec {
    fn name(&self) -> &str {
        "ErrandExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(Arc::clone(&self.errand), children.pop())))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self
            .input
            .as_ref()
            .map(|input| input.execute(partition, Arc::clone(&context)))
            .transpose()?;
        let errand = Arc::clone(&self.errand);
        let schema: SchemaRef = self.schema();
        let outcome = async move {
            let outcome = StringArray::from(vec![errand.run(input, partition, context).await?]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(outcome)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(outcome))))
    }
}
