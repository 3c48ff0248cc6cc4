//! Reading, setting and changing the CRS and the kind of edge.

use craton_geometry::{Bounded, Bounds, Geometry, Wkb, geodesy};
use craton_macros::sql_function;
use craton_types::{Crs, GeometryType, Transformation, TypeModifier, query_error};
use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::compute::nullif;
use datafusion::common::{Result, plan_err};

use crate::declare::{CrsArgument, Encoded, Geometries, MaybeEncoded, Parsed};
use crate::geodetic::Wgs84Context;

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

/// Whether any edge spans over 180 degrees of longitude, as one does that is meant to cross the antimeridian.
#[sql_function(
    names("ST_CrossesDateLine"),
    edges = Any,
    example("ST_CrossesDateLine('LINESTRING(170 30, -170 30)')", "true")
)]
fn st_crossesdateline(
    geometry: Geometry<'_>,
    geodetic: Wgs84Context<'_>,
) -> craton_geometry::Result<bool> {
    geodetic.0.in_lon_lat(geometry, |geometry| Ok(crosses_date_line(geometry)))
}

fn crosses_date_line(geometry: Geometry<'_>) -> bool {
    let mut crosses = false;
    geometry.for_each_sequence(|path| {
        crosses = crosses || path.segments().any(|(from, to)| (to.x - from.x).abs() > 180.0);
    });
    crosses
}

/// The SRID of a projection that suits the geometry: 3574 or 3409 beyond 70 degrees north or south, its UTM zone
/// if it spans under 6 degrees of longitude, and otherwise 3395, which is Mercator. An unknown CRS is taken for
/// EPSG:4326.
#[sql_function(names("ST_BestSRID"), edges = Any, example("ST_BestSRID(ST_Point(-73.98, 40.75))", "32618"))]
fn st_bestsrid(geometry: Geometry<'_>, geodetic: Wgs84Context<'_>) -> craton_geometry::Result<i32> {
    let bounds @ Bounds { min, max } = geodetic.0.in_lon_lat(geometry, |geometry| {
        geodesy::check(geometry)?;
        if crosses_date_line(geometry) {
            return Ok(Bounded::new(super::editors::st_shiftlongitude(geometry).view()?).bounds);
        }
        Ok(Bounded::new(geometry).bounds)
    })?;
    let [longitude, latitude] = [0, 1].map(|axis| min[axis].midpoint(max[axis]));
    Ok(if latitude.abs() >= 70.0 && max[1] - min[1] < 45.0 {
        if latitude > 0.0 { 3574 } else { 3409 }
    } else if !bounds.is_empty() && max[0] - min[0] < 6.0 {
        let zone = (((geodesy::wrap_longitude(longitude) + 180.0) / 6.0) as i32).min(59);
        zone + if latitude < 0.0 { 32701 } else { 32601 }
    } else {
        3395
    })
}

/// The same coordinates, labelled with another CRS.
#[sql_function(
    names("ST_SetSRID", "ST_SetCRS"),
    edges = Any,
    columns,
    example("ST_AsEWKT(ST_SetSRID(ST_Point(1, 2), 4326))", "SRID=4326;POINT(1 2)")
)]
fn st_setsrid(geometry: Geometries, _srid: CrsArgument<'_>) -> Geometries {
    geometry
}

/// The geometry in another CRS. x is longitude or easting in both. M is unchanged, and so is Z unless
/// both CRSs have a height or one is geocentric. A point that cannot be transformed is an error.
#[sql_function(
    names("ST_Transform"),
    edges = Any,
    columns,
    example("ST_AsEWKT(ST_Transform(ST_Point(12, 34, 4326), 3857), 0)", "SRID=3857;POINT(1335834 4028802)")
)]
fn st_transform(
    geometry: Geometries,
    to: CrsArgument<'_>,
    input: &GeometryType,
) -> Result<Geometries> {
    st_transform_from(geometry, CrsArgument(input.crs.as_ref()), to)
}

/// The same, taking the coordinates to be in `from` whatever CRS the geometry has.
#[sql_function(
    names("ST_Transform"),
    edges = Any,
    columns,
    example("ST_AsText(ST_Transform(ST_Point(15, 0), 'epsg:4326', 'epsg:32633'))", "POINT(500000 0)")
)]
fn st_transform_from(
    geometry: Geometries,
    from: CrsArgument<'_>,
    to: CrsArgument<'_>,
) -> Result<Geometries> {
    match (from.0, to.0) {
        (Some(from), Some(to)) => {
            Transformation::new(from, to)?.geometries(&geometry.0).map(Geometries)
        }
        (None, Some(to)) => plan_err!(
            "the geometry's CRS is unknown\n\
             help: name it, as in ST_Transform(geometry, 'EPSG:4326', '{to}'), or use ST_SetSRID"
        ),
        (_, None) => plan_err!(
            "there is no way to the unknown CRS\nhelp: to forget the CRS, use ST_SetSRID(geometry, 0)"
        ),
    }
}

/// The same as DuckDB spells it. `always_xy` must be true.
#[sql_function(
    names("ST_Transform"),
    edges = Any,
    columns,
    example("ST_AsText(ST_Transform(ST_Point(15, 0), 4326, 32633, true))", "POINT(500000 0)")
)]
fn st_transform_xy(
    geometry: Geometries,
    from: CrsArgument<'_>,
    to: CrsArgument<'_>,
    always_xy: bool,
) -> Result<Geometries> {
    if always_xy {
        st_transform_from(geometry, from, to)
    } else {
        plan_err!("x is always longitude or easting\nhelp: to swap x and y, use ST_FlipCoordinates")
    }
}

/// The same coordinates with straight edges, as `::geometry` gives. It also reads text and WKB.
#[sql_function(
    names("ST_ToGeometry", "ST_GeogToGeometry"),
    edges = Any,
    crs = Geometry,
    columns,
    example("ST_AsEWKT(ST_ToGeometry('POINT(1 2)'::geography))", "SRID=4326;POINT(1 2)")
)]
fn st_togeometry(value: Encoded, _crs: Option<CrsArgument<'_>>) -> Geometries {
    value.0
}

/// The same coordinates with edges that follow the globe, as `::geography` gives. It also reads
/// text and WKB. An unknown CRS becomes EPSG:4326. A projected CRS, or a latitude beyond ±90, is an
/// error.
#[sql_function(
    names(
        "ST_ToGeography", "ST_GeogFromText",
        "ST_GeographyFromText", "ST_GeogFromWKT", "ST_GeogFromEWKT", "ST_GeogFromWKB", "ST_GeogFromEWKB",
        "ST_GeomToGeography"
    ),
    edges = Any,
    crs = Geography,
    columns,
    example("ST_SRID(ST_ToGeography(ST_Point(1, 2)))", "4326")
)]
fn st_togeography(value: Encoded, _crs: Option<CrsArgument<'_>>) -> Result<Geometries> {
    value.0.0.iter().flatten().try_for_each(check_on_globe).map_err(query_error)?;
    Ok(value.0)
}

fn check_on_globe(wkb: &[u8]) -> craton_geometry::Result<()> {
    geodesy::check(Geometry::parse(wkb)?)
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

/// The geometry, which must have this type and these dimensions, as `::geometry(PointZ)` demands.
/// `'Geometry'` is any type without Z or M.
#[sql_function(
    names("ST_RequireType"),
    edges = Any,
    example("ST_RequireType('POINT(1 2 3)', 'PointZ')", "POINT Z (1 2 3)")
)]
fn st_requiretype(
    geometry: Geometry<'_>,
    type_name: Parsed<TypeModifier>,
    out: &mut Vec<u8>,
) -> craton_geometry::Result<()> {
    type_name.0.append(geometry, out)
}

/// As `ST_RequireType`, but NULL for a geometry that does not fit. `TRY_CAST` gives this.
#[sql_function(
    names("ST_TryRequireType"),
    edges = Any,
    example("TRY_CAST('POINT(1 2)' AS geometry(Polygon))", "NULL")
)]
fn st_tryrequiretype(geometry: Geometry<'_>, type_name: Parsed<TypeModifier>) -> Option<Wkb> {
    let mut out = Vec::new();
    type_name.0.append(geometry, &mut out).ok().map(|()| Wkb(out))
}

/// As `ST_ToGeography`, but NULL for a value that is not a geography. `TRY_CAST` gives this.
#[sql_function(
    names("ST_TryToGeography"),
    edges = Any,
    crs = Geography,
    columns,
    example("TRY_CAST('POINT(1 oops)' AS geography)", "NULL")
)]
fn st_trytogeography(value: MaybeEncoded, _crs: Option<CrsArgument<'_>>) -> Result<Geometries> {
    let wkb = value.0.0;
    let is_off_globe = BooleanArray::from_unary(&wkb, |wkb| check_on_globe(wkb).is_err());
    Ok(Geometries(nullif(&wkb, &is_off_globe)?.as_binary_view().clone()))
}
