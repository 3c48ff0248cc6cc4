//! Cells of global grids.

use craton_geometry::geodesy::{self, EdgeModel, wrap_longitude};
use craton_geometry::{
    Bounded, Coord, Dimensions, Geometry, GeometryError, Result, Wkb, construct, limit,
};
use craton_macros::sql_function;
use craton_types::{Crs, GeometryType, query_error};
use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::logical_expr::Expr;
use h3o::CellIndex;

use crate::declare::{Doubles, Geometries, Integers, List, Point};
use crate::expr;
use crate::geodetic::Wgs84Context;
use crate::grids::{geohash, h3, h3_columns, h3_cover, quadkey, s2};

/// The H3 cell that holds a point, at a resolution from 0 to 15. Like the other functions of this
/// section, it takes any CRS, and takes an unknown one for EPSG:4326.
#[sql_function(
    names("h3_cell", "h3_latlng_to_cell", "h3_lat_lng_to_cell"),
    simplify = cell_of_xy,
    edges = Any,
    columns,
    example("h3_cell(ST_Point(-122.4194, 37.7749), 9)", "617700169957507071")
)]
fn h3_cell(
    point: Geometries,
    resolution: Integers,
    geodetic: Wgs84Context<'_>,
) -> datafusion::common::Result<Int64Array> {
    h3_columns::cells_of_points(&point.0, &resolution.0, &geodetic.0).map_err(query_error)
}

/// The form for two numbers spares building each point only to read it again.
fn cell_of_xy(arguments: &[Expr], input: &GeometryType) -> Option<Expr> {
    let [point, resolution] = arguments else { return None };
    let [x, y] = expr::as_xy(point)?;
    let is_lon_lat = input.crs.as_ref().is_none_or(Crs::is_lon_lat);
    is_lon_lat.then(|| expr::call("h3_cell", [x, y, resolution].map(Expr::clone).into()))
}

/// The same for a longitude and a latitude, in that order.
#[sql_function(
    names("h3_cell"),
    columns,
    example("h3_cell(-122.4194, 37.7749, 9)", "617700169957507071")
)]
pub(super) fn h3_cell_at(
    longitude: Doubles,
    latitude: Doubles,
    resolution: Integers,
) -> datafusion::common::Result<Int64Array> {
    let [x, y] = [&longitude, &latitude].map(|column| column.0.as_primitive());
    h3_columns::cells_at(x, y, &resolution.0).map_err(query_error)
}

/// The centre of a cell.
#[sql_function(
    names("h3_center", "h3_cell_to_geometry"),
    crs = LonLat,
    example("ST_AsText(h3_center(617700169957507071), 3)", "POINT(-122.418 37.774)")
)]
pub(super) fn h3_center(cell: CellIndex) -> Point {
    Point(h3::center(cell), Dimensions::Xy)
}

/// The polygon of a cell. One that crosses the antimeridian is cut in two there.
#[sql_function(names("h3_boundary", "h3_cell_to_boundary_geometry"), crs = LonLat, example("ST_NPoints(h3_boundary(617700169957507071))", "7"))]
fn h3_boundary(cell: CellIndex) -> Result<Wkb> {
    h3::boundary(cell)
}

/// The polygon of each cell.
#[sql_function(
    names("ST_H3ToGeom"),
    crs = LonLat,
    example("ST_NPoints(ST_H3ToGeom([617700169957507071])[1])", "7")
)]
fn st_h3togeom(cells: Vec<i64>) -> Result<List<Wkb>> {
    cells.into_iter().map(|id| h3::boundary(h3::cell(id)?)).collect::<Result<_>>().map(List)
}

/// The cells that the points and lines meet and those whose centres the polygons cover, in order. With
/// `full_cover`, every cell that the geometry meets.
#[sql_function(
    names("h3_cover", "ST_H3CellIDs", "h3_polygon_to_cells", "h3_polygon_wkt_to_cells"),
    edges = Any,
    example("cardinality(h3_cover(ST_MakeEnvelope(0, 0, 1, 1), 4))", "8"),
    example("cardinality(ST_H3CellIDs(ST_MakeEnvelope(0, 0, 1, 1), 4, true))", "19")
)]
fn h3_cover(
    geometry: Geometry<'_>,
    resolution: i64,
    full_cover: Option<bool>,
    geodetic: Wgs84Context<'_>,
) -> Result<List<i64>> {
    let resolution = h3::resolution(resolution)?;
    let is_full = full_cover.unwrap_or(false);
    let cells = geodetic.0.along_edges(geometry, |geometry, edge_model| {
        h3_cover::cover(geometry, edge_model, resolution, is_full)
    })?;
    Ok(List(cells.into_iter().map(h3::id).collect()))
}

/// The cells within `steps` of a cell, 1 by default. That cell is the first of them.
#[sql_function(
    names("h3_disk", "h3_grid_disk"),
    example("cardinality(h3_disk(617700169957507071, 2))", "19")
)]
pub(super) fn h3_disk(cell: CellIndex, steps: Option<i64>) -> Result<List<i64>> {
    let steps = h3::steps(steps.unwrap_or(1))?;
    Ok(List(cell.grid_disk::<Vec<_>>(steps).into_iter().map(h3::id).collect()))
}

/// The steps between two cells of one resolution. It is NULL where H3 cannot count them: for cells
/// that are far apart or have a pentagon between them.
#[sql_function(
    names("h3_distance", "h3_grid_distance", "ST_H3CellDistance"),
    example("h3_distance(617700169957507071, 617700169958293503)", "1")
)]
pub(super) fn h3_distance(from: CellIndex, to: CellIndex) -> Result<Option<i32>> {
    if from.resolution() != to.resolution() {
        return Err(GeometryError::new(format!(
            "the cells have resolutions {} and {}\nhelp: bring them to one with h3_parent",
            from.resolution(),
            to.resolution()
        )));
    }
    Ok(from.grid_distance(to).ok())
}

/// The cell's ancestor at `resolution`, which is by default the next coarser one.
#[sql_function(
    names("h3_parent", "h3_cell_to_parent"),
    example("h3_to_string(h3_parent(617700169957507071, 5))", "85283083fffffff")
)]
pub(super) fn h3_parent(cell: CellIndex, resolution: Option<i64>) -> Result<i64> {
    let own = i64::from(u8::from(cell.resolution()));
    let wanted = resolution.unwrap_or(own - 1);
    let parent = h3::resolution(wanted).ok().and_then(|resolution| cell.parent(resolution));
    parent.map(h3::id).ok_or_else(|| {
        GeometryError::new(format!(
            "a cell of resolution {own} has no parent at resolution {wanted}"
        ))
    })
}

/// A cell in hexadecimal.
#[sql_function(
    names("h3_to_string", "h3_h3_to_string"),
    example("h3_to_string(617700169957507071)", "89283082803ffff")
)]
fn h3_to_string(cell: CellIndex) -> String {
    cell.to_string()
}

/// The cell that hexadecimal text stands for.
#[sql_function(
    names("h3_from_string", "h3_string_to_h3"),
    example("h3_from_string('89283082803ffff')", "617700169957507071")
)]
fn h3_from_string(text: &str) -> Result<i64> {
    h3::parse(text).map(h3::id)
}

/// The S2 cells that the geometry meets, at a level from 0 to 30, in the order of S2's curve. Ids of the last
/// two faces of the cube are negative.
#[sql_function(
    names("ST_S2CellIDs"),
    edges = Any,
    example("ST_S2CellIDs('LINESTRING(1 3, 5 6)', 6)[1]", "1159395429071192064")
)]
fn st_s2cellids(
    geometry: Geometry<'_>,
    level: i64,
    geodetic: Wgs84Context<'_>,
) -> Result<List<i64>> {
    let level = limit::between("the level", level, 0, s2::MAX_LEVEL.into())? as u32;
    let cells = geodetic
        .0
        .along_edges(geometry, |geometry, edge_model| s2::cover(geometry, edge_model, level))?;
    Ok(List(cells.into_iter().map(s2::Cell::id).collect()))
}

/// The S2 cell that holds a point, at a level from 0 to 30, which is the default. It is NULL for EMPTY.
#[sql_function(
    names("S2_CellIDFromPoint"),
    edges = Any,
    example("S2_CellIDFromPoint('POINT(-122 47)'::geography, 10)", "6093613287902019584")
)]
fn s2_cellidfrompoint(
    point: Geometry<'_>,
    level: Option<i64>,
    geodetic: Wgs84Context<'_>,
) -> Result<Option<i64>> {
    let finest = s2::MAX_LEVEL.into();
    let level = limit::between("the level", level.unwrap_or(finest), 0, finest)? as u32;
    geodetic
        .0
        .position(point)?
        .map(|position| s2::Cell::at(position, level).map(s2::Cell::id))
        .transpose()
}

/// An S2 cell as a geography, whose four arcs are its sides.
#[sql_function(
    names("ST_S2ToGeog"),
    crs = Geography,
    example("ST_Contains(ST_S2ToGeog(S2_CellIDFromPoint('POINT(0 90)', 0)), 'POINT(123 60)')", "true")
)]
fn st_s2togeog(cell: i64) -> Result<Wkb> {
    let corners = s2::Cell::from_id(cell)?.corners();
    Ok(Wkb::polygon(craton_geometry::Dimensions::Xy, corners.into_iter().cycle().take(5)))
}

/// The polygon through the corners of each S2 cell. One that crosses the antimeridian is cut in two there.
#[sql_function(
    names("ST_S2ToGeom"),
    crs = LonLat,
    example("ST_Contains(ST_S2ToGeom(ST_S2CellIDs('POINT(1 3)', 12))[1], 'POINT(1 3)')", "true")
)]
fn st_s2togeom(cells: Vec<i64>) -> Result<List<Wkb>> {
    cells.into_iter().map(|id| s2::Cell::from_id(id)?.boundary()).collect::<Result<_>>().map(List)
}

/// The geohash of the middle of the geometry's box. Unless `max_chars` is above 0, it has 20 characters
/// for a point, and otherwise as many as leave the whole box in its cell. It is NULL for EMPTY.
#[sql_function(names("ST_GeoHash"), edges = Any, example("ST_GeoHash(ST_Point(-126, 48), 5)", "c0w3h"))]
fn st_geohash(
    geometry: Geometry<'_>,
    max_chars: Option<i64>,
    geodetic: Wgs84Context<'_>,
) -> Result<Option<String>> {
    let length = limit::between("the length", max_chars.unwrap_or(0).max(0), 0, 64)? as usize;
    let bounds = geodetic.0.along_edges(geometry, |geometry, edge_model| match edge_model {
        EdgeModel::Straight => geodesy::check(geometry).map(|()| Bounded::new(geometry).bounds),
        _ => Ok(Bounded::new(edge_model.densify(geometry, 1.0)?.view()?).bounds),
    })?;
    Ok((!bounds.is_empty()).then(|| {
        let [x, y] = geohash::center(&bounds);
        let length = if length == 0 { geohash::fitting_length(&bounds) } else { length };
        geohash::encode([wrap_longitude(x), y], length)
    }))
}

/// The cell of a geohash, or of its first `length` characters.
#[sql_function(
    names("ST_GeomFromGeoHash"),
    crs = LonLat,
    example("ST_GeomFromGeoHash('s')", "POLYGON((0 0,0 45,45 45,45 0,0 0))")
)]
fn st_geomfromgeohash(geohash: &str, length: Option<i64>) -> Result<Wkb> {
    let cell = geohash::decode(geohash, length)?;
    Ok(construct::rectangle(cell.min, cell.max))
}

/// The middle of that cell.
#[sql_function(names("ST_PointFromGeoHash"), crs = LonLat, example("ST_PointFromGeoHash('s')", "POINT(22.5 22.5)"))]
fn st_pointfromgeohash(geohash: &str, length: Option<i64>) -> Result<Point> {
    let [x, y] = geohash::center(&geohash::decode(geohash, length)?);
    Ok(Point(Coord::xy(x, y), Dimensions::Xy))
}

/// The quadkey of the web map tile that holds a point, at a level from 1 to 23.
#[sql_function(names("ST_QuadKey"), edges = Any, example("ST_QuadKey(ST_Point(11.08, 49.45), 10)", "1202033313"))]
fn st_quadkey(
    point: Geometry<'_>,
    level: i64,
    geodetic: Wgs84Context<'_>,
) -> Result<Option<String>> {
    geodetic.0.position(point)?.map(|position| quadkey::encode(position, level)).transpose()
}

/// The same for a longitude and a latitude.
#[sql_function(names("ST_QuadKey"), example("ST_QuadKey(11.08, 49.45, 10)", "1202033313"))]
fn st_quadkey_at(longitude: f64, latitude: f64, level: i64) -> Result<String> {
    quadkey::encode([longitude, latitude], level)
}
