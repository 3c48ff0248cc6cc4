//! Distances between two geometries.

use craton_geometry::geodesy::Ellipsoid;
use craton_geometry::{Geometry, GeometryError, limit};
use craton_macros::sql_function;
use craton_types::GeometryType;
use datafusion::arrow::array::{BooleanArray, Float64Array};
use datafusion::common::Result;

use crate::condition::MISPLACED_NEAREST;
use crate::declare::{Doubles, Flag, Geometries, Parsed, Texts};
use crate::distance::Distance;
use crate::distance_model::{DistanceModel, Figure};
use crate::geodetic::GeodeticContext;

/// The least distance between the two, in the units of the CRS. It is NULL if either is empty.
/// A join on `ST_Distance(a, b) < d` is indexed.
#[sql_function(
    names("ST_Distance", "ST_Distance_GEOS"),
    columns,
    example("ST_Distance('POINT(3 4)', 'LINESTRING(0 0, 0 9)')", "3.0")
)]
fn st_distance(a: Geometries, b: Geometries) -> Result<Float64Array> {
    DistanceModel::PLANAR.distances(&a, &b)
}

/// The least distance in metres between two geographies: on the spheroid of the CRS, or on its mean
/// sphere if `use_spheroid` is false.
#[sql_function(
    names("ST_Distance"),
    edges = Spherical,
    columns,
    example("round(ST_Distance('POINT(179.5 0)'::geography, 'POINT(-179.5 0)'))", "111319.0")
)]
fn st_distance_geography(
    a: Geometries,
    b: Geometries,
    use_spheroid: Option<Flag>,
    input: &GeometryType,
) -> Result<Float64Array> {
    DistanceModel::on_ground(input, use_spheroid)?.distances(&a, &b)
}

/// The least distance in metres on the mean sphere of the CRS, with the vertices joined by shortest
/// paths. An unknown CRS is taken as longitude and latitude.
#[sql_function(
    names("ST_DistanceSphere", "ST_Distance_Sphere"),
    edges = Any,
    columns,
    example("round(ST_DistanceSphere('POINT(0 0)', 'POINT(0 1)'))", "111195.0")
)]
fn st_distancesphere(a: Geometries, b: Geometries, input: &GeometryType) -> Result<Float64Array> {
    DistanceModel::on_figure(Figure::Sphere, input)?.distances(&a, &b)
}

/// The least distance in metres on the WGS 84 spheroid, with the vertices joined by shortest paths.
/// An unknown CRS is taken as longitude and latitude.
#[sql_function(
    names("ST_DistanceSpheroid", "ST_Distance_Spheroid"),
    edges = Any,
    columns,
    example("round(ST_DistanceSpheroid('POINT(0 0)', 'POINT(0 1)'))", "110574.0")
)]
fn st_distancespheroid(a: Geometries, b: Geometries, input: &GeometryType) -> Result<Float64Array> {
    DistanceModel::on_figure(Figure::Spheroid, input)?.distances(&a, &b)
}

/// The least distance on a sphere of `radius`, in the radius's unit. A join on it cannot use an index.
#[sql_function(
    names("ST_DistanceSphere", "ST_Distance_Sphere"),
    edges = Any,
    example("round(ST_DistanceSphere('POINT(0 0)', 'POINT(0 1)', 6371), 1)", "111.2")
)]
fn st_distancesphere_of_radius(
    a: Geometry<'_>,
    b: Geometry<'_>,
    radius: f64,
    geodetic: GeodeticContext<'_>,
) -> craton_geometry::Result<Option<f64>> {
    let scale = limit::positive("the radius", radius)? / Ellipsoid::SPHERE.least_radius();
    let metres = st_distancespheroid_on(a, b, Parsed(Ellipsoid::SPHERE), geodetic)?;
    Ok(metres.map(|metres| metres * scale))
}

/// The least distance in metres on a spheroid written as `SPHEROID["name", radius, inverse flattening]`.
/// A join on it cannot use an index.
#[sql_function(
    names("ST_DistanceSpheroid", "ST_Distance_Spheroid"),
    edges = Any,
    example(
        r#"round(ST_DistanceSpheroid('POINT(0 0)', 'POINT(0 1)', 'SPHEROID["Airy", 6377563.396, 299.3249646]'))"#,
        "110567.0"
    )
)]
fn st_distancespheroid_on(
    a: Geometry<'_>,
    b: Geometry<'_>,
    spheroid: Parsed<Ellipsoid>,
    geodetic: GeodeticContext<'_>,
) -> craton_geometry::Result<Option<f64>> {
    geodetic.in_lon_lat(a, |a| geodetic.in_lon_lat(b, |b| spheroid.0.distance_between(a, b)))
}

/// Whether the two are at most `distance` apart, in the units of the CRS. It is false if either is
/// empty. On longitude and latitude a distance over 180 is refused, since it cannot be degrees.
#[sql_function(
    names("ST_DWithin", "ST_DWithin_GEOS"),
    columns,
    example("ST_DWithin('POINT(0 0)', 'POINT(3 4)', 5)", "true")
)]
fn st_dwithin(
    a: Geometries,
    b: Geometries,
    distance: Doubles,
    input: &GeometryType,
) -> Result<BooleanArray> {
    DistanceModel::in_plane(input).are_within(&a, &b, &distance.0)
}

/// Whether the two are at most `distance` apart on the ground, in any known CRS. The distance has a
/// unit: `m`, `km`, `mi` or `ft`. Edges are as the type draws them, as they are for `ST_Buffer`.
#[sql_function(
    names("ST_DWithin"),
    edges = Any,
    columns,
    example("ST_DWithin(ST_Point(0, 0, 4326), ST_Point(0, 1, 4326), '111 km')", "true")
)]
fn st_dwithin_unit(
    a: Geometries,
    b: Geometries,
    distance: Texts,
    input: &GeometryType,
) -> Result<BooleanArray> {
    DistanceModel::with_unit(input)?.are_within(&a, &b, &distance.0)
}

/// Whether two geographies are at most `metres` apart: on the spheroid of the CRS, or on its mean
/// sphere if `use_spheroid` is false.
#[sql_function(
    names("ST_DWithin"),
    edges = Spherical,
    columns,
    example("ST_DWithin('POINT(0 0)'::geography, 'POINT(0 1)', 111000, false)", "false")
)]
fn st_dwithin_geography(
    a: Geometries,
    b: Geometries,
    metres: Doubles,
    use_spheroid: Option<Flag>,
    input: &GeometryType,
) -> Result<BooleanArray> {
    DistanceModel::on_ground(input, use_spheroid)?.are_within(&a, &b, &metres.0)
}

/// Whether the two are at most `metres` apart, as `ST_DistanceSpheroid` measures. An unknown CRS is taken as
/// longitude and latitude.
#[sql_function(
    names("ST_DWithin_Spheroid"),
    edges = Any,
    columns,
    example("ST_DWithin_Spheroid('POINT(0 0)', 'POINT(0 1)', 111000)", "true")
)]
fn st_dwithin_spheroid(
    a: Geometries,
    b: Geometries,
    metres: Doubles,
    input: &GeometryType,
) -> Result<BooleanArray> {
    DistanceModel::on_figure(Figure::Spheroid, input)?.are_within(&a, &b, &metres.0)
}

/// Whether every point of each is within `distance` of every point of the other: `ST_MaxDistance` is at most
/// that. It is false if either is empty. A join on it cannot use an index, so add `ST_DWithin(a, b, distance)`.
#[sql_function(
    names("ST_DFullyWithin"),
    example("ST_DFullyWithin('POINT(0 0)', 'LINESTRING(1 0, 3 4)', 5)", "true"),
    example("ST_DFullyWithin(ST_Point(0, 0, 4326), 'LINESTRING(0 0.5, 0 1)', '110 km')", "false")
)]
fn st_dfullywithin(
    a: Geometry<'_>,
    b: Geometry<'_>,
    distance: Distance<'_>,
) -> craton_geometry::Result<bool> {
    let most = limit::not_negative("the distance", distance.metres())?;
    match distance {
        Distance::OnGround(_, geodetic) if !a.is_empty() && !b.is_empty() => {
            geodetic.are_fully_within(a, b, most)
        }
        _ => Ok(super::measures::st_maxdistance(a, b)?.is_some_and(|found| found <= most)),
    }
}

/// As a join's condition, pairs each `query` with the `k` nearest of `object`. Longitudes and
/// latitudes are ranked by distance on the ground and anything else in the plane, unless
/// `use_spheroid` says otherwise.
#[sql_function(
    names("ST_KNN"),
    edges = Any,
    example(
        "(SELECT sum(b.value) FROM range(1) a JOIN range(9) b ON ST_KNN(ST_Point(a.value, 0), ST_Point(b.value, 1), 3))",
        "3"
    )
)]
fn st_knn(
    _query: Geometry<'_>,
    _object: Geometry<'_>,
    _k: i64,
    _use_spheroid: Option<bool>,
) -> craton_geometry::Result<bool> {
    Err(GeometryError::new(MISPLACED_NEAREST))
}

/// The same, ranked as `ST_DistanceSphere` measures if `figure` is `'sphere'`, and as
/// `ST_DistanceSpheroid` does if it is `'spheroid'`.
#[sql_function(
    names("ST_KNN"),
    edges = Any,
    example(
        "(SELECT sum(b.value) FROM range(1) a JOIN range(180) b ON ST_KNN(ST_Point(a.value - 170, 0), ST_Point(b.value, 1), 1, 'sphere'))",
        "179"
    )
)]
fn st_knn_on_figure(
    _query: Geometry<'_>,
    _object: Geometry<'_>,
    _k: i64,
    _figure: &str,
) -> craton_geometry::Result<bool> {
    Err(GeometryError::new(MISPLACED_NEAREST))
}
