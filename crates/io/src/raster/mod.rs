//! Rasters: as polygons, as tables of cells, and under geometries. GDAL reads the pixels.

mod band;
mod cells;
mod cf_time;
mod cube;
mod file;
mod functions;
mod lon_lat;
mod polygonize;
mod remote;
mod shaper;
mod version;
mod zonal;
mod zones;

pub(crate) use cells::table as cells;
pub(crate) use file::Raster;
pub use file::RasterInfo;
pub use functions::raster_functions;
pub(crate) use polygonize::{
    BIGQUERY_PARQUET_ROW_BYTES, Polygonizer, Source as RasterSource, open_all,
};
pub use polygonize::{PolygonizeOptions, polygonize, write_polygons};
