//! Checks on the numbers that steer an operation, so that none can hang it or exhaust memory.

use crate::{Bounded, Geometry, GeometryError, Result};

/// The most vertices that an operation may generate for one row.
pub const MAX_VERTICES: usize = 30_000_000;

/// Refuses to generate `count` vertices if that is too many. `fix` says how to ask for fewer.
pub fn vertices(count: f64, fix: &str) -> Result<usize> {
    if count <= MAX_VERTICES as f64 {
        return Ok(count as usize);
    }
    Err(GeometryError::new(format!(
        "the result would have more than {MAX_VERTICES} vertices\nhelp: {fix}"
    )))
}

/// The greatest size of a distance or an ordinate. Its cube is still finite; GEOS can loop for ever
/// once its products overflow.
const MAX_MAGNITUDE: f64 = 1e100;

/// `geometry` with its box, unless an x or a y is NaN, infinite or too large to compute with.
pub fn coordinates(geometry: Geometry<'_>) -> Result<Bounded<'_>> {
    let bounded = Bounded::new(geometry);
    bounded.check_finite()?;
    if !bounded.bounds.is_empty() {
        for ordinate in [bounded.bounds.min, bounded.bounds.max].as_flattened() {
            finite("a coordinate", *ordinate)?;
        }
    }
    Ok(bounded)
}

/// `value`, unless it is NaN, infinite or too large to compute with.
pub fn finite(name: &str, value: f64) -> Result<f64> {
    check(name, value, value.abs() <= MAX_MAGNITUDE, "a number from -1e100 to 1e100")
}

/// `value`, if it is finite and at least 0.
pub fn not_negative(name: &str, value: f64) -> Result<f64> {
    check(name, finite(name, value)?, value >= 0.0, "0 or more")
}

/// `value`, if it is finite and above 0.
pub fn positive(name: &str, value: f64) -> Result<f64> {
    check(name, finite(name, value)?, value > 0.0, "more than 0")
}

/// `value`, if it is from 0 to 1.
pub fn fraction(name: &str, value: f64) -> Result<f64> {
    check(name, value, (0.0..=1.0).contains(&value), "from 0 to 1")
}

/// `value`, if it is from `least` to `most`.
pub fn between(name: &str, value: i64, least: i64, most: i64) -> Result<i64> {
    if (least..=most).contains(&value) {
        return Ok(value);
    }
    Err(GeometryError::new(format!("{name} must be from {least} to {most}, not {value}")))
}

#[inline]
fn check(name: &str, value: f64, is_allowed: bool, allowed: &str) -> Result<f64> {
    if is_allowed {
        Ok(value)
    } else {
        Err(GeometryError::new(format!("{name} must be {allowed}, not {value:?}")))
    }
}
