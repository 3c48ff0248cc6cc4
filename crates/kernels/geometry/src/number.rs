//! Printing an ordinate.

use std::fmt::Write;

/// Appends the shortest text that reads back as `value`, rounded to at most `decimals` places.
///
/// As in PostGIS, magnitudes outside 1e-8 to 1e15 get an exponent.
pub(crate) fn write(value: f64, decimals: Option<usize>, out: &mut String) {
    if value == 0.0 {
        return out.push('0');
    }
    if !value.is_finite() {
        let name = if value > 0.0 { "Infinity" } else { "-Infinity" };
        return out.push_str(if value.is_nan() { "NaN" } else { name });
    }
    if decimals.is_some_and(|decimals| write_scaled(value, decimals, out)) {
        return;
    }
    let start = out.len();
    if value.abs() <= 1e-8 || value.abs() >= 1e15 {
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        out.push_str(mantissa);
        round(out, start, decimals);
        out.push_str(if exponent.starts_with('-') { "e" } else { "e+" });
        return out.push_str(exponent);
    }
    if value.abs() >= 1e-5 {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(value);
        out.push_str(text.strip_suffix(".0").unwrap_or(text));
        // There are at most 17 digits, of which a number from 10 up has two before its point.
        if decimals >= Some(15) && value.abs() >= 10.0 {
            return;
        }
    } else {
        // `zmij` would use an exponent here. Writing to a string cannot fail.
        let _ = write!(out, "{value}");
    }
    round(out, start, decimals);
}

/// Prints `value` as a whole number of its last places, if that is sure to give the same text.
#[inline]
fn write_scaled(value: f64, decimals: usize, out: &mut String) -> bool {
    const SCALES: [f64; 11] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10];
    // Below this, the product and the shortest text are both within 0.001 of the exact product.
    const LIMIT: f64 = 4e12;
    let Some(scaled) = SCALES.get(decimals).map(|scale| value.abs() * scale) else { return false };
    let units = (scaled + 0.5) as i64;
    if !(value.abs() > 1e-8 && scaled < LIMIT && units > 0 && (scaled - units as f64).abs() < 0.49)
    {
        return false;
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units.unsigned_abs());
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
    if value < 0.0 {
        out.push('-');
    }
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if let Some(last) = fraction.bytes().rposition(|digit| digit != b'0') {
        out.push('.');
        (fraction.len()..decimals).for_each(|_| out.push('0'));
        out.push_str(&fraction[..=last]);
    }
    true
}

/// Rounds the decimal number at `out[start..]`, half to even, and drops trailing zeros.
fn round(out: &mut String, start: usize, decimals: Option<usize>) {
    let (Some(decimals), Some(point)) = (decimals, out[start..].find('.')) else { return };
    let cut = (start + point + 1).saturating_add(decimals);
    let Some(dropped) = out.get(cut..).filter(|dropped| !dropped.is_empty()) else { return };
    let is_odd = out[..cut].trim_end_matches('.').ends_with(['1', '3', '5', '7', '9']);
    let rounds_up = dropped > "5" || (dropped == "5" && is_odd);
    out.truncate(cut);
    if rounds_up {
        increment(out, start + usize::from(out[start..].starts_with('-')));
    }
    out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
    if &out[start..] == "-0" {
        out.remove(start);
    }
}

/// Adds one in the last place to the unsigned decimal number at `out[start..]`.
fn increment(out: &mut String, start: usize) {
    for at in (start..out.len()).rev() {
        match out.as_bytes()[at] {
            b'.' => {}
            b'9' => out.replace_range(at..=at, "0"),
            digit => {
                return out.replace_range(at..=at, char::from(digit + 1).encode_utf8(&mut [0]));
            }
        }
    }
    out.insert(start, '1');
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    #[test]
    fn scaling_gives_what_rounding_the_shortest_text_does() {
        let mut random = StdRng::seed_from_u64(3);
        for _ in 0..50_000 {
            let digits =
                random.random_range(-2_000_000_i64..2_000_000).pow(random.random_range(1..3));
            let value = digits as f64 / 10_f64.powi(random.random_range(0..12));
            let decimals = Some(random.random_range(0..17));
            let mut found = String::new();
            let mut expected = format!("{value}");
            super::write(value, decimals, &mut found);
            super::round(&mut expected, 0, decimals);
            assert!(found == expected || value.abs() <= 1e-8, "{value} to {decimals:?}: {found}");
        }
    }

    #[test]
    fn prints_and_rounds() {
        let cases = [
            (10.0, None, "10"),
            (0.1 + 0.2, None, "0.30000000000000004"),
            (0.1 + 0.2, Some(15), "0.3"),
            (-99.96, Some(1), "-100"),
            (-0.004, Some(2), "0"),
            (2.5, Some(0), "2"),
            (0.135, Some(2), "0.14"),
            (0.000002, None, "0.000002"),
            (1.25e20, Some(1), "1.2e+20"),
            (5e-324, None, "5e-324"),
        ];
        for (value, decimals, expected) in cases {
            let mut text = "100 ".to_owned();
            super::write(value, decimals, &mut text);
            assert_eq!(text, format!("100 {expected}"));
        }
    }
}
