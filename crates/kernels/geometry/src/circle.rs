//! The minimum bounding circle, the maximum inscribed circle and the largest empty circle.

use std::f64::consts::TAU;

use geos::Geom;

use crate::buffer::MAX_QUAD_SEGS;
use crate::topology::{self, raw};
use crate::{Bounded, Coord, Dimensions, Geometry, Result, Wkb, limit, measure};

/// The centre and radius of the smallest circle round `geometry`.
pub fn bounding(geometry: Geometry<'_>) -> Result<(Coord, f64)> {
    if geometry.is_empty() {
        return Ok((Coord::EMPTY, 0.0));
    }
    // GEOS finds no centre for several vertices at one place.
    let bounded = Bounded::new(geometry);
    if bounded.is_finite && bounded.bounds.min == bounded.bounds.max {
        return Ok((Coord::xy(bounded.bounds.min[0], bounded.bounds.min[1]), 0.0));
    }
    let (center, radius) = raw::bounding_circle(geometry)?;
    Ok((center.view()?.as_point().unwrap_or(Coord::EMPTY), radius))
}

/// The regular polygon whose sides touch a circle from outside, or its centre if it has no radius.
pub fn circumscribe(center: Coord, radius: f64, quad_segs: i64) -> Result<Wkb> {
    let sides = 4 * limit::between("the number of segments", quad_segs, 1, MAX_QUAD_SEGS)?;
    if radius == 0.0 {
        return Ok(Wkb::point(Dimensions::Xy, center));
    }
    let angle = TAU / sides as f64;
    let circumradius = radius / (angle / 2.0).cos();
    let corner = |step: i64| {
        let (sin, cos) = (step as f64 * angle).sin_cos();
        Coord::xy(center.x + circumradius * sin, center.y + circumradius * cos)
    };
    Ok(Wkb::polygon(Dimensions::Xy, (0..sides).chain([0]).map(corner)))
}

/// The centre of the largest circle inside polygons, or between any other geometry's parts, and a
/// point at which it touches them. `tolerance` is a thousandth of the extent by default.
pub fn inscribed(geometry: Geometry<'_>, tolerance: Option<f64>) -> Result<(Coord, Coord, f64)> {
    largest(geometry, None, tolerance, |tolerance| {
        if geometry.kind().is_area() {
            topology::apply(geometry, |area| area.maximum_inscribed_circle(tolerance))
        } else {
            raw::largest_empty_circle(geometry, None, tolerance)
        }
    })
}

/// As [`inscribed`], for the largest circle that avoids `obstacles` and has its centre in the polygons
/// of `boundary`, or else in the obstacles' convex hull.
pub fn largest_empty(
    obstacles: Geometry<'_>,
    boundary: Option<Geometry<'_>>,
    tolerance: Option<f64>,
) -> Result<(Coord, Coord, f64)> {
    if let Some(boundary) = boundary.filter(|boundary| !boundary.kind().is_area()) {
        return Err(boundary.is_not("polygons as the boundary"));
    }
    largest(obstacles, boundary, tolerance, |tolerance| {
        raw::largest_empty_circle(obstacles, boundary, tolerance)
    })
}

/// The circle whose radius `search` finds to within a tolerance that suits the extent.
fn largest(
    geometry: Geometry<'_>,
    boundary: Option<Geometry<'_>>,
    tolerance: Option<f64>,
    search: impl FnOnce(f64) -> Result<Wkb>,
) -> Result<(Coord, Coord, f64)> {
    let bounds = Bounded::new(boundary.unwrap_or(geometry)).bounds;
    let Some(first) = geometry.coords().first().copied() else {
        return Ok((Coord::EMPTY, Coord::EMPTY, 0.0));
    };
    let extent = (bounds.max[0] - bounds.min[0]).max(bounds.max[1] - bounds.min[1]);
    if limit::finite("the geometry's extent", extent)? == 0.0 {
        return Ok((first, first, 0.0));
    }
    // Between parallel edges the search takes time in inverse proportion to the tolerance.
    let tolerance =
        limit::not_negative("the tolerance", tolerance.unwrap_or(extent / 1e3))?.max(extent / 1e6);
    Ok(match search(tolerance)?.view()?.coords()[..] {
        [center, nearest] => {
            (center, nearest, measure::distance(center.position(), nearest.position()))
        }
        _ => (first, first, 0.0),
    })
}
