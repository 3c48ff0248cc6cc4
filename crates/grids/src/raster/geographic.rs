//! Rings of pixel corners as polygons, for a raster whose own CRS is longitude and latitude.
//!
//! Longitudes are brought within -180 to 180, and latitudes end at the poles. A long edge gets a
//! vertex at least every degree, so that it keeps to its parallel when it is read as geography.

use std::sync::Arc;

use craton_geometry::{Bounds, Dimensions, Result, Wkb, WkbWriter, Xy};
use craton_raster::{ColumnShift, Grid, Rings, Roll, Shaper};
use craton_types::Crs;

use super::Raster;
use super::lon_lat::cut_at_antimeridian;
use super::shaper::{RowLimit, write_polygons};

/// A side of a pixel is taken to be on the antimeridian or at a pole if it is within this share of
/// a pixel of it, and within this many degrees. Grids are often written with few digits.
const SNAP_PIXELS: f64 = 0.01;
const SNAP_DEGREES: f64 = 0.001;
/// A raster that reaches further east or west than this does not have longitudes, whatever it says.
const MAX_LONGITUDE: f64 = 720.0;

#[derive(Clone)]
pub(crate) struct GeographicShaper {
    grid: Grid,
    /// The order of the columns in the rings, unless it is the raster's own.
    pub roll: Option<Arc<Roll>>,
    /// For each range of columns in the roll, what is added to its longitudes.
    shifts: Vec<f64>,
    snap: f64,
    limit: RowLimit,
}

impl GeographicShaper {
    /// `None` if the raster has no longitudes, or is so small and so placed that nothing would change.
    pub fn new(raster: &Raster, limit: RowLimit) -> Option<Self> {
        if !raster.crs.as_ref().is_some_and(Crs::is_geographic) {
            return None;
        }
        let size = raster.size.map(f64::from);
        let extent = raster.bounds_of([0.0; 2], size);
        let centres = raster.bounds_of([0.5; 2], size.map(|side| side - 0.5));
        let [width, height] = [0, 1].map(|axis| extent.max[axis] - extent.min[axis]);
        let snap = (SNAP_PIXELS * (width / size[0]).min(height / size[1])).min(SNAP_DEGREES);
        let within = |x: f64, y: f64| Bounds { min: [-x, -y], max: [x, y] };
        let is_plain = width.max(height) <= 1.0 && within(180.0, 90.0).covers(&extent);
        if is_plain || !within(MAX_LONGITUDE, 90.0 + snap).covers(&centres) {
            return None;
        }
        let mut shaper =
            Self { grid: raster.grid.clone(), roll: None, shifts: Vec::new(), snap, limit };
        let is_beyond = extent.min[0] < -180.0 - snap || extent.max[0] > 180.0 + snap;
        if is_beyond && width <= 2.0 * MAX_LONGITUDE && !raster.grid.is_rotated() {
            shaper.roll_columns(raster.size[0], [extent.min[0], extent.max[0]]);
        }
        Some(shaper)
    }

    /// Cuts the columns at each antimeridian, and reverses the order of the stretches between.
    fn roll_columns(&mut self, columns: u32, [west, east]: [f64; 2]) {
        let turn_of = |longitude: f64| ((longitude + 180.0) / 360.0).floor() as i32;
        let mut parts = Vec::new();
        for turn in turn_of(west + self.snap)..=turn_of(east - self.snap) {
            let middle = 360.0 * f64::from(turn);
            let ends = [middle - 180.0 + self.snap, middle + 180.0 - self.snap];
            let [a, b] = ends.map(|longitude| self.grid.to_pixel([longitude, 0.0])[0]);
            let own = a.min(b).floor() as u32..(a.max(b).ceil() as u32).min(columns);
            if !own.is_empty() {
                parts.push((own, -middle));
            }
        }
        parts.sort_by_key(|(own, _)| std::cmp::Reverse((own.start, own.end)));
        // The last column of a global raster borders on the first. Otherwise a blank one parts them.
        let gap = u32::from((east - west - 360.0).abs() > self.snap);
        let mut stretches: Vec<ColumnShift> = Vec::new();
        for (columns, shift) in parts {
            let first = stretches.last().map_or(0, |last| last.end() + gap);
            stretches.push(ColumnShift { columns, first });
            self.shifts.push(shift);
        }
        let overlaps = east - west > 360.0 + self.snap;
        self.roll = Some(Arc::new(Roll { stretches, overlaps }));
    }

    #[inline]
    fn position(&self, [mut column, row]: [u32; 2]) -> Xy {
        let mut shift = 0.0;
        if let Some(roll) = &self.roll {
            let own = roll.stretches.iter().rposition(|it| it.first <= column).unwrap_or(0);
            column = column - roll.stretches[own].first + roll.stretches[own].columns.start;
            shift = self.shifts[own];
        }
        let [x, y] = self.grid.to_world([column, row].map(f64::from));
        if self.grid.is_rotated() {
            return [x, y];
        }
        let snapped =
            |at: f64, end: f64| if at.abs() > end - self.snap { end.copysign(at) } else { at };
        [snapped(x + shift, 180.0), snapped(y, 90.0)]
    }

    /// Appends the ring whose first corner is `first`, and whose others are `rest`.
    #[inline]
    fn write_ring(&self, first: [u32; 2], rest: impl Iterator<Item = [u32; 2]>, wkb: &mut Vec<u8>) {
        let count_at = WkbWriter::new(wkb, Dimensions::Xy).reserve_count();
        let start = wkb.len();
        let mut add =
            |position: Xy| wkb.extend_from_slice(position.map(f64::to_le_bytes).as_flattened());
        let first = self.position(first);
        let mut from = first;
        add(from);
        for to in rest.map(|corner| self.position(corner)).chain([first]) {
            if (to[0] - from[0]).abs() + (to[1] - from[1]).abs() > 1.0 {
                between(from, to).into_iter().for_each(&mut add);
            }
            add(to);
            from = to;
        }
        let count = (wkb.len() - start) / Dimensions::Xy.stride();
        WkbWriter::new(wkb, Dimensions::Xy).set_count(count_at, count);
    }
}

/// The vertices that an edge gains. On a parallel or a meridian they are at whole degrees, so that
/// the polygons on its two sides have the same ones.
#[cold]
fn between(from: Xy, to: Xy) -> Vec<Xy> {
    let Some(across) = (0..2).find(|axis| from[*axis] == to[*axis]) else {
        let pieces = (to[0] - from[0]).hypot(to[1] - from[1]).ceil();
        let at = |piece: u32| {
            [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * f64::from(piece) / pieces)
        };
        return (1..pieces as u32).map(at).collect();
    };
    let [start, end] = [from, to].map(|position| position[1 - across]);
    let degrees = start.min(end).floor() as i32 + 1..start.max(end).ceil() as i32;
    let at =
        |degree: i32| [0, 1].map(|axis| if axis == across { from[axis] } else { degree.into() });
    if start < end { degrees.map(at).collect() } else { degrees.rev().map(at).collect() }
}

impl Shaper for GeographicShaper {
    fn max_corners(&self) -> usize {
        self.limit.max_vertices()
    }

    #[inline]
    fn write(&mut self, rings: &Rings, wkb: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<bool> {
        let start = wkb.len();
        let is_mirrored = self.grid.is_mirrored();
        write_polygons(rings, wkb, |number, wkb| {
            let ring = rings.ring(number);
            let rest = ring[1..].iter().copied();
            if is_mirrored {
                self.write_ring(ring[0], rest.rev(), wkb);
            } else {
                self.write_ring(ring[0], rest, wkb);
            }
        });
        let is_beyond = |corner: &[u32; 2]| self.position(*corner)[0].abs() > 180.0;
        if !(self.grid.is_rotated() && rings.corners.iter().any(is_beyond)) {
            ends.push(wkb.len());
            return self.limit.holds(&wkb[start..]);
        }
        // The antimeridian runs askew to these columns, so no roll could have cut them there.
        let polygon = Wkb(wkb.split_off(start));
        cut_at_antimeridian(polygon, self.limit, wkb, ends)
    }
}
