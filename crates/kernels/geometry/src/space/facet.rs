//! The segments and flat faces that a geometry is made of in space, and where two come nearest.

use super::tree::{Envelope, envelope_of, union};
use super::{Xyz, squared_distance, xyz};
use crate::segment::meeting;
use crate::{Bounded, Bounds, Coord, Geometry, Indexes, Location, Operand, Wkb, edit};

/// The two ends, which are the same for a point.
pub(super) type Segment = [Xyz; 2];

fn step(from: Xyz, to: Xyz) -> Xyz {
    [0, 1, 2].map(|axis| to[axis] - from[axis])
}

fn dot(a: Xyz, b: Xyz) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Xyz, b: Xyz) -> Xyz {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn moved(from: Xyz, by: Xyz, times: f64) -> Xyz {
    [0, 1, 2].map(|axis| from[axis] + by[axis] * times)
}

/// The position as it is seen along an axis.
fn seen_along(axis: usize, position: Xyz) -> [f64; 2] {
    [position[(axis + 1) % 3], position[(axis + 2) % 3]]
}

fn nearest_on([start, end]: Segment, point: Xyz) -> Xyz {
    let along = step(start, end);
    let projection = dot(along, step(start, point));
    let length = dot(along, along);
    if projection <= 0.0 {
        start
    } else if projection >= length {
        end
    } else {
        moved(start, along, projection / length)
    }
}

/// A point of each segment, as near as any. They are the very same point where the segments meet.
pub(super) fn nearest_between(a: Segment, b: Segment) -> [Xyz; 2] {
    let along_a = step(a[0], a[1]);
    let along_b = step(b[0], b[1]);
    let normal = cross(along_a, along_b);
    let share = dot(cross(step(a[0], b[0]), along_b), normal) / dot(normal, normal);
    // They are nearest at an end of one, or else where the whole lines are.
    let inner = if share > 0.0 && share < 1.0 { moved(a[0], along_a, share) } else { a[0] };
    let from_a = [a[0], a[1], inner].map(|point| [point, nearest_on(b, point)]);
    let from_b = b.map(|point| [nearest_on(a, point), point]);
    let nearest = from_a.into_iter().chain(from_b).fold(from_a[0], |best, ends| {
        if squared_distance(ends) < squared_distance(best) { ends } else { best }
    });
    let rounding = 1e-20 * (dot(along_a, along_a) + dot(along_b, along_b) + dot(a[0], a[0]));
    if squared_distance(nearest) <= rounding && meet(a, b) { [nearest[0]; 2] } else { nearest }
}

/// Whether two segments meet, exactly: they lie in one plane, and meet when seen along each axis.
fn meet(a: Segment, b: Segment) -> bool {
    let [p, q, r, s] = [a[0], a[1], b[0], b[1]].map(|[x, y, z]| robust::Coord3D { x, y, z });
    let seen = |axis: usize, segment: Segment| segment.map(|end| seen_along(axis, end));
    robust::orient3d(p, q, r, s) == 0.0
        && (0..3).all(|axis| meeting(seen(axis, a), seen(axis, b)).is_some())
}

/// The inside of a polygon, in the plane through its first vertex that best fits its shell.
pub(super) struct Face {
    pub corners: Envelope,
    origin: Xyz,
    normal: Xyz,
    /// The axis that it most nearly faces, and the polygon as it is seen along that.
    axis: usize,
    projected: Wkb,
    bounds: Bounds,
    indexes: Indexes,
}

impl Face {
    /// The face of a polygon that has an area.
    pub fn of(polygon: Geometry<'_>) -> Option<Self> {
        let shell = polygon.rings()?.next()?;
        let origin = xyz(shell.get(0)?);
        let mut normal = [0.0; 3];
        let mut corners = [origin; 2];
        for (from, to) in shell.segments() {
            normal = moved(normal, cross(step(origin, xyz(from)), step(origin, xyz(to))), 1.0);
            corners = union(corners, envelope_of([xyz(from), xyz(to)]));
        }
        let axis = (0..3).max_by(|a, b| normal[*a].abs().total_cmp(&normal[*b].abs()))?;
        if normal[axis] == 0.0 {
            return None;
        }
        // A power of two keeps the products below in range, and rounds nothing.
        let scale = normal[axis].abs().log2().floor().exp2();
        let normal = normal.map(|component| component / scale);
        let projected = edit::map(polygon, |coord| {
            let [x, y] = seen_along(axis, xyz(coord));
            Coord { x, y, ..coord }
        });
        let bounds = Bounded::new(projected.view().ok()?).bounds;
        Some(Self { corners, origin, normal, axis, projected, bounds, indexes: Indexes::default() })
    }

    /// A point of `segment` and the point of the face below it, if the square of their distance is
    /// under `limit`. Where they are nearest at the face's edge, this need find nothing.
    pub fn nearest(&mut self, segment: Segment, mut limit: f64) -> Option<[Xyz; 2]> {
        let heights = segment.map(|end| dot(self.normal, step(self.origin, end)));
        if (heights[0] < 0.0) != (heights[1] < 0.0) {
            let share = heights[0] / (heights[0] - heights[1]);
            let crossing = moved(segment[0], step(segment[0], segment[1]), share);
            if self.holds(crossing) {
                return Some([crossing; 2]);
            }
        }
        let mut nearest = None;
        for (end, height) in segment.into_iter().zip(heights) {
            let ends = [end, moved(end, self.normal, -height / dot(self.normal, self.normal))];
            if squared_distance(ends) < limit && self.holds(ends[1]) {
                limit = squared_distance(ends);
                nearest = Some(ends);
            }
        }
        nearest
    }

    /// Whether a point of its plane lies in it.
    fn holds(&mut self, point: Xyz) -> bool {
        let point = seen_along(self.axis, point);
        let Ok(geometry) = Geometry::reopen(&self.projected.0) else { return false };
        let bounded = Bounded { geometry, bounds: self.bounds, is_finite: true };
        self.bounds.covers(&Bounds::of_point(point))
            && Operand { bounded, indexes: &mut self.indexes }.locate(point) != Location::Exterior
    }
}
