//! Exact coverage fractions: the share of each pixel that a polygon covers.
//!
//! The method is the signed-area accumulation of a scanline rasterizer. An edge adds its signed
//! height to every pixel on its right, and part of that to the pixels that it passes through. Only
//! the latter are recorded. A running sum along each row gives the rest, a span at a time.

use craton_geometry::{Geometry, Xy, measure};

use crate::Run;

/// Rounding leaves shares about this small where an edge runs along a pixel's side.
const NEGLIGIBLE: f64 = 1e-9;

/// What the edges in one pixel add: to the pixel itself, and to each further right.
#[derive(Clone, Copy)]
struct Crossing {
    /// The row in the high half, and the column in the low.
    pixel_key: u64,
    own: f64,
    beyond: f64,
}

/// A run of pixels that all have the same coverage.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    /// The pixels.
    pub run: Run,
    /// Above 0, and at most 1.
    pub share: f64,
}

/// The rasterizer. It keeps its buffers from one polygon to the next.
#[derive(Default)]
pub struct Coverage {
    crossings: Vec<Crossing>,
    unsorted: Vec<Crossing>,
    row_ends: Vec<usize>,
    spans: Vec<Span>,
}

impl Coverage {
    /// The covered pixels of a raster of `size`, in row order. `to_pixel` is an affine map, under
    /// which every position is finite. Points and lines cover nothing.
    pub fn of(
        &mut self,
        area: Geometry<'_>,
        size: [u32; 2],
        to_pixel: impl Fn(Xy) -> Xy,
        is_mirrored: bool,
    ) -> &[Span] {
        self.crossings.clear();
        area.for_each_part(&mut |part| {
            for (index, ring) in part.rings().into_iter().flatten().enumerate() {
                let is_positive = (measure::signed_area(ring) > 0.0) != is_mirrored;
                let sign = if is_positive == (index == 0) { -1.0 } else { 1.0 };
                let mut positions = ring.positions().map(&to_pixel);
                let Some(mut from) = positions.next() else { continue };
                positions
                    .for_each(|to| self.add_edge(std::mem::replace(&mut from, to), to, sign, size));
            }
        });
        self.sort_crossings();
        self.spans.clear();
        for row in self.crossings.chunk_by(|a, b| a.pixel_key >> 32 == b.pixel_key >> 32) {
            let y = (row[0].pixel_key >> 32) as u32;
            let mut next = 0;
            let mut shade = 0.0_f64;
            let mut add = |start, end, share: f64| {
                let share = if share > 1.0 - NEGLIGIBLE { 1.0 } else { share };
                self.spans.extend(
                    (start < end && share > NEGLIGIBLE)
                        .then_some(Span { run: Run { y, start, end }, share }),
                );
            };
            for pixel in row.chunk_by(|a, b| a.pixel_key == b.pixel_key) {
                let x = pixel[0].pixel_key as u32;
                add(next, x, shade);
                add(x, x + 1, shade + pixel.iter().map(|crossing| crossing.own).sum::<f64>());
                shade += pixel.iter().map(|crossing| crossing.beyond).sum::<f64>();
                next = x + 1;
            }
            add(next, size[0], shade);
        }
        &self.spans
    }

    /// A counting sort by row, after which each row has only a few crossings to order.
    fn sort_crossings(&mut self) {
        let row = |crossing: &Crossing| (crossing.pixel_key >> 32) as usize;
        let top = self.crossings.iter().map(row).min().unwrap_or(0);
        let height = self.crossings.iter().map(row).max().unwrap_or(0) - top + 1;
        if height > self.crossings.len() {
            return self.crossings.sort_unstable_by_key(|crossing| crossing.pixel_key);
        }
        self.row_ends.clear();
        self.row_ends.resize(height, 0);
        for crossing in &self.crossings {
            self.row_ends[row(crossing) - top] += 1;
        }
        // Each count becomes its row's start, which then moves to its end as the row is filled.
        let mut total = 0;
        for count in &mut self.row_ends {
            total += std::mem::replace(count, total);
        }
        self.unsorted.clone_from(&self.crossings);
        for crossing in &self.unsorted {
            let end = &mut self.row_ends[row(crossing) - top];
            self.crossings[*end] = *crossing;
            *end += 1;
        }
        let mut start = 0;
        for &end in &self.row_ends {
            self.crossings[start..end].sort_unstable_by_key(|crossing| crossing.pixel_key);
            start = end;
        }
    }

    fn add_edge(&mut self, from: Xy, to: Xy, sign: f64, [width, height]: [u32; 2]) {
        let (top, bottom, sign) =
            if from[1] < to[1] { (from, to, sign) } else { (to, from, -sign) };
        let mut y = top[1].max(0.0);
        let last_y = bottom[1].min(height.into());
        let slope = (bottom[0] - top[0]) / (bottom[1] - top[1]);
        let x_at = |y: f64| if y == bottom[1] { bottom[0] } else { top[0] + (y - top[1]) * slope };
        while y < last_y {
            let row = y as u32;
            let end = (f64::from(y as u32) + 1.0).min(last_y);
            let a = x_at(y);
            let b = x_at(end);
            self.add_in_row(row, [a.min(b), a.max(b)], sign * (end - y), width);
            y = end;
        }
    }

    /// Adds a piece of edge that spans `left` to `right` in one row, and `rise` of its height.
    fn add_in_row(&mut self, row: u32, [left, right]: [f64; 2], rise: f64, width: u32) {
        let mut add = |column: u32, middle: f64, rise: f64| {
            let pixel_key = u64::from(row) << 32 | u64::from(column);
            let own = rise * (f64::from(column) + 1.0 - middle);
            match self.crossings.last_mut() {
                Some(last) if last.pixel_key == pixel_key => {
                    (last.own, last.beyond) = (last.own + own, last.beyond + rise)
                }
                _ => self.crossings.push(Crossing { pixel_key, own, beyond: rise }),
            }
        };
        if left >= width.into() {
            return;
        }
        if right <= 0.0 || left == right {
            return add(left as u32, left.max(0.0), rise);
        }
        let rate = rise / (right - left);
        let mut x = left.max(0.0);
        let last_x = right.min(width.into());
        if left < 0.0 {
            add(0, 0.0, rate * -left);
        }
        while x < last_x {
            let end = (f64::from(x as u32) + 1.0).min(last_x);
            add(x as u32, x.midpoint(end), rate * (end - x));
            x = end;
        }
    }
}
