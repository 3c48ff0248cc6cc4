//! The parts and properties of one geometry.

use craton_geometry::{
    Bounded, Bounds, Coord, Coords, Dimensions, Geometry, Kind, Result, Shape, Wkb, WkbWriter,
    construct, summary,
};
use craton_macros::sql_function;
use craton_types::{Edges, GeometryType};
use datafusion::logical_expr::Expr;

use crate::declare::{Header, Point};
use crate::expr;

/// The x of a point.
#[sql_function(names("ST_X"), edges = Any, example("ST_X(ST_Point(1.5, 2))", "1.5"))]
fn st_x(point: Geometry<'_>) -> Result<Option<f64>> {
    Ok(point.expect_point()?.map(|coord| coord.x))
}

/// The y of a point.
#[sql_function(names("ST_Y"), edges = Any, example("ST_Y(ST_Point(1, 2.5))", "2.5"))]
fn st_y(point: Geometry<'_>) -> Result<Option<f64>> {
    Ok(point.expect_point()?.map(|coord| coord.y))
}

/// The height of a point, or NULL if it has none.
#[sql_function(names("ST_Z"), edges = Any, example("ST_Z(ST_PointZ(1, 2, 3.5))", "3.5"))]
fn st_z(point: Geometry<'_>) -> Result<Option<f64>> {
    let z = point.expect_point()?.map(|coord| coord.z);
    Ok(if point.dimensions().has_z() { z } else { None })
}

/// The measure of a point, or NULL if it has none.
#[sql_function(names("ST_M"), edges = Any, example("ST_M(ST_PointM(1, 2, 3.5))", "3.5"))]
fn st_m(point: Geometry<'_>) -> Result<Option<f64>> {
    let m = point.expect_point()?.map(|coord| coord.m);
    Ok(if point.dimensions().has_m() { m } else { None })
}

#[inline(always)]
fn bounds_of(geometry: Geometry<'_>) -> Option<Bounds> {
    Some(Bounded::new(geometry).bounds).filter(|bounds| !bounds.is_empty())
}

/// The least x, or NULL for an empty geometry.
#[sql_function(names("ST_XMin"), example("ST_XMin('LINESTRING(1 3, 2 4)')", "1.0"))]
fn st_xmin(geometry: Geometry<'_>) -> Option<f64> {
    bounds_of(geometry).map(|bounds| bounds.min[0])
}

/// The greatest x, or NULL for an empty geometry.
#[sql_function(names("ST_XMax"), example("ST_XMax('LINESTRING(1 3, 2 4)')", "2.0"))]
fn st_xmax(geometry: Geometry<'_>) -> Option<f64> {
    bounds_of(geometry).map(|bounds| bounds.max[0])
}

/// The least y, or NULL for an empty geometry.
#[sql_function(names("ST_YMin"), example("ST_YMin('LINESTRING(1 3, 2 4)')", "3.0"))]
fn st_ymin(geometry: Geometry<'_>) -> Option<f64> {
    bounds_of(geometry).map(|bounds| bounds.min[1])
}

/// The greatest y, or NULL for an empty geometry.
#[sql_function(names("ST_YMax"), example("ST_YMax('LINESTRING(1 3, 2 4)')", "4.0"))]
fn st_ymax(geometry: Geometry<'_>) -> Option<f64> {
    bounds_of(geometry).map(|bounds| bounds.max[1])
}

/// Folds one ordinate over all coordinates.
#[inline]
pub(super) fn extreme(
    geometry: Geometry<'_>,
    ordinate: impl Fn(Coord) -> f64,
    choose: impl Fn(f64, f64) -> f64,
) -> Option<f64> {
    let mut best = None;
    geometry.for_each_sequence(|coords| {
        // Two take turns, so that neither waits for its last comparison.
        let mut ordinates = coords.iter().map(&ordinate);
        let Some(first) = ordinates.next() else { return };
        let turns =
            ordinates.fold([best.unwrap_or(first), first], |[a, b], next| [b, choose(a, next)]);
        best = Some(choose(turns[0], turns[1]));
    });
    best
}

/// The least height: 0 without Z, and NULL for an empty geometry.
#[sql_function(names("ST_ZMin"), edges = Any, example("ST_ZMin('LINESTRING(0 0 5, 1 1 7)')", "5.0"))]
fn st_zmin(geometry: Geometry<'_>) -> Option<f64> {
    extreme(geometry, |coord| coord.z, f64::min)
}

/// The greatest height: 0 without Z, and NULL for an empty geometry.
#[sql_function(names("ST_ZMax"), edges = Any, example("ST_ZMax('LINESTRING(0 0 5, 1 1 7)')", "7.0"))]
fn st_zmax(geometry: Geometry<'_>) -> Option<f64> {
    extreme(geometry, |coord| coord.z, f64::max)
}

/// The least measure, or NULL if there is none.
#[sql_function(names("ST_MMin"), edges = Any, example("ST_MMin('LINESTRING M (0 0 5, 1 1 7)')", "5.0"))]
fn st_mmin(geometry: Geometry<'_>) -> Option<f64> {
    geometry.dimensions().has_m().then(|| extreme(geometry, |coord| coord.m, f64::min))?
}

/// The greatest measure, or NULL if there is none.
#[sql_function(names("ST_MMax"), edges = Any, example("ST_MMax('LINESTRING M (0 0 5, 1 1 7)')", "7.0"))]
fn st_mmax(geometry: Geometry<'_>) -> Option<f64> {
    geometry.dimensions().has_m().then(|| extreme(geometry, |coord| coord.m, f64::max))?
}

/// The bounding box as a polygon, or as a line or point where it has no area. An empty geometry is
/// returned as it is.
#[sql_function(
    names("ST_Envelope"),
    simplify = envelope_of_xy,
    example("ST_Envelope('LINESTRING(0 0, 2 1)')", "POLYGON((0 0,0 1,2 1,2 0,0 0))")
)]
fn st_envelope(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    match bounds_of(geometry) {
        Some(bounds) => construct::append_envelope(bounds, out),
        None => out.extend_from_slice(geometry.bytes()),
    }
}

/// A point is its own envelope, and a predicate can then take its x and y.
fn envelope_of_xy(arguments: &[Expr], _: &GeometryType) -> Option<Expr> {
    arguments.first().filter(|point| expr::as_xy(point).is_some()).cloned()
}

/// As `ST_Envelope`, but NULL for an empty geometry. `ST_Extent` is the aggregate wherever one can stand,
/// and this function elsewhere: in `WHERE`, inside or round an aggregate, or beside ungrouped columns.
#[sql_function(
    names("ST_Extent"),
    example("ST_YMax(ST_Extent(ST_Point(x, 2))) + x FROM range(1) t(x)", "2.0")
)]
fn st_extent(geometry: Geometry<'_>, out: &mut Vec<u8>) -> Option<()> {
    bounds_of(geometry).map(|bounds| construct::append_envelope(bounds, out))
}

/// The type's name, as in `ST_MultiPolygon`.
#[sql_function(names("ST_GeometryType"), edges = Any, example("ST_GeometryType(ST_Point(1, 2))", "ST_Point"))]
fn st_geometrytype(geometry: Header) -> &'static str {
    match geometry.0 {
        Kind::Point => "ST_Point",
        Kind::LineString => "ST_LineString",
        Kind::Polygon => "ST_Polygon",
        Kind::MultiPoint => "ST_MultiPoint",
        Kind::MultiLineString => "ST_MultiLineString",
        Kind::MultiPolygon => "ST_MultiPolygon",
        Kind::GeometryCollection => "ST_GeometryCollection",
    }
}

/// The type's name in capitals, followed by `M` if it has measures but no heights.
#[sql_function(names("GeometryType"), edges = Any, example("GeometryType(ST_Point(1, 2))", "POINT"))]
fn geometrytype(geometry: Header, out: &mut String) {
    out.push_str(geometry.0.keyword());
    out.extend((geometry.1 == Dimensions::Xym).then_some('M'));
}

/// 0 for points, 1 for lines and 2 for polygons. A collection has the highest of its members.
#[sql_function(names("ST_Dimension"), edges = Any, example("ST_Dimension('LINESTRING(0 0, 1 1)')", "1"))]
fn st_dimension(geometry: Geometry<'_>) -> usize {
    geometry.dimension()
}

/// The number of ordinates in each coordinate: 2, 3 or 4.
#[sql_function(names("ST_NDims", "ST_CoordDim"), edges = Any, example("ST_NDims(ST_PointZ(1, 2, 3))", "3"))]
fn st_ndims(geometry: Header) -> usize {
    geometry.1.count()
}

/// Whether the coordinates have heights.
#[sql_function(names("ST_HasZ"), edges = Any, example("ST_HasZ(ST_PointZ(1, 2, 3))", "true"))]
fn st_hasz(geometry: Header) -> bool {
    geometry.1.has_z()
}

/// Whether the coordinates have measures.
#[sql_function(names("ST_HasM"), edges = Any, example("ST_HasM(ST_PointZ(1, 2, 3))", "false"))]
fn st_hasm(geometry: Header) -> bool {
    geometry.1.has_m()
}

/// 0 for two dimensions, 1 with M, 2 with Z and 3 with both.
#[sql_function(names("ST_ZMFlag"), edges = Any, example("ST_ZMFlag(ST_PointZ(1, 2, 3))", "2"))]
fn st_zmflag(geometry: Header) -> i32 {
    2 * i32::from(st_hasz(geometry)) + i32::from(st_hasm(geometry))
}

/// Whether it has no coordinates.
#[sql_function(names("ST_IsEmpty"), edges = Any, example("ST_IsEmpty('POLYGON EMPTY')", "true"))]
fn st_isempty(geometry: Geometry<'_>) -> bool {
    geometry.is_empty()
}

/// Whether it is a `Multi` geometry or a collection.
#[sql_function(names("ST_IsCollection"), edges = Any, example("ST_IsCollection('MULTIPOINT(1 2)')", "true"))]
fn st_iscollection(geometry: Header) -> bool {
    geometry.0.is_collection()
}

/// Whether each line ends where it starts, in height too. Points and polygons are closed; an empty
/// geometry is not.
#[sql_function(names("ST_IsClosed"), edges = Any, example("ST_IsClosed('LINESTRING(0 0, 1 1, 0 0)')", "true"))]
fn st_isclosed(geometry: Geometry<'_>) -> bool {
    let mut has_any = false;
    let mut is_closed = true;
    geometry.for_each_sequence(|coords| {
        let height = |index: usize| coords.get(index).map(|coord| coord.z);
        let is_level = || !coords.dimensions().has_z() || height(0) == height(coords.len() - 1);
        (has_any, is_closed) =
            (true, is_closed && !coords.is_empty() && coords.is_closed() && is_level());
    });
    has_any && is_closed
}

/// The number of coordinates.
#[sql_function(names("ST_NPoints"), edges = Any, example("ST_NPoints(ST_MakeEnvelope(0, 0, 1, 1))", "5"))]
fn st_npoints(geometry: Geometry<'_>) -> usize {
    geometry.coord_count()
}

/// The number of vertices of a line. It is NULL for any other geometry: see `ST_NPoints`.
#[sql_function(names("ST_NumPoints"), edges = Any, example("ST_NumPoints('LINESTRING(0 0, 1 1)')", "2"))]
fn st_numpoints(line: Geometry<'_>) -> Option<usize> {
    line.as_line().map(Coords::len)
}

/// The place of the `n`th item, counting from 1.
fn nth(n: i64) -> Option<usize> {
    usize::try_from(n).ok()?.checked_sub(1)
}

/// The `n`th vertex of a line, counting from 1, or from the end if `n` is negative.
#[sql_function(names("ST_PointN"), edges = Any, example("ST_PointN('LINESTRING(0 0, 1 1, 2 4)', -1)", "POINT(2 4)"))]
fn st_pointn(line: Geometry<'_>, n: i64) -> Option<Point> {
    let coords = line.as_line()?;
    let n = if n < 0 { coords.len() as i64 + 1 + n } else { n };
    Some(Point(coords.get(nth(n)?)?, line.dimensions()))
}

/// The first coordinate of any geometry.
#[sql_function(names("ST_StartPoint"), edges = Any, example("ST_StartPoint('LINESTRING(0 1, 2 3)')", "POINT(0 1)"))]
fn st_startpoint(geometry: Geometry<'_>) -> Option<Point> {
    let mut first = None;
    geometry.for_each_sequence(|coords| first = first.or_else(|| coords.get(0)));
    Some(Point(first?, geometry.dimensions()))
}

/// The last vertex of a line, or NULL for any other geometry.
#[sql_function(names("ST_EndPoint"), edges = Any, example("ST_EndPoint('LINESTRING(0 1, 2 3)')", "POINT(2 3)"))]
fn st_endpoint(line: Geometry<'_>) -> Option<Point> {
    st_pointn(line, -1)
}

/// The number of members of a collection. It is 1 for any other geometry, and 0 for an empty one.
#[sql_function(
    names("ST_NumGeometries", "ST_NGeometries"),
    edges = Any,
    example("ST_NumGeometries('MULTIPOINT(1 2, 3 4)')", "2")
)]
fn st_numgeometries(geometry: Geometry<'_>) -> usize {
    match geometry.shape() {
        _ if geometry.is_empty() => 0,
        Shape::Collection(members) => members.len(),
        _ => 1,
    }
}

/// The `n`th member, counting from 1. A geometry that is no collection is its own first member.
#[sql_function(names("ST_GeometryN"), edges = Any, example("ST_GeometryN('MULTIPOINT(1 2, 3 4)', 2)", "POINT(3 4)"))]
fn st_geometryn(geometry: Geometry<'_>, n: i64) -> Option<Geometry<'_>> {
    match geometry.shape() {
        _ if geometry.is_empty() => None,
        Shape::Collection(mut members) => members.nth(nth(n)?),
        _ => (n == 1).then_some(geometry),
    }
}

/// The number of shells and holes.
#[sql_function(names("ST_NRings"), edges = Any, example("ST_NRings(ST_MakeEnvelope(0, 0, 1, 1))", "1"))]
fn st_nrings(geometry: Geometry<'_>) -> usize {
    let mut count = 0;
    geometry.for_each_part(&mut |part| count += part.rings().map_or(0, |rings| rings.len()));
    count
}

/// The number of holes of a polygon, or NULL for any other geometry.
#[sql_function(
    names("ST_NumInteriorRings", "ST_NumInteriorRing", "ST_NInteriorRings"),
    edges = Any,
    example("ST_NumInteriorRings(ST_MakeEnvelope(0, 0, 1, 1))", "0")
)]
fn st_numinteriorrings(polygon: Geometry<'_>) -> Option<usize> {
    Some(polygon.rings()?.len().saturating_sub(1))
}

/// The shell of a polygon as a line, or NULL for any other geometry.
#[sql_function(
    names("ST_ExteriorRing"),
    edges = Any,
    example("ST_ExteriorRing('POLYGON((0 0, 1 0, 0 1, 0 0))')", "LINESTRING(0 0,1 0,0 1,0 0)")
)]
fn st_exteriorring(polygon: Geometry<'_>, out: &mut Vec<u8>) -> Option<()> {
    let shell = polygon.rings()?.next().unwrap_or(Coords::new(&[], polygon.dimensions()));
    WkbWriter::new(out, shell.dimensions()).line(shell);
    Some(())
}

/// The `n`th hole of a polygon as a line, counting from 1.
#[sql_function(
    names("ST_InteriorRingN"),
    edges = Any,
    example(
        "ST_InteriorRingN('POLYGON((0 0, 9 0, 0 9, 0 0), (1 1, 1 2, 2 1, 1 1))', 1)",
        "LINESTRING(1 1,1 2,2 1,1 1)"
    )
)]
fn st_interiorringn(polygon: Geometry<'_>, n: i64) -> Option<Wkb> {
    polygon.rings()?.skip(1).nth(nth(n)?).map(construct::line)
}

/// A line for the geometry and for each member and ring, as PostGIS prints them. The flags are `Z`, `M`, `B` if
/// PostGIS would store a box with it, `G` for a geography and `S` if its CRS is known.
#[sql_function(
    names("ST_Summary"),
    edges = Any,
    example("ST_Summary('SRID=4326;LINESTRING(0 0 1, 1 1 1)')", "LineString[ZS] with 2 points")
)]
fn st_summary(geometry: Geometry<'_>, input: &GeometryType, out: &mut String) {
    let flags = match input.edges {
        Edges::Spherical => "GS",
        Edges::Planar if input.crs.is_some() => "S",
        Edges::Planar => "",
    };
    summary::write(geometry, flags, out);
}

/// The bytes that PostGIS takes to store it. Craton holds its WKB, which is about as large.
#[sql_function(names("ST_MemSize"), example("ST_MemSize(ST_Point(1, 2))", "32"))]
fn st_memsize(geometry: Geometry<'_>) -> usize {
    summary::stored_size(geometry)
}
