//! Google's encoded polylines: each latitude and longitude as a step from the last, in ASCII.

use crate::error::excerpt;
use crate::varint::{self, unzigzag, zigzag};
use crate::{Coord, Dimensions, Geometry, GeometryError, Kind, Result, WkbWriter};

/// The character that stands for 0.
const FIRST: u8 = b'?';

/// Appends the vertices of a line or a multipoint, rounded to `decimals` places.
pub fn write(geometry: Geometry<'_>, decimals: i32, out: &mut String) -> Result<()> {
    if !matches!(geometry.kind(), Kind::LineString | Kind::MultiPoint) {
        return Err(geometry.is_not("a LineString or a MultiPoint"));
    }
    let scale = 10_f64.powi(decimals);
    let mut last = [0; 2];
    let mut result = Ok(());
    let mut append = |[x, y]: [f64; 2]| -> Result<()> {
        for (ordinate, last) in [y, x].into_iter().zip(&mut last) {
            let next = varint::scaled(ordinate, scale)?;
            let step = next - std::mem::replace(last, next);
            varint::write::<5>(zigzag(step), |group| out.push(char::from(FIRST + group)));
        }
        Ok(())
    };
    geometry.for_each_sequence(|coords| {
        if result.is_ok() {
            result = coords.positions().try_for_each(&mut append);
        }
    });
    result
}

/// Appends the line that `text` stands for, if it was written with `decimals` places.
pub fn read(text: &str, decimals: i32, out: &mut Vec<u8>) -> Result<()> {
    let malformed = || GeometryError::new(format!("{} is not an encoded polyline", excerpt(text)));
    if !text.bytes().all(|symbol| (FIRST..FIRST + 64).contains(&symbol)) {
        return Err(malformed());
    }
    let mut writer = WkbWriter::new(out, Dimensions::Xy);
    writer.header(Kind::LineString);
    let index = writer.reserve_count();
    let mut count = 0;
    let scale = 10_f64.powi(decimals);
    let mut last = [0_i64; 2];
    let mut groups = text.bytes().map(|symbol| symbol - FIRST);
    while groups.len() > 0 {
        for ordinate in &mut last {
            let step = varint::read::<5>(&mut groups).map(unzigzag);
            *ordinate = step.and_then(|step| ordinate.checked_add(step)).ok_or_else(malformed)?;
        }
        writer.coord(Coord::xy(last[1] as f64 / scale, last[0] as f64 / scale));
        count += 1;
    }
    writer.set_count(index, count);
    Ok(())
}
