//! For each geometry, the row of a layer that it overlaps most.

use std::cmp::Ordering;

use arrow_array::{Array, BinaryViewArray};
use craton_geometry::Result;
use craton_geometry::geodesy::Ellipsoid;

use super::layer::Neighbour;
use super::shape::{Relation, Shape};
use super::{Overlayer, size};

/// Sizes that differ by less than this share are equal, since rounding could put either first.
const TIE: f64 = 1e-9;

impl Overlayer<'_> {
    /// For each [`valid`](super::valid) geometry, the row with which it shares most: by area, then
    /// by length, then by number of points. A tie goes to the least row by `order`.
    ///
    /// With an `ellipsoid`, coordinates are longitude and latitude, and sizes are measured on it.
    pub fn largest_overlaps(
        &mut self,
        wkb: &BinaryViewArray,
        ellipsoid: Option<Ellipsoid>,
        order: impl Fn(u32, u32) -> Ordering,
    ) -> Result<Vec<Option<u32>>> {
        let mut chosen = vec![None; wkb.len()];
        self.for_each(wkb, |row, shape, neighbours| {
            chosen[row as usize] = match neighbours {
                [] => None,
                [only] => Some(only.row),
                _ => {
                    largest(shape, neighbours, ellipsoid)?.into_iter().min_by(|a, b| order(*a, *b))
                }
            };
            Ok(())
        })?;
        Ok(chosen)
    }
}

/// The rows of the neighbours that share most with `shape`.
fn largest(
    shape: &Shape<'_>,
    neighbours: &[Neighbour<'_, '_>],
    ellipsoid: Option<Ellipsoid>,
) -> Result<Vec<u32>> {
    let mut related = Vec::with_capacity(neighbours.len());
    for neighbour in neighbours {
        related.push((neighbour, shape.relation(neighbour.shape)?));
    }
    let shares_area = |(neighbour, relation): &(&Neighbour<'_, '_>, Relation)| {
        shape.is_area() && neighbour.shape.is_area() && *relation != Relation::Touching
    };
    if related.iter().any(shares_area) {
        related.retain(shares_area);
    }
    if let [(only, _)] = related[..] {
        return Ok(vec![only.row]);
    }
    let mut sizes = Vec::with_capacity(related.len());
    for (neighbour, relation) in related {
        let piece = shape.intersection(neighbour.shape, relation)?;
        let piece = piece.view()?;
        let size = match piece.dimension() {
            2 => size::area(piece, ellipsoid)?,
            1 => size::length(piece, ellipsoid)?,
            _ => piece.coord_count() as f64,
        };
        sizes.push((neighbour.row, piece.dimension(), size));
    }
    let highest = sizes.iter().map(|(_, dimension, _)| *dimension).max();
    sizes.retain(|(_, dimension, _)| Some(*dimension) == highest);
    let most = sizes.iter().map(|(.., size)| *size).fold(0.0, f64::max);
    sizes.retain(|(.., size)| *size >= most * (1.0 - TIE));
    Ok(sizes.into_iter().map(|(row, ..)| row).collect())
}
