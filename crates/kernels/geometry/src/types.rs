//! Geometry kinds, dimensions and coordinates.

/// How deep collections may nest. Deeper input is refused, which bounds every recursion.
pub const MAX_NESTING: usize = 64;

/// A position in the plane, as `[x, y]`.
pub type Xy = [f64; 2];

/// The seven geometry types of Simple Features. The discriminant is the WKB type code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Point = 1,
    LineString = 2,
    Polygon = 3,
    MultiPoint = 4,
    MultiLineString = 5,
    MultiPolygon = 6,
    GeometryCollection = 7,
}

impl Kind {
    /// Every kind, in the order of the type codes.
    pub const ALL: [Kind; 7] = [
        Kind::Point,
        Kind::LineString,
        Kind::Polygon,
        Kind::MultiPoint,
        Kind::MultiLineString,
        Kind::MultiPolygon,
        Kind::GeometryCollection,
    ];

    #[inline]
    pub(crate) fn from_code(code: u32) -> Option<Kind> {
        Self::ALL.get(code.checked_sub(1)? as usize).copied()
    }

    /// The name as GeoJSON spells it, such as `MultiPolygon`.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Point => "Point",
            Kind::LineString => "LineString",
            Kind::Polygon => "Polygon",
            Kind::MultiPoint => "MultiPoint",
            Kind::MultiLineString => "MultiLineString",
            Kind::MultiPolygon => "MultiPolygon",
            Kind::GeometryCollection => "GeometryCollection",
        }
    }

    /// The name as WKT spells it, such as `MULTIPOLYGON`.
    pub fn keyword(self) -> &'static str {
        match self {
            Kind::Point => "POINT",
            Kind::LineString => "LINESTRING",
            Kind::Polygon => "POLYGON",
            Kind::MultiPoint => "MULTIPOINT",
            Kind::MultiLineString => "MULTILINESTRING",
            Kind::MultiPolygon => "MULTIPOLYGON",
            Kind::GeometryCollection => "GEOMETRYCOLLECTION",
        }
    }

    /// The kind that every member of a `Multi` kind has.
    pub fn member(self) -> Option<Kind> {
        match self {
            Kind::MultiPoint => Some(Kind::Point),
            Kind::MultiLineString => Some(Kind::LineString),
            Kind::MultiPolygon => Some(Kind::Polygon),
            _ => None,
        }
    }

    /// The most specific collection that can hold geometries of this kind.
    pub fn collection(self) -> Kind {
        match self {
            Kind::Point => Kind::MultiPoint,
            Kind::LineString => Kind::MultiLineString,
            Kind::Polygon => Kind::MultiPolygon,
            _ => Kind::GeometryCollection,
        }
    }

    /// Whether this is a `Multi` kind or a geometry collection.
    pub fn is_collection(self) -> bool {
        self as u8 >= Kind::MultiPoint as u8
    }

    /// Whether this is a polygon or a multipolygon.
    pub fn is_area(self) -> bool {
        matches!(self, Kind::Polygon | Kind::MultiPolygon)
    }
}

/// The ordinates that each coordinate has. The discriminant is the thousands of the WKB type code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dimensions {
    Xy = 0,
    Xyz = 1,
    Xym = 2,
    Xyzm = 3,
}

impl Dimensions {
    /// The dimensions with or without each optional ordinate.
    pub fn new(has_z: bool, has_m: bool) -> Self {
        match (has_z, has_m) {
            (false, false) => Self::Xy,
            (true, false) => Self::Xyz,
            (false, true) => Self::Xym,
            (true, true) => Self::Xyzm,
        }
    }

    /// Whether coordinates have a height.
    #[inline]
    pub fn has_z(self) -> bool {
        self as u8 & 1 != 0
    }

    /// Whether coordinates have a measure.
    #[inline]
    pub fn has_m(self) -> bool {
        self as u8 & 2 != 0
    }

    /// The number of ordinates: 2, 3 or 4.
    #[inline]
    pub fn count(self) -> usize {
        2 + usize::from(self.has_z()) + usize::from(self.has_m())
    }

    /// The bytes that one coordinate takes.
    #[inline]
    pub fn stride(self) -> usize {
        8 * self.count()
    }

    /// The dimensions that have every ordinate of either.
    pub fn union(self, other: Self) -> Self {
        Self::new(self.has_z() || other.has_z(), self.has_m() || other.has_m())
    }
}

/// One coordinate. An ordinate that its geometry lacks is 0.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Coord {
    pub x: f64,
    pub y: f64,
    pub z: f64,
    pub m: f64,
}

impl Coord {
    /// What WKB stores for `POINT EMPTY`.
    pub const EMPTY: Coord = Coord { x: f64::NAN, y: f64::NAN, z: f64::NAN, m: f64::NAN };

    /// A coordinate in the plane.
    pub const fn xy(x: f64, y: f64) -> Self {
        Self { x, y, z: 0.0, m: 0.0 }
    }

    /// Its x and y.
    #[inline]
    pub fn position(self) -> Xy {
        [self.x, self.y]
    }

    /// The coordinate that lies `fraction` of the way to `end`, in every ordinate.
    #[inline]
    pub fn toward(self, end: Coord, fraction: f64) -> Coord {
        if fraction == 1.0 {
            return end;
        }
        let mix = |from: f64, to: f64| from + (to - from) * fraction;
        let x = mix(self.x, end.x);
        let y = mix(self.y, end.y);
        Coord { x, y, z: mix(self.z, end.z), m: mix(self.m, end.m) }
    }

    /// The ordinates that `dimensions` has, in the order of WKB and WKT.
    #[inline]
    pub fn ordinates(self, dimensions: Dimensions) -> impl Iterator<Item = f64> {
        let third = if dimensions.has_z() { self.z } else { self.m };
        [self.x, self.y, third, self.m].into_iter().take(dimensions.count())
    }
}
