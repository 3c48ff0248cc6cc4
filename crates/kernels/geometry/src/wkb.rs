//! Converting between canonical WKB and the dialects that other programs use.

use crate::view::{cut_off, plain_point, take_points, too_deep};
use crate::{Dimensions, Geometry, GeometryError, Kind, MAX_NESTING, Result, Shape, WkbWriter, Xy};

// PostGIS's extended WKB keeps these flags in the type code.
const HAS_Z: u32 = 0x8000_0000;
const HAS_M: u32 = 0x4000_0000;
const HAS_SRID: u32 = 0x2000_0000;

/// The position in `bytes` if it is the canonical WKB of a two-dimensional point.
///
/// `POINT EMPTY` gives NaN. This is the way to read a column of points in a hot loop.
#[inline]
pub fn read_plain_point(bytes: &[u8]) -> Option<Xy> {
    plain_point(bytes)
}

/// Appends the canonical form of ISO or extended WKB of either byte order, and returns its SRID.
///
/// The output is never longer than the input, whatever counts the input claims.
pub fn read(bytes: &[u8], out: &mut Vec<u8>) -> Result<Option<i32>> {
    let start = out.len();
    let mut reader = Reader { bytes, big_endian: false, srid: None };
    reader.geometry(out, 0)?;
    // Left in place so that the one check of canonical WKB reports them.
    out.extend_from_slice(reader.bytes);
    Geometry::parse(&out[start..])?;
    Ok(reader.srid.filter(|srid| *srid > 0))
}

/// The SRID in the header of extended WKB.
pub fn read_srid(bytes: &[u8]) -> Option<i32> {
    let mut reader = Reader { bytes, big_endian: false, srid: None };
    reader.header().ok().and(reader.srid)
}

struct Reader<'a> {
    bytes: &'a [u8],
    big_endian: bool,
    srid: Option<i32>,
}

impl Reader<'_> {
    fn geometry(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<()> {
        let (kind, dimensions) = self.header()?;
        WkbWriter::new(out, dimensions).header(kind);
        match kind {
            Kind::Point if self.bytes.len() < dimensions.stride() => Err(cut_off()),
            Kind::Point => self.points(1, dimensions, out),
            Kind::LineString => self.sequence(dimensions, out),
            Kind::Polygon => (0..self.count(out)?).try_for_each(|_| self.sequence(dimensions, out)),
            _ if depth == MAX_NESTING => Err(too_deep()),
            _ => (0..self.count(out)?).try_for_each(|_| self.geometry(out, depth + 1)),
        }
    }

    fn header(&mut self) -> Result<(Kind, Dimensions)> {
        let order;
        (order, self.bytes) = self.bytes.split_first().ok_or_else(cut_off)?;
        if *order > 1 {
            let cause = format!("malformed WKB: {order:#04x} is not a byte-order mark");
            return Err(GeometryError::new(cause));
        }
        self.big_endian = *order == 0;
        let word = self.word()?;
        if word & HAS_SRID != 0 {
            let srid = self.word()? as i32;
            self.srid.get_or_insert(srid);
        }
        let code = word & !(HAS_Z | HAS_M | HAS_SRID);
        let (Some(kind), thousands @ 0..4) = (Kind::from_code(code % 1000), code / 1000) else {
            return Err(GeometryError::new(match code % 1000 {
                8..=17 => {
                    format!("WKB type {code} is a curve or a surface, which is not supported")
                }
                _ => format!("malformed WKB: {code} is not a geometry type"),
            }));
        };
        let has_z = word & HAS_Z != 0 || thousands & 1 != 0;
        let has_m = word & HAS_M != 0 || thousands & 2 != 0;
        Ok((kind, Dimensions::new(has_z, has_m)))
    }

    fn word(&mut self) -> Result<u32> {
        let word;
        (word, self.bytes) = self.bytes.split_first_chunk().ok_or_else(cut_off)?;
        Ok(if self.big_endian { u32::from_be_bytes(*word) } else { u32::from_le_bytes(*word) })
    }

    fn count(&mut self, out: &mut Vec<u8>) -> Result<usize> {
        let count = self.word()?;
        out.extend_from_slice(&count.to_le_bytes());
        Ok(count as usize)
    }

    fn sequence(&mut self, dimensions: Dimensions, out: &mut Vec<u8>) -> Result<()> {
        let count = self.count(out)?;
        self.points(count, dimensions, out)
    }

    fn points(&mut self, count: usize, dimensions: Dimensions, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(take_points(&mut self.bytes, count, dimensions)?);
        if self.big_endian {
            out[start..].chunks_exact_mut(8).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}

/// Appends PostGIS's extended WKB, little-endian, with the SRID if there is one.
pub fn write_extended(geometry: Geometry<'_>, srid: Option<i32>, out: &mut Vec<u8>) {
    let flag = |set: bool, flag: u32| if set { flag } else { 0 };
    let word = geometry.kind() as u32
        | flag(geometry.dimensions().has_z(), HAS_Z)
        | flag(geometry.dimensions().has_m(), HAS_M)
        | flag(srid.is_some(), HAS_SRID);
    out.push(1);
    out.extend_from_slice(&word.to_le_bytes());
    out.extend(srid.into_iter().flat_map(i32::to_le_bytes));
    if let Shape::Collection(members) = geometry.shape() {
        out.extend_from_slice(&(members.len() as u32).to_le_bytes());
        members.for_each(|member| write_extended(member, None, out));
    } else {
        out.extend_from_slice(&geometry.bytes()[5..]);
    }
}
