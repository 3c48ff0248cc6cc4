//! Running tasks on a worker, which keeps one copy of each stage's body for all of them.
//!
//! What a plan's partitions share in one process, such as a join's index, is thus made once for
//! each worker.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use craton_formats::ScanCodec;
use craton_functions::aggregate;
use craton_types::QueryContext;
use craton_types::executor::Run;
use craton_types::views::bounded_slices;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{FunctionRegistry, SessionState, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::TryStreamExt;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::Sender;

use super::input::{TaskInputs, TaskKey};
use super::shuffle_partitioner::{ShufflePartitioner, task_keys};
use super::{BodyCodec, Stage, TaskReport, encode_for_shuffle, encoded_bytes};
use crate::Plan;
use crate::query_log::WorkerLog;

/// A body is evicted once no task has used it for this long.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

/// What all the tasks on one worker share. A task finds it among the extensions of its
/// configuration.
pub(crate) struct ExecutorState {
    state: SessionState,
    pub log: WorkerLog,
    stages: Mutex<HashMap<String, CachedStage>>,
}

struct CachedStage {
    shared: Arc<SharedStage>,
    tasks: HashSet<usize>,
    last_used: Instant,
}

/// What the tasks of one stage share. They may wait for each other's work, so that work is
/// interrupted only when the last of them lets go of this.
pub(super) struct SharedStage {
    pub run: Run,
    pub body: SharedBody,
}

/// A stage's body, which the first of its tasks opens.
#[derive(Clone, Default)]
pub(super) struct SharedBody(Arc<OnceCell<Body>>);

struct Body {
    plan: Plan,
    state: SessionState,
    keys: Vec<u32>,
}

impl ExecutorState {
    pub fn new(state: SessionState) -> Self {
        Self { state, log: WorkerLog::default(), stages: Mutex::default() }
    }

    fn stages(&self) -> MutexGuard<'_, HashMap<String, CachedStage>> {
        self.stages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Evicts idle bodies, and says whether any is left.
    pub fn evict_idle_stages(&self) -> bool {
        let mut stages = self.stages();
        stages
            .values_mut()
            .filter(|cached| Arc::strong_count(&cached.shared) > 1)
            .for_each(|cached| cached.last_used = Instant::now());
        stages.retain(|_, cached| cached.last_used.elapsed() < IDLE_TIMEOUT);
        !stages.is_empty()
    }

    /// A partition of a plan runs only once, so a task that has run here before gets a new body.
    pub(super) fn join(&self, stage: &Stage, task: usize) -> Result<Arc<SharedStage>> {
        let mut stages = self.stages();
        let mut cached = match stages.remove(&stage.id) {
            Some(cached) if !cached.tasks.contains(&task) => cached,
            _ => {
                let run = QueryContext::of(self.state.config()).executor().begin()?;
                let shared = Arc::new(SharedStage { run, body: SharedBody::default() });
                CachedStage { shared, tasks: HashSet::new(), last_used: Instant::now() }
            }
        };
        cached.tasks.insert(task);
        cached.last_used = Instant::now();
        let shared = Arc::clone(&cached.shared);
        stages.insert(stage.id.clone(), cached);
        Ok(shared)
    }

    /// Keeps later tasks from a body whose task has failed or was stopped. A body remembers its
    /// failures, and the cause may be gone by the next task.
    pub(super) fn forget(&self, stage: &Stage) {
        self.stages().remove(&stage.id);
    }

    async fn open(&self, stage: &Stage) -> Result<Body> {
        let mut state = self.state.clone();
        let options = state.config_mut().options_mut();
        stage.settings.iter().try_for_each(|(name, value)| options.set(name, value))?;
        // A task reads its own share of the files, and no other's.
        options.execution.enable_file_stream_work_stealing = false;
        // Serialized functions are only names, so those that hold settings need them again.
        let options = Arc::clone(state.config_options());
        let aggregates = state
            .aggregate_functions()
            .values()
            .filter_map(|it| aggregate::with_options(it, &options));
        for function in aggregates.collect::<Vec<_>>() {
            state.register_udaf(function)?;
        }
        let scalars = state
            .scalar_functions()
            .values()
            .filter_map(|it| it.inner().with_updated_config(&options));
        for function in scalars.collect::<Vec<_>>() {
            state.register_udf(Arc::new(function))?;
        }
        let state = QueryContext::of(state.config()).next_query().attach(state);
        let descriptors = serde_json::from_slice(&stage.descriptors)
            .map_err(|cause| internal_datafusion_err!("a stage is damaged: {cause}"))?;
        let plan =
            BodyCodec::new(ScanCodec::open(descriptors).await?, &state).decode(&stage.body)?;
        // The link from a spatial join to the scan that it prunes is not serialized.
        let plan =
            FilterPushdown::new_post_optimization().optimize(plan, state.config_options())?;
        // An exchange at the top is not run, but says how the task's rows are to be partitioned.
        let share =
            |plan| craton_query::share_repeats(plan, &state.runtime_env().memory_pool, None);
        let plan = match stage.shuffle_output {
            Some(_) => plan.map_children(|source| share(source).map(Transformed::yes))?.data,
            None => share(plan)?,
        };
        let plan = craton_query::make_interruptible(plan)?;
        let plan = craton_query::with_spilling(plan, None)?;
        let tasks = stage
            .shuffle_output
            .and_then(|_| plan.children().pop())
            .unwrap_or(&plan)
            .output_partitioning()
            .partition_count();
        Ok(Body { plan, state, keys: task_keys(tasks)? })
    }

    /// Runs one partition of `stage`, and sends its rows on in the shuffle encoding. Gives its
    /// report, and the number of those rows.
    pub(super) async fn run(
        &self,
        stage: &Stage,
        SharedBody(body): SharedBody,
        task: usize,
        inputs: TaskInputs,
        schema: &SchemaRef,
        output: &Sender<Result<RecordBatch>>,
    ) -> Result<(TaskReport, usize)> {
        let Body { plan, state, keys } = body.get_or_try_init(|| self.open(stage)).await?;
        let query = QueryContext::of(state.config()).next_query();
        let warnings = query.warnings();
        // A scan warns to the context in which it was decoded.
        warnings.include(QueryContext::of(state.config()).warnings());
        let config = state
            .config()
            .clone()
            .with_extension(Arc::new(inputs))
            .with_extension(Arc::new(TaskKey(keys[task])));
        let context =
            TaskContext::from(state).with_session_config(config.with_option_extension(query));
        let (source, mut partitioner) = match (stage.shuffle_output, plan.children().pop()) {
            (Some(shuffle_output), Some(source)) => {
                (source, Some(ShufflePartitioner::new(plan, shuffle_output)?))
            }
            _ => (plan, None),
        };
        // The shuffle encoding copies each row's bytes, even where many rows share one large value.
        let slices = |batch| futures::stream::iter(bounded_slices(batch).map(Result::<_>::Ok));
        let mut batches = source.execute(task, Arc::new(context))?.map_ok(slices).try_flatten();
        let mut bytes = 0;
        let mut rows_written = 0;
        while let Some(batch) = batches.try_next().await? {
            let batch = match partitioner
                .as_mut()
                .map(|partitioner| partitioner.partition(batch.clone()))
                .transpose()?
            {
                Some((rows, keys)) => encode_for_shuffle(&rows, Some(keys), schema),
                None => encode_for_shuffle(&batch, None, schema),
            }?;
            bytes += encoded_bytes(&batch);
            rows_written += batch.num_rows();
            if output.send(Ok(batch)).await.is_err() {
                break;
            }
        }
        drop(batches);
        Ok((TaskReport::new(stage, source, task, bytes, &warnings), rows_written))
    }
}
