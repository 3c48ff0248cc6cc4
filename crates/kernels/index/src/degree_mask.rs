//! The squares of one degree that some geographies may meet.
//!
//! The cell index cannot hold an area that crosses the antimeridian, and the box of such an area has
//! all longitudes. This mask lets most points pass those areas by, with no search of the R-tree.

use craton_geometry::geodesy::wrap_longitude;
use craton_geometry::{Bounds, Geometry, Xy};

const COLUMNS: usize = 360;
const ROWS: usize = 180;
const WORDS: usize = COLUMNS.div_ceil(64);
/// Room for the rounding of a sum of degrees.
const ROUNDING: f64 = 1e-9;

/// A bit for each square. By default none is set.
#[derive(Debug, Default)]
pub(crate) struct DegreeMask(Vec<[u64; WORDS]>);

impl DegreeMask {
    /// Adds a geography, which `bounds` covers.
    pub fn add(&mut self, geography: Geometry<'_>, bounds: &Bounds) {
        let [west, east] = longitudes(geography, bounds);
        let mut columns = [0; WORDS];
        for degree in
            ((west - ROUNDING).floor() as i32..=(east + ROUNDING).floor() as i32).take(COLUMNS)
        {
            let column = (degree + 180).rem_euclid(COLUMNS as i32) as usize;
            columns[column / 64] |= 1 << (column % 64);
        }
        self.0.resize(ROWS, [0; WORDS]);
        for row in &mut self.0[row_of(bounds.min[1] - ROUNDING)..=row_of(bounds.max[1] + ROUNDING)]
        {
            row.iter_mut().zip(columns).for_each(|(word, added)| *word |= added);
        }
    }

    /// False only if nothing that was added meets a position, whose longitude is between -180 and 180.
    #[inline]
    pub fn may_meet(&self, [longitude, latitude]: Xy) -> bool {
        let column = ((longitude + 180.0) as usize).min(COLUMNS - 1);
        self.0.get(row_of(latitude)).is_some_and(|row| row[column / 64] >> (column % 64) & 1 == 1)
    }
}

fn row_of(latitude: f64) -> usize {
    ((latitude + 90.0) as usize).min(ROWS - 1)
}

/// The range of a geography's longitudes, which may run on past the antimeridian.
fn longitudes(geography: Geometry<'_>, Bounds { min, max }: &Bounds) -> [f64; 2] {
    if max[0] - min[0] < 360.0 || min[1] <= -90.0 || max[1] >= 90.0 {
        return [min[0], max[0]];
    }
    // Arcs stay between two meridians that hold their ends and are under half a turn apart.
    let mut origin = None;
    let mut range = [0.0_f64; 2];
    geography.for_each_sequence(|path| {
        for longitude in path.positions().map(|[x, _]| wrap_longitude(x)) {
            let offset = wrap_longitude(longitude - *origin.get_or_insert(longitude));
            range = [range[0].min(offset), range[1].max(offset)];
        }
    });
    match origin {
        Some(origin) if range[1] - range[0] < 179.0 => range.map(|offset| origin + offset),
        _ => [min[0], max[0]],
    }
}
