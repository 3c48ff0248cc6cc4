//! The geometry of formats that have only longitude and latitude on WGS 84, with straight edges.

use std::sync::Arc;

use craton_geometry::{Coord, Geometry, Wkb};
use craton_types::{Edges, Warnings};
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::common::{Result, plan_err};

use crate::scan::main_geometry;
use crate::write::WriterContext;

/// A geography with straight edges and cut at the antimeridian, unless it is so already.
pub(crate) fn redrawn(geography: Geometry<'_>) -> craton_geometry::Result<Option<Wkb>> {
    const TOLERANCE_METRES: f64 = 10.0;
    if geography.dimension() == 0 {
        return Ok(None);
    }
    let redrawn = craton_sphere::to_plane(geography, TOLERANCE_METRES)?;
    let is_same = redrawn.view()?.is_like(geography, &|a, b| a.position() == b.position());
    Ok((!is_same).then_some(redrawn))
}

/// The main geometry column of a result that is written to such a format.
pub(crate) struct LonLatColumn {
    pub index: usize,
    is_geography: bool,
    format: &'static str,
    warnings: Arc<Warnings>,
}

impl LonLatColumn {
    /// Refuses a result without geometry, or in another CRS.
    pub fn new(context: &WriterContext<'_>, format: &'static str) -> Result<Self> {
        let Some((index, geometry)) = main_geometry(&context.schema)? else {
            return plan_err!("{format} needs a geometry column");
        };
        match geometry.crs {
            Some(crs) if !crs.is_lon_lat() => {
                return plan_err!(
                    "{format} is always in longitude and latitude on WGS 84, and the geometry is in {crs}\n\
                     help: use ST_Transform(geometry, 4326) in SQL, or --to-crs EPSG:4326 in convert"
                );
            }
            Some(_) => {}
            None => context.warnings.push(format!(
                "the geometry has no CRS, and readers will take {format} for longitude and latitude\n\
                 help: name its CRS with ST_SetSRID or the crs option"
            )),
        }
        let is_geography = geometry.edges == Edges::Spherical;
        Ok(Self { index, is_geography, format, warnings: Arc::clone(&context.warnings) })
    }

    /// Calls `write` with a row's geometry, unless that is NULL.
    pub fn with_row(
        &self,
        batch: &RecordBatch,
        row: usize,
        write: impl FnOnce(Option<Geometry<'_>>) -> Result<(), String>,
    ) -> Result<(), String> {
        let column = batch.column(self.index).as_binary_view();
        if column.is_null(row) {
            return write(None);
        }
        let geometry = Geometry::reopen(column.value(row)).map_err(|cause| cause.to_string())?;
        let format = self.format;
        if geometry.dimensions().has_m() {
            self.warnings
                .push(format!("{format} has no place for M values, so they were left out"));
        }
        let straight = if self.is_geography { redrawn(geometry) } else { Ok(None) };
        let Some(straight) = straight.map_err(|cause| cause.to_string())? else {
            return write(Some(geometry));
        };
        if geometry.dimensions().has_z() {
            self.warnings.push(format!(
                "geographies were redrawn with {format}'s straight edges, which left out their Z values"
            ));
        }
        write(Some(straight.view().map_err(|cause| cause.to_string())?))
    }
}

/// Refuses a position that is not on the globe, or whose height is no number.
pub(crate) fn check_position(Coord { x, y, z, .. }: Coord, has_z: bool) -> Result<(), String> {
    if has_z && !z.is_finite() {
        return Err(format!("its Z is {z}\nhelp: leave Z out with ST_Force2D"));
    }
    if x.abs() <= 180.0 && y.abs() <= 90.0 {
        return Ok(());
    }
    Err(format!(
        "{x} {y} is no longitude and latitude\nhelp: name its true CRS, and transform it to 4326"
    ))
}
