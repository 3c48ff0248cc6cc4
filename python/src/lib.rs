//! The compiled half of the Python package, `craton._craton`. The other half wraps it, and holds all
//! that users see; `_craton.pyi` describes this one.

mod batches;
mod engine;
mod error;
mod frame;
mod function;
mod object_buffers;
mod session;
mod shapes;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `craton` command, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    craton_gdal::become_sole_user();
    py.detach(|| {
        let code = craton_cli::main(arguments);
        // Only a Rust program does this by itself at its end.
        let _ = std::io::stdout().flush();
        code
    })
}

/// Names the compiled modules whose GDAL is to be loaded when one is first needed.
#[pyfunction]
fn use_gdal_of(vectors: Option<PathBuf>, rasters: Option<PathBuf>) {
    craton_gdal::use_python_modules(craton_gdal::PythonModules { vectors, rasters });
}

#[pymodule]
fn _craton(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(use_gdal_of, module)?)?;
    module.add_class::<batches::Batches>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<frame::Rows>()?;
    module.add_class::<session::Session>()
}
