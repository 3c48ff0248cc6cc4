//! Quadkeys: the names of web map tiles, with one digit for each level of zoom.

use std::f64::consts::TAU;

use craton_geometry::geodesy::{check_position, wrap_longitude};
use craton_geometry::{Result, Xy, limit};

/// The quadkey of the tile that holds `position`, or of the nearest if it is too near to a pole.
pub fn encode(position: Xy, level: i64) -> Result<String> {
    check_position(position)?;
    let level = limit::between("the level", level, 1, 23)?;
    let tiles = f64::from(1 << level);
    let east = wrap_longitude(position[0]) / 360.0;
    let sin = position[1].to_radians().sin();
    let north = ((1.0 + sin) / (1.0 - sin)).ln() / (2.0 * TAU);
    let [x, y] =
        [0.5 + east, 0.5 - north].map(|share| (share * tiles).clamp(0.0, tiles - 1.0) as u32);
    let digit = |bit| char::from(b'0' + (x >> bit & 1) as u8 + 2 * (y >> bit & 1) as u8);
    Ok((0..level as u32).rev().map(digit).collect())
}
