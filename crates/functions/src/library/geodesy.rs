//! Measures on the sphere and the spheroid.

use std::f64::consts::TAU;

use craton_geometry::buffer::Style;
use craton_geometry::geodesy::{self, Ellipsoid};
use craton_geometry::{
    Coord, Dimensions, Geometry, GeometryError, Kind, Result, Wkb, limit, measure,
};
use craton_macros::sql_function;

use crate::declare::{Parsed, Point};
use crate::distance::Distance;
use crate::geodetic::GeodeticContext;
use crate::length::Metres;

/// The area in square metres, on the spheroid of the CRS unless `use_spheroid` is false.
#[sql_function(
    names("ST_Area"),
    edges = Spherical,
    example("round(ST_Area('POLYGON((0 0, 1 0, 1 1, 0 0))'::geography) / 1e6)", "6155.0")
)]
fn st_area(
    geography: Geometry<'_>,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<f64> {
    geodetic.in_lon_lat(geography, |geography| {
        geodetic.ellipsoid_or_sphere(use_spheroid).area(geography)
    })
}

/// The length of the lines in metres. Heights count.
#[sql_function(
    names("ST_Length"),
    edges = Spherical,
    example("round(ST_Length('LINESTRING(179.5 0, -179.5 0)'::geography))", "111319.0")
)]
fn st_length(
    geography: Geometry<'_>,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<f64> {
    geodetic.ellipsoid_or_sphere(use_spheroid).length_of(geography, Kind::LineString, true)
}

/// The length of the polygons' rings in metres. Heights count.
#[sql_function(
    names("ST_Perimeter"),
    edges = Spherical,
    example("round(ST_Perimeter('POLYGON((0 0, 1 0, 1 1, 0 0))'::geography))", "378793.0")
)]
fn st_perimeter(
    geography: Geometry<'_>,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<f64> {
    geodetic.ellipsoid_or_sphere(use_spheroid).length_of(geography, Kind::Polygon, true)
}

/// The area in square metres on the spheroid, with the vertices joined by geodesics. Like the other
/// spheroid functions, it takes any CRS, and takes an unknown one for EPSG:4326.
#[sql_function(
    names("ST_AreaSpheroid", "ST_Area_Spheroid"),
    edges = Any,
    example("round(ST_AreaSpheroid('POLYGON((0 0, 1 0, 1 1, 0 0))') / 1e6)", "6155.0")
)]
fn st_areaspheroid(geometry: Geometry<'_>, geodetic: GeodeticContext<'_>) -> Result<f64> {
    st_area(geometry, None, geodetic)
}

/// The length of the lines and of the polygons' rings in metres, on the spheroid of the CRS or on one
/// written as `SPHEROID["name", radius, inverse flattening]`. Heights count.
#[sql_function(
    names("ST_LengthSpheroid"),
    edges = Any,
    example(
        r#"round(ST_LengthSpheroid('LINESTRING(0 0, 0 1)', 'SPHEROID["Airy", 6377563.396, 299.3249646]'))"#,
        "110567.0"
    )
)]
fn st_lengthspheroid(
    geometry: Geometry<'_>,
    spheroid: Option<Parsed<Ellipsoid>>,
    geodetic: GeodeticContext<'_>,
) -> Result<f64> {
    let ellipsoid = spheroid.map_or(geodetic.ellipsoid, |spheroid| spheroid.0);
    geodetic.in_lon_lat(geometry, |geometry| {
        let length = |kind| ellipsoid.length_of(geometry, kind, true);
        Ok(length(Kind::LineString)? + length(Kind::Polygon)?)
    })
}

/// The length of the lines alone in metres on the spheroid, without heights.
#[sql_function(
    names("ST_Length_Spheroid"),
    edges = Any,
    example("round(ST_Length_Spheroid('LINESTRING(0 0, 0 1)'))", "110574.0")
)]
fn st_length_spheroid(geometry: Geometry<'_>, geodetic: GeodeticContext<'_>) -> Result<f64> {
    geodetic
        .in_lon_lat(geometry, |lines| geodetic.ellipsoid.length_of(lines, Kind::LineString, false))
}

/// The length of the polygons' rings in metres on the spheroid, without heights.
#[sql_function(
    names("ST_Perimeter_Spheroid"),
    edges = Any,
    example("round(ST_Perimeter_Spheroid('POLYGON((0 0, 1 0, 1 1, 0 0))'))", "378793.0")
)]
fn st_perimeter_spheroid(geometry: Geometry<'_>, geodetic: GeodeticContext<'_>) -> Result<f64> {
    geodetic.in_lon_lat(geometry, |polygons| {
        geodetic.ellipsoid.length_of(polygons, Kind::Polygon, false)
    })
}

/// The point of the globe above the centre of mass. It is found on the sphere whatever `use_spheroid`
/// says.
#[sql_function(
    names("ST_Centroid"),
    edges = Spherical,
    example("ST_AsText(ST_Centroid('LINESTRING(170 0, -160 0)'::geography), 9)", "POINT(-175 0)")
)]
fn st_centroid(geography: Geometry<'_>, _use_spheroid: Option<bool>) -> Result<Point> {
    let center = geodesy::centroid(geography)?;
    if let Some(point) = geography.as_point() {
        return Ok(Point(point, geography.dimensions()));
    }
    Ok(Point(center.map_or(Coord::EMPTY, |[x, y]| Coord::xy(x, y)), Dimensions::Xy))
}

/// Halves each edge along its great circle until no piece is longer than `max_segment_length` metres.
#[sql_function(
    names("ST_Segmentize"),
    edges = Spherical,
    example(
        "ST_AsText(ST_Segmentize('LINESTRING(0 45, 90 45)'::geography, 4e6), 2)",
        "LINESTRING(0 45,45 54.74,90 45)"
    )
)]
fn st_segmentize(
    geography: Geometry<'_>,
    max_segment_length: Distance<'_>,
    geodetic: GeodeticContext<'_>,
) -> Result<Wkb> {
    geodetic.ellipsoid.as_sphere().segmentize(geography, max_segment_length.metres())
}

/// The heading from one point to another in the plane, in radians clockwise from the y axis. It is
/// NULL if they coincide or either is empty.
#[sql_function(
    names("ST_Azimuth"),
    example("degrees(ST_Azimuth(ST_Point(0, 0), ST_Point(-1, 0)))", "270.0")
)]
pub(super) fn st_azimuth(from: Geometry<'_>, to: Geometry<'_>) -> Result<Option<f64>> {
    let ends = from.expect_point()?.zip(to.expect_point()?);
    Ok(ends.and_then(|(from, to)| heading(from, to)))
}

/// The azimuth in the plane between two positions that differ.
pub(super) fn heading(from: Coord, to: Coord) -> Option<f64> {
    (from.position() != to.position()).then(|| (to.x - from.x).atan2(to.y - from.y).rem_euclid(TAU))
}

/// The heading on which the shortest path on the spheroid starts, in radians clockwise from north.
#[sql_function(
    names("ST_Azimuth"),
    edges = Spherical,
    example("degrees(ST_Azimuth(ST_GeogPoint(179, 0), ST_GeogPoint(-179, 0)))", "90.0")
)]
fn st_azimuth_on_globe(
    from: Geometry<'_>,
    to: Geometry<'_>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<f64>> {
    let ends = geodetic.position(from)?.zip(geodetic.position(to)?);
    let path = ends.map(|(from, to)| geodetic.ellipsoid.distance_and_azimuth(from, to));
    Ok(path.filter(|(distance, _)| *distance > 0.0).map(|(_, azimuth)| azimuth.rem_euclid(TAU)))
}

/// The point `distance` away in the plane, on a heading in radians clockwise from the y axis. With a unit it
/// is found on the spheroid as for a geography, and the heading is from true north.
#[sql_function(
    names("ST_Project"),
    example("ST_Project(ST_Point(1, 1), 2, 0)", "POINT(1 3)"),
    example(
        "ST_AsText(ST_Project(ST_Point(0, 0, 4326), '100 km', pi() / 2), 4)",
        "POINT(0.8983 0)"
    )
)]
fn st_project(point: Geometry<'_>, distance: Distance<'_>, azimuth: f64) -> Result<Point> {
    if let Distance::OnGround(metres, geodetic) = distance {
        return st_project_on_globe(point, Distance::Bare(metres), azimuth, geodetic);
    }
    let distance = limit::finite("the distance", distance.metres())?;
    let (east, north) = limit::finite("the azimuth", azimuth)?.sin_cos();
    let moved = |at: Coord| Coord { x: at.x + distance * east, y: at.y + distance * north, ..at };
    Ok(Point(point.expect_point()?.map_or(Coord::EMPTY, moved), point.dimensions()))
}

/// The point `distance` beyond `to` on the line from `from`.
#[sql_function(
    names("ST_Project"),
    example("ST_Project(ST_Point(0, 0), ST_Point(3, 4), 5)", "POINT(6 8)")
)]
fn st_project_beyond(
    from: Geometry<'_>,
    to: Geometry<'_>,
    distance: Distance<'_>,
) -> Result<Point> {
    limit::finite("the distance", distance.metres())?;
    let dimensions = to.dimensions();
    let Some((from, to)) = from.expect_point()?.zip(to.expect_point()?) else {
        return Ok(Point(Coord::EMPTY, dimensions));
    };
    match measure::distance(from.position(), to.position()) {
        0.0 => Err(GeometryError::new("the two points coincide, and give no direction")),
        length => {
            let distance = distance.beyond([from.position(), to.position()])?;
            Ok(Point(to.toward(from, -distance / length), dimensions))
        }
    }
}

/// The point `distance` metres away on the spheroid, starting on a heading in radians clockwise from
/// north.
#[sql_function(
    names("ST_Project"),
    edges = Spherical,
    example("ST_AsText(ST_Project(ST_GeogPoint(180, 0), 111319.5, pi() / 2), 5)", "POINT(-179 0)")
)]
fn st_project_on_globe(
    point: Geometry<'_>,
    distance: Distance<'_>,
    azimuth: f64,
    geodetic: GeodeticContext<'_>,
) -> Result<Point> {
    let distance = limit::finite("the distance", distance.metres())?;
    let azimuth = limit::finite("the azimuth", azimuth)? % TAU;
    let moved =
        geodetic.position(point)?.map(|from| geodetic.ellipsoid.project(from, distance, azimuth));
    let moved = moved.map(|position| geodetic.in_own_crs(position)).transpose()?;
    let coord = point.as_point().zip(moved).map(|(at, [x, y])| Coord { x, y, ..at });
    Ok(Point(coord.unwrap_or(Coord::EMPTY), point.dimensions()))
}

/// What lies within a distance on the ground, such as `'500 m'`, `'2 km'`, `'1 mi'` or `'-30 ft'`, in
/// the geometry's own CRS, which must be known. `style` is as for a bare number.
#[sql_function(
    names("ST_Buffer"),
    edges = Any,
    example("round(ST_YMax(ST_Buffer(ST_Point(10, 50, 4326), '500 m')), 5)", "50.0045")
)]
fn st_buffer_on_ground(
    geometry: Geometry<'_>,
    distance: Metres,
    style: Option<Parsed<Style>>,
    geodetic: GeodeticContext<'_>,
) -> Result<Wkb> {
    geodetic.buffer(geometry, distance.0, style.unwrap_or_default().0)
}

/// The same with `quad_segs` segments to a quarter circle.
#[sql_function(
    names("ST_Buffer"),
    edges = Any,
    example("ST_NPoints(ST_Buffer(ST_Point(10, 50, 4326), '1 mi', 2))", "9")
)]
fn st_buffer_on_ground_segments(
    geometry: Geometry<'_>,
    distance: Metres,
    quad_segs: i64,
    geodetic: GeodeticContext<'_>,
) -> Result<Wkb> {
    geodetic.buffer(geometry, distance.0, Style::default().with_quad_segs(quad_segs)?)
}

/// What lies within `distance` metres of a geography.
#[sql_function(
    names("ST_Buffer"),
    edges = Spherical,
    example("round(ST_Area(ST_Buffer(ST_GeogPoint(0, 90), 1000)) / 1e6, 2)", "3.12")
)]
fn st_buffer_on_globe(
    geography: Geometry<'_>,
    distance: f64,
    style: Option<Parsed<Style>>,
    geodetic: GeodeticContext<'_>,
) -> Result<Wkb> {
    st_buffer_on_ground(geography, Metres(distance), style, geodetic)
}

/// The same with `quad_segs` segments to a quarter circle.
#[sql_function(
    names("ST_Buffer"),
    edges = Spherical,
    example("ST_NPoints(ST_Buffer(ST_GeogPoint(180, 0), 1000, 2))", "9")
)]
fn st_buffer_on_globe_segments(
    geography: Geometry<'_>,
    distance: f64,
    quad_segs: i64,
    geodetic: GeodeticContext<'_>,
) -> Result<Wkb> {
    st_buffer_on_ground_segments(geography, Metres(distance), quad_segs, geodetic)
}
