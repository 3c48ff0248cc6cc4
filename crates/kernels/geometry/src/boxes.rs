//! PostGIS's boxes, which Craton holds as geometries that have the same least and greatest ordinates.

use crate::error::excerpt;
use crate::{Bounds, Coord, Dimensions, Geometry, GeometryError, Result, Wkb, construct};

/// The least and the greatest of each ordinate, or `None` for an empty geometry.
pub fn corners(geometry: Geometry<'_>) -> Option<[Coord; 2]> {
    let mut corners = None;
    geometry.for_each_sequence(|coords| corners = enclose(corners, coords.iter()));
    corners
}

/// `corners`, moved out far enough to enclose `coords`.
pub fn enclose(
    corners: Option<[Coord; 2]>,
    coords: impl IntoIterator<Item = Coord>,
) -> Option<[Coord; 2]> {
    let each = |a: Coord, b: Coord, choose: fn(f64, f64) -> f64| Coord {
        x: choose(a.x, b.x),
        y: choose(a.y, b.y),
        z: choose(a.z, b.z),
        m: choose(a.m, b.m),
    };
    coords.into_iter().fold(corners, |corners, coord| {
        let [low, high] = corners.unwrap_or([coord; 2]);
        Some([each(low, coord, f64::min), each(high, coord, f64::max)])
    })
}

/// The ring of a rectangle that rises from the Z and M of `low` on its left to those of `high`.
pub fn sloping_ring([low, high]: [Coord; 2]) -> [Coord; 5] {
    [low, Coord { y: high.y, ..low }, high, Coord { y: low.y, ..high }, low]
}

/// A box in space as a sloping rectangle, or as a line or a point where it covers no area.
pub fn in_space(corners @ [low, high]: [Coord; 2]) -> Wkb {
    if low.x < high.x && low.y < high.y {
        Wkb::polygon(Dimensions::Xyz, sloping_ring(corners))
    } else if (low.position(), low.z) == (high.position(), high.z) {
        Wkb::point(Dimensions::Xyz, low)
    } else {
        Wkb::line(Dimensions::Xyz, corners)
    }
}

/// What follows the keyword, if `text` starts as a box does.
#[inline]
pub(crate) fn after_keyword(text: &str) -> Option<&str> {
    let (keyword, rest) = text.trim_start().split_at_checked(3)?;
    keyword.eq_ignore_ascii_case("BOX").then_some(rest)
}

/// Appends the geometry of `BOX(0 0,1 1)` or `BOX3D(0 0 0,1 1 1)`.
pub(crate) fn read(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let parse = || {
        let (suffix, list) = after_keyword(text)?.trim_end().strip_suffix(')')?.split_once('(')?;
        let is_3d = suffix.trim_end().eq_ignore_ascii_case("3D");
        let corner = |text: &str| {
            let number = |word: &str| word.parse::<f64>().ok().filter(|value| !value.is_nan());
            let numbers = text.split_whitespace().map(number);
            match numbers.collect::<Option<Vec<_>>>()?[..] {
                [x, y] => Some(Coord::xy(x, y)),
                [x, y, z] if is_3d => Some(Coord { x, y, z, m: 0.0 }),
                _ => None,
            }
        };
        if !is_3d && !suffix.trim().is_empty() {
            return None;
        }
        let (first, second) = list.split_once(',')?;
        Some((is_3d, enclose(None, [corner(first)?, corner(second)?])?))
    };
    let (is_3d, corners @ [low, high]) = parse().ok_or_else(|| {
        GeometryError::new(format!(
            "{} is not a box\nhelp: write 'BOX(0 0, 1 1)' or 'BOX3D(0 0 0, 1 1 1)'",
            excerpt(text)
        ))
    })?;
    if is_3d {
        out.extend(in_space(corners).0);
    } else {
        construct::append_envelope(Bounds { min: low.position(), max: high.position() }, out);
    }
    Ok(())
}
