//! Distances that have no unit.

use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::{Result, plan_err};

/// Whether a bare distance would be in degrees.
pub(crate) fn is_in_degrees(geometry: &GeometryType) -> bool {
    geometry.edges == Edges::Planar && geometry.crs.as_ref().is_some_and(Crs::is_geographic)
}

/// Refuses a bare `distance` on longitude and latitude, where it might mean degrees or metres.
pub(crate) fn check_bare_distance(distance: f64, geometry: &GeometryType) -> Result<()> {
    if is_in_degrees(geometry) {
        return plan_err!(
            "the geometry is in longitude and latitude, so the distance {distance} needs a unit\n\
             help: write it as in '500 m' or '2 km', or project the geometry first"
        );
    }
    Ok(())
}
