//! The ways to measure distance, and the boxes by which each is bounded.

use craton_geometry::geodesy::{self, Surface};
use craton_geometry::{Bounded, Bounds, Geometry, Kind, Result, Xy};

use crate::rtree::Envelope;

/// Room for rounding, relative to a distance.
const SLACK: f64 = 1e-12;
/// Room for rounding on the unit sphere: a few millimetres on the ground.
const CHORD_SLACK: f64 = 1e-9;

/// How distance is measured.
#[derive(Debug, Clone, PartialEq)]
pub enum Metric {
    /// In the plane, in the units of the coordinates.
    Planar,
    /// In metres on the ground.
    Geodetic(Surface),
}

impl Metric {
    /// The surface that it measures on, unless it is planar.
    #[inline]
    pub fn surface(&self) -> Option<&Surface> {
        match self {
            Self::Planar => None,
            Self::Geodetic(surface) => Some(surface),
        }
    }

    /// Whether it measures in the plane.
    #[inline]
    pub fn is_planar(&self) -> bool {
        self.surface().is_none()
    }

    /// The box of a geometry: in the plane, where the third axis is 0, or round the unit sphere.
    /// `lon_lat` is as in [`DistanceProbes`](crate::DistanceProbes). A geometry that cannot be measured is an error.
    pub fn envelope(&self, own: &Bounded<'_>, lon_lat: Geometry<'_>) -> Result<Envelope<3>> {
        if own.bounds.is_empty() {
            return Ok(EMPTY_ENVELOPE);
        }
        own.check_finite()?;
        let Bounds { min, max } = own.bounds;
        match self {
            Self::Planar => Ok([[min[0], min[1], 0.0], [max[0], max[1], 0.0]]),
            Self::Geodetic(_) if own.geometry.kind() == Kind::Point => {
                self.envelope_of_point(lon_lat.as_point().map_or(min, |point| point.position()))
            }
            Self::Geodetic(surface) => surface.bounds(own, lon_lat),
        }
    }

    /// As [`Self::envelope`], for a finite position, which on the ground is a longitude and latitude.
    #[inline]
    pub fn envelope_of_point(&self, [x, y]: Xy) -> Result<Envelope<3>> {
        match self {
            Self::Planar => Ok([[x, y, 0.0]; 2]),
            _ => geodesy::check_position([x, y]).map(|()| [geodesy::unit_vector([x, y]); 2]),
        }
    }

    /// The radius to search the R-tree with. The boxes of geometries that are at most `distance`
    /// apart are never further apart than this.
    #[inline]
    pub fn search_radius(&self, distance: f64) -> f64 {
        match self {
            Self::Planar => distance * (1.0 + SLACK),
            // A chord is shorter than its arc.
            Self::Geodetic(surface) => {
                distance / surface.ellipsoid.least_radius() * (1.0 + SLACK) + CHORD_SLACK
            }
        }
    }

    /// Given that a row lies wholly within some distance of a point, the radius within which to
    /// search for the box of any row that is at least as near. Both distances are between boxes,
    /// and squared.
    #[inline]
    pub fn squared_search_radius_beyond(&self, squared_span: f64) -> f64 {
        match self {
            Self::Planar => squared_span * (1.0 + 4.0 * SLACK),
            _ => self.search_radius(self.max_point_distance(squared_span.sqrt())).powi(2),
        }
    }

    /// A distance that two points never exceed when their boxes are `gap` apart.
    #[inline]
    pub fn max_point_distance(&self, gap: f64) -> f64 {
        let Self::Geodetic(surface) = self else { return gap };
        let angle = 2.0 * (gap / 2.0 + CHORD_SLACK).min(1.0).asin();
        angle * surface.ellipsoid.greatest_radius() * (1.0 + SLACK)
    }
}

/// The box of an empty geometry.
pub const EMPTY_ENVELOPE: Envelope<3> = [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]];

/// The first `D` axes of a box.
#[inline]
pub(crate) fn leading<const D: usize>(envelope: Envelope<3>) -> Envelope<D> {
    envelope.map(|corner| std::array::from_fn(|axis| corner[axis]))
}
