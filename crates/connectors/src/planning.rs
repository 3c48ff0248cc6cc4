//! Cutting a scan into chunks, and assigning them to partitions.

use craton_formats::ColumnType;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, TryFutureExt};
use serde::{Deserialize, Serialize};

use crate::access::Limits;
use crate::api::Slice;
use crate::chunk::{Chunk, KeyRange};
use crate::client::{Client, FetchError, FetchResult};
use crate::filter::{Constant, Selection, Test};
use crate::table::{Key, Table};

/// Beyond this many, chunks take several pages each.
const MAX_CHUNKS: u64 = 100_000;
/// The target fill of a range whose keys can only be guessed, so that most ranges take one request.
const FILL: f64 = 0.75;
/// A range whose keys may be spread unevenly is counted in this many parts.
const PARTS: u64 = 8;
/// How often a crowded part may be counted in parts again.
const MAX_DEPTH: usize = 6;

/// What a scan asks of its table. It has no `Debug`, for the table holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scan {
    pub table: Table,
    /// The columns to give.
    pub column_indices: Vec<usize>,
    pub selection: Selection,
    /// The most rows that are needed.
    pub limit: Option<u64>,
    /// Whether a `LIMIT`, perhaps above a filter, may want only the first chunks.
    pub may_stop_early: bool,
    /// What the service calls an offset.
    pub offset_name: String,
    /// The service's count of the selection, if it was asked and told.
    pub rows: Option<u64>,
    /// How it is cut, for `EXPLAIN`.
    pub chunks: String,
}

impl Scan {
    pub fn new(table: Table, column_indices: Vec<usize>, selection: Selection) -> Self {
        let limit = None;
        let may_stop_early = false;
        let rows = None;
        let offset_name = String::new();
        let chunks = String::new();
        Self { table, column_indices, selection, limit, may_stop_early, offset_name, rows, chunks }
    }

    /// The properties to ask the server for, if not all.
    pub fn properties(&self) -> Option<Vec<String>> {
        let Self { table, column_indices, .. } = self;
        let wanted = column_indices.iter().filter(|index| **index >= table.first_property());
        let fields = wanted.filter_map(|index| table.fields.get(*index));
        let names: Vec<_> = fields.map(|field| field.name.clone()).collect();
        let is_all = table.first_property() + names.len() == table.fields.len();
        (table.pushes_columns && !(is_all && self.needs_geometry())).then_some(names)
    }

    /// Whether to ask the server for the geometry.
    pub fn needs_geometry(&self) -> bool {
        !self.table.pushes_columns || self.column_indices.contains(&self.table.fields.len())
    }

    /// The features of `chunk`, but for any slicing.
    pub fn selection_of(&self, chunk: &Chunk) -> Selection {
        let key = self.table.key.as_ref().map_or("", |key| &key.name);
        self.selection.narrowed(key, chunk.tests())
    }
}

/// The work of one partition, which needs nothing from the others.
#[derive(Serialize, Deserialize)]
pub struct PartitionWork {
    pub chunks: Vec<Chunk>,
    /// The service's count of the chunks' features.
    pub rows: Option<u64>,
    pub limits: Limits,
}

/// The error for rows that do not come to the service's own count.
pub fn miscount(found: impl std::fmt::Display, counted: u64) -> FetchError {
    FetchError::Other(format!(
        "the service counts {counted} features, but gave {found}\n\
         help: it may have changed while it was read; run again, or accept that with verify => false"
    ))
}

pub struct Planner<'a> {
    pub scan: &'a mut Scan,
    pub client: &'a Client,
}

impl Planner<'_> {
    /// The work of at most `partitions` partitions, whose limits add up to the table's.
    pub async fn shares(&mut self, partitions: usize) -> FetchResult<Vec<PartitionWork>> {
        let chunks = self.chunks().await?;
        let limits = self.scan.table.access.limits;
        self.scan.chunks = match (&chunks[..], &self.scan.table.key) {
            ([] | [Chunk::Counted(_)], _) => "0".to_owned(),
            ([Chunk::Whole], _) => "1".to_owned(),
            ([Chunk::Keys(_) | Chunk::NullKeys, ..], Some(key)) => {
                format!("{} by ranges of {}", chunks.len(), key.name)
            }
            _ => format!("{} by offset", chunks.len()),
        };
        // Slices stay together, since only all of them can show that a feature came twice.
        let ranges = chunks.iter().take_while(|chunk| matches!(chunk, Chunk::Keys(_))).count();
        let parts = partitions.min(limits.concurrency).min(ranges);
        if parts < 2 {
            return Ok(vec![PartitionWork { chunks, rows: self.scan.rows, limits }]);
        }
        let share = async |part: usize| {
            let end = if part + 1 == parts { chunks.len() } else { (part + 1) * ranges / parts };
            let chunks = chunks[part * ranges / parts..end].to_vec();
            let rows = self.count_together(&chunks).await?;
            FetchResult::Ok(PartitionWork { chunks, rows, limits: limits.share(part, parts) })
        };
        let shares = try_join_all((0..parts).map(share)).await?;
        match (shares.iter().map(|share| share.rows).sum::<Option<u64>>(), self.scan.rows) {
            (Some(sum), Some(rows)) if sum != rows && self.scan.table.verifies => {
                Err(miscount(format!("{sum} in the ranges of its key"), rows))
            }
            _ => Ok(shares),
        }
    }

    /// The count of successive chunks. No selected feature lies between them.
    async fn count_together(&self, chunks: &[Chunk]) -> FetchResult<Option<u64>> {
        let mut ranges = chunks.iter().filter_map(|chunk| match chunk {
            Chunk::Keys(range) => Some(range),
            _ => None,
        });
        let mut all = ranges.next().cloned().unwrap_or_default();
        all.to = ranges.next_back().map_or(all.to, |last| last.to.clone());
        let nulls = chunks.last().filter(|chunk| **chunk == Chunk::NullKeys).cloned();
        let counts = [Chunk::Keys(all)].into_iter().chain(nulls).map(|chunk| self.count(chunk));
        Ok(try_join_all(counts).await?.into_iter().sum())
    }

    async fn count(&self, chunk: Chunk) -> FetchResult<Option<u64>> {
        let selection = self.scan.selection_of(&chunk);
        Ok(self.scan.table.api().count_selection(self.client, &selection).await?.rows)
    }

    async fn chunks(&mut self) -> FetchResult<Vec<Chunk>> {
        let Scan { table, selection, limit, column_indices, .. } = &*self.scan;
        let limit = *limit;
        let has_pages = table.api().capabilities().has_pages;
        // Counting can cost a service as much as giving every row.
        if has_pages && limit.is_some_and(|limit| limit <= table.chunk_size) {
            return Ok(if limit == Some(0) { Vec::new() } else { vec![Chunk::Whole] });
        }
        let counted = table.api().count_selection(self.client, selection).await?;
        let needs_only_count = column_indices.is_empty() && selection.is_everything();
        // A server may apply its cap before it tests a box, and a whole selection cannot be halved.
        let may_overflow = !has_pages && selection.window.is_some();
        let can_slice = counted.offset_name.is_some() && table.verifies;
        let concurrency = table.access.limits.concurrency;
        let chunk_size = table.chunk_size;
        self.scan.rows = counted.rows;
        self.scan.offset_name = counted.offset_name.unwrap_or_default();
        let rows = match counted.rows {
            Some(0) => return Ok(Vec::new()),
            Some(rows) if needs_only_count => return Ok(vec![Chunk::Counted(rows)]),
            Some(rows) if rows > chunk_size || may_overflow => rows,
            _ => return Ok(vec![Chunk::Whole]),
        };
        let size = chunk_size.max(rows / MAX_CHUNKS);
        if let Some(key) = &self.scan.table.key
            && (limit.is_none() || !has_pages)
            && let Some(chunks) = self.by_key(key, rows, size).await?
        {
            return Ok(chunks);
        }
        if !can_slice || concurrency == 1 {
            return Ok(vec![Chunk::Whole]);
        }
        // Asking for one row more shows whether the count is short.
        let end = limit.unwrap_or(u64::MAX).min(rows + 1);
        let slice = |offset: u64| Chunk::Slice(Slice { offset, rows: size.min(end - offset) });
        Ok((0..end).step_by(size as usize).map(slice).collect())
    }

    /// Ranges of the key that the filters do not rule out, unless nothing tells where to cut.
    async fn by_key(&self, key: &Key, rows: u64, size: u64) -> FetchResult<Option<Vec<Chunk>>> {
        let ranges = if !key.divisions.is_empty() {
            KeyRange::between(&key.divisions)
        } else if key.column_type == ColumnType::Text {
            return Ok(None);
        } else {
            let splitter = RangeSplitter { planner: self, key, size };
            let Some(mut all) = splitter.spanned(KeyRange::default()).await? else {
                return Ok(None);
            };
            // Without pages, halving is the only way to make a range small, and leaves an open end open.
            if key.is_own && !self.scan.table.api().capabilities().has_pages {
                [all.from, all.to] =
                    all.span.unwrap_or_default().map(|end| Some(Constant::Integer(end as i64)));
            }
            splitter.divide(all, rows, 0).await?
        };
        let nulls = (!key.is_own).then_some(Chunk::NullKeys);
        let may_pass = |chunk: &Chunk| {
            let may_meet = |test: &Test| chunk.may_meet(test);
            self.scan.selection.filters.iter().all(|filter| filter.may_pass(&key.name, &may_meet))
        };
        Ok(Some(ranges.into_iter().map(Chunk::Keys).chain(nulls).filter(may_pass).collect()))
    }
}

/// Finds ranges of a numeric key that hold about `size` rows each.
struct RangeSplitter<'a> {
    planner: &'a Planner<'a>,
    key: &'a Key,
    size: u64,
}

impl RangeSplitter<'_> {
    fn is_integer(&self) -> bool {
        self.key.column_type == ColumnType::Integer
    }

    /// The range with the span that its keys really have, if the server tells.
    async fn spanned(&self, range: KeyRange) -> FetchResult<Option<KeyRange>> {
        let Planner { scan, client } = self.planner;
        let selection = scan.selection.narrowed(&self.key.name, range.tests());
        let span = scan.table.api().key_span(client, &selection, &self.key.name).await?;
        let last = if self.is_integer() { 1.0 } else { 0.0 };
        Ok(span.map(|[low, high]| KeyRange { span: Some([low, high + last]), ..range }))
    }

    fn evenly(&self, range: &KeyRange, parts: u64) -> Vec<KeyRange> {
        let [low, high] = range.span.unwrap_or_default();
        let cuts = (1..parts).map(|part| low + (high - low) / parts as f64 * part as f64);
        range.cut_at(cuts, self.is_integer())
    }

    /// Cuts a range whose `rows` are taken to be spread evenly.
    fn by_guess(&self, range: &KeyRange, rows: u64) -> Vec<KeyRange> {
        let parts = (rows as f64 / (self.size as f64 * FILL)).ceil() as u64;
        self.evenly(range, if rows <= self.size { 1 } else { parts })
    }

    fn divide(
        &self,
        range: KeyRange,
        rows: u64,
        depth: usize,
    ) -> BoxFuture<'_, FetchResult<Vec<KeyRange>>> {
        async move {
            let [low, high] = range.span.unwrap_or_default();
            // Keys that fill their span are most likely serial numbers, which are unique.
            if self.is_integer() && (rows as f64..=rows as f64 / FILL).contains(&(high - low)) {
                let cuts =
                    (1..=(high - low) as u64 / self.size).map(|n| low + (n * self.size) as f64);
                return Ok(range.cut_at(cuts, true));
            }
            let parts = self.evenly(&range, PARTS);
            if rows <= self.size * PARTS / 2 || depth == MAX_DEPTH || parts.len() == 1 {
                return Ok(self.by_guess(&range, rows));
            }
            let divide = async |part: KeyRange| {
                let held = self.planner.count(Chunk::Keys(part.clone())).await?;
                let held = held.unwrap_or(rows / PARTS).min(rows);
                let is_crowded = held > self.size.max(2 * rows / PARTS);
                if is_crowded {
                    match self.spanned(part.clone()).await? {
                        Some(part) => self.divide(part, held, depth + 1).await,
                        None => Ok(vec![part]),
                    }
                } else {
                    Ok(self.by_guess(&part, held))
                }
            };
            try_join_all(parts.into_iter().map(divide)).map_ok(|parts| parts.concat()).await
        }
        .boxed()
    }
}
