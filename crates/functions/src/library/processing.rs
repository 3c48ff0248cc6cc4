//! Shapes derived from a geometry: hulls, circles, triangles, cells and rebuilt linework.

use craton_geometry::topology::{self, Geom, finite_to_geos, raw};
use craton_geometry::{
    Bounded, Coord, Dimensions, Geometry, Kind, Result, Wkb, circle, hull, limit, linework, sample,
    validity,
};
use craton_macros::sql_function;

use crate::declare::{GeometryList, Nullable, Point, record};

/// The smallest convex geometry that covers it: a polygon, or a line or a point where that has no area.
#[sql_function(
    names("ST_ConvexHull"),
    example("ST_ConvexHull('MULTIPOINT(0 0, 4 0, 1 1, 0 4)')", "POLYGON((0 0,0 4,4 0,0 0))")
)]
fn st_convexhull(geometry: Geometry<'_>) -> Result<Wkb> {
    Ok(hull::convex(&[geometry])?.unwrap_or_else(|| geometry.into()))
}

/// A polygon round the geometry that follows it more closely as `ratio` goes from 1, the convex hull,
/// to 0. It has holes only with `allow_holes`.
#[sql_function(
    names("ST_ConcaveHull"),
    example("ST_Area(ST_ConcaveHull('MULTIPOINT(0 0, 2 3, 4 0, 2 2)', 0))", "2.0")
)]
fn st_concavehull(geometry: Geometry<'_>, ratio: f64, allow_holes: Option<bool>) -> Result<Wkb> {
    let ratio = limit::fraction("the ratio", ratio)?;
    let allows_holes = allow_holes.unwrap_or(false);
    if geometry.kind().is_area() && !geometry.is_empty() {
        validity::check(geometry)?;
        return raw::hull_of_polygons(geometry, ratio, allows_holes);
    }
    topology::apply(geometry, |geometry| geometry.concave_hull(ratio, allows_holes))
}

/// The rectangle of least area round the geometry, at any angle. It is a line or a point where the
/// geometry is no wider.
#[sql_function(
    names("ST_OrientedEnvelope", "ST_MinimumRotatedRectangle"),
    example("ST_Area(ST_OrientedEnvelope('MULTIPOINT(0 1, 1 0, 3 2, 2 3)'))", "4.0")
)]
fn st_orientedenvelope(geometry: Geometry<'_>) -> Result<Wkb> {
    // GEOS starts from the hull too, but is slower to find it.
    let hull = st_convexhull(geometry)?;
    topology::from_geos_as(
        &finite_to_geos(hull.view()?)?.minimum_rotated_rectangle()?,
        Dimensions::Xy,
    )
}

/// A polygon round the smallest circle that holds the geometry, with `segs_per_quarter` sides to a quarter,
/// 48 by default.
#[sql_function(
    names("ST_MinimumBoundingCircle"),
    example("round(ST_Area(ST_MinimumBoundingCircle('LINESTRING(0 0, 2 0)')), 2)", "3.14")
)]
fn st_minimumboundingcircle(geometry: Geometry<'_>, segs_per_quarter: Option<i64>) -> Result<Wkb> {
    let (center, radius) = circle::bounding(geometry)?;
    circle::circumscribe(center, radius, segs_per_quarter.unwrap_or(48))
}

record!(Circle in CircleColumn as "{center geometry, radius double}" { center: Point, radius: f64 });

/// The smallest circle that holds the geometry.
#[sql_function(
    names("ST_MinimumBoundingRadius"),
    example("ST_MinimumBoundingRadius('LINESTRING(0 0, 6 8)')['radius']", "5.0")
)]
fn st_minimumboundingradius(geometry: Geometry<'_>) -> Result<Circle> {
    let (center, radius) = circle::bounding(geometry)?;
    Ok(Circle { center: Point(center, Dimensions::Xy), radius })
}

record!(TouchingCircle in TouchingCircleColumn as "{center geometry, nearest geometry, radius double}" {
    center: Point,
    nearest: Point,
    radius: f64,
});

/// The largest circle inside polygons, or between the parts of any other geometry, and a point that it
/// touches. `tolerance` is a thousandth of the extent by default, and never under a millionth.
#[sql_function(
    names("ST_MaximumInscribedCircle"),
    example("ST_MaximumInscribedCircle(ST_MakeEnvelope(0, 0, 4, 4))['radius'] > 1.99", "true")
)]
fn st_maximuminscribedcircle(
    geometry: Geometry<'_>,
    tolerance: Option<f64>,
) -> Result<TouchingCircle> {
    circle::inscribed(geometry, tolerance).map(TouchingCircle::new)
}

impl TouchingCircle {
    fn new((center, nearest, radius): (Coord, Coord, f64)) -> Self {
        let [center, nearest] = [center, nearest].map(|coord| Point(coord, Dimensions::Xy));
        Self { center, nearest, radius }
    }
}

/// The largest circle that avoids the obstacles and has its centre in the polygons of `boundary`, or else in
/// their convex hull, and a point that it touches. A `tolerance` of 0 is the default of `ST_MaximumInscribedCircle`.
#[sql_function(
    names("ST_LargestEmptyCircle"),
    example("round(ST_LargestEmptyCircle('MULTIPOINT(0 0, 6 0, 6 8, 0 8)')['radius'], 1)", "5.0")
)]
fn st_largestemptycircle(
    obstacles: Geometry<'_>,
    tolerance: Option<f64>,
    boundary: Option<Geometry<'_>>,
) -> Result<TouchingCircle> {
    let boundary = boundary.filter(|boundary| !boundary.is_empty());
    let tolerance = tolerance.filter(|tolerance| *tolerance != 0.0);
    circle::largest_empty(obstacles, boundary, tolerance).map(TouchingCircle::new)
}

/// The Delaunay triangles of the vertices as a collection, or with `flags` 1 their edges as lines.
/// Vertices within `tolerance` count as one.
#[sql_function(
    names("ST_DelaunayTriangles"),
    example("ST_NumGeometries(ST_DelaunayTriangles('MULTIPOINT(0 0, 4 0, 0 4, 1 1)'))", "3")
)]
fn st_delaunaytriangles(
    geometry: Geometry<'_>,
    tolerance: Option<f64>,
    flags: Option<i64>,
) -> Result<Wkb> {
    let tolerance = limit::not_negative("the tolerance", tolerance.unwrap_or(0.0))?;
    let only_edges = limit::between("the flags", flags.unwrap_or(0), 0, 1)? == 1;
    topology::apply(geometry, |geometry| geometry.delaunay_triangulation(tolerance, only_edges))
}

/// The triangles that make up the polygons, with no vertex added.
#[sql_function(
    names("ST_TriangulatePolygon"),
    example("ST_NumGeometries(ST_TriangulatePolygon(ST_MakeEnvelope(0, 0, 1, 1)))", "2")
)]
fn st_triangulatepolygon(polygons: Geometry<'_>) -> Result<Wkb> {
    validity::check(polygons)?;
    raw::triangulate(polygons)
}

/// The Voronoi cells of the vertices as a collection. They reach somewhat past the vertices, and at
/// least over the box of `extend_to`. Vertices within `tolerance` count as one.
#[sql_function(
    names("ST_VoronoiPolygons", "ST_VoronoiDiagram"),
    example("ST_NumGeometries(ST_VoronoiPolygons('MULTIPOINT(0 0, 4 0, 0 4)'))", "3")
)]
fn st_voronoipolygons(
    geometry: Geometry<'_>,
    tolerance: Option<f64>,
    extend_to: Option<Nullable<'_>>,
) -> Result<Wkb> {
    voronoi(geometry, tolerance, extend_to, false)
}

/// The edges between the cells of `ST_VoronoiPolygons`, as lines.
#[sql_function(
    names("ST_VoronoiLines"),
    example("ST_NumGeometries(ST_VoronoiLines('MULTIPOINT(0 0, 4 0, 0 4)'))", "3")
)]
fn st_voronoilines(
    geometry: Geometry<'_>,
    tolerance: Option<f64>,
    extend_to: Option<Nullable<'_>>,
) -> Result<Wkb> {
    voronoi(geometry, tolerance, extend_to, true)
}

fn voronoi(
    geometry: Geometry<'_>,
    tolerance: Option<f64>,
    extend_to: Option<Nullable<'_>>,
    only_edges: bool,
) -> Result<Wkb> {
    let tolerance = limit::not_negative("the tolerance", tolerance.unwrap_or(0.0))?;
    let bounds = Bounded::new(geometry).bounds;
    if bounds.is_empty() || bounds.min == bounds.max {
        return Ok(Wkb::empty(Kind::GeometryCollection, Dimensions::Xy));
    }
    let extent = extend_to.and_then(|extent| extent.0).filter(|extent| !extent.is_empty());
    let extent = extent.map(finite_to_geos).transpose()?;
    let cells = finite_to_geos(geometry)?.voronoi(extent.as_ref(), tolerance, only_edges)?;
    topology::from_geos_as(&cells, Dimensions::Xy)
}

/// The lines joined wherever exactly two meet end to end. With `directed`, none is reversed. Points
/// and polygons are left out.
#[sql_function(
    names("ST_LineMerge"),
    example("ST_LineMerge('MULTILINESTRING((0 0, 1 1), (1 1, 2 0))')", "LINESTRING(0 0,1 1,2 0)")
)]
fn st_linemerge(lines: Geometry<'_>, directed: Option<bool>) -> Result<Wkb> {
    linework::merge(lines, directed.unwrap_or(false))
}

/// The stretches that two sets of lines share, as a collection of two multilines: those along which they run the
/// same way, then those along which they run opposite ways.
#[sql_function(
    names("ST_SharedPaths"),
    example(
        "ST_SharedPaths('LINESTRING(0 0, 2 0)', 'LINESTRING(1 0, 3 0)')",
        "GEOMETRYCOLLECTION(MULTILINESTRING((1 0,2 0)),MULTILINESTRING EMPTY)"
    )
)]
fn st_sharedpaths(a: Geometry<'_>, b: Geometry<'_>) -> Result<Wkb> {
    let is_lines =
        |it: &Geometry<'_>| matches!(it.kind(), Kind::LineString | Kind::MultiLineString);
    if let Some(other) = [a, b].into_iter().find(|geometry| !is_lines(geometry)) {
        return Err(other.is_not("lines"));
    }
    let shared = finite_to_geos(a)?.shared_paths(&finite_to_geos(b)?)?;
    let has_z = a.dimensions().has_z() || b.dimensions().has_z();
    topology::from_geos_as(&shared, Dimensions::new(has_z, false))
}

/// The lines cut wherever they meet, with each stretch once.
#[sql_function(
    names("ST_Node"),
    example("ST_NumGeometries(ST_Node('MULTILINESTRING((0 0, 2 2), (0 2, 2 0))'))", "4")
)]
fn st_node(lines: Geometry<'_>) -> Result<Wkb> {
    linework::node(lines)
}

/// The area that lines enclose, in which inner rings are holes, or NULL if they enclose none. The
/// lines must meet only at their ends: see `ST_Node`.
#[sql_function(
    names("ST_BuildArea"),
    example(
        "ST_Area(ST_BuildArea(ST_Collect(ST_MakeEnvelope(0, 0, 3, 3), ST_MakeEnvelope(1, 1, 2, 2))))",
        "8.0"
    )
)]
fn st_buildarea(lines: Geometry<'_>) -> Result<Option<Wkb>> {
    linework::build_area(lines)
}

/// Every face that the lines of a list enclose, as a collection. The lines must meet only at their
/// ends: see `ST_Node`.
#[sql_function(
    names("ST_Polygonize"),
    example(
        "ST_Area(ST_Polygonize(['LINESTRING(0 0, 2 0, 0 2)', 'LINESTRING(0 2, 0 0)']))",
        "2.0"
    )
)]
pub(super) fn st_polygonize(lines: GeometryList<'_>) -> Result<Option<Wkb>> {
    (!lines.0.is_empty()).then(|| linework::polygonize(&lines.0)).transpose()
}

/// `n_points` points spread at random over polygons, or NULL if there are none to give. The same polygons
/// and `seed` always give the same points.
#[sql_function(
    names("ST_GeneratePoints"),
    example("ST_NPoints(ST_GeneratePoints(ST_MakeEnvelope(0, 0, 1, 1), 12, 7))", "12")
)]
fn st_generatepoints(
    polygons: Geometry<'_>,
    n_points: i64,
    seed: Option<i64>,
) -> Result<Option<Wkb>> {
    if !polygons.kind().is_area() {
        return Err(polygons.is_not("polygons"));
    }
    let has_points = n_points > 0 && !polygons.is_empty();
    has_points
        .then(|| sample::points_in(polygons, n_points as usize, seed.unwrap_or(0) as u64))
        .transpose()
}
