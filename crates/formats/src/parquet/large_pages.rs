//! Reading pages that are too large for the memory limit.
//!
//! Some writers end a page only after 1,024 values, so a page of detailed polygons can have hundreds of
//! megabytes. The library would hold it whole. Here it is decompressed into an anonymous temporary file
//! and read through a memory map, of which only the part in use stays resident.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, SerializedPageReader};
use prost::encoding::{decode_varint, encode_varint};

use super::file::ParquetFile;

/// A chunk whose values are smaller than this on average has no large pages.
const LARGE_VALUE_BYTES: i64 = 16 << 10;
/// A page of no more compressed bytes than this is decompressed in memory.
const USUAL_PAGE_BYTES: usize = 2 << 20;

/// Whether a chunk may have a page that is too large for `memory_limit`, and can be read here.
pub(super) fn may_have_large_pages(chunk: &ColumnChunkMetaData, memory_limit: usize) -> bool {
    matches!(chunk.compression(), Compression::SNAPPY | Compression::ZSTD(_))
        && usize::try_from(chunk.uncompressed_size()).is_ok_and(|size| size > memory_limit / 4)
        && chunk.uncompressed_size() / chunk.num_values().max(1) >= LARGE_VALUE_BYTES
}

/// The maps of one reader's pages.
#[derive(Clone, Default)]
pub(super) struct MappedPages(Arc<Mutex<Vec<Weak<Mmap>>>>);

impl MappedPages {
    /// Lets go of the memory that reading them has touched. Whatever is read again comes from the file.
    #[allow(unsafe_code)]
    pub fn release(&self) {
        let mut maps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        maps.retain(|map| map.strong_count() > 0);
        for map in maps.iter().filter_map(Weak::upgrade) {
            // SAFETY: the map is shared and read-only, so its bytes come back as they were.
            // A failure only leaves them resident.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }

    #[allow(unsafe_code)]
    fn map(&self, file: File) -> io::Result<Bytes> {
        struct Owner(Arc<Mmap>);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        // SAFETY: the file never changes again. It has no name, and this was its only handle.
        let map = Arc::new(unsafe { Mmap::map(&file) }?);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&map));
        Ok(Bytes::from_owner(Owner(map)))
    }
}

/// One row group, as the library's decoder asks for it.
pub(super) struct LargePageGroup<'a, R> {
    pub file: &'a ParquetFile,
    pub group: &'a RowGroupMetaData,
    pub input: Arc<R>,
    pub memory_limit: usize,
    pub maps: MappedPages,
}

impl<R: ChunkReader + 'static> LargePageGroup<'_, R> {
    /// Decodes some of the group's `rows`, counted from its first.
    pub fn decoder(
        &self,
        mask: ProjectionMask,
        rows: Range<usize>,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let types = Some(self.file.schema().fields());
        let levels =
            parquet_to_arrow_field_levels(self.file.metadata.parquet_schema(), mask, types)?;
        let all = self.num_rows();
        let selection = (rows.len() < all)
            .then(|| RowSelection::from_consecutive_ranges([rows].into_iter(), all));
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, self, batch_rows, selection)
    }
}

impl<R: ChunkReader + 'static> RowGroups for LargePageGroup<'_, R> {
    fn num_rows(&self) -> usize {
        self.group.num_rows().max(0) as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let chunk = self.group.column(leaf);
        let open = |chunk: &ColumnChunkMetaData| {
            SerializedPageReader::new(Arc::clone(&self.input), chunk, self.num_rows(), None)
        };
        if !may_have_large_pages(chunk, self.memory_limit) {
            return Ok(Box::new(OneChunk(Some(Box::new(open(chunk)?)))));
        }
        // Told that they are not compressed, the library passes pages on as they are stored.
        let stored =
            chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        Ok(Box::new(OneChunk(Some(Box::new(Pages {
            stored: open(&stored)?,
            codec: chunk.compression(),
            most_bytes: chunk.uncompressed_size().unsigned_abs(),
            maps: self.maps.clone(),
        })))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file.metadata.metadata()
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// The pages of one chunk, decompressed.
struct Pages<R: ChunkReader> {
    stored: SerializedPageReader<R>,
    codec: Compression,
    /// No page is larger than its chunk.
    most_bytes: u64,
    maps: MappedPages,
}

impl<R: ChunkReader> Pages<R> {
    /// The page whose stored form is some `levels` as they are, and then compressed values.
    fn decompress(&self, stored: &[u8], levels: usize) -> io::Result<Bytes> {
        let (levels, values) = stored.split_at_checked(levels).ok_or(io::ErrorKind::InvalidData)?;
        let write = |out: &mut dyn Write, in_pieces: bool| {
            out.write_all(levels)?;
            match self.codec {
                _ if values.is_empty() => Ok(()),
                Compression::SNAPPY if in_pieces => snappy_in_pieces(values, out),
                Compression::SNAPPY => {
                    out.write_all(&snap::raw::Decoder::new().decompress_vec(values)?)
                }
                _ => {
                    io::copy(&mut zstd::Decoder::new(values)?.take(self.most_bytes), out).map(drop)
                }
            }
        };
        let on_disk = || {
            let mut file = tempfile::tempfile()?;
            write(&mut file, true)?;
            self.maps.map(file)
        };
        // Without room on disk, the page may still fit in memory. If it is damaged, that fails too.
        if stored.len() > USUAL_PAGE_BYTES
            && let Ok(page) = on_disk()
        {
            return Ok(page);
        }
        let mut page = Vec::new();
        write(&mut page, false)?;
        Ok(page.into())
    }
}

impl<R: ChunkReader> PageReader for Pages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        let (bytes, levels) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        *bytes = self
            .decompress(bytes, levels)
            .map_err(|cause| ParquetError::General(cause.to_string()))?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.stored.at_record_boundary()
    }
}

impl<R: ChunkReader> Iterator for Pages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// Decompresses Snappy's raw format a piece at a time, which its library cannot do.
///
/// The format is a length and then elements, each a literal or a copy of earlier bytes. Compressors
/// start afresh after every 64 KiB, so the elements between two such points are a whole message. The
/// format does not promise that: where it is not so, the library refuses the piece.
fn snappy_in_pieces(mut input: &[u8], out: &mut dyn Write) -> io::Result<()> {
    const PIECE_BYTES: usize = 16 * (64 << 10);
    let invalid = || io::Error::from(io::ErrorKind::InvalidData);
    let mut unwritten = decode_varint(&mut input).map_err(|_| invalid())?;
    let mut message = Vec::new();
    while !input.is_empty() {
        let mut stored = 0;
        let mut made = 0;
        while made < PIECE_BYTES && stored < input.len() {
            let [own_stored, own_made] = element_sizes(&input[stored..]).ok_or_else(invalid)?;
            stored += own_stored;
            made += own_made;
        }
        message.clear();
        encode_varint(made as u64, &mut message);
        message.extend_from_slice(input.split_off(..stored).ok_or_else(invalid)?);
        unwritten = unwritten.checked_sub(made as u64).ok_or_else(invalid)?;
        out.write_all(&snap::raw::Decoder::new().decompress_vec(&message)?)?;
    }
    if unwritten == 0 { Ok(()) } else { Err(invalid()) }
}

/// The bytes that the first element of `input` takes, and the bytes that it stands for.
fn element_sizes(input: &[u8]) -> Option<[usize; 2]> {
    const LONGEST_SHORT_LITERAL: usize = 60;
    let tag = usize::from(*input.first()?);
    let length = (tag >> 2) + 1;
    Some(match tag & 3 {
        0 if length <= LONGEST_SHORT_LITERAL => [1 + length, length],
        // A longer literal's length, less one, is in the next bytes.
        0 => {
            let digits = input.get(1..=length - LONGEST_SHORT_LITERAL)?;
            let length = digits.iter().rfold(0, |high, digit| high << 8 | usize::from(*digit)) + 1;
            [1 + digits.len() + length, length]
        }
        1 => [2, (tag >> 2 & 7) + 4],
        2 => [3, length],
        _ => [5, length],
    })
}

#[cfg(test)]
#[test]
fn snappy_in_pieces_gives_what_was_compressed() {
    let mixed = |n: u64| {
        if (n / 5000).is_multiple_of(2) { n % 7 } else { n.wrapping_mul(n).wrapping_mul(n) >> 7 }
    };
    let plain: Vec<u8> = (0..2_200_000).map(|n| mixed(n) as u8).collect();
    let stored = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
    let mut found = Vec::new();
    snappy_in_pieces(&stored, &mut found).unwrap();
    assert!(found == plain);
    assert!(snappy_in_pieces(&stored[..stored.len() - 1], &mut Vec::new()).is_err());
}
