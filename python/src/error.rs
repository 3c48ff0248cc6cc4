//! The engine's errors as the exceptions of `craton.errors`.

use std::fmt;

use craton::ErrorKind;
use datafusion::error::DataFusionError;
use pyo3::prelude::*;

/// An exception of the class `name`.
pub fn raise(py: Python<'_>, name: &str, cause: &str, help: Option<&str>) -> PyErr {
    let exception =
        py.import("craton.errors").and_then(|errors| errors.call_method1(name, (cause, help)));
    exception.map_or_else(|error| error, PyErr::from_value)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T, E: Into<craton::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| {
            let error = error.into();
            let name = match error.kind() {
                ErrorKind::Parse => "ParseError",
                ErrorKind::Plan => "PlanError",
                ErrorKind::Unsupported => "UnsupportedError",
                ErrorKind::Execution => "ExecutionError",
                ErrorKind::MemoryLimit => "MemoryLimitError",
                ErrorKind::Internal => "InternalError",
            };
            let exception = raise(py, name, &error.to_string(), error.help());
            let cause = error.external::<FunctionError>().map(|error| error.cause.clone_ref(py));
            exception.set_cause(py, cause);
            exception
        })
    }
}

/// Converts an Arrow error to the engine's type.
pub fn from_arrow<T>(result: Result<T, arrow::error::ArrowError>) -> Result<T, DataFusionError> {
    result.map_err(DataFusionError::from)
}

/// An exception that a Python function raised, as it passes through the engine.
#[derive(Debug)]
pub struct FunctionError {
    /// The message. It is formatted in advance, since that needs the GIL.
    pub text: String,
    pub cause: PyErr,
}

impl fmt::Display for FunctionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for FunctionError {}
