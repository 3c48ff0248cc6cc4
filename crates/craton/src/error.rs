//! Errors as users read them: one line of cause, and what to do about it.

use std::{fmt, io};

use craton_formats::SchemaMismatch;
use craton_storage::LayerChoice;
use craton_types::Inference;
use datafusion::error::DataFusionError;

use crate::messages;

/// The result of a call to Craton.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. It displays as one line that says what and where.
#[derive(Debug)]
pub struct Error {
    cause: String,
    help: Option<String>,
    source: Box<DataFusionError>,
    inference_to_try: Inference,
}

/// What sort of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The SQL cannot be parsed.
    Parse,
    /// It names what is not there, or mixes types, CRSs or options that do not go together.
    Plan,
    /// It asks for what Craton cannot do.
    Unsupported,
    /// A value, a file or a service is the cause.
    Execution,
    /// The memory limit is too low.
    MemoryLimit,
    /// It is a bug in Craton.
    Internal,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        use DataFusionError as Cause;
        match first_cause(&self.source) {
            Cause::SQL(..) => ErrorKind::Parse,
            Cause::Plan(_) | Cause::SchemaError(..) | Cause::Configuration(_) => ErrorKind::Plan,
            Cause::NotImplemented(_) => ErrorKind::Unsupported,
            Cause::ResourcesExhausted(_) => ErrorKind::MemoryLimit,
            Cause::Internal(_) | Cause::ExecutionJoin(_) => ErrorKind::Internal,
            _ => ErrorKind::Execution,
        }
    }

    /// The cause, if it is a `T` from outside the engine, as from a function of the caller's own.
    pub fn external<T: std::error::Error + 'static>(&self) -> Option<&T> {
        let DataFusionError::External(cause) = first_cause(&self.source) else { return None };
        cause.downcast_ref()
    }

    /// What to do about it, if that is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Whether the reader of the output has gone away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(&*self.source, DataFusionError::IoError(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
    }

    /// The layers to choose from, if the cause is that a file has several.
    pub(crate) fn layers(&self) -> Option<&[String]> {
        Some(&self.external::<LayerChoice>()?.layers)
    }

    /// How thoroughly schemas must be inferred to be sure that no sample caused this.
    pub(crate) fn inference_to_try(&self) -> Inference {
        self.inference_to_try
    }

    /// The same error, which planning again with at least `inference` may cure.
    pub(crate) fn with_retry(self, inference: Inference) -> Self {
        Self { inference_to_try: self.inference_to_try.max(inference), ..self }
    }

    /// Whether a row did not fit the schema that was inferred from a sample.
    pub(crate) fn is_schema_mismatch(&self) -> bool {
        self.external::<SchemaMismatch>().is_some()
    }

    pub(crate) fn into_source(self) -> DataFusionError {
        *self.source
    }
}

fn first_cause(error: &DataFusionError) -> &DataFusionError {
    error.iter().next().unwrap_or(error).find_root()
}

impl From<DataFusionError> for Error {
    fn from(source: DataFusionError) -> Self {
        let root = first_cause(&source);
        let text = messages::reword(root);
        let inference_to_try = match root {
            DataFusionError::External(cause) if cause.is::<SchemaMismatch>() => Inference::AllRows,
            // The missing column may start after the sample ends.
            DataFusionError::SchemaError(..) => Inference::UntilComplete,
            _ => Inference::Sample,
        };
        let (cause, rest) = text.split_once('\n').unwrap_or((&text, ""));
        let help = rest.trim().trim_start_matches("help: ");
        Self {
            cause: cause.to_owned(),
            help: (!help.is_empty()).then(|| help.to_owned()),
            source: Box::new(source),
            inference_to_try,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source)
    }
}
