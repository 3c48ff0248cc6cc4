//! The scale of a CRS round one geometry, by which a distance on the ground is used in its plane.
//!
//! Over a small area any map is a linear distortion of the ground, which Tissot's indicatrix shows.
//! Undoing that distortion keeps straight
//! edges straight, so a planar algorithm can then work in metres.

use std::collections::HashMap;

use craton_geometry::{Bounds, Coord, Geometry, GeometryError, Result, Wkb, Xy, edit, geodesy};

use super::GeodeticContext;

/// A scale counts as true, or as even, if it is right to within this share.
const TOLERANCE: f64 = 0.01;

/// The linear map from steps in a CRS to metres: the upper triangular matrix `[[x, shear], [0, y]]`.
#[derive(Debug, Clone, Copy)]
struct Distortion {
    x: f64,
    shear: f64,
    y: f64,
}

impl Distortion {
    fn even(factor: f64) -> Self {
        Self { x: factor, shear: 0.0, y: factor }
    }

    /// Measures the distortion from a small triangle at `position`.
    fn at([x, y]: Xy, geodetic: &GeodeticContext<'_>) -> Result<Self> {
        // No map is this wide in any unit, and a step would be lost in rounding.
        const FAR: f64 = 1e11;
        if !(x.abs() < FAR && y.abs() < FAR) {
            return Err(off_the_map(geodetic));
        }
        // In degrees the step goes towards the equator, so that it stays on the globe.
        let step = if geodetic.is_projected { 10.0 } else { 1e-4_f64.copysign(-y) };
        let mut corners = [[x, y], [x + step, y], [x, y + step]];
        geodetic.unproject(&mut corners)?;
        let [along_x, along_y, across] = [[0, 1], [0, 2], [1, 2]]
            .map(|[from, to]| geodetic.ellipsoid.distance(corners[from], corners[to]) / step.abs());
        let product = (along_x.powi(2) + along_y.powi(2) - across.powi(2)) / 2.0;
        let shear = if geodetic.is_projected && along_x > 0.0 { product / along_x } else { 0.0 };
        Ok(Self { x: along_x, shear, y: (along_y.powi(2) - shear.powi(2)).max(0.0).sqrt() })
    }

    fn apply(self, [dx, dy]: Xy) -> Xy {
        [self.x * dx + self.shear * dy, self.y * dy]
    }

    fn undo(self, [u, v]: Xy) -> Xy {
        [(u - self.shear * v / self.y) / self.x, v / self.y]
    }

    /// The steps in x and in y that a circle of this radius spans.
    fn span(self, metres: f64) -> Xy {
        [metres * self.shear.hypot(self.y) / (self.x * self.y), metres / self.y]
    }

    /// The least and the greatest ratio of a length under this distortion to that under `base`.
    fn ratios(self, base: Self) -> [f64; 2] {
        let x = self.x / base.x;
        let y = self.y / base.y;
        let shear = (self.shear - x * base.shear) / base.y;
        let sum = (x + y).hypot(shear);
        let difference = (x - y).hypot(shear);
        [(sum - difference) / 2.0, (sum + difference) / 2.0]
    }
}

/// The distortion at the middle of a box, and how much it differs elsewhere in the box.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scale {
    middle: Xy,
    distortion: Distortion,
    /// The least and the greatest number of metres on the ground to one metre of `distortion`.
    ratios: [f64; 2],
}

impl Scale {
    /// The scale over `bounds`, which must not be empty, and for `margin` metres round them.
    pub fn over(bounds: Bounds, margin: f64, geodetic: &GeodeticContext<'_>) -> Result<Self> {
        // Within this many metres, no usable projection changes its scale by a thousandth.
        const SMALL: f64 = 1000.0;
        let middle = [0, 1].map(|axis| bounds.min[axis].midpoint(bounds.max[axis]));
        if !geodetic.is_projected {
            geodesy::check_position(bounds.min).and(geodesy::check_position(bounds.max))?;
        }
        let distortion = Distortion::at(middle, geodetic)?;
        if !(distortion.x > 0.0 && distortion.y > 0.0) {
            return Err(uneven(geodetic));
        }
        let span = distortion.span(margin);
        let half = [0, 1].map(|axis| bounds.max[axis] - middle[axis] + span[axis]);
        let is_small = 2.0 * (distortion.x * half[0]).hypot(distortion.y * half[1]) < SMALL;
        let mut ratios = [1.0_f64; 2];
        if is_small && (geodetic.is_projected || middle[1].abs() < 80.0) {
            return Ok(Self { middle, distortion, ratios });
        }
        let [columns, rows] =
            [0, 1].map(|axis| [-1.0, 0.0, 1.0].map(|sign| middle[axis] + sign * half[axis]));
        let (columns, rows) = if geodetic.is_projected {
            (&columns[..], rows)
        } else {
            // Degrees change with the latitude alone, and are longest nearest to the equator.
            let rows = [rows[0], 0_f64.max(rows[0]).min(rows[2]), rows[2]];
            (&columns[1..2], rows.map(|latitude| latitude.clamp(-90.0, 90.0)))
        };
        for position in columns.iter().flat_map(|x| rows.map(|y| [*x, y])) {
            let [least, most] = Distortion::at(position, geodetic)?.ratios(distortion);
            ratios = [ratios[0].min(least), ratios[1].max(most)];
        }
        Ok(Self { middle, distortion, ratios })
    }

    /// The same scale, unless it changes too much across its box to stand for all of it.
    pub fn if_even(self, geodetic: &GeodeticContext<'_>) -> Result<Self> {
        if is_near_one(self.ratios) { Ok(self) } else { Err(uneven(geodetic)) }
    }

    /// The greatest scale over `bounds`, so that no length is longer on the ground than it says.
    pub fn greatest_over(bounds: Bounds, geodetic: &GeodeticContext<'_>) -> Result<Self> {
        let scale = Self::over(bounds, 0.0, geodetic)?;
        let Distortion { x, shear, y } = scale.distortion;
        let [least, mut most] = scale.ratios;
        if geodetic.is_projected && !is_near_one(scale.ratios) {
            most = most.max(scale.peak_ratio(bounds, geodetic));
        }
        let distortion = Distortion { x: x * most, shear: shear * most, y: y * most };
        Ok(Self { distortion, ratios: [least / most, 1.0], ..scale })
    }

    /// The greatest ratio within the box, by a pattern search. It may lie between the positions that
    /// [`Self::over`] samples, as Mercator's does at the equator.
    fn peak_ratio(self, Bounds { min, max }: Bounds, geodetic: &GeodeticContext<'_>) -> f64 {
        const ROUNDS: usize = 7;
        let mut peak = self.middle;
        let mut most = 1.0_f64;
        let mut step: Xy = [max[0] - peak[0], max[1] - peak[1]];
        for _ in 0..ROUNDS {
            let [columns, rows] = [0_usize, 1].map(|axis| {
                let around = [peak[axis] - step[axis], peak[axis], peak[axis] + step[axis]];
                around.map(|ordinate| ordinate.clamp(min[axis], max[axis]))
            });
            for position in columns.into_iter().flat_map(|x| rows.map(|y| [x, y])) {
                // A position in a gap of an interrupted projection has no scale.
                let Ok(distortion) = Distortion::at(position, geodetic) else { continue };
                let [_, ratio] = distortion.ratios(self.distortion);
                if ratio > most {
                    peak = position;
                    most = ratio;
                }
            }
            step = step.map(|length| length / 2.0);
        }
        most
    }

    /// The metres between two positions.
    pub fn metres(self, from: Xy, to: Xy) -> f64 {
        let [u, v] = self.distortion.apply([to[0] - from[0], to[1] - from[1]]);
        u.hypot(v)
    }

    /// The result of `work` on `shapes` and a distance of `metres`, in a plane where the two agree.
    /// Each vertex that it keeps comes back exactly as it was.
    pub fn apply<const N: usize>(
        self,
        shapes: [Geometry<'_>; N],
        metres: f64,
        work: impl FnOnce([Geometry<'_>; N], f64) -> Result<Wkb>,
    ) -> Result<Wkb> {
        let [least, most] = self.distortion.ratios(Distortion::even(1.0));
        if most - least <= 1e-4 * most {
            // The CRS is conformal here, so only the distance needs to change.
            return work(shapes, metres / most);
        }
        let [x0, y0] = self.middle;
        let to_metres = |coord: Coord| self.distortion.apply([coord.x - x0, coord.y - y0]);
        let mut originals = HashMap::with_capacity(shapes.iter().map(|it| it.coord_count()).sum());
        let undistorted = shapes.map(|shape| {
            shape.for_each_sequence(|path| {
                originals
                    .extend(path.iter().map(|at| (to_metres(at).map(f64::to_bits), at.position())));
            });
            edit::map(shape, |coord| moved_to(coord, to_metres(coord)))
        });
        let mut views: [Geometry<'_>; N] = shapes;
        for (view, wkb) in views.iter_mut().zip(&undistorted) {
            *view = wkb.view()?;
        }
        let result = work(views, metres)?;
        Ok(edit::map(result.view()?, |coord| {
            let [dx, dy] = self.distortion.undo(coord.position());
            let original = originals.get(&coord.position().map(f64::to_bits));
            moved_to(coord, original.copied().unwrap_or([x0 + dx, y0 + dy]))
        }))
    }
}

fn moved_to(coord: Coord, [x, y]: Xy) -> Coord {
    Coord { x, y, ..coord }
}

fn is_near_one(ratios: [f64; 2]) -> bool {
    ratios.iter().all(|ratio| (ratio - 1.0).abs() <= TOLERANCE)
}

fn off_the_map(geodetic: &GeodeticContext<'_>) -> GeometryError {
    GeometryError::new(format!(
        "the geometry or the distance runs off the edge of {}\n\
         help: use ST_Transform(geometry, 4326) first, or ST_SetSRID if its CRS is wrong",
        geodetic.crs()
    ))
}

fn uneven(geodetic: &GeodeticContext<'_>) -> GeometryError {
    GeometryError::new(format!(
        "the scale of {} changes by over 1% across the geometry and the distance, so a unit has no one length there\n\
         help: use ST_Transform to a CRS made for the area, such as its UTM zone, or cut the geometry into pieces",
        geodetic.crs()
    ))
}

impl GeodeticContext<'_> {
    /// `metres` in the unit of a projected CRS, if its scale is true over `bounds`.
    pub fn in_units(&self, metres: f64, bounds: Bounds) -> Result<f64> {
        let crs = self.crs();
        if !self.is_projected {
            return Err(GeometryError::new(format!(
                "{crs} is in degrees, which have no one length on the ground\n\
                 help: use ST_Transform to a CRS made for the area, such as its UTM zone, or give a number of degrees"
            )));
        }
        let units = metres / self.unit;
        if bounds.is_empty() {
            return Ok(units);
        }
        let Scale { distortion, ratios, .. } = Scale::over(bounds, 0.0, self)?;
        let own = distortion.ratios(Distortion::even(self.unit));
        if is_near_one([own[0] * ratios[0], own[1] * ratios[1]]) {
            return Ok(units);
        }
        Err(GeometryError::new(format!(
            "the scale of {crs} is off by over 1% here, so its units are not lengths on the ground\n\
             help: use ST_Transform to a CRS made for the area, such as its UTM zone, or write {units} for the map's own units"
        )))
    }

    /// As [`Self::expand`] in a projection. The margin over which the scale is sampled grows until it holds the expanded box.
    fn expand_on_map(&self, bounds @ Bounds { min, max }: Bounds, metres: f64) -> Result<Bounds> {
        const ROUNDS: usize = 12;
        let mut sampled_margin = metres;
        for _ in 0..ROUNDS {
            let Scale { distortion, ratios, .. } = Scale::over(bounds, sampled_margin, self)?;
            let needed = metres / ratios[0];
            if needed <= sampled_margin {
                let [dx, dy] = distortion.span(needed);
                let min = [min[0] - dx, min[1] - dy];
                let max = [max[0] + dx, max[1] + dy];
                return Ok(Bounds { min, max });
            }
            sampled_margin = needed * (1.0 + TOLERANCE);
        }
        Err(off_the_map(self))
    }

    /// A box that holds all that is within `metres` of `bounds`. Its longitudes may run past ±180.
    pub fn expand(&self, bounds @ Bounds { min, max }: Bounds, metres: f64) -> Result<Bounds> {
        if self.is_projected {
            return self.expand_on_map(bounds, metres);
        }
        geodesy::check_position(min).and(geodesy::check_position(max))?;
        let towards = |pole: f64, latitude: f64| {
            if self.ellipsoid.distance([0.0, latitude], [0.0, pole]) <= metres {
                return pole;
            }
            self.ellipsoid.project([0.0, latitude], metres.copysign(pole), 0.0)[1]
        };
        let south = towards(-90.0, min[1]);
        let north = towards(90.0, max[1]);
        if south == -90.0 || north == 90.0 {
            return Ok(Bounds {
                min: [min[0].min(-180.0), south],
                max: [max[0].max(180.0), north],
            });
        }
        // On the auxiliary sphere, no path of this length spans a greater angle.
        let [radius, flattening] = self.ellipsoid.parameters();
        let latitude = min[1].abs().max(max[1].abs()).to_radians();
        let parallel = ((1.0 - flattening) * latitude.tan()).atan().cos();
        let angle = (metres / (radius * (1.0 - flattening))).min(std::f64::consts::FRAC_PI_2);
        let dx = (angle.sin() / parallel).min(1.0).asin().to_degrees();
        Ok(Bounds { min: [min[0] - dx, south], max: [max[0] + dx, north] })
    }
}
