//! Laying encoded pages out as a file, each with its checksum.
//!
//! The library's column writers hand their pages to a [`PageStore`]. Its file writer could not take
//! them back with longer headers, so the positions in the footer are worked out here.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, PageKey, PageStore, PageStoreArgs, PageStoreFactory,
};
use parquet::basic::PageType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaDataBuilder, ParquetMetaDataWriter,
    RowGroupMetaData,
};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::SchemaDescPtr;

use crate::parquet::checksums::{split_header, with_checksum};

fn unexpected(what: &str) -> ParquetError {
    ParquetError::General(format!("the encoder gave {what}"))
}

/// Collects the pages of one row group. For each leaf column it holds headers and pages
/// alternately.
#[derive(Debug, Default, Clone)]
pub(super) struct PageCollector(Arc<Mutex<HashMap<usize, Vec<Bytes>>>>);

impl PageCollector {
    fn leaves(&self) -> MutexGuard<'_, HashMap<usize, Vec<Bytes>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the pages of a leaf column whose writer has been closed, and adds their checksums.
    pub fn chunk(&self, leaf: usize, closed: &ArrowColumnChunk) -> Result<Chunk> {
        let blobs = self.leaves().remove(&leaf).unwrap_or_default();
        let closed = closed.close();
        let mut chunk = Chunk {
            dictionary: None,
            pages: Vec::new(),
            rows: closed.rows_written,
            metadata: closed.metadata.clone(),
            offset_index: closed
                .offset_index
                .clone()
                .ok_or_else(|| unexpected("no offset index"))?,
        };
        for [header, data] in blobs.as_chunks().0 {
            let summed =
                with_checksum(header, data).ok_or_else(|| unexpected("an unknown header"))?;
            let page = [summed.into(), data.clone()];
            if split_header(header)
                .is_some_and(|(kind, _)| kind == PageType::DICTIONARY_PAGE as i32)
            {
                chunk.dictionary = Some(page);
            } else {
                chunk.pages.push(page);
            }
        }
        if chunk.pages.len() != chunk.offset_index.page_locations.len() {
            return Err(unexpected("other pages than it lists"));
        }
        Ok(chunk)
    }
}

impl PageStoreFactory for PageCollector {
    fn create(&self, column: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(LeafStore(self.clone(), column.column_index())))
    }
}

struct LeafStore(PageCollector, usize);

impl PageStore for LeafStore {
    fn put(&mut self, blob: Bytes) -> Result<PageKey> {
        let mut leaves = self.0.leaves();
        let blobs = leaves.entry(self.1).or_default();
        blobs.push(blob);
        Ok(PageKey::new(blobs.len() as u64))
    }

    /// Only the library's file writer calls this, and it is not used.
    fn take(&mut self, _: PageKey) -> Result<Bytes> {
        Err(unexpected("its pages away"))
    }
}

/// A column chunk whose position is not yet known. Each page is its header and its data.
pub(in crate::parquet) struct Chunk {
    dictionary: Option<[Bytes; 2]>,
    pages: Vec<[Bytes; 2]>,
    rows: u64,
    metadata: ColumnChunkMetaData,
    offset_index: OffsetIndexMetaData,
}

/// A writer that remembers its first error. The library's footer writer drops its buffer without
/// checking that it was flushed.
pub(super) struct ErrorLatch<W> {
    out: W,
    error: Option<io::Error>,
}

impl<W: Write> ErrorLatch<W> {
    pub fn new(out: W) -> Self {
        Self { out, error: None }
    }

    pub fn check(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}

impl<W: Write> Write for ErrorLatch<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes).map(|()| bytes.len()).inspect_err(|cause| {
            self.error.get_or_insert_with(|| io::Error::new(cause.kind(), cause.to_string()));
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(super) struct FileWriter<W: Write> {
    out: TrackedWrite<W>,
    schema: SchemaDescPtr,
    groups: Vec<RowGroupMetaData>,
    offset_indexes: Vec<Vec<OffsetIndexMetaData>>,
}

impl<W: Write> FileWriter<W> {
    pub fn new(out: W, schema: SchemaDescPtr) -> Result<Self> {
        let mut out = TrackedWrite::new(out);
        out.write_all(b"PAR1")?;
        Ok(Self { out, schema, groups: Vec::new(), offset_indexes: Vec::new() })
    }

    fn position(&self) -> i64 {
        self.out.bytes_written() as i64
    }

    pub fn rows(&self) -> i64 {
        self.groups.iter().map(RowGroupMetaData::num_rows).sum()
    }

    pub fn write_group(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        let mut group = RowGroupMetaData::builder(Arc::clone(&self.schema))
            .set_num_rows(chunks.first().map_or(0, |chunk| chunk.rows as i64))
            .set_file_offset(self.position());
        if let Ok(ordinal) = self.groups.len().try_into() {
            group = group.set_ordinal(ordinal);
        }
        let written = chunks.into_iter().map(|chunk| self.write_chunk(chunk));
        let (columns, offset_indexes): (Vec<_>, Vec<_>) = written.collect::<Result<_>>()?;
        let bytes = columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum();
        self.groups.push(group.set_total_byte_size(bytes).set_column_metadata(columns).build()?);
        self.offset_indexes.push(offset_indexes);
        Ok(())
    }

    fn write_chunk(&mut self, chunk: Chunk) -> Result<(ColumnChunkMetaData, OffsetIndexMetaData)> {
        let Chunk { dictionary, pages, metadata, mut offset_index, .. } = chunk;
        let start = self.position();
        dictionary.iter().flatten().try_for_each(|bytes| self.out.write_all(bytes))?;
        let first_page = self.position();
        for (page, location) in pages.iter().zip(&mut offset_index.page_locations) {
            location.offset = self.position();
            page.iter().try_for_each(|bytes| self.out.write_all(bytes))?;
            location.compressed_page_size = (self.position() - location.offset) as i32;
        }
        let stored = self.position() - start;
        let uncompressed = metadata.uncompressed_size() + stored - metadata.compressed_size();
        let metadata = metadata
            .into_builder()
            .set_dictionary_page_offset(dictionary.map(|_| start))
            .set_data_page_offset(first_page)
            .set_total_compressed_size(stored)
            .set_total_uncompressed_size(uncompressed);
        Ok((metadata.build()?, offset_index))
    }

    pub fn finish(self, about: FileMetaData) -> Result<()> {
        let footer = ParquetMetaDataBuilder::new(about)
            .set_row_groups(self.groups)
            .set_offset_index(Some(self.offset_indexes));
        ParquetMetaDataWriter::new_with_tracked(self.out, &footer.build()).finish()
    }
}
