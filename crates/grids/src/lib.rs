//! Rasters in SQL: tables of pixels, the `RS_` functions, and polygonizing to a table, a file or a job's folder.

pub mod bigquery_schema;
mod job;
mod polygonize;
mod raster;

pub use job::{Job, JobSummary, ledger_table};
pub use polygonize::{BIGQUERY_PARQUET_ROW_BYTES, PolygonizeOptions, polygonize, write_polygons};
pub use raster::RasterInfo;
