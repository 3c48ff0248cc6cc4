//! One thread's cache of edge indexes and prepared geometries, for single rows of the indexed side.

use std::collections::HashMap;

use craton_geometry::{Bounded, Indexes, Kind, Operand};

/// A row this small is scanned, not indexed, when either side of the pair is a point.
pub(crate) const SMALL_BYTES: usize = 1024;

/// Keeps each row's [`Indexes`] for its next test, and forgets them all at a memory limit.
pub(crate) struct RowIndexes {
    by_row: HashMap<u32, Indexes>,
    scratch: Indexes,
    bytes: usize,
    limit: usize,
}

impl RowIndexes {
    pub fn new(limit: usize) -> Self {
        Self { by_row: HashMap::new(), scratch: Indexes::default(), bytes: 0, limit }
    }

    pub fn memory_size(&self) -> usize {
        self.bytes
    }

    /// Applies `test` to the geometry in `row`, and to `probe`.
    #[inline]
    pub fn with<T>(
        &mut self,
        row: u32,
        bounded: Bounded<'_>,
        probe: &mut Operand<'_>,
        test: impl FnOnce(&mut Operand<'_>, &mut Operand<'_>) -> T,
    ) -> T {
        let has_point =
            [&bounded, &probe.bounded].iter().any(|side| side.geometry.kind() == Kind::Point);
        if has_point && bounded.geometry.bytes().len() <= SMALL_BYTES {
            self.scratch.clear();
            return test(&mut Operand { bounded, indexes: &mut self.scratch }, probe);
        }
        if self.bytes > self.limit && !self.by_row.contains_key(&row) {
            self.by_row.clear();
            self.bytes = 0;
        }
        let size_before = self.by_row.get(&row).map_or(0, Indexes::memory_size);
        let indexes = self.by_row.entry(row).or_default();
        let answer = test(&mut Operand { bounded, indexes }, probe);
        self.bytes = (self.bytes + indexes.memory_size()).saturating_sub(size_before);
        answer
    }
}
