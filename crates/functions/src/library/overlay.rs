//! Set operations and cutting. An operand that is not valid is refused or repaired, as
//! `craton.invalid_geometry` says.

use craton_geometry::overlay::{self, Overlay};
use craton_geometry::{Bounded, Geometry, Result, Wkb};
use craton_macros::sql_function;
use craton_types::{GeometryType, Settings};

use crate::declare::{Checked, GeometryList, List};
use crate::distance::Distance;

/// What the two share. With a `grid_size`, the result is snapped to that grid. An operand that is not
/// valid is an error, or is repaired after `SET craton.invalid_geometry = 'repair'`; so it is for
/// each function of this section but `ST_ClipByBox2D`.
#[sql_function(
    names("ST_Intersection"),
    example(
        "ST_Intersection(ST_MakeEnvelope(0, 0, 2, 2), 'LINESTRING(1 1, 5 1)')",
        "LINESTRING(1 1,2 1)"
    )
)]
fn st_intersection(a: Checked<'_>, b: Checked<'_>, grid_size: Option<f64>) -> Result<Wkb> {
    Overlay::Intersection.apply(&a, &b, grid_size)
}

/// All that lies in either.
#[sql_function(
    names("ST_Union"),
    example("ST_Area(ST_Union(ST_MakeEnvelope(0, 0, 2, 2), ST_MakeEnvelope(1, 1, 3, 3)))", "7.0")
)]
fn st_union(a: Checked<'_>, b: Checked<'_>, grid_size: Option<f64>) -> Result<Wkb> {
    Overlay::Union.apply(&a, &b, grid_size)
}

/// All that lies in any geometry of a list. It is NULL if there are none.
#[sql_function(
    names("ST_Union", "ST_CoverageUnion"),
    edges = Any,
    example(
        "ST_Area(ST_Union([ST_MakeEnvelope(0, 0, 1, 1), ST_MakeEnvelope(1, 0, 2, 1)]))",
        "2.0"
    )
)]
fn st_union_list(
    geometries: GeometryList<'_>,
    input: &GeometryType,
    settings: &Settings,
) -> Result<Option<Wkb>> {
    super::aggregates::st_union_agg(geometries, None, input, settings)
}

/// The union of a geometry's own parts, which may overlap.
#[sql_function(
    names("ST_UnaryUnion"),
    example(
        "ST_Area(ST_UnaryUnion(ST_Collect(ST_MakeEnvelope(0, 0, 2, 2), ST_MakeEnvelope(1, 1, 3, 3))))",
        "7.0"
    )
)]
fn st_unaryunion(
    geometry: Geometry<'_>,
    grid_size: Option<f64>,
    settings: &Settings,
) -> Result<Wkb> {
    overlay::unary_union(geometry, grid_size, settings.invalid_geometry)
}

/// The part of `a` that is not in `b`.
#[sql_function(
    names("ST_Difference"),
    example(
        "ST_Difference('LINESTRING(1 1, 5 1)', ST_MakeEnvelope(0, 0, 2, 2))",
        "LINESTRING(2 1,5 1)"
    )
)]
fn st_difference(a: Checked<'_>, b: Checked<'_>, grid_size: Option<f64>) -> Result<Wkb> {
    Overlay::Difference.apply(&a, &b, grid_size)
}

/// All that lies in just one of the two.
#[sql_function(
    names("ST_SymDifference"),
    example(
        "ST_Area(ST_SymDifference(ST_MakeEnvelope(0, 0, 2, 2), ST_MakeEnvelope(1, 1, 3, 3)))",
        "6.0"
    )
)]
fn st_symdifference(a: Checked<'_>, b: Checked<'_>, grid_size: Option<f64>) -> Result<Wkb> {
    Overlay::SymDifference.apply(&a, &b, grid_size)
}

/// The geometry with its vertices on a grid, and still valid. Parts that collapse are dropped.
#[sql_function(
    names("ST_ReducePrecision"),
    example("ST_ReducePrecision('POINT(1.26 2.34)', 0.1)", "POINT(1.3 2.3)")
)]
fn st_reduceprecision(geometry: Checked<'_>, grid_size: Distance<'_>) -> Result<Wkb> {
    overlay::reduce_precision(&geometry, grid_size.in_units(geometry.geometry())?)
}

/// The part of the geometry in the bounding box of `bounds`. It is quicker than `ST_Intersection`
/// and takes invalid geometry, but its result may be invalid too.
#[sql_function(
    names("ST_ClipByBox2D"),
    example(
        "ST_ClipByBox2D('LINESTRING(1 1, 5 1)', ST_MakeEnvelope(0, 0, 2, 2))",
        "LINESTRING(1 1,2 1)"
    )
)]
fn st_clipbybox2d(geometry: Geometry<'_>, bounds: Geometry<'_>) -> Result<Option<Wkb>> {
    let window = Bounded::new(bounds).bounds;
    (!window.is_empty()).then(|| overlay::clip(geometry, window)).transpose()
}

/// The pieces into which `blade` cuts the geometry, as a collection. Lines are cut by points, lines
/// and the rings of polygons; polygons by lines.
#[sql_function(
    names("ST_Split"),
    example(
        "ST_Split('LINESTRING(0 0, 4 0)', 'POINT(1 0)')",
        "GEOMETRYCOLLECTION(LINESTRING(0 0,1 0),LINESTRING(1 0,4 0))"
    )
)]
fn st_split(geometry: Checked<'_>, blade: Checked<'_>) -> Result<Wkb> {
    overlay::split(&geometry, &blade)
}

/// The geometry cut into pieces of at most `max_vertices`, 256 by default. It gives a row for each.
#[sql_function(
    names("ST_Subdivide", "ST_SubDivideExplode"),
    example("cardinality(ST_Subdivide(ST_Buffer(ST_Point(0, 0), 1), 20))", "2")
)]
fn st_subdivide(
    geometry: Checked<'_>,
    max_vertices: Option<i64>,
    grid_size: Option<f64>,
) -> Result<List<Wkb>> {
    overlay::subdivide(&geometry, max_vertices.unwrap_or(256), grid_size).map(List)
}
