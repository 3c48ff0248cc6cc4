//! Affine transformations.

use crate::{Coord, Geometry};

/// The rows that give the new x, y and z: the factors of x, y and z, then an offset.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Affine(pub [[f64; 4]; 3]);

impl Affine {
    /// Multiplies each of x, y and z by its factor, then adds its offset.
    pub fn scale_then_move([x, y, z]: [f64; 3], [dx, dy, dz]: [f64; 3]) -> Self {
        Self([[x, 0.0, 0.0, dx], [0.0, y, 0.0, dy], [0.0, 0.0, z, dz]])
    }

    /// Turns the axis `from` towards the axis `to` by the angle that has this sine and cosine,
    /// about `center`, which is given on those two axes. The axes x, y and z are 0, 1 and 2.
    #[inline]
    pub fn rotation([from, to]: [usize; 2], (sin, cos): (f64, f64), center: [f64; 2]) -> Self {
        let Self(mut rows) = Self::scale_then_move([1.0; 3], [0.0; 3]);
        rows[from][from] = cos;
        rows[from][to] = -sin;
        rows[to][from] = sin;
        rows[to][to] = cos;
        rows[from][3] = center[0] - cos * center[0] + sin * center[1];
        rows[to][3] = center[1] - sin * center[0] - cos * center[1];
        Self(rows)
    }

    /// Appends the transformed copy of `geometry`. M is unchanged.
    #[inline]
    pub fn append(self, geometry: Geometry<'_>, out: &mut Vec<u8>) {
        // A zero factor must not let an unknown height, which is NaN, spoil x and y.
        let height = |factor: f64, z: f64| if factor == 0.0 { 0.0 } else { factor * z };
        super::append_mapped(geometry, out, |Coord { x, y, z, m }| {
            let [x, y, z] = self.0.map(|[a, b, c, offset]| a * x + b * y + height(c, z) + offset);
            Coord { x, y, z, m }
        })
    }
}
