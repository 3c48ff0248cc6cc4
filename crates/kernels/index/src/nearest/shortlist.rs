//! Choosing the k nearest rows of one probe among its candidates.

use craton_geometry::{Result, Xy};

use super::Candidates;
use crate::distance_index::DistanceIndex;
use crate::metric::Metric;
use crate::pair_distance::PairDistance;
use crate::rtree::Hit;

/// A row near a probe.
#[derive(Debug, Clone, Copy)]
pub struct Neighbour {
    /// The indexed row.
    pub row: u32,
    /// How far it is, if the search was ranked.
    pub distance: f64,
}

/// The nearest rows seen so far. It is reused from one probe to the next.
pub(crate) struct Shortlist<'a> {
    pub index: &'a DistanceIndex,
    pub k: usize,
    ranked: bool,
    /// Nearest first, while `k` is small.
    best: Vec<Neighbour>,
    /// On the globe, the points offered, with the squares of their chords.
    near: Vec<(u32, f64)>,
    pub offered: usize,
}

/// Up to this `k`, rows are kept by insertion sort. Above it, they are gathered and then cut down
/// in bulk.
const SORTED_LIMIT: usize = 64;

impl<'a> Shortlist<'a> {
    pub fn new(index: &'a DistanceIndex, k: usize, ranked: bool) -> Self {
        Self { index, k, ranked, best: Vec::new(), near: Vec::new(), offered: 0 }
    }

    /// The nearest rows of `probe`, which is at `point` if it is one.
    #[inline]
    pub(super) fn fill<const D: usize>(
        &mut self,
        candidates: Candidates<'_, D>,
        pair_distance: &mut PairDistance<'_>,
        probe: usize,
        point: Option<[f64; D]>,
    ) -> Result<&[Neighbour]> {
        self.best.clear();
        let metric = &self.index.metric;
        let mut limit = f64::INFINITY;
        if let (Candidates::Listed(listed), Some(point), Metric::Planar) =
            (&candidates, point, metric)
            && (!self.ranked || self.gaps_rank(listed))
            && self.boxes_settle(listed, [point[0], point[1]])
        {
            self.offered += listed.len();
            let chosen = listed.iter().take(self.k);
            self.best.extend(
                chosen
                    .map(|found| Neighbour { row: found.row, distance: found.squared_gap.sqrt() }),
            );
            return Ok(&self.best);
        }
        if !(point.is_some() && self.index.holds_only_points) {
            let mut outcome = Ok(());
            candidates.offer_to(|row, _| {
                match pair_distance.measure(row, probe) {
                    Ok(distance) => {
                        limit = self
                            .offer(row, distance)
                            .map_or(limit, |kth| metric.search_radius(kth).powi(2))
                    }
                    Err(error) => (outcome, limit) = (Err(error), 0.0),
                }
                limit
            });
            outcome?;
        } else if metric.is_planar() {
            candidates.offer_to(|row, squared_gap| {
                limit = self
                    .offer(row, squared_gap.sqrt())
                    .map_or(limit, |kth| metric.search_radius(kth).powi(2));
                limit
            });
        } else {
            // Chords are cheap, and nearly in the order of distances. Only close calls are measured.
            let mut near = std::mem::take(&mut self.near);
            candidates.offer_to(|row, squared_gap| {
                let squared_radius =
                    |kth| metric.search_radius(metric.max_point_distance(kth)).powi(2);
                limit = self.offer(row, squared_gap.sqrt()).map_or(limit, squared_radius);
                near.push((row, squared_gap));
                limit
            });
            near.retain(|(_, squared_gap)| *squared_gap <= limit);
            if self.ranked || near.len() > self.k {
                self.best.clear();
                for &(row, _) in &near {
                    self.offer(row, pair_distance.measure(row, probe)?);
                }
            }
            near.clear();
            self.near = near;
        }
        if self.k > SORTED_LIMIT {
            self.cut();
        }
        Ok(&self.best)
    }

    /// Whether the gaps of the first `k` are their distances, in order and with no near ties.
    #[inline]
    fn gaps_rank(&self, listed: &[Hit]) -> bool {
        let precedes = |pair: &[Hit]| {
            Metric::Planar.squared_search_radius_beyond(pair[0].squared_gap) < pair[1].squared_gap
        };
        self.index.holds_only_points
            && listed[..self.k.min(listed.len())]
                .windows(2)
                .fold(true, |all, pair| all & precedes(pair))
    }

    /// Whether, in the plane, each of the first `k` is wholly nearer than any part of the others.
    #[inline]
    fn boxes_settle(&self, listed: &[Hit], point: Xy) -> bool {
        let Some((first, others)) = listed.split_at_checked(self.k) else { return true };
        let span = |found: &Hit| {
            if self.index.holds_only_points {
                found.squared_gap
            } else {
                self.index.rows.boxes[found.row as usize].squared_span(point)
            }
        };
        let furthest = first.iter().map(span).fold(0.0, f64::max);
        let limit = Metric::Planar.squared_search_radius_beyond(furthest);
        others.iter().fold(true, |all, other| all & (other.squared_gap > limit))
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
        let mut slot = self.best.len() - 1;
        while slot > 0 && precedes(self.index, &new, &self.best[slot - 1]) {
            self.best[slot] = self.best[slot - 1];
            slot -= 1;
        }
        self.best[slot] = new;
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
