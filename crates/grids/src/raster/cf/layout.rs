//! The grid that the centres of a variable's cells make.

use std::ops::Range;
use std::sync::Arc;

use craton_geometry::Xy;
use craton_raster::{Affine, Grid};
use craton_types::Crs;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::Result;

use super::position::{Ordinate, is_bottom_up};
use super::{Contents, Position, Variable};
use crate::raster::curvilinear::Curvilinear;
use crate::raster::lon_lat::near;

/// Centres are evenly spaced if rounding could have moved them this share of a cell.
const TOLERANCE: f64 = 0.005;
/// The centres of a grid that lists each of them must fit in memory.
const MAX_CENTRES: usize = 1 << 26;

/// How the cells of a variable are the pixels of a raster.
pub(super) struct Layout {
    /// The indices of the dimensions that are its columns and its rows.
    pub dimensions: [usize; 2],
    /// Whether its first row is the last that is stored, so that north is up.
    pub is_flipped: bool,
    /// The stored column that is its first. Those that are stored before it follow the last.
    pub first_column: usize,
    pub grid: Grid,
    /// Present if no grid fits, which then is only that of the columns and rows.
    pub curvilinear: Option<Curvilinear>,
}

impl Layout {
    /// `variable` has at least two dimensions, none of which is empty.
    pub fn of(
        file: &Contents<'_>,
        variable: &Variable,
        position: Option<&Position>,
    ) -> Result<Self> {
        let rank = variable.shape.len();
        let Some(Position { ordinates, crs }) = position else {
            return Ok(Self::on(
                [rank - 1, rank - 2],
                is_bottom_up(file),
                Grid::Regular(Affine::PIXELS),
            ));
        };
        let no_grid = |why: &str| {
            let name = variable.name();
            file.stored.error(format!("the cells of {name} {why}\nhelp: read it as a table"))
        };
        let is_geographic = crs.as_ref().is_some_and(Crs::is_geographic);
        let mut along = [&ordinates[0].along[..], &ordinates[1].along[..]].concat();
        along.sort_unstable();
        along.dedup();
        let [others @ .., rows, columns] = &along[..] else {
            return Err(no_grid("are a list of points, and do not lie on a regular grid"));
        };
        let mut block = vec![0..1; rank];
        for dimension in [*rows, *columns] {
            block[dimension] = 0..variable.shape[dimension].1;
        }
        let uneven = || no_grid("do not lie on a regular grid, nor in any one order");
        if let [&[x], &[y]] = ordinates.each_ref().map(|ordinate| &ordinate.along[..]) {
            let [xs, ys] = [(0, x), (1, y)].map(|(axis, dimension)| {
                let mut line = vec![0..1; rank];
                line[dimension] = block[dimension].clone();
                numbers(file, &ordinates[axis], &line)
            });
            let bounds = [ordinates[0].bounds(file)?, ordinates[1].bounds(file)?];
            return Self::rectilinear([x, y], [xs?, ys?], bounds, is_geographic).ok_or_else(uneven);
        }

        let size = [block[*columns].len(), block[*rows].len()];
        if size[0].saturating_mul(size[1]) > MAX_CENTRES {
            return Err(no_grid("have too many coordinates to hold in memory"));
        }
        let all_centres = centres(file, ordinates, &block)?;
        if others.iter().any(|other| variable.shape[*other].1 > 1) {
            for other in others {
                block[*other] = variable.shape[*other].1 - 1..variable.shape[*other].1;
            }
            let bits = |centre: &Xy| centre.map(f64::to_bits);
            if !centres(file, ordinates, &block)?.iter().map(bits).eq(all_centres.iter().map(bits))
            {
                return Err(no_grid("move from one band to the next"));
            }
        }
        let steps = ordinates[0].steps().zip(ordinates[1].steps());
        let steps = steps.map(|(x, y)| [[x[1], y[1]], [x[0], y[0]]]);
        Ok(Self::of_centres([*columns, *rows], &all_centres, size, steps, is_geographic))
    }

    fn on(dimensions: [usize; 2], is_flipped: bool, grid: Grid) -> Self {
        Self { dimensions, is_flipped, first_column: 0, grid, curvilinear: None }
    }

    /// The layout of cells that each have their own x and y, row by row. `steps` are those from one
    /// column and from one row to the next, if they are known.
    fn of_centres(
        dimensions @ [columns, rows]: [usize; 2],
        centres: &[Xy],
        size @ [width, height]: [usize; 2],
        steps: Option<[Xy; 2]>,
        is_geographic: bool,
    ) -> Self {
        let cells = || (0..height).flat_map(|row| (0..width).map(move |column| [column, row]));
        let at = |[column, row]: [usize; 2]| centres[row * width + column];
        let first_row = |axis: usize| (0..width).map(|column| at([column, 0])[axis]).collect();
        let first_column = |axis: usize| (0..height).map(|row| at([0, row])[axis]).collect();
        // Files often repeat the coordinates of a plain grid for every cell.
        for (across, down) in [(0, 1), (1, 0)] {
            let repeats = |cell @ [column, row]: [usize; 2]| {
                at(cell)[across] == at([column, 0])[across] && at(cell)[down] == at([0, row])[down]
            };
            if steps.is_some() || !cells().all(repeats) {
                continue;
            }
            let (dimensions, lines) = match across {
                0 => ([columns, rows], [first_row(0), first_column(1)]),
                _ => ([rows, columns], [first_column(0), first_row(1)]),
            };
            if let Some(layout) = Self::rectilinear(dimensions, lines, [None, None], is_geographic)
            {
                return layout;
            }
        }
        let first = centres[0];
        let step = |last: Xy, count: usize| {
            [0, 1].map(|axis| (last[axis] - first[axis]) / (count - 1) as f64)
        };
        let [across, down] =
            steps.unwrap_or([step(at([width - 1, 0]), width), step(at([0, height - 1]), height)]);
        let corner = [0, 1].map(|axis| first[axis] - (across[axis] + down[axis]) / 2.0);
        let affine = Affine([corner[0], across[0], down[0], corner[1], across[1], down[1]]);
        let fits = |cell: [usize; 2]| {
            let pixel = affine.to_pixel(at(cell));
            (0..2).all(|axis| (pixel[axis] - cell[axis] as f64 - 0.5).abs() <= TOLERANCE)
        };
        if cells().all(fits) {
            return Self::on(dimensions, false, Grid::Regular(affine));
        }
        let curvilinear = Some(Curvilinear::new(centres, size, is_geographic));
        Self { curvilinear, ..Self::on(dimensions, false, Grid::Regular(Affine::PIXELS)) }
    }

    /// The layout of columns that each have one x, and rows that each have one y. `None` if those
    /// are out of order.
    fn rectilinear(
        dimensions: [usize; 2],
        mut centres: [Vec<f64>; 2],
        mut bounds: [Option<Vec<[f64; 2]>>; 2],
        is_geographic: bool,
    ) -> Option<Self> {
        let mut first_column = 0;
        if is_geographic {
            unwrap_longitudes(&mut centres[0]);
            first_column = after_gap(&centres[0]).unwrap_or(0);
            centres[0].rotate_left(first_column);
            if let Some(all) = &mut bounds[0]
                && first_column < all.len()
            {
                all.rotate_left(first_column);
            }
            unwrap_longitudes(&mut centres[0]);
            for (ends, centre) in bounds[0].iter_mut().flatten().zip(&centres[0]) {
                *ends = ends.map(|end| near(end, *centre));
            }
        }
        let is_flipped = centres[1].first() <= centres[1].last();
        if is_flipped {
            centres[1].reverse();
            bounds[1].iter_mut().for_each(|ends| ends.reverse());
        }
        if !centres.iter().all(|line| is_monotonic(line)) {
            return None;
        }
        let own_step = |axis: usize| match (&centres[axis][..], bounds[axis].as_deref()) {
            ([first, .., last], _) => Some((last - first) / (centres[axis].len() - 1) as f64),
            (_, Some([[a, b]])) if (b - a).is_normal() => Some((b - a).abs() * [1.0, -1.0][axis]),
            _ => None,
        };
        // The cells of a lone column or row with no bounds are taken to be square.
        let step = |axis: usize| {
            own_step(axis).or(own_step(1 - axis).map(|it| it.abs() * [1.0, -1.0][axis]))
        };
        let steps = [step(0)?, step(1)?];
        let sides = [0, 1].map(|axis| sides(&centres[axis], bounds[axis].as_deref(), steps[axis]));
        let corner = [0, 1].map(|axis| centres[axis][0] - steps[axis] / 2.0);
        let is_even = |axis: usize| {
            let step = steps[axis];
            let fits = |(index, side): (usize, &f64)| {
                // Coordinates are often 32-bit floats, or once were.
                let rounding = (2.0 * f64::from(f32::EPSILON) * side.abs()).min(step.abs() / 10.0);
                (corner[axis] + index as f64 * step - side).abs()
                    <= rounding.max(TOLERANCE * step.abs())
            };
            sides[axis].iter().enumerate().all(fits)
        };
        let grid = if is_even(0) && is_even(1) {
            Grid::Regular(Affine([corner[0], steps[0], 0.0, corner[1], 0.0, steps[1]]))
        } else {
            Grid::Rectilinear(Arc::new(sides))
        };
        Some(Self { first_column, ..Self::on(dimensions, is_flipped, grid) })
    }
}

/// An ordinate for each cell of `block`. One that is missing is NaN.
fn numbers(file: &Contents<'_>, ordinate: &Ordinate, block: &[Range<usize>]) -> Result<Vec<f64>> {
    let Some(values) = ordinate.values(file.stored, Some(&file.dataset), block)? else {
        return Ok(Vec::new());
    };
    let values = values.broadcast(block)?;
    Ok(values.as_primitive::<Float64Type>().iter().map(|it| it.unwrap_or(f64::NAN)).collect())
}

fn centres(file: &Contents<'_>, [x, y]: &[Ordinate; 2], block: &[Range<usize>]) -> Result<Vec<Xy>> {
    let pairs = numbers(file, x, block)?.into_iter().zip(numbers(file, y, block)?);
    Ok(pairs.map(Xy::from).collect())
}

fn is_monotonic(line: &[f64]) -> bool {
    line.iter().all(|at| at.is_finite())
        && (line.is_sorted_by(|a, b| a < b) || line.is_sorted_by(|a, b| a > b))
}

/// Makes longitudes such as 350, 355, 0, 5 continuous.
fn unwrap_longitudes(longitudes: &mut [f64]) {
    let is_jump = matches!(longitudes, [a, b] if (*b - *a).abs() > 270.0);
    if is_monotonic(longitudes) && !is_jump {
        return;
    }
    for next in 1..longitudes.len() {
        longitudes[next] = near(longitudes[next], longitudes[next - 1]);
    }
}

/// Where a region begins that was cut across the seam of a global grid, as 0, 1, 358, 359 does at
/// 358. One of its steps dwarfs the others, and its two ends are neighbours round the globe.
fn after_gap(longitudes: &[f64]) -> Option<usize> {
    const LEAST_GAP_STEPS: f64 = 4.0;
    const MOST_SEAM_STEPS: f64 = 1.5;
    let step = |index: usize| (longitudes[index] - longitudes[index - 1]).abs();
    let widest = (1..longitudes.len()).max_by(|a, b| step(*a).total_cmp(&step(*b)))?;
    let others = (1..longitudes.len()).filter(|index| *index != widest);
    let usual = others.map(step).reduce(f64::max)?;
    let seam = 360.0 - (longitudes[longitudes.len() - 1] - longitudes[0]).abs();
    let is_cut = step(widest) > LEAST_GAP_STEPS * usual && seam <= MOST_SEAM_STEPS * usual;
    (is_cut && is_monotonic(longitudes)).then_some(widest)
}

/// The sides of cells: their bounds where those lie between their centres, and otherwise halfway.
fn sides(centres: &[f64], bounds: Option<&[[f64; 2]]>, mean_step: f64) -> Vec<f64> {
    let count = centres.len();
    let direction = mean_step.signum();
    let side = |index: usize| {
        let halfway = match index {
            _ if count == 1 => centres[0] + (index as f64 - 0.5) * mean_step,
            0 => centres[0] - (centres[1] - centres[0]) / 2.0,
            _ if index == count => {
                centres[index - 1] + (centres[index - 1] - centres[index - 2]) / 2.0
            }
            _ => centres[index - 1].midpoint(centres[index]),
        };
        let is_between = |end: &f64| {
            (index == 0 || direction * (end - centres[index - 1]) > 0.0)
                && (index == count || direction * (centres[index] - end) > 0.0)
        };
        let stated = bounds.and_then(|all| all[index.min(count - 1)].into_iter().find(is_between));
        stated.unwrap_or(halfway)
    };
    (0..=count).map(side).collect()
}
