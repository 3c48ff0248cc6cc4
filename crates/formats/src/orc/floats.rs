//! A fast path for columns of floats without NULLs, which ORC stores in the same layout as Arrow.
//!
//! The library loads a column's whole stream and copies it three more times. Here it goes from the
//! file to its array through a buffer that stays in the cache.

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
pub(super) fn stream_ranges<'a>(
    stripe: &StripeMetadata,
    footer: &'a StripeFooter,
) -> impl Iterator<Item = (&'a Stream, Range<u64>)> + use<'a> {
    footer.streams.iter().scan(stripe.offset(), |end, stream| {
        let start = std::mem::replace(end, end.saturating_add(stream.length()));
        Some((stream, start..*end))
    })
}

/// The byte range of the values of each column with no NULLs, by ORC's column id.
pub(super) fn streams_without_nulls(
    stripe: &StripeMetadata,
    footer: &StripeFooter,
) -> HashMap<usize, Range<u64>> {
    let values = stream_ranges(stripe, footer).filter(|(stream, _)| stream.kind() == Kind::Data);
    let mut streams: HashMap<_, _> =
        values.map(|(stream, range)| (stream.column() as usize, range)).collect();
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

/// Reads one column of floats in one stripe.
pub(super) struct FloatReader {
    data_type: DataType,
    compression: Option<Compression>,
    stored: RawStream,
    /// The bytes left in the current block if it is uncompressed. Otherwise they are in
    /// `decompressed`.
    plain: usize,
    decompressed: Bytes,
}

impl FloatReader {
    /// A reader of the stream at `range`, which fetches `buffer_size` bytes at a time. `data_type`
    /// is `Float32` or `Float64`.
    pub fn new(
        data_type: DataType,
        range: Range<u64>,
        compression: Option<Compression>,
        buffer_size: u64,
    ) -> Self {
        Self {
            data_type,
            compression,
            stored: RawStream { unread: range, buffer: Bytes::new(), buffer_size },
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

    /// Reads a block's header of three bytes: its length, and a low bit that is set if it is
    /// uncompressed. Most blocks of coordinates are, because they would not shrink.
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
struct RawStream {
    unread: Range<u64>,
    buffer: Bytes,
    buffer_size: u64,
}

impl RawStream {
    /// Gives `out` the next `count` bytes, in one or more runs.
    fn take(
        &mut self,
        input: &impl ChunkReader,
        mut count: usize,
        mut out: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        while count > 0 {
            if self.buffer.is_empty() {
                let length = self.buffer_size.min(self.unread.end - self.unread.start);
                if length == 0 {
                    return Err(io::Error::other("a column has fewer values than its stripe"));
                }
                self.buffer = input.get_bytes(self.unread.start, length)?;
                self.unread.start += length;
            }
            let run = count.min(self.buffer.len());
            out(&self.buffer[..run]);
            self.buffer.advance(run);
            count -= run;
        }
        Ok(())
    }
}
