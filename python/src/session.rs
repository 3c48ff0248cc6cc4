//! A session, and the frames that start in it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use craton::{Job, Statement, WriteOptions, parse_size};
use datafusion::logical_expr::Volatility;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::engine::Engine;
use crate::error::OrRaise;
use crate::frame::Frame;
use crate::function::PythonFunction;
use crate::shapes::{self, ShapesDescription};

#[pyclass(frozen, module = "craton._craton")]
pub struct Session(Arc<Engine>);

#[pymethods]
impl Session {
    #[new]
    fn new(
        watcher: Bound<'_, PyAny>,
        memory_limit: Option<&str>,
        threads: Option<NonZeroUsize>,
        device: Option<&str>,
        cluster: Option<&str>,
        tls: Option<PathBuf>,
        database: Option<(PathBuf, Option<String>)>,
    ) -> PyResult<Self> {
        let mut builder = craton::Session::builder();
        if let Some(size) = memory_limit {
            let refuse = |cause| PyValueError::new_err(format!("memory_limit: {cause}"));
            builder = builder.memory_limit(parse_size(size).map_err(refuse)?);
        }
        builder = device.iter().fold(builder, |builder, device| builder.setting("device", device));
        builder = cluster.iter().fold(builder, |builder, url| builder.cluster(url));
        builder = tls.iter().fold(builder, |builder, folder| builder.tls(folder));
        if let Some((path, data_path)) = database {
            builder = builder.database(path);
            builder = data_path.iter().fold(builder, |builder, address| builder.data_path(address));
        }
        Ok(Self(Arc::new(Engine::start(watcher.py(), builder, threads, watcher.unbind())?)))
    }

    /// Runs a script, and gives the frame of its last statement.
    fn sql(
        &self,
        py: Python<'_>,
        script: String,
        values: Option<Bound<'_, PyAny>>,
        tables: Vec<(String, Py<Frame>)>,
    ) -> PyResult<Frame> {
        let values = Batches::read_values(values.as_ref())?;
        // Positional parameters are named "1", "2" and so on.
        let is_positional =
            (1..).zip(&values).all(|(index, (name, _))| *name == format!("{index}"));
        let tables = tables.into_iter().map(|(name, table)| (name, table.get().inner.clone()));
        let session = self.0.session.clone();
        let tables: Vec<_> = tables.collect();
        Frame::make(py, &self.0, async move {
            let mut statements = Statement::parse_all(&script)?;
            // With no statement, this fails and says so.
            let last = statements.pop().map_or_else(|| Statement::parse(&script), Ok)?;
            if statements.is_empty() && is_positional {
                let only = last.bind(values.into_iter().map(|(_, value)| value).collect())?;
                return craton::Frame::sql(&session, only, tables).await;
            }
            let values = values.into_iter().collect();
            for statement in statements {
                craton::Frame::sql(&session, statement.bind_named(&values)?, tables.clone())
                    .await?;
            }
            craton::Frame::sql(&session, last.bind_named(&values)?, tables).await
        })
    }

    /// Calls a table function on the first of `values`, with the others as its options.
    fn call(&self, function: String, values: Bound<'_, PyAny>) -> PyResult<Frame> {
        let session = self.0.session.clone();
        let mut options = Batches::read_values(Some(&values))?;
        let (_, source) = options.remove(0);
        let call = async move { craton::Frame::call(&session, &function, source, options).await };
        Frame::make(values.py(), &self.0, call)
    }

    /// Runs a polygonizing job. `run` is its shard, and whether it restarts and appends.
    /// Gives its rows, its tiles done and kept, and its failures.
    fn polygonize(
        &self,
        py: Python<'_>,
        paths: Vec<String>,
        target: String,
        options: Option<Bound<'_, PyAny>>,
        write_options: Option<Bound<'_, PyAny>>,
        run: (Option<(usize, usize)>, bool, bool),
    ) -> PyResult<(u64, u64, u64, Vec<String>)> {
        let (shard, restarts, appends) = run;
        let mut job = Job { shard, restarts, appends, ..Job::default() };
        let session = self.0.session.clone();
        let mut write = WriteOptions::default();
        Batches::read_options(options.as_ref(), |name, value| job.options.set_value(name, value))?;
        Batches::read_options(write_options.as_ref(), |name, value| write.set_value(name, value))?;
        let run = async move { session.polygonize(&paths, &target, write, &job).await };
        let done = self.0.run(py, run)?;
        Ok((done.rows, done.tiles_done, done.tiles_kept, done.failures))
    }

    fn threads(&self) -> usize {
        self.0.pool().threads()
    }

    fn table(
        &self,
        source: Bound<'_, PyAny>,
        geometries: Vec<ShapesDescription<'_>>,
    ) -> PyResult<Frame> {
        let py = source.py();
        let Batches { schema, batches } =
            shapes::insert(py, Batches::read(&source)?, geometries, &self.0.pool())?;
        let inner = py.detach(|| craton::Frame::from_batches(&self.0.session, schema, &batches));
        Ok(Frame { engine: Arc::clone(&self.0), inner: inner.or_raise(py)? })
    }

    fn register(&self, py: Python<'_>, name: &str, frame: &Frame) -> PyResult<()> {
        self.0.session.register(name, &frame.inner).or_raise(py)
    }

    /// `example` is a table whose one value has the type that the function returns.
    fn create_function(
        &self,
        name: String,
        call: Py<PyAny>,
        example: Bound<'_, PyAny>,
        is_volatile: bool,
    ) -> PyResult<()> {
        let (_, example) = Batches::read_values(Some(&example))?.remove(0);
        let volatility = if is_volatile { Volatility::Volatile } else { Volatility::Stable };
        let function = PythonFunction::new(name, example.data_type(), volatility, call);
        self.0.session.datafusion().register_udf(function.into());
        Ok(())
    }
}
