//! Fewer vertices for the same shape.

use craton_geometry::{Geometry, Result, Wkb, edit, limit, topology};
use craton_macros::sql_function;

/// Douglas-Peucker simplification: drops the vertices within `tolerance` of the line that is left.
/// Parts that collapse are dropped unless `keep_collapsed`, and if all do the result is NULL. It may
/// be invalid: see `ST_SimplifyPreserveTopology` and `ST_CoverageSimplify`.
#[sql_function(
    names("ST_Simplify"),
    example("ST_Simplify('LINESTRING(0 0, 1 0.1, 2 0)', 0.5)", "LINESTRING(0 0,2 0)")
)]
fn st_simplify(
    geometry: Geometry<'_>,
    tolerance: f64,
    keep_collapsed: Option<bool>,
) -> Result<Option<Wkb>> {
    let tolerance = limit::not_negative("the tolerance", tolerance)?;
    let simplified = edit::douglas_peucker(geometry, tolerance, keep_collapsed.unwrap_or(false));
    Ok((geometry.is_empty() || !simplified.view()?.is_empty()).then_some(simplified))
}

/// As `ST_Simplify`, but no part collapses or comes to cross another, so what was valid stays so.
#[sql_function(
    names("ST_SimplifyPreserveTopology"),
    example("ST_IsValid(ST_SimplifyPreserveTopology(ST_Buffer(ST_Point(0, 0), 1), 100))", "true")
)]
fn st_simplifypreservetopology(geometry: Geometry<'_>, tolerance: f64) -> Result<Wkb> {
    let tolerance = limit::not_negative("the tolerance", tolerance)?;
    if geometry.is_empty() || geometry.dimension() == 0 {
        return Ok(geometry.into());
    }
    topology::apply(geometry, |geometry| geometry.topology_preserve_simplify(tolerance))
}

/// Visvalingam-Whyatt simplification: drops each vertex that makes a triangle smaller than `area` with
/// its neighbours, smallest first. The result may be invalid.
#[sql_function(
    names("ST_SimplifyVW"),
    example("ST_SimplifyVW('LINESTRING(0 0, 1 0.1, 2 0)', 0.5)", "LINESTRING(0 0,2 0)")
)]
fn st_simplifyvw(geometry: Geometry<'_>, area: f64) -> Result<Wkb> {
    Ok(edit::visvalingam(geometry, limit::not_negative("the area", area)?))
}
