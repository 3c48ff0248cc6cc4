//! H3 cells as SQL's integers and geometries.

use craton_geometry::geodesy::{self, check_position, wrap_longitude};
use craton_geometry::{Coord, Dimensions, GeometryError, Result, Wkb, Xy, limit};
use craton_types::query_error;
use datafusion::arrow::array::{AsArray, StringViewArray};
use h3o::{CellIndex, LatLng, Resolution};

use crate::declare::{Argument, Call, ParameterType};

/// The most cells that one row may list.
const MAX_CELLS: usize = 10_000_000;

/// The cell that an integer stands for.
pub fn cell(id: i64) -> Result<CellIndex> {
    CellIndex::try_from(id as u64)
        .map_err(|_| GeometryError::new(format!("{id} is not an H3 cell")))
}

/// The cell that hexadecimal text stands for.
pub fn parse(text: &str) -> Result<CellIndex> {
    text.parse::<CellIndex>()
        .map_err(|_| GeometryError::new(format!("\"{text:.40}\" is not an H3 cell")))
}

/// The column that a cell is read from.
pub enum Cells<'a> {
    Integers(&'a [i64]),
    Texts(&'a StringViewArray),
}

impl<'a> Argument<'a> for CellIndex {
    const TYPE: ParameterType = ParameterType::Cell;
    type Column = Cells<'a>;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        match call.array(position).as_string_view_opt() {
            Some(texts) => Cells::Texts(texts),
            None => Cells::Integers(i64::column(call, position)),
        }
    }

    #[inline(always)]
    fn value(column: &Self::Column, row: usize) -> datafusion::common::Result<Self> {
        let found = match *column {
            Cells::Integers(ids) => cell(ids[row]),
            Cells::Texts(texts) => from_text(texts.value(row)),
        };
        found.map_err(query_error)
    }
}

/// A cell in hexadecimal, or its integer in quotes. No cell's hexadecimal form is a decimal number,
/// since it has an `e` or an `f`.
fn from_text(text: &str) -> Result<CellIndex> {
    match text.trim().parse::<i64>() {
        Ok(id) => cell(id),
        Err(_) => parse(text),
    }
}

/// The integer that stands for a cell. It is always positive.
pub fn id(cell: CellIndex) -> i64 {
    u64::from(cell) as i64
}

/// The resolution numbered `level`.
pub fn resolution(level: i64) -> Result<Resolution> {
    let level = limit::between("the resolution", level, 0, 15)?;
    Resolution::try_from(level as u8).map_err(|cause| GeometryError::new(cause.to_string()))
}

/// The cell that holds a longitude and latitude.
#[inline]
pub fn cell_at(position: Xy, resolution: Resolution) -> Result<CellIndex> {
    check_position(position)?;
    let position = LatLng::new(position[1], wrap_longitude(position[0]));
    Ok(position.map_err(|cause| GeometryError::new(cause.to_string()))?.to_cell(resolution))
}

/// The centre of a cell.
pub fn center(cell: CellIndex) -> Coord {
    coord(&cell.into())
}

fn coord(position: &LatLng) -> Coord {
    Coord::xy(position.lng(), position.lat())
}

/// A cell as a polygon of the plane: cut at the antimeridian, and carried up to a pole that it holds.
pub fn boundary(cell: CellIndex) -> Result<Wkb> {
    geodesy::on_map(corners(cell).view()?)
}

/// A cell as a polygon of the globe.
pub fn corners(cell: CellIndex) -> Wkb {
    let corners = cell.boundary();
    Wkb::polygon(Dimensions::Xy, corners.iter().chain(corners.first()).map(coord))
}

/// A number of steps from a cell, unless it is negative or reaches too many cells.
pub fn steps(count: i64) -> Result<u32> {
    let count = limit::not_negative("steps", count as f64)?;
    check_count(3.0 * count * (count + 1.0), "take fewer steps")?;
    Ok(count as u32)
}

/// Refuses to list `count` cells if that is too many. `fix` says how to ask for fewer.
pub fn check_count(count: f64, fix: &str) -> Result<()> {
    if count <= MAX_CELLS as f64 {
        Ok(())
    } else {
        Err(GeometryError::new(format!(
            "the result would have more than {MAX_CELLS} cells\nhelp: {fix}"
        )))
    }
}
