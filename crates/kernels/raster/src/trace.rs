//! Boundary tracing: the rings of a 4-connected set of pixels, found from its runs in one sweep
//! down the rows.
//!
//! Each end of a run is a vertical edge, which goes on for as long as the next row has the same end.
//! Between two rows, the ends that only one of them has are corners, and taken from left to right
//! they pair up into the horizontal edges.
//!
//! Where two of the pixels meet only at a corner, a ring turns so as to keep the two *other* pixels
//! there apart. Each ring then parts the polygon from one side-connected piece of the rest. It cannot
//! come to that corner twice, for a path round within the polygon and one round within that piece
//! would cross there. So rings are simple and touch only at vertices of both, as OGC and S2 demand.

use craton_geometry::interrupt;

use crate::Run;

/// The rings of some polygons, in columns and rows. With rows counted downwards, shells run clockwise.
#[derive(Default)]
pub struct Rings {
    /// Every ring's corners. The first is not repeated.
    pub corners: Vec<[u32; 2]>,
    /// Where each ring ends among the corners.
    pub ring_ends: Vec<usize>,
    /// Where each polygon ends among the rings. Its shell comes first.
    pub polygon_ends: Vec<usize>,
}

impl Rings {
    pub(crate) fn clear(&mut self) {
        self.corners.clear();
        self.ring_ends.clear();
        self.polygon_ends.clear();
    }

    /// The corners of a ring.
    #[inline]
    pub fn ring(&self, ring: usize) -> &[[u32; 2]] {
        &self.corners
            [ring.checked_sub(1).map_or(0, |before| self.ring_ends[before])..self.ring_ends[ring]]
    }

    /// The numbers of each polygon's rings.
    #[inline]
    pub fn polygons(&self) -> impl ExactSizeIterator<Item = std::ops::Range<usize>> {
        let mut start = 0;
        self.polygon_ends.iter().map(move |end| std::mem::replace(&mut start, *end)..*end)
    }
}

/// A vertical edge. One at the start of a run goes up, and one at the end goes down.
#[derive(Clone, Copy)]
struct Edge {
    x: u32,
    /// The row at which it arrives, and the edge that follows it.
    y: u32,
    next: u32,
}

const TRACED: u32 = u32::MAX;

/// The tracer. It keeps its buffers from one polygon to the next.
#[derive(Default)]
pub(crate) struct Tracer {
    edges: Vec<Edge>,
    /// The edges at the ends of the runs of the last row, and of this one.
    above: Vec<u32>,
    below: Vec<u32>,
}

impl Tracer {
    /// Links the edges of `runs`, unless they have more than `max_corners`.
    pub fn link(&mut self, runs: &[Run], max_corners: usize) -> bool {
        self.edges.clear();
        let mut above: &[Run] = &[];
        for row in runs.chunk_by(|a, b| a.y == b.y) {
            if let Some(last) = above.first().filter(|last| last.y + 1 != row[0].y) {
                self.turn(above, &[], last.y + 1);
                above = &[];
            }
            self.turn(above, row, row[0].y);
            above = row;
            if 2 * self.edges.len() > max_corners {
                return false;
            }
        }
        self.turn(above, &[], above.first().map_or(0, |last| last.y + 1));
        true
    }

    /// Pairs the corners on the line `y` between two rows.
    #[inline(always)]
    fn turn(&mut self, above: &[Run], below: &[Run], y: u32) {
        // At one x, a start comes before an end. That is the turn that keeps the other pixels apart.
        let key = |runs: &[Run], index: usize| match runs.get(index / 2) {
            Some(run) => {
                u64::from(if index.is_multiple_of(2) { run.start } else { run.end }) << 1
                    | (index % 2) as u64
            }
            None => u64::MAX,
        };
        let mut upper = 0;
        let mut lower = 0;
        let mut unpaired = None;
        self.below.clear();
        while upper + lower < 2 * (above.len() + below.len()) {
            interrupt::check();
            let upper_key = key(above, upper);
            let lower_key = key(below, lower);
            if upper_key == lower_key {
                self.below.push(self.above[upper]);
                upper += 1;
                lower += 1;
                continue;
            }
            let (edge, arrives) = if upper_key < lower_key {
                upper += 1;
                (self.above[upper - 1], upper_key & 1 == 1)
            } else {
                lower += 1;
                self.below.push(self.edges.len() as u32);
                self.edges.push(Edge { x: (lower_key >> 1) as u32, y, next: TRACED });
                (self.edges.len() as u32 - 1, lower_key & 1 == 0)
            };
            match unpaired.take() {
                None => unpaired = Some(edge),
                Some(other) => {
                    let (from, to) = if arrives { (edge, other) } else { (other, edge) };
                    let from = &mut self.edges[from as usize];
                    from.y = y;
                    from.next = to;
                }
            }
        }
        std::mem::swap(&mut self.above, &mut self.below);
    }

    /// Adds the linked edges as one polygon. Its runs must have been connected side to side.
    pub fn add_polygon(&mut self, rings: &mut Rings) {
        for first in 0..self.edges.len() {
            let mut edge = self.edges[first];
            if edge.next == TRACED {
                continue;
            }
            self.edges[first].next = TRACED;
            while edge.next != TRACED {
                let following = &mut self.edges[edge.next as usize];
                rings.corners.extend([[edge.x, edge.y], [following.x, edge.y]]);
                edge = std::mem::replace(following, Edge { next: TRACED, ..*following });
            }
            rings.ring_ends.push(rings.corners.len());
        }
        rings.polygon_ends.push(rings.ring_ends.len());
    }
}
