//! Writing GPX 1.1. [GDAL](crate::ogr) reads it.
//!
//! A point is a waypoint, and a line is a track. A column that is named like one of GPX's own elements
//! goes there, and any other is an extension in GDAL's namespace.

use std::fmt::Write as _;
use std::io::{self, Seek, Write};

use craton_geometry::{Coord, Geometry, Kind};
use craton_storage::{Format, StagedFile};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;

use crate::export::xml::{Cells, DECLARATION};
use crate::names::free_name;
use crate::write::coercion::Coercion;
use crate::write::lon_lat::{LonLatColumn, check_position};
use crate::write::parts::{Encoder, PartRows};
use crate::write::{FormatWriter, WriterContext};

inventory::submit!(FormatWriter {
    formats: &[Format::Gpx],
    start: |context| Box::pin(async { Gpx::new(context).map(FormatWriter::encoding_with) }),
});

/// The elements that columns may fill, in the order that the schema demands.
const WAYPOINT_ELEMENTS: [&str; 8] = ["ele", "time", "name", "cmt", "desc", "src", "sym", "type"];
const TRACK_ELEMENTS: [&str; 5] = ["name", "cmt", "desc", "src", "type"];

const ROOT: &str = "<gpx version=\"1.1\" creator=\"Craton\" \
    xmlns=\"http://www.topografix.com/GPX/1/1\" xmlns:ogr=\"http://osgeo.org/gdal\">\n";

/// Where the columns go in one kind of feature. Each is given with the tags that enclose its values.
struct Layout {
    own: Vec<(usize, [String; 2])>,
    extensions: Vec<(usize, [String; 2])>,
}

fn tags(element: &str) -> [String; 2] {
    [format!("<{element}>"), format!("</{element}>")]
}

fn fills(field: &Field, element: &str) -> bool {
    field.name().eq_ignore_ascii_case(element)
        && match element {
            "ele" => field.data_type().is_numeric(),
            // GPX's times are instants.
            "time" => matches!(field.data_type(), DataType::Timestamp(_, Some(_))),
            _ => true,
        }
}

impl Layout {
    /// `columns` are the index, the field and the extension's name of each attribute.
    fn new(elements: &[&str], columns: &[(usize, &Field, String)]) -> Self {
        let filling = |element: &&str| {
            let (index, ..) = columns.iter().find(|(_, field, _)| fills(field, element))?;
            Some((*index, tags(element)))
        };
        let own: Vec<_> = elements.iter().filter_map(filling).collect();
        let others = columns.iter().filter(|(index, ..)| own.iter().all(|(own, _)| own != index));
        let extensions =
            others.map(|(index, _, name)| (*index, tags(&format!("ogr:{name}")))).collect();
        Self { own, extensions }
    }

    fn push(&self, cells: &mut Cells<'_>, row: usize, out: &mut String) -> Result<()> {
        self.own
            .iter()
            .try_for_each(|(column, tags)| cells.push_element(row, *column, tags, out))?;
        if !self.extensions.is_empty() {
            out.push_str("<extensions>");
            for (column, tags) in &self.extensions {
                cells.push_element(row, *column, tags, out)?;
            }
            out.push_str("</extensions>");
        }
        Ok(())
    }
}

struct Gpx {
    coercion: Coercion,
    geometry: LonLatColumn,
    waypoint: Layout,
    track: Layout,
    /// The column that gives a waypoint's height, in place of its Z.
    elevation: Option<usize>,
}

/// The features of one part. A file has all its waypoints before its tracks.
#[derive(Default)]
struct Features {
    waypoints: String,
    tracks: String,
}

impl Gpx {
    fn new(context: &WriterContext<'_>) -> Result<Self> {
        let geometry = LonLatColumn::new(context, "GPX")?;
        let coercion = Coercion::new(context, "GPX", |index, data_type| match data_type {
            _ if index == geometry.index || data_type.is_numeric() => Some(data_type.clone()),
            DataType::Timestamp(unit, Some(_)) => {
                Some(DataType::Timestamp(*unit, Some("UTC".into())))
            }
            _ => data_type.is_string().then_some(DataType::Utf8View),
        })?;
        let mut columns: Vec<(usize, &Field, String)> = Vec::new();
        for (index, field) in coercion.schema.fields().iter().enumerate() {
            if index == geometry.index {
                continue;
            }
            let is_taken =
                |name: &str| columns.iter().any(|(.., own)| own.eq_ignore_ascii_case(name));
            let name = free_name(&element_name(field.name()), is_taken);
            if name != *field.name() {
                coercion.report(index, &format!("it is named {name}"));
            }
            columns.push((index, field, name));
        }
        let elevation =
            columns.iter().find(|(_, field, _)| fills(field, "ele")).map(|(index, ..)| *index);
        let waypoint = Layout::new(&WAYPOINT_ELEMENTS, &columns);
        let track = Layout::new(&TRACK_ELEMENTS, &columns);
        Ok(Self { coercion, geometry, waypoint, track, elevation })
    }

    fn push_features(
        &self,
        batch: &RecordBatch,
        rows_before: u64,
        out: &mut Features,
    ) -> Result<()> {
        let mut cells = Cells::new(batch, rows_before)?;
        let mut segments = String::new();
        for row in 0..batch.num_rows() {
            let elevation =
                self.elevation.map(|column| cells.text(row, column)).transpose()?.flatten();
            let elevation = elevation.and_then(|text| text.parse::<f64>().ok());
            let mut is_waypoint = false;
            segments.clear();
            let written = self.geometry.with_row(batch, row, |geometry| match geometry {
                Some(point) if point.kind() == Kind::Point && !point.is_empty() => {
                    is_waypoint = true;
                    self.start_waypoint(point, elevation, &mut out.waypoints)
                }
                Some(lines) if matches!(lines.kind(), Kind::LineString | Kind::MultiLineString) => {
                    push_segments(lines, &mut segments)
                }
                Some(other) if other.kind() != Kind::Point => Err(format!(
                    "GPX holds only points and lines, and this is a {}\nhelp: use ST_Boundary or ST_Dump, or write KML",
                    other.kind().name()
                )),
                _ => Err("GPX has no row without a position\nhelp: leave such rows out with WHERE NOT ST_IsEmpty(geometry)".to_owned()),
            });
            written.map_err(|cause| cells.error(row, self.geometry.index, cause))?;
            if is_waypoint {
                self.waypoint.push(&mut cells, row, &mut out.waypoints)?;
                out.waypoints.push_str("</wpt>\n");
            } else {
                out.tracks.push_str("<trk>");
                self.track.push(&mut cells, row, &mut out.tracks)?;
                let _ = writeln!(out.tracks, "{segments}</trk>");
            }
        }
        Ok(())
    }

    fn start_waypoint(
        &self,
        point: Geometry<'_>,
        elevation: Option<f64>,
        out: &mut String,
    ) -> Result<(), String> {
        let has_z = point.dimensions().has_z();
        let coord = point.as_point().unwrap_or(Coord::EMPTY);
        if let Some(height) = elevation.filter(|height| !height.is_finite()) {
            return Err(format!("its ele is {height}\nhelp: make such heights NULL"));
        }
        if has_z && elevation.is_some_and(|elevation| elevation != coord.z) {
            self.coercion
                .report(self.geometry.index, "Z is left out where the column ele has a height");
        }
        start_point("wpt", coord, has_z && elevation.is_none(), out)
    }
}

/// A name that XML allows for an element.
fn element_name(column: &str) -> String {
    let allowed =
        |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-' | '.');
    let is_letter =
        |letter: char| letter.is_alphabetic() && ('\u{c0}'..'\u{d7ff}').contains(&letter);
    let name = column.replace(|letter| !allowed(letter) && !is_letter(letter), "_");
    if name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        name
    } else {
        format!("_{name}")
    }
}

fn start_point(element: &str, coord: Coord, has_z: bool, out: &mut String) -> Result<(), String> {
    check_position(coord, has_z)?;
    let _ = write!(out, "<{element} lat=\"{}\" lon=\"{}\">", coord.y, coord.x);
    if has_z {
        let _ = write!(out, "<ele>{}</ele>", coord.z);
    }
    Ok(())
}

fn push_segments(lines: Geometry<'_>, out: &mut String) -> Result<(), String> {
    for line in lines.parts().into_iter().filter_map(Geometry::as_line) {
        out.push_str("<trkseg>");
        for coord in line.iter() {
            start_point("trkpt", coord, line.dimensions().has_z(), out)?;
            out.push_str("</trkpt>");
        }
        out.push_str("</trkseg>");
    }
    Ok(())
}

impl Encoder for Gpx {
    type Part = Features;

    async fn encode(&self, mut rows: PartRows) -> Result<Features> {
        let mut features = Features::default();
        while let Some((batch, rows_before)) = rows.next().await {
            self.push_features(&self.coercion.apply(&batch)?, rows_before, &mut features)?;
        }
        Ok(features)
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Features>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let mut tracks = staged.scratch_file()?;
        let out = staged.out()?;
        write!(out, "{DECLARATION}{ROOT}")?;
        for part in parts {
            let features = part?;
            out.write_all(features.waypoints.as_bytes())?;
            tracks.write_all(features.tracks.as_bytes())?;
        }
        tracks.rewind()?;
        io::copy(&mut tracks, out)?;
        Ok(out.write_all(b"</gpx>\n")?)
    }
}
