//! Borrowed views over canonical WKB.
//!
//! [`Geometry::parse`] checks the whole structure once, in time proportional to the number of
//! rings and members, and never allocates. Everything reached from it is then in bounds.

use std::ops::Range;

use crate::{Coord, Dimensions, GeometryError, Kind, MAX_NESTING, Result, Xy};

/// The bytes of a byte-order mark and a type code.
const HEADER: usize = 5;

/// A geometry, read in place from canonical WKB.
#[derive(Debug, Clone, Copy)]
pub struct Geometry<'a> {
    bytes: &'a [u8],
    kind: Kind,
    dimensions: Dimensions,
}

/// What a [`Geometry`] holds.
#[derive(Debug, Clone)]
pub enum Shape<'a> {
    /// One coordinate, or none for `POINT EMPTY`.
    Point(Coords<'a>),
    /// The vertices of a line.
    LineString(Coords<'a>),
    /// The shell, then the holes.
    Polygon(Rings<'a>),
    /// The members of a `Multi` geometry or a collection.
    Collection(Members<'a>),
}

impl<'a> Geometry<'a> {
    /// Views `bytes`, which must be exactly one geometry in canonical WKB.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if plain_point(bytes).is_some() {
            return Ok(Self { bytes, kind: Kind::Point, dimensions: Dimensions::Xy });
        }
        match Self::split(bytes, 0)? {
            (geometry, []) => Ok(geometry),
            (_, rest) => Err(GeometryError::new(format!(
                "malformed WKB: {} bytes follow the geometry",
                rest.len()
            ))),
        }
    }

    /// Views `bytes` that [`Self::parse`] has accepted before, and looks only at how they start.
    #[inline(always)]
    pub fn reopen(bytes: &'a [u8]) -> Result<Self> {
        let (header, body) = bytes.split_first_chunk::<HEADER>().ok_or_else(cut_off)?;
        let (kind, dimensions) = read_header(*header)?;
        if kind == Kind::Point && body.len() != dimensions.stride() {
            return Err(cut_off());
        }
        Ok(Self { bytes, kind, dimensions })
    }

    /// The geometry at the start of `bytes`, and the bytes after it.
    fn split(bytes: &'a [u8], depth: usize) -> Result<(Self, &'a [u8])> {
        let (header, mut rest) = bytes.split_first_chunk::<HEADER>().ok_or_else(cut_off)?;
        let (kind, dimensions) = read_header(*header)?;
        match kind {
            Kind::Point => rest = rest.get(dimensions.stride()..).ok_or_else(cut_off)?,
            Kind::LineString => _ = take_coords(&mut rest, dimensions)?,
            Kind::Polygon => {
                let mut has_shell = None;
                for _ in 0..take_count(&mut rest)? {
                    let ring = take_coords(&mut rest, dimensions)?;
                    if !ring.is_closed() {
                        return Err(GeometryError::new("a polygon's ring is not closed"));
                    }
                    if !(*has_shell.get_or_insert(!ring.is_empty()) || ring.is_empty()) {
                        return Err(GeometryError::new(
                            "a polygon has a hole, but its shell is empty",
                        ));
                    }
                }
            }
            _ if depth == MAX_NESTING => return Err(too_deep()),
            _ => {
                for _ in 0..take_count(&mut rest)? {
                    let member;
                    (member, rest) = Self::split(rest, depth + 1)?;
                    member.check_member_of(kind, dimensions)?;
                }
            }
        }
        Ok((Self { bytes: &bytes[..bytes.len() - rest.len()], kind, dimensions }, rest))
    }

    fn check_member_of(self, parent: Kind, dimensions: Dimensions) -> Result<()> {
        if parent.member().is_some_and(|kind| kind != self.kind) {
            let parent = parent.name();
            let member = self.kind.name();
            return Err(GeometryError::new(format!("a {parent} cannot hold a {member}")));
        }
        if self.dimensions != dimensions {
            return Err(GeometryError::new("a collection's members differ in having Z or M"));
        }
        Ok(())
    }

    /// The WKB that this views.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The geometry's type.
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// The ordinates that its coordinates have.
    pub fn dimensions(self) -> Dimensions {
        self.dimensions
    }

    /// The geometry's content.
    #[inline(always)]
    pub fn shape(self) -> Shape<'a> {
        let dimensions = self.dimensions;
        let body = &self.bytes[HEADER..];
        if self.kind == Kind::Point {
            let coords = Coords::new(body, dimensions);
            let is_empty = coords.xy(0).iter().all(|ordinate| ordinate.is_nan());
            return Shape::Point(if is_empty { Coords::new(&[], dimensions) } else { coords });
        }
        let mut bytes = body;
        let remaining = take_count(&mut bytes).unwrap_or_default();
        match self.kind {
            Kind::LineString => Shape::LineString(Coords::new(bytes, dimensions)),
            Kind::Polygon => Shape::Polygon(Rings { bytes, remaining, dimensions }),
            _ => Shape::Collection(Members { bytes, remaining }),
        }
    }

    /// The coordinate of a point that is not empty.
    #[inline]
    pub fn as_point(self) -> Option<Coord> {
        match self.shape() {
            Shape::Point(coords) => coords.get(0),
            _ => None,
        }
    }

    /// The vertices of a line.
    #[inline]
    pub fn as_line(self) -> Option<Coords<'a>> {
        match self.shape() {
            Shape::LineString(coords) => Some(coords),
            _ => None,
        }
    }

    /// The coordinate of a point, or `None` if it is empty. Any other geometry is an error.
    #[inline]
    pub fn expect_point(self) -> Result<Option<Coord>> {
        if self.kind == Kind::Point { Ok(self.as_point()) } else { Err(self.is_not("a Point")) }
    }

    /// The vertices of a line. Any other geometry is an error.
    #[inline]
    pub fn expect_line(self) -> Result<Coords<'a>> {
        self.as_line().ok_or_else(|| self.is_not("a LineString"))
    }

    /// The error for this geometry in a place that needs `wanted`.
    #[cold]
    pub fn is_not(self, wanted: &str) -> GeometryError {
        GeometryError::new(format!("expected {wanted}, found a {}", self.kind.name()))
    }

    /// The rings of a polygon.
    #[inline]
    pub fn rings(self) -> Option<Rings<'a>> {
        match self.shape() {
            Shape::Polygon(rings) => Some(rings),
            _ => None,
        }
    }

    /// 0 for points, 1 for lines and 2 for polygons. A collection has the highest of its members.
    #[inline]
    pub fn dimension(self) -> usize {
        match self.kind.member().unwrap_or(self.kind) {
            Kind::GeometryCollection => self.members().highest_dimension(),
            kind => kind as usize - 1,
        }
    }

    /// The direct members of a collection. Any other geometry has none.
    fn members(self) -> Members<'a> {
        match self.shape() {
            Shape::Collection(members) => members,
            _ => Members { bytes: &[], remaining: 0 },
        }
    }

    /// Visits the points, lines and polygons, at any depth of nesting.
    #[inline(always)]
    pub fn for_each_part(self, visit: &mut impl FnMut(Geometry<'a>)) {
        if self.kind.is_collection() { self.members().for_each_part(visit) } else { visit(self) }
    }

    /// Visits the coordinates of each point, line and ring.
    #[inline]
    pub fn for_each_sequence(self, mut visit: impl FnMut(Coords<'a>)) {
        self.for_each_part(&mut |part| match part.shape() {
            Shape::Point(coords) | Shape::LineString(coords) => visit(coords),
            Shape::Polygon(rings) => rings.for_each(&mut visit),
            Shape::Collection(_) => {}
        });
    }

    /// The points, lines and polygons that are not empty, at any depth of nesting.
    pub fn parts(self) -> Vec<Geometry<'a>> {
        let mut parts = Vec::new();
        self.for_each_part(&mut |part| parts.extend((!part.is_empty()).then_some(part)));
        parts
    }

    /// A copy of every coordinate, in order.
    pub fn coords(self) -> Vec<Coord> {
        let mut all = Vec::with_capacity(self.bytes.len() / self.dimensions.stride());
        self.for_each_sequence(|coords| all.extend(coords.iter()));
        all
    }

    /// The number of coordinates, counting each ring's closing one.
    #[inline]
    pub fn coord_count(self) -> usize {
        let mut count = 0;
        self.for_each_sequence(|coords| count += coords.len());
        count
    }

    /// Whether the two have the same types and parts in the same order, and each two vertices `are_alike`.
    pub fn is_like(self, other: Geometry<'_>, are_alike: &impl Fn(Coord, Coord) -> bool) -> bool {
        let paths_match = |a: Coords<'_>, b: Coords<'_>| {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| are_alike(a, b))
        };
        match (self.shape(), other.shape()) {
            (Shape::Point(a), Shape::Point(b)) | (Shape::LineString(a), Shape::LineString(b)) => {
                paths_match(a, b)
            }
            (Shape::Polygon(a), Shape::Polygon(b)) => {
                a.len() == b.len() && a.zip(b).all(|(a, b)| paths_match(a, b))
            }
            (Shape::Collection(a), Shape::Collection(b)) if self.kind == other.kind => {
                a.len() == b.len() && a.zip(b).all(|(a, b)| a.is_like(b, are_alike))
            }
            _ => false,
        }
    }

    /// Whether there is no coordinate, as in a collection of empty members.
    #[inline]
    pub fn is_empty(self) -> bool {
        match self.shape() {
            Shape::Point(coords) | Shape::LineString(coords) => coords.is_empty(),
            Shape::Polygon(mut rings) => rings.all(Coords::is_empty),
            Shape::Collection(members) => members.are_empty(),
        }
    }
}

/// The type of the geometry whose canonical WKB starts with these bytes.
#[inline(always)]
pub fn read_header([order, code @ ..]: [u8; HEADER]) -> Result<(Kind, Dimensions)> {
    let code = u32::from_le_bytes(code);
    let (thousands, units) = if code < 1000 { (0, code) } else { (code / 1000, code % 1000) };
    match (order, Kind::from_code(units), thousands) {
        (1, Some(kind), 0..4) => {
            Ok((kind, Dimensions::new(thousands & 1 != 0, thousands & 2 != 0)))
        }
        _ => Err(GeometryError::new("malformed WKB: not a little-endian ISO header")),
    }
}

/// The position in `bytes` if it is a two-dimensional point, the commonest value by far.
#[inline]
pub(crate) fn plain_point(bytes: &[u8]) -> Option<Xy> {
    let bytes: &[u8; 21] = bytes.try_into().ok()?;
    bytes.starts_with(&[1, 1, 0, 0, 0]).then(|| read_xy(&bytes[HEADER..]))
}

/// A run of coordinates: a point, a line, a ring or a stretch of one.
#[derive(Debug, Clone, Copy)]
pub struct Coords<'a> {
    bytes: &'a [u8],
    dimensions: Dimensions,
}

impl<'a> Coords<'a> {
    /// Views packed little-endian ordinates. A trailing partial coordinate is ignored.
    #[inline]
    pub fn new(bytes: &'a [u8], dimensions: Dimensions) -> Self {
        Self { bytes, dimensions }
    }

    /// The packed ordinates.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The ordinates that each coordinate has.
    pub fn dimensions(self) -> Dimensions {
        self.dimensions
    }

    /// The number of coordinates.
    #[inline]
    pub fn len(self) -> usize {
        // Spelled out so that each division is by a constant.
        match self.dimensions {
            Dimensions::Xy => self.bytes.len() / 16,
            Dimensions::Xyz | Dimensions::Xym => self.bytes.len() / 24,
            Dimensions::Xyzm => self.bytes.len() / 32,
        }
    }

    /// Whether there is no coordinate.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The position of the coordinate at `index`, which must be below [`Self::len`].
    #[inline]
    pub fn xy(self, index: usize) -> Xy {
        read_xy(&self.bytes[index * self.dimensions.stride()..])
    }

    /// The coordinate at `index`.
    #[inline]
    pub fn get(self, index: usize) -> Option<Coord> {
        let stride = self.dimensions.stride();
        Some(read_coord(
            self.bytes.get(index.checked_mul(stride)?..)?.get(..stride)?,
            self.dimensions,
        ))
    }

    /// The coordinates at `range`, which must be within [`Self::len`].
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        let stride = self.dimensions.stride();
        Self { bytes: &self.bytes[range.start * stride..range.end * stride], ..self }
    }

    /// Every coordinate in order.
    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Coord> + use<'a> {
        self.bytes
            .chunks_exact(self.dimensions.stride())
            .map(move |bytes| read_coord(bytes, self.dimensions))
    }

    /// Each coordinate with the next.
    #[inline]
    pub fn segments(self) -> impl Iterator<Item = (Coord, Coord)> + use<'a> {
        let mut coords = self.iter();
        let mut last = coords.next().unwrap_or_default();
        coords.map(move |next| (std::mem::replace(&mut last, next), next))
    }

    /// Every position in order.
    #[inline]
    pub fn positions(self) -> impl Iterator<Item = Xy> + use<'a> {
        let mut rest = self.bytes;
        let stride = self.dimensions.stride();
        std::iter::from_fn(move || {
            let coord;
            (coord, rest) = rest.split_at_checked(stride)?;
            Some(read_xy(coord))
        })
    }

    /// Whether the last position repeats the first. No coordinates count as closed.
    #[inline]
    pub fn is_closed(self) -> bool {
        let Some(last) = self.len().checked_sub(1) else { return true };
        let first = self.xy(0);
        let last = self.xy(last);
        let same = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan());
        same(first[0], last[0]) && same(first[1], last[1])
    }
}

/// The rings of a polygon, shell first.
#[derive(Debug, Clone)]
pub struct Rings<'a> {
    bytes: &'a [u8],
    remaining: usize,
    dimensions: Dimensions,
}

impl<'a> Iterator for Rings<'a> {
    type Item = Coords<'a>;

    #[inline]
    fn next(&mut self) -> Option<Coords<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let (count, rest) = self.bytes.split_first_chunk()?;
        let length = (u32::from_le_bytes(*count) as usize).checked_mul(self.dimensions.stride())?;
        let ring;
        (ring, self.bytes) = rest.split_at_checked(length)?;
        Some(Coords::new(ring, self.dimensions))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Rings<'_> {}

/// The direct members of a collection.
#[derive(Debug, Clone)]
pub struct Members<'a> {
    bytes: &'a [u8],
    remaining: usize,
}

// These recurse, and stand apart so that the cases of one point, line or polygon can be inlined.
impl<'a> Members<'a> {
    #[inline(never)]
    fn for_each_part(self, visit: &mut impl FnMut(Geometry<'a>)) {
        self.for_each(|member| member.for_each_part(visit));
    }

    #[inline(never)]
    fn highest_dimension(self) -> usize {
        self.map(Geometry::dimension).max().unwrap_or(0)
    }

    #[inline(never)]
    fn are_empty(mut self) -> bool {
        self.all(Geometry::is_empty)
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Geometry<'a>;

    fn next(&mut self) -> Option<Geometry<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let member;
        (member, self.bytes) = Geometry::split(self.bytes, 0).ok()?;
        Some(member)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Members<'_> {}

#[inline]
fn read_f64(bytes: &[u8]) -> f64 {
    bytes.first_chunk().map_or(f64::NAN, |chunk| f64::from_le_bytes(*chunk))
}

#[inline]
fn read_xy(bytes: &[u8]) -> Xy {
    let bytes = &bytes[..16];
    [read_f64(bytes), read_f64(&bytes[8..])]
}

#[inline(always)]
fn read_coord(bytes: &[u8], dimensions: Dimensions) -> Coord {
    let [x, y] = read_xy(bytes);
    let z = if dimensions.has_z() { read_f64(&bytes[16..]) } else { 0.0 };
    let m = if dimensions.has_m() { read_f64(&bytes[bytes.len() - 8..]) } else { 0.0 };
    Coord { x, y, z, m }
}

#[inline]
fn take_count(bytes: &mut &[u8]) -> Result<usize> {
    let count;
    (count, *bytes) = bytes.split_first_chunk().ok_or_else(cut_off)?;
    Ok(u32::from_le_bytes(*count) as usize)
}

#[inline]
fn take_coords<'a>(bytes: &mut &'a [u8], dimensions: Dimensions) -> Result<Coords<'a>> {
    let count = take_count(bytes)?;
    take_points(bytes, count, dimensions).map(|points| Coords::new(points, dimensions))
}

/// Splits off the bytes of `count` coordinates, refusing a count that the bytes cannot hold.
#[inline]
pub(crate) fn take_points<'a>(
    bytes: &mut &'a [u8],
    count: usize,
    dimensions: Dimensions,
) -> Result<&'a [u8]> {
    let held = bytes.len();
    let points;
    (points, *bytes) =
        bytes.split_at_checked(count.saturating_mul(dimensions.stride())).ok_or_else(|| {
            let held = held / dimensions.stride();
            GeometryError::new(format!("malformed WKB: it claims {count} points but holds {held}"))
        })?;
    Ok(points)
}

#[cold]
pub(crate) fn cut_off() -> GeometryError {
    GeometryError::new("malformed WKB: it is cut off")
}

pub(crate) fn too_deep() -> GeometryError {
    GeometryError::new(format!("collections are nested more than {MAX_NESTING} deep"))
}
