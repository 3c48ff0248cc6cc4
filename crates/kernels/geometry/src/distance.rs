//! The least planar distance between two geometries. A point is compared by a scan of the edges,
//! and any other pair by a branch-and-bound search of their edge indexes.

pub use crate::point_distance::{squared_between, squared_to_point};
use crate::{Bounded, Geometry, Indexes, Kind, Operand, Result};

/// The least distance between `a` and `b`, which is 0 where they intersect.
///
/// It is `None` if either is empty, or has a NaN or infinite coordinate.
pub fn between(a: Geometry<'_>, b: Geometry<'_>) -> Option<f64> {
    let mut a_indexes = Indexes::default();
    let mut b_indexes = Indexes::default();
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
            let a = a.indexed_edges();
            let b = b.indexed_edges();
            if may_meet && a.contact(b).intersects() { 0.0 } else { a.gap(b).squared }
        }
    };
    Ok(Some(squared.sqrt()))
}
