//! Squared planar distances from a point to a point, a segment, a path or a whole geometry, with no index.

use crate::locate::Crossings;
use crate::{Bounded, Bounds, Coords, Kind, Location, Xy};

/// The square of the distance between two positions.
#[inline]
pub fn squared_between(a: Xy, b: Xy) -> f64 {
    let dx = a[0] - b[0];
    let dy = a[1] - b[1];
    dx * dx + dy * dy
}

/// The square of the distance from `point` to a segment.
///
/// Rounding never takes it below the gap to the segment's box, nor above the distance to either
/// end. So a search that prunes by boxes finds the very same number as a scan.
#[inline]
pub(crate) fn squared_to_segment(point: Xy, [a, b]: [Xy; 2]) -> f64 {
    let along = [b[0] - a[0], b[1] - a[1]];
    let to_point = [point[0] - a[0], point[1] - a[1]];
    let length = squared_between(a, b);
    let projection = along[0] * to_point[0] + along[1] * to_point[1];
    let to_ends = squared_between(point, a).min(squared_between(point, b));
    if projection <= 0.0 || projection >= length {
        return to_ends;
    }
    let area = along[0] * to_point[1] - along[1] * to_point[0];
    let to_box = Bounds::of_segment([a, b]).squared_gap(&Bounds::of_point(point));
    (area * area / length).max(to_box).min(to_ends)
}

/// The square of the distance from a finite geometry that is not empty to a finite point, by a scan
/// of its edges. It is the very number that an edge index gives.
pub fn squared_to_point(shape: &Bounded<'_>, point: Xy) -> f64 {
    let may_meet = shape.bounds.covers(&Bounds::of_point(point));
    // Rounding leaves a point on an edge no further from it than this.
    let tolerance = 1e-28 * squared_between(shape.bounds.min, shape.bounds.max) + f64::MIN_POSITIVE;
    let mut least = f64::INFINITY;
    shape.geometry.for_each_part(&mut |part| {
        part.for_each_sequence(|coords| least = least.min(squared_to_path(coords, point)));
        let is_polygon = part.kind() == Kind::Polygon;
        if may_meet && (is_polygon || least <= tolerance) {
            let mut crossings = Crossings::default();
            part.for_each_sequence(|coords| crossings.add(coords, point));
            if crossings.touches || (is_polygon && crossings.location() == Location::Interior) {
                least = 0.0;
            }
        }
    });
    least
}

/// The least of [`squared_to_segment`] over the edges. Most are nearest at an end.
#[inline]
pub(crate) fn squared_to_path(path: Coords<'_>, point: Xy) -> f64 {
    let mut positions = path.positions();
    let Some(mut from) = positions.next() else { return f64::INFINITY };
    let mut least = squared_between(point, from);
    for to in positions {
        let to_end = squared_between(point, to);
        least = if to_end < least { to_end } else { least };
        let projection =
            (to[0] - from[0]) * (point[0] - from[0]) + (to[1] - from[1]) * (point[1] - from[1]);
        let gap = Bounds::of_segment([from, to]).squared_gap(&Bounds::of_point(point));
        if (projection > 0.0) & (projection < squared_between(from, to)) & (gap < least) {
            least = least.min(squared_to_segment(point, [from, to]));
        }
        from = to;
    }
    least
}
