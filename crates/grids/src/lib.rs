//! Rasters in SQL: tables of pixels, the `RS_` functions, and polygonizing to a table, a file or a job's folder.

pub mod bigquery_schema;
mod job;
mod polygonize;
mod raster;

#[doc(hidden)]
pub use job::fuzzing::{fuzz_ledger, fuzz_seams};
pub use job::{Job, JobSummary, JobsFunction};
pub use polygonize::{
    BIGQUERY_PARQUET_ROW_BYTES, PolygonizeFunction, PolygonizeOptions, write_polygons,
};
pub use raster::RasterInfo;
