//! The k nearest rows of one probe.

use craton_geometry::Result;

use crate::box_tree::{BoxTree, Search};
use crate::distance_index::DistanceIndex;
use crate::metric::{Metric, NOWHERE, leading};
use crate::ruler::Ruler;

/// A row near a probe.
#[derive(Debug, Clone, Copy)]
pub struct Neighbour {
    /// The indexed row.
    pub row: u32,
    /// How far it is.
    pub distance: f64,
}

/// The nearest rows seen so far. It is reused from one probe to the next.
pub(crate) struct Shortlist<'a> {
    index: &'a DistanceIndex,
    k: usize,
    ranked: bool,
    /// Nearest first, while `k` is small.
    best: Vec<Neighbour>,
    pub offered: usize,
}

/// Up to this many, a sorted list takes each row in its place. More are cut down in bulk.
const SORTED_LIMIT: usize = 64;

impl<'a> Shortlist<'a> {
    pub fn new(index: &'a DistanceIndex, k: usize, ranked: bool) -> Self {
        Self { index, k, ranked, best: Vec::new(), offered: 0 }
    }

    /// The nearest rows of `probe`.
    #[inline]
    pub fn fill<const D: usize>(
        &mut self,
        tree: &BoxTree<D>,
        search: &mut Search,
        ruler: &mut Ruler<'_>,
        probe: usize,
    ) -> Result<&[Neighbour]> {
        self.best.clear();
        let (metric, (corners, is_point)) = (self.index.metric, ruler.corners(probe)?);
        if self.k == 0 || corners[0][0] == NOWHERE[0][0] {
            return Ok(&[]);
        }
        let corners = leading(corners);
        let mut limit = f64::INFINITY;
        if !(is_point && self.index.holds_only_points) {
            let mut outcome = Ok(());
            tree.nearest(&corners, search, |row, _| {
                match ruler.measure(row, probe) {
                    Ok(distance) => {
                        limit =
                            self.offer(row, distance).map_or(limit, |kth| metric.reach(kth).powi(2))
                    }
                    Err(error) => (outcome, limit) = (Err(error), 0.0),
                }
                limit
            });
            outcome?;
        } else if metric == Metric::Planar {
            tree.nearest(&corners, search, |row, squared_gap| {
                limit = self
                    .offer(row, squared_gap.sqrt())
                    .map_or(limit, |kth| metric.reach(kth).powi(2));
                limit
            });
        } else {
            // Chords are cheap, and nearly in the order of distances. Only close calls are measured.
            let mut near = Vec::new();
            tree.nearest(&corners, search, |row, squared_gap| {
                let reach = |kth| metric.reach(metric.most_for_points(kth)).powi(2);
                limit = self.offer(row, squared_gap.sqrt()).map_or(limit, reach);
                near.push((row, squared_gap));
                limit
            });
            near.retain(|(_, squared_gap)| *squared_gap <= limit);
            if self.ranked || near.len() > self.k {
                self.best.clear();
                for (row, _) in near {
                    self.offer(row, ruler.measure(row, probe)?);
                }
            }
        }
        if self.k > SORTED_LIMIT {
            self.cut();
        }
        Ok(&self.best)
    }

    /// Considers a row. Returns a distance that the `k`th nearest is now known not to exceed.
    #[inline(always)]
    fn offer(&mut self, row: u32, distance: f64) -> Option<f64> {
        self.offered += 1;
        let new = Neighbour { row, distance };
        self.best.push(new);
        if self.k > SORTED_LIMIT {
            return (self.best.len() >= self.k.saturating_mul(2)).then(|| self.cut());
        }
        let mut place = self.best.len() - 1;
        while place > 0 && precedes(self.index, &new, &self.best[place - 1]) {
            self.best[place] = self.best[place - 1];
            place -= 1;
        }
        self.best[place] = new;
        self.best.truncate(self.k);
        self.best.get(self.k - 1).map(|kth| kth.distance)
    }

    /// Keeps the nearest `k` in order, and returns the distance of the last.
    fn cut(&mut self) -> f64 {
        let key = |neighbour: &Neighbour| {
            (neighbour.distance.to_bits(), self.index.tie_break(neighbour.row), neighbour.row)
        };
        self.best.sort_unstable_by_key(key);
        self.best.truncate(self.k);
        self.best.last().map_or(0.0, |last| last.distance)
    }
}

#[inline(always)]
fn precedes(index: &DistanceIndex, a: &Neighbour, b: &Neighbour) -> bool {
    if a.distance != b.distance {
        return a.distance < b.distance;
    }
    (index.tie_break(a.row), a.row) < (index.tie_break(b.row), b.row)
}
