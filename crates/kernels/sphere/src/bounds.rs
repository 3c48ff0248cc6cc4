//! Boxes in longitude and latitude that cover arcs.
//!
//! A box covers the [canonical](crate::canonical) position of every point of a shape. So one that reaches the antimeridian
//! from the west, or a pole, has all longitudes, and two shapes can meet only if their boxes do, as in the plane.

use craton_geometry::Bounds;

use crate::position::{canonical_longitude, in_steps};

const WORLD: Bounds = Bounds { min: [-180.0, -90.0], max: [180.0, 90.0] };

/// A box that covers any geography whose vertices are in `vertices`.
#[inline]
pub fn bounds_of_vertices(vertices: &Bounds) -> Bounds {
    let Bounds { min, max } = *vertices;
    let width = max[0] - min[0];
    if vertices.is_empty() {
        return Bounds::EMPTY;
    } else if width >= 180.0 || width.is_nan() {
        return WORLD;
    }
    let corners = [min, max].map(|[x, y]| [canonical_longitude(x), in_steps(y)]);
    let covering = with_bulge(Bounds { min: corners[0], max: corners[1] }, width);
    if corners[0][0] > corners[1][0] || min[1] <= -90.0 || max[1] >= 90.0 {
        all_longitudes(covering)
    } else {
        covering
    }
}

pub(crate) fn all_longitudes(Bounds { min, max }: Bounds) -> Bounds {
    Bounds { min: [-180.0, min[1]], max: [180.0, max[1]] }
}

/// The box of some vertices, widened towards the poles as far as an arc across `width` degrees of longitude can bulge.
#[inline]
pub(crate) fn with_bulge(Bounds { min, max }: Bounds, width: f64) -> Bounds {
    // At most, the tangent of the latitude grows by the secant of half the width.
    let poleward = |latitude: f64| {
        if latitude <= 0.0 {
            latitude
        } else if width <= 45.0 {
            (latitude + width * width / 850.0).next_up().min(90.0)
        } else {
            let secant = 1.0 / ((width + 1e-9).min(180.0) / 2.0).to_radians().cos();
            ((latitude.min(90.0).to_radians().tan() * secant).atan().to_degrees() + 1e-9).min(90.0)
        }
    };
    Bounds { min: [min[0], -poleward(-min[1])], max: [max[0], poleward(max[1])] }
}
