//! A grid whose rows and columns are curves, so that only the centre of each cell is known.

use craton_geometry::Xy;
use craton_geometry::geodesy::unit_vector;
use craton_index::ThreadPool;
use craton_index::rtree::PackedRTree;

type Point = [f64; 3];

/// Finds the cell whose centre is nearest to a position.
pub(crate) struct Curvilinear {
    /// The cells' centres, row by row. Longitudes and latitudes are held as unit vectors, which
    /// have no antimeridian. An unknown centre is NaN.
    centres: Vec<Point>,
    size: [usize; 2],
    is_geographic: bool,
    tree: PackedRTree<3>,
}

fn in_space([x, y]: Xy, is_geographic: bool) -> Point {
    if is_geographic { unit_vector([x, y]) } else { [x, y, 0.0] }
}

fn squared_gap(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum()
}

impl Curvilinear {
    /// `centres` has a position for each cell, row by row.
    pub fn new(centres: &[Xy], size: [usize; 2], is_geographic: bool) -> Self {
        let centres: Vec<Point> = centres.iter().map(|at| in_space(*at, is_geographic)).collect();
        let boxes: Vec<_> = centres.iter().map(|centre| [*centre; 2]).collect();
        Self { tree: PackedRTree::new(&boxes, ThreadPool::SERIAL), centres, size, is_geographic }
    }

    /// The column and row of the cell at `position`, unless that is outside the grid.
    pub fn cell_at(&self, position: Xy) -> Option<[u32; 2]> {
        if !position.iter().all(|ordinate| ordinate.is_finite()) {
            return None;
        }
        let point = in_space(position, self.is_geographic);
        let mut nearest = (f64::INFINITY, u32::MAX);
        self.tree.nearest(&[point; 2], |cell, _| {
            let found = (squared_gap(point, self.centres[cell as usize]), cell);
            if found < nearest {
                nearest = found;
            }
            nearest.0
        });
        let (gap, cell) = nearest;
        let centre = *self.centres.get(cell as usize)?;
        let cell = [cell as usize % self.size[0], cell as usize / self.size[0]];
        // Where a cell lacks a neighbour, the mirror image of the opposite one stands in for it.
        let mut squared_radius: f64 = 0.0;
        for step in [[1, 0], [-1, 0], [0, 1], [0, -1]] {
            let Some(neighbour) = self.centre_beside(cell, step) else { continue };
            let mirrored = std::array::from_fn(|axis| 2.0 * centre[axis] - neighbour[axis]);
            let is_outer = self.centre_beside(cell, step.map(|along| -along)).is_none();
            if is_outer && squared_gap(point, mirrored) < gap {
                return None;
            }
            squared_radius = squared_radius.max(squared_gap(centre, neighbour));
        }
        // Rounding may have moved a point off the centre of a cell that has no neighbours.
        (gap <= squared_radius.max(1e-18)).then_some(cell.map(|at| at as u32))
    }

    fn centre_beside(&self, cell: [usize; 2], step: [isize; 2]) -> Option<Point> {
        let along = |axis: usize| {
            cell[axis].checked_add_signed(step[axis]).filter(|at| *at < self.size[axis])
        };
        let centre = self.centres[along(1)? * self.size[0] + along(0)?];
        centre.iter().all(|part| part.is_finite()).then_some(centre)
    }
}
