//! The columns that results are gathered in, row by row. They do less for a row than Arrow's builders.

use std::marker::PhantomData;
use std::sync::Arc;

use craton_geometry::GeometryError;
use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, ByteView, GenericByteViewArray, PrimitiveArray,
    make_view,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, ByteViewType, StringViewType,
};
use datafusion::arrow::util::bit_util::unset_bit;
use datafusion::common::Result;

use crate::{GeometryType, query_error};

/// What a column may know before its first row.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    /// The number of rows to come.
    pub rows: usize,
    /// The geometries that results may be taken from.
    pub source: Option<&'a BinaryViewArray>,
}

/// The column that a function's results are gathered in.
///
/// A plain geometry result is gathered as bare WKB. `geometry` is the type of any that is nested.
pub trait Gather {
    fn new(expected: Expected<'_>) -> Self;
    fn push_null(&mut self);
    fn finish(self, geometry: &GeometryType) -> ArrayRef;
}

/// A value for each row, and the rows that are NULL.
pub struct Values<T> {
    values: Vec<T>,
    nulls: Vec<usize>,
}

impl<T: Default> Values<T> {
    fn with_capacity(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), nulls: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, value: T) {
        self.values.push(value);
    }

    #[inline]
    fn skip(&mut self) {
        self.nulls.push(self.values.len());
        self.values.push(T::default());
    }

    fn into_parts(self) -> (Vec<T>, Option<NullBuffer>) {
        let rows = self.values.len();
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut bits = MutableBuffer::from(vec![u8::MAX; rows.div_ceil(8)]);
            self.nulls.iter().for_each(|row| unset_bit(&mut bits, *row));
            NullBuffer::new(BooleanBuffer::new(bits.into(), 0, rows))
        });
        (self.values, nulls)
    }
}

impl Gather for Values<bool> {
    fn new(expected: Expected<'_>) -> Self {
        Self::with_capacity(expected.rows)
    }

    fn push_null(&mut self) {
        self.skip();
    }

    fn finish(self, _: &GeometryType) -> ArrayRef {
        let (values, nulls) = self.into_parts();
        Arc::new(BooleanArray::new(
            BooleanBuffer::collect_bool(values.len(), |row| values[row]),
            nulls,
        ))
    }
}

/// A column of numbers.
pub struct Numbers<T: ArrowPrimitiveType>(pub Values<T::Native>, PhantomData<T>);

impl<T: ArrowPrimitiveType> Gather for Numbers<T> {
    fn new(expected: Expected<'_>) -> Self {
        Self(Values::with_capacity(expected.rows), PhantomData)
    }

    fn push_null(&mut self) {
        self.0.skip();
    }

    fn finish(self, _: &GeometryType) -> ArrayRef {
        let (values, nulls) = self.0.into_parts();
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
    }
}

/// A buffer that values are appended to: `Vec<u8>` for WKB, and `String` for text.
pub trait Block: Default + AsRef<[u8]> {
    type View: ByteViewType;

    fn with_room(bytes: usize) -> Self;
    fn room(&self) -> usize;
    fn into_bytes(self) -> Vec<u8>;
}

macro_rules! block {
    ($block:ty, $view:ty) => {
        impl Block for $block {
            type View = $view;

            fn with_room(bytes: usize) -> Self {
                Self::with_capacity(bytes)
            }

            #[inline(always)]
            fn room(&self) -> usize {
                self.capacity() - self.len()
            }

            fn into_bytes(self) -> Vec<u8> {
                self.into()
            }
        }
    };
}

block!(Vec<u8>, BinaryViewType);
block!(String, StringViewType);

/// A column of WKB or text, whose values are written straight into its buffers.
pub struct Views<B> {
    views: Values<u128>,
    buffers: Vec<Buffer>,
    /// The buffer after the last of `buffers`.
    block: B,
    /// A block is left when it has less room than this, which follows the longest value so far.
    wanted_room: usize,
    sealed_bytes: usize,
}

/// Arrow keeps a value this short in its view.
const INLINE_BYTES: usize = 12;

impl<B: Block> Views<B> {
    /// Adds the value that `append` adds to the buffer. It must leave what is there as it is.
    #[inline(always)]
    pub fn push_with<T>(&mut self, append: impl FnOnce(&mut B) -> T) -> Result<T> {
        const MAX_WANTED_ROOM: usize = 128 << 10;
        if self.block.room() < self.wanted_room {
            self.start_block();
        }
        let start = self.block.as_ref().len();
        let outcome = append(&mut self.block);
        let value = &self.block.as_ref()[start..];
        if value.len() >= self.wanted_room {
            if start + value.len() > i32::MAX as usize {
                return Err(query_error(GeometryError::new("a result is larger than 2 GB")));
            }
            self.wanted_room = (value.len() + 1).min(MAX_WANTED_ROOM);
        }
        self.views.push(view_of(value, self.buffers.len(), start));
        Ok(outcome)
    }

    /// Makes the last value NULL.
    pub fn take_back(&mut self) {
        self.views.values.pop();
        self.views.skip();
    }

    /// Starts a block with room for the rows to come, if they are like those so far.
    #[cold]
    fn start_block(&mut self) {
        // Small enough for the allocator to reuse, and for the next step to find in the cache.
        const MAX_BLOCK_BYTES: usize = 512 << 10;
        const USUAL_BYTES: usize = 24;
        self.seal();
        let rows = self.views.values.len();
        let expected = self.views.values.capacity();
        let each = self.sealed_bytes.checked_div(rows).map_or(USUAL_BYTES, |mean| mean + mean / 16);
        let needed = each.saturating_mul(expected - rows).min(MAX_BLOCK_BYTES);
        self.block = B::with_room(needed + self.wanted_room);
    }

    fn seal(&mut self) {
        let mut bytes = std::mem::take(&mut self.block).into_bytes();
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        if !bytes.is_empty() {
            self.sealed_bytes += bytes.len();
            self.buffers.push(bytes.into());
        }
    }

    #[allow(unsafe_code)]
    pub fn into_array(mut self) -> GenericByteViewArray<B::View> {
        self.seal();
        let (views, nulls) = self.views.into_parts();
        debug_assert!(B::View::validate(&views, &self.buffers).is_ok());
        // SAFETY: each view was made from the very bytes that it points to, which have not changed
        // since. Those of text were the end of a `String`, from where an earlier state of it ended.
        unsafe { GenericByteViewArray::new_unchecked(views.into(), self.buffers, nulls) }
    }
}

impl Views<String> {
    /// Adds text, and spares the buffer what fits in its view.
    #[inline(always)]
    pub fn push_text(&mut self, text: &str) -> Result<()> {
        if text.len() <= INLINE_BYTES {
            self.views.push(make_view(text.as_bytes(), 0, 0))
        } else {
            self.push_with(|block| block.push_str(text))?
        }
        Ok(())
    }
}

#[inline(always)]
fn view_of(value: &[u8], buffer: usize, offset: usize) -> u128 {
    match value.first_chunk().filter(|_| value.len() > INLINE_BYTES) {
        Some(prefix) => {
            let length = value.len() as u32;
            let prefix = u32::from_le_bytes(*prefix);
            ByteView { length, prefix, buffer_index: buffer as u32, offset: offset as u32 }.into()
        }
        None => make_view(value, 0, 0),
    }
}

impl<B: Block> Gather for Views<B> {
    fn new(expected: Expected<'_>) -> Self {
        let views = Values::with_capacity(expected.rows);
        Self { views, buffers: Vec::new(), block: B::default(), wanted_room: 1, sealed_bytes: 0 }
    }

    fn push_null(&mut self) {
        self.views.skip();
    }

    fn finish(self, _: &GeometryType) -> ArrayRef {
        Arc::new(self.into_array())
    }
}

/// A column of WKB whose values may lie in the source's buffers, and are then not copied.
pub struct Borrowing {
    /// The source's buffers are its first.
    pub own: Views<Vec<u8>>,
    source: Option<BinaryViewArray>,
    /// The addresses that each of the source's buffers spans, and its place, sorted.
    spans: Vec<(usize, usize, usize)>,
    last_span: (usize, usize, usize),
    borrowed_bytes: usize,
}

impl Borrowing {
    #[inline(always)]
    pub fn push(&mut self, value: &[u8]) -> Result<()> {
        let start = value.as_ptr().addr();
        let holds =
            |(from, to, _): &(usize, usize, usize)| *from <= start && start + value.len() <= *to;
        if !holds(&self.last_span) {
            let after = self.spans.partition_point(|(from, _, _)| *from <= start);
            match self.spans[..after].last().filter(|span| holds(span)) {
                Some(span) => self.last_span = *span,
                None => return self.own.push_with(|block| block.extend_from_slice(value)),
            }
        }
        self.own.views.push(view_of(value, self.last_span.2, start - self.last_span.0));
        self.borrowed_bytes += value.len();
        Ok(())
    }
}

impl Gather for Borrowing {
    fn new(expected: Expected<'_>) -> Self {
        let mut own = Views::new(expected);
        own.buffers.extend(
            expected.source.iter().flat_map(|source| source.data_buffers().iter().cloned()),
        );
        let span = |(place, buffer): (usize, &Buffer)| {
            let start = buffer.as_ptr().addr();
            (start, start + buffer.len().min(u32::MAX as usize), place)
        };
        let mut spans: Vec<_> = own.buffers.iter().enumerate().map(span).collect();
        spans.sort_unstable();
        Self {
            own,
            source: expected.source.cloned(),
            spans,
            last_span: (0, 0, 0),
            borrowed_bytes: 0,
        }
    }

    fn push_null(&mut self) {
        self.own.push_null();
    }

    /// Small pieces of the source are copied after all, so that they do not keep it in memory.
    fn finish(self, _: &GeometryType) -> ArrayRef {
        let offered = self.source.map_or(0, |source| source.total_buffer_bytes_used());
        let array = self.own.into_array();
        Arc::new(if 2 * self.borrowed_bytes < offered { array.gc() } else { array })
    }
}
