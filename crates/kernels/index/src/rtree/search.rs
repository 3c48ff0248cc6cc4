//! Range search of a packed R-tree for many query boxes at once, a level at a time.
//!
//! One search alone waits on memory at each level, and mispredicts a branch at each node. A pass
//! over a flat list of visits prefetches all its memory first, and hardly branches.

use craton_geometry::interrupt;
use multiversion::multiversion;

use super::bound::{Nearest, set_initial_radii};
use super::node::{FAN_OUT, Lanes, within};
use super::{Envelope, PackedRTree};

/// This many visits are made together, so that what they prefetch is still in the cache.
const BLOCK: usize = 256;
/// This many visits are tested before any of their results is written.
const RUN: usize = 32;

#[repr(align(64))]
struct AlignedLanes([Lanes; RUN]);

/// A query for all the boxes within some distance of one box.
#[derive(Debug, Clone, Copy)]
pub struct QueryBox<const D: usize> {
    /// The box.
    pub envelope: Envelope<D>,
    /// The square of the distance. With 0, boxes must meet; below 0, none is found.
    pub squared_radius: f64,
}

/// A row that a search has found.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hit {
    /// The index of the query that found it.
    pub query: u32,
    /// The row.
    pub row: u32,
    /// The square of the distance between the query's box and the row's.
    pub squared_gap: f64,
}

/// A list with spare capacity that may be written without a check. Its buffer never shrinks.
#[derive(Clone, Default)]
struct Visits {
    buffer: Vec<Hit>,
    len: usize,
}

impl Visits {
    fn with_room(&mut self, more: usize) -> &mut [Hit] {
        if self.buffer.len() < self.len + more {
            self.buffer.resize(self.len + more, Hit::default());
        }
        &mut self.buffer
    }
}

/// The buffers of a search, kept from one to the next.
#[derive(Default)]
pub struct SearchBuffers {
    /// For each level, the pairs of a query and a node that are still to be visited.
    frontiers: Vec<Visits>,
    found: Visits,
}

impl SearchBuffers {
    /// What the last search found, in the order of its queries.
    pub fn hits(&mut self) -> &mut [Hit] {
        &mut self.found.buffer[..self.found.len]
    }
}

/// What stays the same throughout one search.
struct Task<'a, const D: usize> {
    queries: &'a mut [QueryBox<D>],
    nearest: Option<Nearest<'a>>,
    limit: usize,
}

impl<const D: usize> PackedRTree<D> {
    /// Finds the rows within the radius of each query. Returns false, having found only some, if
    /// there are more than `limit`.
    pub fn search(
        &self,
        queries: &mut [QueryBox<D>],
        limit: usize,
        search: &mut SearchBuffers,
    ) -> bool {
        self.run(Task { queries, nearest: None, limit }, search)
    }

    /// As [`Self::search`] for queries that are points, but leaves out rows that cannot be among
    /// the `k` nearest. Given that `k` rows lie wholly within some distance, `widen` says how far
    /// the box of one of the nearest can be. Both distances are squared.
    pub(crate) fn search_nearest(
        &self,
        queries: &mut [QueryBox<D>],
        (k, widen): (usize, &dyn Fn(f64) -> f64),
        limit: usize,
        search: &mut SearchBuffers,
    ) -> bool {
        let nearest = Nearest::new(k, widen);
        if !self.rows.is_empty() {
            queries.chunks_mut(BLOCK).for_each(|block| set_initial_radii(self, nearest, block));
        }
        self.run(Task { queries, nearest: Some(nearest), limit }, search)
    }

    fn run(&self, mut task: Task<'_, D>, search: &mut SearchBuffers) -> bool {
        search.found.len = 0;
        search.frontiers.resize(self.levels.len(), Visits::default());
        if self.rows.is_empty() {
            return true;
        }
        let Some((roots, below)) = search.frontiers.split_last_mut() else {
            return true;
        };
        let roots = &mut roots.with_room(task.queries.len())[..task.queries.len()];
        for (query, root) in (0..).zip(&mut *roots) {
            *root = Hit { query, ..Hit::default() };
        }
        let is_whole = self.descend(roots, below, &mut task, &mut search.found);
        search.hits().iter_mut().for_each(|found| found.row = self.rows[found.row as usize]);
        is_whole
    }

    fn descend(
        &self,
        visits: &[Hit],
        below: &mut [Visits],
        task: &mut Task<'_, D>,
        found: &mut Visits,
    ) -> bool {
        interrupt::check();
        let level = below.len();
        visits.chunks(BLOCK).all(|block| match below.split_last_mut() {
            None => {
                expand(self, level, block, task, found);
                found.len <= task.limit
            }
            Some((next, rest)) => {
                next.len = 0;
                expand(self, level, block, task, next);
                self.descend(&next.buffer[..next.len], rest, task, found)
            }
        })
    }
}

/// Appends the children of each visited node that are within its query's radius.
#[multiversion(targets(
    "x86_64+avx512f+avx512vl+avx512bw+avx512dq+bmi1+bmi2+popcnt",
    "x86_64+avx2+bmi1+bmi2+popcnt"
))]
fn expand<const D: usize>(
    tree: &PackedRTree<D>,
    level: usize,
    visits: &[Hit],
    task: &mut Task<'_, D>,
    out: &mut Visits,
) {
    let nodes = &tree.levels[level][..];
    let width = tree.width(level);
    let are_points = tree.has_points_at(level);
    tree.prefetch(level, visits.iter().map(|visit| visit.row));
    if let Some(nearest) = task.nearest.filter(|nearest| level > nearest.level) {
        // A node that holds the point has seldom a better bound than the first.
        for visit in visits.iter().filter(|visit| visit.squared_gap > 0.0) {
            let query = &mut task.queries[visit.query as usize];
            nearest.tighten(tree, (level, visit.row as usize), query);
        }
    }
    let queries = &*task.queries;
    let mut count = out.len;
    let buffer = out.with_room(visits.len() * FAN_OUT);
    // Where a visit's children go depends on all earlier tests, and a processor may hold back every
    // load until it knows where earlier stores go. So a run of visits is tested before any is written.
    let mut gaps = AlignedLanes([[0.0; FAN_OUT]; RUN]);
    let mut reached = [0; RUN];
    for run in visits.chunks(RUN) {
        for ((visit, gaps), reached) in run.iter().zip(&mut gaps.0).zip(&mut reached) {
            let QueryBox { envelope, squared_radius } = &queries[visit.query as usize];
            let node = visit.row as usize;
            *gaps = nodes[node].squared_gaps(envelope, are_points);
            let present = (1 << (width - node * FAN_OUT).min(FAN_OUT)) - 1;
            #[allow(unsafe_code)]
            let lanes = multiversion::target::match_target! {
                // SAFETY: this version of the function runs only where there is AVX2.
                "x86_64+avx2" => unsafe { super::node::within_by_avx(gaps, *squared_radius) },
                _ => within(gaps, *squared_radius),
            };
            *reached = lanes & present;
        }
        for ((&Hit { query, row: node, .. }, gaps), mut lanes) in
            run.iter().zip(&gaps.0).zip(reached)
        {
            let slots = &mut buffer[count..][..FAN_OUT];
            let total = lanes.count_ones() as usize;
            let mut write = |slot: &mut Hit| {
                let lane = lanes.trailing_zeros() as usize % FAN_OUT;
                let row = node * FAN_OUT as u32 + lane as u32;
                *slot = Hit { query, row, squared_gap: gaps[lane] };
                lanes &= lanes.wrapping_sub(1);
            };
            // Slots are filled whether or not they are wanted, so that most nodes cost one easy branch.
            slots[..2].iter_mut().for_each(&mut write);
            if total > 2 {
                slots[2..].iter_mut().for_each(&mut write);
            }
            count += total;
        }
    }
    out.len = count;
}
