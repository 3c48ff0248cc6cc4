//! The robust orientation predicate: which side of a line a point lies on, exactly, for any finite
//! coordinates. A floating-point filter comes first, then Shewchuk's adaptive expansions, then big
//! integers.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::float::FloatCore;

use crate::{Coords, Xy};

/// Twice the signed area of the triangle in floating point, and whether its sign is certain.
///
/// The bound is Shewchuk's for this expression, rounded up, plus the smallest normal number to
/// cover underflow. Overflow gives infinity or NaN, which are never certain.
#[inline]
pub(crate) fn estimate(a: Xy, b: Xy, point: Xy) -> (f64, bool) {
    let left = (a[0] - point[0]) * (b[1] - point[1]);
    let right = (a[1] - point[1]) * (b[0] - point[0]);
    let area = left - right;
    let error = 2.0 * f64::EPSILON * (left.abs() + right.abs()) + f64::MIN_POSITIVE;
    (area, area.abs() > error)
}

/// `Greater` if `point` is left of the line from `a` to `b`, `Less` if right, `Equal` if on it.
#[inline]
pub fn side(a: Xy, b: Xy, point: Xy) -> Ordering {
    match estimate(a, b, point) {
        (area, true) => area.total_cmp(&0.0),
        _ => exact_side(a, b, point),
    }
}

/// Whether a closed ring that does not cross itself runs clockwise. One of no area does not.
pub fn is_clockwise(ring: Coords<'_>) -> bool {
    // It turns the way that it runs at its lowest vertex, or the leftmost of those.
    let mut lowest = (0, [f64::INFINITY; 2]);
    for (index, [x, y]) in ring.positions().enumerate() {
        if y <= lowest.1[1] && (y < lowest.1[1] || x < lowest.1[0]) {
            lowest = (index, [x, y]);
        }
    }
    let (index, corner) = lowest;
    let count = ring.len();
    let others = (index..count).chain(0..index).map(|index| ring.xy(index));
    let mut others = others.filter(|position| *position != corner);
    let neighbours = others.next().zip(others.next_back());
    neighbours.is_some_and(|(after, before)| side(before, corner, after) == Ordering::Less)
}

#[cold]
fn exact_side(a: Xy, b: Xy, point: Xy) -> Ordering {
    // Floating-point expansions are exact only while no product underflows or overflows.
    let is_moderate = |value: &f64| *value == 0.0 || (1e-120..1e120).contains(&value.abs());
    if [a, b, point].as_flattened().iter().all(is_moderate) {
        let [a, b, point] = [a, b, point].map(|[x, y]| robust::Coord { x, y });
        return robust::orient2d(a, b, point).partial_cmp(&0.0).unwrap_or(Ordering::Equal);
    }
    let [[ax, ay], [bx, by], [x, y]] = [a, b, point].map(|position| position.map(as_integer));
    ((ax - &x) * (by - &y)).cmp(&((ay - &y) * (bx - &x)))
}

/// `value` times 2^1075, which is a whole number for every finite double.
pub(crate) fn as_integer(value: f64) -> BigInt {
    let (mantissa, exponent, sign) = value.integer_decode();
    BigInt::from(i64::from(sign) * mantissa as i64) << (exponent + 1075)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_underflow_and_overflow() {
        let tiny = 0.0_f64.next_up();
        assert_eq!(side([-0.25, -0.25], [0.25, 0.25], [0.0, tiny]), Ordering::Greater);
        assert_eq!(side([-0.25, -0.25], [0.25, 0.25], [tiny, 0.0]), Ordering::Less);
        assert_eq!(side([-0.25, -0.25], [0.25, 0.25], [tiny, tiny]), Ordering::Equal);
        assert_eq!(side([-1e308, -1e308], [1e308, 1e308], [1.0, 1.0]), Ordering::Equal);
        assert_eq!(side([-1e308, -1e308], [1e308, 1e308], [1.0, 2.0]), Ordering::Greater);
    }
}
