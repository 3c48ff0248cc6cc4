//! The centre of mass on the sphere.

use super::Ellipsoid;
use super::arc::{self, Arc, Vector, add_scaled, unit_vector};
use super::arc_index::{check_edges, for_each_arc, for_each_arc_of};
use super::ring::encloses_left;
use crate::{Geometry, GeometryError, Result, Xy};

/// The point of the sphere above the centre of mass of the polygons. Where there is no area it is
/// that of the lines and rings, and where there is no length, that of the points.
///
/// It is `None` for an empty geometry, and an error for one that balances at the sphere's centre.
pub fn centroid(geometry: Geometry<'_>) -> Result<Option<Xy>> {
    /// A moment below this share of what was summed is only rounding.
    const NOISE: f64 = 1e-13;
    check_edges(geometry)?;
    if geometry.is_empty() || geometry.as_point().is_some() {
        return Ok(geometry.as_point().map(|point| point.position()));
    }
    let mut length = 0.0;
    let mut of_lines = [0.0; 3];
    for_each_arc(geometry, |edge| {
        length += edge.angle();
        of_lines = add_scaled(of_lines, arc::chord(edge.0, edge.1), edge.at(0.5));
    });
    let area = Ellipsoid::SPHERE.area(geometry)? / Ellipsoid::SPHERE.equatorial_radius.powi(2);
    let (moment, summed) = if area > 10.0 * NOISE * length {
        (moment_of_polygons(geometry), length)
    } else if length > 0.0 {
        (of_lines, length)
    } else {
        let points = geometry.coords().into_iter().map(|point| unit_vector(point.position()));
        let sum = points.fold([0.0; 3], |sum, point| add_scaled(sum, 1.0, point));
        (sum, geometry.coord_count() as f64)
    };
    if arc::norm(moment) <= NOISE * summed {
        return Err(GeometryError::new(
            "the geometry is balanced round the globe, and has no centre",
        ));
    }
    Ok(Some(arc::position(moment)))
}

/// The integral of position over an area is half the sum of its edges' normals times their angles.
fn moment_of_polygons(geometry: Geometry<'_>) -> Vector {
    let mut moment = [0.0; 3];
    geometry.for_each_part(&mut |part| {
        for (index, ring) in part.rings().into_iter().flatten().enumerate() {
            let half = if encloses_left(ring) == (index == 0) { 0.5 } else { -0.5 };
            for_each_arc_of(ring, |edge: Arc| {
                moment = add_scaled(moment, half * edge.angle(), edge.normal().unwrap_or_default());
            });
        }
    });
    moment
}
