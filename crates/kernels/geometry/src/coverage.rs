//! Coverages: polygons that do not overlap, and whose shared edges have the same vertices.
//!
//! Each result is a collection with one member for each input, in the same order.

use crate::topology::raw;
use crate::{Geometry, Kind, Result, Shape, Wkb, construct, limit};

/// The edges of each polygon that overlap or fail to match a neighbour, or that border a gap
/// narrower than `gap_width`. It is `None` if the polygons are a valid coverage.
pub fn invalid_edges(polygons: &[Geometry<'_>], gap_width: f64) -> Result<Option<Wkb>> {
    let gap_width = limit::not_negative("the tolerance", gap_width)?;
    let edges =
        for_each(polygons, Kind::LineString, |all| raw::coverage_invalid_edges(all, gap_width))?;
    Ok((!edges.view()?.is_empty()).then_some(edges))
}

/// The polygons simplified so that they are still a coverage. `tolerance` is about the square root
/// of the area of the triangles that are removed.
pub fn simplify(polygons: &[Geometry<'_>], tolerance: f64, with_boundary: bool) -> Result<Wkb> {
    let tolerance = limit::not_negative("the tolerance", tolerance)?;
    for_each(polygons, Kind::Polygon, |all| raw::coverage_simplify(all, tolerance, !with_boundary))
}

/// The polygons made a coverage, by snapping, merging overlaps and filling gaps narrower than
/// `gap_width`. A negative `snapping_distance` stands for a small share of their extent.
pub fn clean(polygons: &[Geometry<'_>], snapping_distance: f64, gap_width: f64) -> Result<Wkb> {
    let snapping_distance = limit::finite("the snapping distance", snapping_distance)?;
    let gap_width = limit::not_negative("the gap width", gap_width)?;
    for_each(polygons, Kind::Polygon, |all| raw::coverage_clean(all, snapping_distance, gap_width))
}

/// Applies `operation` to the polygons that are not empty. The others give an empty `stand_in`.
fn for_each(
    polygons: &[Geometry<'_>],
    stand_in: Kind,
    operation: impl FnOnce(Geometry<'_>) -> Result<Wkb>,
) -> Result<Wkb> {
    let present: Vec<_> = polygons.iter().copied().filter(|polygon| !polygon.is_empty()).collect();
    if let Some(other) = present.iter().find(|polygon| !polygon.kind().is_area()) {
        return Err(other.is_not("polygons"));
    }
    let mut results =
        construct::collect_as(Kind::GeometryCollection, construct::widest(&present), &present);
    if !present.is_empty() {
        results = operation(results.view()?)?;
    }
    let results = results.view()?;
    let empty = Wkb::empty(stand_in, results.dimensions());
    let empty = empty.view()?;
    let Shape::Collection(mut members) = results.shape() else { return Ok(results.into()) };
    let in_place = |polygon: &Geometry<'_>| if polygon.is_empty() { None } else { members.next() };
    let members: Vec<_> =
        polygons.iter().map(in_place).map(|member| member.unwrap_or(empty)).collect();
    Ok(construct::collect_as(Kind::GeometryCollection, results.dimensions(), &members))
}
