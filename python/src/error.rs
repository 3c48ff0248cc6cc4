//! The engine's errors as the exceptions of `craton.errors`.

use craton::ErrorKind;
use datafusion::error::DataFusionError;
use pyo3::prelude::*;

use crate::function::FunctionFailure;

/// An exception of the class `name`.
pub fn raise(py: Python<'_>, name: &str, cause: &str, help: Option<&str>) -> PyErr {
    let exception =
        py.import("craton.errors").and_then(|errors| errors.call_method1(name, (cause, help)));
    exception.map_or_else(|failure| failure, PyErr::from_value)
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
            let cause =
                error.external::<FunctionFailure>().map(|failure| failure.cause.clone_ref(py));
            exception.set_cause(py, cause);
            exception
        })
    }
}

/// A failure of Arrow's as one of the engine's.
pub fn from_arrow<T>(result: Result<T, arrow::error::ArrowError>) -> Result<T, DataFusionError> {
    result.map_err(DataFusionError::from)
}
