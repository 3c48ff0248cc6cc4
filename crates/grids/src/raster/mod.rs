//! Rasters as tables of cells, and under geometries. GDAL reads the pixels.

pub(crate) mod band;
mod cells;
mod cf;
mod cube;
mod curvilinear;
mod damage;
pub(crate) mod file;
mod functions;
pub(crate) mod geographic;
mod info;
pub(crate) mod lon_lat;
mod open;
mod references;
mod remote;
pub(crate) mod shaper;
mod version;
mod vrt;
mod zonal;
mod zones;

pub(crate) use file::Raster;
pub use info::RasterInfo;
