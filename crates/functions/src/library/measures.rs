//! Sizes, centres and distances between shapes, in the plane.

use std::f64::consts::TAU;

use craton_geometry::topology::{self, Geom};
use craton_geometry::{
    Coord, Dimensions, Geometry, GeometryError, Kind, Result, Wkb, interior, limit, measure,
    median, proximity,
};
use craton_macros::sql_function;

use super::geodesy::st_azimuth;
use crate::declare::{Defaulted, Point};

/// The area of the polygons, in the square of the CRS's unit. It is 0 for points and lines.
#[sql_function(names("ST_Area"), example("ST_Area('POLYGON((0 0, 2 0, 2 3, 0 3, 0 0))')", "6.0"))]
fn st_area(geometry: Geometry<'_>) -> f64 {
    measure::area(geometry)
}

/// The length of the lines, in the CRS's unit. It is 0 for polygons: see `ST_Perimeter`.
#[sql_function(
    names("ST_Length", "ST_Length2D"),
    example("ST_Length('LINESTRING(0 0, 3 4)')", "5.0")
)]
fn st_length(geometry: Geometry<'_>) -> f64 {
    measure::length(geometry)
}

/// The length of the polygons' shells and holes, in the CRS's unit.
#[sql_function(
    names("ST_Perimeter", "ST_Perimeter2D"),
    example("ST_Perimeter(ST_MakeEnvelope(0, 0, 2, 3))", "10.0")
)]
fn st_perimeter(geometry: Geometry<'_>) -> f64 {
    measure::perimeter(geometry)
}

/// The centre of mass of the parts of the highest dimension. It may lie outside them.
#[sql_function(
    names("ST_Centroid"),
    example("ST_Centroid(ST_MakeEnvelope(0, 0, 2, 3))", "POINT(1 1.5)")
)]
fn st_centroid(geometry: Geometry<'_>) -> Point {
    match measure::centroid(geometry) {
        Some([x, y]) => Point(Coord::xy(x, y), Dimensions::Xy),
        None => Point(Coord::EMPTY, geometry.dimensions()),
    }
}

/// A point that is certain to lie on the geometry, and inside it if it is a polygon. Of points, it is
/// one of them, with its Z and M.
#[sql_function(
    names("ST_PointOnSurface"),
    example("ST_PointOnSurface('LINESTRING(0 0, 0 5, 9 5)')", "POINT(0 5)")
)]
fn st_pointonsurface(geometry: Geometry<'_>) -> Result<Wkb> {
    interior::point_on_surface(geometry)
}

/// A place for a label, inside the largest polygon. Let r be the radius of a circle with that polygon's area. It is
/// the centroid if that is inside and at least r times `goodness_threshold` (0.2) from every edge. Otherwise it is
/// the point farthest from the edges, to within r over `grid_resolution` (16). Sedona searches a grid for that
/// point, and so finds another.
#[sql_function(
    names("ST_LabelPoint"),
    example("ST_LabelPoint('POLYGON((0 0, 4 0, 4 4, 0 4, 0 0))')", "POINT(2 2)")
)]
fn st_labelpoint(
    polygons: Geometry<'_>,
    grid_resolution: Option<i64>,
    goodness_threshold: Option<f64>,
) -> Result<Point> {
    let resolution = limit::between("the resolution", grid_resolution.unwrap_or(16), 1, 10_000)?;
    let clearance = limit::not_negative("the threshold", goodness_threshold.unwrap_or(0.2))?;
    let label = interior::label_point(polygons, clearance, 1.0 / resolution as f64)?;
    Ok(Point(label, Dimensions::Xy))
}

/// The point of `a` that is nearest to `b`, or NULL if either is empty.
#[sql_function(
    names("ST_ClosestPoint"),
    example("ST_ClosestPoint('LINESTRING(0 0, 4 0)', 'POINT(1 3)')", "POINT(1 0)")
)]
fn st_closestpoint(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<Point>> {
    Ok(proximity::nearest_points(a, b)?.map(|[point, _]| Point(point, Dimensions::Xy)))
}

/// The shortest line from `a` to `b`, or NULL if either is empty.
#[sql_function(
    names("ST_ShortestLine"),
    example("ST_ShortestLine('LINESTRING(0 0, 4 0)', 'POINT(1 3)')", "LINESTRING(1 0,1 3)")
)]
fn st_shortestline(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<Wkb>> {
    Ok(proximity::nearest_points(a, b)?.map(|ends| Wkb::line(Dimensions::Xy, ends)))
}

/// The longest line from `a` to `b`, or NULL if either is empty.
#[sql_function(
    names("ST_LongestLine"),
    example("ST_LongestLine('LINESTRING(0 0, 4 0)', 'POINT(1 4)')", "LINESTRING(4 0,1 4)")
)]
fn st_longestline(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<Wkb>> {
    Ok(proximity::farthest_points(a, b)?.map(|ends| Wkb::line(Dimensions::Xy, ends)))
}

/// The length of `ST_LongestLine`.
#[sql_function(
    names("ST_MaxDistance"),
    example("ST_MaxDistance('LINESTRING(0 0, 4 0)', 'POINT(1 4)')", "5.0")
)]
pub(super) fn st_maxdistance(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<f64>> {
    let ends = proximity::farthest_points(a, b)?;
    Ok(ends.map(|[from, to]| measure::distance(from.position(), to.position())))
}

/// The greatest distance from a vertex of either to the other's points, lines and rings, or NULL if
/// either is empty. With `densify`, segments are first cut into pieces of that share of their length.
#[sql_function(
    names("ST_HausdorffDistance"),
    example("ST_HausdorffDistance('LINESTRING(0 0, 4 0)', 'LINESTRING(0 1, 2 3, 4 1)')", "3.0")
)]
fn st_hausdorffdistance(
    a: Geometry<'_>,
    b: Geometry<'_>,
    densify: Option<f64>,
) -> Result<Option<f64>> {
    proximity::hausdorff(a, b, densify)
}

/// The discrete Fréchet distance: the shortest leash that lets two walkers step through the vertices
/// of each in order. A `densify` above 0 is as for `ST_HausdorffDistance`.
#[sql_function(
    names("ST_FrechetDistance"),
    example("ST_FrechetDistance('LINESTRING(0 0, 4 0)', 'LINESTRING(4 3, 0 3)')", "5.0")
)]
fn st_frechetdistance(
    a: Geometry<'_>,
    b: Geometry<'_>,
    densify: Option<f64>,
) -> Result<Option<f64>> {
    proximity::frechet(a, b, densify.filter(|share| share.is_nan() || *share > 0.0))
}

/// The least distance that a vertex could be moved to make the geometry invalid. It is infinite
/// where there is none, as for one point.
#[sql_function(
    names("ST_MinimumClearance"),
    example("ST_MinimumClearance(ST_MakeEnvelope(0, 0, 2, 3))", "2.0")
)]
fn st_minimumclearance(geometry: Geometry<'_>) -> Result<f64> {
    Ok(topology::finite_to_geos(geometry)?.minimum_clearance()?)
}

/// The line across which `ST_MinimumClearance` is measured.
#[sql_function(
    names("ST_MinimumClearanceLine"),
    example("ST_MinimumClearanceLine('POLYGON((0 0, 8 0, 4 1, 0 0))')", "LINESTRING(4 1,4 0)")
)]
fn st_minimumclearanceline(geometry: Geometry<'_>) -> Result<Wkb> {
    let line = topology::finite_to_geos(geometry)?.minimum_clearance_line()?;
    topology::from_geos_as(&line, Dimensions::Xy)
}

/// The point with the least sum of distances to the points of a multipoint, with Z, whose M are their weights.
/// The search ends with a step under `tolerance`, or after `max_iter` steps, 10,000 by default.
#[sql_function(
    names("ST_GeometricMedian"),
    example(
        "ST_AsText(ST_GeometricMedian('MULTIPOINT(0 0, 1 1, 2 2, 3 3, 200 200)'), 6)",
        "POINT(2 2)"
    )
)]
fn st_geometricmedian(
    points: Geometry<'_>,
    tolerance: Defaulted<f64>,
    max_iter: Option<i64>,
    fail_if_not_converged: Option<bool>,
) -> Result<Point> {
    let tolerance =
        tolerance.0.map(|step| limit::not_negative("the tolerance", step)).transpose()?;
    let most_steps = limit::between("max_iter", max_iter.unwrap_or(10_000), 0, 1_000_000)?;
    if points.kind() == Kind::Point {
        return Ok(Point(points.as_point().unwrap_or(Coord::EMPTY), points.dimensions()));
    }
    if points.kind() != Kind::MultiPoint {
        return Err(points.is_not("a Point or a MultiPoint"));
    }
    match median::find(points, tolerance, most_steps as usize)? {
        Some((_, false)) if fail_if_not_converged == Some(true) => {
            Err(GeometryError::new(format!(
                "the search did not converge in {most_steps} steps\nhelp: allow more, or a larger tolerance"
            )))
        }
        Some((median, _)) => Ok(Point(median, Dimensions::new(points.dimensions().has_z(), false))),
        None => Ok(Point(Coord::EMPTY, Dimensions::Xy)),
    }
}

/// The clockwise angle in radians at `b` from `a` to `c`, or with `d` that from the heading of `a` to `b` to the
/// heading of `c` to `d`. It is NULL if a heading's two points coincide.
#[sql_function(
    names("ST_Angle"),
    example("degrees(ST_Angle('POINT(0 1)', 'POINT(0 0)', 'POINT(1 0)'))", "90.0")
)]
fn st_angle(
    a: Geometry<'_>,
    b: Geometry<'_>,
    c: Geometry<'_>,
    d: Option<Geometry<'_>>,
) -> Result<Option<f64>> {
    let (first, second) = match d.filter(|d| !d.is_empty()) {
        Some(d) => (st_azimuth(a, b)?, st_azimuth(c, d)?),
        None => (st_azimuth(b, a)?, st_azimuth(b, c)?),
    };
    Ok(first.zip(second).map(|(first, second)| (second - first).rem_euclid(TAU)))
}

/// The same between two lines, each taken from its start to its end. It is NULL for any other geometry.
#[sql_function(
    names("ST_Angle"),
    example("degrees(ST_Angle('LINESTRING(0 0, 1 0)', 'LINESTRING(0 0, 5 5, 0 1)'))", "270.0")
)]
fn st_angle_of_lines(a: Geometry<'_>, b: Geometry<'_>) -> Option<f64> {
    let heading = |line: Geometry<'_>| {
        let line = line.as_line()?;
        super::geodesy::heading(line.get(0)?, line.iter().next_back()?)
    };
    Some((heading(b)? - heading(a)?).rem_euclid(TAU))
}
