//! The decimal digits of doubles, found without printing them.
//!
//! Whole numbers below 2⁵³ and the powers of ten up to 10²² are exact as doubles. So one division of
//! the first by the second gives the very double that is nearest to a decimal.

/// The significant digits that any decimal keeps on its way through a double.
pub(super) const DOUBLE_DIGITS: i32 = 15;
/// Every double from here up is a whole number.
const ALL_WHOLE: f64 = (1u64 << 52) as f64;

const POWERS_OF_TEN: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// The direction in which a number is rounded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounding {
    HalfAwayFromZero,
    TowardsZero,
    Up,
    Down,
}

/// Ten to a power, if a double holds it exactly.
pub(super) fn power_of_ten(exponent: i32) -> Option<f64> {
    POWERS_OF_TEN.get(usize::try_from(exponent).ok()?).copied()
}

/// Rounds half to even. On baseline x86-64 the standard library's method is a call for each value.
pub(super) fn round_half_even(x: f64) -> f64 {
    if x.abs() < ALL_WHOLE { ((x.abs() + ALL_WHOLE) - ALL_WHOLE).copysign(x) } else { x }
}

/// The decimal places that leave `x` with `digits` significant digits, if they are from 0 to 22.
pub(super) fn places_for(x: f64, digits: i32) -> Option<i32> {
    let binary_exponent = (x.abs().to_bits() >> 52) as i32 - 1023;
    // The factor is log₁₀2 in fixed point. The decimal exponent is this or one more.
    let places = digits - 1 - ((binary_exponent * 78_913) >> 18);
    let is_too_many = x.abs() * power_of_ten(places)? >= power_of_ten(digits)?;
    Some(places - i32::from(is_too_many)).filter(|&places| places >= 0)
}

/// Rounds to `digits` significant digits, as PostgreSQL does to make a `numeric` of a float.
pub(super) fn round_significant(x: f64, digits: i32) -> f64 {
    if x == 0.0 || !x.is_finite() {
        return x + 0.0;
    }
    let Some(scale) = places_for(x, digits).and_then(power_of_ten) else {
        let rounded = format!("{x:.*e}", digits as usize - 1).parse().ok();
        return rounded.filter(|rounded: &f64| rounded.is_finite()).unwrap_or(x);
    };
    let scaled = x * scale;
    let mut units = round_half_even(scaled);
    if (scaled - units).abs() == 0.5 {
        // The product may only have been rounded to a tie.
        let lost = x.mul_add(scale, -scaled);
        if lost != 0.0 {
            units = scaled + 0.5f64.copysign(lost);
        }
    }
    units / scale
}

/// Removes the binary rounding error from the result of one operation on decimals.
///
/// That error is at most a few units in the last place of `magnitude`. If a decimal of 15 digits is
/// that near, it is taken for the true result. Otherwise the result has more digits, and is kept.
pub(super) fn snap(result: f64, magnitude: f64) -> f64 {
    let finest = if magnitude < 1.0 { POWERS_OF_TEN[22] } else { 1.0 };
    let scale = places_for(magnitude, DOUBLE_DIGITS).and_then(power_of_ten).unwrap_or(finest);
    let decimal = round_half_even(result * scale) / scale;
    let is_near = (decimal - result).abs() <= 2.0 * f64::EPSILON * magnitude;
    // Adding zero turns -0, which no decimal is, into 0.
    (if is_near { decimal } else { result }) + 0.0
}

/// Rounds the decimal that `x` prints as, so that 1.005 goes up though its double is a little less.
pub(super) fn round_places(x: f64, places: i32, rounding: Rounding) -> Option<f64> {
    let scale = power_of_ten(places.checked_abs()?)?;
    let size = x.abs();
    let scaled = if places < 0 { size / scale } else { size * scale };
    if scaled >= ALL_WHOLE / 2.0 {
        return None;
    }
    let value_of = |units: f64| if places < 0 { units * scale } else { units / scale };
    let nearest = round_half_even(scaled);
    let below = if value_of(nearest) > size { nearest - 1.0 } else { nearest };
    let grows = match rounding {
        Rounding::HalfAwayFromZero => size >= value_of(below + 0.5),
        Rounding::TowardsZero => false,
        Rounding::Up => x > 0.0 && size > value_of(below),
        Rounding::Down => x < 0.0 && size > value_of(below),
    };
    Some(value_of(below + f64::from(grows)).copysign(x) + 0.0)
}
