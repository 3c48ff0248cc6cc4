//! The commonest projections of WGS 84, worked out directly.
//!
//! They need no database and run several times as fast as PROJ, with which they agree to a
//! micrometre. Each gives `None` outside the domain in which that holds, and PROJ answers there.

use std::f64::consts::PI;

use craton_geometry::Xy;

use super::Crs;

const RADIUS: f64 = 6_378_137.0;
const SQUARED_ECCENTRICITY: f64 = 0.0066943799901413165;

/// The metres of a UTM zone's grid for each radian of rectifying latitude.
const UTM_SCALE: f64 = 0.9996 * 6367449.145823415;
const UTM_EASTING: f64 = 500_000.0;
/// Krüger's series, to the sixth order in the third flattening of WGS 84.
const SPHERE_TO_GRID: [f64; 6] = [
    0.0008377318206244698,
    7.608527773572307e-07,
    1.1976455033294527e-09,
    2.4291706072013587e-12,
    5.711757677865804e-15,
    1.4911177312583895e-17,
];
const GRID_TO_SPHERE: [f64; 6] = [
    -0.0008377321640579488,
    -5.905870152220203e-08,
    -1.6734826652839968e-10,
    -2.1647980400627059e-13,
    -3.7879780461686053e-16,
    -7.2487488906941545e-19,
];
const CONFORMAL_TO_LATITUDE: [f64; 6] = [
    0.003356551469132832,
    6.5718731986284435e-06,
    1.7646404113085805e-08,
    5.3877537842559224e-11,
    1.764007472632213e-13,
    6.056073876794177e-16,
];

/// A CRS on the WGS 84 datum.
#[derive(Debug, Clone, Copy)]
pub(super) enum Projection {
    LonLat,
    WebMercator,
    Utm { meridian: f64, northing: f64 },
}

impl Projection {
    pub fn of(crs: &Crs) -> Option<Self> {
        match crs.as_str().strip_prefix("EPSG:")?.parse().ok()? {
            4326 => Some(Self::LonLat),
            3857 => Some(Self::WebMercator),
            code @ (32601..=32660 | 32701..=32760) => Some(Self::Utm {
                meridian: f64::from(code % 100 * 6 - 183),
                northing: if code > 32700 { 1e7 } else { 0.0 },
            }),
            _ => None,
        }
    }

    /// The position of a longitude and latitude.
    #[inline]
    pub fn project(self, [lon, lat]: Xy) -> Option<Xy> {
        if !(lon.abs() <= 180.0 && lat.abs() < 89.0) {
            return None;
        }
        match self {
            Self::LonLat => Some([lon, lat]),
            Self::WebMercator => {
                Some([RADIUS * lon.to_radians(), RADIUS * asinh(lat.to_radians().tan())])
            }
            Self::Utm { meridian, northing } => ((lon - meridian).abs() < 60.0).then(|| {
                let [north, east] = to_grid((lon - meridian).to_radians(), lat.to_radians());
                [UTM_EASTING + UTM_SCALE * east, northing + UTM_SCALE * north]
            }),
        }
    }

    /// The longitude and latitude of a position. The longitude may need wrapping.
    #[inline]
    pub fn unproject(self, [x, y]: Xy) -> Option<Xy> {
        match self {
            Self::LonLat => Some([x, y]),
            Self::WebMercator => (x.abs() <= PI * RADIUS)
                .then(|| [(x / RADIUS).to_degrees(), (y / RADIUS).sinh().atan().to_degrees()]),
            Self::Utm { meridian, northing } => {
                let grid = [(y - northing) / UTM_SCALE, (x - UTM_EASTING) / UTM_SCALE];
                (grid[0].abs() < 1.5 && grid[1].abs() < 0.5).then(|| {
                    let [lon, lat] = from_grid(grid);
                    [meridian + lon.to_degrees(), lat.to_degrees()]
                })
            }
        }
    }
}

/// As `f64::asinh`, without its slow guard against overflow.
#[inline]
fn asinh(x: f64) -> f64 {
    let root = (1.0 + x * x).sqrt();
    // The plain logarithm is faster, but loses digits near zero.
    let size = if x.abs() > 0.25 {
        (x.abs() + root).ln()
    } else {
        (x.abs() + x * x / (1.0 + root)).ln_1p()
    };
    size.copysign(x)
}

/// The transverse Mercator projection, as north and east in radians.
#[inline]
fn to_grid(lon: f64, lat: f64) -> [f64; 2] {
    let (sin_lon, cos_lon) = lon.sin_cos();
    let (sin_lat, cos_lat) = lat.sin_cos();
    // sinh(e atanh(e sin lat)), by series, since both arguments are small.
    let square = SQUARED_ECCENTRICITY * sin_lat * sin_lat;
    let terms = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter();
    let angle =
        SQUARED_ECCENTRICITY * sin_lat * terms.fold(0.0, |sum, odd| sum * square + 1.0 / odd);
    let sigma = angle * (1.0 + angle * angle * (1.0 / 6.0 + angle * angle / 120.0));
    // The direction of the point on the conformal sphere.
    let up = sin_lat * (1.0 + sigma * sigma).sqrt() - sigma;
    let ahead = cos_lat * cos_lon;
    let scale = 1.0 / (up * up + ahead * ahead).sqrt();
    let sinh_east = cos_lat * sin_lon * scale;
    let [north, east] = sine_series(&SPHERE_TO_GRID, (up * scale, ahead * scale), sinh_east);
    [(up / ahead).atan() + north, asinh(sinh_east) + east]
}

/// The inverse of [`to_grid`].
#[inline]
fn from_grid([north, east]: [f64; 2]) -> [f64; 2] {
    let change = sine_series(&GRID_TO_SPHERE, north.sin_cos(), east.sinh());
    let (up, ahead) = (north + change[0]).sin_cos();
    let aside = (east + change[1]).sinh();
    let level = (ahead * ahead + aside * aside).sqrt();
    let scale = 1.0 / (1.0 + aside * aside).sqrt();
    let [to_latitude, _] = sine_series(&CONFORMAL_TO_LATITUDE, (up * scale, level * scale), 0.0);
    [(aside / ahead).atan(), (up / level).atan() + to_latitude]
}

/// The sum of each `k`th coefficient times sin(2kz), by Clenshaw's recurrence. The complex z is given
/// by the sine and cosine of its real part and the hyperbolic sine of its imaginary part.
#[inline]
fn sine_series(coefficients: &[f64; 6], (sin, cos): (f64, f64), sinh: f64) -> [f64; 2] {
    let times = |a: [f64; 2], b: [f64; 2]| [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]];
    let sin2 = 2.0 * sin * cos;
    let cos2 = cos * cos - sin * sin;
    let sinh2 = 2.0 * sinh * (1.0 + sinh * sinh).sqrt();
    let cosh2 = 1.0 + 2.0 * sinh * sinh;
    let step = [2.0 * cos2 * cosh2, -2.0 * sin2 * sinh2];
    let (sum, _) =
        coefficients.iter().rfold(([0.0; 2], [0.0; 2]), |(last, before), coefficient| {
            let [real, imaginary] = times(step, last);
            ([real - before[0] + coefficient, imaginary - before[1]], last)
        });
    times(sum, [sin2 * cosh2, cos2 * sinh2])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crs::proj;

    #[test]
    fn agrees_with_proj() {
        for srid in [3857, 32601, 32633, 32660, 32718] {
            let crs = Crs::from_srid(srid).unwrap();
            let projection = Projection::of(&crs).unwrap();
            let mut operation = proj::operation(&Crs::lon_lat(), &crs).unwrap();
            let mut compared = 0;
            for step in 0..5000 {
                let spread = |ratio: f64| (f64::from(step) * ratio).fract() * 2.0 - 1.0;
                let position = [180.0 * spread(0.754_877_666), 90.0 * spread(0.569_840_291)];
                let Some([x, y]) = projection.project(position) else { continue };
                let mut expected_x = [position[0]];
                let mut expected_y = [position[1]];
                operation.apply(&mut expected_x, &mut expected_y, &mut []);
                assert!((x - expected_x[0]).hypot(y - expected_y[0]) < 1e-6, "{crs} {position:?}");
                let Some([lon, lat]) = projection.unproject([x, y]) else { continue };
                assert!((lon - position[0]).hypot(lat - position[1]) < 1e-11, "{crs} {position:?}");
                compared += 1;
            }
            assert!(compared > 400, "{crs}");
        }
    }
}
