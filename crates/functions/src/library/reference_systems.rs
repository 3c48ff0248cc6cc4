//! The definitions of CRSs, which are the columns of `spatial_ref_sys`.

use craton_gdal::{Gdal, SpatialRef};
use craton_geometry::{GeometryError, Result};
use craton_macros::sql_function;
use craton_types::Crs;

fn definition(srid: i64, export: fn(&SpatialRef) -> Option<String>) -> Result<Option<String>> {
    Gdal::for_vectors().map_err(|cause| GeometryError::new(cause.to_string()))?;
    Ok(Crs::from_srid(srid).and_then(|crs| export(&crs.to_gdal().ok()?)))
}

/// The CRS that has this number, as WKT 1. It is NULL if there is none, or if WKT 1 cannot hold it.
#[sql_function(names("srtext"), example("left(srtext(4326), 15)", r#"GEOGCS["WGS 84""#))]
fn srtext(srid: i64) -> Result<Option<String>> {
    definition(srid, SpatialRef::to_wkt)
}

/// The same as a PROJ string.
#[sql_function(
    names("proj4text"),
    example("proj4text(4326)", "+proj=longlat +datum=WGS84 +no_defs")
)]
fn proj4text(srid: i64) -> Result<Option<String>> {
    definition(srid, SpatialRef::to_proj_string)
}
