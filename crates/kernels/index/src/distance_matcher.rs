//! Finding the indexed rows that are within a distance of each probe, or nearest to it.

use std::sync::Arc;

use craton_geometry::Result;

use crate::box_tree::{BoxTree, Search, Window};
use crate::distance_index::{DistanceIndex, Tree};
use crate::metric::{NOWHERE, leading};
use crate::nearest::{NearestSearch, Neighbour, Shortlist};
use crate::pairs::{MAX_PAIRS, Pairs, Work};
use crate::probes::Places;
use crate::row_indexes::RowIndexes;
use crate::ruler::Ruler;

const MAX_CHUNK: usize = 1024;
const NEAREST_CHUNK: usize = 256;

/// One thread's means of probing a [`DistanceIndex`].
pub struct DistanceMatcher {
    index: Arc<DistanceIndex>,
    row_indexes: RowIndexes,
    search: Search,
    nearest: NearestSearch,
    /// How many probes are searched together. It shrinks while they have too many candidates.
    chunk: usize,
    work: Work,
}

impl DistanceMatcher {
    /// A matcher that may spend `memory_limit` bytes on indexes of single rows.
    pub fn new(index: Arc<DistanceIndex>, memory_limit: usize) -> Self {
        let row_indexes = RowIndexes::new(memory_limit);
        Self {
            index,
            row_indexes,
            search: Search::default(),
            nearest: NearestSearch::default(),
            chunk: MAX_CHUNK,
            work: Work::default(),
        }
    }

    /// Bytes held, apart from the shared index.
    pub fn memory_size(&self) -> usize {
        self.row_indexes.memory_size()
    }

    /// The work done since the last call.
    pub fn take_work(&mut self) -> Work {
        std::mem::take(&mut self.work)
    }

    /// Appends the pairs of some probes from `start` on that are no further apart than their
    /// radius, and returns the row to go on from. `radii` is empty if the index has them.
    pub fn find_within(
        &mut self,
        probes: &Places,
        radii: &[f64],
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        match &Arc::clone(&self.index).tree {
            Tree::Plane(tree) => self.within(tree, probes, radii, start, pairs),
            Tree::Globe(tree) => self.within(tree, probes, radii, start, pairs),
        }
    }

    /// Whether one row and one probe, found by other means, are within their radius.
    pub fn is_within(
        &mut self,
        row: u32,
        probes: &Places,
        radii: &[f64],
        probe: usize,
    ) -> Result<bool> {
        self.work += Work { candidates: 1, exact_tests: 1 };
        let radius = radius_of(&self.index, radii, row, probe);
        let mut ruler = Ruler::new(&self.index, probes, &mut self.row_indexes);
        let distance = ruler.measure_against(row, probe, radius)?;
        Ok(distance.is_finite() && distance <= radius)
    }

    fn within<const D: usize>(
        &mut self,
        tree: &BoxTree<D>,
        probes: &Places,
        radii: &[f64],
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        let index = &*self.index;
        let metric = &self.index.metric;
        let mut ruler = Ruler::new(index, probes, &mut self.row_indexes);
        let rows = start..probes.own.len().min(start + self.chunk);
        let mut windows = Vec::with_capacity(rows.len());
        let mut are_points = Vec::with_capacity(rows.len());
        for probe in rows {
            let (corners, is_point) = ruler.corners(probe)?;
            let radius = radii.get(probe).copied().unwrap_or(0.0);
            let is_searched = radius >= 0.0 && corners[0][0] != NOWHERE[0][0];
            let squared_reach = if is_searched { metric.reach(radius).powi(2) } else { -1.0 };
            windows.push(Window { corners: leading(corners), squared_reach });
            are_points.push(is_point && index.holds_only_points);
        }
        let limit_for = |windows: usize| if windows > 1 { MAX_PAIRS } else { usize::MAX };
        let mut limit = limit_for(windows.len());
        while !tree.search(&mut windows, limit, &mut self.search) {
            windows.truncate(windows.len().div_ceil(8));
            limit = limit_for(windows.len());
        }
        let candidates = &*self.search.found();
        self.chunk = if candidates.len() < MAX_PAIRS / 4 {
            MAX_CHUNK.min(2 * self.chunk)
        } else {
            windows.len()
        };

        for found in candidates {
            let probe = start + found.window as usize;
            let radius = radius_of(index, radii, found.row, probe);
            // Between points the gap is the very distance in the plane, and bounds it on the globe.
            let is_within = match are_points[found.window as usize] {
                true if metric.most_for_points(found.squared_gap.sqrt()) <= radius => true,
                true if metric.is_planar() => false,
                _ => ruler.measure_against(found.row, probe, radius)? <= radius,
            };
            if is_within {
                pairs.push(found.row, probe);
            }
        }
        self.work += Work { candidates: candidates.len(), exact_tests: ruler.measured };
        Ok(start + windows.len())
    }

    /// Passes the `k` nearest rows of each of `rows` that has any to `found`. If `ranked`, they are nearest
    /// first and have their distances; otherwise only the choice of rows is sure to be right.
    pub fn find_nearest(
        &mut self,
        probes: &Places,
        rows: &[usize],
        k: usize,
        ranked: bool,
        mut found: impl FnMut(usize, &[Neighbour]),
    ) -> Result<()> {
        let mut ruler = Ruler::new(&self.index, probes, &mut self.row_indexes);
        let mut shortlist = Shortlist::new(&self.index, k, ranked);
        for chunk in rows.chunks(NEAREST_CHUNK) {
            let ruler = &mut ruler;
            let nearest = &mut self.nearest;
            match &self.index.tree {
                Tree::Plane(tree) => nearest.find(tree, chunk, ruler, &mut shortlist, &mut found),
                Tree::Globe(tree) => nearest.find(tree, chunk, ruler, &mut shortlist, &mut found),
            }?;
        }
        self.work += Work { candidates: shortlist.offered, exact_tests: ruler.measured };
        Ok(())
    }
}

#[inline]
fn radius_of(index: &DistanceIndex, radii: &[f64], row: u32, probe: usize) -> f64 {
    index.radii.as_ref().map_or_else(|| radii[probe], |radii| radii[row as usize])
}
