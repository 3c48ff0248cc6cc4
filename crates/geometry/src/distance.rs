//! Planar distance.

use crate::locate::Crossings;
use crate::{Bounded, Bounds, Geometry, Indexes, Kind, Location, Operand, Result, Xy};

/// The least distance between `a` and `b`, which is 0 where they intersect.
///
/// It is `None` if either is empty, or has a NaN or infinite coordinate.
pub fn between(a: Geometry<'_>, b: Geometry<'_>) -> Option<f64> {
    let (mut a_indexes, mut b_indexes) = (Indexes::default(), Indexes::default());
    let mut a = Operand { bounded: Bounded::new(a), indexes: &mut a_indexes };
    between_operands(&mut a, &mut Operand { bounded: Bounded::new(b), indexes: &mut b_indexes })
        .ok()?
}

/// As [`between`], but reusing indexes, and with an error for a coordinate that is not finite.
#[inline]
pub fn between_operands(a: &mut Operand<'_>, b: &mut Operand<'_>) -> Result<Option<f64>> {
    if a.bounded.bounds.is_empty() || b.bounded.bounds.is_empty() {
        return Ok(None);
    }
    a.bounded.check_finite()?;
    b.bounded.check_finite()?;
    let is_point = |operand: &Operand<'_>| operand.bounded.geometry.kind() == Kind::Point;
    let squared = match (is_point(a), is_point(b)) {
        (true, true) => squared_between(a.bounded.bounds.min, b.bounded.bounds.min),
        (false, true) if a.prefers_scan() => squared_to_point(&a.bounded, b.bounded.bounds.min),
        (true, false) if b.prefers_scan() => squared_to_point(&b.bounded, a.bounded.bounds.min),
        _ => {
            let may_meet = a.bounded.bounds.intersects(&b.bounded.bounds);
            let (a, b) = (a.outlined(), b.outlined());
            if may_meet && a.contact(b).intersects() { 0.0 } else { a.gap(b).squared }
        }
    };
    Ok(Some(squared.sqrt()))
}

/// The square of the distance between two positions.
#[inline]
pub fn squared_between(a: Xy, b: Xy) -> f64 {
    let (dx, dy) = (a[0] - b[0], a[1] - b[1]);
    dx * dx + dy * dy
}

/// The square of the distance from `point` to a segment.
///
/// Rounding never takes it below the gap to the segment's box, nor above the distance to either
/// end. So a search that prunes by boxes finds the very same number as a scan.
#[inline]
pub(crate) fn squared_to_segment(point: Xy, [a, b]: [Xy; 2]) -> f64 {
    let (along, to_point) = ([b[0] - a[0], b[1] - a[1]], [point[0] - a[0], point[1] - a[1]]);
    let (length, reach) = (squared_between(a, b), along[0] * to_point[0] + along[1] * to_point[1]);
    let to_ends = squared_between(point, a).min(squared_between(point, b));
    if reach <= 0.0 || reach >= length {
        return to_ends;
    }
    let area = along[0] * to_point[1] - along[1] * to_point[0];
    let to_box = Bounds::of_segment([a, b]).squared_gap(&Bounds::of_point(point));
    (area * area / length).max(to_box).min(to_ends)
}

fn squared_to_point(shape: &Bounded<'_>, point: Xy) -> f64 {
    let may_meet = shape.bounds.covers(&Bounds::of_point(point));
    let mut least = f64::INFINITY;
    shape.geometry.for_each_part(&mut |part| {
        let mut crossings = Crossings::default();
        part.for_each_sequence(|coords| {
            let mut positions = coords.positions();
            let Some(mut from) = positions.next() else { return };
            least = least.min(squared_between(point, from));
            for to in positions {
                least = least.min(squared_to_segment(point, [from, to]));
                from = to;
            }
            if may_meet {
                crossings.add(coords, point);
            }
        });
        if crossings.touches
            || (part.kind() == Kind::Polygon && crossings.location() == Location::Interior)
        {
            least = 0.0;
        }
    });
    least
}
