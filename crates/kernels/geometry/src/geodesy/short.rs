//! The length of a short geodesic on a spheroid, and the area beneath it, without iteration.
//!
//! Nearly every edge of real data is short. These agree with Karney's general method to within that
//! method's own error, 15 nanometres and 0.1 square metres, and are about ten times as fast.

use super::{Ellipsoid, wrap_longitude};
use crate::Xy;

impl Ellipsoid {
    /// The length, if it is under about 30 km. It is that of the chord, lengthened as for an arc that
    /// bends as much as the surface does between its ends.
    #[inline]
    pub(super) fn short_distance(self, a: Xy, b: Xy) -> Option<f64> {
        const MAX_CHORD: f64 = 1.0 / 200.0;
        if !((a[1] - b[1]).abs() < 0.3 && a[1].abs().max(b[1].abs()) < 89.0) {
            return None;
        }
        let squared_eccentricity = self.squared_eccentricity();
        // In equatorial radii: how far each end is from the axis, and above the equator.
        let [(sin_a, cos_a, out_a, up_a), (sin_b, cos_b, out_b, up_b)] =
            [a[1], b[1]].map(|latitude| {
                let (sin, cos) = latitude.to_radians().sin_cos();
                let radius = 1.0 / (1.0 - squared_eccentricity * sin * sin).sqrt();
                (sin, cos, radius * cos, radius * (1.0 - squared_eccentricity) * sin)
            });
        let turn = 4.0 * (wrap_longitude(b[0] - a[0]).to_radians() / 2.0).sin().powi(2);
        let out = out_b - out_a;
        let up = up_b - up_a;
        let squared_chord = out * out + up * up + turn * (out_a * out_b);
        if squared_chord == 0.0 {
            return Some(0.0);
        }
        // The change in the surface's normal, times the chord.
        let bend = (cos_b - cos_a) * out
            + (sin_b - sin_a) * up
            + turn * (cos_a * out_b + cos_b * out_a) / 2.0;
        let squared_angle = bend * bend / squared_chord;
        let stretch = 1.0 + squared_angle * (1.0 / 24.0 + squared_angle * 3.0 / 640.0);
        (squared_chord < MAX_CHORD * MAX_CHORD)
            .then(|| self.equatorial_radius * squared_chord.sqrt() * stretch)
    }

    /// The area between the edge and the equator, positive going east in the north, if the edge spans
    /// under a tenth of a degree. It is the trapezium on an equal-area map, plus the bulge of the geodesic.
    #[inline]
    pub(super) fn short_area_to_equator(self, a: Xy, b: Xy) -> Option<f64> {
        let [east, north] = [wrap_longitude(b[0] - a[0]), b[1] - a[1]];
        if !(east.abs() < 0.1 && north.abs() < 0.1 && self.flattening < 0.004) {
            return None;
        }
        let [east, north] = [east, north].map(f64::to_radians);
        let squared_eccentricity = self.squared_eccentricity();
        let sines = [a[1], b[1]].map(|latitude| latitude.to_radians().sin());
        // The area from the equator to each latitude, for a radian of longitude.
        let [zone_a, zone_b] = sines.map(|sin| {
            let terms = [
                8.0 / 15.0,
                7.0 / 13.0,
                6.0 / 11.0,
                5.0 / 9.0,
                4.0 / 7.0,
                3.0 / 5.0,
                2.0 / 3.0,
                1.0,
            ];
            let square = squared_eccentricity * sin * sin;
            (1.0 - squared_eccentricity)
                * sin
                * terms.iter().fold(0.0, |sum, term| sum * square + term)
        });
        let sin = (sines[0] + sines[1]) / 2.0;
        let squared_radius = 1.0 / (1.0 - squared_eccentricity * sin * sin);
        let along_meridian = (squared_radius * (1.0 - squared_eccentricity) * north).powi(2);
        let along_parallel = (1.0 - sin * sin) * east * east;
        let bulge = sin * squared_radius * (3.0 * along_meridian + along_parallel) / 12.0;
        Some(self.equatorial_radius.powi(2) * east * ((zone_a + zone_b) / 2.0 + bulge))
    }
}

#[cfg(test)]
mod tests {
    use geographiclib_rs::{InverseGeodesic, capability};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_the_general_method() {
        let mut random = StdRng::seed_from_u64(1);
        let mut compared = [0; 2];
        let geodesic = Ellipsoid::WGS84.geodesic();
        for _ in 0..20_000 {
            let a = [random.random_range(-180.0..180.0), random.random_range(-89.5..89.5)];
            let extent = [1e-7, 1e-3, 0.1, 0.4][random.random_range(0..4)];
            let b = a.map(|start| start + random.random_range(-extent..extent));
            if let Some(found) = Ellipsoid::WGS84.short_distance(a, b) {
                let expected: f64 = geodesic.inverse(a[1], a[0], b[1], b[0]);
                assert!(
                    (found - expected).abs() < 1.5e-8,
                    "{a:?} {b:?}: {found} is not {expected}"
                );
                assert_eq!(Ellipsoid::WGS84.short_distance(b, a), Some(found));
                compared[0] += 1;
            }
            if let Some(found) = Ellipsoid::WGS84.short_area_to_equator(a, b) {
                let expected = geodesic._gen_inverse(a[1], a[0], b[1], b[0], capability::AREA).9;
                assert!((found - expected).abs() < 0.1, "{a:?} {b:?}: {found} is not {expected}");
                compared[1] += 1;
            }
        }
        assert!(compared.iter().all(|count| *count > 10_000), "{compared:?}");
    }
}
