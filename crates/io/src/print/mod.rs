//! Rows as text, for a terminal, a pipe or a file.

mod csv;
mod delimited;
mod features;
mod json;
mod table;

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use craton_geometry::{Geometry, wkt};
use craton_types::{Warnings, geoarrow, query_error};
pub(crate) use csv::{CsvGeometry, CsvStyle};
use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
pub(crate) use features::{Features, main_geometry};
pub use json::nested_as_text;

/// A way to print rows. In all of them a geometry is WKT with every digit, and bytes are hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFormat {
    /// Aligned columns, for people. Cells are cut short at `max_cell_width`, if there is one.
    Table {
        /// In terminal columns.
        max_cell_width: Option<usize>,
        /// If the columns need more room than this, each row is printed as a list of its fields.
        max_line_width: Option<usize>,
    },
    /// A header, then a line for each row. Lists and structs are JSON.
    Csv,
    /// One array of objects.
    Json,
    /// An object on each line.
    JsonLines,
    /// A FeatureCollection. The first geometry column is the features' own, and is no WKT.
    GeoJson,
}

/// A way to write rows in which each batch can be turned to text apart from the others.
pub(crate) enum Syntax {
    Csv(CsvStyle),
    Objects { is_array: bool },
    Features(Features),
}

impl Syntax {
    /// What comes before the rows, of which `first` are the first, if they are known.
    pub fn start(&self, first: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Csv(style) => style.header(first, out)?,
            Self::Objects { is_array } => out.extend(is_array.then_some(b'[')),
            Self::Features(features) => out.extend_from_slice(features.start.as_bytes()),
        }
        Ok(())
    }

    fn is_array(&self) -> bool {
        matches!(
            self,
            Self::Objects { is_array: true } | Self::Features(Features { is_collection: true, .. })
        )
    }

    /// Appends rows, of which `rows_before` have gone before.
    pub fn rows(&self, batch: &RecordBatch, rows_before: u64, out: &mut Vec<u8>) -> Result<()> {
        let list = json::List { is_array: self.is_array(), rows_before };
        match self {
            Self::Csv(style) => style.rows(batch, out),
            Self::Objects { .. } => json::print(&readable(batch)?, list, out),
            Self::Features(features) => features.print(batch, list, out),
        }
    }

    /// What comes after the rows.
    pub fn end(&self, has_rows: bool, out: &mut Vec<u8>) {
        if self.is_array() {
            out.extend(has_rows.then_some(b'\n'));
            out.extend_from_slice(if matches!(self, Self::Features(_)) { b"]}\n" } else { b"]\n" });
        }
    }
}

/// Prints batches, whose geometry is GeoArrow, as they come.
pub struct TextWriter<W> {
    out: W,
    printer: Printer,
    rows: u64,
    buffer: Vec<u8>,
}

enum Printer {
    Table(table::TablePrinter),
    Syntax(Syntax),
}

impl<W: Write> TextWriter<W> {
    /// Starts a result that has `schema`. What the format cannot hold is told to `warnings`.
    pub fn new(
        out: W,
        format: TextFormat,
        schema: SchemaRef,
        warnings: Arc<Warnings>,
    ) -> Result<Self> {
        let mut printer = match format {
            TextFormat::Table { max_cell_width, max_line_width } => {
                Printer::Table(table::TablePrinter::new(max_cell_width, max_line_width))
            }
            TextFormat::Csv => Printer::Syntax(Syntax::Csv(CsvStyle {
                is_file: false,
                ..CsvStyle::usual(warnings)
            })),
            TextFormat::Json => Printer::Syntax(Syntax::Objects { is_array: true }),
            TextFormat::JsonLines => Printer::Syntax(Syntax::Objects { is_array: false }),
            TextFormat::GeoJson => {
                Printer::Syntax(Syntax::Features(Features::new(&schema, true, warnings)?))
            }
        };
        let mut buffer = Vec::new();
        match &mut printer {
            Printer::Table(table) => {
                table.print(&readable(&RecordBatch::new_empty(schema))?, &mut buffer)?
            }
            Printer::Syntax(syntax) => {
                syntax.start(&RecordBatch::new_empty(schema), &mut buffer)?
            }
        }
        Ok(Self { out, printer, rows: 0, buffer })
    }

    /// Prints the next rows. A failure of the output itself is a `DataFusionError::IoError`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.printer {
            Printer::Table(table) => table.print(&readable(batch)?, &mut self.buffer)?,
            Printer::Syntax(syntax) => syntax.rows(batch, self.rows, &mut self.buffer)?,
        }
        self.rows += batch.num_rows() as u64;
        self.out.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    /// Ends the result.
    pub fn finish(mut self) -> Result<()> {
        match self.printer {
            Printer::Table(table) => table.finish(&mut self.buffer),
            Printer::Syntax(syntax) => syntax.end(self.rows > 0, &mut self.buffer),
        }
        self.out.write_all(&self.buffer)?;
        Ok(self.out.flush()?)
    }
}

/// The batch with its geometry as WKT, its intervals as PostgreSQL spells them, and no name twice.
pub(crate) fn readable(batch: &RecordBatch) -> Result<RecordBatch> {
    let as_wkt = |field: &Field, array: &ArrayRef| {
        geometry_as_text(field, array, |geometry, text| wkt::write(geometry, None, text))
    };
    let as_text = |field: &Field, array: &ArrayRef| match as_wkt(field, array)? {
        None => craton_dialect::intervals_as(field, array, &DataType::Utf8View),
        wkt => Ok(wkt),
    };
    with_distinct_names(&geoarrow::replace_columns(batch, &as_text)?)
}

fn text_column(field: &Field, texts: StringViewArray) -> Option<(Field, ArrayRef)> {
    Some((Field::new(field.name(), DataType::Utf8View, true), Arc::new(texts)))
}

fn geometry_as_text(
    field: &Field,
    array: &ArrayRef,
    write: impl Fn(Geometry<'_>, &mut String),
) -> Result<Option<(Field, ArrayRef)>> {
    let (Some(_), Some(values)) = (geoarrow::type_of(field)?, array.as_binary_view_opt()) else {
        return Ok(None);
    };
    let mut texts = StringViewBuilder::with_capacity(array.len());
    let mut text = String::new();
    for bytes in values {
        let Some(bytes) = bytes else {
            texts.append_null();
            continue;
        };
        text.clear();
        write(Geometry::reopen(bytes).map_err(query_error)?, &mut text);
        texts.try_append_value(&text)?;
    }
    Ok(text_column(field, texts.finish()))
}

/// Numbers repeated names, as in `id`, `id_2`. A reader of a file would keep only one of them.
pub fn with_distinct_names(batch: &RecordBatch) -> Result<RecordBatch> {
    let fields = batch.schema_ref().fields();
    let mut taken: HashSet<String> = fields.iter().map(|field| field.name().clone()).collect();
    if taken.len() == fields.len() {
        return Ok(batch.clone());
    }
    let mut seen = HashSet::new();
    let rename = |field: &Arc<Field>| {
        let name = field.name();
        let mut numbered = (2..).map(|number| format!("{name}_{number}"));
        let name = if seen.insert(name.clone()) {
            None
        } else {
            numbered.find(|name| taken.insert(name.clone()))
        };
        Field::clone(field).with_name(name.unwrap_or_else(|| field.name().clone()))
    };
    let schema = Schema::new(fields.iter().map(rename).collect::<Vec<_>>());
    Ok(RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec())?)
}
