//! Overlay of two areas whose edges only cross, with no vertex of either on the other's boundary.
//!
//! Each ring of the result then follows one operand as far as the next crossing, and there turns onto
//! the other, as in Weiler and Atherton's method. Crossings are rounded to doubles, which could bend an
//! edge across a vertex that is very near it, so the result is checked. Wherever this gives `None`,
//! GEOS must answer.

use std::ops::ControlFlow;

use super::Overlay;
use crate::edge_index::{Edge, EdgeIndex, IndexedEdges};
use crate::locate::Crossings;
use crate::orientation::{is_clockwise, side};
use crate::segment::{self, SegmentContact};
use crate::{
    Bounds, Coord, Coords, Dimensions, Geometry, Kind, Location, Wkb, WkbWriter, Xy, measure,
};

/// Holes are matched to shells by trying each, so GEOS takes results with more pairs than this.
const MAX_HOLES_BY_SHELLS: usize = 10_000;

/// Valid polygons with neither Z nor M, of which not all are empty.
pub(super) struct Area<'a> {
    geometry: Geometry<'a>,
    edge_index: EdgeIndex,
    rings: Vec<Ring<'a>>,
    /// Whether it is known that no two of its rings touch.
    has_rings_apart: bool,
}

struct Ring<'a> {
    coords: Coords<'a>,
    /// Where its coordinates start in the WKB.
    offset: usize,
    has_inside_on_right: bool,
}

/// Where a crossing lies on a ring.
#[derive(Clone, Copy)]
struct RingPosition {
    ring: usize,
    edge: usize,
    /// How far along the edge, from 0 to 1.
    along: f64,
    /// The crossings before and after it, in the order in which the ring is stored.
    neighbours: [usize; 2],
}

struct Crossing {
    position: Xy,
    stops: [RingPosition; 2],
    /// Whether the first operand enters the second here, going with its inside on the right. The second
    /// then leaves the first.
    first_enters: bool,
}

/// Which stretches of the operands' rings bound a result.
#[derive(Clone, Copy)]
struct Rule {
    /// For each operand, whether they are those inside the other or those outside it.
    keeps_inner: [bool; 2],
    /// The operand that is taken away, whose rings are followed backwards.
    removed: Option<usize>,
}

impl<'a> Area<'a> {
    pub fn new(geometry: Geometry<'a>, edge_index: EdgeIndex, has_rings_apart: bool) -> Self {
        let mut rings = Vec::new();
        geometry.for_each_part(&mut |polygon| {
            for (index, coords) in polygon
                .rings()
                .into_iter()
                .flatten()
                .enumerate()
                .filter(|(_, ring)| !ring.is_empty())
            {
                let offset = coords.bytes().as_ptr().addr() - geometry.bytes().as_ptr().addr();
                rings.push(Ring {
                    coords,
                    offset,
                    has_inside_on_right: is_clockwise(coords) == (index == 0),
                });
            }
        });
        Self { geometry, edge_index, rings, has_rings_apart }
    }

    fn indexed_edges(&self) -> IndexedEdges<'_> {
        self.edge_index.with(self.geometry)
    }

    fn stop(&self, edge: Edge, along: f64) -> RingPosition {
        let ring = self.rings.partition_point(|ring| ring.offset <= edge.offset) - 1;
        let edge = (edge.offset - self.rings[ring].offset) / Dimensions::Xy.stride();
        RingPosition { ring, edge, along, neighbours: [0; 2] }
    }
}

/// The result of `operation`, whose shells run clockwise as GEOS's do.
pub(super) fn overlay(operation: Overlay, areas: [&Area<'_>; 2]) -> Option<Wkb> {
    let without =
        |removed: usize| Rule { keeps_inner: [removed == 0, removed == 1], removed: Some(removed) };
    let rules: &[Rule] = match operation {
        Overlay::Intersection => &[Rule { keeps_inner: [true; 2], removed: None }],
        Overlay::Union => &[Rule { keeps_inner: [false; 2], removed: None }],
        Overlay::Difference => &[without(1)],
        Overlay::SymDifference => &[without(1), without(0)],
    };
    let crossings = find_crossings(areas)?;
    let rings: Vec<_> = rules.iter().map(|rule| trace(areas, &crossings, *rule)).collect();
    let halves = rings.iter().map(|rings| group(rings)).collect::<Option<Vec<_>>>()?;
    let result = write(&halves.concat());
    let view = Geometry::reopen(&result.0).ok()?;
    if view.is_empty() || (crossings.is_empty() && areas.iter().all(|area| area.has_rings_apart)) {
        return Some(result);
    }
    // The two halves of a symmetric difference each have two edges that end at every crossing.
    let edge_index = EdgeIndex::new(view);
    if edge_index.with(view).extra_joints()? != 4 * crossings.len() * (rules.len() - 1) {
        return None;
    }
    // Rounding can turn a sliver over, which would make a hole a shell.
    let is_well_nested = |half: &Vec<Polygon<'_>>| {
        half.is_empty()
            || write(half)
                .view()
                .is_ok_and(|half| EdgeIndex::new(half).with(half).are_rings_well_nested())
    };
    match &halves[..] {
        [_] => edge_index.with(view).are_rings_well_nested(),
        _ => halves.iter().all(is_well_nested),
    }
    .then_some(result)
}

/// A shell and its holes.
type Polygon<'a> = (Coords<'a>, Vec<Coords<'a>>);

fn write(polygons: &[Polygon<'_>]) -> Wkb {
    if polygons.is_empty() {
        return Wkb::empty(Kind::Polygon, Dimensions::Xy);
    }
    Wkb::build(Dimensions::Xy, |writer| {
        if polygons.len() > 1 {
            writer.header(Kind::MultiPolygon);
            writer.count(polygons.len());
        }
        for (shell, holes) in polygons {
            writer.header(Kind::Polygon);
            writer.count(1 + holes.len());
            [shell].into_iter().chain(holes).for_each(|ring| writer.sequence(*ring));
        }
    })
}

/// The crossings in their order along the first operand, each linked to its neighbours on both.
fn find_crossings(areas: [&Area<'_>; 2]) -> Option<Vec<Crossing>> {
    let mut crossings = Vec::new();
    let walk = areas[0].indexed_edges().visit_near_edges(areas[1].indexed_edges(), |a, b| {
        match segment::meeting(a.ends, b.ends) {
            None => {}
            Some(SegmentContact::Touch(_)) => return ControlFlow::Break(()),
            Some(SegmentContact::Cross) => {
                let (position, along) = segment::crossing(a.ends, b.ends);
                let stops = [areas[0].stop(a, along[0]), areas[1].stop(b, along[1])];
                let is_forward =
                    |operand: usize| areas[operand].rings[stops[operand].ring].has_inside_on_right;
                let ends_on_right = side(b.ends[0], b.ends[1], a.ends[1]).is_lt();
                crossings.push(Crossing {
                    position,
                    stops,
                    first_enters: ends_on_right == (is_forward(0) == is_forward(1)),
                });
            }
        }
        ControlFlow::Continue(())
    });
    walk.continue_value()?;
    let in_order = |a: &RingPosition, b: &RingPosition| {
        (a.ring, a.edge).cmp(&(b.ring, b.edge)).then(a.along.total_cmp(&b.along))
    };
    crossings.sort_unstable_by(|a, b| in_order(&a.stops[0], &b.stops[0]));
    for operand in 0..2 {
        let mut stops: Vec<_> =
            crossings.iter().map(|crossing| crossing.stops[operand]).enumerate().collect();
        stops.sort_unstable_by(|a, b| in_order(&a.1, &b.1));
        for ring in stops.chunk_by(|a, b| a.1.ring == b.1.ring) {
            for (&(from, stop), &(to, next)) in ring.iter().zip(ring.iter().cycle().skip(1)) {
                // Crossings that rounding may have swapped are left to GEOS.
                let are_in_order =
                    stop.edge != next.edge || (next.along - stop.along).abs() > 1e-12;
                if !are_in_order
                    || stop.along.is_nan()
                    || crossings[from].first_enters == crossings[to].first_enters
                {
                    return None;
                }
                crossings[from].stops[operand].neighbours[1] = to;
                crossings[to].stops[operand].neighbours[0] = from;
            }
        }
    }
    Some(crossings)
}

/// The packed coordinates of each ring of the result, which has its inside on the right.
fn trace(areas: [&Area<'_>; 2], crossings: &[Crossing], rule: Rule) -> Vec<Vec<u8>> {
    let is_forward = |operand: usize, ring: &Ring<'_>| {
        ring.has_inside_on_right != (rule.removed == Some(operand))
    };
    let leaves_on = |crossing: &Crossing| {
        usize::from((crossing.first_enters != (rule.removed == Some(0))) != rule.keeps_inner[0])
    };
    let mut rings = Vec::new();
    let mut is_traced = vec![false; crossings.len()];
    for start in (0..crossings.len()).filter(|start| leaves_on(&crossings[*start]) == 0) {
        let mut path = Path::default();
        let mut at = start;
        while !std::mem::replace(&mut is_traced[at], true) {
            let operand = leaves_on(&crossings[at]);
            let from = crossings[at].stops[operand];
            let ring = &areas[operand].rings[from.ring];
            let is_forward = is_forward(operand, ring);
            path.push(crossings[at].position);
            at = from.neighbours[usize::from(is_forward)];
            let to = crossings[at].stops[operand];
            let (earlier, later) = if is_forward { (from, to) } else { (to, from) };
            let wraps = (later.edge, later.along) < (earlier.edge, earlier.along);
            let passed = later.edge + if wraps { ring.coords.len() - 1 } else { 0 } - earlier.edge;
            path.follow(ring.coords, earlier.edge + 1, passed, is_forward);
        }
        rings.extend(path.close(crossings[start].position));
    }
    for (operand, area) in areas.into_iter().enumerate() {
        let mut is_crossed = vec![false; area.rings.len()];
        crossings.iter().for_each(|crossing| is_crossed[crossing.stops[operand].ring] = true);
        for (ring, _) in area.rings.iter().zip(is_crossed).filter(|(_, is_crossed)| !is_crossed) {
            let start = ring.coords.xy(0);
            if (areas[1 - operand].indexed_edges().locate(start) == Location::Interior)
                == rule.keeps_inner[operand]
            {
                let mut path = Path::default();
                path.follow(ring.coords, 0, ring.coords.len(), is_forward(operand, ring));
                rings.extend(path.close(start));
            }
        }
    }
    rings
}

/// Packed coordinates, of which none repeats the one before.
#[derive(Default)]
struct Path {
    bytes: Vec<u8>,
    last: Option<Xy>,
}

impl Path {
    #[inline]
    fn push(&mut self, position: Xy) {
        if self.last.replace(position) != Some(position) {
            WkbWriter::new(&mut self.bytes, Dimensions::Xy)
                .coord(Coord::xy(position[0], position[1]));
        }
    }

    /// Adds `count` vertices of `ring` from `first` on, round its end if need be, in either order.
    fn follow(&mut self, ring: Coords<'_>, first: usize, count: usize, is_forward: bool) {
        self.bytes.reserve(16 * (count + 8));
        let lap = ring.len() - 1;
        for step in 0..count {
            let index = first + if is_forward { step } else { count - 1 - step };
            self.push(ring.xy(if index < lap { index } else { index - lap }));
        }
    }

    /// The ring, unless nothing was added.
    fn close(mut self, start: Xy) -> Option<Vec<u8>> {
        self.last?;
        self.push(start);
        Some(self.bytes)
    }
}

/// Each shell with its holes. A hole belongs to the smallest shell round it.
fn group(rings: &[Vec<u8>]) -> Option<Vec<Polygon<'_>>> {
    let mut polygons = Vec::with_capacity(rings.len());
    let mut holes = Vec::new();
    for ring in rings.iter().map(|bytes| Coords::new(bytes, Dimensions::Xy)) {
        match ring.len() {
            ..4 => return None,
            _ if is_clockwise(ring) => polygons.push((ring, Vec::new())),
            _ => holes.push(ring),
        }
    }
    if holes.is_empty() {
        return Some(polygons);
    }
    if holes.len() * polygons.len() > MAX_HOLES_BY_SHELLS {
        return None;
    }
    let mut shells: Vec<_> =
        polygons.iter().map(|(shell, _)| (*shell, shell.bounds())).enumerate().collect();
    shells.sort_by_cached_key(|(_, (shell, _))| measure::signed_area(*shell).abs().to_bits());
    for hole in holes {
        let vertex = hole.xy(0);
        let mut around =
            shells.iter().filter(|(_, (_, bounds))| bounds.covers(&Bounds::of_point(vertex)));
        // The largest shell is the costliest to test, and it must hold the hole if no other does.
        let largest = around.next_back()?;
        let holds = |(_, (shell, _)): &&(usize, (Coords<'_>, Bounds))| {
            let mut crossings = Crossings::default();
            crossings.add(*shell, vertex);
            crossings.is_odd
        };
        let (owner, _) = around.find(holds).unwrap_or(largest);
        polygons[*owner].1.push(hole);
    }
    Some(polygons)
}
