//! Writing the `.shp` and its `.shx` index.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use craton_geometry::{Bounded, Bounds, Coord, Dimensions, Geometry, Kind, Shape, measure};
use craton_types::query_error;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::{Result, exec_err};

use super::check_size;
use crate::shapefile::codes::{
    FILE_CODE, HEADER_BYTES, LEAST_MEASURE, MULTIPOINT, NULL, POINT, POLYGON, POLYLINE,
    RECORD_HEADER_BYTES, WITH_M, WITH_Z,
};

const VERSION: u32 = 1000;
const NO_MEASURE: f64 = 10.0 * LEAST_MEASURE;

/// What the header says of all shapes.
#[derive(Clone, Copy)]
struct Extent {
    /// The shapes' one type, and the first row that has it.
    code: Option<(u32, u64)>,
    bounds: Bounds,
    /// The ranges of Z and M, held as a box with Z for x and M for y.
    heights_and_measures: Bounds,
}

impl Default for Extent {
    fn default() -> Self {
        Self { code: None, bounds: Bounds::EMPTY, heights_and_measures: Bounds::EMPTY }
    }
}

impl Extent {
    fn merge(&mut self, other: Self) -> Result<()> {
        if let (Some((ours, first)), Some((theirs, row))) = (self.code, other.code)
            && ours != theirs
        {
            return exec_err!(
                "a Shapefile has one type of shape, but row {first} is {} and row {row} is {}\n\
                 help: write each type to a file of its own, or write a GeoPackage",
                name_of(ours),
                name_of(theirs)
            );
        }
        self.code = self.code.or(other.code);
        self.bounds = self.bounds.union(&other.bounds);
        self.heights_and_measures = self.heights_and_measures.union(&other.heights_and_measures);
        Ok(())
    }
}

fn name_of(code: u32) -> String {
    let shape = match code % 10 {
        POINT => "a point",
        POLYLINE => "a line",
        POLYGON => "a polygon",
        _ => "a multipoint",
    };
    format!("{shape}{}", ["", " with Z", " with M"][code as usize / 10])
}

fn put_doubles(values: impl IntoIterator<Item = f64>, out: &mut Vec<u8>) {
    values.into_iter().for_each(|value| out.extend_from_slice(&value.to_le_bytes()));
}

/// The contents of some records.
#[derive(Default)]
pub struct Shapes {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    extent: Extent,
}

impl Shapes {
    pub fn add(&mut self, wkb: &ArrayRef, rows_before: u64, report: &dyn Fn(&str)) -> Result<()> {
        for (row, bytes) in (rows_before + 1..).zip(wkb.as_binary_view()) {
            match bytes.map(Geometry::parse).transpose().map_err(query_error)? {
                Some(geometry) if !geometry.is_empty() => {
                    self.add_shape(Bounded::new(geometry), row)?
                }
                absent => {
                    absent.iter().for_each(|_| report("an empty geometry becomes NULL"));
                    self.bytes.extend_from_slice(&NULL.to_le_bytes());
                }
            }
            self.ends.push(self.bytes.len());
        }
        Ok(())
    }

    fn add_shape(
        &mut self,
        Bounded { geometry, bounds, is_finite }: Bounded<'_>,
        row: u64,
    ) -> Result<()> {
        let shape = match geometry.kind() {
            _ if !is_finite => {
                return exec_err!(
                    "row {row}: a Shapefile cannot hold a NaN or infinite coordinate"
                );
            }
            Kind::Point => POINT,
            Kind::MultiPoint => MULTIPOINT,
            Kind::LineString | Kind::MultiLineString => POLYLINE,
            Kind::Polygon | Kind::MultiPolygon => POLYGON,
            Kind::GeometryCollection => {
                return exec_err!(
                    "row {row}: a Shapefile cannot hold a GeometryCollection\nhelp: use ST_CollectionExtract, or write a GeoPackage"
                );
            }
        };
        let dimensions = geometry.dimensions();
        let (starts, coords) = paths(geometry);
        let code = shape
            + if dimensions.has_z() {
                WITH_Z
            } else if dimensions == Dimensions::Xym {
                WITH_M
            } else {
                0
            };
        let ranges = coords.iter().fold(Bounds::EMPTY, |ranges, coord| {
            ranges.union(&Bounds::of_point([coord.z, coord.m]))
        });
        self.extent.merge(Extent {
            code: Some((code, row)),
            bounds,
            heights_and_measures: ranges,
        })?;

        let out = &mut self.bytes;
        out.extend_from_slice(&code.to_le_bytes());
        if shape != POINT {
            put_doubles([bounds.min, bounds.max].concat(), out);
            let starts = if shape == MULTIPOINT { &[] } else { &starts[..] };
            let counts =
                (shape != MULTIPOINT).then_some(starts.len()).into_iter().chain([coords.len()]);
            counts
                .chain(starts.iter().copied())
                .for_each(|number| out.extend_from_slice(&(number as u32).to_le_bytes()));
        }
        put_doubles(coords.iter().flat_map(|coord| coord.position()), out);
        let measure = |m: f64| if dimensions.has_m() && m.is_finite() { m } else { NO_MEASURE };
        if dimensions.has_z() {
            if shape != POINT {
                put_doubles([ranges.min[0], ranges.max[0]], out);
            }
            put_doubles(coords.iter().map(|coord| coord.z), out);
        }
        if dimensions.has_m() {
            if shape != POINT {
                put_doubles([ranges.min[1], ranges.max[1]].map(measure), out);
            }
            put_doubles(coords.iter().map(|coord| measure(coord.m)), out);
        }
        Ok(())
    }
}

/// Where each path starts, and all coordinates. Shells run clockwise, and holes the other way.
fn paths(geometry: Geometry<'_>) -> (Vec<usize>, Vec<Coord>) {
    let mut starts = Vec::new();
    let mut coords = Vec::new();
    for part in geometry.parts() {
        let mut is_shell = true;
        part.for_each_sequence(|path| {
            let start = coords.len();
            starts.extend((!path.is_empty()).then_some(start));
            coords.extend(path.iter());
            if matches!(part.shape(), Shape::Polygon(_))
                && (measure::signed_area(path) > 0.0) == std::mem::take(&mut is_shell)
            {
                coords[start..].reverse();
            }
        });
    }
    (starts, coords)
}

pub struct ShpWriter {
    shp: BufWriter<File>,
    shx: BufWriter<File>,
    position: u64,
    rows: u32,
    extent: Extent,
}

impl ShpWriter {
    pub fn new(shp: &Path, shx: &Path) -> Result<Self> {
        let start = |path| {
            let mut file = BufWriter::new(File::create(path)?);
            file.write_all(&[0; HEADER_BYTES as usize]).map(|()| file)
        };
        Ok(Self {
            shp: start(shp)?,
            shx: start(shx)?,
            position: HEADER_BYTES,
            rows: 0,
            extent: Extent::default(),
        })
    }

    pub fn append(&mut self, shapes: &Shapes) -> Result<()> {
        self.extent.merge(shapes.extent)?;
        let mut start = 0;
        for &end in &shapes.ends {
            let content = &shapes.bytes[std::mem::replace(&mut start, end)..end];
            let position = self.position;
            self.rows += 1;
            self.position += RECORD_HEADER_BYTES + content.len() as u64;
            check_size(self.position)?;
            let words = content.len() as u32 / 2;
            self.shx
                .write_all([position as u32 / 2, words].map(u32::to_be_bytes).as_flattened())?;
            self.shp.write_all([self.rows, words].map(u32::to_be_bytes).as_flattened())?;
            self.shp.write_all(content)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let Extent { code, bounds, heights_and_measures: Bounds { min, max } } = self.extent;
        for mut file in [self.shp, self.shx] {
            let mut header = [FILE_CODE, 0, 0, 0, 0, 0, file.stream_position()? as u32 / 2]
                .map(u32::to_be_bytes)
                .concat();
            header.extend(
                [VERSION, code.map_or(NULL, |(code, _)| code)].map(u32::to_le_bytes).as_flattened(),
            );
            let ranges = [bounds.min, bounds.max, [min[0], max[0]], [min[1], max[1]]].concat();
            put_doubles(
                ranges.into_iter().map(|end| if end.is_finite() { end } else { 0.0 }),
                &mut header,
            );
            file.rewind()?;
            file.write_all(&header)?;
            file.flush()?;
        }
        Ok(())
    }
}
