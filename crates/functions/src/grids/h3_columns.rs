//! The H3 cells of whole columns, in which a constant has one row.

use craton_geometry::{Geometry, Result, wkb};
use datafusion::arrow::array::{
    Array, BinaryViewArray, Float64Array, Int64Array, NullBufferBuilder,
};

use super::{h3, h3_lattice};
use crate::geodetic::GeodeticContext;

/// The cell of each point. It is NULL for an empty one.
pub fn cells_of_points(
    points: &BinaryViewArray,
    levels: &Int64Array,
    geodetic: &GeodeticContext<'_>,
) -> Result<Int64Array> {
    let position = |bytes: &[u8]| match wkb::read_plain_point(bytes) {
        Some(position) if geodetic.is_lon_lat() => Ok(Some(position)),
        _ => geodetic.position(Geometry::parse(bytes)?),
    };
    let mut x = vec![0.0; points.len()];
    let mut y = vec![0.0; points.len()];
    for ((bytes, x), y) in points.iter().zip(&mut x).zip(&mut y) {
        [*x, *y] = bytes.map(position).transpose()?.flatten().unwrap_or([f64::NAN; 2]);
    }
    cells_at(&x.into(), &y.into(), levels)
}

/// The cell at each longitude and latitude. It is NULL where both are NaN, as in an empty point.
pub fn cells_at(x: &Float64Array, y: &Float64Array, levels: &Int64Array) -> Result<Int64Array> {
    let lengths = [x.len(), y.len(), levels.len()];
    let rows = lengths.into_iter().find(|length| *length != 1).unwrap_or(1);
    let is_valid = |row: usize| {
        [x as &dyn Array, y, levels].iter().all(|column| column.is_valid(row % column.len()))
            && ![x, y].iter().all(|column| column.value(row % column.len()).is_nan())
    };
    let has_nulls = x.null_count() + y.null_count() + levels.null_count() > 0
        || x.values().iter().fold(false, |any, x| any | x.is_nan());
    let mut cells = Vec::with_capacity(rows);
    let mut nulls = NullBufferBuilder::new(rows);
    let mut start = 0;
    while start < rows {
        // Rows go together for as long as none is NULL and the resolution stays the same.
        let level = levels.value(start % levels.len());
        let goes_on = |row: &usize| is_valid(*row) && levels.value(row % levels.len()) == level;
        let count = match (lengths, has_nulls) {
            _ if x.len() != rows || y.len() != rows => usize::from(is_valid(start)),
            ([.., 1], false) => rows,
            _ => (start..rows).take_while(goes_on).count(),
        };
        if count == 0 {
            cells.push(0);
            nulls.append_null();
        } else {
            let [x, y] = [x, y].map(|column| &column.values()[start % column.len()..][..count]);
            h3_lattice::append_cells(x, y, h3::resolution(level)?, &mut cells)?;
            nulls.append_n_non_nulls(count);
        }
        start = cells.len();
    }
    Ok(Int64Array::new(cells.into(), nulls.finish()))
}
