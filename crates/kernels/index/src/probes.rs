//! The probe side of a filter or join.

use std::ops::Range;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::{Array, BinaryViewArray, Float64Array};
use craton_geometry::{Bounded, Coord, Dimensions, Geometry, Kind, Result, WkbWriter, wkb};

/// One batch of geometries to look up in an index.
#[derive(Debug, Clone)]
pub enum Probes {
    /// Points given by their x and y. A NULL in either is a NULL point.
    Points(Float64Array, Float64Array),
    /// Canonical WKB of any kind.
    Wkb(BinaryViewArray),
}

impl Probes {
    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Points(x, _) => x.len(),
            Self::Wkb(wkb) => wkb.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Which rows are not NULL, if any is.
    pub fn nulls(&self) -> Option<arrow_buffer::NullBuffer> {
        match self {
            Self::Points(x, y) => arrow_buffer::NullBuffer::union(x.nulls(), y.nulls()),
            Self::Wkb(wkb) => wkb.nulls().cloned(),
        }
    }

    /// The rows as WKB.
    pub fn to_wkb(&self) -> BinaryViewArray {
        match self {
            Self::Wkb(wkb) => wkb.clone(),
            Self::Points(x, _) => {
                let mut column = BinaryViewBuilder::with_capacity(x.len());
                let mut buffer = Vec::new();
                for row in 0..x.len() {
                    column.append_option(
                        self.get(row, &mut buffer).ok().flatten().map(Geometry::bytes),
                    );
                }
                column.finish()
            }
        }
    }

    /// A copy of some rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        let rows = || rows.iter().map(|row| *row as usize);
        let numbers = |column: &Float64Array| {
            rows().map(|row| column.is_valid(row).then(|| column.value(row))).collect()
        };
        match self {
            Self::Points(x, y) => Self::Points(numbers(x), numbers(y)),
            Self::Wkb(wkb) => {
                Self::Wkb(rows().map(|row| wkb.is_valid(row).then(|| wkb.value(row))).collect())
            }
        }
    }

    /// Whether the first row that is not NULL is a point.
    pub fn starts_with_point(&self) -> bool {
        let Self::Wkb(wkb) = self else { return true };
        let first = wkb.iter().flatten().next().and_then(|bytes| Geometry::reopen(bytes).ok());
        first.is_some_and(|geometry| geometry.kind() == Kind::Point)
    }

    /// The position in `row` if it is a finite two-dimensional point.
    #[inline]
    pub fn finite_point(&self, row: usize) -> Option<[f64; 2]> {
        let point = match self {
            Self::Points(x, y) => {
                (x.is_valid(row) && y.is_valid(row)).then(|| [x.value(row), y.value(row)])
            }
            Self::Wkb(column) => {
                column.is_valid(row).then(|| wkb::read_plain_point(column.value(row)))?
            }
        };
        point.filter(|[x, y]| x.is_finite() && y.is_finite())
    }

    /// The geometry in `row`, unless it is NULL. `buffer` holds its WKB if the batch has none.
    #[inline]
    pub fn get<'a>(&'a self, row: usize, buffer: &'a mut Vec<u8>) -> Result<Option<Geometry<'a>>> {
        match self {
            Self::Wkb(wkb) if wkb.is_valid(row) => Geometry::reopen(wkb.value(row)).map(Some),
            Self::Points(x, y) if x.is_valid(row) && y.is_valid(row) => {
                buffer.clear();
                WkbWriter::new(buffer, Dimensions::Xy).point(Coord::xy(x.value(row), y.value(row)));
                Geometry::reopen(buffer).map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// Geometries to measure distances from.
#[derive(Debug, Clone)]
pub struct DistanceProbes {
    /// The geometries in their own CRS, in which their edges are drawn.
    pub own: Probes,
    /// The same with their vertices in longitude and latitude, if they are projected and are measured
    /// on the ground. Otherwise it is `own`.
    pub lon_lat: Probes,
}

impl DistanceProbes {
    /// Both forms of the geometry in `row`, unless it is NULL. `buffers` are as for [`Probes::get`].
    #[inline]
    pub fn get<'a>(
        &'a self,
        row: usize,
        [own, lon_lat]: &'a mut [Vec<u8>; 2],
    ) -> Result<Option<(Bounded<'a>, Geometry<'a>)>> {
        Ok(self.own.get(row, own)?.map(Bounded::new).zip(self.lon_lat.get(row, lon_lat)?))
    }
}

/// For geometries that need no unprojecting.
impl From<Probes> for DistanceProbes {
    fn from(own: Probes) -> Self {
        Self { lon_lat: own.clone(), own }
    }
}

/// The points among some probes, as plain arrays. Every other row is NaN.
#[derive(Default)]
pub(crate) struct PointArrays {
    x: Vec<f64>,
    y: Vec<f64>,
    /// The rows that hold a geometry other than a point.
    pub shapes: Vec<usize>,
}

impl PointArrays {
    /// Decodes `rows` of `probes`, unless they can be read where they are.
    pub fn decode(&mut self, probes: &Probes, rows: Range<usize>) -> Result<()> {
        self.shapes.clear();
        if is_plain(probes) {
            return Ok(());
        }
        self.x.resize(rows.len(), 0.0);
        self.y.resize(rows.len(), 0.0);
        for ((row, out_x), out_y) in rows.zip(&mut self.x).zip(&mut self.y) {
            [*out_x, *out_y] = match probes {
                Probes::Points(x, y) if x.is_valid(row) && y.is_valid(row) => {
                    [x.value(row), y.value(row)]
                }
                Probes::Wkb(column) if column.is_valid(row) => {
                    let bytes = column.value(row);
                    match wkb::read_plain_point(bytes) {
                        Some(point) => point,
                        None => point_or_note(bytes, row, &mut self.shapes)?,
                    }
                }
                _ => [f64::NAN; 2],
            };
        }
        Ok(())
    }

    /// The x and y of `rows`, which start where the rows last decoded start.
    pub fn get<'a>(&'a self, probes: &'a Probes, rows: Range<usize>) -> (&'a [f64], &'a [f64]) {
        match probes {
            Probes::Points(x, y) if is_plain(probes) => {
                (&x.values()[rows.clone()], &y.values()[rows])
            }
            _ => (&self.x[..rows.len()], &self.y[..rows.len()]),
        }
    }
}

fn is_plain(probes: &Probes) -> bool {
    matches!(probes, Probes::Points(x, y) if x.null_count() + y.null_count() == 0)
}

#[inline(never)]
fn point_or_note(bytes: &[u8], row: usize, shapes: &mut Vec<usize>) -> Result<[f64; 2]> {
    let point = Geometry::reopen(bytes)?.as_point();
    if point.is_none() {
        shapes.push(row);
    }
    Ok(point.map_or([f64::NAN; 2], |point| [point.x, point.y]))
}
