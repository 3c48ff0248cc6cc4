//! Running streams ahead of their consumer, as far as spare memory allows.
//!
//! A consumer may stall for good, as a server's client can. Once such queries have taken the spare
//! memory, each further one holds a single reader and a batch or two.

use std::collections::VecDeque;
use std::sync::Arc;

use craton_types::memory::{bytes_of_rows, reserve_spare};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use super::Batches;

/// About what the reader of one work item holds: a page and its dictionary for each of a few columns.
const READER_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct ReadAhead {
    pool: Arc<dyn MemoryPool>,
    account: Arc<MemoryReservation>,
}

impl ReadAhead {
    pub fn new(context: &TaskContext) -> Self {
        let pool = Arc::clone(context.memory_pool());
        let account = Arc::new(MemoryConsumer::new("reading ahead").register(&pool));
        Self { pool, account }
    }

    fn reserve(&self, bytes: usize) -> Option<MemoryReservation> {
        reserve_spare(&self.pool, &self.account, bytes)
    }

    /// Runs `batches` in a task of their own, which buffers up to `lead` of them.
    pub fn run(&self, mut batches: SendableRecordBatchStream, lead: usize) -> Batches {
        let (sender, mut receiver) = mpsc::channel(lead);
        let ahead = self.clone();
        let task = SpawnedTask::spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                let reservation = ahead.reserve(bytes_of_rows(&batch));
                let must_wait = reservation.is_none();
                if sender.send((batch, reservation)).await.is_err() {
                    break;
                }
                if must_wait {
                    // All the channel's places are free only once the consumer has caught up.
                    drop(sender.reserve_many(lead).await);
                }
            }
            Result::<()>::Ok(())
        });
        let received = async_try_stream(|mut out| async move {
            while let Some((batch, _)) = receiver.recv().await {
                out.emit(batch).await;
            }
            task.join_unwind().await.map_err(|it| DataFusionError::ExecutionJoin(Box::new(it)))?
        });
        received.boxed()
    }

    /// The batches of each of `streams` in turn, of which up to `at_once` run at a time.
    pub fn run_in_turn(
        self,
        mut streams: impl Iterator<Item = Result<SendableRecordBatchStream>> + Send + 'static,
        at_once: usize,
        lead: usize,
    ) -> Batches {
        let batches = async_try_stream(move |mut out| async move {
            let mut running = VecDeque::new();
            loop {
                while running.len() < at_once {
                    let reservation = self.reserve(READER_BYTES);
                    if reservation.is_none() && !running.is_empty() {
                        break;
                    }
                    let Some(stream) = streams.next() else { break };
                    running.push_back((self.run(stream?, lead), reservation));
                }
                let Some((mut first, _reservation)) = running.pop_front() else { return Ok(()) };
                while let Some(batch) = first.try_next().await? {
                    out.emit(batch).await;
                }
            }
        });
        batches.boxed()
    }
}
