//! Distances written with a unit.

use datafusion::common::{Result, plan_err};

/// The spellings of each unit, and its length in metres.
const UNITS: &[(&[&str], f64)] = &[
    (&["m", "metre", "metres", "meter", "meters"], 1.0),
    (&["km", "kilometre", "kilometres", "kilometer", "kilometers"], 1000.0),
    (&["mi", "mile", "miles"], 1609.344),
    (&["ft", "foot", "feet"], 0.3048),
];

/// The metres in a finite number and a unit, such as `500 m`, `1.5km`, `2 mi` or `-30 ft`.
pub fn parse_length(text: &str) -> Result<f64> {
    let trimmed = text.trim();
    let number = trimmed.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let is_unit = |name: &&str| name.eq_ignore_ascii_case(&trimmed[number.len()..]);
    let unit = UNITS.iter().find(|(names, _)| names.iter().any(is_unit));
    match (number.trim_end().parse::<f64>(), unit) {
        (Ok(number), Some((_, metres))) if (number * metres).is_finite() => Ok(number * metres),
        _ => plan_err!(
            "{text:?} is not a distance with a unit\n\
             help: write a number and m, km, mi or ft, as in '500 m'"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_length;

    #[test]
    fn reads_each_unit() {
        for (text, metres) in
            [("500 m", 500.0), (" 1.5KM ", 1500.0), ("2 miles", 3218.688), ("-1e3 ft", -304.8)]
        {
            assert_eq!(parse_length(text).unwrap(), metres, "{text}");
        }
    }

    #[test]
    fn refuses_anything_else() {
        for text in ["500", "m", "", "5 parsecs", "NaN m", "inf km", "1e308 km", "5 m m", "5 µm"] {
            assert!(parse_length(text).is_err(), "{text}");
        }
    }
}
