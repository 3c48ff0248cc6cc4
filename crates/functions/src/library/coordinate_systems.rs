//! Reading and setting the CRS and the kind of edge.

use craton_geometry::Geometry;
use craton_macros::sql_function;

use crate::declare::{CrsArgument, Encoded, Geometries, MaybeEncoded};
use crate::{Crs, GeometryType};

/// The number of the CRS. It is 0 where the CRS is unknown or has no number.
#[sql_function(names("ST_SRID"), edges = Any, example("ST_SRID('SRID=3857;POINT(1 2)')", "3857"))]
fn st_srid(_geometry: Geometry<'_>, input: &GeometryType) -> i32 {
    input.srid().unwrap_or(0)
}

/// The code of the CRS, or its definition if it has no code. It is NULL where the CRS is unknown.
#[sql_function(names("ST_CRS"), edges = Any, example("ST_CRS(ST_Point(1, 2, 'OGC:CRS84'))", "EPSG:4326"))]
fn st_crs<'a>(_geometry: Geometry<'_>, input: &'a GeometryType) -> Option<&'a str> {
    input.crs.as_ref().map(Crs::as_str)
}

/// The same coordinates, labelled with another CRS.
#[sql_function(
    names("ST_SetSRID", "ST_SetCRS"),
    edges = Any,
    columns,
    example("ST_AsEWKT(ST_SetSRID(ST_Point(1, 2), 4326))", "SRID=4326;POINT(1 2)")
)]
fn st_setsrid(geometry: Geometries, _crs: CrsArgument<'_>) -> Geometries {
    geometry
}

/// The same coordinates with straight edges, as `::geometry` gives. It also reads text and WKB.
#[sql_function(
    names("ST_ToGeometry"),
    edges = Any,
    crs = Geometry,
    columns,
    example("ST_AsEWKT(ST_ToGeometry('POINT(1 2)'::geography))", "SRID=4326;POINT(1 2)")
)]
fn st_togeometry(value: Encoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    value.0
}

/// The same coordinates with edges that follow the globe, as `::geography` gives. It also reads
/// text and WKB. An unknown CRS becomes EPSG:4326.
#[sql_function(
    names("ST_ToGeography", "ST_GeogFromText", "ST_GeogFromWKT", "ST_GeogFromWKB"),
    edges = Any,
    crs = Geography,
    columns,
    example("ST_SRID(ST_ToGeography(ST_Point(1, 2)))", "4326")
)]
fn st_togeography(value: Encoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    value.0
}

/// As `ST_ToGeometry`, but NULL for a value that is not a geometry. `TRY_CAST` gives this.
#[sql_function(
    names("ST_TryToGeometry"),
    edges = Any,
    crs = Geometry,
    columns,
    example("TRY_CAST('POINT(1 oops)' AS geometry)", "NULL")
)]
fn st_trytogeometry(value: MaybeEncoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    value.0
}

/// As `ST_ToGeography`, but NULL for a value that is not a geometry. `TRY_CAST` gives this.
#[sql_function(
    names("ST_TryToGeography"),
    edges = Any,
    crs = Geography,
    columns,
    example("TRY_CAST('POINT(1 oops)' AS geography)", "NULL")
)]
fn st_trytogeography(value: MaybeEncoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    value.0
}
