//! The CRC-32 of pages. The `parquet` crate writes none, and checks them only under a feature that
//! every crate above it would have to be built with.
//!
//! A page's header is a struct in Thrift's compact protocol. It starts with three required fields
//! of type `i32`, which are the page's type and two sizes, and the checksum is the optional fourth.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use prost::encoding::{decode_varint, encode_varint};

/// A field's header byte has the difference from the previous field's number in its high four bits,
/// and its type in the low four.
const ONE_STEP: u8 = 0x10;
const NEXT_I32: u8 = ONE_STEP | 5;

fn crc(page: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(page);
    crc.sum()
}

/// Takes the next field off `header`, if that is an `i32` that follows the last without a gap.
fn next_i32(header: &mut &[u8]) -> Option<i32> {
    *header = header.strip_prefix(&[NEXT_I32])?;
    let zigzag = decode_varint(header).ok()? as u32;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// The type of a page, and the fields of its header from the fourth on.
pub(crate) fn split_header(mut header: &[u8]) -> Option<(i32, &[u8])> {
    let page_type = next_i32(&mut header)?;
    next_i32(&mut header)?;
    next_i32(&mut header)?;
    Some((page_type, header))
}

/// Inserts the checksum of `page` into a `header` that has none.
pub(crate) fn with_checksum(header: &[u8], page: &[u8]) -> Option<Vec<u8>> {
    let (_, rest) = split_header(header)?;
    let (next_field, tail) = rest.split_first().filter(|(field, _)| **field >= 2 * ONE_STEP)?;
    let mut whole = header[..header.len() - rest.len()].to_vec();
    let sum = crc(page).cast_signed();
    whole.push(NEXT_I32);
    encode_varint(((sum << 1) ^ (sum >> 31)).cast_unsigned().into(), &mut whole);
    whole.push(next_field - ONE_STEP);
    whole.extend_from_slice(tail);
    Some(whole)
}

/// A file whose pages are checked as the decoder fetches them.
///
/// The decoder opens a reader at each header, and asks for the page after it as bytes.
pub(super) struct ChecksumReader<R> {
    file: R,
    /// The checksum in each header that has been read, by its position.
    stated: Mutex<BTreeMap<u64, Option<u32>>>,
}

impl<R> ChecksumReader<R> {
    pub fn new(file: R) -> Self {
        Self { file, stated: Mutex::default() }
    }
}

impl<R: Length> Length for ChecksumReader<R> {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl<R: ChunkReader<T: BufRead>> ChunkReader for ChecksumReader<R> {
    type T = R::T;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut reader = self.file.get_read(start)?;
        let stated = split_header(reader.fill_buf()?).and_then(|(_, mut rest)| next_i32(&mut rest));
        let mut known = self.stated.lock().unwrap_or_else(PoisonError::into_inner);
        known.insert(start, stated.map(i32::cast_unsigned));
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let page = self.file.get_bytes(start, length)?;
        let known = self.stated.lock().unwrap_or_else(PoisonError::into_inner);
        match known.range(..start).next_back() {
            Some((_, Some(stated))) if *stated != crc(&page) => {
                Err(ParquetError::General("a page does not match its checksum".into()))
            }
            _ => Ok(page),
        }
    }
}
