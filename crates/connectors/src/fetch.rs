//! Fetching one partition's chunks, several at a time, and giving their rows in order.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use craton_formats::{ColumnType, Page, PageReader};
use craton_types::{Progress, QueryContext};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use futures::{Stream, TryStreamExt, stream};
use tokio::sync::mpsc;

use crate::api::{Cursor, PageReply, PageRequest};
use crate::chunk::Chunk;
use crate::client::{Client, FetchError, FetchResult};
use crate::planning::{PartitionWork, Scan, miscount};

/// The pages by which a chunk may run ahead of its reader.
const READ_AHEAD_PAGES: usize = 2;
/// After this many empty pages in a row, a service is assumed to be in a loop.
const MAX_EMPTY_PAGES: usize = 1000;

/// The rows of one partition, checked against its count.
pub fn rows(
    scan: Arc<Scan>,
    share: PartitionWork,
    client: Client,
    schema: SchemaRef,
    context: &TaskContext,
) -> Result<impl Stream<Item = Result<RecordBatch>> + use<>> {
    let config = context.session_config();
    let table = &scan.table;
    let batch_rows = config.batch_size();
    let reader =
        table.layout().reader(scan.column_indices.clone(), table.every_column_used, batch_rows)?;
    // More chunks than requests, so that one which is slow does not leave the service idle.
    let max_window = 2 * share.limits.concurrency;
    let has_slices_for_limit =
        scan.limit.is_some() && matches!(share.chunks[..], [Chunk::Slice(_), ..]);
    let reading = Reading {
        window: if scan.may_stop_early && !has_slices_for_limit { 1 } else { max_window },
        max_window,
        fetcher: Arc::new(Fetcher {
            properties: scan.properties(),
            scan,
            client,
            reader,
            schema,
            batch_rows,
        }),
        waiting: share.chunks.into(),
        running: VecDeque::new(),
        counted: share.rows,
        rows: 0,
        seen: HashSet::new(),
        progress: QueryContext::of(config).progress(),
    };
    let pages = stream::try_unfold(reading, |mut reading| async move {
        let page = reading.next_page().await;
        let page = page.map_err(|error| error.into_error(&reading.fetcher.scan.table.name))?;
        Result::<_>::Ok(page.map(|page| (stream::iter(page.batches.into_iter().map(Ok)), reading)))
    });
    Ok(pages.try_flatten())
}

/// A chunk that is being fetched. Dropping it stops its requests.
struct Running {
    pages: mpsc::Receiver<Page>,
    task: SpawnedTask<FetchResult<()>>,
    /// Whether a feature of it could come again in another chunk.
    may_overlap: bool,
    falls_back_to_pages: bool,
}

struct Reading {
    fetcher: Arc<Fetcher>,
    waiting: VecDeque<Chunk>,
    running: VecDeque<Running>,
    /// How many chunks may run now. It doubles with each that ends, up to `max_window`.
    window: usize,
    max_window: usize,
    counted: Option<u64>,
    rows: u64,
    /// The fingerprints of the features that must not come again.
    seen: HashSet<u64>,
    progress: Arc<Progress>,
}

impl Reading {
    async fn next_page(&mut self) -> FetchResult<Option<Page>> {
        loop {
            self.start_chunks();
            let Some(first) = self.running.front_mut() else {
                return self.check_end().await.map(|()| None);
            };
            if let Some(page) = first.pages.recv().await {
                return self.check(&page).map(|()| Some(page));
            }
            match (&mut first.task).await.map_err(|cause| cause.to_string())? {
                Err(FetchError::TooLarge(_)) if first.falls_back_to_pages => {
                    self.running.clear();
                    self.waiting = [Chunk::Rest(self.rows)].into();
                    continue;
                }
                outcome => outcome?,
            }
            if !first.may_overlap {
                self.seen.clear();
            }
            self.running.pop_front();
            self.progress.advance();
            self.window = (2 * self.window).min(self.max_window);
        }
    }

    fn start_chunks(&mut self) {
        while self.running.len() < self.window
            && let Some(chunk) = self.waiting.pop_front()
        {
            let fetcher = Arc::clone(&self.fetcher);
            let (sender, pages) = mpsc::channel(READ_AHEAD_PAGES);
            let may_overlap = matches!(chunk, Chunk::Slice(_));
            let falls_back_to_pages = fetcher.falls_back_to_pages(&chunk);
            let task = SpawnedTask::spawn(async move { fetcher.send_chunk(chunk, &sender).await });
            self.running.push_back(Running { pages, task, may_overlap, falls_back_to_pages });
        }
    }

    /// A count alone would miss a gap that a duplicate makes up for.
    fn check(&mut self, page: &Page) -> FetchResult<()> {
        self.rows += page.rows();
        if !self.fetcher.scan.table.verifies {
            return Ok(());
        }
        if !page.fingerprints.iter().all(|fingerprint| self.seen.insert(*fingerprint)) {
            return Err("the service gave a feature twice, so its order or its data has changed\n\
                        help: set a key or concurrency => 1, or accept that with verify => false"
                .into());
        }
        match self.counted {
            Some(counted) if self.rows > counted => Err(miscount("more", counted)),
            _ => Ok(()),
        }
    }

    async fn check_end(&self) -> FetchResult<()> {
        let Fetcher { scan, client, .. } = &*self.fetcher;
        if !scan.table.verifies || scan.limit.is_some_and(|limit| self.rows >= limit) {
            return Ok(());
        }
        let counted = match (self.counted, scan.limit) {
            (None, Some(_)) => {
                scan.table.api().count_selection(client, &scan.selection).await?.rows
            }
            (counted, _) => counted,
        };
        counted
            .filter(|counted| *counted != self.rows)
            .map_or(Ok(()), |n| Err(miscount(self.rows, n)))
    }
}

/// Takes up to `count` features off the start of `page`.
fn drop_first(page: &mut Page, mut count: usize) {
    // Features without an id have no fingerprint, so this errs towards checking fewer.
    page.fingerprints.drain(..count.min(page.fingerprints.len()));
    for batch in &mut page.batches {
        let dropped = count.min(batch.num_rows());
        *batch = batch.slice(dropped, batch.num_rows() - dropped);
        count -= dropped;
    }
    page.batches.retain(|batch| batch.num_rows() > 0);
}

/// What the chunks of one partition have in common.
struct Fetcher {
    scan: Arc<Scan>,
    client: Client,
    reader: PageReader,
    schema: SchemaRef,
    properties: Option<Vec<String>>,
    batch_rows: usize,
}

impl Fetcher {
    /// Whether, if `chunk` is too large, the scan must go on without offsets.
    fn falls_back_to_pages(&self, chunk: &Chunk) -> bool {
        matches!(chunk, Chunk::Slice(_))
            && self.scan.table.api().capabilities().holds_skipped_features
    }

    /// Sends the chunk's pages, until there are no more or nobody wants them.
    async fn send_chunk(&self, chunk: Chunk, pages: &mpsc::Sender<Page>) -> FetchResult<()> {
        if let Chunk::Counted(rows) = chunk {
            return self.send_bare_rows(rows, pages).await;
        }
        let mut parts = vec![(chunk, self.scan.table.chunk_size)];
        while let Some((part, size)) = parts.pop() {
            if let Some([first, second]) = self.send_part(&part, size, pages).await? {
                parts.extend([(second, size.div_ceil(2)), (first, size.div_ceil(2))]);
            }
        }
        Ok(())
    }

    async fn send_bare_rows(&self, rows: u64, pages: &mpsc::Sender<Page>) -> FetchResult<()> {
        for start in (0..rows).step_by(self.batch_rows) {
            let rows = self.batch_rows.min((rows - start) as usize);
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch =
                RecordBatch::try_new_with_options(self.schema.clone(), Vec::new(), &options);
            let batches = vec![batch.map_err(|cause| cause.to_string())?];
            if pages.send(Page { batches, ..Page::default() }).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Sends a chunk's pages, or gives its halves if its first page is too large. Where it cannot
    /// be halved, or some of it has been sent, its pages are halved instead.
    async fn send_part(
        &self,
        chunk: &Chunk,
        mut size: u64,
        pages: &mpsc::Sender<Page>,
    ) -> FetchResult<Option<[Chunk; 2]>> {
        let scan = &*self.scan;
        let selection = scan.selection_of(chunk);
        let key = scan.table.key.as_ref();
        let is_integer = key.is_some_and(|key| key.column_type == ColumnType::Integer);
        // A range of doubles could be halved without end.
        let mut halves = if is_integer || size > 1 { chunk.halves(is_integer) } else { None };
        let limit = if matches!(chunk, Chunk::Whole | Chunk::Rest(_)) { scan.limit } else { None };
        let given_before = if let Chunk::Rest(rows) = chunk { *rows } else { 0 };
        let is_ordered = matches!(chunk, Chunk::Slice(_) | Chunk::Rest(_));
        let falls_back = self.falls_back_to_pages(chunk);
        let mut cursor = None;
        let mut rows = 0;
        let mut empty_pages = 0;
        loop {
            let request = PageRequest {
                selection: &selection,
                slice: match chunk {
                    Chunk::Slice(slice) => Some((slice, &scan.offset_name)),
                    _ => None,
                },
                order: if is_ordered { key.map(|key| key.name.as_str()) } else { None },
                limit,
                properties: self.properties.as_deref(),
                needs_geometry: scan.needs_geometry(),
                size: limit.map_or(size, |limit| size.min(limit - rows)),
                cursor: cursor.as_ref(),
            };
            let may_shrink = falls_back || halves.is_some() || request.size > 1;
            let (mut page, next) = match self.page(&request, may_shrink).await {
                Err(error) if falls_back => return Err(error),
                Err(FetchError::TooLarge(_)) if halves.is_some() => return Ok(halves),
                Err(FetchError::TooLarge(_)) if request.size > 1 => {
                    size = request.size / 2;
                    continue;
                }
                outcome => outcome?,
            };
            empty_pages = if page.rows() == 0 { empty_pages + 1 } else { 0 };
            if empty_pages > MAX_EMPTY_PAGES || (next.is_some() && next == cursor) {
                return Err("the service's pages lead in a circle".into());
            }
            let repeated = given_before.saturating_sub(rows);
            rows += page.rows();
            cursor = next;
            halves = None;
            drop_first(&mut page, repeated as usize);
            let is_unwanted = pages.send(page).await.is_err();
            if is_unwanted || cursor.is_none() || limit.is_some_and(|limit| rows >= limit) {
                return Ok(None);
            }
        }
    }

    async fn page(
        &self,
        request: &PageRequest<'_>,
        may_shrink: bool,
    ) -> FetchResult<(Page, Option<Cursor>)> {
        let api = self.scan.table.api();
        let reply = self.client.call(&api.request(request), may_shrink).await?;
        let mut page = self.reader.read(&reply.text)?;
        if page.members.get("error").is_some() {
            return Err("the reply holds an error".into());
        }
        let members = &page.members;
        let rows = page.rows();
        let url = &reply.url;
        let next = api.next(request, &PageReply { members, rows, url, text: &reply.text })?;
        for batch in &mut page.batches {
            *batch = self.with_times(batch)?;
        }
        Ok((page, next))
    }

    /// The batch with its times, which were parsed as numbers or text, in their own types.
    fn with_times(&self, batch: &RecordBatch) -> FetchResult<RecordBatch> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let mut columns = batch.columns().to_vec();
        for (column, field) in columns.iter_mut().zip(self.schema.fields()) {
            let misfit = |cause: ArrowError| {
                let name = field.name();
                format!("column {name}: {cause}\nhelp: read it with columns => '{name} TEXT'")
            };
            *column = cast_with_options(column, field.data_type(), &strict).map_err(misfit)?;
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options);
        Ok(batch.map_err(|cause| cause.to_string())?)
    }
}
