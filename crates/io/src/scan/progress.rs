//! How far a session's scans have got.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Counts work items. Scans find it among the extensions of the session's config.
#[derive(Debug, Default)]
pub struct Progress {
    expected: AtomicUsize,
    done: AtomicUsize,
}

impl Progress {
    /// Starts again from nothing.
    pub fn reset(&self) {
        self.expected.store(0, Relaxed);
        self.done.store(0, Relaxed);
    }

    /// The share of the work items that have been read, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        (self.done.load(Relaxed) as f64 / self.expected.load(Relaxed).max(1) as f64).min(1.0)
    }

    pub(crate) fn expect(&self, items: usize) {
        self.expected.fetch_add(items, Relaxed);
    }

    pub(crate) fn advance(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}
