//! Writing canonical WKB.

use crate::{Coord, Coords, Dimensions, Geometry, Kind, Result, Shape};

/// Appends canonical WKB to a buffer.
///
/// The caller writes the pieces in WKB's order, and closes its rings.
pub struct WkbWriter<'a> {
    out: &'a mut Vec<u8>,
    dimensions: Dimensions,
    /// The Z and M of coordinates that are copied from WKB that lacks them.
    filling: [f64; 2],
}

impl<'a> WkbWriter<'a> {
    /// A writer whose headers and coordinates all have `dimensions`.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, dimensions: Dimensions) -> Self {
        Self { out, dimensions, filling: [0.0; 2] }
    }

    /// The same writer, but what it copies gains `z` and `m` instead of 0.
    #[inline]
    pub fn filling(self, z: f64, m: f64) -> Self {
        Self { filling: [z, m], ..self }
    }

    /// The dimensions being written.
    pub fn dimensions(&self) -> Dimensions {
        self.dimensions
    }

    /// Starts a geometry. A point is followed by one coordinate, anything else by a count.
    #[inline]
    pub fn header(&mut self, kind: Kind) {
        let [a, b, c, d] = (kind as u32 + 1000 * self.dimensions as u32).to_le_bytes();
        self.out.extend_from_slice(&[1, a, b, c, d]);
    }

    /// Writes the number of coordinates, rings or members that follow.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.out.extend_from_slice(&(count as u32).to_le_bytes());
    }

    /// Leaves room for a count that is not known yet, to be filled by [`Self::set_count`].
    #[inline]
    pub fn reserve_count(&mut self) -> usize {
        self.count(0);
        self.out.len() - 4
    }

    /// Writes a count at the offset that [`Self::reserve_count`] returned.
    #[inline]
    pub fn set_count(&mut self, offset: usize, count: usize) {
        self.out[offset..offset + 4].copy_from_slice(&(count as u32).to_le_bytes());
    }

    /// The current offset, for [`Self::rewind`].
    pub fn end(&self) -> usize {
        self.out.len()
    }

    /// Takes back all that was written after `offset`.
    pub fn rewind(&mut self, offset: usize) {
        self.out.truncate(offset);
    }

    /// Writes one coordinate.
    #[inline(always)]
    pub fn coord(&mut self, coord: Coord) {
        self.out.extend_from_slice([coord.x, coord.y].map(f64::to_le_bytes).as_flattened());
        if self.dimensions.has_z() {
            self.out.extend_from_slice(&coord.z.to_le_bytes());
        }
        if self.dimensions.has_m() {
            self.out.extend_from_slice(&coord.m.to_le_bytes());
        }
    }

    /// Writes coordinates that are given as packed ordinates, with no count before them.
    pub fn ordinates(&mut self, ordinates: &[f64]) {
        let start = self.out.len();
        self.out.resize(start + size_of_val(ordinates), 0);
        for (bytes, ordinate) in self.out[start..].as_chunks_mut().0.iter_mut().zip(ordinates) {
            *bytes = ordinate.to_le_bytes();
        }
    }

    /// Writes a whole point. [`Coord::EMPTY`] gives `POINT EMPTY`.
    #[inline(always)]
    pub fn point(&mut self, coord: Coord) {
        if self.dimensions == Dimensions::Xy {
            // In one step, since this is the commonest value by far.
            let mut bytes = [0; 21];
            bytes[..2].fill(1);
            bytes[5..].copy_from_slice([coord.x, coord.y].map(f64::to_le_bytes).as_flattened());
            return self.out.extend_from_slice(&bytes);
        }
        self.header(Kind::Point);
        self.coord(coord);
    }

    /// Writes coordinates with no count before them, adding or dropping Z and M as needed.
    #[inline]
    pub fn coords(&mut self, coords: Coords<'_>) {
        match self.dimensions {
            same if same == coords.dimensions() => self.out.extend_from_slice(coords.bytes()),
            Dimensions::Xy => self.converted(coords, |coord| [coord.x, coord.y]),
            Dimensions::Xyz => self.converted(coords, |coord| [coord.x, coord.y, coord.z]),
            Dimensions::Xym => self.converted(coords, |coord| [coord.x, coord.y, coord.m]),
            Dimensions::Xyzm => self.converted(coords, |Coord { x, y, z, m }| [x, y, z, m]),
        }
    }

    #[inline]
    fn converted<const N: usize>(&mut self, coords: Coords<'_>, pick: impl Fn(Coord) -> [f64; N]) {
        let had = coords.dimensions();
        let [z, m] = self.filling;
        for mut coord in coords.iter() {
            coord.z = if had.has_z() { coord.z } else { z };
            coord.m = if had.has_m() { coord.m } else { m };
            self.out.extend_from_slice(pick(coord).map(f64::to_le_bytes).as_flattened());
        }
    }

    /// Writes a count and the coordinates: a ring, or the body of a line.
    #[inline]
    pub fn sequence(&mut self, coords: Coords<'_>) {
        self.count(coords.len());
        self.coords(coords);
    }

    /// Writes a count and the coordinates, as [`Self::sequence`] does for coordinates in WKB.
    #[inline]
    pub fn path(&mut self, coords: impl IntoIterator<Item = Coord>) {
        let coords = coords.into_iter();
        let offset = self.reserve_count();
        let mut count = 0;
        self.out.reserve(coords.size_hint().0 * self.dimensions.stride());
        for coord in coords {
            self.coord(coord);
            count += 1;
        }
        self.set_count(offset, count);
    }

    /// Writes a whole line.
    #[inline]
    pub fn line(&mut self, coords: Coords<'_>) {
        self.header(Kind::LineString);
        self.sequence(coords);
    }

    /// Writes `members` in a collection of `kind`, which must be able to hold them.
    #[inline]
    pub fn collection(&mut self, kind: Kind, members: &[Geometry<'_>]) {
        self.header(kind);
        self.count(members.len());
        members.iter().for_each(|member| self.geometry(*member));
    }

    /// Writes a whole geometry, adding or dropping Z and M as needed.
    pub fn geometry(&mut self, geometry: Geometry<'_>) {
        if geometry.dimensions() == self.dimensions {
            return self.out.extend_from_slice(geometry.bytes());
        }
        self.header(geometry.kind());
        match geometry.shape() {
            Shape::Point(coords) if coords.is_empty() => self.coord(Coord::EMPTY),
            Shape::Point(coords) => self.coords(coords),
            Shape::LineString(coords) => self.sequence(coords),
            Shape::Polygon(rings) => {
                self.count(rings.len());
                rings.for_each(|ring| self.sequence(ring));
            }
            Shape::Collection(members) => {
                self.count(members.len());
                members.for_each(|member| self.geometry(member));
            }
        }
    }
}

/// One geometry that owns its canonical WKB.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wkb(pub Vec<u8>);

impl Wkb {
    /// The geometry that `append` adds to an empty buffer.
    #[inline]
    pub fn appended(append: impl FnOnce(&mut Vec<u8>)) -> Self {
        // Room for a small line or polygon, so that most results allocate once.
        let mut bytes = Vec::with_capacity(256);
        append(&mut bytes);
        Self(bytes)
    }

    /// The geometry that `write` writes.
    #[inline]
    pub fn build(dimensions: Dimensions, write: impl FnOnce(&mut WkbWriter<'_>)) -> Self {
        Self::appended(|bytes| write(&mut WkbWriter::new(bytes, dimensions)))
    }

    /// The empty geometry of a kind.
    pub fn empty(kind: Kind, dimensions: Dimensions) -> Self {
        match kind {
            Kind::Point => Self::point(dimensions, Coord::EMPTY),
            _ => Self::collection(kind, dimensions, &[]),
        }
    }

    /// The point at `coord`.
    pub fn point(dimensions: Dimensions, coord: Coord) -> Self {
        Self::build(dimensions, |writer| writer.point(coord))
    }

    /// The points at `coords`.
    pub fn multipoint(dimensions: Dimensions, coords: &[Coord]) -> Self {
        Self::build(dimensions, |writer| {
            writer.out.reserve(coords.len() * (5 + dimensions.stride()));
            writer.header(Kind::MultiPoint);
            writer.count(coords.len());
            coords.iter().for_each(|coord| writer.point(*coord));
        })
    }

    /// The line through `coords`.
    pub fn line(dimensions: Dimensions, coords: impl IntoIterator<Item = Coord>) -> Self {
        Self::build(dimensions, |writer| {
            writer.header(Kind::LineString);
            writer.path(coords);
        })
    }

    /// The polygon without holes whose `shell` ends where it starts.
    pub fn polygon(dimensions: Dimensions, shell: impl IntoIterator<Item = Coord>) -> Self {
        Self::build(dimensions, |writer| {
            writer.header(Kind::Polygon);
            writer.count(1);
            writer.path(shell);
        })
    }

    /// The collection of `members`, which must suit `kind` and have `dimensions`.
    pub fn collection(kind: Kind, dimensions: Dimensions, members: &[Wkb]) -> Self {
        Self::build(dimensions, |writer| {
            writer.header(kind);
            writer.count(members.len());
            members.iter().for_each(|member| writer.out.extend_from_slice(&member.0));
        })
    }

    /// A view of the geometry.
    pub fn view(&self) -> Result<Geometry<'_>> {
        Geometry::parse(&self.0)
    }
}

impl From<Geometry<'_>> for Wkb {
    fn from(geometry: Geometry<'_>) -> Self {
        Self(geometry.bytes().to_vec())
    }
}
