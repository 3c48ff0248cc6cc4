//! One record of a `.shp`, as WKB.

use craton_geometry::{Coord, Coords, Dimensions, Kind, WkbWriter};

use super::codes::{
    LEAST_MEASURE, MULTIPATCH, MULTIPOINT, NULL, POINT, POLYGON, POLYLINE, RECORD_HEADER_BYTES,
    WITH_M, WITH_Z,
};
use super::{ZEROS, patches, rings};

const CUT_OFF: &str = "the shape is shorter than its counts say";
/// The whole positions in one disk sector, which is the least that a crash turns to zeros.
const SECTOR_POSITIONS: usize = 31;

/// The buffers that are kept from one record to the next.
#[derive(Default)]
pub(super) struct Decoder {
    wkb: Vec<u8>,
    /// Interleaved coordinates, as in WKB. A record stores its Z and M in separate arrays.
    packed: Vec<u8>,
    /// Whether a MultiPatch has been decoded.
    pub has_met_surface: bool,
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize, size: usize) -> Result<&'a [u8], &'static str> {
        self.0.split_off(..count.saturating_mul(size)).ok_or(CUT_OFF)
    }

    fn number(&mut self) -> Result<u32, &'static str> {
        Ok(u32::from_le_bytes(self.take(1, 4)?.as_chunks().0[0]))
    }
}

/// Whether a position is all zeros although the shape's bounding box excludes the origin. Only one
/// position in each disk sector is tested.
fn has_zeros_outside(corners: &[u8], positions: &[u8]) -> bool {
    let &[xmin, ymin, xmax, ymax] = corners.as_chunks::<8>().0 else { return false };
    let excludes_zero = |min, max| f64::from_le_bytes(min) > 0.0 || f64::from_le_bytes(max) < 0.0;
    let mut sample = positions.as_chunks::<16>().0.iter().rev().step_by(SECTOR_POSITIONS);
    sample.any(|position| *position == [0; 16])
        && (excludes_zero(xmin, xmax) || excludes_zero(ymin, ymax))
}

impl Decoder {
    /// Reads a record with its header. `None` is a null shape.
    pub fn read(&mut self, record: &[u8]) -> Result<Option<&[u8]>, &'static str> {
        let mut cursor = Cursor(record);
        // Writers number records and count their lengths in several ways, but never both as zero.
        let header = cursor.take(1, RECORD_HEADER_BYTES as usize)?;
        if header == [0; 8] {
            return Err(ZEROS);
        }
        let code = if cursor.0.is_empty() && header.ends_with(&[0; 4]) {
            NULL
        } else {
            cursor.number()?
        };
        let (shape, variant) = match code {
            MULTIPATCH => (MULTIPATCH, WITH_Z),
            _ => (code % 10, code - code % 10),
        };
        match (shape, variant) {
            (NULL, 0) => return Ok(None),
            (POINT | POLYLINE | POLYGON | MULTIPOINT, 0 | WITH_Z | WITH_M) => {}
            (MULTIPATCH, _) => self.has_met_surface = true,
            _ => return Err("the shape's type is unknown"),
        }
        // Every shape but a point has a bounding box before its positions, and a range before its Z
        // and M.
        let ranges = usize::from(shape != POINT);
        let corners = cursor.take(ranges, 32)?;
        let parts = if matches!(shape, POLYLINE | POLYGON | MULTIPATCH) {
            cursor.number()? as usize
        } else {
            0
        };
        let count = if shape == POINT { 1 } else { cursor.number()? as usize };
        let starts = cursor.take(parts, 4)?.as_chunks().0;
        let part_types = cursor.take(if shape == MULTIPATCH { parts } else { 0 }, 4)?.as_chunks().0;
        let positions = cursor.take(count, 16)?;
        if has_zeros_outside(corners, positions) {
            return Err(ZEROS);
        }
        let mut ordinates = || {
            cursor
                .take(ranges, 16)
                .and_then(|_| cursor.take(count, 8))
                .map(|bytes| bytes.as_chunks::<8>().0)
        };
        let z = (variant == WITH_Z).then(&mut ordinates).transpose()?;
        let m = (variant != 0).then(&mut ordinates).and_then(Result::ok);
        let m = m.filter(|m| m.iter().any(|m| f64::from_le_bytes(*m) >= LEAST_MEASURE));

        let dimensions = Dimensions::new(z.is_some(), m.is_some());
        let mut coords = Coords::new(positions, Dimensions::Xy);
        if dimensions != Dimensions::Xy {
            self.packed.clear();
            let mut packer = WkbWriter::new(&mut self.packed, dimensions);
            for (index, [x, y]) in coords.positions().enumerate() {
                let [z, m] = [z, m]
                    .map(|values| values.map_or(0.0, |values| f64::from_le_bytes(values[index])));
                packer.coord(Coord { x, y, z, m: if m < LEAST_MEASURE { f64::NAN } else { m } });
            }
            coords = Coords::new(&self.packed, dimensions);
        }
        let start_of = |part: usize| {
            starts.get(part).map_or(count, |start| u32::from_le_bytes(*start) as usize)
                * dimensions.stride()
        };
        let part = |part: usize| {
            Some(Coords::new(coords.bytes().get(start_of(part)..start_of(part + 1))?, dimensions))
        };
        if count > 0 && shape != POINT && shape != MULTIPOINT && (parts == 0 || start_of(0) != 0) {
            return Err("the shape has points that are in no part");
        }
        let parts = (0..parts)
            .map(part)
            .collect::<Option<Vec<_>>>()
            .ok_or("the shape's parts are out of order")?;

        self.wkb.clear();
        let mut out = WkbWriter::new(&mut self.wkb, dimensions);
        match shape {
            POINT => coords.iter().for_each(|coord| out.point(coord)),
            MULTIPOINT => {
                out.header(Kind::MultiPoint);
                out.count(count);
                coords.iter().for_each(|coord| out.point(coord));
            }
            POLYGON => rings::write_polygons(&parts, &mut out),
            MULTIPATCH => patches::write_faces(&parts, part_types, &mut out)?,
            _ => {
                if parts.len() != 1 {
                    out.header(Kind::MultiLineString);
                    out.count(parts.len());
                }
                for line in parts {
                    out.header(Kind::LineString);
                    out.sequence(line);
                }
            }
        }
        Ok(Some(&self.wkb))
    }
}
