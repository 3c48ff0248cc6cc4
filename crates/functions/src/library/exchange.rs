//! Geometry to and from GML, KML, TWKB and encoded polylines.

use std::borrow::Cow;

use craton_geometry::markup::{self, Language, Markup};
use craton_geometry::twkb::{self, Twkb};
use craton_geometry::{Geometry, GeometryError, Result, construct, limit, polyline};
use craton_macros::sql_function;
use craton_types::{Crs, Edges, GeometryType};

use super::encodings::decimal_places;
use crate::declare::{CrsArgument, Defaulted, Degrees, Geometries, Gml};
use crate::geodetic::Wgs84Context;

/// GML 2, with ordinates rounded to `max_decimal_digits` places, 15 by default. It is NULL for an empty
/// geometry, and M is left out. `options` is a sum: 1 names the CRS by its URN, and 32 gives only the
/// bounding box. Elements have the prefix `nprefix`, `gml` by default.
#[sql_function(
    names("ST_AsGML"),
    edges = Any,
    example(
        "ST_AsGML(ST_Point(1, 2, 4326))",
        r#"<gml:Point srsName="EPSG:4326"><gml:coordinates>1,2</gml:coordinates></gml:Point>"#
    )
)]
fn st_asgml(
    geometry: Geometry<'_>,
    max_decimal_digits: Defaulted<i64>,
    options: Defaulted<i64>,
    nprefix: Defaulted<&str>,
    id: Defaulted<&str>,
    input: &GeometryType,
) -> Result<Option<String>> {
    st_asgml_version(2, geometry, max_decimal_digits, options, nprefix, id, input)
}

/// The same in `version` 2 or 3. In 3, each geometry gets the `id`, and there are more options: 2 leaves
/// out `srsDimension`, 4 writes a line as a `LineString` and not a `Curve`, and 16 puts y before x,
/// as 1 does too for a geography.
#[sql_function(
    names("ST_AsGML"),
    edges = Any,
    example(
        "ST_AsGML(3, ST_Point(1, 2, 4326), 15, 19, '')",
        r#"<Point srsName="urn:ogc:def:crs:EPSG::4326"><pos>2 1</pos></Point>"#
    )
)]
fn st_asgml_version(
    version: i64,
    geometry: Geometry<'_>,
    max_decimal_digits: Defaulted<i64>,
    options: Defaulted<i64>,
    nprefix: Defaulted<&str>,
    id: Defaulted<&str>,
    input: &GeometryType,
) -> Result<Option<String>> {
    let is_gml3 = limit::between("the version", version, 2, 3)? == 3;
    let has = |option: i64| options.0.unwrap_or(0) & option != 0;
    if has(8) {
        return Err(GeometryError::new(
            "8 is not an option\nhelp: the options are 1, 2, 4, 16 and 32, or a sum of them",
        ));
    }
    let srs_name = input.crs.as_ref().and_then(Crs::code).map(|(authority, code)| {
        if has(1) {
            format!("urn:ogc:def:crs:{authority}::{code}")
        } else {
            format!("{authority}:{code}")
        }
    });
    let markup = Markup {
        language: if is_gml3 { Language::Gml3 } else { Language::Gml2 },
        decimals: decimal_places(max_decimal_digits.0, 15),
        prefix: markup::check_prefix(nprefix.0.unwrap_or("gml"))?,
        srs_name: srs_name.as_deref(),
        id: id.0.unwrap_or_default(),
        has_dimension: !has(2),
        has_curves: !has(4),
        is_y_first: has(16) || (has(1) && input.edges == Edges::Spherical),
    };
    let mut text = String::with_capacity(128 + 2 * geometry.bytes().len());
    if has(32) {
        markup.write_box(geometry, &mut text);
    } else if !geometry.is_empty() {
        markup.write(geometry, &mut text);
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

/// Reads a geometry in GML 2 or 3 that has no arcs. A literal's own `srsName` gives the CRS. The values of a
/// column may have one only if `crs` names the same CRS. Under a URN, the axes are in the CRS's official
/// order, so latitude may come first.
#[sql_function(
    names("ST_GeomFromGML", "ST_GMLToSQL"),
    columns,
    example(
        r#"ST_AsEWKT(ST_GeomFromGML('<gml:Point srsName="urn:ogc:def:crs:EPSG::4326"><gml:pos>52 13</gml:pos></gml:Point>'))"#,
        "SRID=4326;POINT(13 52)"
    )
)]
fn st_geomfromgml(text: Gml, _crs: Option<CrsArgument<'_>>) -> Geometries {
    text.0
}

/// Gives `work` the geometry in EPSG:4326, for a format that can hold no other CRS.
fn in_lon_lat(
    geometry: Geometry<'_>,
    geodetic: &Wgs84Context<'_>,
    work: impl FnOnce(Geometry<'_>) -> Result<()>,
) -> Result<()> {
    if !geodetic.0.has_crs() {
        return Err(GeometryError::new(
            "the result is in longitude and latitude, but the geometry's CRS is unknown\n\
             help: name it, as in ST_SetSRID(geometry, 4326)",
        ));
    }
    geodetic.0.in_lon_lat(geometry, work)
}

/// A KML geometry, transformed to EPSG:4326 from any known CRS and rounded to `max_decimal_digits` places,
/// 15 by default. It is NULL for an empty geometry, and M is left out. Elements have the prefix `nprefix`.
#[sql_function(
    names("ST_AsKML"),
    edges = Any,
    example("ST_AsKML(ST_Point(1, 2, 4326))", "<Point><coordinates>1,2</coordinates></Point>")
)]
fn st_askml(
    geometry: Geometry<'_>,
    max_decimal_digits: Option<i64>,
    nprefix: Option<&str>,
    geodetic: Wgs84Context<'_>,
) -> Result<Option<String>> {
    let prefix = markup::check_prefix(nprefix.unwrap_or_default())?;
    let plain = Markup::new(Language::Kml, decimal_places(max_decimal_digits, 15));
    let mut text = String::with_capacity(128 + 2 * geometry.bytes().len());
    in_lon_lat(geometry, &geodetic, |geometry| {
        Markup { prefix, ..plain }.write(geometry, &mut text);
        Ok(())
    })?;
    Ok((!geometry.is_empty()).then_some(text))
}

/// Reads a KML `Point`, `LineString`, `Polygon` or `MultiGeometry`. Its CRS is EPSG:4326.
#[sql_function(
    names("ST_GeomFromKML"),
    crs = LonLat,
    example("ST_GeomFromKML('<LineString><coordinates>1,2 3,4</coordinates></LineString>')", "LINESTRING(1 2,3 4)")
)]
fn st_geomfromkml(text: &str, out: &mut Vec<u8>) -> Result<()> {
    markup::read_kml(text, out)
}

/// The places of an encoded polyline. PostGIS takes a negative number for the default.
fn polyline_places(nprecision: Option<i64>) -> Result<i32> {
    let places = nprecision.filter(|places| *places >= 0).unwrap_or(5);
    Ok(limit::between("the precision", places, 0, 15)? as i32)
}

/// A line or a multipoint as Google's encoded polyline, transformed to EPSG:4326 from any known CRS and
/// rounded to `nprecision` places, 5 by default.
#[sql_function(
    names("ST_AsEncodedPolyline"),
    edges = Any,
    example("ST_AsEncodedPolyline('SRID=4326;LINESTRING(-120.2 38.5, -120.95 40.7)')", "_p~iF~ps|U_ulLnnqC")
)]
fn st_asencodedpolyline(
    line: Geometry<'_>,
    nprecision: Option<i64>,
    geodetic: Wgs84Context<'_>,
    out: &mut String,
) -> Result<()> {
    in_lon_lat(line, &geodetic, |line| polyline::write(line, polyline_places(nprecision)?, out))
}

/// Reads an encoded polyline that has `nprecision` places, 5 by default. Its CRS is EPSG:4326.
#[sql_function(
    names("ST_LineFromEncodedPolyline"),
    crs = LonLat,
    example("ST_LineFromEncodedPolyline('_p~iF~ps|U_ulLnnqC')", "LINESTRING(-120.2 38.5,-120.95 40.7)")
)]
fn st_linefromencodedpolyline(
    text: &str,
    nprecision: Option<i64>,
    out: &mut Vec<u8>,
) -> Result<()> {
    polyline::read(text, polyline_places(nprecision)?, out)
}

fn to_twkb(
    geometry: Geometry<'_>,
    ids: &[i64],
    [xy, z, m]: [Defaulted<i64>; 3],
    [sizes, boxes]: [Defaulted<bool>; 2],
    Degrees(is_in_degrees): Degrees,
) -> Result<Cow<'static, [u8]>> {
    let dimensions = geometry.dimensions();
    let extra = |is_present: bool, name: &str, places: Option<i64>| {
        if is_present {
            limit::between(name, places.unwrap_or(0), 0, 7)
        } else {
            Ok(places.unwrap_or(0) & 7)
        }
    };
    let decimals = [
        limit::between("prec", xy.0.unwrap_or(if is_in_degrees { 5 } else { 0 }), -7, 7)?,
        extra(dimensions.has_z(), "prec_z", z.0)?,
        extra(dimensions.has_m(), "prec_m", m.0)?,
    ];
    let options = Twkb {
        decimals: decimals.map(|places| places as i8),
        has_sizes: sizes.0.unwrap_or(false),
        has_boxes: boxes.0.unwrap_or(false),
    };
    let mut bytes = Vec::with_capacity(8 + geometry.bytes().len() / 2);
    options.write(geometry, ids, &mut bytes)?;
    Ok(bytes.into())
}

/// Tiny WKB, with x and y rounded to `prec` places: by default 5 for longitude and latitude, and otherwise
/// none. Z and M have none by default. It holds no CRS.
#[sql_function(
    names("ST_AsTWKB"),
    edges = Any,
    example("ST_AsTWKB('LINESTRING(1 1, 5 5)')", "02000202020808")
)]
fn st_astwkb(
    geometry: Geometry<'_>,
    prec: Defaulted<i64>,
    prec_z: Defaulted<i64>,
    prec_m: Defaulted<i64>,
    with_sizes: Defaulted<bool>,
    with_boxes: Defaulted<bool>,
    degrees: Degrees,
) -> Result<Cow<'static, [u8]>> {
    to_twkb(geometry, &[], [prec, prec_z, prec_m], [with_sizes, with_boxes], degrees)
}

/// The same for the geometries of a list as one collection, each with its id. A pair that has a NULL is left
/// out, and the result is NULL if no pair is left.
#[sql_function(
    names("ST_AsTWKB"),
    edges = Any,
    example("ST_AsTWKB([ST_Point(1, 2), ST_Point(3, 4)], [5, 6])", "0404020a0c02040404")
)]
#[allow(clippy::too_many_arguments, reason = "they are those of the SQL function")]
fn st_astwkb_list(
    geometries: Vec<Option<Geometry<'_>>>,
    ids: Vec<Option<i64>>,
    prec: Defaulted<i64>,
    prec_z: Defaulted<i64>,
    prec_m: Defaulted<i64>,
    with_sizes: Defaulted<bool>,
    with_boxes: Defaulted<bool>,
    degrees: Degrees,
) -> Result<Option<Cow<'static, [u8]>>> {
    if geometries.len() != ids.len() {
        return Err(GeometryError::new(format!(
            "there are {} geometries but {} ids\nhelp: gather both from the same rows",
            geometries.len(),
            ids.len()
        )));
    }
    let pairs = geometries.into_iter().zip(ids).filter_map(|(geometry, id)| geometry.zip(id));
    let (geometries, ids): (Vec<_>, Vec<_>) = pairs.unzip();
    let all = construct::collect(&geometries);
    let bytes =
        to_twkb(all.view()?, &ids, [prec, prec_z, prec_m], [with_sizes, with_boxes], degrees)?;
    Ok((!ids.is_empty()).then_some(bytes))
}

/// Reads Tiny WKB. Any ids are dropped.
#[sql_function(
    names("ST_GeomFromTWKB"),
    example("ST_GeomFromTWKB(X'02000202020808')", "LINESTRING(1 1,5 5)")
)]
fn st_geomfromtwkb(bytes: &[u8], _crs: Option<CrsArgument<'_>>, out: &mut Vec<u8>) -> Result<()> {
    twkb::read(bytes, out)
}
