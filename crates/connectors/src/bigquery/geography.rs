//! Geometry as BigQuery takes it: flat, and in longitude and latitude.

use craton_geometry::edit::Winding;
use craton_geometry::geodesy::{self, EdgeModel};
use craton_geometry::{Dimensions, Geometry, Wkb};
use craton_grids::BIGQUERY_PARQUET_ROW_BYTES;
use craton_types::{Crs, Edges, GeometryType, Transformation, Warnings, query_error, unwrap_wkb};
use datafusion::arrow::array::{ArrayRef, BinaryViewArray};
use datafusion::common::{Result, exec_err, plan_err};

/// How far, in metres, an edge that is straight in a projection may move.
const TOLERANCE: f64 = 1.0;
/// An edge that spans fewer degrees than this on both axes is well within that as it is.
const SHORT_EDGE: f64 = 0.01;

/// The column `name` in EPSG:4326. Long edges of a projection are densified, so that they keep
/// their shape.
pub(super) fn geography(
    name: &str,
    values: &ArrayRef,
    geometry: GeometryType,
    warnings: &Warnings,
) -> Result<ArrayRef> {
    let Some(crs) = &geometry.crs else {
        return plan_err!(
            "column {name} has no CRS, and BigQuery takes only longitude and latitude\nhelp: name it, as with --read crs=EPSG:4326"
        );
    };
    let way = Transformation::to_lon_lat(crs)?;
    let is_moved_in_plane = !way.is_identity() && geometry.edges == Edges::Planar;
    let is_projected = is_moved_in_plane && crs.to_gdal()?.is_projected();
    let parse = |bytes| Geometry::parse(bytes).map_err(query_error);
    let flat = |(own, moved)| {
        let moved = parse(moved)?;
        geodesy::check(moved).map_err(query_error)?;
        if moved.dimensions() != Dimensions::Xy {
            warnings.push(format!("BigQuery has no Z or M, so column {name} loses them"));
        }
        let flat = if is_projected && has_edge_over(moved, SHORT_EDGE) {
            densified(parse(own)?, &way)?
        } else {
            Wkb::build(Dimensions::Xy, |out| out.geometry(moved))
        };
        if flat.0.len() > BIGQUERY_PARQUET_ROW_BYTES {
            return exec_err!(
                "column {name} has a geometry of over 50 MB, which BigQuery would refuse\nhelp: cut it with ST_Subdivide"
            );
        }
        if is_moved_in_plane && has_edge_over(flat.view().map_err(query_error)?, 180.0) {
            return exec_err!(
                "column {name} has a geometry that crosses the antimeridian\nhelp: for rasters, polygonize with --for bigquery"
            );
        }
        // Should BigQuery take the edges for spherical, a clockwise shell would hold the rest of the globe.
        if geometry.edges == Edges::Planar {
            return Ok(Winding::Counterclockwise.apply(flat.view().map_err(query_error)?).0);
        }
        Ok(flat.0)
    };
    let own = unwrap_wkb(values)?;
    let moved = way.geometries(&own)?;
    let rows = own.iter().zip(&moved).map(|(own, moved)| own.zip(moved).map(flat).transpose());
    let flat: BinaryViewArray = rows.collect::<Result<_>>()?;
    Ok(GeometryType { crs: Some(Crs::lon_lat()), ..geometry }.wrap(flat))
}

/// Whether an edge spans more than `degrees` of longitude or of latitude.
fn has_edge_over(shape: Geometry<'_>, degrees: f64) -> bool {
    let mut is_found = false;
    shape.for_each_sequence(|path| {
        is_found |= path.segments().any(|(a, b)| (a.x - b.x).abs().max((a.y - b.y).abs()) > degrees)
    });
    is_found
}

fn densified(projected: Geometry<'_>, to_lon_lat: &Transformation) -> Result<Wkb> {
    EdgeModel::Projected(&|path| to_lon_lat.path(path))
        .densify(projected, TOLERANCE)
        .map_err(query_error)
}
