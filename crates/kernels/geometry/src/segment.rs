//! Segment intersection: exact tests of how two segments meet, and their crossing point in
//! double-double arithmetic.

use std::cmp::Ordering;

use crate::orientation::{estimate, side};
use crate::{Bounds, Xy};

/// The two ends, which may be the same.
pub type Segment = [Xy; 2];

/// How two segments meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SegmentContact {
    /// At one position, which is the end of neither.
    Cross,
    /// This end of one lies on the other. They may share more.
    Touch(End),
}

/// One of the four ends of two segments: those of the first, then those of the second.
pub(crate) type End = usize;

/// How two segments meet, exactly.
#[inline]
pub(crate) fn meeting(first: Segment, second: Segment) -> Option<SegmentContact> {
    let sides = |[a, b]: Segment, [c, d]: Segment| {
        let sides = [side(a, b, c), side(a, b, d)];
        (sides[0] != sides[1] || sides[0] == Ordering::Equal).then_some(sides)
    };
    let of_second = sides(first, second)?;
    let of_first = sides(second, first)?;
    let sides = [of_first[0], of_first[1], of_second[0], of_second[1]];
    if !sides.contains(&Ordering::Equal) {
        return Some(SegmentContact::Cross);
    }
    let segments = [first, second];
    let is_on_other = |end: &End| {
        let other = Bounds::of_segment(segments[1 - end / 2]);
        sides[*end] == Ordering::Equal
            && other.covers(&Bounds::of_point(segments[end / 2][end % 2]))
    };
    (0..4).find(is_on_other).map(SegmentContact::Touch)
}

/// Whether two segments, neither of them a point, meet anywhere but at one end of each.
#[inline]
pub fn clash(first @ [a, b]: Segment, second @ [c, d]: Segment) -> bool {
    match () {
        () if b == c => folds_back(a, b, d),
        () if a == d => folds_back(b, a, c),
        () if a == c => folds_back(b, a, d),
        () if b == d => folds_back(a, b, c),
        () => meeting(first, second).is_some(),
    }
}

/// Whether the segments from `corner` to `a` and to `b` run along each other.
#[inline(always)]
pub(crate) fn folds_back(a: Xy, corner: Xy, b: Xy) -> bool {
    let way = |to: Xy| [0, 1].map(|axis| to[axis].partial_cmp(&corner[axis]));
    !estimate(a, b, corner).1 && way(a) == way(b) && side(a, b, corner).is_eq()
}

/// Where two segments cross, and how far that is along each, from 0 to 1.
///
/// It is worked out to twice the precision of a double, so that nearly parallel segments lose no
/// digits, and it lies in both their boxes. Ordinates below about 1e-100 underflow, as they do in GEOS.
pub(crate) fn crossing(first @ [a, b]: Segment, second @ [c, d]: Segment) -> (Xy, [f64; 2]) {
    let step = |from: Xy, to: Xy| [0, 1].map(|axis| DoubleDouble::sum(to[axis], -from[axis]));
    let cross = |u: [DoubleDouble; 2], v: [DoubleDouble; 2]| {
        u[0].times(v[1]).plus(u[1].times(v[0]).negated())
    };
    let along_first = step(a, b);
    let along_second = step(c, d);
    let between = step(a, c);
    let whole = cross(along_first, along_second);
    let shares = [cross(between, along_second), cross(between, along_first)];
    let boxes = [first, second].map(Bounds::of_segment);
    let position = [0, 1].map(|axis| {
        let ordinate = whole
            .times(DoubleDouble(a[axis], 0.0))
            .plus(shares[0].times(along_first[axis]))
            .over(whole);
        boxes
            .iter()
            .fold(ordinate + 0.0, |at, bounds| at.max(bounds.min[axis]).min(bounds.max[axis]))
    });
    (position, shares.map(|share| share.0 / whole.0))
}

/// A double-double number: a double, and the error of rounding to it.
#[derive(Clone, Copy)]
struct DoubleDouble(f64, f64);

impl DoubleDouble {
    fn sum(a: f64, b: f64) -> Self {
        let sum = a + b;
        let from_b = sum - a;
        Self(sum, (a - (sum - from_b)) + (b - from_b))
    }

    fn negated(self) -> Self {
        Self(-self.0, -self.1)
    }

    fn plus(self, other: Self) -> Self {
        let Self(sum, lost) = Self::sum(self.0, other.0);
        Self::sum(sum, lost + (self.1 + other.1))
    }

    fn times(self, other: Self) -> Self {
        let product = self.0 * other.0;
        Self(product, self.0.mul_add(other.0, -product) + (self.0 * other.1 + self.1 * other.0))
    }

    /// The quotient, rounded to a double.
    fn over(self, other: Self) -> f64 {
        let rough = self.0 / other.0;
        rough + self.plus(other.times(Self(-rough, 0.0))).0 / other.0
    }
}
