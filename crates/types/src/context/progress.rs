//! How far a query's scans have got.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Counts the work items that a query has to read, and those that it has read.
#[derive(Debug, Default)]
pub struct Progress {
    expected: AtomicUsize,
    done: AtomicUsize,
}

impl Progress {
    /// Takes over the counts of work that runs elsewhere.
    pub fn set(&self, done: usize, expected: usize) {
        self.expected.store(expected, Relaxed);
        self.done.store(done, Relaxed);
    }

    /// Starts again from nothing.
    pub fn reset(&self) {
        self.set(0, 0);
    }

    /// The share of the work items that have been read, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        (self.done.load(Relaxed) as f64 / self.expected.load(Relaxed).max(1) as f64).min(1.0)
    }

    /// Adds to the items that are to be read.
    pub fn expect(&self, items: usize) {
        self.expected.fetch_add(items, Relaxed);
    }

    /// Counts one item as read.
    pub fn advance(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}
