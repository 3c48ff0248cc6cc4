//! Point location, by counting the edges that cross a point's meridian to the north of it.

use std::cmp::Ordering::{self, Greater, Less};

use craton_geometry::geodesy::ring::is_pole;
use craton_geometry::{Bounds, Location, Xy};
use smallvec::SmallVec;

use crate::arc::{Arc, Heading};
use crate::geography::{Edge, Geography};
use crate::position::canonical;

/// The left and the right of an arc, as [`Arc::side`] gives them.
pub(crate) const SIDES: [Ordering; 2] = [Greater, Less];

/// What of one geography lies at a point or along an edge. Where edges meet, it is the greatest of what lies along them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cover {
    #[default]
    Nothing,
    LineOrPoint,
    Area,
    EdgeOfArea,
}

/// The chains of the rings that enclose a point, in order.
#[derive(Debug, Clone, Default)]
pub(crate) struct RingSet(pub SmallVec<[u32; 4]>);

impl RingSet {
    pub fn toggle(&mut self, ring: u32) {
        match self.0.binary_search(&ring) {
            Ok(index) => _ = self.0.remove(index),
            Err(index) => self.0.insert(index, ring),
        }
    }
}

impl Geography {
    /// Where a longitude and latitude lies. The ends of lines are their boundary, as in the plane.
    pub fn locate(&self, position: Xy) -> Location {
        let point = canonical(position);
        match self.cover_at(point) {
            Cover::Nothing => Location::Exterior,
            Cover::EdgeOfArea => Location::Boundary,
            Cover::LineOrPoint if self.is_line_boundary(point) => Location::Boundary,
            Cover::LineOrPoint | Cover::Area => Location::Interior,
        }
    }

    pub(crate) fn cover_at(&self, point: Xy) -> Cover {
        if !self.bounds.intersects(&Bounds::of_point(point)) {
            return Cover::Nothing;
        }
        let mut through: SmallVec<[Edge; 2]> = SmallVec::new();
        let rings = self.cast_ray(
            point,
            true,
            |edge, arc| {
                through.extend(arc.holds(point).then_some(edge));
            },
            |arc| arc.side(point).is_lt(),
        );
        let ring_edges = through.iter().filter(|edge| self.shell_of(edge.chain).is_some());
        let mut ends = ring_edges.clone().flat_map(|edge| self.arc(edge.start).ends());
        // A point on a seam, or on a border between two parts, has polygons all round it.
        let has_outside_beside = |end: Xy| {
            end != point
                && self.rings_beside(Arc::new(point, end)).iter().any(|it| !self.is_inside(it))
        };
        if ends.any(has_outside_beside) {
            Cover::EdgeOfArea
        } else if self.is_inside(&rings)
            || ring_edges.clone().any(|it| !self.arc(it.start).is_point())
        {
            Cover::Area
        } else if through.is_empty() {
            Cover::Nothing
        } else {
            Cover::LineOrPoint
        }
    }

    /// Whether a point that these rings enclose is in a polygon.
    pub(crate) fn is_inside(&self, rings: &RingSet) -> bool {
        self.by_polygon(rings).any(|rings| rings.len() % 2 == 1)
    }

    /// The rings of a set, a polygon at a time.
    pub(crate) fn by_polygon<'a>(&'a self, rings: &'a RingSet) -> impl Iterator<Item = &'a [u32]> {
        rings.0.chunk_by(|a, b| self.shell_of(*a) == self.shell_of(*b))
    }

    /// The rings that enclose what lies just left, and just right, of where an arc of some length sets out.
    ///
    /// The ray starts a little along the arc, and far less to the side. Those two steps settle all ties.
    pub(crate) fn rings_beside(&self, arc: Arc) -> [RingSet; 2] {
        let start = [arc.meridian().unwrap_or(arc.start[0]), arc.start[1]];
        let heading = arc.heading();
        if !self.bounds.intersects(&Bounds::of_point(start)) {
            return Default::default();
        }
        let mut is_along_edge = false;
        let mut cast = |beside: Ordering| {
            let is_east = match heading {
                Heading::East => true,
                Heading::West => false,
                Heading::North => beside.is_lt(),
                Heading::South => beside.is_gt(),
            };
            let if_along = if heading == Heading::East { beside } else { beside.reverse() };
            let rings = self.cast_ray(
                start,
                is_east,
                |_, _| {},
                |edge| {
                    let side = edge.side(arc.start).then_with(|| edge.side(arc.end));
                    is_along_edge |= side.is_eq();
                    side.then(if_along).is_lt()
                },
            );
            (rings, is_along_edge)
        };
        let (left, is_along_edge) = cast(SIDES[0]);
        let differ = is_along_edge || arc.meridian().is_some();
        let right = if differ { cast(SIDES[1]).0 } else { left.clone() };
        [left, right]
    }

    /// The rings that enclose a point just east of `start`, or else just west of it.
    ///
    /// `near` is given each edge that may hold `start`. `passes_north` is asked about the edges of rings, running
    /// eastward, that cross the ray's meridian too close to `start` for their boxes to tell.
    fn cast_ray(
        &self,
        start @ [longitude, latitude]: Xy,
        is_east: bool,
        mut near: impl FnMut(Edge, Arc),
        mut passes_north: impl FnMut(Arc) -> bool,
    ) -> RingSet {
        let mut rings = RingSet::default();
        for (ring, _) in self.caps.iter().filter(|(_, cap)| cap.is_inside(longitude, is_east)) {
            rings.toggle(*ring);
        }
        let is_passed = |at: Xy| at[0] < longitude || (is_east && at[0] == longitude);
        self.tree.for_each_run(&Bounds { min: start, max: [longitude, 90.0] }, &mut |run| {
            let is_ring = self.shell_of(run.chain).is_some();
            let is_local = run.bounds.max[0] - run.bounds.min[0] < 180.0;
            let vertices = &self.vertices[run.edges.start as usize..=run.edges.end as usize];
            let mut is_odd = false;
            if is_local && run.bounds.min[1] > latitude {
                // The whole run is to the north, so only its ends count.
                is_odd = is_passed(vertices[0]) != is_passed(vertices[vertices.len() - 1]);
            } else {
                for (index, &[from, to]) in run.edges.clone().zip(vertices.array_windows()) {
                    if is_local && (from[0] - longitude) * (to[0] - longitude) > 0.0 {
                        continue;
                    }
                    let arc = Arc::new(from, to);
                    let bounds = arc.bounds();
                    let is_near = bounds.intersects(&Bounds::of_point(start));
                    if is_near {
                        near(Edge { start: index, chain: run.chain }, arc);
                    }
                    let Some(arc) = arc.eastward().filter(|_| is_ring) else { continue };
                    let wraps = arc.start[0] > arc.end[0];
                    if (is_passed(arc.start) != is_passed(arc.end)) != wraps {
                        is_odd ^= match is_near {
                            true if is_pole(start) => latitude < 0.0,
                            true => passes_north(arc),
                            false => bounds.min[1] > latitude,
                        };
                    }
                }
            }
            if is_odd && is_ring {
                rings.toggle(run.chain);
            }
        });
        rings
    }
}
