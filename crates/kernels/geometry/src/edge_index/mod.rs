//! An index of one geometry's edges, which answers questions about pairs of geometries exactly.
//!
//! It is a bounding volume hierarchy in the edges' own order (a natural index). Successive edges
//! lie close together, so boxes round runs of them, and round runs of those boxes, make a good
//! tree. Only parts and holes are sorted, and only if there are many. Building it is one pass over
//! the coordinates, which must be finite. The runs of a polygon stand together, with its shell's
//! first. A point counts as an edge of no length.

mod contact;
mod gap;
mod junction;
mod near;
mod order;
mod relate;
mod simple;

pub(crate) use contact::Contact;
pub(crate) use near::Edge;

use std::ops::ControlFlow;

use smallvec::SmallVec;

use self::order::{first_position, visit_in_order};
use crate::locate::Crossings;
use crate::{Bounds, Coords, Geometry, Location, Shape, Xy, interrupt};

const EDGES_PER_RUN: usize = 16;
const FAN_OUT: usize = 8;

/// Successive edges of one point, line or ring.
#[derive(Debug, Clone, Copy)]
struct Run {
    /// Where its coordinates start in the WKB.
    offset: u32,
    /// Which polygon it bounds, counting from 1. It is 0 in a point or a line.
    polygon: u32,
    /// Which point, line or ring it is of, counting from 1.
    sequence: u32,
    vertices: u8,
    is_of_hole: bool,
    starts_sequence: bool,
}

/// The index. It holds offsets into the WKB, so it is used together with its geometry, as an
/// [`IndexedEdges`].
#[derive(Debug, Default)]
pub(crate) struct EdgeIndex {
    runs: SmallVec<[Run; 2]>,
    /// The runs' boxes, then each level above them, up to a single box.
    boxes: SmallVec<[Bounds; 3]>,
    /// Where each level starts in `boxes`, and where the last ends.
    levels: SmallVec<[usize; 3]>,
    sequences: usize,
}

impl EdgeIndex {
    /// The index of `geometry`, which must not be empty.
    pub fn new(geometry: Geometry<'_>) -> Self {
        let mut edge_index = Self::default();
        edge_index.build(geometry);
        edge_index
    }

    pub fn clear(&mut self) {
        self.runs.clear();
    }

    /// The index with its geometry, which must not be empty. It is built if it is clear.
    pub fn of<'a>(&'a mut self, geometry: Geometry<'a>) -> IndexedEdges<'a> {
        if self.runs.is_empty() {
            self.build(geometry);
        }
        self.with(geometry)
    }

    /// The index with the geometry that it was built from.
    pub fn with<'a>(&'a self, geometry: Geometry<'a>) -> IndexedEdges<'a> {
        IndexedEdges { edge_index: self, geometry }
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.runs[..]) + size_of_val(&self.boxes[..])
    }

    /// Adds the runs of a point, line or ring, in WKB that has the address `start`.
    #[inline]
    fn add(&mut self, coords: Coords<'_>, start: usize, polygon: u32, is_of_hole: bool) {
        let count = coords.len();
        self.sequences += usize::from(count > 0);
        for first in (0..count.saturating_sub(1).max(count.min(1))).step_by(EDGES_PER_RUN) {
            let vertices = coords.slice(first..count.min(first + EDGES_PER_RUN + 1));
            self.boxes.push(vertices.bounds());
            self.runs.push(Run {
                offset: (vertices.bytes().as_ptr().addr() - start) as u32,
                polygon,
                sequence: self.sequences as u32,
                vertices: vertices.len() as u8,
                is_of_hole,
                starts_sequence: first == 0,
            });
        }
    }

    fn build(&mut self, geometry: Geometry<'_>) {
        self.boxes.clear();
        self.levels.clear();
        self.sequences = 0;
        let runs = geometry.bytes().len() / (16 * EDGES_PER_RUN) + 1;
        self.runs.reserve(runs);
        self.boxes.reserve(runs + runs.div_ceil(FAN_OUT - 1));
        let start = geometry.bytes().as_ptr().addr();
        let mut polygons = 0;
        let mut add_part = |part: Geometry<'_>| match part.shape() {
            Shape::Polygon(mut rings) => {
                polygons += 1;
                rings.next().into_iter().for_each(|shell| self.add(shell, start, polygons, false));
                let start_of = |hole: &Coords<'_>| hole.positions().next();
                visit_in_order(rings, start_of, |hole| self.add(hole, start, polygons, true));
            }
            _ => part.for_each_sequence(|coords| self.add(coords, start, 0, false)),
        };
        match geometry.shape() {
            Shape::Collection(members) => {
                visit_in_order(members, first_position, |member| {
                    member.for_each_part(&mut add_part)
                });
            }
            _ => add_part(geometry),
        }
        let mut level = 0..self.boxes.len();
        self.levels.extend([0, level.end]);
        while level.len() > 1 {
            for first in level.clone().step_by(FAN_OUT) {
                let children = &self.boxes[first..level.end.min(first + FAN_OUT)];
                let parent = children.iter().fold(Bounds::EMPTY, |all, child| all.union(child));
                self.boxes.push(parent);
            }
            level = level.end..self.boxes.len();
            self.levels.push(level.end);
        }
    }
}

/// A box of the tree. At level 0 it is that of a run.
#[derive(Clone, Copy)]
struct Node {
    level: usize,
    index: usize,
}

/// A geometry with the index of its edges.
#[derive(Clone, Copy)]
pub(crate) struct IndexedEdges<'a> {
    edge_index: &'a EdgeIndex,
    geometry: Geometry<'a>,
}

impl<'a> IndexedEdges<'a> {
    fn root(self) -> Node {
        Node { level: self.edge_index.levels.len() - 2, index: 0 }
    }

    #[inline]
    fn bounds(self, node: Node) -> &'a Bounds {
        &self.edge_index.boxes[self.edge_index.levels[node.level] + node.index]
    }

    fn children(self, node: Node) -> impl Iterator<Item = Node> + Clone + use<> {
        let levels = &self.edge_index.levels;
        let level = node.level - 1;
        let indices = node.index * FAN_OUT
            ..(levels[level + 1] - levels[level]).min((node.index + 1) * FAN_OUT);
        indices.map(move |index| Node { level, index })
    }

    #[inline]
    fn coords(self, run: usize) -> Coords<'a> {
        let run = self.edge_index.runs[run];
        let dimensions = self.geometry.dimensions();
        let bytes = &self.geometry.bytes()[run.offset as usize..];
        Coords::new(&bytes[..usize::from(run.vertices) * dimensions.stride()], dimensions)
    }

    /// The edge at `index` in a run.
    #[inline]
    fn edge(self, run: usize, index: usize) -> Edge {
        let coords = self.coords(run);
        let stride = self.geometry.dimensions().stride();
        let end = if coords.bytes().len() > stride { index + 1 } else { index };
        let offset = self.edge_index.runs[run].offset as usize + index * stride;
        Edge { ends: [coords.xy(index), coords.xy(end)], offset }
    }

    fn edge_count(self, run: usize) -> usize {
        usize::from(self.edge_index.runs[run].vertices).max(2) - 1
    }

    /// Visits in order the runs below `node` whose boxes meet `window`.
    fn visit_runs(
        self,
        node: Node,
        window: &Bounds,
        visit: &mut impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match node.level {
            _ if !self.bounds(node).intersects(window) => ControlFlow::Continue(()),
            0 => {
                interrupt::check();
                visit(node.index)
            }
            _ => self.children(node).try_for_each(|child| self.visit_runs(child, window, visit)),
        }
    }

    /// Locates `point` in the geometry's polygons, as [`crate::locate::in_area`] does.
    pub fn locate(self, point: Xy) -> Location {
        let mut location = Location::Exterior;
        let mut polygon = 0;
        let mut crossings = Crossings::default();
        let _ = self.visit_runs(self.root(), &ray_from(point), &mut |run| {
            let of_run = self.edge_index.runs[run].polygon;
            if of_run != polygon {
                location = location.max(std::mem::take(&mut crossings).location());
                polygon = of_run;
            }
            if polygon != 0 {
                crossings.add(self.coords(run), point);
            }
            ControlFlow::Continue(())
        });
        location.max(crossings.location())
    }
}

/// Of two nodes, whether the first is the one to open next. They are not both runs.
fn opens_first(a: Node, b: Node) -> bool {
    a.level >= b.level
}

/// The box of the ray along which a point is located.
fn ray_from(point: Xy) -> Bounds {
    Bounds { min: point, max: [f64::INFINITY, point[1]] }
}
