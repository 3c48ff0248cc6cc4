//! Finding the points that are within a cell index's margin of an edge.

use craton_geometry::{Bounds, Xy};

use super::frame::{Grid, Units, cell_point};
use super::piece::Piece;
use super::refine::Tables;

impl Tables {
    /// False only if every edge is further than the margin from `point`, along one axis or the other.
    #[inline]
    pub fn is_near_edge(&self, point @ [x, y]: Xy) -> bool {
        let margin = self.base.margin;
        let frame = &self.base.frame;
        // The extent already has the margin round it.
        frame.extent.covers(&Bounds::of_point(point)) && {
            let window = [[x - margin, y - margin], [x + margin, y + margin]];
            self.has_edge_near(self.top, [0, 0], window.map(|corner| frame.units(corner)), point)
        }
    }

    /// Searches the cells that `window` meets in the grid at `origin`.
    fn has_edge_near(&self, grid: Grid, origin: Units, window: [Units; 2], point: Xy) -> bool {
        let last = grid.side() as u32 - 1;
        let cells = |axis: usize| {
            let [first, last] =
                window.map(|at| (at[axis].saturating_sub(origin[axis]) >> grid.shift).min(last));
            (first..last + 1).map(move |cell| origin[axis] + (cell << grid.shift))
        };
        cells(1).any(|y| {
            cells(0).any(|x| match self.codes[grid.slot([x, y]) as usize] {
                code if code.is_grid() => {
                    self.has_edge_near(self.grids[code.index()], [x, y], window, point)
                }
                code if code.is_leaf() => {
                    let [low, high] = window.map(|corner| cell_point(corner, [x, y], grid.shift));
                    self.pieces_of(&self.leaves[code.index()]).iter().any(|piece| {
                        (0..2).all(|axis| {
                            (piece.min[axis] <= high[axis]) & (low[axis] <= piece.max[axis])
                        }) && piece.vertices > 0
                            && self.passes_near(piece, point)
                    })
                }
                _ => false,
            })
        })
    }

    /// Whether an edge of `piece` meets the square of the margin round `point`.
    fn passes_near(&self, piece: &Piece, point: Xy) -> bool {
        let margin = self.base.margin;
        let coords = piece.chain().coords(&self.base.wkb);
        let mut offsets = coords.positions().map(|[x, y]| [x - point[0], y - point[1]]);
        let mut last = offsets.next().unwrap_or_default();
        offsets.any(|b| {
            let a = std::mem::replace(&mut last, b);
            let is_aside = |axis: usize| {
                ((a[axis] > margin) & (b[axis] > margin))
                    | ((a[axis] < -margin) & (b[axis] < -margin))
            };
            let length = || (b[0] - a[0]).abs() + (b[1] - a[1]).abs();
            !(is_aside(0) | is_aside(1)) && (a[0] * b[1] - a[1] * b[0]).abs() <= margin * length()
        })
    }
}
