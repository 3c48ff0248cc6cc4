//! How the table functions of analysis measure between the rows of a table.

use craton_index::Metric;
use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::Result;

use crate::distance_model::DistanceModel;

/// The metric for geometries of this type. It is on the ground for a distance that `has_unit`, for a
/// geography and for longitude and latitude, and otherwise in the plane.
pub fn metric_between_rows(input: &GeometryType, has_unit: bool) -> Result<Metric> {
    if has_unit {
        return Ok(DistanceModel::with_unit(input)?.metric);
    }
    if input.edges == Edges::Spherical
        || input.crs.as_ref().map_or(Ok(false), Crs::try_is_geographic)?
    {
        return Ok(DistanceModel::on_ground(input, None)?.metric);
    }
    Ok(Metric::Planar)
}
