//! Great-circle arcs between unit vectors.

use crate::Xy;

/// A direction in space.
pub type Vector = [f64; 3];

/// The least and the greatest corner of a box round part of the unit sphere.
pub type Box3 = [[f64; 3]; 2];

pub(super) const NO_BOX: Box3 = [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]];

/// A bound on the rounding in a unit vector: about 10 nanometres on the ground.
pub(super) const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// The point of the unit sphere at a longitude and latitude: x towards (0, 0), z to the north pole.
#[inline]
pub fn unit_vector([lon, lat]: Xy) -> [f64; 3] {
    let (sin_lon, cos_lon) = super::wrap_longitude(lon).to_radians().sin_cos();
    let (sin_lat, cos_lat) = lat.to_radians().sin_cos();
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// The longitude and latitude that a vector of any length points to.
pub fn position([x, y, z]: Vector) -> Xy {
    [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
}

/// The dot product.
#[inline]
pub fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The cross product.
#[inline]
pub fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// `a` plus `factor` times `b`.
#[inline]
pub fn add_scaled(a: Vector, factor: f64, b: Vector) -> Vector {
    [0, 1, 2].map(|axis| a[axis] + factor * b[axis])
}

pub(super) fn norm(a: Vector) -> f64 {
    dot(a, a).sqrt()
}

/// The unit vector along `a`, unless it has no length.
pub fn normalize(a: Vector) -> Option<Vector> {
    let length = norm(a);
    (length > 0.0).then(|| a.map(|part| part / length))
}

/// The straight distance between two vectors, which grows with the angle between them.
pub fn chord(a: Vector, b: Vector) -> f64 {
    norm(add_scaled(a, -1.0, b))
}

pub(super) fn union(a: &Box3, b: &Box3) -> Box3 {
    [
        [0, 1, 2].map(|axis| a[0][axis].min(b[0][axis])),
        [0, 1, 2].map(|axis| a[1][axis].max(b[1][axis])),
    ]
}

/// The least straight distance between two boxes.
pub(super) fn gap(a: &Box3, b: &Box3) -> f64 {
    norm([0, 1, 2].map(|axis| (a[0][axis] - b[1][axis]).max(b[0][axis] - a[1][axis]).max(0.0)))
}

/// The minor great-circle arc from one unit vector to another, which may be the same one.
#[derive(Debug, Clone, Copy)]
pub struct Arc(pub Vector, pub Vector);

impl Arc {
    /// The unit normal of its plane, on its left.
    pub fn normal(self) -> Option<Vector> {
        // Crossing with the difference keeps the digits that nearly parallel ends would cancel.
        normalize(cross(self.0, add_scaled(self.1, -1.0, self.0)))
    }

    /// Its length in radians.
    pub fn angle(self) -> f64 {
        2.0 * chord(self.0, self.1).atan2(norm(add_scaled(self.0, 1.0, self.1)))
    }

    /// The point `fraction` of the way along it.
    pub fn at(self, fraction: f64) -> Vector {
        let (sin, cos) = (fraction * self.angle()).sin_cos();
        let onward = |normal| add_scaled(self.0.map(|part| part * cos), sin, cross(normal, self.0));
        self.normal().map_or(self.0, onward)
    }

    /// The box of its chord, widened by the most that the arc strays from the chord.
    pub fn bounds(self) -> Box3 {
        let margin = (1.0 - norm(add_scaled(self.0, 1.0, self.1)) / 2.0).abs() + ROUNDING;
        let [min, max] = union(&[self.0; 2], &[self.1; 2]);
        [min.map(|low| low - margin), max.map(|high| high + margin)]
    }

    /// Its point that is nearest to `point`.
    pub fn nearest(self, point: Vector) -> Vector {
        let Self(start, end) = self;
        let from_start = add_scaled(point, -1.0, start);
        let from_end = add_scaled(point, -1.0, end);
        let foot = self.normal().and_then(|normal| {
            let is_abreast = dot(from_start, cross(normal, start)) > 0.0
                && dot(from_end, cross(normal, end)) < 0.0;
            is_abreast.then(|| normalize(add_scaled(point, -dot(from_start, normal), normal)))?
        });
        foot.unwrap_or(if norm(from_start) <= norm(from_end) { start } else { end })
    }

    /// The point of each arc that is nearest to the other.
    pub fn nearest_pair(self, other: Arc) -> [Vector; 2] {
        let ours = [self.0, self.1].map(|end| [end, other.nearest(end)]);
        // A crossing is only one more candidate, so rounding cannot make distant arcs meet.
        let theirs = [other.0, other.1].into_iter().chain(other.through_plane_of(self));
        let pairs = theirs.map(|point| [self.nearest(point), point]).chain(ours);
        pairs.min_by(|[a, b], [c, d]| chord(*a, *b).total_cmp(&chord(*c, *d))).unwrap_or(ours[0])
    }

    /// Where this arc passes through the plane of `other`.
    fn through_plane_of(self, other: Arc) -> Option<Vector> {
        let normal = other.normal()?;
        let [start, end] = [self.0, self.1].map(|end| dot(add_scaled(end, -1.0, other.0), normal));
        let along = add_scaled(self.1, -1.0, self.0);
        (start * end < 0.0).then(|| normalize(add_scaled(self.0, start / (start - end), along)))?
    }
}
