//! What a ring on the globe encloses.
//!
//! The ring is followed on a map on which each pole is a line. If it comes back to the longitude at
//! which it began, it encloses what it does on that map. Otherwise it has gone round a pole.

use super::arc::{Arc, add_scaled, dot, unit_vector};
use super::wrap_longitude;
use crate::{Coords, Geometry, Xy};

/// The ends of each edge.
pub fn edges(coords: Coords<'_>) -> impl Iterator<Item = (Xy, Xy)> {
    coords.positions().zip(coords.positions().skip(1))
}

/// Whether a position is at either pole.
#[inline]
pub fn is_pole(position: Xy) -> bool {
    position[1].abs() == 90.0
}

/// The degrees of longitude that an edge moves east. Only along a pole can that exceed 180.
pub fn eastward(from: Xy, to: Xy) -> f64 {
    let degrees = to[0] - from[0];
    let is_along_pole = is_pole(from) && from[1] == to[1] && degrees.abs() <= 360.0;
    if is_along_pole || degrees.abs() <= 180.0 {
        return degrees;
    }
    // Measuring each end from the antimeridian keeps the digits of a short edge across it.
    let half_turn = 180.0_f64.copysign(degrees);
    wrap_longitude((to[0] - half_turn) - (from[0] + half_turn))
}

/// Whether the ring has one pole on each side.
pub(super) fn circles_pole(ring: Coords<'_>) -> bool {
    edges(ring).map(|(from, to)| eastward(from, to)).sum::<f64>().abs() > 180.0
}

/// The latitude of the pole at which an edge makes all of its change of longitude, if it does.
pub fn turning_pole(from: Xy, to: Xy) -> Option<f64> {
    match [from, to].into_iter().find(|end| is_pole(*end)) {
        Some(pole) => Some(pole[1]),
        None => (eastward(from, to).abs() == 180.0).then(|| 90.0_f64.copysign(from[1] + to[1])),
    }
}

/// The area between an edge and the equator on the unit sphere: positive going east in the north.
pub(super) fn area_to_equator(from: Xy, to: Xy) -> f64 {
    let radians = eastward(from, to).to_radians();
    if let Some(pole) = turning_pole(from, to) {
        return radians * pole.signum();
    }
    let [a, b] = [from[1], to[1]].map(|lat| (lat.to_radians() / 2.0).tan());
    2.0 * ((radians / 2.0).tan() * (a + b)).atan2(1.0 + a * b)
}

/// The latitude of the pole that the ring goes round and encloses, if it does.
pub fn enclosed_pole(ring: Coords<'_>) -> Option<f64> {
    circles_pole(ring).then(|| {
        let sum = |of: fn(Xy, Xy) -> f64| edges(ring).map(|(from, to)| of(from, to)).sum::<f64>();
        90.0_f64.copysign(sum(area_to_equator) * sum(eastward))
    })
}

/// Whether what the ring encloses is on its left.
pub(super) fn encloses_left(ring: Coords<'_>) -> bool {
    let area: f64 = edges(ring).map(|(from, to)| area_to_equator(from, to)).sum();
    (area > 0.0) == circles_pole(ring)
}

/// Whether a polygon holds `point`. On the boundary, the answer may be either.
pub(super) fn polygon_holds(polygon: Geometry<'_>, point: Xy) -> bool {
    let Some(mut rings) = polygon.rings() else { return false };
    rings.next().is_some_and(|shell| encloses(shell, point))
        && !rings.any(|hole| encloses(hole, point))
}

/// Counts the edges that cross the meridian of `point` to the north of it.
fn encloses(ring: Coords<'_>, point: Xy) -> bool {
    let vector = unit_vector(point);
    // Each vertex is put on one side of the meridian, the same for both of its edges.
    let east_of_point = |position: Xy| wrap_longitude(position[0] - point[0]);
    let lap = |degrees: f64, laps: f64| laps - f64::from(degrees <= 0.0);
    let passes_north = |&(from, to): &(Xy, Xy)| {
        let start = east_of_point(from);
        let end = east_of_point(to);
        let moved = eastward(from, to);
        if lap(start, 0.0) == lap(end, ((start + moved - end) / 360.0).round()) {
            return false;
        }
        turning_pole(from, to).map(|pole| pole > 0.0).unwrap_or_else(|| {
            let arc = Arc(unit_vector(from), unit_vector(to));
            let left = arc.normal().map(|normal| dot(add_scaled(vector, -1.0, arc.0), normal));
            left.map_or(from[1] > point[1], |left| (left < 0.0) == (moved > 0.0))
        })
    };
    (edges(ring).filter(passes_north).count() % 2 == 1) != (enclosed_pole(ring) == Some(90.0))
}
