//! The DE-9IM matrix of two geometries that are each the union of their parts, however those overlap.
//!
//! GEOS 3.15 gets this wrong for some geometry collections: it finds that a polygon reaches outside a
//! collection of that polygon and a point. Here every edge is cut where any other meets it, in exact
//! arithmetic. Each stretch between two cuts, the face on each side of it, and each cut, lies wholly in
//! the interior, the boundary or the exterior of each geometry, and so raises one cell of the matrix.
//!
//! As in GEOS, a polygon's location outranks a line's, and a line's a point's. The boundary of the
//! lines is where an odd number of them end.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::junction::Junction;
use super::{IndexedEdges, ray_from};
use crate::orientation::side;
use crate::segment::{self, Segment, SegmentContact};
use crate::{Bounds, Geometry, Location, Xy};

/// The rows and the columns of the matrix.
const INTERIOR: usize = 0;
const BOUNDARY: usize = 1;
const EXTERIOR: usize = 2;

/// The left and the right of an edge, as [`side`] gives them.
const SIDES: [Ordering; 2] = [Greater, Less];

/// The kind of part that one geometry has on a stretch between two cuts. At a junction, it is the
/// greatest over the stretches that meet there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Cover {
    #[default]
    Nothing,
    LineOrPoint,
    Area,
    EdgeOfArea,
}

impl Cover {
    fn location(self) -> usize {
        match self {
            Self::Nothing => EXTERIOR,
            Self::LineOrPoint | Self::Area => INTERIOR,
            Self::EdgeOfArea => BOUNDARY,
        }
    }
}

impl IndexedEdges<'_> {
    /// The DE-9IM matrix of the two, row by row. Ordinates must be within [`crate::limit::coordinates`].
    pub fn relate(self, other: Self) -> String {
        let geometries = [self, other];
        let boxes = geometries.map(|geometry| *geometry.bounds(geometry.root()));
        let mut relating = MatrixBuilder {
            geometries,
            line_boundaries: geometries.map(|indexed_edges| odd_ends(indexed_edges.geometry)),
            junctions: BTreeMap::new(),
            matrix: Default::default(),
        };
        relating.raise([EXTERIOR; 2], 2);
        for (index, geometry) in geometries.into_iter().enumerate() {
            let window = &boxes[1 - index];
            geometry.for_each_edge(window, |edge, _| relating.add(index, edge));
            // The other edges lie outside the other geometry, and the first few say all that they can.
            let _ = geometry.visit_edges(&boxes[index], |edge, polygon| {
                let is_far = !Bounds::of_segment(edge).intersects(window);
                if is_far && relating.may_learn_outside(index, edge, polygon != 0) {
                    relating.add(index, edge);
                }
                let is_done = relating.outside(index) == [Some(2), Some(1)];
                if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
        }
        relating.finish()
    }

    /// Visits the edges whose boxes meet `window`, each with its polygon's number, or 0 if it has none.
    fn visit_edges(
        self,
        window: &Bounds,
        mut visit: impl FnMut(Segment, u32) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.visit_runs(self.root(), window, &mut |run| {
            let edges = (0..self.edge_count(run)).map(|index| self.edge(run, index).ends);
            let mut edges = edges.filter(|edge| Bounds::of_segment(*edge).intersects(window));
            edges.try_for_each(|edge| visit(edge, self.edge_index.runs[run].polygon))
        })
    }

    fn for_each_edge(self, window: &Bounds, mut visit: impl FnMut(Segment, u32)) {
        let _ = self.visit_edges(window, |edge, polygon| {
            visit(edge, polygon);
            ControlFlow::Continue(())
        });
    }

    /// The polygons that lie just left, and just right, of where an edge sets out from its lesser end.
    ///
    /// A ray is cast from that end, moved a little along the edge and far less to the side. Those two
    /// steps settle the ties.
    fn polygons_beside(self, [start, end]: Segment) -> [BTreeSet<u32>; 2] {
        let mut polygons = [BTreeSet::new(), BTreeSet::new()];
        let rise = end[1].partial_cmp(&start[1]).unwrap_or(Equal);
        self.for_each_edge(&ray_from(start), |[from, to], polygon| {
            if polygon == 0 {
                return;
            }
            for (beside, polygons) in SIDES.into_iter().zip(&mut polygons) {
                let is_above =
                    |at: Xy| at[1] > start[1] || (at[1] == start[1] && rise.then(beside).is_lt());
                if is_above(from) == is_above(to) {
                    continue;
                }
                let [low, high] = if is_above(to) { [from, to] } else { [to, from] };
                let if_along = if low < high { beside } else { beside.reverse() };
                if side(low, high, start).then_with(|| side(low, high, end)).then(if_along).is_gt()
                {
                    toggle(polygons, polygon);
                }
            }
        });
        polygons
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T) {
    if !set.remove(&item) {
        set.insert(item);
    }
}

/// Where an odd number of a geometry's lines end.
fn odd_ends(geometry: Geometry<'_>) -> BTreeSet<Junction> {
    let mut ends = BTreeSet::new();
    geometry.for_each_part(&mut |part| {
        if let Some(line) = part.as_line().filter(|line| !line.is_empty()) {
            toggle(&mut ends, Junction::at(line.xy(0)));
            toggle(&mut ends, Junction::at(line.xy(line.len() - 1)));
        }
    });
    ends
}

/// What one geometry has along one edge of either, as that is followed from its lesser end.
struct EdgeSweep {
    polygons_beside: [BTreeSet<u32>; 2],
    /// Where the left or the right passes into or out of a polygon, last first.
    changes: Vec<(Junction, usize, u32)>,
    /// The ends of the edges that run along it, and whether each is a polygon's.
    overlaps: Vec<([Junction; 2], bool)>,
}

impl EdgeSweep {
    /// Adds each point where `geometry` meets the edge to `cuts`.
    fn new(
        geometry: IndexedEdges<'_>,
        edge @ [start, end]: Segment,
        cuts: &mut Vec<Junction>,
    ) -> Self {
        let mut changes: Vec<(Junction, usize, u32)> = Vec::new();
        let mut overlaps = Vec::new();
        let is_between = |at: &Xy| start < *at && *at < end;
        geometry.for_each_edge(&Bounds::of_segment(edge), |other, polygon| {
            let sides = other.map(|at| side(start, end, at));
            if sides == [Equal; 2] {
                cuts.extend(other.into_iter().filter(is_between).map(Junction::at));
                let [from, to] = other.map(Junction::at);
                overlaps.push(([from.min(to), from.max(to)], polygon != 0));
                return;
            }
            let cut = match sides.iter().position(|side| side.is_eq()) {
                Some(touching) => Some(other[touching]).filter(is_between).map(Junction::at),
                None => (segment::meeting(edge, other) == Some(SegmentContact::Cross))
                    .then(|| Junction::between(edge, other)),
            };
            let Some(cut) = cut else { return };
            cuts.push(cut);
            let crossed = (0..2).filter(|index| polygon != 0 && sides.contains(&SIDES[*index]));
            changes.extend(crossed.map(|index| (cut, index, polygon)));
        });
        changes.sort_unstable_by_key(|change| Reverse(*change));
        Self { polygons_beside: geometry.polygons_beside(edge), changes, overlaps }
    }

    /// What covers the stretch that starts at `cut`, and whether its two sides are in polygons.
    fn move_to(&mut self, cut: &Junction) -> (Cover, [bool; 2]) {
        while let Some((_, index, polygon)) = self.changes.pop_if(|change| change.0 <= *cut) {
            toggle(&mut self.polygons_beside[index], polygon);
        }
        let beside = self.polygons_beside.each_ref().map(|polygons| !polygons.is_empty());
        let here = self.overlaps.iter().filter(|([from, to], _)| from <= cut && cut < to);
        let cover = match (beside, here.map(|(_, is_of_polygon)| *is_of_polygon).max()) {
            ([true, true], _) => Cover::Area,
            ([false, false], None) => Cover::Nothing,
            ([false, false], Some(false)) => Cover::LineOrPoint,
            _ => Cover::EdgeOfArea,
        };
        (cover, beside)
    }
}

/// The matrix so far. A geometry is known by its index, 0 or 1.
struct MatrixBuilder<'a> {
    geometries: [IndexedEdges<'a>; 2],
    line_boundaries: [BTreeSet<Junction>; 2],
    junctions: BTreeMap<Junction, [Cover; 2]>,
    matrix: [[Option<u8>; 3]; 3],
}

impl MatrixBuilder<'_> {
    fn raise(&mut self, [row, column]: [usize; 2], dimension: u8) {
        self.matrix[row][column] = self.matrix[row][column].max(Some(dimension));
    }

    /// The dimensions of a geometry's interior and of its boundary outside the other.
    fn outside(&self, index: usize) -> [Option<u8>; 2] {
        let cell = |own: usize| {
            if index == 0 { self.matrix[own][EXTERIOR] } else { self.matrix[EXTERIOR][own] }
        };
        [INTERIOR, BOUNDARY].map(cell)
    }

    fn may_learn_outside(&self, index: usize, edge: Segment, is_of_polygon: bool) -> bool {
        let [interior, boundary] = self.outside(index);
        let is_boundary = |end: &Xy| self.line_boundaries[index].contains(&Junction::at(*end));
        is_of_polygon
            || interior < Some(u8::from(edge[0] != edge[1]))
            || (boundary.is_none() && edge.iter().any(is_boundary))
    }

    fn cover(&mut self, junction: Junction, covers: [Cover; 2]) {
        let known = self.junctions.entry(junction).or_default();
        *known = [0, 1].map(|index| known[index].max(covers[index]));
    }

    /// Takes in an edge of the geometry at `index`, or a point as an edge of no length.
    fn add(&mut self, index: usize, [from, to]: Segment) {
        if from == to {
            // On a ring, the edges that pass through it say more.
            let covers = [0, 1].map(|of| match self.geometries[of].locate(from) {
                Location::Interior => Cover::Area,
                Location::Exterior if of != index => Cover::Nothing,
                _ => Cover::LineOrPoint,
            });
            return self.cover(Junction::at(from), covers);
        }
        let edge = if from < to { [from, to] } else { [to, from] };
        let mut cuts = Vec::from(edge.map(Junction::at));
        let mut along: [EdgeSweep; 2] =
            self.geometries.map(|geometry| EdgeSweep::new(geometry, edge, &mut cuts));
        cuts.sort_unstable();
        cuts.dedup();
        for stretch in cuts.windows(2) {
            let found = along.each_mut().map(|along| along.move_to(&stretch[0]));
            let covers = found.map(|(cover, _)| cover);
            self.raise(covers.map(Cover::location), 1);
            for side in 0..2 {
                self.raise(
                    found.map(|(_, beside)| if beside[side] { INTERIOR } else { EXTERIOR }),
                    2,
                );
            }
            stretch.iter().for_each(|junction| self.cover(*junction, covers));
        }
    }

    fn finish(mut self) -> String {
        for (junction, covers) in std::mem::take(&mut self.junctions) {
            let locations = [0, 1].map(|index| match covers[index] {
                Cover::LineOrPoint if self.line_boundaries[index].contains(&junction) => BOUNDARY,
                cover => cover.location(),
            });
            self.raise(locations, 0);
        }
        let symbol = |cell: &Option<u8>| cell.map_or('F', |dimension| char::from(b'0' + dimension));
        self.matrix.as_flattened().iter().map(symbol).collect()
    }
}
