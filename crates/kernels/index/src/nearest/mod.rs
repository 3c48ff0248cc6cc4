//! Exact k-nearest-neighbour search.
//!
//! A batch of points is searched at once, for all the rows whose boxes could be near enough. That
//! finds too many where boxes say little, as those of long lines do. In that case, and for probes
//! that are not points, each probe makes a branch-and-bound search, in which every measured
//! distance tightens the bound.

mod shortlist;

use craton_geometry::Result;
use multiversion::multiversion;
pub use shortlist::Neighbour;
pub(crate) use shortlist::Shortlist;

use crate::metric::{EMPTY_ENVELOPE, leading};
use crate::pair_distance::PairDistance;
use crate::rtree::{Envelope, Hit, PackedRTree, QueryBox, SearchBuffers};

/// Points are searched together for up to this many neighbours.
const MAX_K_TOGETHER: usize = 512;

/// The rows that may be among one probe's nearest.
enum Candidates<'a, const D: usize> {
    /// Every candidate is listed, with the nearest boxes roughly first.
    Listed(&'a [Hit]),
    /// The candidates are found by walking a tree outwards from a box.
    Walk(&'a PackedRTree<D>, Envelope<D>),
}

impl<const D: usize> Candidates<'_, D> {
    /// As [`PackedRTree::nearest`].
    #[inline(always)]
    fn offer_to(self, mut visit: impl FnMut(u32, f64) -> f64) {
        match self {
            Self::Walk(tree, envelope) => tree.nearest(&envelope, visit),
            Self::Listed(listed) => {
                let mut limit = f64::INFINITY;
                for found in listed {
                    if found.squared_gap <= limit {
                        limit = visit(found.row, found.squared_gap);
                    }
                }
            }
        }
    }
}

/// One thread's buffers, and its exponential back-off from batched searches that find too many
/// rows.
#[derive(Default)]
pub(crate) struct NearestSearch {
    search: SearchBuffers,
    /// The number of successive chunks whose batched search failed, and the number to skip before
    /// the next try.
    failures: u32,
    pause: u32,
}

impl NearestSearch {
    /// Passes the nearest rows of each of `probes` to `found`.
    pub fn find<const D: usize>(
        &mut self,
        tree: &PackedRTree<D>,
        probes: &[usize],
        pair_distance: &mut PairDistance<'_>,
        shortlist: &mut Shortlist<'_>,
        found: &mut impl FnMut(usize, &[Neighbour]),
    ) -> Result<()> {
        let mut queries = Vec::with_capacity(probes.len());
        for &probe in probes {
            let (envelope, is_point) = pair_distance.envelope(probe)?;
            let squared_radius = if is_point { f64::INFINITY } else { -1.0 };
            queries.push(QueryBox { envelope: leading(envelope), squared_radius });
        }
        let is_listed = self.search_together(tree, &mut queries, shortlist);
        let mut rest = if is_listed { self.search.hits() } else { &mut [] };
        for ((slot, &probe), query) in (0..).zip(probes).zip(queries) {
            let point = (query.squared_radius >= 0.0).then_some(query.envelope[0]);
            let candidates = if shortlist.k == 0 || query.envelope[0][0] == EMPTY_ENVELOPE[0][0] {
                continue;
            } else if is_listed && point.is_some() {
                let count = rest.iter().take_while(|found| found.query == slot).count();
                let own;
                (own, rest) = rest.split_at_mut(count);
                sort_nearest(own, shortlist.k);
                Candidates::Listed(own)
            } else {
                Candidates::Walk(tree, query.envelope)
            };
            found(probe, shortlist.fill(candidates, pair_distance, probe, point)?);
        }
        Ok(())
    }

    fn search_together<const D: usize>(
        &mut self,
        tree: &PackedRTree<D>,
        queries: &mut [QueryBox<D>],
        Shortlist { index, k, .. }: &Shortlist<'_>,
    ) -> bool {
        if self.pause > 0 || *k > MAX_K_TOGETHER {
            self.pause = self.pause.saturating_sub(1);
            return false;
        }
        let widen = |squared_span| index.metric.squared_search_radius_beyond(squared_span);
        let limit = queries.len() * (64 + 8 * k);
        let is_whole = tree.search_nearest(queries, (*k, &widen), limit, &mut self.search);
        self.failures = if is_whole { 0 } else { (self.failures + 1).min(6) };
        self.pause = (1 << self.failures) - 1;
        is_whole
    }
}

/// Puts at least the `k` nearest boxes first, and roughly in order.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn sort_nearest(listed: &mut [Hit], k: usize) {
    let gap = |found: &Hit| found.squared_gap.to_bits();
    match listed.len() {
        0..=16 => sort_by_counting::<16>(listed),
        17..=32 => sort_by_counting::<32>(listed),
        _ if k < 16 => sort_by_counting::<16>(listed.select_nth_unstable_by_key(16, gap).0),
        33..=64 => sort_by_counting::<64>(listed),
        _ if k < 32 => sort_by_counting::<32>(listed.select_nth_unstable_by_key(32, gap).0),
        _ => listed.sort_unstable_by_key(gap),
    }
}

/// Counts the items that precede each, which takes no branch. The gaps are rounded.
#[inline(always)]
fn sort_by_counting<const N: usize>(listed: &mut [Hit]) {
    let mut keys = [i32::MAX; N];
    let mut items = [Hit::default(); N];
    for (slot, ((key, item), found)) in (0..).zip(keys.iter_mut().zip(&mut items).zip(&*listed)) {
        *key = (found.squared_gap as f32).to_bits().cast_signed() & -(N as i32) | slot;
        *item = *found;
    }
    let mut ranks = [0_u32; N];
    for other in &keys[..listed.len().min(N)] {
        for (rank, key) in ranks.iter_mut().zip(&keys) {
            *rank += u32::from(other < key);
        }
    }
    for slot in 0..listed.len().min(N) {
        listed[ranks[slot] as usize] = items[slot];
    }
}
