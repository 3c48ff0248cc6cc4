//! A geometry's edges as arcs under trees of boxes, for finding the nearest points of two.

use super::arc::{self, Arc, Box3, NO_BOX, ROUNDING, unit_vector};
use super::edge_tree::EdgeTree;
use super::ring::{edges, is_pole, polygon_holds};
use super::{Ellipsoid, check};
use crate::{Coords, Geometry, GeometryError, Result, Xy};

/// A box on the unit sphere that covers the geometry's edges and the inside of its polygons.
///
/// Longitude and latitude are taken as angles on the sphere. An empty geometry's box is inverted.
pub(super) fn bounds(geometry: Geometry<'_>) -> Box3 {
    let mut bounds = NO_BOX;
    geometry.for_each_part(&mut |part| {
        let mut own = NO_BOX;
        for_each_arc(part, |arc| own = arc::union(&own, &arc.bounds()));
        bounds = arc::union(&bounds, &with_interior(own, part));
    });
    bounds
}

/// Where the axes of space meet the globe. The inside of a polygon reaches beyond the box of its edges
/// only at these. A projection may put the antimeridian on either side.
pub(super) const AXES: [Xy; 7] =
    [[0.0, 0.0], [180.0, 0.0], [-180.0, 0.0], [90.0, 0.0], [-90.0, 0.0], [0.0, 90.0], [0.0, -90.0]];

/// Every axis lies in two of the three planes, so a ring that is clear of two goes round none.
pub(super) fn is_clear_of_axes([min, max]: &Box3) -> bool {
    (0..3).filter(|&axis| min[axis] * max[axis] > 0.0).count() >= 2
}

/// Widens the box of a part's edges to cover its interior.
fn with_interior(mut bounds: Box3, part: Geometry<'_>) -> Box3 {
    if part.kind().is_area() && !is_clear_of_axes(&bounds) {
        for axis in AXES.into_iter().filter(|axis| polygon_holds(part, *axis)) {
            bounds = arc::union(&bounds, &[unit_vector(axis); 2]);
        }
    }
    bounds
}

/// Visits every edge. A lone vertex is an arc of no length.
pub(super) fn for_each_arc(geometry: Geometry<'_>, mut visit: impl FnMut(Arc)) {
    geometry.for_each_sequence(|path| for_each_arc_of(path, &mut visit));
}

pub(super) fn for_each_arc_of(path: Coords<'_>, mut visit: impl FnMut(Arc)) {
    let Some(mut start) = path.positions().next().map(unit_vector) else { return };
    if path.len() == 1 {
        visit(Arc(start, start));
    }
    for (from, to) in edges(path) {
        let halfway = (is_pole(from) && to[1] == -from[1]).then_some([to[0], 0.0]);
        for end in halfway.into_iter().chain([to]).map(unit_vector) {
            visit(Arc(std::mem::replace(&mut start, end), end));
        }
    }
}

/// Refuses what [`check`] does, and an edge between opposite points, which has no unique shortest
/// path. From pole to pole, an edge follows the meridian of its end.
pub fn check_edges(geometry: Geometry<'_>) -> Result<()> {
    check(geometry)?;
    let is_antipodal = |&(from, to): &(Xy, Xy)| {
        from[1] == -to[1] && !is_pole(from) && super::wrap_longitude(to[0] - from[0]).abs() == 180.0
    };
    let mut found = None;
    geometry.for_each_sequence(|coords| found = found.or_else(|| edges(coords).find(is_antipodal)));
    found.map_or(Ok(()), |(from, to)| Err(antipodal_edge(from, to)))
}

/// The error for an edge between opposite points.
pub fn antipodal_edge([x1, y1]: Xy, [x2, y2]: Xy) -> GeometryError {
    GeometryError::new(format!(
        "the edge from ({x1} {y1}) to ({x2} {y2}) joins opposite points of the globe\n\
         help: add a vertex between them to say which way it goes"
    ))
}

/// A geometry made ready to be measured from on the globe. Threads may share it.
#[derive(Debug)]
pub(super) struct ArcIndex<'a> {
    parts: Vec<Part<'a>>,
}

/// A point, line or polygon that is not empty.
#[derive(Debug)]
struct Part<'a> {
    geometry: Geometry<'a>,
    /// Its first vertex.
    start: Xy,
    /// Covers its interior too.
    bounds: Box3,
    arcs: EdgeTree<Arc>,
}

impl<'a> ArcIndex<'a> {
    /// Prepares `geometry`, refusing a position that is not on the globe.
    pub fn new(geometry: Geometry<'a>) -> Result<Self> {
        check_edges(geometry)?;
        let mut parts = Vec::new();
        geometry.for_each_part(&mut |part| parts.extend(Part::new(part)));
        Ok(Self { parts })
    }

    /// As [`Ellipsoid::distance_between`].
    pub fn distance(&self, other: &ArcIndex<'_>, ellipsoid: Ellipsoid) -> Option<f64> {
        self.nearest(other, ellipsoid).map(|(distance, _)| distance)
    }

    /// The least distance, and the point of each at which it is reached.
    pub fn nearest(&self, other: &ArcIndex<'_>, ellipsoid: Ellipsoid) -> Option<(f64, [Xy; 2])> {
        let mut least = f64::INFINITY;
        let mut ends = None;
        for (a, b) in self.parts.iter().flat_map(|a| other.parts.iter().map(move |b| (a, b))) {
            // A chord is shorter than its arc, so parts that are further than this cannot be nearer.
            let radius = least / ellipsoid.least_radius();
            if arc::gap(&a.bounds, &b.bounds) >= radius {
                continue;
            }
            if let Some([_, inner]) = [[a, b], [b, a]].into_iter().find(|[a, b]| a.holds(b)) {
                return Some((0.0, [inner.start; 2]));
            }
            let mut chord = radius;
            let mut nearest = None;
            a.arcs.visit_near(&b.arcs, radius, |a, b| {
                let points = a.nearest_pair(*b);
                let between = arc::chord(points[0], points[1]);
                if between < chord {
                    chord = between;
                    nearest = Some(points);
                }
                if chord > ROUNDING { chord } else { 0.0 }
            });
            let Some([from, to]) = nearest.map(|points| points.map(arc::position)) else {
                continue;
            };
            if chord <= ROUNDING {
                return Some((0.0, [from, from]));
            }
            let distance = ellipsoid.distance(from, to);
            if distance < least {
                least = distance;
                ends = Some([from, to]);
            }
        }
        ends.map(|ends| (least, ends))
    }
}

impl<'a> Part<'a> {
    fn new(geometry: Geometry<'a>) -> Option<Self> {
        let mut arcs = Vec::with_capacity(geometry.coord_count());
        let mut start = None;
        geometry.for_each_sequence(|coords| start = start.or_else(|| coords.positions().next()));
        let start = start?;
        for_each_arc(geometry, |arc| arcs.push(arc));
        let arcs = EdgeTree::new(arcs, |arc| arc.bounds())?;
        Some(Self { geometry, start, bounds: with_interior(arcs.bounds(), geometry), arcs })
    }

    /// Whether this is a polygon with the start of `other` in it.
    fn holds(&self, other: &Part<'_>) -> bool {
        arc::gap(&self.bounds, &[other.arcs.first().0; 2]) == 0.0
            && polygon_holds(self.geometry, other.start)
    }
}
