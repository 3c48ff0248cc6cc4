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

    /// The box of a segment.
    #[inline]
    pub fn of_segment([a, b]: [Xy; 2]) -> Self {
        Self::of_point(a).union(&Self::of_point(b))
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
        if self.is_empty() || margin <= 0.0 {
            *self
        } else {
            Bounds {
                min: self.min.map(|at| (at - margin).next_down()),
                max: self.max.map(|at| (at + margin).next_up()),
            }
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
        // The positions alternate between two boxes, so that no comparison waits for the one
        // before.
        let mut boxes = [Bounds::EMPTY; 2];
        let mut positions = self.positions();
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

/// A geometry with its bounding box, and whether its coordinates are finite.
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
    #[inline(always)]
    pub fn new(geometry: Geometry<'a>) -> Self {
        let mut bounded = Self { geometry, bounds: Bounds::EMPTY, is_finite: true };
        match geometry.as_point() {
            Some(point) => bounded.add([point.x, point.y]),
            None => (bounded.bounds, bounded.is_finite) = scan(geometry),
        }
        bounded
    }

    /// Refuses a geometry that has a NaN or an infinity, on which topology means nothing.
    #[inline]
    pub fn check_finite(&self) -> Result<()> {
        if self.is_finite {
            Ok(())
        } else {
            Err(GeometryError::new("a geometry has a NaN or infinite coordinate"))
        }
    }

    #[inline]
    fn add(&mut self, point: Xy) {
        self.bounds = self.bounds.union(&Bounds::of_point(point));
        self.is_finite &= point[0].is_finite() & point[1].is_finite();
    }
}

/// The box of a geometry, and whether it is finite.
fn scan(geometry: Geometry<'_>) -> (Bounds, bool) {
    let mut bounds = Bounds::EMPTY;
    let mut zero = 0.0;
    geometry.for_each_sequence(|coords| {
        let (more, zeros) = match coords.dimensions() {
            Dimensions::Xy if coords.len() >= 32 => scan_in_lanes::<16, 4>(coords.bytes()),
            Dimensions::Xy => scan_in_lanes::<16, 1>(coords.bytes()),
            Dimensions::Xyz | Dimensions::Xym => scan_in_lanes::<24, 1>(coords.bytes()),
            Dimensions::Xyzm => scan_in_lanes::<32, 1>(coords.bytes()),
        };
        bounds = bounds.union(&more);
        zero += zeros;
    });
    (bounds, zero == 0.0)
}

/// The box of packed coordinates, and a sum that is zero unless one is NaN or infinite. The lanes
/// are independent, so that the loop compiles to vector code in which no step waits for the last.
#[inline(always)]
fn scan_in_lanes<const STRIDE: usize, const LANES: usize>(bytes: &[u8]) -> (Bounds, f64) {
    let mut min = [Bounds::EMPTY.min; LANES];
    let mut max = [Bounds::EMPTY.max; LANES];
    let mut zeros = [[0.0; 2]; LANES];
    let mut add = |lane: usize, coord: &[u8; STRIDE]| {
        for (axis, ordinate) in coord.as_chunks().0[..2].iter().enumerate() {
            let ordinate = f64::from_le_bytes(*ordinate);
            min[lane][axis] = lesser(min[lane][axis], ordinate);
            max[lane][axis] = greater(max[lane][axis], ordinate);
            zeros[lane][axis] += ordinate * 0.0;
        }
    };
    let (blocks, rest) = bytes.as_chunks::<STRIDE>().0.as_chunks::<LANES>();
    for block in blocks {
        block.iter().enumerate().for_each(|(lane, coord)| add(lane, coord));
    }
    rest.iter().for_each(|coord| add(0, coord));
    let lanes = min.into_iter().zip(max).map(|(min, max)| Bounds { min, max });
    (lanes.fold(Bounds::EMPTY, |all, lane| all.union(&lane)), zeros.as_flattened().iter().sum())
}
