//! A node of the R-tree. Its children's boxes are stored axis by axis, so that SIMD tests them all
//! at once.

use super::Envelope;
use crate::prefetch::prefetch;

pub(crate) const FAN_OUT: usize = 8;

pub(super) type Lanes = [f64; FAN_OUT];

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Node<const D: usize> {
    min: [Lanes; D],
    max: [Lanes; D],
}

impl<const D: usize> Node<D> {
    /// Lanes without a child are infinitely far from everything.
    pub fn new(children: impl Iterator<Item = Envelope<D>>) -> Self {
        let mut node =
            Self { min: [[f64::INFINITY; FAN_OUT]; D], max: [[f64::NEG_INFINITY; FAN_OUT]; D] };
        for (lane, [min, max]) in children.enumerate() {
            for axis in 0..D {
                node.min[axis][lane] = min[axis];
                node.max[axis][lane] = max[axis];
            }
        }
        node
    }

    pub fn envelope(&self) -> Envelope<D> {
        let min = self.min.map(|lanes| lanes.into_iter().fold(f64::INFINITY, f64::min));
        [min, self.max.map(|lanes| lanes.into_iter().fold(f64::NEG_INFINITY, f64::max))]
    }

    /// The square of the distance from each child to a box. Of points, only `min` is read.
    #[inline(always)]
    pub fn squared_gaps(&self, [min, max]: &Envelope<D>, are_points: bool) -> Lanes {
        let own_max = if are_points { &self.min } else { &self.max };
        let mut squares = [0.0; FAN_OUT];
        for axis in 0..D {
            for (lane, square) in squares.iter_mut().enumerate() {
                let above = greater(self.min[axis][lane] - max[axis], 0.0);
                let gap = greater(min[axis] - own_max[axis][lane], above);
                *square += gap * gap;
            }
        }
        squares
    }

    /// The square of the distance from `point` to each child's furthest corner.
    #[inline(always)]
    pub fn squared_spans(&self, point: &[f64; D], are_points: bool) -> Lanes {
        let own_max = if are_points { &self.min } else { &self.max };
        let mut squares = [0.0; FAN_OUT];
        for axis in 0..D {
            for (lane, square) in squares.iter_mut().enumerate() {
                let span =
                    greater(point[axis] - self.min[axis][lane], own_max[axis][lane] - point[axis]);
                *square += span * span;
            }
        }
        squares
    }

    #[inline(always)]
    pub fn prefetch(&self, are_points: bool) {
        self.min.iter().for_each(|lanes| prefetch(Some(lanes)));
        if !are_points {
            self.max.iter().for_each(|lanes| prefetch(Some(lanes)));
        }
    }
}

// Unlike `f64::max` and `f64::min`, these are one instruction each.
#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// The least of the lanes.
#[inline(always)]
pub(super) fn least(lanes: Lanes) -> f64 {
    let half: [f64; 4] = std::array::from_fn(|lane| lesser(lanes[lane], lanes[lane + 4]));
    lesser(lesser(half[0], half[2]), lesser(half[1], half[3]))
}

/// One bit for each lane that is at most `limit`.
#[inline(always)]
pub(super) fn within(lanes: &Lanes, limit: f64) -> u32 {
    let bits: [u64; FAN_OUT] =
        std::array::from_fn(|lane| if lanes[lane] <= limit { 1 << lane } else { 0 });
    bits.into_iter().fold(0, |all, bit| all | bit) as u32
}

/// The same as [`within`], of which the compiler makes eight separate comparisons.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
#[inline]
pub(super) fn within_by_avx(lanes: &Lanes, limit: f64) -> u32 {
    use std::arch::x86_64::{
        _CMP_LE_OQ, _mm256_cmp_pd, _mm256_movemask_pd, _mm256_set1_pd, _mm256_setr_pd,
    };
    let [a, b, c, d, e, f, g, h] = *lanes;
    let low = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LE_OQ>(
        _mm256_setr_pd(a, b, c, d),
        _mm256_set1_pd(limit),
    ));
    let high = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LE_OQ>(
        _mm256_setr_pd(e, f, g, h),
        _mm256_set1_pd(limit),
    ));
    (low | high << 4) as u32
}
