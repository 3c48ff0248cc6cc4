//! Columns of floats that have no NULLs, which are stored as Arrow holds them.
//!
//! The library loads a column's whole stream and copies it three more times. Here it goes from the
//! file to its array through a window that stays in the cache.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{ArrayData, ArrayRef, make_array};
use datafusion::arrow::buffer::MutableBuffer;
use datafusion::arrow::datatypes::DataType;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{Stream, StripeFooter};
use orc_rust::reader::ChunkReader;
use orc_rust::stripe::StripeMetadata;

/// Each stream of a stripe, and where it lies in the file.
pub(super) fn stream_places<'a>(
    stripe: &StripeMetadata,
    footer: &'a StripeFooter,
) -> impl Iterator<Item = (&'a Stream, Range<u64>)> + use<'a> {
    footer.streams.iter().scan(stripe.offset(), |end, stream| {
        let start = std::mem::replace(end, end.saturating_add(stream.length()));
        Some((stream, start..*end))
    })
}

/// Where the values of each column with no NULLs lie in the file, by ORC's number for the column.
pub(super) fn streams_without_nulls(
    stripe: &StripeMetadata,
    footer: &StripeFooter,
) -> HashMap<usize, Range<u64>> {
    let values = stream_places(stripe, footer).filter(|(stream, _)| stream.kind() == Kind::Data);
    let mut streams: HashMap<_, _> =
        values.map(|(stream, place)| (stream.column() as usize, place)).collect();
    for nulls in footer.streams.iter().filter(|stream| stream.kind() == Kind::Present) {
        streams.remove(&(nulls.column() as usize));
    }
    streams
}

pub(super) fn decompress(stored: Bytes, compression: Option<Compression>) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    Decompressor::new(stored, compression, Vec::new()).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// The rest of one column of a stripe.
pub(super) struct Floats {
    data_type: DataType,
    compression: Option<Compression>,
    stored: Stored,
    /// What is left of the current block: bytes that are stored as they are, or else decompressed.
    plain: usize,
    decompressed: Bytes,
}

impl Floats {
    /// `data_type` is `Float32` or `Float64`. It reads `window_size` bytes of `range` at a time.
    pub fn new(
        data_type: DataType,
        range: Range<u64>,
        compression: Option<Compression>,
        window_size: u64,
    ) -> Self {
        Self {
            data_type,
            compression,
            stored: Stored { unread: range, window: Bytes::new(), window_size },
            plain: if compression.is_none() { usize::MAX } else { 0 },
            decompressed: Bytes::new(),
        }
    }

    /// The next `rows` values.
    pub fn next(&mut self, input: &impl ChunkReader, rows: usize) -> io::Result<ArrayRef> {
        let size = rows * self.data_type.primitive_width().unwrap_or_default();
        let mut values = MutableBuffer::with_capacity(size);
        while values.len() < size {
            let wanted = size - values.len();
            if self.plain > 0 {
                let count = wanted.min(self.plain);
                self.stored.take(input, count, |bytes| values.extend_from_slice(bytes))?;
                self.plain -= count;
            } else if self.decompressed.is_empty() {
                self.start_block(input)?;
            } else {
                let count = wanted.min(self.decompressed.len());
                values.extend_from_slice(&self.decompressed.split_to(count));
            }
        }
        let data = ArrayData::builder(self.data_type.clone()).len(rows).add_buffer(values.into());
        data.build().map(make_array).map_err(io::Error::other)
    }

    /// A block starts with three bytes: its length, above a bit that says that it is not compressed.
    /// Most blocks of coordinates are not, because they would not shrink.
    fn start_block(&mut self, input: &impl ChunkReader) -> io::Result<()> {
        let mut block = Vec::new();
        self.stored.take(input, 3, |bytes| block.extend_from_slice(bytes))?;
        let header = (&block[..]).get_uint_le(3) as usize;
        if header & 1 == 1 {
            self.plain = header >> 1;
        } else {
            self.stored.take(input, header >> 1, |bytes| block.extend_from_slice(bytes))?;
            self.decompressed = decompress(block.into(), self.compression)?;
        }
        Ok(())
    }
}

/// A stream's bytes as the file holds them.
struct Stored {
    unread: Range<u64>,
    window: Bytes,
    window_size: u64,
}

impl Stored {
    /// Gives `out` the next `count` bytes, in one or more runs.
    fn take(
        &mut self,
        input: &impl ChunkReader,
        mut count: usize,
        mut out: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        while count > 0 {
            if self.window.is_empty() {
                let length = self.window_size.min(self.unread.end - self.unread.start);
                if length == 0 {
                    return Err(io::Error::other("a column has fewer values than its stripe"));
                }
                self.window = input.get_bytes(self.unread.start, length)?;
                self.unread.start += length;
            }
            let run = count.min(self.window.len());
            out(&self.window[..run]);
            self.window.advance(run);
            count -= run;
        }
        Ok(())
    }
}
