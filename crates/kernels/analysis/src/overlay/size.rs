//! The sizes by which overlaps are compared: in the plane, or on the ground for longitude and latitude.

use craton_geometry::geodesy::{self, EdgeModel, Ellipsoid};
use craton_geometry::{Coords, Geometry, Kind, Result, measure};

/// The area of a geometry's polygons. On an ellipsoid, their edges are straight in longitude and
/// latitude.
pub(super) fn area(geometry: Geometry<'_>, ellipsoid: Option<Ellipsoid>) -> Result<f64> {
    let Some(ellipsoid) = ellipsoid else { return Ok(measure::area(geometry)) };
    geodesy::check(geometry)?;
    let mut area = 0.0;
    geometry.for_each_part(&mut |part| {
        for (index, ring) in part.rings().into_iter().flatten().enumerate() {
            area += if index == 0 { 1.0 } else { -1.0 } * ring_area(ring, ellipsoid);
        }
    });
    Ok(area)
}

/// The length of a geometry's lines, with edges as for [`area`].
pub(super) fn length(geometry: Geometry<'_>, ellipsoid: Option<Ellipsoid>) -> Result<f64> {
    const TOLERANCE_METRES: f64 = 1.0;
    let Some(ellipsoid) = ellipsoid else { return Ok(measure::length(geometry)) };
    let traced = EdgeModel::Straight.densify(geometry, TOLERANCE_METRES)?;
    ellipsoid.length_of(traced.view()?, Kind::LineString, false)
}

/// By Green's theorem, the area is the integral along the ring of [`zone_area`] by longitude. Each edge is
/// integrated by two-point Gauss-Legendre quadrature, in steps that leave an error of about 1e-10.
///
/// Unlike an area between geodesics, this does not change when an overlay puts a vertex on an edge.
fn ring_area(ring: Coords<'_>, ellipsoid: Ellipsoid) -> f64 {
    const STEP_DEGREES: f64 = 1.0;
    let Some([_, first_latitude]) = ring.positions().next() else { return 0.0 };
    let base = zone_area(first_latitude, ellipsoid);
    let offset = 0.5 / 3.0_f64.sqrt();
    let mut area = 0.0;
    for (from, to) in ring.positions().zip(ring.positions().skip(1)) {
        let steps = ((to[1] - from[1]).abs() / STEP_DEGREES).ceil().max(1.0);
        let width = (to[0] - from[0]).to_radians() / steps;
        for step in 0..steps as u32 {
            for node in [0.5 - offset, 0.5 + offset] {
                let latitude = from[1] + (to[1] - from[1]) * (f64::from(step) + node) / steps;
                area += width / 2.0 * (zone_area(latitude, ellipsoid) - base);
            }
        }
    }
    area.abs()
}

/// The square metres between the equator and a latitude, for each radian of longitude.
fn zone_area(latitude: f64, ellipsoid: Ellipsoid) -> f64 {
    let [radius, flattening] = ellipsoid.parameters();
    let squared_eccentricity = flattening * (2.0 - flattening);
    let sine = latitude.to_radians().sin();
    let x = squared_eccentricity * sine * sine;
    let series = 1.0 + x * (2.0 / 3.0 + x * (3.0 / 5.0 + x * (4.0 / 7.0 + x * 5.0 / 9.0)));
    radius * radius * (1.0 - squared_eccentricity) * sine * series
}
