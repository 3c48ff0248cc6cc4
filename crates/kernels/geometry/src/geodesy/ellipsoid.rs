//! The reference ellipsoid, and the direct and inverse geodesic problems on it. A sphere uses the
//! haversine formula, and a spheroid Karney's method.

use std::borrow::Cow;
use std::cell::Cell;
use std::str::FromStr;
use std::sync::LazyLock;

use geographiclib_rs::{DirectGeodesic, Geodesic, InverseGeodesic};

use super::arc::{self, Vector};
use super::{ArcIndex, check_position, unit_vector, wrap_longitude};
use crate::error::excerpt;
use crate::{Geometry, GeometryError, Result, Xy};

/// A sphere or a spheroid.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ellipsoid {
    pub(super) equatorial_radius: f64,
    pub(super) flattening: f64,
}

impl Ellipsoid {
    /// The spheroid of GPS and EPSG:4326.
    pub const WGS84: Self =
        Self { equatorial_radius: 6_378_137.0, flattening: 1.0 / 298.257_223_563 };

    /// The sphere that PostGIS measures on, of radius 6,371,008.771 m.
    pub const SPHERE: Self = Self::WGS84.as_sphere();

    /// The sphere of radius 1.
    pub(super) const UNIT: Self = Self { equatorial_radius: 1.0, flattening: 0.0 };

    /// Its equatorial radius and its flattening.
    pub fn parameters(self) -> [f64; 2] {
        [self.equatorial_radius, self.flattening]
    }

    /// The ellipsoid whose [`Self::parameters`] these are, exactly.
    pub fn from_parameters([equatorial_radius, flattening]: [f64; 2]) -> Self {
        Self { equatorial_radius, flattening }
    }

    /// The spheroid with these semi-axes, unless it is too flat to be measured accurately.
    pub fn new(equatorial_radius: f64, polar_radius: f64) -> Option<Self> {
        let ellipsoid =
            Self { equatorial_radius, flattening: 1.0 - polar_radius / equatorial_radius };
        (equatorial_radius > 0.0 && (0.0..=0.02).contains(&ellipsoid.flattening))
            .then_some(ellipsoid)
    }

    /// The sphere whose radius is the mean of this ellipsoid's three semi-axes.
    pub const fn as_sphere(self) -> Self {
        let equatorial_radius = self.equatorial_radius * (1.0 - self.flattening / 3.0);
        Self { equatorial_radius, flattening: 0.0 }
    }

    /// Two positions are at least this many metres apart for each radian between their
    /// [`unit_vector`](super::unit_vector)s.
    pub fn least_radius(self) -> f64 {
        self.equatorial_radius * (1.0 - self.flattening).powi(2)
    }

    /// As [`Self::least_radius`], but at most.
    pub fn greatest_radius(self) -> f64 {
        self.equatorial_radius / (1.0 - self.flattening)
    }

    /// Two positions with a straight line this short between them are within `distance` on the ground.
    pub(super) fn least_chord(self, distance: f64) -> f64 {
        let diameter = 2.0 * self.least_radius();
        diameter * (distance / diameter).min(1.0).sin()
    }

    /// The geocentric coordinates of a position on the surface, on the axes of [`unit_vector`].
    #[inline]
    pub(super) fn in_space(self, position: Xy) -> Vector {
        let [x, y, z] = unit_vector(position);
        let radius = self.equatorial_radius / (1.0 - self.squared_eccentricity() * z * z).sqrt();
        [radius * x, radius * y, radius * (1.0 - self.squared_eccentricity()) * z]
    }

    /// The position of a point in space that is at its surface, or nearly.
    pub(super) fn below(self, [x, y, z]: Vector) -> Xy {
        arc::position([x, y, z / (1.0 - self.squared_eccentricity())])
    }

    pub(super) fn squared_eccentricity(self) -> f64 {
        self.flattening * (2.0 - self.flattening)
    }

    pub(super) fn is_sphere(self) -> bool {
        self.flattening == 0.0
    }

    pub(super) fn geodesic(self) -> Cow<'static, Geodesic> {
        static WGS84: LazyLock<Geodesic> = LazyLock::new(Geodesic::wgs84);
        thread_local! {
            /// The series of the last other ellipsoid, which a column of distances needs for every
            /// row.
            static LAST: Cell<Option<(Ellipsoid, Geodesic)>> = const { Cell::new(None) };
        }
        if self == Self::WGS84 {
            return Cow::Borrowed(&WGS84);
        }
        if let Some((_, geodesic)) = LAST.get().filter(|(ellipsoid, _)| *ellipsoid == self) {
            return Cow::Owned(geodesic);
        }
        let geodesic = Geodesic::new(self.equatorial_radius, self.flattening);
        LAST.set(Some((self, geodesic)));
        Cow::Owned(geodesic)
    }

    /// The length of the shortest path between two positions, which must pass [`check_position`].
    #[inline]
    pub fn distance(self, a: Xy, b: Xy) -> f64 {
        if !self.is_sphere() {
            return self
                .short_distance(a, b)
                .unwrap_or_else(|| self.geodesic().inverse(a[1], a[0], b[1], b[0]));
        }
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let scale = a[1].to_radians().cos() * b[1].to_radians().cos();
        let east = wrap_longitude(b[0] - a[0]);
        let near = haversine(b[1] - a[1]) + scale * haversine(east);
        // The arcsine loses digits near 1, so a far point is measured from its antipode.
        let half_angle = if near <= 0.5 {
            near.sqrt().asin()
        } else {
            (haversine(b[1] + a[1]) + scale * haversine(180.0 - east.abs())).sqrt().acos()
        };
        2.0 * half_angle * self.equatorial_radius
    }

    /// The length of the shortest path, and its heading at `from` in radians clockwise from north.
    pub fn distance_and_azimuth(self, from: Xy, to: Xy) -> (f64, f64) {
        let (distance, azimuth, _, _): (f64, f64, f64, f64) =
            self.geodesic().inverse(from[1], from[0], to[1], to[0]);
        (distance, azimuth.to_radians())
    }

    /// Where a geodesic that leaves `from` on `azimuth` is after `distance`.
    pub fn project(self, from: Xy, distance: f64, azimuth: f64) -> Xy {
        let (lat, lon) = self.geodesic().direct(from[1], from[0], azimuth.to_degrees(), distance);
        [lon, lat]
    }

    /// Whether every vertex of `a` is within `metres` of every vertex of `b`.
    pub fn are_vertices_within(
        self,
        a: Geometry<'_>,
        b: Geometry<'_>,
        metres: f64,
    ) -> Result<bool> {
        super::check(a).and(super::check(b))?;
        let a = a.coords();
        let b = b.coords();
        let (Some(from), Some(to)) = (a.first(), b.first()) else { return Ok(true) };
        // By the triangle inequality, only vertices that are far from a pivot need to be compared.
        let pivot = super::EdgeModel::Arc.between(from.position(), to.position(), 0.5);
        let [a, b] = [a, b].map(|coords| {
            let positions = coords.into_iter().map(crate::Coord::position);
            let mut all: Vec<_> = positions.map(|at| (self.distance(pivot, at), at)).collect();
            all.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            all
        });
        let is_doubtful = |sum: f64| sum.is_nan() || sum > metres;
        let mut compared = 0.0;
        for (from_pivot, from) in a {
            for (_, to) in b.iter().take_while(|(other, _)| is_doubtful(from_pivot + other)) {
                if self.distance(from, *to) > metres {
                    return Ok(false);
                }
                compared += 1.0;
            }
            // A distance on the globe costs about as much as a hundred in the plane.
            crate::proximity::check_pairs(compared, 100.0)?;
        }
        Ok(true)
    }

    /// The least distance between two geometries: 0 where they meet, and `None` if either is empty.
    ///
    /// To measure from one geometry many times, keep it as a
    /// [`SurfaceOperand`](super::SurfaceOperand).
    pub fn distance_between(self, a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<f64>> {
        if let (Some(a), Some(b)) = (a.as_point(), b.as_point()) {
            let ends = [[a.x, a.y], [b.x, b.y]];
            ends.into_iter().try_for_each(check_position)?;
            return Ok(Some(self.distance(ends[0], ends[1])));
        }
        Ok(ArcIndex::new(a)?.distance(&ArcIndex::new(b)?, self))
    }

    /// The point of each geometry that is nearest to the other, or `None` if either is empty.
    pub fn nearest_points(self, a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<[Xy; 2]>> {
        let Some((_, ends)) = ArcIndex::new(a)?.nearest(&ArcIndex::new(b)?, self) else {
            return Ok(None);
        };
        // A vertex comes back from its unit vector rounded, so it is looked up as it was written.
        let as_written = |geometry: Geometry<'_>, end: Xy| {
            let mut vertices = geometry.coords().into_iter().map(crate::Coord::position);
            let is_end =
                |at: &Xy| (at[1] - end[1]).abs() < 1e-9 && arc::position(unit_vector(*at)) == end;
            vertices.find(is_end).unwrap_or(end)
        };
        Ok(Some([as_written(a, ends[0]), as_written(b, ends[1])]))
    }
}

/// Reads PostGIS's `SPHEROID["name", equatorial radius, inverse flattening]`.
impl FromStr for Ellipsoid {
    type Err = GeometryError;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let fields = text.trim().strip_prefix("SPHEROID")?.strip_suffix([']', ')'])?;
            let mut numbers = fields.rsplitn(3, ',').map(|field| field.trim().parse::<f64>().ok());
            let inverse = numbers.next()??;
            let radius = numbers.next()??;
            Self::new(radius, if inverse == 0.0 { radius } else { radius - radius / inverse })
        };
        read().ok_or_else(|| {
            GeometryError::new(format!(
                "{} is not a spheroid with a flattening of at most 1/50\n\
                 help: write it as 'SPHEROID[\"WGS 84\", 6378137, 298.257223563]'",
                excerpt(text)
            ))
        })
    }
}
