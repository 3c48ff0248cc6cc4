//! Overlay of points that have neither Z nor M, which needs no topology.

use super::Overlay;
use crate::{Coord, Dimensions, Geometry, Kind, Wkb};

pub(super) fn are_points(geometry: Geometry<'_>) -> bool {
    matches!(geometry.kind(), Kind::Point | Kind::MultiPoint)
        && geometry.dimensions() == Dimensions::Xy
}

/// The result of `operation` on finite points.
pub(super) fn overlay(operation: Overlay, a: Geometry<'_>, b: Geometry<'_>) -> Wkb {
    let a = distinct(a);
    let b = distinct(b);
    let is_in = |points: &[Coord], point: &Coord| {
        points.binary_search_by(|other| compare(other, point)).is_ok()
    };
    let from_a = a.iter().filter(|point| match operation {
        Overlay::Intersection => is_in(&b, point),
        Overlay::Union => true,
        Overlay::Difference | Overlay::SymDifference => !is_in(&b, point),
    });
    let takes_from_b = matches!(operation, Overlay::Union | Overlay::SymDifference);
    let from_b = b.iter().filter(|point| takes_from_b && !is_in(&a, point));
    gather(&Vec::from_iter(from_a.chain(from_b).copied()))
}

/// Finite points without their repeats.
pub(super) fn union(points: Geometry<'_>) -> Wkb {
    gather(&distinct(points))
}

fn compare(a: &Coord, b: &Coord) -> std::cmp::Ordering {
    a.position().partial_cmp(&b.position()).unwrap_or(std::cmp::Ordering::Equal)
}

/// In GEOS's order: by x, and then by y.
fn distinct(points: Geometry<'_>) -> Vec<Coord> {
    let mut points = points.coords();
    points.sort_unstable_by(compare);
    points.dedup();
    points
}

fn gather(points: &[Coord]) -> Wkb {
    match points {
        [] => Wkb::empty(Kind::Point, Dimensions::Xy),
        [only] => Wkb::point(Dimensions::Xy, *only),
        _ => Wkb::multipoint(Dimensions::Xy, points),
    }
}
