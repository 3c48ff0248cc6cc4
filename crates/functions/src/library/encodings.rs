//! Geometry to and from text and bytes.

use std::borrow::Cow;

use craton_geometry::sexagesimal::Template;
use craton_geometry::{
    ByteOrder, Coord, Dimensions, Geometry, Kind, Result, geojson_writer, svg, wkb, wkt,
};
use craton_macros::sql_function;
use craton_types::GeometryType;
use datafusion::arrow::array::{AsArray, BinaryViewArray, BooleanArray};
use datafusion::arrow::compute::nullif;
use datafusion::common::Result as QueryResult;

use super::accessors::extreme;
use crate::declare::{CrsArgument, Encoded, GeoJson, Geometries, Parsed, Srid};
use crate::geodetic::GeodeticContext;

/// Reads WKT, extended WKT or hexadecimal WKB. A literal's own `SRID=n;` gives the CRS. The values
/// of a column may have an SRID only if `crs` names the same one.
#[sql_function(
    names(
        "ST_GeomFromText",
        "ST_GeometryFromText",
        "ST_GeomFromWKT",
        "ST_GeomFromEWKT",
        "ST_GeomFromHexWKB",
        "ST_GeomFromHexEWKB"
    ),
    columns,
    example("ST_GeomFromText('point z (1 2 3)')", "POINT Z (1 2 3)")
)]
fn st_geomfromtext(text: Encoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    text.0
}

/// Reads ISO or extended WKB in either byte order. SRIDs are treated as by `ST_GeomFromText`.
#[sql_function(
    names("ST_GeomFromWKB", "ST_GeomFromEWKB"),
    columns,
    example("ST_GeomFromWKB(X'00000000013FF00000000000004000000000000000')", "POINT(1 2)")
)]
fn st_geomfromwkb(bytes: Encoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    bytes.0
}

/// The column with NULL for each geometry that is not of `kind`.
fn only(kind: Kind, Encoded(Geometries(wkb)): Encoded) -> QueryResult<Geometries> {
    let is_other = |bytes| !Geometry::parse(bytes).is_ok_and(|geometry| geometry.kind() == kind);
    let kept = nullif(&wkb, &BooleanArray::from_unary(&wkb, is_other))?;
    Ok(Geometries(kept.as_binary_view().clone()))
}

/// As `ST_GeomFromText`, but NULL for anything other than a point.
#[sql_function(
    names("ST_PointFromText", "ST_PointFromWKB"),
    columns,
    example("ST_PointFromText('POINT(1 2)')", "POINT(1 2)"),
    example("ST_PointFromText('LINESTRING(0 0, 1 2)')", "NULL")
)]
fn st_pointfromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::Point, value)
}

/// As `ST_GeomFromText`, but NULL for anything other than a line.
#[sql_function(
    names("ST_LineFromText", "ST_LineStringFromText", "ST_LineFromWKB", "ST_LineStringFromWKB"),
    columns,
    example("ST_LineFromText('LINESTRING(0 0,1 2)')", "LINESTRING(0 0,1 2)")
)]
fn st_linefromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::LineString, value)
}

/// As `ST_GeomFromText`, but NULL for anything other than a polygon.
#[sql_function(
    names("ST_PolygonFromText", "ST_PolyFromText", "ST_PolygonFromWKB", "ST_PolyFromWKB"),
    columns,
    example("ST_PolygonFromText('POLYGON((0 0,1 0,0 1,0 0))')", "POLYGON((0 0,1 0,0 1,0 0))")
)]
fn st_polygonfromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::Polygon, value)
}

/// As `ST_GeomFromText`, but NULL for anything other than a multipoint.
#[sql_function(
    names("ST_MPointFromText", "ST_MPointFromWKB"),
    columns,
    example("ST_MPointFromText('MULTIPOINT((1 2))')", "MULTIPOINT((1 2))")
)]
fn st_mpointfromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::MultiPoint, value)
}

/// As `ST_GeomFromText`, but NULL for anything other than a multilinestring.
#[sql_function(
    names("ST_MLineFromText", "ST_MLineFromWKB"),
    columns,
    example("ST_MLineFromText('MULTILINESTRING((0 0,1 2))')", "MULTILINESTRING((0 0,1 2))")
)]
fn st_mlinefromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::MultiLineString, value)
}

/// As `ST_GeomFromText`, but NULL for anything other than a multipolygon.
#[sql_function(
    names("ST_MPolyFromText", "ST_MPolyFromWKB"),
    columns,
    example(
        "ST_MPolyFromText('MULTIPOLYGON(((0 0,1 0,0 1,0 0)))')",
        "MULTIPOLYGON(((0 0,1 0,0 1,0 0)))"
    )
)]
fn st_mpolyfromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::MultiPolygon, value)
}

/// As `ST_GeomFromText`, but NULL for anything other than a geometry collection.
#[sql_function(
    names("ST_GeomCollFromText", "ST_GeomCollFromWKB"),
    columns,
    example(
        "ST_GeomCollFromText('GEOMETRYCOLLECTION(POINT(1 2))')",
        "GEOMETRYCOLLECTION(POINT(1 2))"
    )
)]
fn st_geomcollfromtext(value: Encoded, _crs: Option<CrsArgument<'_>>) -> QueryResult<Geometries> {
    only(Kind::GeometryCollection, value)
}

/// Reads a GeoJSON geometry. Its CRS is EPSG:4326, unless `crs` or a literal's own `crs` member names
/// another. The values of a column may have that member only if it names the column's CRS.
#[sql_function(
    names("ST_GeomFromGeoJSON"),
    crs = LonLat,
    columns,
    example(r#"ST_GeomFromGeoJSON('{"type": "Point", "coordinates": [1, 2]}')"#, "POINT(1 2)")
)]
fn st_geomfromgeojson(text: GeoJson, _crs: Option<CrsArgument<'_>>) -> Geometries {
    text.0
}

/// The places to round to. PostGIS takes a negative number as zero.
pub(super) fn decimal_places(decimals: Option<i64>, default: usize) -> usize {
    decimals.map_or(default, |decimals| usize::try_from(decimals).unwrap_or(0))
}

/// WKT, with ordinates rounded to `max_decimal_digits` places, 15 by default.
#[sql_function(
    names("ST_AsText", "ST_AsWKT"),
    edges = Any,
    example("ST_AsText(ST_Point(1.2345, 2), 2)", "POINT(1.23 2)")
)]
fn st_astext(geometry: Geometry<'_>, max_decimal_digits: Option<i64>, out: &mut String) {
    wkt::write(geometry, Some(decimal_places(max_decimal_digits, 15)), out);
}

/// PostGIS's extended WKT, which starts with the SRID if there is one.
#[sql_function(names("ST_AsEWKT"), edges = Any, example("ST_AsEWKT(ST_Point(1, 2, 4326))", "SRID=4326;POINT(1 2)"))]
fn st_asewkt(
    geometry: Geometry<'_>,
    max_decimal_digits: Option<i64>,
    srid: Srid,
    out: &mut String,
) {
    wkt::write_extended(geometry, srid.0, Some(decimal_places(max_decimal_digits, 15)), out);
}

/// Little-endian ISO WKB.
#[sql_function(
    names("ST_AsBinary", "ST_AsWKB"),
    edges = Any,
    columns,
    example("ST_AsBinary(ST_Point(1, 2))", "0101000000000000000000f03f0000000000000040")
)]
fn st_asbinary(geometry: Geometries) -> BinaryViewArray {
    geometry.0
}

/// The same in the byte order `'NDR'` (little-endian) or `'XDR'` (big-endian).
#[sql_function(
    names("ST_AsBinary"),
    edges = Any,
    example("ST_AsBinary(ST_Point(1, 2), 'XDR')", "00000000013ff00000000000004000000000000000")
)]
fn st_asbinary_ordered(geometry: Geometry<'_>, order: Parsed<ByteOrder>) -> Cow<'_, [u8]> {
    order.0.apply(geometry, geometry.bytes().to_vec()).into()
}

/// PostGIS's extended WKB, which holds the SRID if there is one.
#[sql_function(
    names("ST_AsEWKB"),
    edges = Any,
    example("ST_AsEWKB(ST_Point(1, 2, 4326))", "0101000020e6100000000000000000f03f0000000000000040")
)]
fn st_asewkb(
    geometry: Geometry<'_>,
    order: Option<Parsed<ByteOrder>>,
    srid: Srid,
) -> Cow<'_, [u8]> {
    let order = order.unwrap_or_default().0;
    if (order, geometry.dimensions(), srid.0) == (ByteOrder::LittleEndian, Dimensions::Xy, None) {
        return geometry.bytes().into();
    }
    let mut bytes = Vec::with_capacity(geometry.bytes().len() + 4);
    wkb::write_extended(geometry, srid.0, &mut bytes);
    order.apply(geometry, bytes).into()
}

/// ISO WKB as hexadecimal text.
#[sql_function(
    names("ST_AsHexWKB"),
    edges = Any,
    example("ST_AsHexWKB(ST_Point(1, 2))", "0101000000000000000000F03F0000000000000040")
)]
fn st_ashexwkb(geometry: Geometry<'_>) -> String {
    hex::encode_upper(geometry.bytes())
}

/// Extended WKB as hexadecimal text.
#[sql_function(
    names("ST_AsHexEWKB"),
    edges = Any,
    example("ST_AsHexEWKB(ST_Point(1, 2, 4326))", "0101000020E6100000000000000000F03F0000000000000040")
)]
fn st_ashexewkb(geometry: Geometry<'_>, order: Option<Parsed<ByteOrder>>, srid: Srid) -> String {
    hex::encode_upper(st_asewkb(geometry, order, srid))
}

/// A GeoJSON geometry, with ordinates rounded to `max_decimal_digits` places, 9 by default. M is left out.
/// `options` is a sum: 1 adds a `bbox`, 2 names the CRS as `EPSG:n`, 4 names it by its URN, and 8, the
/// default, names it unless it is EPSG:4326. Only a CRS with an SRID is named.
#[sql_function(
    names("ST_AsGeoJSON"),
    edges = Any,
    example("ST_AsGeoJSON(ST_Point(1, 2))", r#"{"type":"Point","coordinates":[1,2]}"#),
    example(
        "ST_AsGeoJSON(ST_Point(1, 2, 3857), 1, 1)",
        r#"{"type":"Point","bbox":[1.0,2.0,1.0,2.0],"coordinates":[1,2]}"#
    )
)]
fn st_asgeojson(
    geometry: Geometry<'_>,
    max_decimal_digits: Option<i64>,
    options: Option<i64>,
    input: &GeometryType,
    srid: Srid,
    out: &mut String,
) -> Result<()> {
    let has = |option: i64| options.unwrap_or(8) & option != 0;
    let start = out.len();
    geojson_writer::write(geometry, Some(decimal_places(max_decimal_digits, 9)), out)?;
    let mut members = String::new();
    if let Some((crs, srid)) = input.crs.as_ref().zip(srid.0)
        && (has(2) || has(4) || (has(8) && srid != 4326))
    {
        let name = if has(4) {
            format!("urn:ogc:def:crs:{}", crs.to_string().replace(':', "::"))
        } else {
            crs.to_string()
        };
        members += &format!(r#","crs":{{"type":"name","properties":{{"name":"{name}"}}}}"#);
    }
    if has(1) && !geometry.is_empty() {
        let ordinates: [fn(Coord) -> f64; 3] = [|at| at.x, |at| at.y, |at| at.z];
        let ordinates = &ordinates[..2 + usize::from(geometry.dimensions().has_z())];
        let corner = |choose: fn(f64, f64) -> f64| {
            ordinates.iter().filter_map(move |ordinate| extreme(geometry, *ordinate, choose))
        };
        let places = max_decimal_digits.unwrap_or(9).clamp(0, 15) as usize;
        let ends = corner(f64::min).chain(corner(f64::max)).map(|end| format!("{end:.places$}"));
        members += &format!(r#","bbox":[{}]"#, ends.collect::<Vec<_>>().join(","));
    }
    if !members.is_empty()
        && let Some(after_type) = out[start..].find(',')
    {
        out.insert_str(start + after_type, &members);
    }
    Ok(())
}

/// SVG path data, or a point's attributes, with y negated and rounded to `max_decimal_digits` places, 15 by
/// default. If `rel` is not 0, each vertex is a step from the one before.
#[sql_function(names("ST_AsSVG"), edges = Any, example("ST_AsSVG('LINESTRING(1 1, 3 4)')", "M 1 -1 L 3 -4"))]
fn st_assvg(
    geometry: Geometry<'_>,
    rel: Option<i64>,
    max_decimal_digits: Option<i64>,
    out: &mut String,
) {
    st_assvg_flagged(geometry, rel.unwrap_or(0) != 0, max_decimal_digits, out);
}

/// The same with `rel` as DuckDB takes it.
#[sql_function(names("ST_AsSVG"), edges = Any, example("ST_AsSVG('LINESTRING(1 1, 3 4)', true, 2)", "M 1 -1 l 2 -3"))]
fn st_assvg_flagged(
    geometry: Geometry<'_>,
    rel: bool,
    max_decimal_digits: Option<i64>,
    out: &mut String,
) {
    svg::write(geometry, rel, max_decimal_digits.unwrap_or(15).clamp(0, 15) as usize, out);
}

/// The latitude and then the longitude of a point in degrees, minutes and seconds, or NULL if it is empty. A
/// projected point is unprojected first. In the template `tmpl`, a run of `D`, `M` or `S` is a number with that
/// width and those decimal places, `C` is the compass direction, without which there is a sign, and any other
/// character is copied.
#[sql_function(
    names("ST_AsLatLonText"),
    edges = Any,
    example("ST_AsLatLonText('POINT(-3.2342342 -2.32498)')", r#"2°19'29.928"S 3°14'3.243"W"#),
    example("ST_AsLatLonText('POINT(-3.2342342 52.5)', 'D° M.MM')", "52° 30.00 -3° 14.05")
)]
fn st_aslatlontext(
    point: Geometry<'_>,
    tmpl: Option<&str>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<String>> {
    let template = Template::parse(tmpl.unwrap_or_default())?;
    let Some(position) = geodetic.position(point)? else { return Ok(None) };
    let mut text = String::new();
    template.write(position, &mut text);
    Ok(Some(text))
}
