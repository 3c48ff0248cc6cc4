//! Counting points in one pass, before their extent is known.
//!
//! The cells' sides are powers of two and their edges are multiples of those, so a coarser cell is
//! a whole number of finer ones. The grid coarsens as the points spread, and two grids add up
//! exactly. The result therefore depends on neither the points' order nor the number of threads.
//!
//! The cells are stored on a torus, so a grid never has to move to follow its points.

use std::collections::HashMap;

use craton_geometry::{Bounds, Xy};
use multiversion::multiversion;

use crate::frame::Frame;

/// Points are binned this many at a time, so that their cell indices stay in the L1 cache.
const BLOCK: usize = 1024;
/// Adding this to a whole number leaves that number in the low bits of the sum.
const TO_INTEGER: f64 = (3u64 << 51) as f64;
/// Rows that are a power of two apart would compete for the same lines of the caches.
const ROW_PADDING: usize = 192;

pub struct Grid {
    /// The points may span this many cells on each axis. Once coarsened they span at least half.
    most_cells: [usize; 2],
    /// The sides of a cell.
    cell: Xy,
    bounds: Bounds,
    /// The low byte of each count. Small counters keep the grid in the caches.
    low: Vec<u8>,
    /// How often each counter has overflowed.
    high: HashMap<usize, u64>,
}

/// How a cell's column and row become its index.
#[derive(Clone, Copy)]
struct Torus {
    masks: [u32; 2],
    stride: u32,
}

impl Grid {
    /// A grid whose cells will be no larger than the pixels of a map of at most `size`.
    pub fn new(size: [u32; 2]) -> Self {
        let most_cells = size.map(|side| 2 * side as usize);
        Self::with_cells(most_cells, [0.0; 2], Bounds::EMPTY)
    }

    fn with_cells(most_cells: [usize; 2], cell: Xy, bounds: Bounds) -> Self {
        let mut grid = Self { most_cells, cell, bounds, low: Vec::new(), high: HashMap::new() };
        if !bounds.is_empty() {
            let Torus { masks, stride } = grid.torus();
            grid.low = vec![0; stride as usize * (masks[1] as usize + 1)];
        }
        grid
    }

    fn torus(&self) -> Torus {
        // Points that span n cells' length can touch n + 1 cells.
        let sides = self.most_cells.map(|cells| (cells + 2).next_power_of_two());
        Torus { masks: sides.map(|side| side as u32 - 1), stride: (sides[0] + ROW_PADDING) as u32 }
    }

    /// Counts points, all of which lie within `bounds`.
    pub fn add(&mut self, x: &[f64], y: &[f64], bounds: Bounds) {
        self.grow(bounds);
        let torus = self.torus();
        let per_unit = self.cell.map(f64::recip);
        let mut cells = [0; BLOCK];
        for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
            let cells = &mut cells[..x.len()];
            cell_indices(x, y, per_unit, torus, cells);
            let low = &mut self.low[..];
            for index in cells.iter().map(|index| *index as usize) {
                low[index] = low[index].wrapping_add(1);
                if low[index] == 0 {
                    carry(&mut self.high, index, 1);
                }
            }
        }
    }

    /// Makes room for points within `more`.
    fn grow(&mut self, more: Bounds) {
        let bounds = self.bounds.union(&more);
        if bounds == self.bounds {
            return;
        }
        let cell = [0, 1].map(|axis| {
            let min = bounds.min[axis];
            let max = bounds.max[axis];
            // The second term keeps each cell's number within what `TO_INTEGER` can take.
            let least = ((max - min) / self.most_cells[axis] as f64).max(max.max(-min) * 1e-13);
            least.max(1e-200).log2().ceil().exp2()
        });
        if cell == self.cell {
            self.bounds = bounds;
        } else {
            let finer = std::mem::replace(self, Self::with_cells(self.most_cells, cell, bounds));
            self.take_in(&finer);
        }
    }

    /// Adds the counts of another grid.
    pub fn merge(&mut self, other: &Self) {
        self.grow(other.bounds);
        self.take_in(other);
    }

    fn take_in(&mut self, finer: &Self) {
        let Torus { masks, stride } = self.torus();
        let [columns, rows] = [0, 1].map(|axis| -> Vec<usize> {
            let coarse = |number: i64| (number as f64 * finer.cell[axis] / self.cell[axis]).floor();
            finer
                .numbers(axis)
                .map(|number| (coarse(number) as i64 as u32 & masks[axis]) as usize)
                .collect()
        });
        finer.for_each_count(|column, row, count| {
            let index = rows[row] * stride as usize + columns[column];
            let sum = u64::from(self.low[index]) + count;
            self.low[index] = sum as u8;
            if sum > 255 {
                carry(&mut self.high, index, sum >> 8);
            }
        });
    }

    /// The numbers of the columns or rows that the points span.
    fn numbers(&self, axis: usize) -> std::ops::Range<i64> {
        let number = |ordinate: f64| (ordinate / self.cell[axis]).floor() as i64;
        if self.bounds.is_empty() {
            0..0
        } else {
            number(self.bounds.min[axis])..number(self.bounds.max[axis]) + 1
        }
    }

    /// Visits counts, with their columns and rows as indices into [`Self::numbers`]. A cell may
    /// come twice.
    fn for_each_count(&self, mut visit: impl FnMut(usize, usize, u64)) {
        let Torus { masks, stride } = self.torus();
        let [columns, rows] = [0, 1].map(|axis| self.numbers(axis));
        let stride = stride as usize;
        let masks = masks.map(|mask| mask as usize);
        let first = [columns.start as usize, rows.start as usize];
        for row in 0..(rows.end - rows.start) as usize {
            let low = &self.low[(first[1].wrapping_add(row) & masks[1]) * stride..];
            for column in 0..(columns.end - columns.start) as usize {
                match low[first[0].wrapping_add(column) & masks[0]] {
                    0 => {}
                    count => visit(column, row, count.into()),
                }
            }
        }
        for (index, overflows) in &self.high {
            let column = (index % stride).wrapping_sub(first[0]) & masks[0];
            visit(column, (index / stride).wrapping_sub(first[1]) & masks[1], overflows << 8);
        }
    }

    /// The points in each pixel. A cell that straddles pixels is shared among them by area.
    pub fn to_pixels(&self, frame: Frame) -> Vec<f32> {
        /// A cell is shared out in this many integer parts, so that the sums do not depend on their
        /// order.
        const WHOLE: u64 = 256;
        let [columns, rows] = [0, 1].map(|axis| -> Vec<[(usize, u64); 2]> {
            let last = frame.size[axis] - 1;
            let shares = |number: i64| {
                let [a, b] = [number, number + 1]
                    .map(|edge| frame.along(axis, edge as f64 * self.cell[axis]));
                let start = a.min(b);
                let end = a.max(b);
                let share = ((start.floor() + 1.0 - start) / (end - start)).min(1.0);
                let share = (share * WHOLE as f64).round() as u64;
                [(start, share), (start + 1.0, WHOLE - share)]
                    .map(|(pixel, share)| ((pixel as usize).min(last), share))
            };
            self.numbers(axis).map(shares).collect()
        });
        let mut pixels = vec![0u64; frame.size[0] * frame.size[1]];
        self.for_each_count(|column, row, count| {
            for (y, down) in rows[row] {
                for (x, across) in columns[column] {
                    pixels[y * frame.size[0] + x] += count * down * across;
                }
            }
        });
        pixels.into_iter().map(|shares| shares as f32 / (WHOLE * WHOLE) as f32).collect()
    }
}

#[cold]
fn carry(high: &mut HashMap<usize, u64>, index: usize, overflows: u64) {
    *high.entry(index).or_default() += overflows;
}

#[multiversion(targets("x86_64+avx2"))]
fn cell_indices(x: &[f64], y: &[f64], per_unit: Xy, torus: Torus, cells: &mut [u32]) {
    for ((x, y), cell) in x.iter().zip(y).zip(cells) {
        let column = ((x * per_unit[0]).floor() + TO_INTEGER).to_bits() as u32 & torus.masks[0];
        let row = ((y * per_unit[1]).floor() + TO_INTEGER).to_bits() as u32 & torus.masks[1];
        *cell = row * torus.stride + column;
    }
}

/// The least and the greatest of `values`, unless one of them is not finite.
#[multiversion(targets("x86_64+avx2"))]
pub fn range_of(values: &[f64]) -> Option<[f64; 2]> {
    const LANES: usize = 8;
    let mut min = [f64::MAX; LANES];
    let mut max = [f64::MIN; LANES];
    let mut sum = [0.0; LANES];
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut last = [*values.first()?; LANES];
    last[..rest.len()].copy_from_slice(rest);
    for blocks in [blocks, &[last]] {
        for block in blocks {
            for lane in 0..LANES {
                // Unlike `f64::min`, these are one instruction each.
                min[lane] = if block[lane] < min[lane] { block[lane] } else { min[lane] };
                max[lane] = if block[lane] > max[lane] { block[lane] } else { max[lane] };
                sum[lane] += block[lane];
            }
        }
    }
    let range =
        [min.into_iter().fold(f64::MAX, f64::min), max.into_iter().fold(f64::MIN, f64::max)];
    sum.iter().all(|sum| sum.is_finite()).then_some(range)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: [u32; 2] = [100, 100];

    fn grid_of(points: &[Xy], batch: usize) -> Grid {
        let mut grid = Grid::new(SIZE);
        for points in points.chunks(batch) {
            let (x, y): (Vec<f64>, Vec<f64>) = points.iter().map(|[x, y]| (x, y)).unzip();
            let [west, east] = range_of(&x).unwrap();
            let [south, north] = range_of(&y).unwrap();
            grid.add(&x, &y, Bounds { min: [west, south], max: [east, north] });
        }
        grid
    }

    #[test]
    fn counts_depend_on_neither_order_nor_threads() {
        // A widening spiral makes the grid coarsen again and again, and a pile overflows a counter.
        let spiral = (0..5000).map(f64::from).map(|t| [t * t.cos() - 700.0, t * t.sin() / 3.0]);
        let mut points: Vec<Xy> = std::iter::repeat_n([-700.0, 0.0], 1000).chain(spiral).collect();
        let whole = grid_of(&points, points.len());
        let frame = Frame::new(crate::frame::padded(whole.bounds), false, SIZE);
        let pixels = whole.to_pixels(frame);
        assert!((pixels.iter().sum::<f32>() - 6000.0).abs() < 0.1);
        assert!(pixels[frame.pixel_of([-700.0, 0.0]).unwrap()] > 100.0);

        assert_eq!(grid_of(&points, 7).to_pixels(frame), pixels);
        points.reverse();
        let mut merged = grid_of(&points[4000..], 100);
        merged.merge(&grid_of(&points[..4000], 33));
        assert_eq!(merged.to_pixels(frame), pixels);
    }

    #[test]
    fn a_range_needs_finite_values() {
        assert_eq!(range_of(&[3.0, -1.0, 2.0]), Some([-1.0, 3.0]));
        assert_eq!(range_of(&[3.0, f64::NAN]), None);
        assert_eq!(range_of(&[f64::INFINITY; 9]), None);
    }
}
