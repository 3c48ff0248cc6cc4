//! Semi, anti and mark joins, which need only one match for each row that they preserve.
//!
//! Listing all the pairs is the fastest way while rows have few matches, so a join starts with that.
//! Once it has found many more pairs than there are rows, it stops each probe at its first match, or
//! takes each row of the build side out of the index at its first.

use craton_functions::condition::Relation;
use craton_index::{EarlyExit, Pairs};
use craton_types::query_error;
use datafusion::common::{JoinSide, Result};

use super::build_side::BuildSide;
use super::prober::{Prober, ProbingBatch, RowPairs, Search};
use super::spec::JoinSpec;

/// How many probes are searched, and their pairs filtered, together.
const CHUNK: usize = 64;

/// Tells when a join should stop listing all its pairs.
pub(super) struct SurplusPairs {
    /// The pairs so far, beyond a fair number for each probe.
    excess: usize,
    limit: usize,
}

impl SurplusPairs {
    /// `None` for a join that needs all its pairs, or that does not search an index for them.
    pub fn new(spec: &JoinSpec, build_side: &BuildSide) -> Option<Self> {
        let can_stop = !spec.emits_pairs()
            && !matches!(spec.relation, Relation::Nearest(..))
            && build_side.by_key.is_none()
            && !build_side.index.tests_every_pair();
        can_stop.then(|| Self { excess: 0, limit: 4 * build_side.index.len() })
    }

    /// Counts the pairs that some probes have made.
    pub fn add(&mut self, probes: usize, pairs: usize) {
        // A search that stops early costs about as much as listing this many pairs.
        const FAIR: usize = 32;
        self.excess = (self.excess + pairs).saturating_sub(FAIR * probes);
    }

    pub fn are_too_many(&self) -> bool {
        self.excess > self.limit
    }
}

impl Prober {
    /// Pairs of the batch's next rows, among which is one for each preserved row that has a match
    /// and has not had one yet.
    pub(super) fn first_pairs(
        &mut self,
        probing: &mut ProbingBatch,
        exit: &mut EarlyExit,
    ) -> Result<RowPairs> {
        let start = probing.next_row;
        let mut pending: Vec<usize> =
            (start..probing.probes.own.len().min(start + CHUNK)).collect();
        if self.spec.preserved_rows(JoinSide::Left).is_some() {
            exit.closes_matches = self.spec.filter.is_none();
            let (found, done) = self.some_pairs(probing, &pending, exit)?;
            probing.next_row += done;
            let pairs = self.filter(&probing.batch, found.into())?;
            pairs.left.values().iter().for_each(|row| exit.close(*row));
            return Ok(pairs);
        }

        // The filter may reject a probe's first matches. It is then searched again, for more.
        const GROWTH: usize = 8;
        probing.next_row += pending.len();
        let mut counts = [0; CHUNK];
        let mut partners = [None; CHUNK];
        exit.quota = 1;
        while !pending.is_empty() {
            counts.fill(0);
            let mut rows = &pending[..];
            while !rows.is_empty() {
                let (found, done) = self.some_pairs(probing, rows, exit)?;
                rows = &rows[done..];
                found.probing.iter().for_each(|row| counts[*row as usize - start] += 1);
                let pairs = self.filter(&probing.batch, found.into())?;
                for (left, right) in pairs.left.values().iter().zip(pairs.right.values()) {
                    partners[*right as usize - start] = Some(*left);
                }
            }
            pending
                .retain(|row| partners[row - start].is_none() && counts[row - start] == exit.quota);
            exit.quota *= GROWTH;
        }
        let mut pairs = Pairs::default();
        for (row, partner) in (start..).zip(partners) {
            partner.into_iter().for_each(|partner| pairs.push(partner, row));
        }
        Ok(pairs.into())
    }

    /// The pairs of some leading `rows` that `exit` does not leave out, and how many rows those are.
    fn some_pairs(
        &mut self,
        probing: &ProbingBatch,
        rows: &[usize],
        exit: &mut EarlyExit,
    ) -> Result<(Pairs, usize)> {
        let mut pairs = Pairs::default();
        let done = match &mut self.search {
            Search::Topological(matcher) => {
                matcher.find_some(&probing.probes.own, rows, exit, &mut pairs)
            }
            Search::Distance(matcher) => {
                matcher.find_some(&probing.probes, &probing.radii, rows, exit, &mut pairs)
            }
        };
        Ok((pairs, done.map_err(query_error)?))
    }
}
