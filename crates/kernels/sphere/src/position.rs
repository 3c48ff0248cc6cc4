//! One spelling for each point of the sphere.

use craton_geometry::Xy;
use craton_geometry::geodesy::wrap_longitude;

/// A canonical ordinate is a whole number of 2^-64 degrees, which is under a hundredth of a picometre on the ground.
pub(crate) const STEPS_PER_DEGREE: f64 = (1_u128 << 64) as f64;

/// The position with a longitude from -180 up to but not including 180, which is 0 at a pole. Two canonical positions are
/// the same point of the sphere only if they are equal.
#[inline]
pub fn canonical([longitude, latitude]: Xy) -> Xy {
    let longitude = if latitude.abs() == 90.0 { 0.0 } else { canonical_longitude(longitude) };
    [longitude, in_steps(latitude)]
}

#[inline]
pub(crate) fn canonical_longitude(degrees: f64) -> f64 {
    let wrapped = wrap_longitude(degrees);
    if wrapped == 180.0 { -180.0 } else { in_steps(wrapped) }
}

/// Rounds to a whole number of steps, as every larger double already is, and turns -0 into 0.
#[inline]
pub(crate) fn in_steps(degrees: f64) -> f64 {
    if degrees.abs() >= 1.0 / 2048.0 {
        degrees
    } else {
        (degrees * STEPS_PER_DEGREE).round() / STEPS_PER_DEGREE + 0.0
    }
}

/// A canonical position as the key of a map.
pub(crate) fn key(position: Xy) -> [u64; 2] {
    position.map(f64::to_bits)
}

/// A map with a fast hash.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
