//! The operator that computes shared rows once, and keeps them in memory or on disk.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream,
};
use futures::future::{self, BoxFuture};
use futures::{FutureExt, TryFutureExt, stream};

use crate::stored::{BatchStore, StoredBatch};

type Plan = Arc<dyn ExecutionPlan>;

/// The rows of one shared plan, once any copy has been asked for them.
type Buffer =
    Mutex<Option<future::Shared<BoxFuture<'static, Result<Arc<Rows>, Arc<DataFusionError>>>>>>;

/// The buffers of one query, by the ids of their shared plans.
#[derive(Default)]
pub(crate) struct Buffers(Mutex<HashMap<u64, Arc<Buffer>>>);

type Rows = Vec<StoredBatch>;

/// One copy of a shared plan. Its input runs only if it is the first to be read.
pub(crate) struct MaterializeExec {
    input: Plan,
    buffer: Arc<Buffer>,
    properties: Arc<PlanProperties>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl MaterializeExec {
    pub fn new(input: Plan, id: u64, buffers: &Buffers, partitions: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let buffer = Arc::clone(lock(&buffers.0).entry(id).or_default());
        Self { input, buffer, properties: Arc::new(properties) }
    }
}

async fn collect(input: Plan, context: Arc<TaskContext>) -> Result<Arc<Rows>> {
    let store = BatchStore::new(context.runtime_env(), "a common table");
    Ok(Arc::new(store.keep_all(execute_stream(input, context)?).await?))
}

impl fmt::Debug for MaterializeExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.input).finish()
    }
}

impl DisplayAs for MaterializeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for MaterializeExec {
    fn name(&self) -> &str {
        "MaterializeExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            buffer: Arc::clone(&self.buffer),
            properties: Arc::clone(&self.properties),
        }))
    }

    /// Each round of a recursive query has other rows in its work table.
    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        if self.input.exists(|node| Ok(node.is::<WorkTableExec>()))? {
            lock(&self.buffer).take();
        }
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let start = || collect(Arc::clone(&self.input), context).map_err(Arc::new).boxed().shared();
        let rows = lock(&self.buffer).get_or_insert_with(start).clone();
        let partitions = self.properties.partitioning.partition_count();
        let batches = rows.map_err(DataFusionError::Shared).map_ok(move |rows| {
            let own = (partition..rows.len()).step_by(partitions);
            stream::iter(own.map(move |index| rows[index].load()))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}
