//! Arrow in and out, through the C stream interface and so without a copy.

use std::ffi::CStr;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use craton::{ScalarValue, TextFormat};
use craton_formats::TextWriter;
use craton_types::OptionValue;
use craton_types::geoarrow;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{OrRaise, from_arrow};
use crate::object_buffers::{self, Traced};

const CAPSULE_NAME: &CStr = c"arrow_array_stream";

/// Rows in memory.
#[pyclass(frozen, module = "craton._craton")]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Batches {
    /// All the rows of an object that has `__arrow_c_stream__`.
    pub fn read(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        let capsule = source.call_method0("__arrow_c_stream__")?;
        let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(CAPSULE_NAME))?;
        #[allow(unsafe_code)]
        // SAFETY: by Arrow's PyCapsule interface, a capsule of this name points to an `ArrowArrayStream`,
        // which its consumer may move out. The capsule lives until after that.
        let reader = unsafe { ArrowArrayStreamReader::from_raw(stream.cast().as_ptr()) };
        let reader =
            reader.map_err(|cause| PyTypeError::new_err(format!("this is no table: {cause}")))?;
        let py = source.py();
        let schema = reader.schema();
        // The producer may be a query that needs other threads, and those may need the GIL.
        let batches = from_arrow(py.detach(|| reader.collect())).or_raise(py)?;
        Ok(Self { schema, batches })
    }

    /// The one column of such an object.
    pub fn read_column(source: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
        let Self { schema, batches } = Self::read(source)?;
        let whole = match &batches[..] {
            [only] => only.clone(),
            _ => from_arrow(concat_batches(&schema, &batches)).or_raise(source.py())?,
        };
        whole.columns().first().cloned().ok_or_else(|| PyValueError::new_err("there is no column"))
    }

    /// Each column's name and first value, with geometry in the engine's own type.
    pub fn read_values(source: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<(String, ScalarValue)>> {
        let Some(source) = source else { return Ok(Vec::new()) };
        let py = source.py();
        let table = Self::read(source)?;
        let row = table.batches.iter().find(|batch| batch.num_rows() > 0);
        let row = row.ok_or_else(|| PyValueError::new_err("the values have no row"))?;
        let row = craton_formats::import_geometry(row).or_raise(py)?;
        let columns = row.schema_ref().fields().iter().zip(row.columns());
        columns
            .map(|(field, column)| {
                Ok((field.name().clone(), ScalarValue::try_from_array(column, 0).or_raise(py)?))
            })
            .collect()
    }

    /// Calls `set` with the name and the value of each option in a table of one row.
    pub fn read_options(
        source: Option<&Bound<'_, PyAny>>,
        mut set: impl FnMut(&str, &OptionValue) -> datafusion::common::Result<()>,
    ) -> PyResult<()> {
        let Some(source) = source else { return Ok(()) };
        for (name, value) in Self::read_values(Some(source))? {
            OptionValue::try_from(&value)
                .and_then(|value| set(&name, &value))
                .or_raise(source.py())?;
        }
        Ok(())
    }

    fn print(&self, py: Python<'_>, format: TextFormat) -> PyResult<String> {
        let print = || {
            let mut text = Vec::new();
            let mut writer =
                TextWriter::new(&mut text, format, self.schema.clone(), Default::default())?;
            self.batches.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish()?;
            craton::Result::<_>::Ok(String::from_utf8_lossy(&text).into_owned())
        };
        py.detach(print).or_raise(py)
    }
}

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

#[pymethods]
impl Batches {
    /// The interface lets a producer pass over the schema that is requested.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader =
            RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE_NAME)
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn width(&self) -> usize {
        self.schema.fields().len()
    }

    fn first(&self, mut count: usize) -> Self {
        let first = |batch: &RecordBatch| {
            let taken = count.min(batch.num_rows());
            count -= taken;
            batch.slice(0, taken)
        };
        Self { schema: self.schema.clone(), batches: self.batches.iter().map(first).collect() }
    }

    fn select(&self, py: Python<'_>, columns: Vec<usize>) -> PyResult<Self> {
        let schema = from_arrow(self.schema.project(&columns)).or_raise(py)?.into();
        let batches = self.batches.iter().map(|batch| batch.project(&columns)).collect();
        Ok(Self { schema, batches: from_arrow(batches).or_raise(py)? })
    }

    /// The same rows, with text and bytes in the layouts that every pyarrow function accepts, and
    /// geometry as plain WKB.
    fn plain(&self, py: Python<'_>) -> PyResult<Self> {
        let without_views = |batch: &RecordBatch| {
            geoarrow::replace_columns(batch, &|field, array| {
                let large = match field.data_type() {
                    DataType::Utf8View => DataType::LargeUtf8,
                    DataType::BinaryView => DataType::LargeBinary,
                    _ => return Ok(None),
                };
                let array = cast(array, &large)?;
                Ok(Some((Field::new(field.name(), large, field.is_nullable()), array)))
            })
        };
        let schema =
            without_views(&RecordBatch::new_empty(self.schema.clone())).or_raise(py)?.schema();
        let batches =
            py.detach(|| self.batches.iter().map(without_views).collect::<Result<_, _>>());
        Ok(Self { schema, batches: batches.or_raise(py)? })
    }

    /// The index, name and CRS of each geometry column.
    fn geometry_columns(&self, py: Python<'_>) -> PyResult<Vec<(usize, String, Option<String>)>> {
        let mut columns = Vec::new();
        for (index, field) in self.schema.fields().iter().enumerate() {
            if let Some(geometry) = geoarrow::type_of(field).or_raise(py)? {
                let crs = geometry.crs.map(|crs| crs.as_str().to_owned());
                columns.push((index, field.name().clone(), crs));
            }
        }
        Ok(columns)
    }

    fn trace(&self, py: Python<'_>, column: usize) -> PyResult<Traced<Self>> {
        let chunks =
            self.batches.iter().map(|batch| batch.columns().get(column)?.as_binary_view_opt());
        let chunks: Option<Vec<_>> = chunks.collect();
        object_buffers::trace(
            py,
            &chunks.ok_or_else(|| PyTypeError::new_err("the column is no geometry"))?,
        )
    }

    fn table_text(&self, py: Python<'_>, max_cell_width: usize) -> PyResult<String> {
        self.print(
            py,
            TextFormat::Table { max_cell_width: Some(max_cell_width), max_line_width: None },
        )
    }

    fn json_text(&self, py: Python<'_>) -> PyResult<String> {
        self.print(py, TextFormat::Json)
    }
}
