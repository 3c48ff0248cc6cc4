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
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(value);
        out.push_str(text.strip_suffix(".0").unwrap_or(text));
    } else {
        // `ryu` would use an exponent here. Writing to a string cannot fail.
        let _ = write!(out, "{value}");
    }
    round(out, start, decimals);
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
