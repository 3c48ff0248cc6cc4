//! Data that travels inside Ballista's strings, because its protocol has no field for it.
//!
//! | Data | Carried in |
//! |---|---|
//! | A task's error | The text that Ballista makes of a failed job |
//! | A task's report | The name of a metric, which is all that comes back from a task besides rows
//! |
//! | A worker's memory limit | The end of the worker's id |
//!
//! Each is written and read only here.

use std::io;

use ballista_core::error::BallistaError;
use craton_formats::SchemaMismatch;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const ERROR_PREFIX: &str = "craton-error-";
const REPORT_PREFIX: &str = "craton-report-";

/// The kinds of error that a client tells apart.
#[derive(Serialize, Deserialize)]
enum TaskError {
    SchemaMismatch(String),
    Memory(String),
    Unsupported(String),
    Internal(String),
    DivideByZero,
    Other(String),
}

/// Wraps a task's error in one whose text [`decode_error`] can find, however Ballista quotes it.
pub(crate) fn encode_error(error: DataFusionError) -> DataFusionError {
    let root = error.find_root();
    let task_error = match root {
        // Ballista learns of a lost worker from its own errors, so those pass unchanged.
        DataFusionError::External(cause) if cause.is::<BallistaError>() => return error,
        DataFusionError::External(cause) if cause.is::<SchemaMismatch>() => {
            TaskError::SchemaMismatch(cause.to_string())
        }
        DataFusionError::ResourcesExhausted(cause) => TaskError::Memory(cause.clone()),
        DataFusionError::NotImplemented(cause) => TaskError::Unsupported(cause.clone()),
        DataFusionError::Internal(cause) => TaskError::Internal(cause.clone()),
        DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::DivideByZero) => {
            TaskError::DivideByZero
        }
        DataFusionError::ArrowError(cause, _) => TaskError::Other(cause.to_string()),
        other => TaskError::Other(other.message().into_owned()),
    };
    let text = format!(
        "{ERROR_PREFIX}{}.",
        hex::encode(serde_json::to_vec(&task_error).unwrap_or_default())
    );
    match root {
        // Ballista tries these again, perhaps on another worker.
        DataFusionError::IoError(_) => io::Error::other(text).into(),
        _ => DataFusionError::Execution(text),
    }
}

/// The error that ended a job, from the scheduler's message about it.
pub(crate) fn decode_error(message: &str) -> DataFusionError {
    match find_task_error(message) {
        Some(TaskError::SchemaMismatch(cause)) => {
            DataFusionError::External(Box::new(SchemaMismatch::from(cause)))
        }
        Some(TaskError::Memory(cause)) => DataFusionError::ResourcesExhausted(cause),
        Some(TaskError::Unsupported(cause)) => DataFusionError::NotImplemented(cause),
        Some(TaskError::Internal(cause)) => DataFusionError::Internal(cause),
        Some(TaskError::DivideByZero) => ArrowError::DivideByZero.into(),
        Some(TaskError::Other(cause)) => DataFusionError::Execution(cause),
        None => DataFusionError::Execution(format!("the cluster failed: {}", message.trim())),
    }
}

fn find_task_error(message: &str) -> Option<TaskError> {
    let (digits, _) = message.split_once(ERROR_PREFIX)?.1.split_once('.')?;
    serde_json::from_slice(&hex::decode(digits).ok()?).ok()
}

/// One word for the kind of error in `message`, which is safe to log. An error that no task raised is
/// `interrupted`: its job was cancelled, or lost its workers.
pub(crate) fn error_kind(message: &str) -> &'static str {
    match find_task_error(message) {
        Some(TaskError::SchemaMismatch(_)) => "schema_mismatch",
        Some(TaskError::Memory(_)) => "memory_limit",
        Some(TaskError::Unsupported(_)) => "unsupported",
        Some(TaskError::Internal(_)) => "internal",
        Some(TaskError::DivideByZero | TaskError::Other(_)) => "execution",
        None => "interrupted",
    }
}

/// The name of the metric that carries `report`.
pub(crate) fn encode_report(report: &impl Serialize) -> Result<String> {
    let json =
        serde_json::to_string(report).map_err(|cause| internal_datafusion_err!("{cause}"))?;
    Ok(format!("{REPORT_PREFIX}{json}"))
}

/// The report in a metric's name, or `None` if the metric is an ordinary one.
pub(crate) fn decode_report<T: DeserializeOwned>(metric_name: &str) -> Option<T> {
    serde_json::from_str(metric_name.strip_prefix(REPORT_PREFIX)?).ok()
}

/// The id for a new worker that has this memory limit.
pub(crate) fn worker_id(memory_limit: usize) -> String {
    format!("{}-{memory_limit}", uuid::Uuid::new_v4())
}

/// The memory limit that [`worker_id`] was given.
pub(crate) fn memory_limit_of(worker_id: &str) -> Option<u64> {
    worker_id.rsplit('-').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends an error as Ballista does, which quotes its debug text inside a sentence.
    fn sent(error: DataFusionError) -> DataFusionError {
        decode_error(&format!("Job failed due to stage 2 failed: {:?}.\n", encode_error(error)))
    }

    #[test]
    fn an_error_keeps_its_kind_and_its_exact_text() {
        let text = "a \"quoted\" craton-error-00. café\nhelp: a second line";
        let memory = DataFusionError::ResourcesExhausted(text.to_owned()).context("while sorting");
        assert!(matches!(sent(memory), DataFusionError::ResourcesExhausted(it) if it == text));
        let execution = DataFusionError::Execution(text.to_owned());
        assert!(matches!(sent(execution), DataFusionError::Execution(it) if it == text));
        let division = sent(ArrowError::DivideByZero.into());
        assert!(
            matches!(division, DataFusionError::ArrowError(it, _) if matches!(*it, ArrowError::DivideByZero))
        );
    }

    #[test]
    fn errors_that_ballista_retries_keep_their_type() {
        let unreadable = encode_error(io::Error::other("reset").into());
        assert!(matches!(unreadable, DataFusionError::IoError(_)));
        let lost = encode_error(DataFusionError::External(Box::new(BallistaError::Cancelled)));
        assert!(matches!(lost, DataFusionError::External(it) if it.is::<BallistaError>()));
    }

    #[test]
    fn an_error_of_ballista_itself_is_shown_whole() {
        for message in ["no slots", "craton-error-zz."] {
            assert_eq!(decode_error(message).message(), format!("the cluster failed: {message}"));
        }
    }

    #[test]
    fn a_report_is_told_from_an_ordinary_metric() {
        let report = vec!["a warning\nhelp: its advice".to_owned()];
        assert_eq!(decode_report(&encode_report(&report).unwrap()), Some(report));
        assert_eq!(decode_report::<Vec<String>>("[]"), None);
    }

    #[test]
    fn a_worker_id_is_unique_and_holds_the_memory_limit() {
        assert_ne!(worker_id(1), worker_id(1));
        assert_eq!(memory_limit_of(&worker_id(usize::MAX)), Some(usize::MAX as u64));
    }
}
