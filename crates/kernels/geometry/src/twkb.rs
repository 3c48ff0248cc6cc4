//! Tiny WKB, which holds each rounded vertex as a step from the last.

use crate::varint::{self, unzigzag, zigzag};
use crate::view::too_deep;
use crate::{
    Coord, Coords, Dimensions, Geometry, GeometryError, Kind, MAX_NESTING, Result, Shape,
    WkbWriter, boxes,
};

// The flags of the second byte.
const HAS_BOX: u8 = 1;
const HAS_SIZE: u8 = 2;
const HAS_IDS: u8 = 4;
const HAS_Z_OR_M: u8 = 8;
const IS_EMPTY: u8 = 16;

/// What to write.
#[derive(Debug, Clone, Copy)]
pub struct Twkb {
    /// The decimal places of x and y, from -7 to 7, and those of Z and of M, from 0 to 7.
    pub decimals: [i8; 3],
    /// Whether each geometry says how many bytes it takes.
    pub has_sizes: bool,
    /// Whether each geometry has its bounding box.
    pub has_boxes: bool,
}

/// The factor of each ordinate that `dimensions` has, in their order.
fn scales(decimals: [i8; 3], dimensions: Dimensions) -> [f64; 4] {
    let [xy, z, m] = decimals.map(|decimal_places| 10_f64.powi(decimal_places.into()));
    [xy, xy, if dimensions.has_z() { z } else { m }, m]
}

impl Twkb {
    /// Appends `geometry`. `ids` has a number for each member of a collection, or is empty.
    pub fn write(self, geometry: Geometry<'_>, ids: &[i64], out: &mut Vec<u8>) -> Result<()> {
        let dimensions = geometry.dimensions();
        let [xy, z, m] = self.decimals;
        let corners = self.has_boxes.then(|| boxes::corners(geometry)).flatten();
        let is_empty = geometry.is_empty();
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        out.push(geometry.kind() as u8 | ((zigzag(xy.into()) as u8) << 4));
        out.push(
            flag(corners.is_some(), HAS_BOX)
                | flag(self.has_sizes, HAS_SIZE)
                | flag(!ids.is_empty() && !is_empty, HAS_IDS)
                | flag(dimensions != Dimensions::Xy, HAS_Z_OR_M)
                | flag(is_empty, IS_EMPTY),
        );
        if dimensions != Dimensions::Xy {
            out.push(dimensions as u8 | (z.cast_unsigned() << 2) | (m.cast_unsigned() << 5));
        }
        // PostGIS keeps these in single precision, which decides how ties round.
        let scales = scales(self.decimals, dimensions).map(|scale| f64::from(scale as f32));
        let start = out.len();
        let mut writer = Writer { options: self, dimensions, scales, last: [0; 4], out };
        if let Some([low, high]) = corners {
            let low = writer.scaled(low)?;
            let high = writer.scaled(high)?;
            for (low, high) in low.into_iter().zip(high).take(dimensions.count()) {
                writer.push(zigzag(low));
                writer.push(zigzag(high - low));
            }
        }
        if !is_empty {
            writer.body(geometry, ids)?;
        }
        if self.has_sizes {
            writer.insert(start, writer.out.len() - start);
        }
        Ok(())
    }
}

struct Writer<'a> {
    options: Twkb,
    dimensions: Dimensions,
    scales: [f64; 4],
    last: [i64; 4],
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn body(&mut self, geometry: Geometry<'_>, ids: &[i64]) -> Result<()> {
        match geometry.shape() {
            Shape::Point(coords) => self.vertices(coords, 1).map(drop),
            Shape::LineString(coords) => self.path(coords, 2),
            Shape::Polygon(mut rings) => {
                self.push(rings.len() as u64);
                rings.try_for_each(|ring| self.path(ring, 4))
            }
            Shape::Collection(members) => {
                // A multipoint has no way to hold an empty point.
                let kind = geometry.kind();
                let is_kept =
                    |member: &Geometry<'_>| kind != Kind::MultiPoint || !member.is_empty();
                self.push(members.clone().filter(is_kept).count() as u64);
                for (_, id) in members.clone().zip(ids).filter(|(member, _)| is_kept(member)) {
                    self.push(zigzag(*id));
                }
                members.filter(is_kept).try_for_each(|member| match kind {
                    Kind::GeometryCollection => self.options.write(member, &[], self.out),
                    _ => self.body(member, &[]),
                })
            }
        }
    }

    fn path(&mut self, coords: Coords<'_>, least: usize) -> Result<()> {
        let start = self.out.len();
        let count = self.vertices(coords, least)?;
        self.insert(start, count);
        Ok(())
    }

    /// Writes the vertices, and counts them. One that rounds to the last is left out, if `least` remain.
    fn vertices(&mut self, coords: Coords<'_>, least: usize) -> Result<usize> {
        let mut count = coords.len();
        for (index, coord) in coords.iter().enumerate() {
            let next = self.scaled(coord)?;
            if index > 0 && next == self.last && count > least {
                count -= 1;
                continue;
            }
            for (next, last) in next.into_iter().zip(self.last).take(self.dimensions.count()) {
                self.push(zigzag(next - last));
            }
            self.last = next;
        }
        Ok(count)
    }

    fn scaled(&self, coord: Coord) -> Result<[i64; 4]> {
        let mut scaled = [0; 4];
        for (axis, ordinate) in coord.ordinates(self.dimensions).enumerate() {
            scaled[axis] = varint::scaled(ordinate, self.scales[axis])?;
        }
        Ok(scaled)
    }

    fn push(&mut self, number: u64) {
        varint::write::<7>(number, |byte| self.out.push(byte));
    }

    /// Puts `number` before what has been written since `start`.
    fn insert(&mut self, start: usize, number: usize) {
        let end = self.out.len();
        self.push(number as u64);
        let length = self.out.len() - end;
        self.out[start..].rotate_right(length);
    }
}

/// Appends the canonical WKB of one geometry in TWKB. Its ids are dropped.
pub fn read(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    let mut rest = bytes.iter().copied();
    read_geometry(&mut rest, out, 0)?;
    if rest.len() > 0 {
        return Err(malformed(&format!("{} bytes follow the geometry", rest.len())));
    }
    Geometry::parse(&out[start..]).map(drop)
}

type Bytes<'a> = std::iter::Copied<std::slice::Iter<'a, u8>>;

fn read_geometry(bytes: &mut Bytes<'_>, out: &mut Vec<u8>, depth: usize) -> Result<()> {
    let mut byte = || bytes.next().ok_or_else(cut_off);
    let first = byte()?;
    let flags = byte()?;
    let extra = if flags & HAS_Z_OR_M != 0 { byte()? } else { 0 };
    let kind = Kind::from_code((first & 15).into());
    let kind = kind.ok_or_else(|| malformed("it does not start with a geometry type"))?;
    let dimensions = Dimensions::new(extra & 1 != 0, extra & 2 != 0);
    let [z, m] = [(extra >> 2) & 7, extra >> 5].map(u8::cast_signed);
    let scales = scales([unzigzag((first >> 4).into()) as i8, z, m], dimensions);
    let mut reader = Reader { bytes, dimensions, scales, last: [0; 4], out };
    reader.skip(usize::from(flags & HAS_SIZE != 0))?;
    reader.skip(if flags & HAS_BOX != 0 { 2 * dimensions.count() } else { 0 })?;
    if flags & IS_EMPTY != 0 {
        reader.out.extend(crate::Wkb::empty(kind, dimensions).0);
        return Ok(());
    }
    reader.body(kind, flags & HAS_IDS != 0, depth)
}

struct Reader<'a, 'b> {
    bytes: &'a mut Bytes<'b>,
    dimensions: Dimensions,
    scales: [f64; 4],
    last: [i64; 4],
    out: &'a mut Vec<u8>,
}

impl Reader<'_, '_> {
    fn writer(&mut self) -> WkbWriter<'_> {
        WkbWriter::new(self.out, self.dimensions)
    }

    fn body(&mut self, kind: Kind, has_ids: bool, depth: usize) -> Result<()> {
        self.writer().header(kind);
        match kind {
            Kind::Point => self.vertex(),
            Kind::LineString => (0..self.count()?).try_for_each(|_| self.vertex()),
            Kind::Polygon => (0..self.count()?).try_for_each(|_| self.ring()),
            _ if depth == MAX_NESTING => Err(too_deep()),
            _ => {
                let count = self.count()?;
                self.skip(if has_ids { count } else { 0 })?;
                (0..count).try_for_each(|_| match kind.member() {
                    Some(member) => self.body(member, false, depth),
                    None => read_geometry(self.bytes, self.out, depth + 1),
                })
            }
        }
    }

    /// Reads a ring, which need not repeat its first vertex.
    fn ring(&mut self) -> Result<()> {
        let index = self.out.len();
        let count = self.count()?;
        let start = self.out.len();
        let stride = self.dimensions.stride();
        (0..count).try_for_each(|_| self.vertex())?;
        if !Coords::new(&self.out[start..], self.dimensions).is_closed() {
            self.out.extend_from_within(start..start + stride);
            self.writer().set_count(index, count + 1);
        }
        Ok(())
    }

    fn vertex(&mut self) -> Result<()> {
        for axis in 0..self.dimensions.count() {
            let step = unzigzag(self.number()?);
            let next = self.last[axis].checked_add(step);
            self.last[axis] = next.ok_or_else(|| malformed("an ordinate is too large"))?;
            self.out.extend((self.last[axis] as f64 / self.scales[axis]).to_le_bytes());
        }
        Ok(())
    }

    /// Reads a count and copies it. Each thing that it counts takes at least a byte.
    fn count(&mut self) -> Result<usize> {
        let count = self.number()?;
        if count > self.bytes.len() as u64 {
            return Err(cut_off());
        }
        self.writer().count(count as usize);
        Ok(count as usize)
    }

    fn skip(&mut self, numbers: usize) -> Result<()> {
        (0..numbers).try_for_each(|_| self.number().map(drop))
    }

    fn number(&mut self) -> Result<u64> {
        varint::read::<7>(self.bytes).ok_or_else(cut_off)
    }
}

fn cut_off() -> GeometryError {
    malformed("it is cut off")
}

fn malformed(cause: &str) -> GeometryError {
    GeometryError::new(format!("malformed TWKB: {cause}"))
}
