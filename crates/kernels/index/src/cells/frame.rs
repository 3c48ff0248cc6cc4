//! The integer coordinates in which cells are laid out.

use craton_geometry::{Bounds, Xy};

/// The extent is `1 << UNIT_BITS` units wide and high.
pub(super) const UNIT_BITS: u8 = 30;
const LAST_UNIT: f64 = ((1 << UNIT_BITS) - 1) as f64;

/// A position in units.
pub(super) type Units = [u32; 2];

/// A position within one cell, in 256ths of its width and height.
pub(super) type CellPoint = [u8; 2];

/// The position of `units` within the cell at `corner` that is `1 << shift` wide, clamped into the
/// cell.
#[inline(always)]
pub(super) fn cell_point(units: Units, corner: Units, shift: u8) -> CellPoint {
    let along = |axis: usize| {
        (units[axis].saturating_sub(corner[axis]) >> shift.saturating_sub(8)).min(255) as u8
    };
    [along(0), along(1)]
}

/// The lower left corner of the cell that holds `units` and is `1 << shift` wide.
#[inline(always)]
pub(super) fn corner(units: Units, shift: u8) -> Units {
    [units[0] >> shift << shift, units[1] >> shift << shift]
}

/// Maps positions to units: monotonically, and to within one unit of a linear map.
#[derive(Debug, Clone, Copy)]
pub(super) struct Frame {
    pub extent: Bounds,
    scale: Xy,
}

impl Frame {
    pub fn new(extent: Bounds) -> Self {
        let scale = [0, 1].map(|axis| LAST_UNIT / (extent.max[axis] - extent.min[axis]));
        Self { extent, scale: scale.map(|scale| if scale.is_normal() { scale } else { 0.0 }) }
    }

    /// Positions outside the extent, and NaN, are clamped into it.
    #[inline(always)]
    pub fn units(&self, point: Xy) -> Units {
        [self.along(0, point[0]), self.along(1, point[1])]
    }

    #[inline(always)]
    fn along(&self, axis: usize, ordinate: f64) -> u32 {
        let units = (ordinate - self.extent.min[axis]) * self.scale[axis];
        let units = if units > 0.0 { units } else { 0.0 };
        let units = if units < LAST_UNIT { units } else { LAST_UNIT };
        // Adding 2^52 leaves the nearest integer in the low bits. Unlike a cast, it vectorizes.
        (units + (1u64 << 52) as f64).to_bits() as u32
    }
}

/// A square of `1 << bits` cells a side, each `1 << shift` units wide, aligned to its own size.
#[derive(Debug, Clone, Copy)]
pub(super) struct Grid {
    /// Where its codes start in the table of all codes, row by row.
    pub first_slot: u32,
    pub shift: u8,
    pub bits: u8,
}

impl Grid {
    /// The slot of the cell that holds `units`, which must lie in the grid.
    #[inline(always)]
    pub fn slot(self, units: Units) -> u32 {
        let mask = (1 << self.bits) - 1;
        let column = (units[0] >> self.shift) & mask;
        let row = (units[1] >> self.shift) & mask;
        self.first_slot + (row << self.bits | column)
    }

    pub fn side(self) -> usize {
        1 << self.bits
    }
}
