//! Bringing a task's error to the client as it was, inside the text that Ballista makes of it.

use std::io;

use ballista_core::error::BallistaError;
use craton_formats::SchemaMismatch;
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

const MARK: &str = "craton-fault-";

/// The kinds of error that a client tells apart.
#[derive(Serialize, Deserialize)]
enum Fault {
    SchemaMismatch(String),
    Memory(String),
    Unsupported(String),
    Internal(String),
    DivideByZero,
    Other(String),
}

pub(super) fn encode_fault(error: DataFusionError) -> DataFusionError {
    let root = error.find_root();
    let fault = match root {
        // By these Ballista learns of a lost worker.
        DataFusionError::External(cause) if cause.is::<BallistaError>() => return error,
        DataFusionError::External(cause) if cause.is::<SchemaMismatch>() => {
            Fault::SchemaMismatch(cause.to_string())
        }
        DataFusionError::ResourcesExhausted(cause) => Fault::Memory(cause.clone()),
        DataFusionError::NotImplemented(cause) => Fault::Unsupported(cause.clone()),
        DataFusionError::Internal(cause) => Fault::Internal(cause.clone()),
        DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::DivideByZero) => {
            Fault::DivideByZero
        }
        DataFusionError::ArrowError(cause, _) => Fault::Other(cause.to_string()),
        other => Fault::Other(other.message().into_owned()),
    };
    let text = format!("{MARK}{}.", hex::encode(serde_json::to_vec(&fault).unwrap_or_default()));
    match root {
        // Ballista tries these again, perhaps on another worker.
        DataFusionError::IoError(_) => io::Error::other(text).into(),
        _ => DataFusionError::Execution(text),
    }
}

/// The error of a job, from the scheduler's account of it.
pub(crate) fn decode_fault(account: &str) -> DataFusionError {
    let digits = account.split_once(MARK).and_then(|(_, rest)| rest.split_once('.'));
    match digits.and_then(|(digits, _)| serde_json::from_slice(&hex::decode(digits).ok()?).ok()) {
        Some(Fault::SchemaMismatch(cause)) => {
            DataFusionError::External(Box::new(SchemaMismatch::from(cause)))
        }
        Some(Fault::Memory(cause)) => DataFusionError::ResourcesExhausted(cause),
        Some(Fault::Unsupported(cause)) => DataFusionError::NotImplemented(cause),
        Some(Fault::Internal(cause)) => DataFusionError::Internal(cause),
        Some(Fault::DivideByZero) => ArrowError::DivideByZero.into(),
        Some(Fault::Other(cause)) => DataFusionError::Execution(cause),
        None => DataFusionError::Execution(format!("the cluster failed: {}", account.trim())),
    }
}
