//! Geohashes: halvings of longitude and latitude in turn, five to a character.

use craton_geometry::{Bounds, GeometryError, Result, Xy};

const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
const WORLD: Bounds = Bounds { min: [-180.0, -90.0], max: [180.0, 90.0] };

/// The characters that PostGIS gives a point. They fix it to a few nanometres.
const POINT_LENGTH: usize = 20;

fn middle(cell: &Bounds, axis: usize) -> f64 {
    (cell.min[axis] + cell.max[axis]) / 2.0
}

/// The middle of a box.
pub fn center(cell: &Bounds) -> Xy {
    [0, 1].map(|axis| middle(cell, axis))
}

#[inline]
fn halve(cell: &mut Bounds, axis: usize, is_upper: bool) {
    let middle = middle(cell, axis);
    *if is_upper { &mut cell.min[axis] } else { &mut cell.max[axis] } = middle;
}

/// The geohash of `length` characters whose cell holds `position`.
pub fn encode(position: Xy, length: usize) -> String {
    let mut hash = String::with_capacity(length.max(12) + 1);
    let mut append = |bits: u64, count: u64| {
        hash.extend(
            (0..count).rev().map(|at| char::from(ALPHABET[(bits >> (5 * at) & 31) as usize])),
        );
    };
    // The first thirty halvings of each axis are made at once.
    let mut cell = WORLD;
    let [x, y] = [0, 1].map(|axis| spread(narrow(&mut cell, axis, position[axis])));
    append(x << 1 | y, 12);
    for _ in (12..length).step_by(2) {
        let bits = (0..10).fold(0, |bits, step| {
            let is_upper = position[step % 2] >= middle(&cell, step % 2);
            halve(&mut cell, step % 2, is_upper);
            bits << 1 | u64::from(is_upper)
        });
        append(bits, 2);
    }
    hash.truncate(length);
    hash
}

/// Narrows an axis of the world to the one of its 2³⁰ slices that holds `value`, and numbers it.
fn narrow(cell: &mut Bounds, axis: usize, value: f64) -> u32 {
    const SLICES: u32 = 1 << 30;
    let start = cell.min[axis];
    let width = (cell.max[axis] - cell.min[axis]) / f64::from(SLICES);
    let edge = |slice: u32| start + width * f64::from(slice);
    // The edges are exact, but rounding may carry a value just below one up to it.
    let guess = (((value - start) / width) as u32).min(SLICES - 1);
    let slice = guess.saturating_sub((value < edge(guess)).into());
    (cell.min[axis], cell.max[axis]) = (edge(slice), edge(slice + 1));
    slice
}

/// The bits with a zero before each.
fn spread(bits: u32) -> u64 {
    let step = |bits: u64, shift: u32| (bits | bits << shift) & (u64::MAX / ((1 << shift) + 1));
    [16, 8, 4, 2, 1].into_iter().fold(bits.into(), step)
}

/// The length of the longest geohash whose cell has `bounds` clear of its inner edges.
pub fn fitting_length(bounds: &Bounds) -> usize {
    let mut cell = WORLD;
    let fits = |step: &usize| {
        let axis = step % 2;
        let middle = middle(&cell, step % 2);
        halve(&mut cell, axis, bounds.min[axis] > middle);
        bounds.min[axis] > middle || bounds.max[axis] < middle
    };
    if bounds.min == bounds.max {
        POINT_LENGTH
    } else {
        (0..5 * POINT_LENGTH).take_while(fits).count() / 5
    }
}

/// The cell of a geohash in either letter case, or of its first `length` characters if that is 0 or
/// more.
pub fn decode(hash: &str, length: Option<i64>) -> Result<Bounds> {
    let length = length.and_then(|length| usize::try_from(length).ok()).unwrap_or(usize::MAX);
    let mut cell = WORLD;
    for (index, letter) in hash.chars().take(length).enumerate() {
        let digit =
            ALPHABET.iter().position(|known| char::from(*known) == letter.to_ascii_lowercase());
        let digit =
            digit.ok_or_else(|| GeometryError::new(format!("a geohash cannot hold {letter:?}")))?;
        (0..5).for_each(|bit| halve(&mut cell, (index + bit) % 2, digit << bit & 16 != 0));
    }
    Ok(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_holds_its_lower_edges_and_nothing_below_them() {
        for hash in ["s00000000000", "9qqj7nmxncgy", "c0w3hf1s70w3h", "u4pruydqqvj8pr"] {
            let corner = decode(hash, None).unwrap().min;
            assert_eq!(encode(corner, hash.len()), hash);
            let below = decode(&encode(corner.map(f64::next_down), hash.len()), None).unwrap();
            assert_eq!(below.max, corner, "{hash}");
        }
    }
}
