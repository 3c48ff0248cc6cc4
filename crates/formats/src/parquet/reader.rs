//! Reading a range of one row group's rows.

use std::io::BufRead;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::common::Result;
use futures::{StreamExt, TryFutureExt, future, stream};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelectionPolicy};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::checksums::ChecksumReader;
use super::file::{ParquetFile, decoded_size};
use super::large_pages::{LargePageGroup, MappedPages, may_have_large_pages};
use super::leaves::LeafSelection;
use crate::columns::{BATCH_BYTES, catch_panic};
use crate::scan::{Batches, UsedMembers};
use crate::typed::SchemaAdapter;

/// Column chunks of a remote file that are this close are fetched in one request.
const JOINED_GAP: u64 = 256 << 10;

/// The batches of `rows`. A local file is read a page at a time, and a remote one a chunk at a
/// time.
pub(super) fn read(
    file: Arc<ParquetFile>,
    adapter: SchemaAdapter,
    members: &UsedMembers,
    rows: Range<u64>,
    batch_rows: usize,
    memory_limit: usize,
) -> Result<Batches> {
    let selection = LeafSelection::new(&file, &adapter.stored, members)?;
    let mask = &selection.mask;
    let chunks = file.groups()[file.group_of(rows.start)].columns().iter().enumerate();
    let chunks: Vec<_> =
        chunks.filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(_, chunk)| chunk).collect();
    // The decoder allocates whatever size the footer claims, so the sizes are checked first.
    let ranges =
        chunks.iter().map(|chunk| byte_range(chunk).filter(|range| range.end <= file.stored.size));
    let Some(ranges) = ranges.collect::<Option<Vec<_>>>() else {
        return Err(file.stored.error("it is damaged: a column is larger than the file"));
    };
    let has_large_pages = chunks.iter().any(|chunk| may_have_large_pages(chunk, memory_limit));
    let tight_limit = has_large_pages.then_some(memory_limit);
    let bytes = chunks.into_iter().map(decoded_size).sum();
    let decoder = Decoder { file, adapter, selection, rows, batch_rows, bytes, tight_limit };
    if let Some(handle) = decoder.file.stored.open_local()? {
        return decoder.run(handle);
    }
    let fetch = async move {
        let fetched = Fetched::new(&decoder.file, ranges).await?;
        decoder.run(fetched)
    };
    Ok(fetch.try_flatten_stream().boxed())
}

fn byte_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start =
        u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start.checked_add(chunk.compressed_size().try_into().ok()?)?)
}

struct Decoder {
    file: Arc<ParquetFile>,
    adapter: SchemaAdapter,
    selection: LeafSelection,
    rows: Range<u64>,
    batch_rows: usize,
    /// The size of the row group's selected values.
    bytes: usize,
    /// The memory limit, if some pages may be too large for it.
    tight_limit: Option<usize>,
}

impl Decoder {
    fn run(self, input: impl ChunkReader<T: BufRead> + 'static) -> Result<Batches> {
        let Self { file, adapter, selection, mut rows, batch_rows, bytes, tight_limit } = self;
        let group = file.group_of(rows.start);
        let group_rows = (file.group_starts[group + 1] - file.group_starts[group]) as usize;
        let batch_rows = (BATCH_BYTES / bytes.div_ceil(group_rows).max(1)).clamp(1, batch_rows);
        let skipped = (rows.start - file.group_starts[group]) as usize;
        let count = (rows.end - rows.start) as usize;
        let input = ChecksumReader::new(input);
        let mask = selection.mask.clone();
        let maps = MappedPages::default();
        let build = || {
            if let Some(memory_limit) = tight_limit {
                let group = &file.groups()[group];
                let input = Arc::new(input);
                let group =
                    LargePageGroup { file: &file, group, input, memory_limit, maps: maps.clone() };
                return group.decoder(mask, skipped..skipped + count, batch_rows);
            }
            let mut builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(input, file.metadata.clone())
                    .with_projection(mask)
                    .with_row_groups(vec![group])
                    .with_batch_size(batch_rows);
            if count < group_rows {
                builder = builder
                    .with_offset(skipped)
                    .with_limit(count)
                    .with_row_selection_policy(RowSelectionPolicy::Selectors);
            }
            builder.build()
        };
        let mut batches = catch_panic(build).map_err(|cause| file.stored.error(cause))?;
        let next = move || {
            maps.release();
            let damaged = |cause: &dyn std::fmt::Display| {
                file.stored.error(format!("it is damaged from row {}: {cause}", rows.start + 1))
            };
            let batch =
                match (!rows.is_empty()).then(|| catch_panic(|| batches.next().transpose()))? {
                    Ok(Some(batch)) => {
                        selection.fill(batch).and_then(|batch| adapter.adapt(&batch, rows.start))
                    }
                    Err(cause) => {
                        Err(damaged(&cause.rsplit("Parquet error: ").next().unwrap_or(&cause)))
                    }
                    Ok(None) => Err(damaged(&"it has fewer rows than its footer says")),
                };
            rows.start =
                batch.as_ref().map_or(rows.end, |batch| rows.start + batch.num_rows() as u64);
            Some(batch)
        };
        Ok(stream::iter(std::iter::from_fn(next)).boxed())
    }
}

/// Some byte ranges of a file, each with its offset, in ascending order.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    async fn new(file: &ParquetFile, mut ranges: Vec<Range<u64>>) -> Result<Self> {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let is_joined = next.start <= kept.end + JOINED_GAP;
            kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
            is_joined
        });
        let fetch = |range: Range<u64>| {
            file.stored.read(range.clone()).map_ok(move |bytes| (range.start, bytes.into()))
        };
        Ok(Self(future::try_join_all(ranges.into_iter().map(fetch)).await?))
    }

    /// The fetched bytes from `start` on, of which there must be at least `length`.
    fn starting_at(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let held = self.0[..self.0.partition_point(|(position, _)| *position <= start)].last();
        let held = held
            .map(|(position, bytes)| bytes.slice(bytes.len().min((start - position) as usize)..));
        held.filter(|bytes| bytes.len() >= length)
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(position, bytes)| position + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.starting_at(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.starting_at(start, length)?.slice(..length))
    }
}
