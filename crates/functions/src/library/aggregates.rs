//! Aggregates. Each is a function of one group's values, without their NULLs.

use craton_analysis::dissolve;
use craton_geometry::{Bounded, Bounds, GeometryError, Result, Wkb, construct, hull, overlay};
use craton_macros::sql_function;
use craton_types::{Edges, GeometryType, Settings};

use super::{constructors, coverages, processing, windows};
use crate::declare::{GeometryList, List};
use crate::distance::Distance;

/// All that lies in any of the geometries: a dissolve. With a `grid_size`, it is snapped to that grid.
/// Polygons that share edges vertex for vertex are merged without overlay, which is checked and
/// never assumed. A polygon that is not valid is refused or repaired, as `craton.invalid_geometry` says.
#[sql_function(
    names("ST_Union_Agg", "ST_Union", "ST_Union_Aggr", "ST_MemUnion", "ST_MemUnion_Agg", "ST_CoverageUnion", "ST_CoverageUnion_Agg"),
    aggregate = Folded { megabytes: 512 },
    edges = Any,
    example("ST_Area(ST_Union(ST_MakeEnvelope(x, 0, x + 2, 1))) FROM range(3) t(x)", "4.0")
)]
pub(super) fn st_union_agg(
    geometry: GeometryList<'_>,
    grid_size: Option<f64>,
    input: &GeometryType,
    settings: &Settings,
) -> Result<Option<Wkb>> {
    if input.edges == Edges::Spherical {
        if grid_size.is_some() {
            return Err(GeometryError::new(
                "a geography cannot be snapped to a grid\nhelp: leave out the grid size",
            ));
        }
        let union = || craton_sphere::union_all(&geometry.0, settings.invalid_geometry);
        return (!geometry.0.is_empty()).then(union).transpose();
    }
    dissolve::union(&geometry.0, grid_size, settings.invalid_geometry, &settings.pool)
}

/// What all the geometries share.
#[sql_function(
    names("ST_Intersection_Agg", "ST_Intersection_Aggr"),
    aggregate = Folded { megabytes: 64 },
    example("ST_Area(ST_Intersection_Agg(ST_MakeEnvelope(x, 0, x + 3, 1))) FROM range(3) t(x)", "1.0")
)]
fn st_intersection_agg(geometry: GeometryList<'_>, settings: &Settings) -> Result<Option<Wkb>> {
    overlay::intersect_all(&geometry.0, settings.invalid_geometry)
}

/// The box round all the geometries: a polygon, or a line or a point where it has no area. It is NULL
/// if they are all empty.
#[sql_function(
    names("ST_Extent_Agg", "ST_Extent", "ST_Envelope_Agg", "ST_Envelope_Aggr"),
    aggregate = Bounds,
    example("ST_Extent(ST_Point(x, 2 * x)) FROM range(3) t(x)", "POLYGON((0 0,0 4,2 4,2 0,0 0))")
)]
fn st_extent_agg(geometry: GeometryList<'_>) -> Option<Wkb> {
    let boxes = geometry.0.iter().map(|geometry| Bounded::new(*geometry).bounds);
    let bounds = boxes.fold(Bounds::EMPTY, |all, one| all.union(&one));
    (!bounds.is_empty()).then(|| construct::envelope(bounds))
}

/// The convex hull of all the geometries. It is NULL if they are all empty.
#[sql_function(
    names("ST_ConvexHull_Agg"),
    aggregate = Folded { megabytes: 1 },
    edges = Any,
    example("ST_ConvexHull_Agg(ST_Point(x, x * x)) FROM range(3) t(x)", "POLYGON((0 0,2 4,1 1,0 0))")
)]
fn st_convexhull_agg(geometry: GeometryList<'_>, input: &GeometryType) -> Result<Option<Wkb>> {
    match input.edges {
        Edges::Planar => hull::convex(&geometry.0),
        Edges::Spherical => craton_sphere::convex_hull(construct::collect(&geometry.0).view()?),
    }
}

/// The geometries as one `Multi` geometry if they are of one simple type, and otherwise as a collection.
#[sql_function(
    names("ST_Collect_Agg", "ST_Collect", "ST_Collect_Aggr"),
    aggregate = InOrder,
    edges = Any,
    example("ST_Collect(ST_Point(x, 0) ORDER BY x) FROM range(2) t(x)", "MULTIPOINT((0 0),(1 0))")
)]
fn st_collect_agg(geometry: GeometryList<'_>, out: &mut Vec<u8>) -> Option<()> {
    constructors::st_collect_list(geometry, out)
}

/// The line through the points and lines. Give their order with `ORDER BY`.
#[sql_function(
    names("ST_MakeLine_Agg", "ST_MakeLine"),
    aggregate = InOrder,
    edges = Any,
    example("ST_MakeLine(ST_Point(x, 0) ORDER BY x DESC) FROM range(3) t(x)", "LINESTRING(2 0,1 0,0 0)")
)]
fn st_makeline_agg(geometry: GeometryList<'_>, out: &mut Vec<u8>) -> Option<()> {
    constructors::st_makeline_list(geometry, out)
}

/// Every face that the lines enclose, as a collection. The lines must meet only at their ends.
#[sql_function(
    names("ST_Polygonize_Agg", "ST_Polygonize"),
    aggregate = InOrder,
    example("ST_Area(ST_Polygonize(line)) FROM (VALUES ('LINESTRING(0 0, 2 0, 0 2)'), ('LINESTRING(0 2, 0 0)')) t(line)", "2.0")
)]
fn st_polygonize_agg(line: GeometryList<'_>) -> Result<Option<Wkb>> {
    processing::st_polygonize(line)
}

/// `ST_CoverageInvalidEdges` of the polygons. It is NULL if they are a valid coverage.
#[sql_function(
    names("ST_CoverageInvalidEdges_Agg"),
    aggregate = InOrder,
    example("ST_Length(ST_CoverageInvalidEdges_Agg(ST_MakeEnvelope(x, 0, x + 1, x + 1))) FROM range(2) t(x)", "4.0")
)]
fn st_coverageinvalidedges_agg(
    polygon: GeometryList<'_>,
    tolerance: Option<f64>,
) -> Result<Option<Wkb>> {
    coverages::st_coverageinvalidedges(polygon, tolerance)
}

/// `ST_CoverageSimplify` of the polygons, as a collection.
#[sql_function(
    names("ST_CoverageSimplify_Agg"),
    aggregate = InOrder,
    example("ST_NPoints(ST_CoverageSimplify_Agg(ST_Segmentize(ST_MakeEnvelope(x, 0, x + 1, 1), 0.5), 0.1)) FROM range(2) t(x)", "10")
)]
fn st_coveragesimplify_agg(
    polygon: GeometryList<'_>,
    tolerance: Distance<'_>,
    simplify_boundary: Option<bool>,
) -> Result<Option<Wkb>> {
    (!polygon.0.is_empty())
        .then(|| coverages::st_coveragesimplify(polygon, tolerance, simplify_boundary))
        .transpose()
}

/// A collection for each group of geometries that intersect, directly or through others.
#[sql_function(
    names("ST_ClusterIntersecting_Agg", "ST_ClusterIntersecting"),
    aggregate = InOrder,
    example("cardinality(ST_ClusterIntersecting(ST_MakeEnvelope(x, 0, x + 1, 1))) FROM unnest([0, 1, 5]) t(x)", "2")
)]
fn st_clusterintersecting_agg(geometry: GeometryList<'_>) -> Result<Option<List<Wkb>>> {
    windows::st_clusterintersecting(geometry)
}

/// A collection for each group of geometries that are within `distance`, directly or through others.
#[sql_function(
    names("ST_ClusterWithin_Agg", "ST_ClusterWithin"),
    aggregate = InOrder,
    example("cardinality(ST_ClusterWithin_Agg(ST_Point(x, 0, 4326), '120 km')) FROM unnest([0, 1, 5]) t(x)", "2")
)]
fn st_clusterwithin_agg(
    geometry: GeometryList<'_>,
    distance: Distance<'_>,
    input: &GeometryType,
) -> Result<Option<List<Wkb>>> {
    windows::st_clusterwithin(geometry, distance, input)
}
