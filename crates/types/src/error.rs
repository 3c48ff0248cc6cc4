//! Conversions between the errors of the geometry kernels or GDAL and those of a query.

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

/// An error of GDAL's, as a query's error.
pub fn gdal_error(error: craton_gdal::Error) -> DataFusionError {
    DataFusionError::Execution(error.to_string())
}
