//! Recursive bisection of a geometry, until each piece has few enough vertices.

use super::{Operand, Overlay, rectangle_in_geos};
use crate::topology::{from_geos_as, to_geos};
use crate::{Bounded, Bounds, Geometry, Kind, Result, Shape, Wkb, edit, interrupt, limit, measure};

/// Past this many cuts a piece is as narrow as doubles allow.
const MAX_DEPTH: usize = 50;

/// Pieces of at most `max_vertices` that together make the parts of the highest dimension.
pub fn subdivide(
    operand: &Operand<'_>,
    max_vertices: i64,
    grid_size: Option<f64>,
) -> Result<Vec<Wkb>> {
    let max_vertices =
        limit::between("the number of vertices", max_vertices, 5, i32::MAX.into())? as usize;
    let whole = operand.to_wkb()?;
    let grid = operand.grid(grid_size)?;
    let whole = whole.view()?;
    let mut subdivider =
        Subdivider { dimension: whole.dimension(), max_vertices, grid, pieces: Vec::new() };
    subdivider.cut(whole, 0)?;
    Ok(subdivider.pieces)
}

struct Subdivider {
    dimension: usize,
    max_vertices: usize,
    grid: Option<f64>,
    pieces: Vec<Wkb>,
}

impl Subdivider {
    fn cut(&mut self, geometry: Geometry<'_>, depth: usize) -> Result<()> {
        interrupt::check();
        if let Shape::Collection(mut members) = geometry.shape()
            && geometry.kind() != Kind::MultiPoint
        {
            return members.try_for_each(|member| self.cut(member, depth));
        }
        if geometry.is_empty() || geometry.dimension() < self.dimension {
            return Ok(());
        }
        let Bounds { min, max } = Bounded::new(geometry).bounds;
        let width = max[0] - min[0];
        let height = max[1] - min[1];
        let axis = usize::from(width <= height);
        let at = cut_ordinate(geometry, axis, min[axis], max[axis]);
        // On a grid, cuts land on its lines, and a piece one cell wide cannot be cut.
        let at = self.grid.map_or(at, |size| (at / size).round() * size);
        let can_cut = min[axis] < at && at < max[axis] && depth <= MAX_DEPTH;
        if geometry.coord_count() <= self.max_vertices || !can_cut {
            self.pieces.push(geometry.into());
            return Ok(());
        }
        let margin = width.max(height) + self.grid.unwrap_or(0.0);
        let around = Bounds { min: min.map(|end| end - margin), max: max.map(|end| end + margin) };
        let mut low = around;
        let mut high = around;
        let copy = to_geos(geometry)?;
        low.max[axis] = at;
        high.min[axis] = at;
        for half in [low, high] {
            let piece =
                Overlay::Intersection.in_geos(&copy, &rectangle_in_geos(half)?, self.grid)?;
            let piece = from_geos_as(&piece, geometry.dimensions())?;
            // Cuts leave vertices in the middle of straight edges, which would pile up.
            self.cut(edit::douglas_peucker(piece.view()?, 0.0, true).view()?, depth + 1)?;
        }
        Ok(())
    }
}

/// The middle of the range, or for a polygon the vertex nearest to it, which adds fewer vertices.
/// Where holes have most of the vertices, the cut goes through the largest.
fn cut_ordinate(geometry: Geometry<'_>, axis: usize, min: f64, max: f64) -> f64 {
    let middle = min.midpoint(max);
    let vertex = geometry.rings().and_then(|mut rings| {
        let shell = rings.next()?;
        let area = |ring| measure::signed_area(ring).abs();
        let hole = rings.max_by(|a, b| area(*a).total_cmp(&area(*b)));
        let ring =
            if geometry.coord_count() >= 2 * shell.len() { hole.unwrap_or(shell) } else { shell };
        let ordinates = ring.positions().map(|position| position[axis]);
        ordinates.min_by(|a, b| (a - middle).abs().total_cmp(&(b - middle).abs()))
    });
    let sliver = (max - min) * 1e-12;
    vertex.filter(|at| min + sliver < *at && *at < max - sliver).unwrap_or(middle)
}
