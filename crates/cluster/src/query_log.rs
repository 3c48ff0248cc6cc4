//! One `tracing` event for each job, on the scheduler and on each worker that takes part in it.
//!
//! A plan may hold signed URLs, and an error's message may quote one. So an event has neither, and an
//! error is logged as its kind.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::JobStatus;
use ballista_core::serde::protobuf::job_status::Status;

use crate::side_channels::error_kind;

/// A worker is not told when a job ends. It logs the job once it has had none of its tasks for this long.
const JOB_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Logs a job on the scheduler, if `job` says that it has ended.
pub(crate) fn log_job(job: &JobStatus) {
    let (milliseconds, rows, error) = match &job.status {
        Some(Status::Successful(done)) => {
            let files =
                done.partition_location.iter().filter_map(|file| file.partition_stats.as_ref());
            let rows: i64 = files.map(|file| file.num_rows).sum();
            (done.ended_at.saturating_sub(done.queued_at), rows, "none")
        }
        Some(Status::Failed(failed)) => {
            (failed.ended_at.saturating_sub(failed.queued_at), 0, error_kind(&failed.error))
        }
        _ => return,
    };
    tracing::info!(target: "craton::query", job = %job.job_id, milliseconds, rows, error = %error);
}

/// What one worker has done for each job that it has not logged yet.
#[derive(Default)]
pub(crate) struct WorkerLog(Mutex<HashMap<String, Arc<Mutex<JobTotals>>>>);

struct JobTotals {
    first_start: Instant,
    last_end: Instant,
    tasks: usize,
    rows: usize,
    error: Option<&'static str>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WorkerLog {
    pub fn start_task(&self, job: &str) -> TaskEntry {
        let now = Instant::now();
        let new = || {
            Arc::new(Mutex::new(JobTotals {
                first_start: now,
                last_end: now,
                tasks: 0,
                rows: 0,
                error: None,
            }))
        };
        let totals = Arc::clone(lock(&self.0).entry(job.to_owned()).or_insert_with(new));
        TaskEntry { totals, outcome: Err("interrupted") }
    }

    /// Logs and forgets each job that has had no task for a while.
    pub fn log_idle_jobs(&self) {
        let is_idle = |totals: &Arc<Mutex<JobTotals>>| {
            Arc::strong_count(totals) == 1 && lock(totals).last_end.elapsed() > JOB_IDLE_TIMEOUT
        };
        for (job, totals) in lock(&self.0).extract_if(|_, totals| is_idle(totals)) {
            let JobTotals { first_start, last_end, tasks, rows, error } = *lock(&totals);
            let milliseconds = (last_end - first_start).as_millis();
            let error = error.unwrap_or("none");
            tracing::info!(target: "craton::query", job = %job, milliseconds, tasks, rows, error = %error);
        }
    }
}

/// A running task. It is added to its job's totals when it is dropped, however it ends.
pub(crate) struct TaskEntry {
    totals: Arc<Mutex<JobTotals>>,
    outcome: Result<usize, &'static str>,
}

impl TaskEntry {
    /// Records the rows that the task wrote, or the kind of its error.
    pub fn finish(mut self, outcome: Result<usize, &'static str>) {
        self.outcome = outcome;
    }
}

impl Drop for TaskEntry {
    fn drop(&mut self) {
        let mut totals = lock(&self.totals);
        totals.last_end = Instant::now();
        totals.tasks += 1;
        match self.outcome {
            Ok(rows) => totals.rows += rows,
            Err(kind) => totals.error = totals.error.or(Some(kind)),
        }
    }
}
