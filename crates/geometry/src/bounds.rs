//! Bounding boxes.

use crate::{Coords, Dimensions, Geometry, GeometryError, Result, Xy};

/// An axis-aligned box that includes its edges.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    /// The lower left corner.
    pub min: Xy,
    /// The upper right corner.
    pub max: Xy,
}

impl Bounds {
    /// The box of nothing. It meets no box, and adds nothing to a union.
    pub const EMPTY: Bounds = Bounds { min: [f64::INFINITY; 2], max: [f64::NEG_INFINITY; 2] };

    /// The box of one position, which is empty if either ordinate is NaN.
    #[inline]
    pub fn of_point(point: Xy) -> Self {
        Self { min: point, max: point }
    }

    /// Whether the box holds no position.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !(self.min[0] <= self.max[0] && self.min[1] <= self.max[1])
    }

    /// Whether the boxes share a position.
    #[inline]
    pub fn intersects(&self, other: &Bounds) -> bool {
        (self.min[0] <= other.max[0])
            & (self.min[1] <= other.max[1])
            & (other.min[0] <= self.max[0])
            & (other.min[1] <= self.max[1])
    }

    /// Whether all of `other`, which must not be empty, lies in this box.
    #[inline]
    pub fn covers(&self, other: &Bounds) -> bool {
        (self.min[0] <= other.min[0])
            & (self.min[1] <= other.min[1])
            & (other.max[0] <= self.max[0])
            & (other.max[1] <= self.max[1])
    }

    /// The square of the least distance between the boxes.
    #[inline]
    pub fn squared_gap(&self, other: &Bounds) -> f64 {
        let gap = |axis: usize| {
            greater(
                greater(0.0, self.min[axis] - other.max[axis]),
                other.min[axis] - self.max[axis],
            )
        };
        gap(0) * gap(0) + gap(1) * gap(1)
    }

    /// The square of the distance from `point` to the furthest corner.
    #[inline]
    pub fn squared_span(&self, point: Xy) -> f64 {
        let span =
            |axis: usize| greater(point[axis] - self.min[axis], self.max[axis] - point[axis]);
        span(0) * span(0) + span(1) * span(1)
    }

    /// The box with at least `margin` added on every side. An empty box stays empty.
    pub fn widened(&self, margin: f64) -> Bounds {
        match self.is_empty() || margin <= 0.0 {
            true => *self,
            false => Bounds {
                min: self.min.map(|at| (at - margin).next_down()),
                max: self.max.map(|at| (at + margin).next_up()),
            },
        }
    }

    /// The smallest box round both. A NaN in `other` is ignored.
    #[inline]
    pub fn union(&self, other: &Bounds) -> Bounds {
        Bounds {
            min: [0, 1].map(|axis| lesser(self.min[axis], other.min[axis])),
            max: [0, 1].map(|axis| greater(self.max[axis], other.max[axis])),
        }
    }
}

impl Coords<'_> {
    /// The box of the positions, ignoring NaN.
    #[inline]
    pub fn bounds(self) -> Bounds {
        // Two boxes take turns, so that neither waits for its last comparison.
        let (mut boxes, mut positions) = ([Bounds::EMPTY; 2], self.positions());
        while let Some(position) = positions.next() {
            let pair = [position, positions.next().unwrap_or(position)];
            boxes = [0, 1].map(|turn| boxes[turn].union(&Bounds::of_point(pair[turn])));
        }
        boxes[0].union(&boxes[1])
    }
}

// Unlike `f64::min` and `f64::max`, these are one instruction each. They keep `kept` on NaN.
#[inline]
fn lesser(kept: f64, new: f64) -> f64 {
    if new < kept { new } else { kept }
}

#[inline]
fn greater(kept: f64, new: f64) -> f64 {
    if new > kept { new } else { kept }
}

/// A geometry with what one pass over its coordinates tells.
#[derive(Debug, Clone, Copy)]
pub struct Bounded<'a> {
    /// The geometry.
    pub geometry: Geometry<'a>,
    /// Its box, ignoring NaN.
    pub bounds: Bounds,
    /// Whether every x and y is a finite number.
    pub is_finite: bool,
}

impl<'a> Bounded<'a> {
    /// Scans `geometry`.
    #[inline]
    pub fn new(geometry: Geometry<'a>) -> Self {
        let mut bounded = Self { geometry, bounds: Bounds::EMPTY, is_finite: true };
        match geometry.as_point() {
            Some(point) => bounded.add([point.x, point.y]),
            None => geometry.for_each_sequence(|coords| bounded.add_all(coords)),
        }
        bounded
    }

    /// Refuses a geometry that has a NaN or an infinity, on which topology means nothing.
    #[inline]
    pub fn check_finite(&self) -> Result<()> {
        match self.is_finite {
            true => Ok(()),
            false => Err(GeometryError::new("a geometry has a NaN or infinite coordinate")),
        }
    }

    #[inline]
    fn add(&mut self, point: Xy) {
        self.bounds = self.bounds.union(&Bounds::of_point(point));
        self.is_finite &= point[0].is_finite() & point[1].is_finite();
    }

    fn add_all(&mut self, mut coords: Coords<'_>) {
        // Eight independent lanes, x and y in turn, so that the loop compiles to vector code.
        const LANES: usize = 8;
        if coords.dimensions() == Dimensions::Xy && coords.len() >= LANES {
            let (blocks, rest) = coords.bytes().as_chunks::<{ 8 * LANES }>();
            let (mut min, mut max) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
            let mut zeros = [0.0; LANES];
            for block in blocks {
                for (lane, bytes) in block.as_chunks().0.iter().enumerate() {
                    let ordinate = f64::from_le_bytes(*bytes);
                    min[lane] = lesser(min[lane], ordinate);
                    max[lane] = greater(max[lane], ordinate);
                    // Stays zero until a NaN or an infinity makes it NaN.
                    zeros[lane] += ordinate * 0.0;
                }
            }
            for x in (0..LANES).step_by(2) {
                let lane = Bounds { min: [min[x], min[x + 1]], max: [max[x], max[x + 1]] };
                self.bounds = self.bounds.union(&lane);
            }
            self.is_finite &= zeros == [0.0; LANES];
            coords = Coords::new(rest, Dimensions::Xy);
        }
        coords.positions().for_each(|point| self.add(point));
    }
}
