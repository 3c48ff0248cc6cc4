//! One partition of a wrapped operator, and how it runs DataFusion's operators on rows of its choice.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton_types::interrupt;
use craton_types::memory::bytes_of_rows;
use craton_types::plans::plain_properties;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, TryEmitter, async_try_stream};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::Plan;
use super::budget::{Budget, Share};

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;
/// The part of its input that a [rationed](Task::run_rationed) run has left.
pub(super) type Unread = Arc<Mutex<Option<Batches>>>;
/// Where the body of a [`generate`]d stream puts its batches.
pub(super) type Output = TryEmitter<RecordBatch, DataFusionError>;

/// The stream of the batches that `body` emits.
pub(super) fn generate<F>(body: impl FnOnce(Output) -> F + Send + 'static) -> Batches
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    async_try_stream(body).boxed()
}

/// Emits all of `batches`.
pub(super) async fn forward(mut batches: Batches, out: &mut Output) -> Result<()> {
    while let Some(batch) = batches.try_next().await? {
        out.emit(batch).await;
    }
    Ok(())
}

/// A stream that lets go of each batch as it gives it.
pub(super) fn stream_of(batches: Vec<RecordBatch>) -> Batches {
    stream::iter(batches).map(Ok).boxed()
}

/// A stream of batches that are read from disk. It can be stopped, and lets other tasks run.
pub(super) fn from_disk(
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let batches = stream::iter(batches.inspect(|_| interrupt::check()));
    make_cooperative(with_schema(schema, batches.boxed())).boxed()
}

pub(super) fn with_schema(schema: SchemaRef, batches: Batches) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
pub(super) struct Task {
    pub context: Arc<TaskContext>,
    /// The wrapped operator, reading from [`Feed`]s.
    pub fed: Plan,
    pub partition: usize,
    /// Among how many tasks the operator's memory is divided.
    pub partitions: usize,
    /// What those hold together.
    pub held_bytes: Arc<AtomicUsize>,
    pub spilled_rows: Count,
}

impl Task {
    /// The same task, for work that it does on behalf of all the partitions.
    pub fn alone(&self) -> Self {
        Self { partitions: 1, ..self.clone() }
    }

    pub fn budget(&self, share: Share) -> Budget {
        Budget::new(self.context.memory_pool(), &self.held_bytes, self.partitions, share)
    }

    pub fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// The wrapped operator, which the caller knows to be a `T`.
    pub fn operator<T: ExecutionPlan>(&self) -> Result<&T> {
        let name = self.fed.name();
        self.fed.downcast_ref().ok_or_else(|| internal_datafusion_err!("{name} cannot spill"))
    }

    /// Runs the wrapped operator on `inputs`.
    pub fn run_fed(&self, inputs: Vec<Batches>) -> Result<Batches> {
        self.run(&self.fed, inputs)
    }

    /// Runs `plan` with `inputs` in its [`Feed`]s. What it holds is not counted: the caller does that.
    pub fn run(&self, plan: &Plan, inputs: Vec<Batches>) -> Result<Batches> {
        self.run_in(plan, inputs, Arc::new(UnboundedMemoryPool::default()))
    }

    /// Runs `plan` on the start of `input`, which ends once the plan holds more than the task's share.
    /// `held` says how much that is, from the plan's own count and the size of the input so far.
    /// It also gives the place where the unread input is left, if there may be any.
    pub fn run_rationed(
        &self,
        plan: &Plan,
        mut input: Batches,
        held: fn(usize, usize) -> usize,
    ) -> Result<(Batches, Unread)> {
        let meter: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let budget = Arc::new(self.budget(Share::Even));
        let rest = Arc::new(Mutex::new(None));
        let kept = (Arc::clone(&meter), Arc::clone(&budget), Arc::clone(&rest));
        let ration = generate(move |mut out| async move {
            let (meter, budget, rest) = kept;
            let mut input_bytes = 0;
            while let Some(batch) = input.try_next().await? {
                input_bytes += bytes_of_rows(&batch);
                out.emit(batch).await;
                if !budget.try_hold(held(meter.reserved(), input_bytes)) {
                    *lock(&rest) = Some(input);
                    break;
                }
            }
            Ok(())
        });
        Ok((budget.held_during(self.run_in(plan, vec![ration], meter)?), rest))
    }

    /// Runs `plan` with `inputs` in its [`Feed`]s, counting what it holds in `pool`.
    pub fn run_in(
        &self,
        plan: &Plan,
        inputs: Vec<Batches>,
        pool: Arc<dyn MemoryPool>,
    ) -> Result<Batches> {
        let inputs = Inputs(Mutex::new(inputs.into_iter().map(Some).collect()));
        let runtime =
            RuntimeEnv { memory_pool: pool, ..RuntimeEnv::clone(&self.context.runtime_env()) };
        let context = TaskContext::new(
            self.context.task_id(),
            self.context.session_id(),
            self.context.session_config().clone().with_extension(Arc::new(inputs)),
            Default::default(),
            Default::default(),
            Default::default(),
            Default::default(),
            Arc::new(runtime),
        );
        let is_single = plan.properties().partitioning.partition_count() == 1;
        Ok(plan.execute(if is_single { 0 } else { self.partition }, Arc::new(context))?.boxed())
    }
}

/// The streams that the feeds of one run give, which they find in its context.
struct Inputs(Mutex<Vec<Option<Batches>>>);

/// An input whose rows are given anew to each [run](Task::run) of the operator above it.
#[derive(Debug)]
pub(super) struct Feed {
    /// Which of the run's inputs it gives. If that one is taken, it gives the next.
    position: usize,
    properties: Arc<PlanProperties>,
    /// For a probe side, the node that the rows come from. The join looks there for the readers of its
    /// dynamic filter. Other feeds let go of their source, so that what it holds is freed when it ends.
    source: Option<Plan>,
}

impl Feed {
    pub fn in_place_of(source: &Plan, position: usize) -> Plan {
        let properties = Arc::clone(source.properties());
        Arc::new(Self { position, properties, source: (position == 1).then(|| Arc::clone(source)) })
    }

    /// A feed of one partition, about whose rows nothing is known.
    pub fn plain(schema: &SchemaRef, position: usize) -> Plan {
        let properties = plain_properties(Arc::clone(schema), 1);
        Arc::new(Self { position, properties, source: None })
    }
}

impl DisplayAs for Feed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Feed {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.source.iter().collect()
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

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let inputs = context.session_config().get_extension::<Inputs>();
        let next =
            |it: Arc<Inputs>| lock(&it.0).iter_mut().skip(self.position).find_map(Option::take);
        let batches =
            inputs.and_then(next).ok_or_else(|| internal_datafusion_err!("a feed is empty"))?;
        Ok(with_schema(self.schema(), batches))
    }
}
