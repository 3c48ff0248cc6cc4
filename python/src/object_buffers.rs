//! Giving callers their own Shapely objects back.
//!
//! Making a Shapely object costs many times what joining it does. But filters, joins and sorts move
//! only views of WKB, and not its bytes. So a result whose bytes lie in a buffer that was written
//! from an array of objects is one of those objects, and its offset in the buffer says which.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use arrow::array::builder::make_view;
use arrow::array::{
    Array, ArrayRef, BinaryViewArray, ByteView, Float64Array, Int64Array, LargeBinaryArray,
    MAX_INLINE_VIEW_LEN, RecordBatch,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::error::ArrowError;
use pyo3::prelude::*;

use crate::error::{OrRaise, from_arrow};

/// The size of a point's WKB, and how it starts.
pub const POINT_BYTES: usize = 21;
const POINT_HEADER: [u8; 5] = [1, 1, 0, 0, 0];
/// The index of a missing geometry.
const MISSING: i64 = -1;

/// Every buffer that is still in use, by its address.
static LIVE_BUFFERS: Mutex<BTreeMap<usize, Weak<ObjectBuffer>>> = Mutex::new(BTreeMap::new());

/// The WKB of some neighbouring objects of an array.
struct ObjectBuffer {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    objects: Arc<Py<PyAny>>,
    first_row: usize,
}

impl ObjectBuffer {
    /// The index in `objects` of the geometry that is exactly these bytes.
    fn row_of(&self, start: u32, length: u32) -> Option<usize> {
        let is_it = |row: &usize| {
            self.ends.get(*row) == Some(&(start + length))
                && row.checked_sub(1).map_or(0, |before| self.ends[before]) == start
        };
        // The first guess is right where all have one size, as points do.
        let row = Some((start / length) as usize).filter(is_it);
        let row =
            row.or_else(|| Some(self.ends.partition_point(|end| *end <= start)).filter(is_it));
        Some(self.first_row + row?)
    }

    fn of(buffer: &Buffer) -> Option<Arc<Self>> {
        LIVE_BUFFERS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&buffer.as_ptr().addr())?
            .upgrade()
    }
}

impl Drop for ObjectBuffer {
    fn drop(&mut self) {
        LIVE_BUFFERS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&self.bytes.as_ptr().addr());
    }
}

/// The owner of an Arrow buffer, by which the objects live as long as their WKB.
struct Owner(Arc<ObjectBuffer>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

/// A column of the WKB in `bytes`, which is that of `objects` from `first_row` on.
pub fn views(
    bytes: Vec<u8>,
    ends: Vec<u32>,
    objects: &Arc<Py<PyAny>>,
    first_row: usize,
) -> Result<BinaryViewArray, ArrowError> {
    let start = |row: usize| row.checked_sub(1).map_or(0, |before| ends[before]);
    let view = |row| make_view(&bytes[start(row) as usize..ends[row] as usize], 0, start(row));
    let views = (0..ends.len()).map(view).collect();
    let present =
        NullBuffer::new(BooleanBuffer::collect_bool(ends.len(), |row| start(row) < ends[row]));

    let object_buffer =
        Arc::new(ObjectBuffer { bytes, ends, objects: Arc::clone(objects), first_row });
    let address = object_buffer.bytes.as_ptr().addr();
    LIVE_BUFFERS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(address, Arc::downgrade(&object_buffer));
    let buffer = Buffer::from(bytes::Bytes::from_owner(Owner(object_buffer)));
    BinaryViewArray::try_new(views, vec![buffer], Some(present).filter(|it| it.null_count() > 0))
}

/// Arrays of objects; the geometries that none of them has, as `x` and `y` or as `wkb`; and each
/// row's index in all those end to end.
pub type Traced<Table> = (Vec<Py<PyAny>>, Option<Table>, Table);

/// Finds the objects that a column's geometries came from.
pub fn trace<Table: From<RecordBatch>>(
    py: Python<'_>,
    chunks: &[&BinaryViewArray],
) -> PyResult<Traced<Table>> {
    let object_buffers =
        |chunk: &&BinaryViewArray| chunk.data_buffers().iter().map(ObjectBuffer::of).collect();
    let object_buffers: Vec<Vec<Option<Arc<ObjectBuffer>>>> =
        chunks.iter().map(object_buffers).collect();
    // Each array of objects, and the index of its first.
    let mut arrays = Vec::<(&Arc<Py<PyAny>>, usize)>::new();
    let mut known = 0;
    let mut sources = Vec::new();
    for of_chunk in &object_buffers {
        let mut of_buffers = Vec::with_capacity(of_chunk.len());
        for object_buffer in of_chunk {
            let Some(object_buffer) = object_buffer else {
                of_buffers.push(None);
                continue;
            };
            let first = match arrays
                .iter()
                .find(|(objects, _)| Arc::ptr_eq(objects, &object_buffer.objects))
            {
                Some((_, first)) => *first,
                None => {
                    arrays.push((&object_buffer.objects, known));
                    let after = known + object_buffer.objects.bind(py).len()?;
                    std::mem::replace(&mut known, after)
                }
            };
            of_buffers.push(Some((&**object_buffer, first)));
        }
        sources.push(of_buffers);
    }
    let (new, indices) =
        from_arrow(py.detach(|| index_rows(chunks, &sources, known))).or_raise(py)?;
    let arrays = arrays.into_iter().map(|(objects, _)| objects.clone_ref(py)).collect();
    Ok((arrays, new.map(Table::from), indices.into()))
}

fn index_rows(
    chunks: &[&BinaryViewArray],
    sources: &[Vec<Option<(&ObjectBuffer, usize)>>],
    known: usize,
) -> Result<(Option<RecordBatch>, RecordBatch), ArrowError> {
    let mut indices = Vec::with_capacity(chunks.iter().map(|chunk| chunk.len()).sum());
    let (mut new, mut repeated) = (Vec::<&[u8]>::new(), HashMap::new());
    for (chunk, sources) in chunks.iter().zip(sources) {
        let index = |(row, view): (usize, &u128)| {
            if chunk.is_null(row) {
                return MISSING;
            }
            let ByteView { length, buffer_index, offset, .. } = ByteView::from(*view);
            if length > MAX_INLINE_VIEW_LEN
                && let Some((object_buffer, first)) = sources[buffer_index as usize]
                && let Some(row) = object_buffer.row_of(offset, length)
            {
                return (first + row) as i64;
            }
            // A join repeats a geometry by its address. For a point, the look-up would cost more
            // than it saves.
            let wkb = chunk.value(row);
            let next = known + new.len();
            let index = if wkb.len() > POINT_BYTES {
                *repeated.entry((wkb.as_ptr().addr(), length)).or_insert(next)
            } else {
                next
            };
            new.extend((index == next).then_some(wkb));
            index as i64
        };
        indices.extend(chunk.views().iter().enumerate().map(index));
    }
    let indices =
        RecordBatch::try_from_iter([("index", Arc::new(Int64Array::from(indices)) as ArrayRef)])?;
    Ok(((!new.is_empty()).then(|| encode(&new)).transpose()?, indices))
}

/// Geometries in the form from which Shapely makes objects fastest.
fn encode(geometries: &[&[u8]]) -> Result<RecordBatch, ArrowError> {
    let ordinates = |axis: usize| {
        let ordinate = |wkb: &&[u8]| {
            let bytes = wkb.strip_prefix(&POINT_HEADER)?.as_chunks().0.get(axis)?;
            Some(f64::from_le_bytes(*bytes)).filter(|ordinate| !ordinate.is_nan())
        };
        let values: Option<Vec<f64>> = geometries.iter().map(ordinate).collect();
        Some(Arc::new(Float64Array::from(values?)) as ArrayRef)
    };
    match ordinates(0).and_then(|x| Some((x, ordinates(1)?))) {
        Some((x, y)) => RecordBatch::try_from_iter([("x", x), ("y", y)]),
        None => {
            let wkb = LargeBinaryArray::from_iter_values(geometries);
            RecordBatch::try_from_iter([("wkb", Arc::new(wkb) as ArrayRef)])
        }
    }
}
