//! Finding the indexed rows that are within a distance of each probe, or nearest to it.

use std::sync::Arc;

use craton_geometry::{Bounded, Result, interrupt};

use crate::distance_index::{DistanceIndex, Tree};
use crate::early_exit::{Candidates, EarlyExit, FalseCandidates};
use crate::metric::{EMPTY_ENVELOPE, leading};
use crate::nearest::{NearestSearch, Neighbour, Shortlist};
use crate::pair_distance::PairDistance;
use crate::pairs::{MAX_PAIRS, MatchCounts, Pairs};
use crate::probes::DistanceProbes;
use crate::row_indexes::RowIndexes;
use crate::rtree::{Envelope, PackedRTree, QueryBox, SearchBuffers};

const MAX_CHUNK: usize = 1024;
const NEAREST_CHUNK: usize = 256;

/// Probes a [`DistanceIndex`] for one thread, and holds that thread's buffers and caches.
pub struct DistanceMatcher {
    index: Arc<DistanceIndex>,
    row_indexes: RowIndexes,
    search: SearchBuffers,
    false_candidates: FalseCandidates,
    /// The state of the searches that find all of a probe's pairs among the capsules.
    without_exit: Option<EarlyExit>,
    nearest: NearestSearch,
    /// How many probes are searched together. It shrinks while they have too many candidates.
    chunk: usize,
    work: MatchCounts,
}

impl DistanceMatcher {
    /// A matcher that may spend `memory_limit` bytes on indexes of single rows.
    pub fn new(index: Arc<DistanceIndex>, memory_limit: usize) -> Self {
        let row_indexes = RowIndexes::new(memory_limit);
        Self {
            index,
            row_indexes,
            search: SearchBuffers::default(),
            false_candidates: FalseCandidates::default(),
            without_exit: None,
            nearest: NearestSearch::default(),
            chunk: MAX_CHUNK,
            work: MatchCounts::default(),
        }
    }

    /// Bytes held, apart from the shared index.
    pub fn memory_size(&self) -> usize {
        self.row_indexes.memory_size()
    }

    /// The work done since the last call.
    pub fn take_counts(&mut self) -> MatchCounts {
        std::mem::take(&mut self.work)
    }

    /// Appends the pairs of some probes from `start` on that are no further apart than their
    /// radius, and returns the row to go on from. `radii` is empty if the index has them.
    pub fn find_within(
        &mut self,
        probes: &DistanceProbes,
        radii: &[f64],
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        if self.uses_capsules() {
            let rows: Vec<usize> = (start..probes.own.len().min(start + MAX_CHUNK)).collect();
            let exit = self.without_exit.take();
            let mut exit = exit.unwrap_or_else(|| EarlyExit::new(self.index.rows.len()));
            let done = self.find_some(probes, radii, &rows, &mut exit, pairs)?;
            self.without_exit = Some(exit);
            return Ok(start + done);
        }
        match &Arc::clone(&self.index).tree {
            Tree::Plane(tree) => self.within(tree, probes, radii, start, pairs),
            Tree::Space(tree) => self.within(tree, probes, radii, start, pairs),
        }
    }

    /// As [`crate::Matcher::find_some`], for the pairs that [`Self::find_within`] finds.
    pub fn find_some(
        &mut self,
        probes: &DistanceProbes,
        radii: &[f64],
        rows: &[usize],
        exit: &mut EarlyExit,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        // What is prepared for measuring lasts for one call, and must not pile up.
        let rows = &rows[..rows.len().min(MAX_CHUNK)];
        match &Arc::clone(&self.index).tree {
            Tree::Plane(tree) => self.some_within(tree, probes, radii, rows, exit, pairs),
            Tree::Space(tree) => self.some_within(tree, probes, radii, rows, exit, pairs),
        }
    }

    fn uses_capsules(&self) -> bool {
        self.false_candidates.are_too_many && self.index.allows_capsules()
    }

    fn some_within<const D: usize>(
        &mut self,
        tree: &PackedRTree<D>,
        probes: &DistanceProbes,
        radii: &[f64],
        rows: &[usize],
        exit: &mut EarlyExit,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        let uses_capsules = self.uses_capsules();
        let index = &*self.index;
        let mut pair_distance = PairDistance::new(index, probes, &mut self.row_indexes);
        let pairs_before = pairs.len();
        let mut buffer = Vec::new();
        let mut done = 0;
        for &probe in rows {
            let tested = pair_distance.measured;
            // Ending the call after many tests lets the next one change to capsules.
            if (!uses_capsules && tested > MAX_PAIRS) || pairs.len() - pairs_before > MAX_PAIRS {
                break;
            }
            done += 1;
            let radius = radii.get(probe).copied().unwrap_or(0.0);
            let query = query_of(index, pair_distance.envelope(probe)?.0, radius);
            let mut candidates = Candidates::Boxes(tree, query);
            if uses_capsules
                && query.squared_radius >= 0.0
                && let Some(shape) = probes.own.get(probe, &mut buffer)?.map(Bounded::new)
                && let Some((capsules, margin)) = index.capsules_near(&shape.bounds, radius)?
            {
                candidates = Candidates::Capsules(capsules, shape, margin);
            }
            exit.search(candidates, |row| {
                let radius = radius_of(index, radii, row, probe);
                let is_within = pair_distance.measure_against(row, probe, radius)? <= radius;
                if is_within {
                    pairs.push(row, probe);
                }
                Ok(is_within)
            })?;
        }
        let tested = pair_distance.measured;
        self.work += MatchCounts { candidates: tested, exact_tests: tested };
        self.false_candidates.add(index.rows.len(), done, tested, pairs.len() - pairs_before);
        Ok(done)
    }

    /// Whether one row and one probe, found by other means, are within their radius.
    pub fn is_within(
        &mut self,
        row: u32,
        probes: &DistanceProbes,
        radii: &[f64],
        probe: usize,
    ) -> Result<bool> {
        self.work += MatchCounts { candidates: 1, exact_tests: 1 };
        let radius = radius_of(&self.index, radii, row, probe);
        let mut pair_distance = PairDistance::new(&self.index, probes, &mut self.row_indexes);
        let distance = pair_distance.measure_against(row, probe, radius)?;
        Ok(distance.is_finite() && distance <= radius)
    }

    fn within<const D: usize>(
        &mut self,
        tree: &PackedRTree<D>,
        probes: &DistanceProbes,
        radii: &[f64],
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        let index = &*self.index;
        let metric = &self.index.metric;
        let mut pair_distance = PairDistance::new(index, probes, &mut self.row_indexes);
        let rows = start..probes.own.len().min(start + self.chunk);
        let mut queries = Vec::with_capacity(rows.len());
        let mut are_points = Vec::with_capacity(rows.len());
        for probe in rows {
            let (envelope, is_point) = pair_distance.envelope(probe)?;
            let radius = radii.get(probe).copied().unwrap_or(0.0);
            queries.push(query_of(index, envelope, radius));
            are_points.push(is_point && index.holds_only_points);
        }
        let limit_for = |queries: usize| if queries > 1 { MAX_PAIRS } else { usize::MAX };
        let mut limit = limit_for(queries.len());
        while !tree.search(&mut queries, limit, &mut self.search) {
            queries.truncate(queries.len().div_ceil(8));
            limit = limit_for(queries.len());
        }
        let candidates = &*self.search.hits();
        self.chunk = if candidates.len() < MAX_PAIRS / 4 {
            MAX_CHUNK.min(2 * self.chunk)
        } else {
            queries.len()
        };

        let pairs_before = pairs.len();
        for found in candidates {
            interrupt::check();
            let probe = start + found.query as usize;
            let radius = radius_of(index, radii, found.row, probe);
            // Between points the gap is the very distance in the plane, and bounds it on the globe.
            let is_within = match are_points[found.query as usize] {
                true if metric.max_point_distance(found.squared_gap.sqrt()) <= radius => true,
                true if metric.is_planar() => false,
                _ => pair_distance.measure_against(found.row, probe, radius)? <= radius,
            };
            if is_within {
                pairs.push(found.row, probe);
            }
        }
        self.work +=
            MatchCounts { candidates: candidates.len(), exact_tests: pair_distance.measured };
        let matches = pairs.len() - pairs_before;
        self.false_candidates.add(index.rows.len(), queries.len(), candidates.len(), matches);
        Ok(start + queries.len())
    }

    /// Passes the `k` nearest rows of each of `rows` that has any to `found`. If `ranked`, they are nearest
    /// first and have their distances; otherwise only the choice of rows is sure to be right.
    pub fn find_nearest(
        &mut self,
        probes: &DistanceProbes,
        rows: &[usize],
        k: usize,
        ranked: bool,
        mut found: impl FnMut(usize, &[Neighbour]),
    ) -> Result<()> {
        let mut pair_distance = PairDistance::new(&self.index, probes, &mut self.row_indexes);
        let mut shortlist = Shortlist::new(&self.index, k, ranked);
        for chunk in rows.chunks(NEAREST_CHUNK) {
            let pair_distance = &mut pair_distance;
            let nearest = &mut self.nearest;
            match &self.index.tree {
                Tree::Plane(tree) => {
                    nearest.find(tree, chunk, pair_distance, &mut shortlist, &mut found)
                }
                Tree::Space(tree) => {
                    nearest.find(tree, chunk, pair_distance, &mut shortlist, &mut found)
                }
            }?;
        }
        self.work +=
            MatchCounts { candidates: shortlist.offered, exact_tests: pair_distance.measured };
        Ok(())
    }
}

/// The search for the boxes within `radius` of a probe's. It finds none if the probe is empty, or if
/// the radius is negative.
#[inline]
fn query_of<const D: usize>(
    index: &DistanceIndex,
    envelope: Envelope<3>,
    radius: f64,
) -> QueryBox<D> {
    let is_searched = radius >= 0.0 && envelope[0][0] != EMPTY_ENVELOPE[0][0];
    let squared_radius =
        if is_searched { index.metric.search_radius(radius).powi(2) } else { -1.0 };
    QueryBox { envelope: leading(envelope), squared_radius }
}

#[inline]
fn radius_of(index: &DistanceIndex, radii: &[f64], row: u32, probe: usize) -> f64 {
    index.radii.as_ref().map_or_else(|| radii[probe], |radii| radii[row as usize])
}
