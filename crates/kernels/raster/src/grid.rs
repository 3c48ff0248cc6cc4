//! The georeferencing of a raster, whose columns and rows need not be evenly spaced.

use std::sync::Arc;

use craton_geometry::{Coord, Dimensions, Geometry, Kind, Wkb, Xy};

use crate::Affine;

/// The map between pixel coordinates, which are fractional columns and rows, and positions in the
/// raster's CRS.
#[derive(Debug, Clone, PartialEq)]
pub enum Grid {
    /// Every pixel is the same parallelogram.
    Regular(Affine),
    /// The x of each side of a column, and the y of each side of a row. Each list has at least two
    /// numbers, and strictly rises or falls. Beyond its ends, the outer pixels repeat.
    Rectilinear(Arc<[Vec<f64>; 2]>),
}

impl Grid {
    /// The position in the CRS of some pixel coordinates. Whole numbers are the corners of pixels.
    #[inline]
    pub fn to_world(&self, raster_xy: Xy) -> Xy {
        match self {
            Self::Regular(affine) => affine.to_world(raster_xy),
            Self::Rectilinear(sides) => {
                [0, 1].map(|axis| ordinate_at(&sides[axis], raster_xy[axis]))
            }
        }
    }

    /// The pixel coordinates of a position.
    #[inline]
    pub fn to_pixel(&self, position: Xy) -> Xy {
        match self {
            Self::Regular(affine) => affine.to_pixel(position),
            Self::Rectilinear(sides) => {
                [0, 1].map(|axis| to_fractional_index(&sides[axis], position[axis]))
            }
        }
    }

    /// Whether it reverses the direction of a ring, as it does where north is up.
    pub fn is_mirrored(&self) -> bool {
        match self {
            Self::Regular(affine) => affine.determinant() < 0.0,
            Self::Rectilinear(sides) => rises(&sides[0]) != rises(&sides[1]),
        }
    }

    /// Whether its rows or its columns run askew to the axes.
    pub fn is_rotated(&self) -> bool {
        matches!(self, Self::Regular(Affine(terms)) if terms[2] != 0.0 || terms[4] != 0.0)
    }

    /// The numbers that define it.
    pub fn terms(&self) -> Vec<f64> {
        match self {
            Self::Regular(affine) => affine.0.to_vec(),
            Self::Rectilinear(sides) => sides.concat(),
        }
    }

    /// The polygons of `area` in columns and rows, after `shift` is added to each x. On a
    /// rectilinear grid a straight edge bends at each side of a pixel, so it gains a vertex there.
    pub fn in_pixels(&self, area: Geometry<'_>, shift: f64) -> Wkb {
        let mut polygons: Vec<Vec<Vec<Xy>>> = Vec::new();
        area.for_each_part(&mut |part| {
            let rings = part.rings().into_iter().flatten();
            let paths =
                rings.map(|ring| self.follow(ring.positions().map(|[x, y]| [x + shift, y])));
            polygons.push(paths.collect());
        });
        Wkb::build(Dimensions::Xy, |out| {
            out.header(Kind::MultiPolygon);
            out.count(polygons.len());
            for rings in &polygons {
                out.header(Kind::Polygon);
                out.count(rings.len());
                for ring in rings {
                    out.path(ring.iter().map(|&[x, y]| Coord::xy(x, y)));
                }
            }
        })
    }

    fn follow(&self, positions: impl Iterator<Item = Xy>) -> Vec<Xy> {
        let mut raster_points = Vec::new();
        let mut previous = None;
        for to in positions {
            if let Some(from) = previous.replace(to) {
                let along =
                    |share: f64| [0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis]));
                let crossings = self.crossings(from, to).into_iter();
                raster_points.extend(crossings.map(|share| self.to_pixel(along(share))));
            }
            raster_points.push(self.to_pixel(to));
        }
        raster_points
    }

    /// The shares of the way from `from` to `to` at which the size of the pixels changes, in order.
    fn crossings(&self, from: Xy, to: Xy) -> Vec<f64> {
        let Self::Rectilinear(all_sides) = self else { return Vec::new() };
        let mut shares = Vec::new();
        for (axis, sides) in all_sides.iter().enumerate() {
            let [a, b] = [from, to].map(|end| sides_before(sides, end[axis]));
            let crossed = sides[a.min(b)..a.max(b)].iter();
            shares.extend(crossed.map(|side| (side - from[axis]) / (to[axis] - from[axis])));
        }
        shares.sort_unstable_by(f64::total_cmp);
        shares
    }
}

fn rises(sides: &[f64]) -> bool {
    sides[0] < sides[1]
}

/// How many of `sides` are at or before `ordinate`.
fn sides_before(sides: &[f64], ordinate: f64) -> usize {
    if rises(sides) {
        sides.partition_point(|side| *side <= ordinate)
    } else {
        sides.partition_point(|side| *side >= ordinate)
    }
}

fn ordinate_at(sides: &[f64], raster_xy: f64) -> f64 {
    let pixel = (raster_xy as usize).min(sides.len() - 2);
    let share = raster_xy - pixel as f64;
    // In this form a whole number gives its side exactly.
    (1.0 - share) * sides[pixel] + share * sides[pixel + 1]
}

fn to_fractional_index(sides: &[f64], ordinate: f64) -> f64 {
    let pixel = sides_before(sides, ordinate).clamp(1, sides.len() - 1) - 1;
    pixel as f64 + (ordinate - sides[pixel]) / (sides[pixel + 1] - sides[pixel])
}
