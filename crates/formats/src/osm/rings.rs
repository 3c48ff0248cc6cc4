//! Assembling polygons from paths that come in any order and direction.
//!
//! The area is that of the even-odd rule, so roles are not needed, and two segments that coincide
//! cancel. The rest may meet only at their ends, and must close.
//!
//! One plane sweep, after Shamos and Hoey, checks that. It also tells on which side of each segment
//! the interior lies, and which segment lies below it. Following the segments with the interior on
//! the left then gives each polygon's boundary, which is split into rings where it touches itself.
//! Coordinates are integers, so every test is exact, and the result is always valid.

use std::cmp::Ordering;
use std::ops::Range;

use craton_geometry::{Kind, WkbWriter};

const UNITS_PER_DEGREE: i64 = 10_000_000;
const NONE: u32 = u32::MAX;

/// A position in units of 1e-7 degrees. Locations sort by longitude and then by latitude.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location(pub u64);

impl Location {
    /// The location, if it is within the range of longitudes and latitudes.
    #[inline(always)]
    pub fn new(longitude: i64, latitude: i64) -> Option<Self> {
        let x = longitude.wrapping_add(180 * UNITS_PER_DEGREE) as u64;
        let y = latitude.wrapping_add(90 * UNITS_PER_DEGREE) as u64;
        let is_valid = x <= 360 * UNITS_PER_DEGREE as u64 && y <= 180 * UNITS_PER_DEGREE as u64;
        is_valid.then_some(Self(x << 32 | y))
    }

    #[inline(always)]
    fn units(self) -> [i64; 2] {
        let x = (self.0 >> 32) as i64 - 180 * UNITS_PER_DEGREE;
        let y = i64::from(self.0 as u32) - 90 * UNITS_PER_DEGREE;
        [x, y]
    }

    #[inline(always)]
    pub fn degrees(self) -> [f64; 2] {
        self.units().map(|units| units as f64 / UNITS_PER_DEGREE as f64)
    }
}

/// `Greater` if `point` is left of the line from `a` to `b`. Neither product can overflow, since
/// each is of at most 360 degrees by 180.
#[inline(always)]
fn side([a, b]: [Location; 2], point: Location) -> Ordering {
    let [[ax, ay], [bx, by], [x, y]] = [a, b, point].map(Location::units);
    ((bx - ax) * (y - ay)).cmp(&((by - ay) * (x - ax)))
}

/// Whether two segments cross at a point that is an end of neither.
fn cross(first: [Location; 2], second: [Location; 2]) -> bool {
    let separates = |line, [a, b]: [Location; 2]| side(line, a) as i8 * (side(line, b) as i8) < 0;
    separates(first, second) && separates(second, first)
}

/// What the sweep finds for a segment, which is directed so that the interior is on its left.
#[derive(Clone, Copy)]
struct Edge {
    /// Whether the interior is above it, so that it runs from its lesser end to its greater.
    is_forward: bool,
    /// The index of the vertex that it leaves.
    from: u32,
    /// The edge that follows it round the same polygon.
    next: u32,
    /// The edge just below its lesser end.
    below: u32,
    polygon: u32,
}

struct Ring {
    polygon: u32,
    is_hole: bool,
    /// Its vertices in `ring_vertices`, without the first again at the end.
    vertices: Range<usize>,
}

/// Assembles one area after another, and reuses its buffers.
#[derive(Default)]
pub(super) struct Assembler {
    /// Each has its lesser end first. After the sweep, they are in the order in which it met them.
    segments: Vec<[Location; 2]>,
    edges: Vec<Edge>,
    vertices: Vec<Location>,
    /// The segments that the sweep line crosses, from the bottom up.
    active: Vec<u32>,
    /// The edges at one vertex counterclockwise, each with whether it leaves the vertex.
    fan: Vec<(u32, bool)>,
    /// The vertices of a boundary that are in no ring yet, and the index of each vertex there.
    trail: Vec<u32>,
    trail_indices: Vec<u32>,
    rings: Vec<Ring>,
    ring_vertices: Vec<u32>,
}

impl Assembler {
    /// Writes the area that `paths` enclose, with counterclockwise shells. It is a polygon if it has
    /// one shell, unless `is_multi`. If they enclose none, nothing is written and it gives `false`.
    pub fn write<'a>(
        &mut self,
        paths: impl Iterator<Item = &'a [Location]>,
        is_multi: bool,
        out: &mut WkbWriter<'_>,
    ) -> bool {
        self.collect_segments(paths);
        if self.segments.is_empty() || !self.sweep() {
            return false;
        }
        let polygons = self.trace();
        if is_multi || polygons > 1 {
            out.header(Kind::MultiPolygon);
            out.count(polygons as usize);
        }
        self.rings.sort_by_key(|ring| (ring.polygon, ring.is_hole));
        for polygon in self.rings.chunk_by(|a, b| a.polygon == b.polygon) {
            out.header(Kind::Polygon);
            out.count(polygon.len());
            for ring in polygon {
                let vertices = &self.ring_vertices[ring.vertices.clone()];
                out.count(vertices.len() + 1);
                for vertex in vertices.iter().chain(vertices.first()) {
                    out.ordinates(&self.vertices[*vertex as usize].degrees());
                }
            }
        }
        true
    }

    fn collect_segments<'a>(&mut self, paths: impl Iterator<Item = &'a [Location]>) {
        self.segments.clear();
        for path in paths {
            let pairs = path.windows(2).filter(|pair| pair[0] != pair[1]);
            self.segments.extend(pairs.map(|pair| [pair[0].min(pair[1]), pair[0].max(pair[1])]));
        }
        self.segments.sort_unstable_by_key(|[a, b]| u128::from(a.0) << 64 | u128::from(b.0));
        let mut kept = 0;
        for index in 0..self.segments.len() {
            if kept > 0 && self.segments[kept - 1] == self.segments[index] {
                kept -= 1;
            } else {
                self.segments[kept] = self.segments[index];
                kept += 1;
            }
        }
        self.segments.truncate(kept);
        self.vertices.clear();
        self.vertices.extend(self.segments.as_flattened());
        self.vertices.sort_unstable();
        self.vertices.dedup();
    }

    /// Links the edges. Gives `false` if segments cross, overlap or leave an end open.
    fn sweep(&mut self) -> bool {
        self.edges.clear();
        self.active.clear();
        (0..self.vertices.len()).all(|vertex| self.visit(vertex))
    }

    /// Replaces the active segments that end at a vertex with those that start there.
    fn visit(&mut self, vertex: usize) -> bool {
        let Self { segments, edges, active, fan, .. } = self;
        let at = self.vertices[vertex];
        let first = edges.len();
        let count = segments[first..].iter().take_while(|[start, _]| *start == at).count();
        let starting = &mut segments[first..first + count];
        if count > 1 {
            starting.sort_unstable_by(|a, b| side(*b, a[1]));
            if starting.windows(2).any(|pair| side(pair[0], pair[1][1]).is_eq()) {
                return false;
            }
        }

        let segment = |edge: &u32| segments[*edge as usize];
        let low = active.partition_point(|edge| side(segment(edge), at).is_gt());
        let touched = active[low..].iter().take_while(|edge| side(segment(edge), at).is_eq());
        let ending = low..low + touched.count();
        let is_passed = active[ending.clone()].iter().any(|edge| segment(edge)[1] != at);
        if is_passed || !(ending.len() + count).is_multiple_of(2) {
            return false;
        }

        fan.clear();
        let mut below = low.checked_sub(1).map_or(NONE, |index| active[index]);
        for rank in low..low + count {
            let is_forward = rank.is_multiple_of(2);
            let edge = edges.len() as u32;
            edges.push(Edge { is_forward, from: NONE, next: NONE, below, polygon: NONE });
            fan.push((edge, is_forward));
            below = edge;
        }
        let ended = active[ending.clone()].iter().rev();
        fan.extend(ended.map(|edge| (*edge, !edges[*edge as usize].is_forward)));
        // The interior lies between an edge that leaves and the next one counterclockwise.
        let mut previous = fan.last().map_or(NONE, |(edge, _)| *edge);
        for &(edge, leaves) in fan.iter() {
            if leaves {
                edges[edge as usize].from = vertex as u32;
            } else {
                edges[edge as usize].next = previous;
            }
            previous = edge;
        }

        if ending.len() == count {
            active[ending].iter_mut().zip(first as u32..).for_each(|(slot, edge)| *slot = edge);
        } else {
            active.splice(ending, first as u32..(first + count) as u32);
        }
        let crosses_below = |rank: usize| {
            (1..active.len()).contains(&rank)
                && cross(segment(&active[rank - 1]), segment(&active[rank]))
        };
        !crosses_below(low) && !crosses_below(low + count)
    }

    /// Finds the rings, and gives the number of polygons.
    fn trace(&mut self) -> u32 {
        self.rings.clear();
        self.ring_vertices.clear();
        self.trail_indices.clear();
        self.trail_indices.resize(self.vertices.len(), NONE);
        let mut polygons = 0;
        for start in 0..self.edges.len() {
            let Edge { is_forward, below, polygon, .. } = self.edges[start];
            if polygon != NONE {
                continue;
            }
            // This is the lowest edge at the least vertex of a boundary. If the interior is below
            // it, the boundary is of holes in the polygon that lies above the edge below.
            let polygon = if is_forward { polygons } else { self.edges[below as usize].polygon };
            polygons += u32::from(is_forward);
            self.trace_boundary(start, polygon, is_forward);
        }
        polygons
    }

    /// Follows one boundary from the edge `start`, and cuts off a ring wherever it returns to a
    /// vertex. If `has_shell`, the ring through `start` is the shell.
    fn trace_boundary(&mut self, start: usize, polygon: u32, mut has_shell: bool) {
        let mut edge = start;
        loop {
            let Edge { from, next, polygon: known, .. } = self.edges[edge];
            let index = self.trail_indices[from as usize];
            if index != NONE {
                let first = self.ring_vertices.len();
                for vertex in self.trail.drain(index as usize..) {
                    self.trail_indices[vertex as usize] = NONE;
                    self.ring_vertices.push(vertex);
                }
                let is_hole = !(index == 0 && std::mem::take(&mut has_shell));
                let vertices = first..self.ring_vertices.len();
                self.rings.push(Ring { polygon, is_hole, vertices });
            }
            if known != NONE {
                return;
            }
            self.edges[edge].polygon = polygon;
            self.trail_indices[from as usize] = self.trail.len() as u32;
            self.trail.push(from);
            edge = next as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use craton_geometry::{Dimensions, Geometry, validity};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn at(x: i64, y: i64) -> Location {
        Location::new(x * UNITS_PER_DEGREE, y * UNITS_PER_DEGREE).unwrap()
    }

    fn assemble(paths: &[Vec<Location>]) -> Option<Vec<u8>> {
        let mut wkb = Vec::new();
        let out = &mut WkbWriter::new(&mut wkb, Dimensions::Xy);
        Assembler::default().write(paths.iter().map(Vec::as_slice), true, out).then_some(wkb)
    }

    /// The area that the rings enclose, with the sign of their direction.
    fn signed_area(geometry: Geometry<'_>) -> f64 {
        let mut twice = 0.0;
        geometry.for_each_sequence(|ring| {
            let coords: Vec<_> = ring.iter().collect();
            twice += coords.windows(2).map(|it| it[0].x * it[1].y - it[1].x * it[0].y).sum::<f64>();
        });
        twice / 2.0
    }

    #[test]
    fn the_outlines_of_random_cells_give_their_valid_union() {
        for seed in 0..300 {
            let mut random = StdRng::seed_from_u64(seed);
            let share = random.random_range(0.3..0.9);
            let cells = (0..144).filter(|_| random.random_bool(share));
            let outline = |cell: i64| {
                let corners = [[0, 0], [0, 1], [1, 1], [1, 0], [0, 0]];
                corners.map(|[x, y]| at(cell % 12 + x, cell / 12 + y)).to_vec()
            };
            let paths: Vec<_> = cells.map(outline).collect();
            let wkb = assemble(&paths).unwrap();
            let union = Geometry::parse(&wkb).unwrap();
            assert_eq!(validity::invalid_reason(union).unwrap(), None, "seed {seed}");
            assert_eq!(signed_area(union), paths.len() as f64, "seed {seed}");
        }
    }

    #[test]
    fn random_rings_are_refused_exactly_when_two_segments_meet_badly() {
        let mut accepted = 0;
        for seed in 0..5000 {
            let mut random = StdRng::seed_from_u64(seed);
            let mut paths = vec![Vec::new(); random.random_range(1..4)];
            for path in &mut paths {
                for _ in 0..random.random_range(3..6) {
                    path.push(at(random.random_range(0..5), random.random_range(0..5)));
                }
                path.push(path[0]);
            }
            let mut assembler = Assembler::default();
            assembler.collect_segments(paths.iter().map(Vec::as_slice));
            let segments = assembler.segments;
            let meet_badly = |a: &[Location; 2], b: &[Location; 2]| {
                let is_within =
                    |end: &Location| side(*a, *end).is_eq() && a[0] < *end && *end < a[1];
                cross(*a, *b) || b.iter().any(is_within)
            };
            let is_bad = segments.iter().any(|a| segments.iter().any(|b| meet_badly(a, b)));
            let wkb = assemble(&paths);
            assert_eq!(wkb.is_none(), is_bad || segments.is_empty(), "seed {seed}");
            if let Some(wkb) = wkb {
                let area = Geometry::parse(&wkb).unwrap();
                assert_eq!(validity::invalid_reason(area).unwrap(), None, "seed {seed}");
                accepted += 1;
            }
        }
        assert!(accepted > 500);
    }

    #[test]
    fn the_whole_world_does_not_overflow() {
        let world = [[-180, -90], [180, 90], [-180, 90], [-180, -90]].map(|[x, y]| at(x, y));
        let wkb = assemble(&[world.to_vec()]).unwrap();
        assert_eq!(signed_area(Geometry::parse(&wkb).unwrap()), 180.0 * 180.0);
    }
}
