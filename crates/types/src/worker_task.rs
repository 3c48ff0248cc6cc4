//! Writing that a worker does for a client, which then commits it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::BoxFuture;
use futures::stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::node_codec::NodeCodec;
use crate::plans::plain_properties;
use crate::workers::Workers;

type Plan = Arc<dyn ExecutionPlan>;

/// Work that is sent to a worker as JSON. Register its [`TaskKind`] with `inventory::submit!`.
///
/// A task may run more than once. So it must name its files by its content alone, and a second run
/// then leaves what the first did.
pub trait WorkerTask: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name that marks it on the wire. No two kinds of task may share one.
    const NAME: &'static str;

    /// What the client learns of one run.
    type Outcome: Serialize + DeserializeOwned;

    /// Does the work. A task that was submitted with an input gets the `rows` of one `partition`.
    fn run(
        &self,
        rows: Option<SendableRecordBatchStream>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> impl Future<Output = Result<Self::Outcome>> + Send;
}

/// Has `workers` run `task` once for each partition of `input`, or just once without one.
pub async fn submit<T: WorkerTask>(
    task: &T,
    input: Option<Plan>,
    workers: &dyn Workers,
    context: &Arc<TaskContext>,
) -> Result<Vec<T::Outcome>> {
    let json = serde_json::to_string(task).map_err(damaged)?;
    let plan = WorkerTaskExec::new(Arc::new(Message { kind: T::NAME.to_owned(), json }), input);
    let batches = workers.run(Arc::new(plan), Arc::clone(context)).await?;
    let texts =
        batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>().iter().flatten());
    texts.map(|text| serde_json::from_str(text).map_err(damaged)).collect()
}

/// Runs a task that is given as JSON, and gives its outcome as JSON.
type Runner = fn(
    &str,
    Option<SendableRecordBatchStream>,
    usize,
    Arc<TaskContext>,
) -> BoxFuture<'_, Result<String>>;

/// The entry by which a worker finds the code of a [`WorkerTask`].
pub struct TaskKind {
    name: &'static str,
    run: Runner,
}

inventory::collect!(TaskKind);

impl TaskKind {
    /// The entry for tasks of type `T`.
    pub const fn of<T: WorkerTask>() -> Self {
        let run: Runner = |json, rows, partition, context| {
            Box::pin(async move {
                let task: T = serde_json::from_str(json).map_err(damaged)?;
                serde_json::to_string(&task.run(rows, partition, context).await?).map_err(damaged)
            })
        };
        Self { name: T::NAME, run }
    }
}

#[derive(Serialize, Deserialize)]
struct Message {
    kind: String,
    json: String,
}

/// The error does not quote the task, which may hold a signed URL.
fn damaged(cause: serde_json::Error) -> DataFusionError {
    internal_datafusion_err!("a worker's task is damaged at byte {}", cause.column())
}

/// Runs a task, and gives one row for each partition, which holds the outcome.
struct WorkerTaskExec {
    task: Arc<Message>,
    input: Option<Plan>,
    properties: Arc<PlanProperties>,
}

impl WorkerTaskExec {
    fn new(task: Arc<Message>, input: Option<Plan>) -> Self {
        let schema = Schema::new(vec![Field::new("outcome", DataType::Utf8, false)]);
        let partitions =
            input.as_ref().map_or(1, |input| input.output_partitioning().partition_count());
        Self { task, input, properties: plain_properties(Arc::new(schema), partitions) }
    }
}

inventory::submit!(NodeCodec {
    name: "worker task",
    encode: |node| {
        Some(serde_json::to_vec(&*node.downcast_ref::<WorkerTaskExec>()?.task).map_err(damaged))
    },
    decode: |bytes, inputs| {
        let task = serde_json::from_slice(bytes).map_err(damaged)?;
        Ok(Arc::new(WorkerTaskExec::new(Arc::new(task), inputs.first().cloned())))
    },
});

impl fmt::Debug for WorkerTaskExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for WorkerTaskExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WorkerTaskExec {
    fn name(&self) -> &str {
        "WorkerTaskExec"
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
        Ok(Arc::new(Self::new(Arc::clone(&self.task), children.pop())))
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
        let Some(kind) = inventory::iter::<TaskKind>().find(|kind| kind.name == self.task.kind)
        else {
            return internal_err!("this worker does not know the task {}", self.task.kind);
        };
        let task = Arc::clone(&self.task);
        let schema = self.schema();
        let outcome = async move {
            let outcome =
                StringArray::from(vec![(kind.run)(&task.json, input, partition, context).await?]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(outcome)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(outcome))))
    }
}
