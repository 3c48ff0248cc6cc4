//! Shapely geometries as a table's columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Field, Float64Type, Int64Type, Schema};
use craton_geometry::{Coord, Dimensions, Kind, WkbWriter};
use craton_types::{Crs, GeometryType, ThreadPool};
use datafusion::common::{Result, exec_err};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::batches::Batches;
use crate::error::OrRaise;
use crate::object_buffers::{self, POINT_BYTES};

const BATCH_ROWS: usize = 8192;
/// Large geometries get batches of about this size, so that a few of them still keep all threads busy.
const BATCH_BYTES: usize = 1 << 20;
/// This many batches are written sooner than other threads could start on them.
const MAX_SERIAL_BATCHES: usize = 8;

/// A geometry column, as `_shapely.Shapes` describes it.
#[derive(FromPyObject)]
pub struct ShapesDescription<'py> {
    position: usize,
    name: String,
    crs: Option<String>,
    objects: Py<PyAny>,
    encoding: String,
    arrays: Vec<Bound<'py, PyAny>>,
}

/// What Shapely gives quickly, from which WKB is written.
enum Encoding {
    /// The x and the y of each.
    Points([ScalarBuffer<f64>; 2]),
    /// Where each starts among some vertices, and their x and y in turn. Those that have vertices are
    /// lines, or polygons of one ring. The others have WKB, unless they are missing.
    Paths { kind: Kind, starts: ScalarBuffer<i64>, xy: ScalarBuffer<f64>, wkb: LargeBinaryArray },
}

impl Encoding {
    fn read(name: &str, arrays: &[ArrayRef]) -> Option<Self> {
        fn values<T: ArrowPrimitiveType>(array: &ArrayRef) -> Option<ScalarBuffer<T::Native>> {
            Some(array.as_primitive_opt::<T>()?.values().clone())
        }
        let floats = values::<Float64Type>;
        Some(match (name, arrays) {
            ("points", [x, y]) => Self::Points([floats(x)?, floats(y)?]),
            ("lines" | "rings", [starts, xy, wkb]) => Self::Paths {
                kind: if name == "lines" { Kind::LineString } else { Kind::Polygon },
                starts: values::<Int64Type>(starts)?,
                xy: floats(xy)?,
                wkb: wkb.as_binary_opt()?.clone(),
            },
            _ => return None,
        })
    }

    fn len(&self) -> usize {
        match self {
            Self::Points([x, _]) => x.len(),
            Self::Paths { wkb, .. } => wkb.len(),
        }
    }

    /// At least the size of these rows' WKB.
    fn bytes(&self, rows: &Range<usize>) -> usize {
        let span = |starts: &[i64]| (starts[rows.end] - starts[rows.start]) as usize;
        match self {
            Self::Points(_) => POINT_BYTES * rows.len(),
            Self::Paths { starts, wkb, .. } => {
                13 * rows.len() + 16 * span(starts) + span(wkb.value_offsets())
            }
        }
    }

    /// The WKB of `rows` end to end, and where each ends. A missing geometry takes no bytes.
    fn write(&self, rows: Range<usize>) -> Result<(Vec<u8>, Vec<u32>)> {
        let size = self.bytes(&rows);
        if size > u32::MAX as usize {
            return exec_err!("neighbouring geometries take more than 4 GiB");
        }
        let mut bytes = Vec::with_capacity(size);
        let write = |row: usize| {
            let mut out = WkbWriter::new(&mut bytes, Dimensions::Xy);
            match self {
                Self::Points([x, y]) => out.point(Coord::xy(x[row], y[row])),
                Self::Paths { kind, starts, xy, .. } if starts[row] < starts[row + 1] => {
                    let [start, end] = [starts[row], starts[row + 1]].map(|vertex| vertex as usize);
                    out.header(*kind);
                    if *kind == Kind::Polygon {
                        out.count(1);
                    }
                    out.count(end - start);
                    out.ordinates(&xy[2 * start..2 * end]);
                }
                Self::Paths { wkb, .. } if wkb.is_null(row) => {}
                Self::Paths { wkb, .. } => bytes.extend_from_slice(wkb.value(row)),
            }
            bytes.len() as u32
        };
        let ends = rows.map(write).collect();
        Ok((bytes, ends))
    }
}

struct Shapes {
    position: usize,
    name: String,
    geometry: GeometryType,
    objects: Arc<Py<PyAny>>,
    encoding: Encoding,
}

impl Shapes {
    fn new(py: Python<'_>, description: ShapesDescription<'_>) -> PyResult<Self> {
        let ShapesDescription { position, name, crs, objects, encoding, arrays } = description;
        let arrays = arrays.iter().map(Batches::read_column).collect::<PyResult<Vec<_>>>()?;
        let encoding = Encoding::read(&encoding, &arrays);
        let encoding =
            encoding.ok_or_else(|| PyValueError::new_err("the geometry is not as described"))?;
        let crs = crs.map_or(Ok(None), |crs| Crs::parse(&crs)).or_raise(py)?;
        Ok(Self {
            position,
            name,
            geometry: GeometryType::planar(crs),
            objects: Arc::new(objects),
            encoding,
        })
    }

    fn column(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let (bytes, ends) = self.encoding.write(rows.clone())?;
        let mut wkb = object_buffers::views(bytes, ends, &self.objects, rows.start)?;
        if !matches!(self.encoding, Encoding::Points(_)) {
            wkb = self.geometry.decode(&make_array(wkb.into()))?;
        }
        Ok(self.geometry.wrap(wkb))
    }
}

/// `table` with the geometry columns inserted at their indices, which ascend. It may have no column
/// of its own.
pub fn insert(
    py: Python<'_>,
    table: Batches,
    columns: Vec<ShapesDescription<'_>>,
    pool: &ThreadPool,
) -> PyResult<Batches> {
    let columns = columns.into_iter().map(|column| Shapes::new(py, column));
    let columns = columns.collect::<PyResult<Vec<_>>>()?;
    if columns.is_empty() {
        return Ok(table);
    }
    py.detach(|| interleave(table, &columns, pool)).or_raise(py)
}

fn interleave(mut table: Batches, columns: &[Shapes], pool: &ThreadPool) -> Result<Batches> {
    let rows = columns[0].encoding.len();
    let mut fields = table.schema.fields().to_vec();
    if fields.is_empty() {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        table.batches =
            vec![RecordBatch::try_new_with_options(table.schema, Vec::new(), &options)?];
    }
    for Shapes { position, name, geometry, .. } in columns {
        fields.insert(*position, Arc::new(Field::new(name, geometry.data_type(), true)));
    }
    let bytes: usize = columns.iter().map(|column| column.encoding.bytes(&(0..rows))).sum();
    let batch_rows = (BATCH_BYTES / bytes.div_ceil(rows.max(1)).max(1)).clamp(1, BATCH_ROWS);
    let schema = Arc::new(Schema::new(fields));
    let mut pieces = Vec::new();
    let mut first_row = 0;
    for batch in table.batches {
        for start in (0..batch.num_rows()).step_by(batch_rows) {
            let count = batch_rows.min(batch.num_rows() - start);
            pieces.push((batch.slice(start, count), first_row..first_row + count));
            first_row += count;
        }
    }
    let complete = |(piece, rows): &(RecordBatch, Range<usize>)| {
        let mut arrays = piece.columns().to_vec();
        for column in columns {
            arrays.insert(column.position, column.column(rows.clone())?);
        }
        Ok(RecordBatch::try_new(Arc::clone(&schema), arrays)?)
    };
    let completed = pool.only_if(pieces.len() > MAX_SERIAL_BATCHES).map(&pieces, complete);
    let batches = completed.into_iter().collect::<Result<_>>()?;
    Ok(Batches { schema, batches })
}
