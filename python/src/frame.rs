//! The lazy frame, and its rows as they come.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use craton::{Crs, Distance, Keep, Merge, MergeHow, Nearest, Relation, ScalarValue, SpatialJoin};
use datafusion::common::plan_datafusion_err;
use futures::TryStreamExt;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::engine::Engine;
use crate::error::{OrRaise, raise};

#[derive(FromPyObject)]
enum Length {
    Number(f64),
    WithUnit(String),
}

impl From<Length> for Distance {
    fn from(length: Length) -> Self {
        match length {
            Length::Number(number) => Self::Number(number),
            Length::WithUnit(text) => Self::WithUnit(text),
        }
    }
}

#[pyclass(frozen, module = "craton._craton")]
pub struct Frame {
    pub engine: Arc<Engine>,
    pub inner: craton::Frame,
}

impl Frame {
    pub fn make(
        py: Python<'_>,
        engine: &Arc<Engine>,
        plan: impl Future<Output = craton::Result<craton::Frame>> + Send + 'static,
    ) -> PyResult<Self> {
        Ok(Self { inner: engine.run(py, plan)?, engine: Arc::clone(engine) })
    }

    fn step<F>(&self, py: Python<'_>, step: impl FnOnce(craton::Frame) -> F) -> PyResult<Self>
    where
        F: Future<Output = craton::Result<craton::Frame>> + Send + 'static,
    {
        Self::make(py, &self.engine, step(self.inner.clone()))
    }

    /// The result may have wider types than the plan had, if a text file's sample misled it.
    fn result(&self, py: Python<'_>, batches: Vec<RecordBatch>) -> PyResult<Batches> {
        let schema =
            batches.first().map_or_else(|| self.inner.schema(), |first| Ok(first.schema()));
        Ok(Batches { schema: schema.or_raise(py)?, batches })
    }
}

fn texts(owned: &[String]) -> Vec<&str> {
    owned.iter().map(String::as_str).collect()
}

fn known_crs(text: &str) -> craton::Result<Crs> {
    Ok(Crs::parse(text)?.ok_or_else(|| plan_datafusion_err!("SRID 0 is the unknown CRS"))?)
}

fn positional(values: Option<Bound<'_, PyAny>>) -> PyResult<Vec<ScalarValue>> {
    Ok(Batches::read_values(values.as_ref())?.into_iter().map(|(_, value)| value).collect())
}

#[pymethods]
impl Frame {
    fn columns(&self) -> Vec<(String, String)> {
        self.inner.columns()
    }

    fn geometry_name(&self) -> Option<&str> {
        self.inner.geometry_name()
    }

    fn crs(&self) -> Option<String> {
        self.inner.crs().map(|crs| crs.as_str().to_owned())
    }

    fn is_in_degrees(&self) -> bool {
        self.inner.is_in_degrees()
    }

    fn bind(&self, values: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let inner = self.inner.bind(Batches::read_values(values.as_ref())?.into_iter().collect());
        Ok(Self { inner, engine: Arc::clone(&self.engine) })
    }

    fn set_geometry(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        let inner = self.inner.set_geometry(name).or_raise(py)?;
        Ok(Self { inner, engine: Arc::clone(&self.engine) })
    }

    fn select(&self, py: Python<'_>, columns: Vec<String>) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.select(&texts(&columns)).await })
    }

    fn assign(&self, py: Python<'_>, columns: Vec<(String, String)>) -> PyResult<Self> {
        self.step(py, |frame| async move {
            let columns: Vec<_> =
                columns.iter().map(|(name, sql)| (name.as_str(), sql.as_str())).collect();
            frame.assign(&columns).await
        })
    }

    fn filter(
        &self,
        py: Python<'_>,
        condition: String,
        values: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let values = positional(values)?;
        self.step(py, |frame| async move { frame.filter_bound(&condition, values).await })
    }

    fn sort(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.sort(&texts(&keys)).await })
    }

    fn limit(&self, py: Python<'_>, count: usize) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.limit(count).await })
    }

    fn fix_order(&self, py: Python<'_>) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.fix_order().await })
    }

    fn concat(&self, py: Python<'_>, others: Vec<Py<Self>>) -> PyResult<Self> {
        let mut frames = vec![self.inner.clone()];
        frames.extend(others.iter().map(|other| other.get().inner.clone()));
        Self::make(py, &self.engine, async move { craton::Frame::concat(&frames).await })
    }

    /// Without `keeps_first`, no row that has a duplicate is kept.
    fn drop_duplicates(
        &self,
        py: Python<'_>,
        subset: Vec<String>,
        keeps_first: Option<bool>,
    ) -> PyResult<Self> {
        let keep = match keeps_first {
            Some(true) => Keep::First,
            Some(false) => Keep::Last,
            None => Keep::Neither,
        };
        self.step(py, |frame| async move { frame.drop_duplicates(&texts(&subset), keep).await })
    }

    fn sample(&self, py: Python<'_>, count: usize, seed: u64) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.sample(count, seed).await })
    }

    fn explode(&self, py: Python<'_>, column: Option<String>) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.explode(column.as_deref()).await })
    }

    fn merge(
        &self,
        right: Bound<'_, Self>,
        keys: Vec<[String; 2]>,
        how: &str,
        suffixes: [String; 2],
        keeps_order: bool,
    ) -> PyResult<Self> {
        let py = right.py();
        let right = right.get().inner.clone();
        let how = how.parse::<MergeHow>().or_raise(py)?;
        let terms = Merge { keys, how, suffixes, keeps_order };
        self.step(py, |frame| async move { frame.merge(&right, terms).await })
    }

    fn aggregate(
        &self,
        py: Python<'_>,
        by: Vec<String>,
        aggregates: Vec<String>,
    ) -> PyResult<Self> {
        self.step(
            py,
            |frame| async move { frame.aggregate(&texts(&by), &texts(&aggregates)).await },
        )
    }

    fn dissolve(&self, py: Python<'_>, by: Vec<String>, aggregates: Vec<String>) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.dissolve(&texts(&by), &texts(&aggregates)).await })
    }

    fn to_crs(&self, py: Python<'_>, crs: String) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.to_crs(&known_crs(&crs)?).await })
    }

    fn set_crs(&self, py: Python<'_>, crs: String) -> PyResult<Self> {
        self.step(py, |frame| async move { frame.set_crs(&known_crs(&crs)?).await })
    }

    fn range_query(
        &self,
        window: Bound<'_, PyAny>,
        predicate: &str,
        distance: Option<Length>,
    ) -> PyResult<Self> {
        let py = window.py();
        let relation = Relation::named(predicate, distance.map(Into::into)).or_raise(py)?;
        let window = positional(Some(window))?.remove(0);
        self.step(py, |frame| async move { frame.range_query(relation, window).await })
    }

    fn spatial_partition(
        &self,
        py: Python<'_>,
        cells: usize,
        scheme: Option<String>,
        name: String,
    ) -> PyResult<Self> {
        self.step(py, |frame| async move {
            frame.spatial_partition(cells, scheme.as_deref(), &name).await
        })
    }

    fn spatial_join(
        &self,
        right: Bound<'_, Self>,
        predicate: &str,
        distance: Option<Length>,
        how: &str,
        equal: Vec<String>,
        suffixes: [String; 2],
    ) -> PyResult<Self> {
        let py = right.py();
        let right = right.get().inner.clone();
        let relation = Relation::named(predicate, distance.map(Into::into)).or_raise(py)?;
        let join = SpatialJoin {
            relation,
            how: how.parse::<craton::How>().or_raise(py)?,
            equal,
            suffixes,
        };
        self.step(py, |frame| async move { frame.spatial_join(&right, join).await })
    }

    fn nearest(
        &self,
        right: Bound<'_, Self>,
        k: usize,
        how: &str,
        max_distance: Option<Length>,
        columns: [Option<String>; 2],
        suffixes: [String; 2],
    ) -> PyResult<Self> {
        let py = right.py();
        let right = right.get().inner.clone();
        let how = how.parse::<craton::How>().or_raise(py)?;
        let max_distance = max_distance.map(Into::into);
        let [distance_column, rank_column] = columns;
        let terms = Nearest { k, how, max_distance, distance_column, rank_column, suffixes };
        self.step(py, |frame| async move { frame.nearest(&right, terms).await })
    }

    fn empty(&self, py: Python<'_>) -> PyResult<Batches> {
        self.result(py, Vec::new())
    }

    fn collect(&self, py: Python<'_>) -> PyResult<Batches> {
        self.result(py, self.engine.run(py, self.inner.query().collect())?)
    }

    fn head(&self, py: Python<'_>, count: usize) -> PyResult<Batches> {
        let frame = self.inner.clone();
        self.result(py, self.engine.run(py, async move { frame.head(count).await })?)
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let frame = self.inner.clone();
        self.engine.run(py, async move { frame.count().await })
    }

    fn bounds(&self, py: Python<'_>) -> PyResult<Option<[f64; 4]>> {
        let frame = self.inner.clone();
        self.engine.run(py, async move { frame.bounds().await })
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        let frame = self.inner.clone();
        self.engine.run(py, async move { frame.explain().await })
    }

    fn stream(&self, py: Python<'_>) -> PyResult<Rows> {
        let rows = self.engine.run(py, self.inner.query().stream())?;
        Ok(Rows {
            engine: Arc::clone(&self.engine),
            schema: rows.schema(),
            rows: Mutex::new(Some(rows)),
        })
    }

    fn write(
        &self,
        py: Python<'_>,
        path: String,
        named: Option<Bound<'_, PyAny>>,
    ) -> PyResult<u64> {
        let frame = self.inner.clone();
        let mut options = Vec::new();
        Batches::read_options(named.as_ref(), |name, value| {
            options.push((name.to_lowercase(), value.clone()));
            Ok(())
        })?;
        self.engine.run(py, async move { frame.copy_to(&path, &options).await })
    }
}

/// A running query. Dropping it stops the query.
#[pyclass(frozen, module = "craton._craton")]
pub struct Rows {
    engine: Arc<Engine>,
    schema: arrow::datatypes::SchemaRef,
    /// It is `None` while a batch is awaited, and stays so after an error.
    rows: Mutex<Option<craton::Rows>>,
}

#[pymethods]
impl Rows {
    fn empty(&self) -> Batches {
        Batches { schema: Arc::clone(&self.schema), batches: Vec::new() }
    }

    fn next(&self, py: Python<'_>) -> PyResult<Option<Batches>> {
        let slot = || self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = slot().take();
        let mut rows =
            rows.ok_or_else(|| raise(py, "ExecutionError", "the query has been stopped", None))?;
        let (batch, rows) =
            self.engine.run(py, async move { Ok((rows.try_next().await?, rows)) })?;
        *slot() = Some(rows);
        Ok(batch.map(Batches::from))
    }
}
