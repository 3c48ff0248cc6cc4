//! Writing KML 2.2, and KMZ. [GDAL](crate::ogr) reads them.
//!
//! Each row is a placemark. A column `name` is its label, and the others are typed extended data.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Seek, Write};

use craton_geometry::{Coords, Geometry, Shape};
use craton_storage::{Format, StagedFile};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::Result;
use zip::write::SimpleFileOptions;

use crate::export::xml::{Cells, DECLARATION, escaped_name};
use crate::write::coercion::{Coercion, check_distinct_names};
use crate::write::lon_lat::{LonLatColumn, check_position};
use crate::write::parts::{Encoder, PartRows};
use crate::write::{FormatWriter, WriterContext};

inventory::submit!(FormatWriter {
    formats: &[Format::Kml, Format::Kmz],
    start: |context| Box::pin(async { Kml::new(context).map(FormatWriter::encoding_with) }),
});

struct Kml {
    coercion: Coercion,
    geometry: LonLatColumn,
    /// The column that labels the placemarks, with the tags that enclose its values.
    label: Option<(usize, [String; 2])>,
    /// The same for each other column.
    data: Vec<(usize, [String; 2])>,
    /// The layer's name, escaped.
    layer: String,
    is_zipped: bool,
}

impl Kml {
    fn new(context: &WriterContext<'_>) -> Result<Self> {
        let geometry = LonLatColumn::new(context, "KML")?;
        let coercion = Coercion::new(context, "KML", |index, data_type| match data_type {
            _ if index == geometry.index => Some(data_type.clone()),
            // GDAL reads a boolean only if it is spelled 0 or 1.
            DataType::Boolean => Some(DataType::Int8),
            DataType::Float32 | DataType::Float64 => Some(data_type.clone()),
            _ if data_type.is_integer() => Some(DataType::Int64),
            _ => data_type.is_string().then_some(DataType::Utf8View),
        })?;
        let mut label = None;
        let mut data = Vec::new();
        let fields = coercion.schema.fields().iter().enumerate();
        let fields: Vec<_> = fields.filter(|(index, _)| *index != geometry.index).collect();
        check_distinct_names(fields.iter().map(|(_, field)| field.name()))?;
        for (index, field) in fields {
            if field.name().eq_ignore_ascii_case("name") {
                if !field.data_type().is_string() {
                    coercion.report(index, "it labels the placemarks, and so is written as text");
                }
                label = Some((index, ["<name>".to_owned(), "</name>".to_owned()]));
            } else {
                if clashes_with_element(context.schema.field(index)) {
                    coercion.report(
                        index,
                        "GDAL takes it for KML's own element of that name, and may lose its values",
                    );
                }
                let start = format!("<SimpleData name=\"{}\">", escaped_name(field.name())?);
                data.push((index, [start, "</SimpleData>".to_owned()]));
            }
        }
        let layer = escaped_name(&context.target.layer_name())?;
        Ok(Self {
            coercion,
            geometry,
            label,
            data,
            layer,
            is_zipped: context.target.format == Format::Kmz,
        })
    }

    fn push_placemarks(
        &self,
        batch: &RecordBatch,
        rows_before: u64,
        out: &mut String,
    ) -> Result<()> {
        let mut cells = Cells::new(batch, rows_before)?;
        let mut has_empty = false;
        for row in 0..batch.num_rows() {
            out.push_str("<Placemark>");
            if let Some((column, tags)) = &self.label {
                cells.push_element(row, *column, tags, out)?;
            }
            if !self.data.is_empty() {
                out.push_str("<ExtendedData><SchemaData schemaUrl=\"#columns\">");
                for (column, tags) in &self.data {
                    cells.push_element(row, *column, tags, out)?;
                }
                out.push_str("</SchemaData></ExtendedData>");
            }
            let written = self.geometry.with_row(batch, row, |geometry| {
                geometry.map_or(Ok(()), |geometry| push_geometry(geometry, &mut has_empty, out))
            });
            written.map_err(|cause| cells.error(row, self.geometry.index, cause))?;
            out.push_str("</Placemark>\n");
        }
        if has_empty {
            self.coercion.report(self.geometry.index, "empty geometries and parts are left out");
        }
        Ok(())
    }

    /// The text before the placemarks. `wide` are the columns that have an integer of over 32 bits.
    fn start(&self, wide: &[usize]) -> Result<String> {
        let layer = &self.layer;
        let mut text = format!(
            "{DECLARATION}<kml xmlns=\"http://www.opengis.net/kml/2.2\">\n<Document><name>{layer}</name>\n"
        );
        let _ = writeln!(text, "<Schema name=\"{layer}\" id=\"columns\">");
        for (index, _) in &self.data {
            let field = self.coercion.schema.field(*index);
            let kml_type = match field.data_type() {
                _ if wide.contains(index) => {
                    self.coercion.report(*index, "integers of over 32 bits make the column text");
                    "string"
                }
                DataType::Int8 => "bool",
                DataType::Int64 => "int",
                DataType::Float32 => "float",
                DataType::Float64 => "double",
                _ => "string",
            };
            let name = escaped_name(field.name())?;
            let _ = writeln!(text, "<SimpleField name=\"{name}\" type=\"{kml_type}\"/>");
        }
        text.push_str("</Schema>\n");
        Ok(text)
    }
}

/// Whether a column is named like a property that GDAL gives every placemark, but has another type.
fn clashes_with_element(column: &Field) -> bool {
    let data_type = column.data_type();
    match column.name().to_ascii_lowercase().as_str() {
        "timestamp" | "begin" | "end" => !matches!(data_type, DataType::Timestamp(..)),
        "tessellate" | "extrude" | "visibility" | "draworder" => !data_type.is_integer(),
        _ => false,
    }
}

fn push_geometry(
    geometry: Geometry<'_>,
    has_empty: &mut bool,
    out: &mut String,
) -> Result<(), String> {
    match geometry.shape() {
        _ if geometry.is_empty() => *has_empty = true,
        Shape::Point(coords) => push_coordinates("Point", coords, out)?,
        Shape::LineString(coords) => push_coordinates("LineString", coords, out)?,
        Shape::Polygon(rings) => {
            out.push_str("<Polygon>");
            for (index, ring) in rings.enumerate() {
                let side = if index == 0 { "outer" } else { "inner" };
                let _ = write!(out, "<{side}BoundaryIs>");
                push_coordinates("LinearRing", ring, out)?;
                let _ = write!(out, "</{side}BoundaryIs>");
            }
            out.push_str("</Polygon>");
        }
        Shape::Collection(mut members) => {
            out.push_str("<MultiGeometry>");
            members.try_for_each(|member| push_geometry(member, has_empty, out))?;
            out.push_str("</MultiGeometry>");
        }
    }
    Ok(())
}

fn push_coordinates(element: &str, coords: Coords<'_>, out: &mut String) -> Result<(), String> {
    let has_z = coords.dimensions().has_z();
    let _ = write!(out, "<{element}><coordinates>");
    for (index, coord) in coords.iter().enumerate() {
        check_position(coord, has_z)?;
        let _ = write!(out, "{}{},{}", if index == 0 { "" } else { " " }, coord.x, coord.y);
        if has_z {
            let _ = write!(out, ",{}", coord.z);
        }
    }
    let _ = write!(out, "</coordinates></{element}>");
    Ok(())
}

fn has_wide_integer(column: &ArrayRef) -> bool {
    let integers = column.as_primitive_opt::<Int64Type>();
    integers.is_some_and(|it| it.iter().flatten().any(|value| i32::try_from(value).is_err()))
}

impl Encoder for Kml {
    /// Placemarks, and the columns in which they have an integer of over 32 bits.
    type Part = (String, Vec<usize>);

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let mut text = String::new();
        let mut wide = Vec::new();
        while let Some((batch, rows_before)) = rows.next().await {
            let batch = self.coercion.apply(&batch)?;
            wide.extend(
                (0..batch.num_columns()).filter(|index| has_wide_integer(batch.column(*index))),
            );
            self.push_placemarks(&batch, rows_before, &mut text)?;
        }
        Ok((text, wide))
    }

    /// The columns' types come first but depend on all rows, so the placemarks are spooled.
    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let mut spool = staged.scratch_file()?;
        let mut wide = Vec::new();
        for part in parts {
            let (text, found) = part?;
            spool.write_all(text.as_bytes())?;
            wide.extend(found);
            wide.sort_unstable();
            wide.dedup();
        }
        let is_large = spool.stream_position()? > u64::from(u32::MAX) / 2;
        spool.rewind()?;
        let start = self.start(&wide)?;
        let mut write = |out: &mut dyn Write| {
            out.write_all(start.as_bytes())?;
            io::copy(&mut spool, out)?;
            out.write_all(b"</Document>\n</kml>\n")
        };
        if !self.is_zipped {
            return Ok(write(staged.out()?)?);
        }
        // Some readers of KMZ need each member's size before its data, which a stream cannot give.
        let mut archive =
            zip::ZipWriter::new(BufWriter::new(std::fs::File::create(staged.path())?));
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
        archive.start_file("doc.kml", options.large_file(is_large)).map_err(io::Error::from)?;
        write(&mut archive)?;
        Ok(archive.finish().map_err(io::Error::from)?.flush()?)
    }
}
