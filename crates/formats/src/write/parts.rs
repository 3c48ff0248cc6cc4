//! Encoding the parts of a file in parallel, and putting them together in order.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use craton_storage::{StagedFile, join_task};
use craton_types::views::{bounded_slices, logical_bytes_of};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err};

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::scan::Batches;

/// The batches of one part, which arrive while it is being encoded.
pub(crate) struct PartRows {
    /// The file's rows before the next batch.
    pub rows_before: u64,
    batches: mpsc::UnboundedReceiver<RecordBatch>,
}

impl PartRows {
    /// The next batch, and the file's rows before it.
    pub async fn next(&mut self) -> Option<(RecordBatch, u64)> {
        let batch = self.batches.recv().await?;
        self.rows_before += batch.num_rows() as u64;
        let rows_before = self.rows_before - batch.num_rows() as u64;
        Some((batch, rows_before))
    }
}

/// Encodes the rows of one format, a part at a time.
pub(crate) trait Encoder: Send + Sync + 'static {
    /// One encoded part, such as a row group.
    type Part: Send + 'static;

    /// A part ends once it has about this many bytes of values.
    const PART_BYTES: usize = 1 << 20;

    /// The most rows that a part may have.
    fn part_rows(&self) -> usize {
        usize::MAX
    }

    /// Encodes one part. Several calls run in parallel.
    fn encode(&self, rows: PartRows) -> impl Future<Output = Result<Self::Part>> + Send;

    /// Writes the whole file. It runs on a thread of its own, and may block.
    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()>;
}

/// An [`Encoder`] with its type of part erased, so that the registry can hand it out.
pub(crate) trait FileEncoder: Send + Sync {
    /// Writes and commits one file, and gives its number of rows. It takes all the pending rows, or
    /// with `ends_at_boundary` those up to the next boundary.
    fn write(
        self: Arc<Self>,
        pending: &mut PendingRows,
        staged: StagedFile,
        ends_at_boundary: bool,
    ) -> BoxFuture<'_, Result<u64>>;
}

impl<E: Encoder> FileEncoder for E {
    fn write(
        self: Arc<Self>,
        pending: &mut PendingRows,
        staged: StagedFile,
        ends_at_boundary: bool,
    ) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move { pending.write(&self, staged, ends_at_boundary).await })
    }
}

/// The rows still to be written. An empty batch among them is a *boundary*, at which a part must
/// end.
pub(crate) struct PendingRows {
    batches: Batches,
    held: Option<RecordBatch>,
    threads: usize,
}

/// The next part, or `None` once the file is complete.
type Message<P> = Option<SpawnedTask<Result<P>>>;

impl PendingRows {
    pub fn new(batches: Batches, threads: usize) -> Self {
        // An encoder copies each row's bytes, even where many rows share one large value.
        let slices = batches.map_ok(|batch| stream::iter(bounded_slices(batch).map(Ok)));
        Self { batches: slices.try_flatten().fuse().boxed(), held: None, threads }
    }

    /// Whether any row is left. Boundaries are skipped.
    pub async fn has_rows(&mut self) -> Result<bool> {
        while self.held.as_ref().is_none_or(|batch| batch.num_rows() == 0) {
            self.held = self.batches.try_next().await?;
            if self.held.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn write<E: Encoder>(
        &mut self,
        encoder: &Arc<E>,
        staged: StagedFile,
        ends_at_boundary: bool,
    ) -> Result<u64> {
        let (sender, receiver) = mpsc::channel(self.threads);
        let own = Arc::clone(encoder);
        let assembler = SpawnedTask::spawn_blocking(move || assemble(&*own, receiver, staged));
        let rows = self.send_parts(encoder, sender, ends_at_boundary).await;
        // The assembler is awaited even after an error, so that it removes its staged file.
        let assembled = join_task(assembler).await;
        let rows = rows?;
        assembled.map(|()| rows)
    }

    /// Stops early, and without an error, if the assembler has failed.
    async fn send_parts<E: Encoder>(
        &mut self,
        encoder: &Arc<E>,
        parts: mpsc::Sender<Message<E::Part>>,
        ends_at_boundary: bool,
    ) -> Result<u64> {
        let mut rows = 0;
        let mut is_boundary = false;
        while !(is_boundary && ends_at_boundary) && self.has_rows().await? {
            let (sender, batches) = mpsc::unbounded_channel();
            let own = Arc::clone(encoder);
            let Ok(permit) = parts.reserve().await else { return Ok(rows) };
            permit.send(Some(SpawnedTask::spawn(async move {
                own.encode(PartRows { rows_before: rows, batches }).await
            })));
            let mut room = encoder.part_rows();
            let mut bytes = 0;
            while let Some(batch) = self.held.take() {
                is_boundary = batch.num_rows() == 0;
                if is_boundary {
                    break;
                }
                if room == 0 || bytes >= E::PART_BYTES {
                    self.held = Some(batch);
                    break;
                }
                let taken = batch.slice(0, batch.num_rows().min(room));
                room -= taken.num_rows();
                rows += taken.num_rows() as u64;
                bytes += logical_bytes_of(taken.columns());
                let rest = batch.slice(taken.num_rows(), batch.num_rows() - taken.num_rows());
                // If the part has failed, the assembler is about to learn why.
                let _ = sender.send(taken);
                self.held =
                    if rest.num_rows() > 0 { Some(rest) } else { self.batches.try_next().await? };
            }
        }
        let _ = parts.send(None).await;
        Ok(rows)
    }
}

fn assemble<E: Encoder>(
    encoder: &E,
    mut parts: mpsc::Receiver<Message<E::Part>>,
    mut staged: StagedFile,
) -> Result<()> {
    let name = staged.name();
    let is_pipe_closed = staged.closed_pipe_flag();
    let next = || {
        let stopped = || exec_datafusion_err!("the query was stopped");
        let Some(message) = parts.blocking_recv() else { return Some(Err(stopped())) };
        Some(Handle::current().block_on(message?.join_unwind()).unwrap_or_else(|_| Err(stopped())))
    };
    let outcome = match encoder.assemble(std::iter::from_fn(next).fuse(), &mut staged) {
        Ok(()) => staged.commit(),
        Err(cause) => {
            staged.abandon();
            Err(cause)
        }
    };
    if is_pipe_closed.load(Relaxed) {
        return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
    }
    outcome.map_err(|cause| exec_datafusion_err!("cannot write {name}: {}", cause.message()))
}
