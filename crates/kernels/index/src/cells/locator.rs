//! Locating points in a cell index, a chunk at a time and level by level.

use std::sync::Arc;

use craton_geometry::{Location, Predicate, Xy};

use super::base::Cells;
use super::code::Code;
use super::frame::{cell_point, corner};
use super::piece::Leaf;
use super::refine::Tables;
use super::scan::{Hit, Inputs, Scan};
use super::top::{self, CHUNK, Chunk, Mask, for_each_point};
use crate::pairs::{MAX_PAIRS, MatchCounts};
use crate::prefetch::prefetch;

/// Points of a chunk, each with the number of a slot, grid, leaf or row.
struct Queue {
    items: [(u32, u32); CHUNK],
    len: usize,
}

impl Queue {
    fn new() -> Box<Self> {
        Box::new(Self { items: [(0, 0); CHUNK], len: 0 })
    }

    fn take(&mut self) -> &[(u32, u32)] {
        &self.items[..std::mem::take(&mut self.len)]
    }

    /// Adds a point, without branching on whether to. There must be room for it either way.
    #[inline(always)]
    fn push_if(&mut self, is_wanted: bool, point: u32, index: usize) {
        self.items[self.len % CHUNK] = (point, index as u32);
        self.len += usize::from(is_wanted);
    }
}

/// The points of a chunk, by the step that each needs next. A point is in at most one queue.
struct Queues {
    in_grids: Box<Queue>,
    in_leaves: Box<Queue>,
    inside: Box<Queue>,
}

impl Queues {
    #[inline(always)]
    fn route(&mut self, point: u32, code: Code) {
        self.in_grids.push_if(code.is_grid(), point, code.index());
        self.in_leaves.push_if(code.is_leaf(), point, code.index());
        self.inside.push_if(code.is_inside(), point, code.index());
    }
}

/// Probes a [`Cells`] for one thread, and refines its own copy of the grids where its points fall.
pub(crate) struct Locator {
    tables: Tables,
    chunk: Box<Chunk>,
    queues: Queues,
    slots: Vec<(u32, u32)>,
    to_scan: Vec<(u32, Leaf)>,
    scan: Scan,
    hits: Vec<Hit>,
    points_seen: usize,
    points_expected: usize,
    /// How many points it may take at once without making too many pairs.
    max_points: usize,
    has_subdivided_base: bool,
}

fn max_points(base: &Cells) -> usize {
    (MAX_PAIRS / base.max_depth()).clamp(1, CHUNK)
}

impl Locator {
    /// `points_expected` and `memory_limit` steer refinement. They never change an answer.
    pub fn new(base: Arc<Cells>, points_expected: usize, memory_limit: usize) -> Self {
        Self {
            max_points: max_points(&base),
            has_subdivided_base: false,
            tables: Tables::new(base, memory_limit),
            chunk: Chunk::new(),
            queues: Queues {
                in_grids: Queue::new(),
                in_leaves: Queue::new(),
                inside: Queue::new(),
            },
            slots: Vec::new(),
            to_scan: Vec::new(),
            scan: Scan::new(),
            hits: Vec::new(),
            points_seen: 0,
            points_expected,
        }
    }

    /// Bytes held, apart from the shared base.
    pub fn memory_size(&self) -> usize {
        self.tables.memory_size()
    }

    /// How many points to locate next, so as not to make too many pairs.
    ///
    /// If crowded leaves are holding it back, it first changes to a base in which they are subdivided.
    pub fn prepare_chunk(&mut self) -> usize {
        let has_small_chunks =
            self.max_points < CHUNK / 16 && self.points_seen.max(self.points_expected) > CHUNK;
        if !self.has_subdivided_base && (has_small_chunks || self.tables.has_stuck_crowd) {
            let base = self.tables.base.subdivided();
            self.max_points = max_points(&base);
            self.tables = Tables::new(base, self.tables.memory_limit);
            self.has_subdivided_base = true;
        }
        self.max_points
    }

    /// Whether `point` is so far from every edge that the arcs they stand for give the same answer.
    #[inline]
    pub fn is_clear_of_edges(&self, point: Xy) -> bool {
        !self.tables.is_near_edge(point)
    }

    /// Finds the rows for which `predicate(row, point)` holds, for at most [`CHUNK`] points.
    /// A point with a NaN is outside everything.
    pub fn locate(&mut self, x: &[f64], y: &[f64], predicate: Predicate) -> Located<'_> {
        top::look_up(
            self.tables.base.frame,
            self.tables.top,
            &self.tables.codes,
            x,
            y,
            &mut self.chunk,
        );
        for_each_point(&self.chunk.unsettled, |point| {
            self.queues.route(point, self.chunk.codes[point as usize % CHUNK])
        });
        while self.queues.in_grids.len + self.queues.in_leaves.len > 0 {
            while self.queues.in_grids.len > 0 {
                self.descend();
            }
            self.visit_leaves();
        }
        self.points_seen += x.len();

        let accepts = [Location::Exterior, Location::Boundary, Location::Interior]
            .map(|at| predicate.holds_at(at));
        self.hits.clear();
        let mut inputs = Inputs { wkb: &self.tables.base.wkb, x, y, accepts, hits: &mut self.hits };
        for (point, leaf) in self.to_scan.drain(..) {
            let units = self.chunk.units(point);
            let cell_point = cell_point(units, corner(units, leaf.shift), leaf.shift);
            self.scan.add(self.tables.pieces_of(&leaf), point, cell_point, &mut inputs);
        }
        self.scan.flush(&mut inputs);

        let inside = self.queues.inside.take();
        let (at_top, inside) = if accepts[Location::Interior as usize] {
            (self.chunk.inside, inside)
        } else {
            Default::default()
        };
        let exact_tests = std::mem::take(&mut self.scan.exact_tests);
        Located { at_top, codes: &self.chunk.codes, inside, scanned: &self.hits, exact_tests }
    }

    /// Takes the points that are in grids one level down.
    fn descend(&mut self) {
        let Tables { grids, codes, .. } = &self.tables;
        self.slots.clear();
        self.slots.extend(self.queues.in_grids.take().iter().map(|&(point, grid)| {
            let slot = grids[grid as usize].slot(self.chunk.units(point));
            prefetch(codes.get(slot as usize));
            (point, slot)
        }));
        self.slots.iter().for_each(|&(point, slot)| self.queues.route(point, codes[slot as usize]));
    }

    /// Counts the hits on leaves. A point goes on to the scan, or to its leaf's new grid.
    fn visit_leaves(&mut self) {
        let points = self.queues.in_leaves.take();
        points.iter().for_each(|(_, leaf)| prefetch(self.tables.leaves.get(*leaf as usize)));
        for &(point, index) in points {
            let leaf = &mut self.tables.leaves[index as usize];
            leaf.hits = leaf.hits.saturating_add(1);
            if leaf.review_bit != 0 && u64::from(leaf.hits) >> leaf.review_bit != 0 {
                let seen = self.points_seen + point as usize + 1;
                let to_come = self.points_expected.saturating_sub(seen).max(seen);
                self.tables.review(
                    index as usize,
                    self.chunk.units(point),
                    to_come as f64 / seen as f64,
                );
            }
            let leaf = self.tables.leaves[index as usize];
            if leaf.review_bit == 0 {
                self.queues.in_grids.push_if(true, point, leaf.first_piece as usize);
            } else {
                let pieces = self.tables.pieces_of(&leaf);
                prefetch(pieces.first());
                prefetch(pieces.last());
                self.to_scan.push((point, leaf));
            }
        }
    }
}

/// The pairs of one chunk, as they were found: at the top grid, in finer ones, and by scanning.
pub(crate) struct Located<'a> {
    at_top: Mask,
    codes: &'a [Code; CHUNK],
    inside: &'a [(u32, u32)],
    scanned: &'a [Hit],
    exact_tests: usize,
}

impl Located<'_> {
    /// Each pair counts as a candidate, and so does each stretch of ring that had to be read.
    pub fn work(&self) -> MatchCounts {
        let at_top: u32 = self.at_top.iter().map(|word| word.count_ones()).sum();
        let pairs = at_top as usize + self.inside.len() + self.scanned.len();
        MatchCounts { candidates: pairs + self.exact_tests, exact_tests: self.exact_tests }
    }

    /// Appends each pair's row and point. The chunk's points are numbered from `first`.
    pub fn append_to(&self, rows: &mut Vec<u32>, points: &mut Vec<u32>, first: u32) {
        for_each_point(&self.at_top, |point| {
            rows.push(self.codes[point as usize % CHUNK].index() as u32);
            points.push(first + point);
        });
        rows.extend(
            self.inside.iter().map(|(_, row)| row).chain(self.scanned.iter().map(|hit| &hit.row)),
        );
        points.extend(self.below_top().map(|point| first + point));
    }

    /// Sets the bit of each point that has a pair, counting from bit `first`.
    pub fn mark(&self, words: &mut [u64], first: usize) {
        let mut mask = self.at_top;
        self.below_top().for_each(|point| mask[point as usize % CHUNK / 64] |= 1 << (point % 64));
        let mut carry = 0;
        for (word, bits) in words[first / 64..].iter_mut().zip(mask.into_iter().chain([0])) {
            let shifted = u128::from(bits) << (first % 64);
            *word |= shifted as u64 | std::mem::replace(&mut carry, (shifted >> 64) as u64);
        }
    }

    fn below_top(&self) -> impl Iterator<Item = u32> {
        self.inside.iter().map(|(point, _)| *point).chain(self.scanned.iter().map(|hit| hit.point))
    }
}
