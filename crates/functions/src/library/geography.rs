//! Topology, overlay and linear referencing on the sphere, and conversion to and from the plane.

use craton_geometry::geodesy::EdgeModel;
use craton_geometry::overlay::Overlay;
use craton_geometry::{Coord, Dimensions, Geometry, Result, Wkb, limit, linear, topology};
use craton_macros::sql_function;
use craton_sphere::{Geography, along_geodesics, overlay};
use craton_types::Settings;

use crate::declare::{CheckedGeography, Edited, Point};
use crate::distance::Distance;
use crate::geodetic::GeodeticContext;

/// The DE-9IM matrix of two geographies, on the sphere.
#[sql_function(
    names("ST_Relate"),
    edges = Spherical,
    example("ST_Relate('POINT(180 0)'::geography, 'LINESTRING(170 0, -170 0)')", "0FFFFF102")
)]
fn st_relate(a: Geometry<'_>, b: Geometry<'_>) -> Result<String> {
    Ok(Geography::new(a)?.relate(&Geography::new(b)?))
}

/// Whether the DE-9IM matrix of two geographies fits `pattern`.
#[sql_function(
    names("ST_Relate"),
    edges = Spherical,
    example("ST_Relate('POINT(180 0)'::geography, 'LINESTRING(170 0, -170 0)', 'T*F**F***')", "true")
)]
fn st_relate_pattern(a: Geometry<'_>, b: Geometry<'_>, pattern: &str) -> Result<bool> {
    topology::matrix_matches(&st_relate(a, b)?, pattern)
}

/// What two geographies share, on the sphere. Like each set operation on geography, it drops Z and M.
#[sql_function(
    names("ST_Intersection"),
    edges = Spherical,
    example("ST_Intersection('LINESTRING(170 0, -170 0)'::geography, 'LINESTRING(-175 -9, -175 9)')", "POINT(-175 0)")
)]
fn st_intersection(a: CheckedGeography, b: CheckedGeography) -> Result<Wkb> {
    overlay(Overlay::Intersection, &a, &b)
}

/// All that lies in either of two geographies.
#[sql_function(
    names("ST_Union"),
    edges = Spherical,
    example("ST_Union('POINT(180 0)'::geography, 'POINT(-180 0)')", "POINT(180 0)")
)]
fn st_union(a: CheckedGeography, b: CheckedGeography) -> Result<Wkb> {
    overlay(Overlay::Union, &a, &b)
}

/// The part of the geography `a` that is not in `b`.
#[sql_function(
    names("ST_Difference"),
    edges = Spherical,
    example("ST_Difference('LINESTRING(170 0, -170 0)'::geography, 'LINESTRING(175 0, -160 0)')", "LINESTRING(170 0,175 0)")
)]
fn st_difference(a: CheckedGeography, b: CheckedGeography) -> Result<Wkb> {
    overlay(Overlay::Difference, &a, &b)
}

/// All that lies in just one of two geographies.
#[sql_function(
    names("ST_SymDifference"),
    edges = Spherical,
    example("ST_SymDifference('MULTIPOINT(0 90, 1 2)'::geography, 'POINT(45 90)')", "POINT(1 2)")
)]
fn st_symdifference(a: CheckedGeography, b: CheckedGeography) -> Result<Wkb> {
    overlay(Overlay::SymDifference, &a, &b)
}

/// The union of a geography's own parts, which may overlap. Parts that were cut at the antimeridian are joined.
#[sql_function(
    names("ST_UnaryUnion"),
    edges = Spherical,
    example(
        "ST_NumGeometries(ST_UnaryUnion('MULTIPOLYGON(((170 0, 180 0, 180 9, 170 0)), ((-180 0, -170 0, -180 9, -180 0)))'::geography))",
        "1"
    )
)]
fn st_unaryunion(geography: Geometry<'_>, settings: &Settings) -> Result<Wkb> {
    craton_sphere::union_all(&[geography], settings.invalid_geometry)
}

/// The smallest convex geography that covers it, without Z or M. It is the whole globe if no open hemisphere does.
#[sql_function(
    names("ST_ConvexHull"),
    edges = Spherical,
    example("ST_Contains(ST_ConvexHull('MULTIPOINT(0 80, 120 80, -120 80)'::geography), 'POINT(0 90)')", "true")
)]
fn st_convexhull(geography: Geometry<'_>) -> Result<Wkb> {
    Ok(craton_sphere::convex_hull(geography)?.unwrap_or_else(|| geography.into()))
}

/// Whether a geography is well formed on the sphere. It may meet itself along the antimeridian and at a pole.
#[sql_function(
    names("ST_IsValid"),
    edges = Spherical,
    example("ST_IsValid('POLYGON((0 80, 120 80, -120 80, 0 80))'::geography)", "true")
)]
fn st_isvalid(geography: Geometry<'_>) -> bool {
    matches!(craton_sphere::defect(geography), Ok(None))
}

/// Why and where a geography is not valid, or `Valid Geometry`.
#[sql_function(
    names("ST_IsValidReason"),
    edges = Spherical,
    example("ST_IsValidReason('POLYGON((170 0, -170 0, -175 9, -175 -9, 170 0))'::geography)", "Self-intersection[-175 0]")
)]
fn st_isvalidreason(geography: Geometry<'_>) -> String {
    match craton_sphere::defect(geography) {
        Ok(None) => "Valid Geometry".to_owned(),
        Ok(Some(defect)) => defect.to_string(),
        Err(error) => error.to_string().lines().take(1).collect(),
    }
}

/// A valid form of a geography. Each polygon becomes what an odd number of its rings enclose, the parts are united,
/// and Z and M are dropped. A valid geography is returned as it is.
#[sql_function(
    names("ST_MakeValid"),
    edges = Spherical,
    example("ST_NumGeometries(ST_MakeValid('POLYGON((170 0, -170 0, -175 9, -175 -9, 170 0))'::geography))", "2")
)]
fn st_makevalid(geography: Geometry<'_>) -> Result<Edited<'_>> {
    Ok(craton_sphere::make_valid(geography)?.map_or(Edited::Same(geography), Edited::New))
}

/// Douglas-Peucker simplification of a geography, with `tolerance` in metres from the arcs that are left.
#[sql_function(
    names("ST_Simplify"),
    edges = Spherical,
    example("ST_Simplify('LINESTRING(0 45, 45 54.7356, 90 45)'::geography, 10)", "LINESTRING(0 45,90 45)")
)]
fn st_simplify(
    geography: Geometry<'_>,
    tolerance: Distance<'_>,
    preserve_collapsed: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<Wkb>> {
    let metres = limit::not_negative("the tolerance", tolerance.metres())?;
    let keeps_collapsed = preserve_collapsed.unwrap_or(false);
    let simplified = craton_sphere::simplify(
        geography,
        metres,
        keeps_collapsed,
        geodetic.ellipsoid_or_sphere(None),
    )?;
    Ok((geography.is_empty() || !simplified.view()?.is_empty()).then_some(simplified))
}

/// The point of the geography `a` that is nearest to `b`, or NULL if either is empty.
#[sql_function(
    names("ST_ClosestPoint"),
    edges = Spherical,
    example("ST_AsText(ST_ClosestPoint('LINESTRING(0 45, 90 45)'::geography, 'POINT(45 80)'), 4)", "POINT(45 54.7356)")
)]
fn st_closestpoint(
    a: Geometry<'_>,
    b: Geometry<'_>,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<Point>> {
    let ends = geodetic.ellipsoid_or_sphere(use_spheroid).nearest_points(a, b)?;
    Ok(ends.map(|[[x, y], _]| Point(Coord::xy(x, y), Dimensions::Xy)))
}

/// The shortest line from the geography `a` to `b`, or NULL if either is empty.
#[sql_function(
    names("ST_ShortestLine"),
    edges = Spherical,
    example("ST_ShortestLine('LINESTRING(160 0, 170 0)'::geography, 'POINT(-170 3)')", "LINESTRING(170 0,-170 3)")
)]
fn st_shortestline(
    a: Geometry<'_>,
    b: Geometry<'_>,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<Wkb>> {
    let ends = geodetic.ellipsoid_or_sphere(use_spheroid).nearest_points(a, b)?;
    Ok(ends.map(|ends| Wkb::line(Dimensions::Xy, ends.map(|[x, y]| Coord::xy(x, y)))))
}

/// The point at `fraction` of the length of a geography's line, on the spheroid unless `use_spheroid` is false.
#[sql_function(
    names("ST_LineInterpolatePoint"),
    edges = Spherical,
    example("ST_AsText(ST_LineInterpolatePoint('LINESTRING(170 0, -170 0)'::geography, 0.75), 9)", "POINT(-175 0)")
)]
fn st_lineinterpolatepoint(
    line: Geometry<'_>,
    fraction: f64,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<Wkb>> {
    st_lineinterpolatepoints(line, fraction, use_spheroid, Some(false), geodetic)
}

/// The points at each multiple of `fraction` of the length of a geography's line, or only the first if not `repeat`.
#[sql_function(
    names("ST_LineInterpolatePoints"),
    edges = Spherical,
    example("ST_AsText(ST_LineInterpolatePoints('LINESTRING(170 0, -160 0)'::geography, 0.5), 9)", "MULTIPOINT((-175 0),(-160 0))")
)]
fn st_lineinterpolatepoints(
    line: Geometry<'_>,
    fraction: f64,
    use_spheroid: Option<bool>,
    repeat: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<Wkb>> {
    along_geodesics(line, geodetic.ellipsoid_or_sphere(use_spheroid), |line| {
        linear::interpolate(line.expect_line()?, fraction, repeat.unwrap_or(true)).map(Some)
    })
}

/// The fraction of the length of a geography's line at which it comes nearest to `point`, or NULL if either is empty.
#[sql_function(
    names("ST_LineLocatePoint"),
    edges = Spherical,
    example("round(ST_LineLocatePoint('LINESTRING(170 0, -170 0)'::geography, 'POINT(-175 3)'), 9)", "0.75")
)]
fn st_linelocatepoint(
    line: Geometry<'_>,
    point: Geometry<'_>,
    use_spheroid: Option<bool>,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<f64>> {
    craton_sphere::locate_on_line(line, point, geodetic.ellipsoid_or_sphere(use_spheroid))
}

/// The stretch between two fractions of the length of a geography's lines, on the spheroid.
#[sql_function(
    names("ST_LineSubstring"),
    edges = Spherical,
    example("ST_AsText(ST_LineSubstring('LINESTRING(170 0, -170 0)'::geography, 0.25, 0.75), 9)", "LINESTRING(175 0,-175 0)")
)]
fn st_linesubstring(
    lines: Geometry<'_>,
    from: f64,
    to: f64,
    geodetic: GeodeticContext<'_>,
) -> Result<Option<Wkb>> {
    along_geodesics(lines, geodetic.ellipsoid_or_sphere(None), |lines| {
        linear::substring(lines, from, to)
    })
}

/// A geometry whose straight edges keep within about `tolerance` metres of the geography's arcs, without Z or M. It is
/// cut at the antimeridian, and a polygon is closed along any pole that it holds.
#[sql_function(
    names("ST_TessellateGeom"),
    edges = Spherical,
    crs = Geometry,
    example("ST_TessellateGeom('LINESTRING(179.5 0, -179.5 0)'::geography, '2 km')", "MULTILINESTRING((179.5 0,180 0),(-180 0,-179.5 0))")
)]
fn st_tessellategeom(geography: Geometry<'_>, tolerance: Distance<'_>) -> Result<Wkb> {
    craton_sphere::to_plane(geography, limit::positive("the tolerance", tolerance.metres())?)
}

/// A geography whose arcs keep within about `tolerance` metres of the straight edges of a geometry in longitude and
/// latitude, without Z or M.
#[sql_function(
    names("ST_TessellateGeog"),
    crs = Geography,
    example("ST_Intersects(ST_TessellateGeog(ST_MakeEnvelope(0, 40, 10, 50), 100), 'POINT(5 50.05)')", "false")
)]
fn st_tessellategeog(geometry: Geometry<'_>, tolerance: Distance<'_>) -> Result<Wkb> {
    EdgeModel::Straight.densify(geometry, limit::positive("the tolerance", tolerance.metres())?)
}
