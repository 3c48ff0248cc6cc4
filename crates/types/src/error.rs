//! Conversions between the errors of the geometry kernels and those of a query.

use craton_geometry::GeometryError;
use datafusion::error::DataFusionError;

/// An error in a user's geometry, as a query's error.
pub fn query_error(error: GeometryError) -> DataFusionError {
    DataFusionError::Execution(error.to_string())
}

/// A query's error as the error of one geometry, for returning from a kernel.
pub fn geometry_error(error: DataFusionError) -> GeometryError {
    GeometryError::new(error.message())
}
