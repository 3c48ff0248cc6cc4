//! Answers from PROJ, kept for the life of the process.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datafusion::common::Result;

/// Remembers values that are slow to make. It forgets them all when it grows large.
pub(super) struct Cache<K, V>(Mutex<BTreeMap<K, V>>);

impl<K: Ord + Clone, V: Clone> Cache<K, V> {
    const CAPACITY: usize = 256;

    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// The value for `key`. An error is not remembered, and no lock is held while `make` runs.
    pub fn get(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some(value) = lock(&self.0).get(key) {
            return Ok(value.clone());
        }
        let value = make()?;
        let mut values = lock(&self.0);
        if values.len() >= Self::CAPACITY {
            values.clear();
        }
        Ok(values.entry(key.clone()).or_insert(value).clone())
    }
}

/// Locks a cache, which a panic elsewhere cannot have left half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
