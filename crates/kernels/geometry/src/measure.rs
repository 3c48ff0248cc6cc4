//! Area by the shoelace formula, length and centroid in the plane.
//!
//! Products are taken relative to a ring's first vertex, so that a small shape far from the origin
//! keeps its precision.

use crate::{Coords, Dimensions, Geometry, Rings, Shape, Xy};

/// The square of the distance between two positions.
#[inline]
pub fn squared_distance(a: Xy, b: Xy) -> f64 {
    let dx = b[0] - a[0];
    let dy = b[1] - a[1];
    dx * dx + dy * dy
}

/// The distance between two positions.
#[inline]
pub fn distance(a: Xy, b: Xy) -> f64 {
    squared_distance(a, b).sqrt()
}

/// The sum of `term` over the segments of `coords`.
#[inline(always)]
fn sum_segments<const N: usize>(coords: Coords<'_>, term: impl Fn(Xy, Xy) -> [f64; N]) -> [f64; N] {
    match coords.dimensions() {
        Dimensions::Xy => sum_strided::<16, N>(coords.bytes(), term),
        Dimensions::Xyz | Dimensions::Xym => sum_strided::<24, N>(coords.bytes(), term),
        Dimensions::Xyzm => sum_strided::<32, N>(coords.bytes(), term),
    }
}

#[inline(always)]
fn sum_strided<const STRIDE: usize, const N: usize>(
    bytes: &[u8],
    term: impl Fn(Xy, Xy) -> [f64; N],
) -> [f64; N] {
    // Independent sums, so that no addition waits for the one before and the loop is vectorized.
    const LANES: usize = 4;
    let position = |coord: &[u8; STRIDE]| {
        let ordinates = coord.as_chunks().0;
        [f64::from_le_bytes(ordinates[0]), f64::from_le_bytes(ordinates[1])]
    };
    let coords = bytes.as_chunks::<STRIDE>().0;
    let Some(segment_count) = coords.len().checked_sub(1) else { return [0.0; N] };
    let (starts, last_starts) = coords[..segment_count].as_chunks::<LANES>();
    let (ends, last_ends) = coords[1..].as_chunks::<LANES>();
    let mut lanes = [[0.0; LANES]; N];
    for (starts, ends) in starts.iter().zip(ends) {
        for lane in 0..LANES {
            let terms = term(position(&starts[lane]), position(&ends[lane]));
            lanes.iter_mut().zip(terms).for_each(|(sums, term)| sums[lane] += term);
        }
    }
    let mut sums = lanes.map(|[a, b, c, d]| (a + b) + (c + d));
    for (start, end) in last_starts.iter().zip(last_ends) {
        let terms = term(position(start), position(end));
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    sums
}

/// The area that a ring encloses: positive if it runs counterclockwise.
pub fn signed_area(ring: Coords<'_>) -> f64 {
    let Some([x, _]) = ring.positions().next() else { return 0.0 };
    let [twice] = sum_segments(ring, |a, b| [((a[0] - x) + (b[0] - x)) * (b[1] - a[1])]);
    twice / 2.0
}

/// The length of a line or a ring.
pub fn path_length(path: Coords<'_>) -> f64 {
    sum_segments(path, |a, b| [distance(a, b)])[0]
}

#[inline]
fn sum_parts(geometry: Geometry<'_>, measure: impl Fn(Shape<'_>) -> f64) -> f64 {
    let mut sum = 0.0;
    geometry.for_each_part(&mut |part| sum += measure(part.shape()));
    sum
}

/// Each ring with 1 if it adds to the area, and -1 if it is a hole.
fn signed(rings: Rings<'_>) -> impl Iterator<Item = (Coords<'_>, f64)> {
    rings.enumerate().map(|(index, ring)| (ring, if index == 0 { 1.0 } else { -1.0 }))
}

/// The area of the polygons.
pub fn area(geometry: Geometry<'_>) -> f64 {
    sum_parts(geometry, |shape| match shape {
        Shape::Polygon(rings) => {
            signed(rings).map(|(ring, sign)| sign * signed_area(ring).abs()).sum()
        }
        _ => 0.0,
    })
}

/// The length of the lines.
pub fn length(geometry: Geometry<'_>) -> f64 {
    sum_parts(geometry, |shape| match shape {
        Shape::LineString(coords) => path_length(coords),
        _ => 0.0,
    })
}

/// The length of the polygons' rings.
pub fn perimeter(geometry: Geometry<'_>) -> f64 {
    sum_parts(geometry, |shape| match shape {
        Shape::Polygon(rings) => rings.map(path_length).sum(),
        _ => 0.0,
    })
}

/// A weighted mean of positions.
#[derive(Default)]
struct Mean {
    origin: Option<Xy>,
    weight: f64,
    moment: Xy,
}

impl Mean {
    /// Adds a weight whose moment is taken about `about`.
    #[inline]
    fn add(&mut self, about: Xy, [weight, x, y]: [f64; 3]) {
        let origin = *self.origin.get_or_insert(about);
        self.weight += weight;
        self.moment[0] += x + weight * (about[0] - origin[0]);
        self.moment[1] += y + weight * (about[1] - origin[1]);
    }

    fn position(&self) -> Option<Xy> {
        if self.weight == 0.0 {
            return None;
        }
        let origin = self.origin?;
        Some([0, 1].map(|axis| origin[axis] + self.moment[axis] / self.weight))
    }
}

/// The centre of mass of the polygons. Where there is no area it is that of the lines and rings,
/// and where there is no length, that of the points.
pub fn centroid(geometry: Geometry<'_>) -> Option<Xy> {
    if let Some(point) = geometry.as_point() {
        return Some(point.position());
    }
    centroid_of_area(geometry)
        .or_else(|| centroid_of_length(geometry))
        .or_else(|| centroid_of_points(geometry))
}

fn centroid_of_area(geometry: Geometry<'_>) -> Option<Xy> {
    let mut mean = Mean::default();
    geometry.for_each_part(&mut |part| {
        for (ring, sign) in part.rings().into_iter().flat_map(signed) {
            let Some([x, y]) = ring.positions().next() else { continue };
            // Each segment makes a triangle with the first vertex.
            let [twice_area, moment_x, moment_y] = sum_segments(ring, |a, b| {
                let a = [a[0] - x, a[1] - y];
                let b = [b[0] - x, b[1] - y];
                let cross = a[0] * b[1] - a[1] * b[0];
                [cross, cross * (a[0] + b[0]), cross * (a[1] + b[1])]
            });
            let sign = sign * twice_area.signum();
            mean.add([x, y], [3.0 * twice_area, moment_x, moment_y].map(|sum| sign * sum));
        }
    });
    mean.position()
}

fn centroid_of_length(geometry: Geometry<'_>) -> Option<Xy> {
    let mut mean = Mean::default();
    geometry.for_each_sequence(|path| {
        let Some([x, y]) = path.positions().next() else { return };
        let sums = sum_segments(path, |a, b| {
            let length = distance(a, b);
            [2.0 * length, length * ((a[0] - x) + (b[0] - x)), length * ((a[1] - y) + (b[1] - y))]
        });
        mean.add([x, y], sums);
    });
    mean.position()
}

/// A line or a ring of no length counts as one point.
fn centroid_of_points(geometry: Geometry<'_>) -> Option<Xy> {
    let mut mean = Mean::default();
    geometry.for_each_sequence(|coords| {
        if let Some(position) = coords.positions().next() {
            mean.add(position, [1.0, 0.0, 0.0]);
        }
    });
    mean.position()
}

/// How far along the segment from `start` to `end`, from 0 to 1, it comes nearest to `position`.
#[inline]
pub(crate) fn nearest_fraction(start: Xy, end: Xy, position: Xy) -> f64 {
    let dx = end[0] - start[0];
    let dy = end[1] - start[1];
    let along = (position[0] - start[0]) * dx + (position[1] - start[1]) * dy;
    if along <= 0.0 { 0.0 } else { (along / (dx * dx + dy * dy)).min(1.0) }
}

/// The square of the distance from `position` to the segment from `start` to `end`.
#[inline]
pub(crate) fn squared_offset(start: Xy, end: Xy, position: Xy) -> f64 {
    let dx = end[0] - start[0];
    let dy = end[1] - start[1];
    let px = position[0] - start[0];
    let py = position[1] - start[1];
    let along = px * dx + py * dy;
    let squared_length = dx * dx + dy * dy;
    if along <= 0.0 {
        px * px + py * py
    } else if along >= squared_length {
        squared_distance(end, position)
    } else {
        (px * dy - py * dx).powi(2) / squared_length
    }
}
