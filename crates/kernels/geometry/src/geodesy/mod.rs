//! Measures on the sphere and the spheroid.
//!
//! Positions are longitude and latitude in degrees, and lengths are metres. An edge is the shorter
//! way between its ends, unless a [`Surface`] or a [`EdgeModel`] says that it is straight.
//!
//! Lengths and areas follow the ellipsoid's geodesics. Which side of an edge a point lies on, and
//! which of its points is nearest, are decided on the sphere, as in PostGIS.
//!
//! A ring encloses what it encloses on a map, whichever way it runs, and that may be more than a
//! hemisphere. A ring that goes right round a pole encloses the smaller side.

pub mod arc;
mod arc_index;
mod buffer;
mod centroid;
mod edge_model;
mod edge_tree;
mod ellipsoid;
mod map;
mod measure;
mod oriented;
pub mod ring;
mod short;
mod straight;
mod surface;
#[cfg(test)]
mod tests;

pub use arc::{Box3, unit_vector};
use arc_index::ArcIndex;
pub use arc_index::{antipodal_edge, check_edges};
pub use centroid::centroid;
pub use edge_model::EdgeModel;
pub use ellipsoid::Ellipsoid;
pub use map::{on_map, world};
pub use oriented::append_left_of_rings;
pub use surface::{Projection, Surface, SurfaceOperand};

use crate::{Geometry, GeometryError, Result, Xy};

/// Refuses a position that is not a longitude and a latitude. Longitudes may wrap round.
#[inline]
pub fn check_position(position: Xy) -> Result<()> {
    if position[0].is_finite() && position[1].abs() <= 90.0 {
        Ok(())
    } else {
        Err(off_the_globe(position))
    }
}

/// Refuses a geometry that has a position which [`check_position`] refuses.
pub fn check(geometry: Geometry<'_>) -> Result<()> {
    let mut result = Ok(());
    geometry.for_each_sequence(|coords| {
        if result.is_ok() {
            result = coords.positions().try_for_each(check_position);
        }
    });
    result
}

#[cold]
fn off_the_globe([x, y]: Xy) -> GeometryError {
    if !(x.is_finite() && y.is_finite()) {
        return GeometryError::new("a geometry has a NaN or infinite coordinate");
    }
    let help = if x.abs() <= 90.0 && y.abs() <= 360.0 {
        "x is longitude and y is latitude; if they are swapped, use ST_FlipCoordinates"
    } else {
        "check that x and y are not swapped; if they are projected, name their CRS with ST_SetSRID"
    };
    GeometryError::new(format!("the latitude of POINT({x} {y}) is beyond ±90\nhelp: {help}"))
}

/// The same longitude, or difference of longitudes, from -180 to 180.
#[inline]
pub fn wrap_longitude(degrees: f64) -> f64 {
    if degrees.abs() <= 180.0 {
        degrees
    } else {
        (degrees % 360.0) - 360.0 * (degrees % 360.0 / 360.0).round()
    }
}
