//! S2 cells: the squares of a quadtree on each face of a cube, numbered along a Hilbert curve.

use craton_geometry::geodesy::{self, EdgeModel, Ellipsoid};
use craton_geometry::{
    Bounded, Coord, Dimensions, Geometry, GeometryError, Indexes, Location, Operand, Result, Wkb,
    Xy,
};

use super::h3::check_count;
use super::walk::{self, FIX, Size};

/// The finest level.
pub const MAX_LEVEL: u32 = 30;

/// For each orientation of the curve, the quadrants that it visits in turn, each as `2i + j`.
const QUADRANTS: [[u32; 4]; 4] = [[0, 1, 3, 2], [0, 2, 3, 1], [3, 2, 0, 1], [3, 1, 0, 2]];
/// How the orientation changes on entering each of those.
const TURNS: [usize; 4] = [1, 0, 0, 3];

/// A cell's id: three bits for its face, two for each level, then a one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell(u64);

impl Cell {
    /// The cell that SQL's signed integer stands for.
    pub fn from_id(id: i64) -> Result<Self> {
        let bits = id.cast_unsigned();
        let zeros = id.trailing_zeros();
        if bits >> 61 < 6 && zeros <= 2 * MAX_LEVEL && zeros.is_multiple_of(2) {
            return Ok(Self(bits));
        }
        Err(GeometryError::new(format!("{id} is not an S2 cell")))
    }

    /// The integer that stands for it. Those of the last two faces are negative.
    pub fn id(self) -> i64 {
        self.0.cast_signed()
    }

    fn face(face: u64) -> Self {
        Self((face << 61) | (1 << 60))
    }

    fn level(self) -> u32 {
        MAX_LEVEL - self.0.trailing_zeros() / 2
    }

    /// Half of the range of ids that its descendants have.
    fn half_range(self) -> u64 {
        1 << self.0.trailing_zeros()
    }

    fn child(self, index: usize) -> Self {
        Self(self.0 - self.half_range() + (2 * index as u64 + 1) * (self.half_range() >> 2))
    }

    /// The cell that holds a longitude and latitude.
    pub fn at(position: Xy, level: u32) -> Result<Self> {
        geodesy::check_position(position)?;
        let [(sin_lon, cos_lon), (z, cos_lat)] = position.map(|at| at.to_radians().sin_cos());
        let point @ [x, y, _] = [cos_lon * cos_lat, sin_lon * cos_lat, z];
        let axis = (0..3)
            .fold(0, |best, axis| if point[axis].abs() >= point[best].abs() { axis } else { best });
        let face = if point[axis] < 0.0 { axis + 3 } else { axis };
        let on_face = [[y, z], [-x, z], [-x, -y], [z, y], [z, -x], [-y, -x]][face];
        let [i, j] = on_face.map(|ordinate| {
            // The quadratic projection makes the cells of a level nearly equal in area.
            let u = ordinate / point[axis];
            let half = (1.0 + 3.0 * u.abs()).sqrt() / 2.0;
            let share = if u >= 0.0 { half } else { 1.0 - half };
            ((share * f64::from(1_u32 << level)) as u32).min((1 << level) - 1)
        });
        let mut cell = Self::face(face as u64);
        let mut orientation = face & 1;
        for bit in (0..level).rev() {
            let quadrant = 2 * ((i >> bit) & 1) + ((j >> bit) & 1);
            let index = QUADRANTS[orientation].iter().take_while(|it| **it != quadrant).count();
            cell = cell.child(index);
            orientation ^= TURNS[index];
        }
        Ok(cell)
    }

    /// The position at these shares of its width and its height.
    fn position(self, shares: Xy) -> Coord {
        let face = (self.0 >> 61) as usize;
        let mut corner = [0; 2];
        let mut orientation = face & 1;
        for level in 1..=self.level() {
            let index = ((self.0 >> (61 - 2 * level)) & 3) as usize;
            let quadrant = QUADRANTS[orientation][index];
            corner = [2 * corner[0] + (quadrant >> 1), 2 * corner[1] + (quadrant & 1)];
            orientation ^= TURNS[index];
        }
        let [u, v] = [0, 1].map(|axis| {
            let share = (f64::from(corner[axis]) + shares[axis]) / f64::from(1_u32 << self.level());
            ((4.0 * share.max(1.0 - share).powi(2) - 1.0) / 3.0).copysign(share - 0.5)
        });
        let [x, y, z] =
            [[1.0, u, v], [-u, 1.0, v], [-u, -v, 1.0], [-1.0, -v, -u], [v, -1.0, -u], [v, u, -1.0]]
                [face];
        Coord::xy(y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees())
    }

    /// Its corners, anticlockwise. Its sides are the great-circle arcs between them.
    pub fn corners(self) -> [Coord; 4] {
        [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]].map(|at| self.position(at))
    }

    /// Its four corners as a polygon of the plane, cut at the antimeridian as an H3 cell is.
    pub fn boundary(self) -> Result<Wkb> {
        let corners = self.corners();
        let mut ring: Vec<Coord> = corners.to_vec();
        if let Some(index) = corners.iter().position(|corner| corner.y.abs() == 90.0) {
            // On the map, a corner at a pole is an edge between the meridians of the corners beside it.
            let pole = corners[index].y;
            ring[index] = Coord::xy(corners[(index + 3) % 4].x, pole);
            ring.insert(index + 1, Coord::xy(corners[(index + 1) % 4].x, pole));
            // Such a cell lies wholly east or wholly west, which settles the sign of 180.
            let middle = self.position([0.5; 2]).x;
            for corner in ring.iter_mut().filter(|corner| corner.x.abs() == 180.0) {
                corner.x = corner.x.copysign(middle);
            }
        }
        ring.push(ring[0]);
        geodesy::on_map(Wkb::polygon(Dimensions::Xy, ring).view()?)
    }
}

/// Every cell of `level` that the geometry meets, in the order of the curve.
pub fn cover(geometry: Geometry<'_>, edge_model: EdgeModel<'_>, level: u32) -> Result<Vec<Cell>> {
    let sphere = 4.0 * std::f64::consts::PI * Ellipsoid::SPHERE.least_radius().powi(2);
    let area = sphere / 6.0 / f64::from(2 * level).exp2();
    let size = Size { side: area.sqrt(), area };
    let met = walk::along_edges(geometry, edge_model, size, |position| Cell::at(position, level))?;
    let mut boundary_cells = Vec::from_iter(met.by_rings);
    boundary_cells.sort_unstable();
    let mut cells: Vec<Cell> =
        met.by_points_and_lines.into_iter().chain(boundary_cells.clone()).collect();
    if !boundary_cells.is_empty() {
        let polygons = geodesy::on_map(met.densified.view()?)?;
        let mut indexes = Indexes::default();
        let mut polygons =
            Operand { bounded: Bounded::new(polygons.view()?), indexes: &mut indexes };
        for face in 0..6 {
            fill(Cell::face(face), level, &boundary_cells, &mut polygons, &mut cells)?;
        }
    }
    cells.sort_unstable();
    cells.dedup();
    Ok(cells)
}

/// Adds the descendants of `cell` that lie in `polygons`. A cell that holds none of the sorted `boundary_cells`
/// is wholly inside or wholly outside.
fn fill(
    cell: Cell,
    level: u32,
    boundary_cells: &[Cell],
    polygons: &mut Operand<'_>,
    cells: &mut Vec<Cell>,
) -> Result<()> {
    let ids = cell.0 - cell.half_range()..cell.0 + cell.half_range();
    let before = |id: u64| boundary_cells.partition_point(|other| other.0 < id);
    let boundary_cells = &boundary_cells[before(ids.start)..before(ids.end)];
    if boundary_cells.is_empty() {
        if polygons.locate(cell.position([0.5; 2]).position()) != Location::Exterior {
            let count = 1_u64 << (2 * (level - cell.level()));
            let half = 1_u64 << (2 * (MAX_LEVEL - level));
            check_count(cells.len() as f64 + count as f64, FIX)?;
            cells.extend((0..count).map(|index| Cell(ids.start + (2 * index + 1) * half)));
        }
    } else if cell.level() < level {
        for index in 0..4 {
            fill(cell.child(index), level, boundary_cells, polygons, cells)?;
        }
    }
    Ok(())
}
