//! Random points in polygons.

use crate::topology::raw;
use crate::{Coord, Dimensions, Geometry, GeometryError, Result, Wkb, limit, measure, validity};

/// SplitMix64. It is spelled out so that a seed gives the same points in every release.
struct Random(u64);

impl Random {
    /// A number from 0 up to 1.
    fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }
}

/// `count` points spread uniformly over valid polygons. They depend only on the polygons and `seed`.
///
/// Each is drawn from a triangle chosen by its area, so a sliver takes no longer than a square.
pub fn points_in(polygons: Geometry<'_>, count: usize, seed: u64) -> Result<Wkb> {
    limit::vertices(count as f64, "ask for fewer points")?;
    validity::check(polygons)?;
    let triangles = raw::triangulate(polygons)?;
    let mut total = 0.0;
    let mut by_area = Vec::new();
    triangles.view()?.for_each_sequence(|ring| {
        total += measure::signed_area(ring).abs();
        by_area.push((total, [0, 1, 2].map(|corner| ring.xy(corner))));
    });
    if !total.is_normal() {
        return Err(GeometryError::new("the polygons' area is too small or too large to sample"));
    }
    // Polygons of one shape must not all get the same pattern.
    let [x, y] = by_area[0].1[0].map(f64::to_bits);
    let mut random = Random(seed.wrapping_mul(0x2545_f491_4f6c_dd1d) ^ x ^ y.rotate_left(29));
    let mut draw = || {
        let area = random.next() * total;
        let index = by_area.partition_point(|(up_to, _)| *up_to <= area);
        let [a, b, c] = by_area[index.min(by_area.len() - 1)].1.map(|[x, y]| Coord::xy(x, y));
        a.toward(b.toward(c, random.next()), random.next().sqrt())
    };
    Ok(Wkb::multipoint(Dimensions::Xy, &Vec::from_iter((0..count).map(|_| draw()))))
}
