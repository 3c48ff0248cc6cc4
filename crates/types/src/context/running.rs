//! Running a query's work on the session's threads, and stopping it.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton_geometry::interrupt::Interrupt;
use datafusion::common::{DataFusionError, Result};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::QueryContext;
use crate::executor::{Run, cancelled};

/// Whether a query is cancelled, and what must be told if it is.
#[derive(Debug, Default)]
pub(super) struct Cancellation {
    token: CancellationToken,
    /// Those of its runs that are under way, or have committed a change.
    interrupts: Mutex<Vec<Interrupt>>,
}

impl Cancellation {
    fn interrupts(&self) -> MutexGuard<'_, Vec<Interrupt>> {
        self.interrupts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Raises every interrupt, and tells whether all could be raised.
    pub fn interrupt(&self) -> bool {
        self.interrupts().iter().filter(|interrupt| !interrupt.raise()).count() == 0
    }

    /// Runs `work`, unless the query is cancelled before it has committed.
    async fn or<T>(&self, interrupt: &Interrupt, work: impl Future<Output = T>) -> Result<T> {
        let is_stopped = || self.token.is_cancelled() && interrupt.raise();
        let mut work = pin!(work);
        let outcome = tokio::select! {
            biased;
            true = self.token.cancelled().map(|()| is_stopped()) => return Err(cancelled()),
            outcome = &mut work => outcome,
        };
        // Interrupted work may end in any way, such as with the error of a task that has unwound.
        if is_stopped() { Err(cancelled()) } else { Ok(outcome) }
    }
}

/// A run that cancelling its query would stop.
struct Watched {
    run: Run,
    cancellation: Arc<Cancellation>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        let own = self.run.interrupt();
        if own.raise() {
            self.cancellation.interrupts().retain(|interrupt| interrupt != own);
        }
    }
}

impl QueryContext {
    /// Cancels the query. This cannot be undone, but a change that has begun to commit is finished.
    pub fn cancel(&self) {
        self.cancellation.token.cancel();
        self.cancellation.interrupt();
    }

    /// Runs `work` on the session's threads. The caller only waits, so it can give up at any time:
    /// dropping this future stops the work, as cancelling the query does.
    ///
    /// The future is boxed, so that a caller's compiler need not prove the engine's deep types `Send` again.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> BoxFuture<'_, Result<T>> {
        Box::pin(self.run_and_wait(work))
    }

    async fn run_and_wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let watched = self.begin()?;
        let outcome = watched.spawn(work);
        self.cancellation.or(watched.run.interrupt(), outcome).await??
    }

    /// Does as [`Self::run`] for a stream, which works one item ahead of its reader and ends at its
    /// first error.
    pub fn stream<T, E>(
        &self,
        items: impl Stream<Item = Result<T, E>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<T, E>>>
    where
        T: Send + 'static,
        E: From<DataFusionError> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(1);
        let watched = self.begin()?;
        let task = watched.spawn(async move {
            let mut items = pin!(items);
            while let Ok(room) = sender.reserve().await
                && let Some(item) = items.next().await
            {
                let is_last = item.is_err();
                room.send(item);
                if is_last {
                    break;
                }
            }
        });
        let items = stream::try_unfold((receiver, task, watched), |mut parts| async move {
            let (receiver, task, watched) = &mut parts;
            let Watched { run, cancellation } = watched;
            match cancellation.or(run.interrupt(), receiver.recv()).await? {
                Some(item) => Ok(Some((item?, parts))),
                None => Ok(task.await?.map(|()| None)?),
            }
        });
        Ok(items.fuse().boxed())
    }

    fn begin(&self) -> Result<Watched> {
        let run = self.session.executor.begin()?;
        self.cancellation.interrupts().push(run.interrupt().clone());
        Ok(Watched { run, cancellation: Arc::clone(&self.cancellation) })
    }
}

impl Watched {
    /// Starts `work`, which is dropped on cancellation even if nobody is waiting for it.
    fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> BoxFuture<'static, Result<Result<T>>> {
        let cancellation = Arc::clone(&self.cancellation);
        let interrupt = self.run.interrupt().clone();
        let work = work.boxed();
        self.run.spawn(async move { cancellation.or(&interrupt, work).await })
    }
}
