//! Describing rasters without reading their pixels.

use std::sync::Arc;

use craton_formats::ReadOptions;
use craton_geometry::Bounds;
use craton_storage::{Format, Listing};
use craton_types::Crs;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::Raster;

/// What one raster is.
#[derive(Debug, Clone)]
pub struct RasterInfo {
    /// Its path or URL.
    pub name: String,
    /// Its width and height in pixels.
    pub size: [u32; 2],
    /// The type of each band, and the value that stands for no data.
    pub bands: Vec<(DataType, Option<f64>)>,
    /// Its CRS, if that is known.
    pub crs: Option<Crs>,
    /// Its box.
    pub extent: Bounds,
}

impl RasterInfo {
    /// Describes each file of `listing`, if they are rasters of bands.
    pub async fn of(listing: &Listing, options: &ReadOptions) -> Result<Option<Vec<Self>>> {
        let format_of = |source: &craton_storage::SourceFile| {
            options.format.or(Format::of_path(&source.file.file_name))
        };
        if !listing.sources.iter().all(|source| format_of(source) == Some(Format::Raster)) {
            return Ok(None);
        }
        let mut all = Vec::new();
        for source in &listing.sources {
            let raster = Raster::open(Arc::clone(&source.file), None, options.crs.clone()).await?;
            let bands = raster
                .bands
                .iter()
                .map(|band| (band.data_type.clone(), band.nodata.map(|bits| band.number(bits))));
            let extent = raster.bounds_of([0.0; 2], raster.size.map(f64::from));
            all.push(Self {
                name: source.name().to_owned(),
                size: raster.size,
                bands: bands.collect(),
                crs: raster.crs.clone(),
                extent,
            });
        }
        Ok(Some(all))
    }
}
