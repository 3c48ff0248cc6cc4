//! Searching one probe at a time, and no further than the caller needs.
//!
//! A matcher's usual search lists all the rows whose boxes meet a probe's. That is the fastest way
//! while they are few. The search here is for when they are many: it stops once it has enough
//! matches, passes over rows that are wanted no more, and takes its candidates from a
//! [`CapsuleTree`] once boxes have proved a poor filter.

use craton_geometry::{Bounded, Result};

use crate::capsules::{CapsuleTree, Piece, cover};
use crate::rtree::{PackedRTree, Pruned, QueryBox, Step};

/// Which matches a search may leave out. Each belongs to one matcher.
pub struct EarlyExit {
    /// The search of a probe stops at this many matches.
    pub quota: usize,
    /// Whether a row is [closed](Self::close) as soon as it matches.
    pub closes_matches: bool,
    is_closed: Vec<bool>,
    pruned_boxes: Pruned,
    pruned_capsules: Pruned,
    /// For each row, the number of the last search that tested it. It is empty until capsules are used.
    last_tested: Vec<usize>,
    searches: usize,
    pieces: Vec<Piece>,
}

/// Where the candidates of one probe come from.
pub(crate) enum Candidates<'a, const D: usize> {
    Boxes(&'a PackedRTree<D>, QueryBox<D>),
    /// The rows that may be within a margin of the probe.
    Capsules(&'a CapsuleTree, Bounded<'a>, f64),
}

impl EarlyExit {
    /// One that leaves out nothing yet, for an index of `rows` rows.
    pub fn new(rows: usize) -> Self {
        Self {
            quota: usize::MAX,
            closes_matches: false,
            is_closed: vec![false; rows],
            pruned_boxes: Pruned::default(),
            pruned_capsules: Pruned::default(),
            last_tested: Vec::new(),
            searches: 0,
            pieces: Vec::new(),
        }
    }

    /// Leaves an indexed row out of all later searches.
    pub fn close(&mut self, row: u32) {
        self.is_closed[row as usize] = true;
    }

    /// Whether the row has been closed.
    pub fn is_closed(&self, row: u32) -> bool {
        self.is_closed[row as usize]
    }

    /// Passes on those of `matches` that are not left out.
    pub(crate) fn take_from(&mut self, matches: &[u32], mut found: impl FnMut(u32)) {
        let mut wanted = self.quota;
        for &row in matches {
            if wanted == 0 {
                break;
            }
            if !self.is_closed(row) {
                self.is_closed[row as usize] = self.closes_matches;
                wanted -= 1;
                found(row);
            }
        }
    }

    /// Offers each open candidate to `is_match` once, until the quota is met.
    pub(crate) fn search<const D: usize>(
        &mut self,
        candidates: Candidates<'_, D>,
        mut is_match: impl FnMut(u32) -> Result<bool>,
    ) -> Result<()> {
        let mut wanted = self.quota;
        let mut test = |row: u32| {
            let is_closed = &mut self.is_closed[row as usize];
            if !*is_closed && is_match(row)? {
                *is_closed = self.closes_matches;
                wanted = wanted.saturating_sub(1);
            }
            Ok(match (wanted, *is_closed) {
                (0, _) => Step::Stop,
                (_, true) => Step::Prune,
                (_, false) => Step::Continue,
            })
        };
        let (tree, probe, margin) = match candidates {
            Candidates::Capsules(tree, probe, margin) => (tree, probe, margin),
            Candidates::Boxes(tree, query) => {
                return tree
                    .visit(&query, &mut self.pruned_boxes, &|_, _| true, &mut test)
                    .map(drop);
            }
        };
        self.searches += 1;
        let mut test_once = |row: u32| {
            if self.last_tested.len() <= row as usize {
                self.last_tested.resize(row as usize + 1, 0);
            }
            let last = std::mem::replace(&mut self.last_tested[row as usize], self.searches);
            if last == self.searches { Ok(Step::Continue) } else { test(row) }
        };
        self.pieces.clear();
        cover(&probe, margin, &mut self.pieces);
        for piece in &self.pieces {
            if !tree.visit(piece, &mut self.pruned_capsules, &mut test_once)? {
                break;
            }
        }
        Ok(())
    }
}

/// Tells when boxes have given so many false candidates that a [`CapsuleTree`] is worth building.
#[derive(Default)]
pub(crate) struct FalseCandidates {
    /// Those beyond a fair number for each probe and each match.
    excess: usize,
    pub are_too_many: bool,
}

impl FalseCandidates {
    /// Counts the work of some probes in an index of `rows` rows.
    #[inline]
    pub fn add(&mut self, rows: usize, probes: usize, candidates: usize, matches: usize) {
        const FAIR: usize = 16;
        // Indexing a row costs about as much as this many tests.
        const TESTS_FOR_EACH_ROW: usize = 8;
        self.excess = (self.excess + candidates).saturating_sub(FAIR * (probes + matches));
        self.are_too_many |= self.excess > TESTS_FOR_EACH_ROW * rows;
    }
}
