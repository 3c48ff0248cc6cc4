//! One thread's stream of points through the GPU.

use std::collections::VecDeque;
use std::sync::Arc;

use craton_index::Probes;

use crate::submission::{self, Stages, Submission};
use crate::{GpuError, GpuResults, ResidentIndex};

/// With two submissions in progress, the card has the next at hand when it finishes one.
const MAX_SUBMITTED: usize = 2;

/// Takes batches of points, and gives their results in the same order, some batches later.
///
/// Batches are gathered into submissions. While the caller decodes the points of one, the card
/// works on those before it, so the caller waits only if the card is the slower. A queue holds at
/// most three submissions, each of 8 MiB on the card and as much on the host. After a [`GpuError`]
/// it must be dropped, and the batches that have no results must be matched on the CPU.
#[derive(Debug)]
pub struct SubmissionQueue {
    index: Arc<ResidentIndex>,
    pending: Option<Submission>,
    submitted: VecDeque<Submission>,
    completed: VecDeque<GpuResults>,
}

impl SubmissionQueue {
    /// The most rows in a submission, and so in a batch.
    pub const CAPACITY: usize = submission::CAPACITY;

    /// A queue with no batches. It takes no memory until it has some.
    pub fn new(index: Arc<ResidentIndex>) -> Self {
        Self { index, pending: None, submitted: VecDeque::new(), completed: VecDeque::new() }
    }

    /// Adds a batch of at most [`Self::CAPACITY`] rows.
    pub fn push(&mut self, probes: &Probes) -> Result<(), GpuError> {
        assert!(probes.len() <= Self::CAPACITY, "a batch must fit in a submission");
        if self.pending_rows() + probes.len() > Self::CAPACITY {
            self.submit()?;
        }
        let Self { index, pending, .. } = self;
        let submission = match pending.take() {
            Some(submission) => submission,
            None => index.take_submission()?,
        };
        index.gpu.guarded_lightly(|| pending.insert(submission).append(&index.encoder, probes))
    }

    /// The rows that have been added but not yet sent.
    pub fn pending_rows(&self) -> usize {
        self.pending.as_ref().map_or(0, Submission::rows)
    }

    /// Sends the batches that have been added, without waiting for the submission to fill.
    pub fn submit(&mut self) -> Result<(), GpuError> {
        if let Some(mut submission) = self.pending.take() {
            let gpu = &self.index.gpu;
            gpu.guarded(|| submission.submit(gpu, Stages::Both, 1))?;
            self.submitted.push_back(submission);
        }
        self.wait_for_all_but(MAX_SUBMITTED)
    }

    /// Waits until every batch has its results.
    pub fn finish(&mut self) -> Result<(), GpuError> {
        self.submit()?;
        self.wait_for_all_but(0)
    }

    /// The results of the next batch, if they have come.
    pub fn pop(&mut self) -> Option<GpuResults> {
        self.completed.pop_front()
    }

    fn wait_for_all_but(&mut self, latest: usize) -> Result<(), GpuError> {
        let gpu = &self.index.gpu;
        for mut submission in self.submitted.drain(..self.submitted.len().saturating_sub(latest)) {
            self.completed.extend(gpu.guarded(|| submission.wait(gpu))?);
            self.index.put_back(submission);
        }
        Ok(())
    }
}
