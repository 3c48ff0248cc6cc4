//! The pairs that a search finds, and counts of the work that it did.

/// One call adds about this many pairs at most, beyond those of a single probe.
pub(crate) const MAX_PAIRS: usize = 1 << 18;

/// Matching rows, as two lists of the same length, in no particular order.
#[derive(Debug, Default, Clone)]
pub struct Pairs {
    /// Rows of the index.
    pub indexed: Vec<u32>,
    /// Rows of the probing batch.
    pub probing: Vec<u32>,
}

impl Pairs {
    /// No pairs yet, and room for `pairs` of them.
    pub fn with_capacity(pairs: usize) -> Self {
        Self { indexed: Vec::with_capacity(pairs), probing: Vec::with_capacity(pairs) }
    }

    /// The number of pairs.
    pub fn len(&self) -> usize {
        self.indexed.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.indexed.is_empty()
    }

    /// Removes all pairs.
    pub fn clear(&mut self) {
        self.indexed.clear();
        self.probing.clear();
    }

    /// Adds a pair.
    #[inline]
    pub fn push(&mut self, indexed: u32, probing: usize) {
        self.indexed.push(indexed);
        self.probing.push(probing as u32);
    }
}

/// Counts of a matcher's work.
#[derive(Debug, Default, Clone, Copy)]
pub struct MatchCounts {
    /// The pairs that an index put forward.
    pub candidates: usize,
    /// The tests that read coordinates, because no index settled them.
    pub exact_tests: usize,
}

impl std::ops::AddAssign for MatchCounts {
    fn add_assign(&mut self, more: Self) {
        self.candidates += more.candidates;
        self.exact_tests += more.exact_tests;
    }
}
