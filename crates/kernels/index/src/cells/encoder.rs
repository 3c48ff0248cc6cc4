//! Quantizing points to the 30-bit integer units of a flat cell index.

use craton_geometry::Bounds;
use multiversion::multiversion;

use super::frame::{Frame, Units};
use super::top::CHUNK;
use crate::probes::{PointArrays, Probes};
use crate::spherical::is_within_map;

/// Rounds points to units, in which each takes half the bytes of its doubles.
#[derive(Debug, Clone, Copy)]
pub struct PointEncoder {
    frame: Frame,
    is_on_sphere: bool,
}

impl PointEncoder {
    /// The x of a row that is in no polygon: it is NULL, empty, NaN or beyond the extent.
    pub const OUTSIDE: u32 = u32::MAX;
    /// The x of a row that only a [`crate::Matcher`] can answer for.
    pub const NOT_A_POINT: u32 = u32::MAX - 1;

    pub(super) fn new(frame: Frame, is_on_sphere: bool) -> Self {
        Self { frame, is_on_sphere }
    }

    /// Encodes every row, a chunk at a time. `write` gets each chunk's first row number and its
    /// units.
    pub fn encode(&self, probes: &Probes, mut write: impl FnMut(usize, &[[u32; 2]])) {
        let mut points = PointArrays::default();
        let mut units = [[0; 2]; CHUNK];
        for start in (0..probes.len()).step_by(CHUNK) {
            let rows = start..probes.len().min(start + CHUNK);
            let units = &mut units[..rows.len()];
            if points.decode(probes, rows.clone()).is_ok() {
                let (x, y) = points.get(probes, rows);
                to_units(self.frame, x, y, units);
                if self.is_on_sphere {
                    let off_map = (0..units.len()).filter(|row| !is_within_map([x[*row], y[*row]]));
                    off_map.for_each(|row| units[row][0] = Self::NOT_A_POINT);
                }
                points.shapes.iter().for_each(|row| units[row - start][0] = Self::NOT_A_POINT);
            } else {
                // The CPU's matcher will meet the same error, and report it.
                units.fill([Self::NOT_A_POINT; 2]);
            }
            write(start, units);
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn to_units(frame: Frame, x: &[f64], y: &[f64], out: &mut [Units]) {
    for ((out, x), y) in out.iter_mut().zip(x).zip(y) {
        let [column, row] = frame.units([*x, *y]);
        let is_within = frame.extent.covers(&Bounds::of_point([*x, *y]));
        *out = [if is_within { column } else { PointEncoder::OUTSIDE }, row];
    }
}
