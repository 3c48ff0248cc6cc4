//! The exact position of a vertex, or of the crossing of two edges. Floating point filters each
//! comparison, and rational arithmetic settles the rest.

use std::cmp::Ordering;

use num_bigint::BigInt;

use crate::Xy;
use crate::orientation::as_integer;
use crate::segment::{self, Segment};

/// A node of an arrangement of edges. They are ordered by x and then by y, and so along any line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Junction {
    /// Where it is, rounded if it is a crossing.
    position: Xy,
    crossing: Option<[Segment; 2]>,
}

impl Junction {
    pub fn at(position: Xy) -> Self {
        Self { position: position.map(|ordinate| ordinate + 0.0), crossing: None }
    }

    /// Where two segments cross, at the end of neither.
    pub fn between(first: Segment, second: Segment) -> Self {
        Self { position: segment::crossing(first, second).0, crossing: Some([first, second]) }
    }

    /// One ordinate, in the unit of [`as_integer`], as a numerator and a positive denominator.
    fn exactly(&self, axis: usize) -> (BigInt, BigInt) {
        let Some([[a, b], [c, d]]) = self.crossing else {
            return (as_integer(self.position[axis]), BigInt::from(1));
        };
        let step =
            |from: Xy, to: Xy| [0, 1].map(|axis| as_integer(to[axis]) - as_integer(from[axis]));
        let cross = |u: &[BigInt; 2], v: &[BigInt; 2]| &u[0] * &v[1] - &u[1] * &v[0];
        let along_first = step(a, b);
        let along_second = step(c, d);
        let whole = cross(&along_first, &along_second);
        let part = cross(&step(a, c), &along_second);
        let numerator = as_integer(a[axis]) * &whole + part * &along_first[axis];
        if whole < BigInt::ZERO { (-numerator, -whole) } else { (numerator, whole) }
    }

    /// A generous bound on the rounding of its position.
    fn error_bound(&self, axis: usize) -> f64 {
        let size = |[[a, b], _]: [Segment; 2]| a[axis].abs() + b[axis].abs();
        self.crossing.map_or(0.0, |segments| 1e-9 * size(segments) + 1e-90)
    }

    fn compare_along(&self, other: &Self, axis: usize) -> Ordering {
        let error_bound = self.error_bound(axis) + other.error_bound(axis);
        if error_bound == 0.0 || (self.position[axis] - other.position[axis]).abs() > error_bound {
            return self.position[axis].total_cmp(&other.position[axis]);
        }
        let ours = self.exactly(axis);
        let theirs = other.exactly(axis);
        (ours.0 * theirs.1).cmp(&(theirs.0 * ours.1))
    }
}

impl Ord for Junction {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare_along(other, 0).then_with(|| self.compare_along(other, 1))
    }
}

impl PartialOrd for Junction {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Junction {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Junction {}
