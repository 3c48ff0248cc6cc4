//! Coordinates in degrees, minutes and seconds, or with the letter of their hemisphere.

/// What may follow degrees, minutes and seconds, as keyboards and word processors write them.
const UNITS: [&[&str]; 3] =
    [&["°", "º", "˚", "deg", "d"], &["'", "′", "’", "´", "m"], &["\"", "″", "”", "''", "′′", "’’"]];

/// The letters of each axis's hemispheres, with the positive one first.
const HEMISPHERES: [[char; 2]; 2] = [['E', 'W'], ['N', 'S']];

/// The words that a column of hemispheres may hold for each axis, with the positive side first.
pub const HEMISPHERE_NAMES: [[[&str; 5]; 2]; 2] = [
    [["E", "e", "East", "east", "EAST"], ["W", "w", "West", "west", "WEST"]],
    [["N", "n", "North", "north", "NORTH"], ["S", "s", "South", "south", "SOUTH"]],
];

/// The axis and the sign of a hemisphere's letter.
fn hemisphere(letter: char) -> Option<(usize, f64)> {
    HEMISPHERES.iter().enumerate().find_map(|(axis, letters)| {
        let side = letters.iter().position(|known| known.eq_ignore_ascii_case(&letter))?;
        Some((axis, [1.0, -1.0][side]))
    })
}

/// The signed degrees of a coordinate such as `48°30'15"N`, `W 2 15.5`, `-0:45:00`, `48.5N` or
/// `483015N`, and the axis that its letter names.
pub fn parse(text: &str) -> Option<(f64, Option<usize>)> {
    let mut text = text.trim();
    // In `48d30m15s` the last letter is the unit of seconds, and no hemisphere.
    if text.contains('m') {
        text = text.strip_suffix('s').unwrap_or(text);
    }
    let first = text.chars().next()?;
    let last = text.chars().next_back()?;
    let (side, rest) = match (hemisphere(first), hemisphere(last)) {
        (Some(side), _) => (Some(side), &text[1..]),
        (None, Some(side)) => (Some(side), &text[..text.len() - 1]),
        (None, None) => (None, text.strip_prefix(['-', '\u{2212}', '+']).unwrap_or(text)),
    };
    let axis = side.map(|(axis, _)| axis);
    let sign = side.map_or(if matches!(first, '-' | '\u{2212}') { -1.0 } else { 1.0 }, |it| it.1);
    let rest = rest.trim();
    let is_lone_number = rest.chars().all(is_numeral);
    let [degrees, minutes, seconds] = match axis {
        Some(axis) if is_lone_number => packed(rest, axis)?,
        None if is_lone_number => return None,
        _ => parts(rest)?,
    };
    let angle = (degrees * 3600.0 + minutes * 60.0 + seconds) / 3600.0;
    // Decimal degrees are kept as they are, since multiplying and dividing could change their last
    // digit.
    let angle = if minutes + seconds == 0.0 { degrees } else { angle };
    let limit = if axis == Some(1) { 90.0 } else { 360.0 };
    // Seconds that were rounded up may be 60.
    (minutes < 60.0 && seconds <= 60.0 && angle <= limit).then_some((sign * angle + 0.0, axis))
}

fn is_numeral(character: char) -> bool {
    matches!(character, '0'..='9' | '.' | ',')
}

fn number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok()
}

/// Degrees, minutes and seconds with units or separators between them. Only the last of those
/// present may have a fraction.
fn parts(mut text: &str) -> Option<[f64; 3]> {
    let mut parts = [0.0; 3];
    for (index, units) in UNITS.iter().enumerate() {
        let rest = text.trim_start_matches(is_numeral);
        let digits = &text[..text.len() - rest.len()];
        parts[index] = number(digits)?;
        let rest = rest.trim_start();
        let mut ends = units.iter().chain(&[":", "-"]);
        // A minus sign at the end is no separator.
        let after = if rest == "-" { None } else { ends.find_map(|end| rest.strip_prefix(end)) };
        text = after.unwrap_or(rest).trim_start();
        if text.is_empty() || (index == 2 && text == "s") {
            return Some(parts);
        }
        if digits.contains(['.', ',']) {
            return None;
        }
    }
    None
}

/// Parses a bare number that has a hemisphere letter: decimal degrees, or the nautical `DDMM` and
/// `DDMMSS`. A longitude has three digits of degrees.
fn packed(text: &str, axis: usize) -> Option<[f64; 3]> {
    let digits = [3, 2][axis];
    let whole = text.find(['.', ',']).unwrap_or(text.len());
    match whole.saturating_sub(digits) {
        0 => Some([number(text)?, 0.0, 0.0]),
        2 => Some([number(&text[..digits])?, number(&text[digits..])?, 0.0]),
        4 => {
            let (minutes, seconds) = text[digits..].split_at(2);
            Some([number(&text[..digits])?, number(minutes)?, number(seconds)?])
        }
        _ => None,
    }
}
