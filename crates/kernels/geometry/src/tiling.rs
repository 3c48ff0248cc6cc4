//! Regular tilings of the plane: squares, hexagons and map tiles.

use std::ops::RangeInclusive;

use crate::{Bounds, Coord, Dimensions, GeometryError, Result, Wkb, construct, limit};

/// A cell of a tiling that has one at the origin, with its column and row.
pub type Cell = (Wkb, i32, i32);

/// The squares of side `size` that meet `bounds`, column by column.
pub fn squares(size: f64, bounds: Bounds) -> Result<Vec<Cell>> {
    let [columns, rows] =
        [0, 1].map(|axis| [bounds.min[axis], bounds.max[axis]].map(|end| (end / size).floor()));
    cells(columns, [rows; 2], 5, |i, j| square(size, i, j))
}

/// The square in column `i` and row `j`.
pub fn square(size: f64, i: f64, j: f64) -> Wkb {
    construct::rectangle([i * size, j * size], [(i + 1.0) * size, (j + 1.0) * size])
}

/// The flat-topped hexagons of side `size` whose boxes meet `bounds`, column by column. Odd columns
/// lie half a cell higher.
pub fn hexagons(size: f64, Bounds { min, max }: Bounds) -> Result<Vec<Cell>> {
    let pitch = 1.5 * size;
    let height = 3_f64.sqrt() * size;
    let columns = [((min[0] - size) / pitch).ceil(), ((max[0] + size) / pitch).floor()];
    let rows = [0.5, 0.0].map(|lift| [min[1], max[1]].map(|y| (y / height + lift).floor()));
    cells(columns, rows, 7, |i, j| hexagon(size, i, j))
}

/// The hexagon in column `i` and row `j`.
pub fn hexagon(size: f64, i: f64, j: f64) -> Wkb {
    const CORNERS: [[f64; 2]; 7] =
        [[-1.0, 0.0], [-0.5, -0.5], [0.5, -0.5], [1.0, 0.0], [0.5, 0.5], [-0.5, 0.5], [-1.0, 0.0]];
    let height = 3_f64.sqrt() * size;
    let row = j + 0.5 * i.rem_euclid(2.0);
    let corners = CORNERS.map(|[x, y]| Coord::xy(size * (1.5 * i + x), height * (row + y)));
    Wkb::polygon(Dimensions::Xy, corners)
}

/// Each range is its first and last number. `rows` are those of even columns, then of odd ones.
fn cells(
    columns: [f64; 2],
    rows: [[f64; 2]; 2],
    vertices: usize,
    cell: impl Fn(f64, f64) -> Wkb,
) -> Result<Vec<Cell>> {
    let count = |[first, last]: [f64; 2]| last - first + 1.0;
    limit::vertices(count(columns) * count(rows[0]) * vertices as f64, "give a larger size")?;
    let rows = [numbers(rows[0])?, numbers(rows[1])?];
    let column = |i: i32| rows[(i & 1) as usize].clone().map(move |j| (i, j));
    Ok(numbers(columns)?.flat_map(column).map(|(i, j)| (cell(i.into(), j.into()), i, j)).collect())
}

fn numbers([first, last]: [f64; 2]) -> Result<RangeInclusive<i32>> {
    if first >= i32::MIN.into() && last <= i32::MAX.into() {
        return Ok(first as i32..=last as i32);
    }
    Err(GeometryError::new(
        "the cells are too far from the origin to number\nhelp: give a larger size",
    ))
}

/// The square that Web Mercator's tiles divide.
pub const WEB_MERCATOR: Bounds =
    Bounds { min: [-20_037_508.342_789_244; 2], max: [20_037_508.342_789_244; 2] };

/// The tile of `world` in column `x` and row `y` from the top, grown by `margin` of its size as
/// far as the world reaches.
pub fn tile(zoom: i64, x: i64, y: i64, world: Bounds, margin: f64) -> Result<Wkb> {
    let count = 1_i64 << limit::between("the zoom", zoom, 0, 31)?;
    let x = limit::between("x", x, 0, count - 1)? as f64;
    let y = limit::between("y", y, 0, count - 1)? as f64;
    let Bounds { min, max } = check_has_area(world)?;
    if limit::finite("the margin", margin)? < -0.5 {
        return Err(GeometryError::new(format!("the margin must be -0.5 or more, not {margin}")));
    }
    let [width, height] = [0, 1].map(|axis| (max[axis] - min[axis]) / count as f64);
    let [left, right] = [x - margin, x + 1.0 + margin].map(|column| min[0] + width * column);
    let [bottom, top] = [y + 1.0 + margin, y - margin].map(|row| max[1] - height * row);
    Ok(construct::rectangle(
        [left.max(min[0]), bottom.max(min[1])],
        [right.min(max[0]), top.min(max[1])],
    ))
}

/// `bounds`, unless they are empty, flat or infinite.
pub fn check_has_area(bounds: Bounds) -> Result<Bounds> {
    limit::positive("the width of the bounds", bounds.max[0] - bounds.min[0])?;
    limit::positive("the height of the bounds", bounds.max[1] - bounds.min[1])?;
    Ok(bounds)
}
