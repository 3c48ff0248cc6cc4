//! Geometry to and from text and bytes.

use craton_geometry::{Geometry, Result, Wkb, geojson, geojson_writer, wkb, wkt};
use craton_macros::sql_function;
use datafusion::arrow::array::BinaryViewArray;

use crate::GeometryType;
use crate::declare::{CrsArgument, Encoded, Geometries};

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

/// Reads a GeoJSON geometry. Its CRS is EPSG:4326 unless `crs` names another.
#[sql_function(
    names("ST_GeomFromGeoJSON"),
    crs = LonLat,
    example(r#"ST_GeomFromGeoJSON('{"type": "Point", "coordinates": [1, 2]}')"#, "POINT(1 2)")
)]
fn st_geomfromgeojson(text: &str, _crs: Option<CrsArgument<'_>>) -> Result<Wkb> {
    let mut wkb = Vec::new();
    geojson::read(text, &mut wkb)?;
    Ok(Wkb(wkb))
}

/// The places to round to. PostGIS takes a negative number as zero.
fn places(decimals: Option<i64>, default: usize) -> Option<usize> {
    Some(decimals.map_or(default, |decimals| usize::try_from(decimals).unwrap_or(0)))
}

/// WKT, with ordinates rounded to `decimals` places, 15 by default.
#[sql_function(
    names("ST_AsText", "ST_AsWKT"),
    edges = Any,
    example("ST_AsText(ST_Point(1.2345, 2), 2)", "POINT(1.23 2)")
)]
fn st_astext(geometry: Geometry<'_>, decimals: Option<i64>) -> String {
    let mut text = String::with_capacity(3 * geometry.bytes().len());
    wkt::write(geometry, places(decimals, 15), &mut text);
    text
}

/// PostGIS's extended WKT, which starts with the SRID if there is one.
#[sql_function(names("ST_AsEWKT"), edges = Any, example("ST_AsEWKT(ST_Point(1, 2, 4326))", "SRID=4326;POINT(1 2)"))]
fn st_asewkt(geometry: Geometry<'_>, decimals: Option<i64>, input: &GeometryType) -> String {
    let mut text = String::with_capacity(3 * geometry.bytes().len());
    wkt::write_extended(geometry, input.srid(), places(decimals, 15), &mut text);
    text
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

/// PostGIS's extended WKB, which holds the SRID if there is one.
#[sql_function(
    names("ST_AsEWKB"),
    edges = Any,
    example("ST_AsEWKB(ST_Point(1, 2, 4326))", "0101000020e6100000000000000000f03f0000000000000040")
)]
fn st_asewkb(geometry: Geometry<'_>, input: &GeometryType) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(geometry.bytes().len() + 4);
    wkb::write_extended(geometry, input.srid(), &mut bytes);
    bytes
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
fn st_ashexewkb(geometry: Geometry<'_>, input: &GeometryType) -> String {
    hex::encode_upper(st_asewkb(geometry, input))
}

/// A GeoJSON geometry, with ordinates rounded to `decimals` places, 9 by default. M is left out. A
/// CRS with an SRID other than 4326 is named in a `crs` member.
#[sql_function(
    names("ST_AsGeoJSON"),
    edges = Any,
    example("ST_AsGeoJSON(ST_Point(1, 2))", r#"{"type":"Point","coordinates":[1,2]}"#)
)]
fn st_asgeojson(
    geometry: Geometry<'_>,
    decimals: Option<i64>,
    input: &GeometryType,
) -> Result<String> {
    let mut text = String::with_capacity(3 * geometry.bytes().len());
    geojson_writer::write(geometry, places(decimals, 9), &mut text)?;
    if let Some(crs) = input.crs.as_ref().filter(|crs| crs.srid().is_some_and(|srid| srid != 4326))
        && let Some(after_type) = text.find(',')
    {
        text.insert_str(
            after_type,
            &format!(r#","crs":{{"type":"name","properties":{{"name":"{crs}"}}}}"#),
        );
    }
    Ok(text)
}
