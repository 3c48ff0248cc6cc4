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
    // Two selections, since a branch here would be mispredicted half of the time.
    cell.min[axis] = std::hint::select_unpredictable(is_upper, middle, cell.min[axis]);
    cell.max[axis] = std::hint::select_unpredictable(is_upper, cell.max[axis], middle);
}

/// The geohash of `length` characters whose cell holds `position`.
pub fn encode(position: Xy, length: usize) -> String {
    let (mut cell, mut hash) = (WORLD, String::with_capacity(length));
    while hash.len() < length {
        let mut bits = 0;
        for _ in 0..5 {
            for axis in 0..2 {
                let is_upper = position[axis] >= middle(&cell, axis);
                halve(&mut cell, axis, is_upper);
                bits = bits << 1 | usize::from(is_upper);
            }
        }
        hash.extend([bits >> 5, bits & 31].map(|digit| char::from(ALPHABET[digit])));
    }
    hash.truncate(length);
    hash
}

/// The length of the longest geohash whose cell has `bounds` clear of its inner edges.
pub fn fitting_length(bounds: &Bounds) -> usize {
    let mut cell = WORLD;
    let fits = |step: &usize| {
        let (axis, middle) = (step % 2, middle(&cell, step % 2));
        halve(&mut cell, axis, bounds.min[axis] > middle);
        bounds.min[axis] > middle || bounds.max[axis] < middle
    };
    match bounds.min == bounds.max {
        true => POINT_LENGTH,
        false => (0..5 * POINT_LENGTH).take_while(fits).count() / 5,
    }
}

/// The cell of a geohash in either letter case, or of its first `length` characters if that is 0 or
/// more.
pub fn decode(hash: &str, length: Option<i64>) -> Result<Bounds> {
    let length = length.and_then(|length| usize::try_from(length).ok()).unwrap_or(usize::MAX);
    let mut cell = WORLD;
    for (place, letter) in hash.chars().take(length).enumerate() {
        let digit =
            ALPHABET.iter().position(|known| char::from(*known) == letter.to_ascii_lowercase());
        let digit =
            digit.ok_or_else(|| GeometryError::new(format!("a geohash cannot hold {letter:?}")))?;
        (0..5).for_each(|bit| halve(&mut cell, (place + bit) % 2, digit << bit & 16 != 0));
    }
    Ok(cell)
}
