//! Errors as users read them: one line of cause, and what to do about it.

use std::{fmt, io};

use craton_formats::{Inference, SchemaMismatch};
use craton_storage::LayerChoice;
use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

use crate::{messages, type_names};

/// The result of a call to Craton.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. It displays as one line that says what and where.
#[derive(Debug)]
pub struct Error {
    cause: String,
    help: Option<String>,
    source: Box<DataFusionError>,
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
    /// A value, a file or a service is at fault.
    Execution,
    /// The memory limit is too low.
    MemoryLimit,
    /// Craton is at fault.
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

    /// How thoroughly text files must be surveyed to be sure that no sample caused this.
    pub(crate) fn inference_to_try(&self) -> Inference {
        match first_cause(&self.source) {
            DataFusionError::External(cause) if cause.is::<SchemaMismatch>() => Inference::AllRows,
            DataFusionError::SchemaError(..) => Inference::UntilComplete,
            other if other.message().contains("not found in struct") => Inference::UntilComplete,
            other if other.message().contains("Utf8View") || self.cause.contains("VARCHAR") => {
                Inference::UntilTyped
            }
            _ => Inference::Sample,
        }
    }
}

fn first_cause(error: &DataFusionError) -> &DataFusionError {
    error.iter().next().unwrap_or(error).find_root()
}

/// The cause, then any advice on further lines.
fn describe(error: &DataFusionError) -> String {
    match error {
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
                format!("bad SQL: {cause}")
            }
            ParserError::RecursionLimitExceeded => "the SQL is nested too deeply".to_owned(),
        },
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } if !valid_fields.is_empty() => {
                let mut names: Vec<&str> = Vec::new();
                for column in valid_fields.iter().map(|column| column.name()) {
                    names.extend((!names.contains(&column)).then_some(column));
                }
                format!(
                    "there is no column {}\nhelp: the columns are {}",
                    field.flat_name(),
                    names.join(", ")
                )
            }
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(cause) => {
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("Error: ");
            format!(
                "the memory limit is too low: {cause}\nhelp: raise it, as with --memory-limit 8GB"
            )
        }
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::DivideByZero => "division by zero".to_owned(),
            // Only DataFusion's writer of spill files nests its errors so.
            ArrowError::IoError(cause, _) if cause.starts_with("IO error: ") => format!(
                "cannot write temporary files: {}\nhelp: free some space, or set TMPDIR to another disk",
                cause.trim_start_matches("IO error: ")
            ),
            other => other.to_string(),
        },
        DataFusionError::Plan(cause) if let Some(unknown) = messages::unknown_function(cause) => {
            unknown
        }
        DataFusionError::Plan(cause) => messages::in_sql_words(cause),
        DataFusionError::NotImplemented(cause) => {
            format!("not supported: {}", messages::in_sql_words(cause))
        }
        DataFusionError::Internal(cause) => format!("internal error: {cause}"),
        DataFusionError::Configuration(cause) if cause.starts_with("Function factory") => {
            "not supported: CREATE FUNCTION".to_owned()
        }
        other => other.message().into_owned(),
    }
}

impl From<DataFusionError> for Error {
    fn from(source: DataFusionError) -> Self {
        let mut text = type_names::respell(&describe(first_cause(&source)));
        let types = type_names::geometries_in(&first_cause(&source).message());
        // DataFusion words a clash of CRSs in `coalesce` or `VALUES` as a failure of its own coercion.
        let clashes = |a: &craton_types::GeometryType| {
            types
                .iter()
                .find(|b| a.crs.is_some() && b.crs.is_some() && a != *b)
                .map(|b| a.mismatch(b))
        };
        text = types.iter().find_map(clashes).unwrap_or(text);
        let (cause, rest) = text.split_once('\n').unwrap_or((&text, ""));
        let help = rest.trim().trim_start_matches("help: ");
        Self {
            cause: cause.to_owned(),
            help: (!help.is_empty()).then(|| help.to_owned()),
            source: Box::new(source),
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
