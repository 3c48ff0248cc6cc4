//! Builders of result columns, which do less work for each row than Arrow's own.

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

use crate::views::INLINE_BYTES;
use crate::{GeometryType, query_error};

/// What a builder is told before its first row.
#[derive(Clone, Copy)]
pub struct BatchHint<'a> {
    /// The number of rows to come.
    pub rows: usize,
    /// The geometries that results may be taken from.
    pub source: Option<&'a BinaryViewArray>,
}

/// Builds the column of a function's results, row by row.
pub trait ColumnBuilder {
    /// An empty builder.
    fn new(hint: BatchHint<'_>) -> Self;
    /// Adds a NULL.
    fn push_null(&mut self);
    /// The column. A plain geometry result is bare WKB, and `geometry` is the type of any that is
    /// nested.
    fn finish(self, geometry: &GeometryType) -> ArrayRef;
}

/// A value for each row, and the rows that are NULL.
pub struct ValueBuilder<T> {
    values: Vec<T>,
    nulls: Vec<usize>,
}

impl<T: Default> ValueBuilder<T> {
    fn with_capacity(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), nulls: Vec::new() }
    }

    /// Adds a value.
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

impl ColumnBuilder for ValueBuilder<bool> {
    fn new(hint: BatchHint<'_>) -> Self {
        Self::with_capacity(hint.rows)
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
pub struct NumberBuilder<T: ArrowPrimitiveType>(pub ValueBuilder<T::Native>, PhantomData<T>);

impl<T: ArrowPrimitiveType> ColumnBuilder for NumberBuilder<T> {
    fn new(hint: BatchHint<'_>) -> Self {
        Self(ValueBuilder::with_capacity(hint.rows), PhantomData)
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
pub trait Block: sealed::Sealed + Default + AsRef<[u8]> {
    /// The Arrow type of a column of such values.
    type View: ByteViewType;

    /// An empty block of this capacity.
    fn with_room(bytes: usize) -> Self;
    /// How many more bytes fit without growing it.
    fn room(&self) -> usize;
    /// Its contents.
    fn into_bytes(self) -> Vec<u8>;
}

/// [`ViewBuilder`] is sound only over these two types.
mod sealed {
    pub trait Sealed {}
    impl Sealed for Vec<u8> {}
    impl Sealed for String {}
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
pub struct ViewBuilder<B> {
    views: ValueBuilder<u128>,
    buffers: Vec<Buffer>,
    /// The buffer after the last of `buffers`.
    block: B,
    /// Where the last value in `block` ends. No view reaches beyond it.
    end: usize,
    /// A new block is started when less room than this is left. It follows the longest value so far.
    wanted_room: usize,
    sealed_bytes: usize,
}

const CHANGED: &str = "a function changed the results of earlier rows";

impl<B: Block> ViewBuilder<B> {
    /// Adds the value that `append` adds to the end of the block. `append` must not change what is
    /// there already: if that could make the column invalid, this or [`Self::into_array`] panics.
    #[inline(always)]
    pub fn push_with<T>(&mut self, append: impl FnOnce(&mut B) -> T) -> Result<T> {
        const MAX_WANTED_ROOM: usize = 128 << 10;
        if self.block.room() < self.wanted_room {
            self.start_block();
        }
        let outcome = append(&mut self.block);
        let start = self.end;
        let value = &self.block.as_ref()[start..];
        if value.len() >= self.wanted_room {
            if start + value.len() > i32::MAX as usize {
                return Err(query_error(GeometryError::new("a result is larger than 2 GB")));
            }
            self.wanted_room = (value.len() + 1).min(MAX_WANTED_ROOM);
        }
        self.end = start + value.len();
        self.views.push(view_of(value, self.buffers.len(), start));
        Ok(outcome)
    }

    /// Makes the last value NULL.
    pub fn replace_last_with_null(&mut self) {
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
        let expected_rows = self.views.values.capacity();
        let each = self.sealed_bytes.checked_div(rows).map_or(USUAL_BYTES, |mean| mean + mean / 16);
        let needed = each.saturating_mul(expected_rows - rows).min(MAX_BLOCK_BYTES);
        self.block = B::with_room(needed + self.wanted_room);
    }

    fn seal(&mut self) {
        let mut bytes = std::mem::take(&mut self.block).into_bytes();
        assert!(bytes.len() >= std::mem::take(&mut self.end), "{CHANGED}");
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        if !bytes.is_empty() {
            self.sealed_bytes += bytes.len();
            self.buffers.push(bytes.into());
        }
    }

    /// The column.
    #[allow(unsafe_code)]
    pub fn into_array(mut self) -> GenericByteViewArray<B::View> {
        self.seal();
        let (views, nulls) = self.views.into_parts();
        if B::View::IS_UTF8 {
            assert!(views.iter().all(|view| is_whole_text(*view, &self.buffers)), "{CHANGED}");
        }
        debug_assert!(B::View::validate(&views, &self.buffers).is_ok(), "{CHANGED}");
        // SAFETY: no view reaches beyond its buffer, because `end` only grows within a block and
        // `seal` checks that the block is still that long. Each value of text was cut from a `String`,
        // and the check above shows that it was cut between characters. So a function that edits
        // earlier bytes can spoil their values, but cannot cause a read out of bounds or bad UTF-8.
        unsafe { GenericByteViewArray::new_unchecked(views.into(), self.buffers, nulls) }
    }
}

impl ViewBuilder<String> {
    /// Adds text. Text that fits in its view is not copied to the block.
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

/// Whether a view that was cut from valid UTF-8 starts and ends between characters.
#[inline]
fn is_whole_text(view: u128, buffers: &[Buffer]) -> bool {
    let is_continuation = |byte: u8| byte & 0xC0 == 0x80;
    let ByteView { length, prefix, buffer_index, offset } = ByteView::from(view);
    // A short value was copied from the end of its block, so only its start can be wrong.
    if length as usize <= INLINE_BYTES {
        return !is_continuation(prefix as u8);
    }
    let block = &buffers[buffer_index as usize];
    let is_boundary = |index: usize| block.get(index).is_none_or(|byte| !is_continuation(*byte));
    is_boundary(offset as usize) && is_boundary(offset as usize + length as usize)
}

#[inline(always)]
fn view_of(value: &[u8], buffer: usize, offset: usize) -> u128 {
    match value.first_chunk() {
        Some(prefix) if value.len() > INLINE_BYTES => {
            let length = value.len() as u32;
            let prefix = u32::from_le_bytes(*prefix);
            ByteView { length, prefix, buffer_index: buffer as u32, offset: offset as u32 }.into()
        }
        _ => make_view(value, 0, 0),
    }
}

impl<B: Block> ColumnBuilder for ViewBuilder<B> {
    fn new(hint: BatchHint<'_>) -> Self {
        let views = ValueBuilder::with_capacity(hint.rows);
        Self {
            views,
            buffers: Vec::new(),
            block: B::default(),
            end: 0,
            wanted_room: 1,
            sealed_bytes: 0,
        }
    }

    fn push_null(&mut self) {
        self.views.skip();
    }

    fn finish(self, _: &GeometryType) -> ArrayRef {
        Arc::new(self.into_array())
    }
}

/// A column of WKB whose values may lie in the source's buffers, and are then not copied.
pub struct BorrowingBuilder {
    /// The builder of the column. Its first buffers are those of the source.
    own: ViewBuilder<Vec<u8>>,
    source: Option<BinaryViewArray>,
    /// The addresses that each of the source's buffers spans, and its index, sorted.
    spans: Vec<(usize, usize, usize)>,
    last_span: (usize, usize, usize),
    borrowed_bytes: usize,
}

impl BorrowingBuilder {
    /// Adds a copy of `value`, without looking for it in the source.
    #[inline(always)]
    pub fn push_copy(&mut self, value: &[u8]) -> Result<()> {
        self.own.push_with(|block| block.extend_from_slice(value))
    }

    /// Adds a value, which is not copied if it lies in one of the source's buffers.
    #[inline(always)]
    pub fn push(&mut self, value: &[u8]) -> Result<()> {
        let start = value.as_ptr().addr();
        let holds =
            |(from, to, _): &(usize, usize, usize)| *from <= start && start + value.len() <= *to;
        if !holds(&self.last_span) {
            let after = self.spans.partition_point(|(from, _, _)| *from <= start);
            match self.spans[..after].last().filter(|span| holds(span)) {
                Some(span) => self.last_span = *span,
                None => return self.push_copy(value),
            }
        }
        self.own.views.push(view_of(value, self.last_span.2, start - self.last_span.0));
        self.borrowed_bytes += value.len();
        Ok(())
    }
}

impl ColumnBuilder for BorrowingBuilder {
    fn new(hint: BatchHint<'_>) -> Self {
        let mut own = ViewBuilder::new(hint);
        own.buffers
            .extend(hint.source.iter().flat_map(|source| source.data_buffers().iter().cloned()));
        let span = |(index, buffer): (usize, &Buffer)| {
            let start = buffer.as_ptr().addr();
            (start, start + buffer.len().min(u32::MAX as usize), index)
        };
        let mut spans: Vec<_> = own.buffers.iter().enumerate().map(span).collect();
        spans.sort_unstable();
        Self { own, source: hint.source.cloned(), spans, last_span: (0, 0, 0), borrowed_bytes: 0 }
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

#[cfg(test)]
mod tests {
    use super::{BatchHint, ColumnBuilder, ViewBuilder};

    fn with_one_row(text: &str) -> ViewBuilder<String> {
        let mut column = ViewBuilder::new(BatchHint { rows: 100, source: None });
        column.push_text(text).unwrap();
        column
    }

    #[test]
    #[should_panic = "out of range"]
    fn truncating_earlier_text_is_caught() {
        _ = with_one_row("more than twelve bytes").push_with(String::clear);
    }

    #[test]
    #[should_panic = "changed the results of earlier rows"]
    fn splitting_a_character_is_caught() {
        let mut column = with_one_row("thirteen byte");
        column.push_with(|block| *block = "é".repeat(20)).unwrap();
        column.into_array();
    }
}
