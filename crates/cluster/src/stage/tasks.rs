//! Stopping a worker's tasks when the scheduler says so.
//!
//! Ballista's own handling of this call comes only with a port that has no TLS.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use ballista_core::JobId;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpc;
use ballista_core::serde::protobuf::{
    CancelTasksParams, CancelTasksResult, LaunchMultiTaskParams, LaunchMultiTaskResult,
    LaunchTaskParams, LaunchTaskResult, RemoveJobDataParams, RemoveJobDataResult,
    StopExecutorParams, StopExecutorResult,
};
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use datafusion::common::Result;
use datafusion::prelude::SessionConfig;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::Plan;

/// How many cancellations of unknown tasks are remembered.
const MAX_EARLY: usize = 4096;

/// A job, a stage and a task.
type Key = (String, usize, usize);

#[derive(Default)]
struct Running {
    tasks: HashMap<Key, Weak<CancellationToken>>,
    /// A cancellation comes by another connection than its task, and may overtake it.
    cancelled_early: VecDeque<Key>,
}

/// The id of the job that a task belongs to. Ballista tells only the execution engine, which sets this.
#[derive(Default)]
pub(super) struct TaskJob(pub OnceLock<String>);

#[derive(Default)]
pub(crate) struct Tasks(Mutex<Running>);

impl Tasks {
    /// The config of a new task.
    pub fn config_of_one(config: SessionConfig) -> SessionConfig {
        config
            .with_extension(Arc::new(CancellationToken::new()))
            .with_extension(Arc::new(TaskJob::default()))
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cancel_all(&self) {
        self.running().tasks.values().filter_map(Weak::upgrade).for_each(|task| task.cancel());
    }
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Plan,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        if let Some(own) = config.get_extension::<TaskJob>() {
            own.0.get_or_init(|| job.to_string());
        }
        let mut running = self.running();
        running.tasks.retain(|_, task| task.strong_count() > 0);
        if let Some(token) = config.get_extension::<CancellationToken>() {
            let key = (job.to_string(), stage, task);
            if let Some(position) = running.cancelled_early.iter().position(|early| *early == key) {
                running.cancelled_early.remove(position);
                token.cancel();
            }
            running.tasks.insert(key, Arc::downgrade(&token));
        }
        DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, partitions, plan, work_dir, config)
    }
}

type Reply<T> = Result<Response<T>, Status>;

fn refused<T>() -> Reply<T> {
    Err(Status::unimplemented("this worker asks the scheduler for its work"))
}

#[async_trait::async_trait]
impl ExecutorGrpc for Tasks {
    async fn cancel_tasks(&self, request: Request<CancelTasksParams>) -> Reply<CancelTasksResult> {
        for task in request.into_inner().task_infos {
            let key = (task.job_id, task.stage_id as usize, task.task_id as usize);
            let mut running = self.running();
            match running.tasks.get(&key).and_then(Weak::upgrade) {
                Some(token) => token.cancel(),
                None => {
                    running.cancelled_early.push_front(key);
                    running.cancelled_early.truncate(MAX_EARLY);
                }
            }
        }
        Ok(Response::new(CancelTasksResult { cancelled: true }))
    }

    async fn launch_task(&self, _: Request<LaunchTaskParams>) -> Reply<LaunchTaskResult> {
        refused()
    }

    async fn launch_multi_task(
        &self,
        _: Request<LaunchMultiTaskParams>,
    ) -> Reply<LaunchMultiTaskResult> {
        refused()
    }

    async fn stop_executor(&self, _: Request<StopExecutorParams>) -> Reply<StopExecutorResult> {
        refused()
    }

    async fn remove_job_data(&self, _: Request<RemoveJobDataParams>) -> Reply<RemoveJobDataResult> {
        refused()
    }
}
