//! Rings of pixel corners as polygons of longitude and latitude that are valid on the sphere too.
//!
//! Edges are densified so finely that it matters little whether a reader joins them by straight
//! lines or by great circles. No row spans a quarter of the globe, crosses the antimeridian or
//! reaches a pole.

use craton_geometry::edit::{self, Winding};
use craton_geometry::geodesy::unit_vector;
use craton_geometry::overlay::{Operand, Overlay};
use craton_geometry::{
    Bounded, Coord, Dimensions, GeometryError, InvalidGeometry, Kind, Result, Wkb, WkbWriter, Xy,
};
use craton_raster::{Grid, Rings, Shaper};
use craton_types::Transformation;

use super::Raster;
use super::shaper::{RowLimit, write_polygons};

/// About a metre from the pole, where every longitude would be one point.
const MAX_LATITUDE: f64 = 89.99999;
const MAX_SPAN: f64 = 90.0;
/// An edge may stray from the true side of its pixels by this share of a pixel.
const TOLERANCE: f64 = 0.02;
const MAX_STEP: u32 = 1024;

#[derive(Clone)]
pub(crate) struct LonLatShaper {
    grid: Grid,
    to_lon_lat: Transformation,
    is_projected: bool,
    /// Edges have a vertex in each column and row that is a multiple of this.
    step: u32,
    limit: RowLimit,
}

/// `longitude` within half a turn of `reference`.
pub(crate) fn near(longitude: f64, reference: f64) -> f64 {
    longitude + 360.0 * ((reference - longitude) / 360.0).round()
}

impl LonLatShaper {
    pub fn new(raster: &Raster, limit: RowLimit) -> datafusion::common::Result<Self> {
        let no_crs = || {
            raster.stored.error("it has no CRS, so its longitudes and latitudes are unknown\nhelp: name it with the crs option")
        };
        let crs = raster.crs.as_ref().ok_or_else(no_crs)?;
        let mut shaper = Self {
            grid: raster.grid.clone(),
            to_lon_lat: Transformation::to_lon_lat(crs)?,
            is_projected: !crs.is_geographic(),
            step: MAX_STEP,
            limit,
        };
        let centres = raster.bounds_of([0.5; 2], raster.size.map(|size| f64::from(size) - 0.5));
        let pixel = raster.bounds_of([0.0; 2], [1.0; 2]);
        if !shaper.is_projected
            && (centres.min[1].abs().max(centres.max[1].abs()) > 90.0001
                || pixel.max[0] - pixel.min[0] >= MAX_SPAN)
        {
            return Err(raster
                .stored
                .error("its pixels lie beyond the poles, or are a quarter of the globe wide"));
        }
        while shaper.step > 1 && !shaper.is_step_short_enough(raster.size) {
            shaper.step /= 2;
        }
        Ok(shaper)
    }

    /// The longitudes and latitudes of some pixel coordinates.
    fn locate(&self, pixels: impl Iterator<Item = Xy>) -> datafusion::common::Result<Vec<Xy>> {
        let (mut x, mut y): (Vec<f64>, Vec<f64>) =
            pixels.map(|pixel| <(f64, f64)>::from(self.grid.to_world(pixel))).unzip();
        if !self.is_projected {
            y.iter_mut().for_each(|latitude| *latitude = latitude.clamp(-90.0, 90.0));
        }
        self.to_lon_lat.points(&mut x, &mut y)?;
        Ok(x.into_iter().zip(y).map(Xy::from).collect())
    }

    /// Tries edges of one step all over the raster. Those off the map have no pixels to bound.
    fn is_step_short_enough(&self, size: [u32; 2]) -> bool {
        const SAMPLES: u32 = 16;
        let pixels = (0..=SAMPLES).flat_map(|across| {
            (0..=SAMPLES).flat_map(move |down| [([across, down], 0), ([across, down], 1)])
        });
        pixels.into_iter().all(|(sample, along): ([u32; 2], usize)| {
            let length = f64::from(self.step.min(size[along]));
            let room =
                [0, 1].map(|axis| f64::from(size[axis]) - if axis == along { length } else { 1.0 });
            let at = |share: f64, aside: f64| {
                [0, 1].map(|axis| {
                    room[axis] * f64::from(sample[axis]) / f64::from(SAMPLES)
                        + if axis == along { share * length } else { aside }
                })
            };
            let Ok(&[from, to, middle, beside]) = self
                .locate([at(0.0, 0.0), at(1.0, 0.0), at(0.5, 0.0), at(0.5, 1.0)].into_iter())
                .as_deref()
            else {
                return true;
            };
            let to = [near(to[0], from[0]), to[1]];
            let [start, end, middle, beside, straight] =
                [from, to, middle, beside, [0, 1].map(|axis| from[axis].midpoint(to[axis]))]
                    .map(unit_vector);
            let sum: [f64; 3] = std::array::from_fn(|axis| start[axis] + end[axis]);
            let gap = |a: [f64; 3], b: [f64; 3]| {
                (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f64>().sqrt()
            };
            let round = sum.map(|part| part / gap(sum, [0.0; 3]));
            // Only straying to the side counts, and not sliding along the edge.
            let aside = |other: [f64; 3]| {
                (0..3)
                    .map(|axis| (other[axis] - middle[axis]) * (beside[axis] - middle[axis]))
                    .sum::<f64>()
                    .abs()
            };
            let pixel = gap(middle, beside).powi(2);
            (to[0] - from[0]).abs() < MAX_SPAN / 2.0
                && gap(start, end) < 0.5
                && (pixel < 1e-24 || aside(straight).max(aside(round)) <= TOLERANCE * pixel)
        })
    }

    /// Each corner of the ring, with the vertices on the way to the next.
    fn densified<'a>(&self, ring: &'a [[u32; 2]]) -> impl Iterator<Item = Xy> + use<'a> {
        let step = self.step;
        ring.iter().zip(ring.iter().cycle().skip(1)).flat_map(move |(from, to)| {
            let along = usize::from(from[0] == to[0]);
            let first = from[along].min(to[along]) / step + 1;
            let last = (from[along].max(to[along]) - 1) / step;
            let between = (first..=last).map(move |multiple| {
                step * if from[along] < to[along] { multiple } else { first + last - multiple }
            });
            let pixels = [from[along]].into_iter().chain(between);
            pixels.map(move |at| {
                [0, 1].map(|axis| f64::from(if axis == along { at } else { from[axis] }))
            })
        })
    }
}

/// Appends `polygon`, whose longitudes are continuous, as a row for each side of the antimeridian.
pub(crate) fn cut_at_antimeridian(
    polygon: Wkb,
    limit: RowLimit,
    wkb: &mut Vec<u8>,
    ends: &mut Vec<usize>,
) -> Result<bool> {
    let extent = Bounded::new(polygon.view()?).bounds;
    let turns = ((extent.min[0] + 180.0) / 360.0).floor();
    let line = 180.0 + 360.0 * turns;
    let mut sides = vec![(polygon, turns)];
    if extent.max[0] > line {
        let whole = sides.remove(0).0;
        let whole = Operand::new(whole.view()?, InvalidGeometry::default())?;
        for (west, turns) in [(line - 360.0, turns), (line, turns + 1.0)] {
            let corners = [[0.0, -90.0], [360.0, -90.0], [360.0, 90.0], [0.0, 90.0], [0.0, -90.0]];
            let side = Wkb::polygon(Dimensions::Xy, corners.map(|[x, y]| Coord::xy(west + x, y)));
            let cut = Overlay::Intersection.apply(
                &whole,
                &Operand::new(side.view()?, InvalidGeometry::default())?,
                None,
            )?;
            let parts = cut.view()?.parts().into_iter().filter(|part| part.kind() == Kind::Polygon);
            let mut parts: Vec<Wkb> = parts.map(Wkb::from).collect();
            sides.extend(
                if parts.len() > 1 {
                    Some(Wkb::collection(Kind::MultiPolygon, Dimensions::Xy, &parts))
                } else {
                    parts.pop()
                }
                .map(|side| (side, turns)),
            );
        }
    }
    for (side, turns) in sides {
        let moved = edit::map(side.view()?, |coord| Coord { x: coord.x - 360.0 * turns, ..coord });
        let Wkb(row) = Winding::Counterclockwise.apply(moved.view()?);
        if !limit.holds(&row)? {
            return Ok(false);
        }
        wkb.extend(row);
        ends.push(wkb.len());
    }
    Ok(true)
}

/// Keeps a vertex off the poles, and puts one that rounding left by the antimeridian on it.
fn vertex([longitude, latitude]: Xy) -> Coord {
    let line = near(180.0, longitude);
    Coord::xy(
        if (longitude - line).abs() < 1e-9 { line } else { longitude },
        latitude.clamp(-MAX_LATITUDE, MAX_LATITUDE),
    )
}

impl Shaper for LonLatShaper {
    fn max_corners(&self) -> usize {
        self.limit.max_vertices()
    }

    fn write(&mut self, rings: &Rings, wkb: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<bool> {
        let mut pixels = Vec::new();
        let mut starts = vec![0];
        for ring in 0..rings.ring_ends.len() {
            pixels.extend(self.densified(rings.ring(ring)));
            starts.push(pixels.len());
        }
        let mut positions = self
            .locate(pixels.into_iter())
            .map_err(|cause| GeometryError::new(cause.message().into_owned()))?;
        let reference = positions[0][0];
        positions.iter_mut().for_each(|position| position[0] = near(position[0], reference));
        let (west, east) = positions
            .iter()
            .fold((reference, reference), |(west, east), [x, _]| (west.min(*x), east.max(*x)));
        let is_at_pole = |position: &Xy| self.is_projected && position[1].abs() > MAX_LATITUDE;
        if east - west >= MAX_SPAN || positions.iter().any(is_at_pole) {
            if !matches!(rings.corners[..], [[x, y], _, far, _] if far == [x + 1, y + 1]) {
                return Ok(false);
            }
            let sides = (0..4)
                .map(|side| [positions[side], positions[(side + 1) % 4]])
                .filter(|ends| !ends.iter().any(is_at_pole));
            let sides = sides
                .map(|[from, to]| [from, [near(to[0], from[0]), to[1]]])
                .filter(|[from, to]| (1e-9..180.0 - 1e-9).contains(&(to[0] - from[0]).abs()));
            // Unless its sides go out and come back, the pixel reaches the pole, and is a wedge for each.
            if sides.clone().map(|[from, to]| to[0] - from[0]).sum::<f64>().abs() > 1e-6 {
                for [from, to] in sides {
                    let pole = 90_f64.copysign(from[1]);
                    let wedge = Wkb::polygon(
                        Dimensions::Xy,
                        [from, to, [to[0], pole], [from[0], pole], from].map(vertex),
                    );
                    if !cut_at_antimeridian(wedge, self.limit, wkb, ends)? {
                        return Ok(false);
                    }
                }
                return Ok(true);
            }
        }
        let mut polygon = Vec::new();
        write_polygons(rings, &mut polygon, |ring, out| {
            let ring = &positions[starts[ring]..starts[ring + 1]];
            WkbWriter::new(out, Dimensions::Xy)
                .path(ring.iter().chain(&ring[..1]).copied().map(vertex));
        });
        cut_at_antimeridian(Wkb(polygon), self.limit, wkb, ends)
    }
}
