//! Lengths and distances in three dimensions. A polygon is a flat surface, and no solid.
//!
//! As in PostGIS, a geometry without Z is at every height, so a distance to it is that in the plane.

mod facet;
pub(crate) mod tree;

use facet::{Face, Segment};
use tree::{Tree, envelope_of};

use crate::{
    Coord, Dimensions, Geometry, Kind, Result, Wkb, boxes, distance, limit, measure, proximity,
};

/// A position in space.
pub(crate) type Xyz = [f64; 3];

pub(crate) fn xyz(coord: Coord) -> Xyz {
    [coord.x, coord.y, coord.z]
}

pub(crate) fn squared_distance([a, b]: [Xyz; 2]) -> f64 {
    (0..3).map(|axis| (b[axis] - a[axis]).powi(2)).sum()
}

/// The length of the lines if `kind` is that of a line, or of the rings if it is that of a polygon.
pub fn length_of(geometry: Geometry<'_>, kind: Kind) -> f64 {
    let mut length = 0.0;
    geometry.for_each_part(&mut |part| {
        if part.kind() == kind {
            part.for_each_sequence(|path| {
                for (from, to) in path.segments() {
                    length += squared_distance([xyz(from), xyz(to)]).sqrt();
                }
            });
        }
    });
    length
}

/// Which pair of points of two geometries is sought.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Extreme {
    Nearest,
    Farthest,
}

impl Extreme {
    /// The distance between those points, or `None` if either geometry is empty.
    pub fn distance(self, a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<f64>> {
        if a.dimensions().has_z() && b.dimensions().has_z() {
            return Ok(self.in_space(a, b)?.map(|ends| squared_distance(ends).sqrt()));
        }
        if self == Self::Nearest {
            limit::coordinates(a).and(limit::coordinates(b))?;
            return Ok(distance::between(a, b));
        }
        Ok(self.in_plane(a, b)?.map(|[from, to]| measure::distance(from.position(), to.position())))
    }

    /// The point of `a` and that of `b`, which have Z if either geometry does.
    pub fn points(
        self,
        a: Geometry<'_>,
        b: Geometry<'_>,
    ) -> Result<Option<([Coord; 2], Dimensions)>> {
        let has_z = [a, b].map(|geometry| geometry.dimensions().has_z());
        let ends = if has_z == [true; 2] {
            self.in_space(a, b)?
        } else {
            let Some(flat) = self.in_plane(a, b)? else { return Ok(None) };
            // The one without Z becomes an upright line that spans the heights of the other.
            let upright = |at: Coord, other: Geometry<'_>| {
                let corners = boxes::corners(other).unwrap_or_default();
                Wkb::line(Dimensions::Xyz, corners.map(|corner| Coord { z: corner.z, ..at }))
            };
            match has_z {
                [true, _] => self.in_space(a, upright(flat[1], a).view()?)?,
                [_, true] => self.in_space(upright(flat[0], b).view()?, b)?,
                _ => return Ok(Some((flat, Dimensions::Xy))),
            }
        };
        Ok(ends.map(|ends| (ends.map(|[x, y, z]| Coord { x, y, z, m: 0.0 }), Dimensions::Xyz)))
    }

    fn in_plane(self, a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<[Coord; 2]>> {
        match self {
            Self::Nearest => proximity::nearest_points(a, b),
            Self::Farthest => proximity::farthest_points(a, b),
        }
    }

    fn in_space(self, a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<[Xyz; 2]>> {
        if let (Some(a), Some(b)) = (a.as_point(), b.as_point()) {
            let ends = [xyz(a), xyz(b)];
            return check(ends.as_flattened()).map(|()| Some(ends));
        }
        let segments_a = segments(a)?;
        let segments_b = segments(b)?;
        Ok(match self {
            Self::Nearest => nearest((&segments_a, faces(a)), (&segments_b, faces(b))),
            Self::Farthest => farthest(&segments_a, &segments_b),
        })
    }
}

fn check(ordinates: &[f64]) -> Result<()> {
    ordinates.iter().try_for_each(|ordinate| limit::finite("a coordinate", *ordinate).map(drop))
}

fn segments(geometry: Geometry<'_>) -> Result<Vec<Segment>> {
    let mut segments = Vec::with_capacity(geometry.coord_count());
    geometry.for_each_sequence(|path| match path.len() {
        1 => segments.extend(path.get(0).map(|point| [xyz(point); 2])),
        _ => segments.extend(path.segments().map(|(from, to)| [xyz(from), xyz(to)])),
    });
    check(segments.as_flattened().as_flattened()).map(|()| segments)
}

fn faces(geometry: Geometry<'_>) -> Vec<Face> {
    let mut faces = Vec::new();
    geometry.for_each_part(&mut |part| faces.extend(Face::of(part)));
    faces
}

fn nearest(
    (a, mut faces_a): (&[Segment], Vec<Face>),
    (b, mut faces_b): (&[Segment], Vec<Face>),
) -> Option<[Xyz; 2]> {
    // The faces are numbered after the segments.
    let index = |segments: &[Segment], faces: &[Face]| {
        let boxes = segments.iter().copied().map(envelope_of);
        Tree::new(boxes.chain(faces.iter().map(|face| face.corners)))
    };
    let tree_a = index(a, &faces_a);
    let tree_b = index(b, &faces_b);
    let mut least = f64::INFINITY;
    let mut nearest = None;
    tree_a.search(&tree_b, f64::INFINITY, tree::squared_gap, |first, second| {
        let ends = match (a.get(first), b.get(second)) {
            (Some(a), Some(b)) => Some(facet::nearest_between(*a, *b)),
            (Some(a), None) => faces_b[second - b.len()].nearest(*a, least),
            (None, Some(b)) => faces_a[first - a.len()].nearest(*b, least).map(|[b, a]| [a, b]),
            // Two faces are nearest at an edge of one of them.
            (None, None) => None,
        };
        if let Some(ends) = ends.filter(|ends| squared_distance(*ends) < least) {
            least = squared_distance(ends);
            nearest = Some(ends);
        }
        least
    });
    nearest
}

fn farthest(a: &[Segment], b: &[Segment]) -> Option<[Xyz; 2]> {
    let [tree_a, tree_b] = [a, b].map(|all| Tree::new(all.iter().copied().map(envelope_of)));
    let mut greatest = -1.0;
    let mut farthest = None;
    let bound = |a: &_, b: &_| -tree::squared_span(a, b);
    tree_a.search(&tree_b, f64::INFINITY, bound, |first, second| {
        for ends in a[first].into_iter().flat_map(|from| b[second].map(|to| [from, to])) {
            if squared_distance(ends) > greatest {
                greatest = squared_distance(ends);
                farthest = Some(ends);
            }
        }
        -greatest
    });
    farthest
}
