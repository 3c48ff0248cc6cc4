//! Giving callers their own Shapely objects back.
//!
//! Making a Shapely object costs many times what joining it does. But filters, joins and sorts move
//! only views of WKB, and not its bytes. So a result whose bytes lie in a buffer that was written from
//! an array of objects is one of those objects, and its place in the buffer says which.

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

use crate::batches::Batches;
use crate::error::{OrRaise, from_arrow};

/// The size of a point's WKB, and how it starts.
pub const POINT_BYTES: usize = 21;
const POINT_HEADER: [u8; 5] = [1, 1, 0, 0, 0];
/// The place of a missing geometry.
const NOWHERE: i64 = -1;

/// Every buffer that is still in use, by its address.
static ORIGINS: Mutex<BTreeMap<usize, Weak<Origin>>> = Mutex::new(BTreeMap::new());

/// The WKB of some neighbouring objects of an array.
struct Origin {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    objects: Arc<Py<PyAny>>,
    first_row: usize,
}

impl Origin {
    /// The place in `objects` of the geometry that is exactly these bytes.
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
        ORIGINS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&buffer.as_ptr().addr())?
            .upgrade()
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        ORIGINS.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.bytes.as_ptr().addr());
    }
}

/// The owner of an Arrow buffer, by which the objects live as long as their WKB.
struct Owner(Arc<Origin>);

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

    let origin = Arc::new(Origin { bytes, ends, objects: Arc::clone(objects), first_row });
    let address = origin.bytes.as_ptr().addr();
    ORIGINS.lock().unwrap_or_else(PoisonError::into_inner).insert(address, Arc::downgrade(&origin));
    let buffer = Buffer::from(bytes::Bytes::from_owner(Owner(origin)));
    BinaryViewArray::try_new(views, vec![buffer], Some(present).filter(|it| it.null_count() > 0))
}

/// Arrays of objects; the geometries that none of them has, as `x` and `y` or as `wkb`; and each
/// row's place in all those end to end.
pub type Traced = (Vec<Py<PyAny>>, Option<Batches>, Batches);

/// Finds the objects that a column's geometries came from.
pub fn trace(py: Python<'_>, chunks: &[&BinaryViewArray]) -> PyResult<Traced> {
    let origins = |chunk: &&BinaryViewArray| chunk.data_buffers().iter().map(Origin::of).collect();
    let origins: Vec<Vec<Option<Arc<Origin>>>> = chunks.iter().map(origins).collect();
    // Each array of objects, and the place of its first.
    let mut arrays = Vec::<(&Arc<Py<PyAny>>, usize)>::new();
    let mut known = 0;
    let mut sources = Vec::new();
    for of_chunk in &origins {
        let mut of_buffers = Vec::with_capacity(of_chunk.len());
        for origin in of_chunk {
            let Some(origin) = origin else {
                of_buffers.push(None);
                continue;
            };
            let first =
                match arrays.iter().find(|(objects, _)| Arc::ptr_eq(objects, &origin.objects)) {
                    Some((_, first)) => *first,
                    None => {
                        arrays.push((&origin.objects, known));
                        let after = known + origin.objects.bind(py).len()?;
                        std::mem::replace(&mut known, after)
                    }
                };
            of_buffers.push(Some((&**origin, first)));
        }
        sources.push(of_buffers);
    }
    let (new, places) =
        from_arrow(py.detach(|| place_rows(chunks, &sources, known))).or_raise(py)?;
    let arrays = arrays.into_iter().map(|(objects, _)| objects.clone_ref(py)).collect();
    Ok((arrays, new.map(Batches::from), places.into()))
}

fn place_rows(
    chunks: &[&BinaryViewArray],
    sources: &[Vec<Option<(&Origin, usize)>>],
    known: usize,
) -> Result<(Option<RecordBatch>, RecordBatch), ArrowError> {
    let mut places = Vec::with_capacity(chunks.iter().map(|chunk| chunk.len()).sum());
    let (mut new, mut repeated) = (Vec::<&[u8]>::new(), HashMap::new());
    for (chunk, sources) in chunks.iter().zip(sources) {
        let place = |(row, view): (usize, &u128)| {
            if chunk.is_null(row) {
                return NOWHERE;
            }
            let ByteView { length, buffer_index, offset, .. } = ByteView::from(*view);
            if length > MAX_INLINE_VIEW_LEN
                && let Some((origin, first)) = sources[buffer_index as usize]
                && let Some(row) = origin.row_of(offset, length)
            {
                return (first + row) as i64;
            }
            // A join repeats a geometry by its address. For a point it is not worth the look.
            let wkb = chunk.value(row);
            let next = known + new.len();
            let place = if wkb.len() > POINT_BYTES {
                *repeated.entry((wkb.as_ptr().addr(), length)).or_insert(next)
            } else {
                next
            };
            new.extend((place == next).then_some(wkb));
            place as i64
        };
        places.extend(chunk.views().iter().enumerate().map(place));
    }
    let places =
        RecordBatch::try_from_iter([("place", Arc::new(Int64Array::from(places)) as ArrayRef)])?;
    Ok(((!new.is_empty()).then(|| encode(&new)).transpose()?, places))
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
