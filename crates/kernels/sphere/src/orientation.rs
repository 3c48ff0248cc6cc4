//! Which side of a great circle a position lies on.
//!
//! The answer is the sign of the determinant of three unit vectors. It is first found in floating point, with a bound
//! on the error. Where that leaves a doubt, the sines and cosines are worked out to 384 bits, and a determinant
//! below 2^-370 is zero. So positions that are truly on one great circle, such as (10 -10), (20 0) and (30 10), are
//! found to be, which no rounding of the vectors to doubles would allow.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::sync::LazyLock;

use craton_geometry::Xy;
use craton_geometry::geodesy::arc::{Vector, add_scaled, cross, dot};
use craton_geometry::geodesy::ring::is_pole;
use craton_geometry::geodesy::unit_vector;
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::position::{Map, STEPS_PER_DEGREE};

/// The bits after the point in a fixed-point number.
const PRECISION: u64 = 384;
/// The last bits of a fixed-point determinant, which rounding may have changed.
const NOISE: u64 = 14;

/// A canonical position with its unit vector.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vertex {
    pub position: Xy,
    pub vector: Vector,
}

impl From<Xy> for Vertex {
    fn from(position: Xy) -> Self {
        Self { position, vector: unit_vector(position) }
    }
}

/// `Greater` if `point` is left of the great circle from `a` to `b`, `Less` if right, and `Equal` if on it.
pub(crate) fn side(a: Xy, b: Xy, point: Xy) -> Ordering {
    if are_plainly_collinear([a, b, point]) {
        return Ordering::Equal;
    }
    side_of_vertices(&a.into(), &b.into(), &point.into())
}

/// As [`side`], for vectors that are already known.
pub(crate) fn side_of_vertices(a: &Vertex, b: &Vertex, point: &Vertex) -> Ordering {
    let (value, error) = estimate(a, b, point);
    let positions = [a.position, b.position, point.position];
    if value.abs() > error {
        value.total_cmp(&0.0)
    } else if are_plainly_collinear(positions) {
        Ordering::Equal
    } else {
        sign_beyond(&precise_determinant(positions), NOISE)
    }
}

/// Orders the points at which the arc between `ends` crosses two great circles, from its start.
pub(crate) fn compare_crossings(ends: [Xy; 2], first: [Xy; 2], second: [Xy; 2]) -> Ordering {
    // A great circle cuts the chord in the ratio of the ends' distances from its plane.
    let vertices = ends.map(Vertex::from);
    let [[first_start, first_end], [second_start, second_end]] = [first, second].map(|circle| {
        let [a, b] = circle.map(Vertex::from);
        vertices.each_ref().map(|end| estimate(&a, &b, end))
    });
    let product = |(a, a_error): (f64, f64), (b, b_error): (f64, f64)| {
        ((a * b).abs(), a.abs() * b_error + (b.abs() + b_error) * a_error)
    };
    let (left, left_error) = product(first_start, second_end);
    let (right, right_error) = product(second_start, first_end);
    if (left - right).abs() > 2.0 * (left_error + right_error) {
        return left.total_cmp(&right);
    }
    let distances = [first, second].map(|[a, b]| ends.map(|end| precise_determinant([a, b, end])));
    let size = distances.as_flattened().iter().map(BigInt::bits).max().unwrap_or(0);
    let [[first_start, first_end], [second_start, second_end]] = distances;
    sign_beyond(
        &((first_start * second_end).abs() - (second_start * first_end).abs()),
        size + NOISE,
    )
}

/// The share of the chord between `ends` that lies before the great circle through `circle`, which crosses it.
pub(crate) fn crossing_share(ends: &[Vertex; 2], [a, b]: &[Vertex; 2]) -> f64 {
    let [(start, start_error), (end, end_error)] = ends.each_ref().map(|end| estimate(a, b, end));
    let [start, end] = if start.abs() + end.abs() > 1e6 * (start_error + end_error) {
        [start, end]
    } else {
        let precise = |end: &Vertex| precise_determinant([a.position, b.position, end.position]);
        ends.each_ref().map(|end| precise(end).to_f64().unwrap_or(1.0))
    };
    start.abs() / (start.abs() + end.abs())
}

/// Whether two of the positions are the same, or all are on the equator or on one meridian.
fn are_plainly_collinear(positions @ [a, b, c]: [Xy; 3]) -> bool {
    let mut longitudes = positions.iter().filter(|at| !is_pole(**at)).map(|at| at[0]);
    let first = longitudes.next();
    a == b
        || a == c
        || b == c
        || longitudes.all(|longitude| Some(longitude) == first)
        || positions.iter().all(|at| at[1] == 0.0)
}

/// The determinant in floating point, and a bound on its error.
///
/// Each vector is within 5 epsilons of the true one. That moves the determinant by at most 10 epsilons of the two
/// differences' lengths, and the arithmetic by under as much again.
fn estimate(a: &Vertex, b: &Vertex, point: &Vertex) -> (f64, f64) {
    let steps = [b, point].map(|to| add_scaled(to.vector, -1.0, a.vector));
    let size: f64 = steps.as_flattened().iter().map(|part| part.abs()).sum();
    (dot(a.vector, cross(steps[0], steps[1])), 32.0 * f64::EPSILON * size + 1e-28)
}

fn sign_beyond(value: &BigInt, noise_bits: u64) -> Ordering {
    if value.bits() <= noise_bits { Ordering::Equal } else { value.cmp(&BigInt::ZERO) }
}

#[cold]
fn precise_determinant(positions: [Xy; 3]) -> BigInt {
    let [a, b, c] = positions.map(|position| {
        let [[sin_lon, cos_lon], [sin_lat, cos_lat]] = position.map(cached_sin_cos);
        [times(&cos_lat, &cos_lon), times(&cos_lat, &sin_lon), sin_lat]
    });
    let minor = |i: usize, j: usize| times(&b[i], &c[j]) - times(&b[j], &c[i]);
    times(&a[0], &minor(1, 2)) + times(&a[1], &minor(2, 0)) + times(&a[2], &minor(0, 1))
}

fn times(a: &BigInt, b: &BigInt) -> BigInt {
    (a * b) >> PRECISION
}

/// A doubt tends to bring more about the same few vertices, so each thread keeps its latest angles.
fn cached_sin_cos(degrees: f64) -> [BigInt; 2] {
    const KEPT: usize = 1024;
    thread_local! {
        static RECENT: RefCell<Map<u64, [BigInt; 2]>> = RefCell::default();
    }
    RECENT.with_borrow_mut(|recent| {
        if recent.len() >= KEPT {
            recent.clear();
        }
        recent.entry(degrees.to_bits()).or_insert_with(|| sin_cos(degrees)).clone()
    })
}

/// The sine and cosine of a canonical ordinate, by Taylor's series about the nearest right angle.
fn sin_cos(degrees: f64) -> [BigInt; 2] {
    // Machin's formula, with 32 spare bits.
    static PI: LazyLock<BigInt> = LazyLock::new(|| {
        (arccot(5, PRECISION + 32) * 16_u32 - arccot(239, PRECISION + 32) * 4_u32) >> 32_u32
    });
    let right_angles = (degrees / 90.0).round();
    let steps = ((degrees - 90.0 * right_angles) * STEPS_PER_DEGREE) as i128;
    let radians: BigInt = (&*PI * steps.unsigned_abs() / 180_u32) >> 64_u32;
    let mut sums = [BigInt::ZERO, BigInt::ZERO];
    let mut term = BigInt::from(1) << PRECISION;
    let mut power = 0_u32;
    while !term.is_zero() {
        let sum = &mut sums[power as usize % 2];
        if power % 4 < 2 {
            *sum += &term
        } else {
            *sum -= &term
        }
        power += 1;
        term = times(&term, &radians) / power;
    }
    let [cos, sin] = sums;
    let sin = if steps < 0 { -sin } else { sin };
    match (right_angles as i32).rem_euclid(4) {
        0 => [sin, cos],
        1 => [cos, -sin],
        2 => [-sin, -cos],
        _ => [-cos, sin],
    }
}

/// The angle whose cotangent is `x`, by Gregory's series.
fn arccot(x: u32, bits: u64) -> BigInt {
    let mut power = (BigInt::from(1) << bits) / x;
    let mut sum = BigInt::ZERO;
    let mut divisor = 1_u32;
    while !power.is_zero() {
        sum += &power / divisor;
        power = -power / (x * x);
        divisor += 2;
    }
    sum
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::canonical;

    #[test]
    fn true_coincidences_are_found_and_one_bit_undoes_them() {
        let triples: [[Xy; 3]; 3] = [
            [[10.0, -10.0], [30.0, 10.0], [20.0, 0.0]],
            [[170.5, 33.25], [-169.5, -33.25], [-179.5, 0.0]],
            [[0.0, 0.0], [179.0, 0.0], [90.0, 0.0]],
        ];
        for [a, b, [x, y]] in triples {
            assert_eq!(side(a, b, [x, y]), Ordering::Equal);
            assert_eq!(side(a, b, [x, y + 1.0 / STEPS_PER_DEGREE]), Ordering::Greater);
            assert_eq!(side(a, b, [x, y - 1.0 / STEPS_PER_DEGREE]), Ordering::Less);
        }
        assert_eq!(side([0.0, 0.0], [90.0, 45.0], [-90.0, -45.0]), Ordering::Equal);
    }

    #[test]
    fn the_estimate_keeps_within_its_bound() {
        let random = &mut StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let centre = [random.random_range(-180.0..180.0), random.random_range(-90.0..90.0)];
            let size = 10_f64.powf(random.random_range(-14.0..2.5));
            let positions = [(); 3].map(|()| {
                let [x, y]: Xy = centre.map(|at: f64| at + size * random.random_range(-1.0..1.0));
                canonical([x, y.clamp(-90.0, 90.0)])
            });
            let [a, b, c] = positions.map(Vertex::from);
            let (value, error) = estimate(&a, &b, &c);
            let precise = precise_determinant(positions).to_f64().unwrap();
            let precise = precise / 2_f64.powi(PRECISION as i32);
            assert!((value - precise).abs() <= error / 4.0, "{positions:?}");
        }
    }
}
