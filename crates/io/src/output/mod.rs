//! Printing a query's result as text.

mod json;
mod table;

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use craton_functions::{geoarrow, query_error};
use craton_geometry::{Geometry, wkt};
use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder,
};
use datafusion::arrow::csv;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;

/// A way to print rows. In all of them a geometry is WKT with every digit, and bytes are hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFormat {
    /// Aligned columns, for people. Cells are cut short at `max_cell_width`, if there is one.
    Table {
        /// In terminal columns.
        max_cell_width: Option<usize>,
    },
    /// A header, then a line for each row. Lists and structs are JSON.
    Csv,
    /// One array of objects.
    Json,
    /// An object on each line.
    JsonLines,
}

/// Prints batches, whose geometry is GeoArrow, as they come.
pub struct TextWriter<W> {
    out: W,
    printer: Printer,
    buffer: Vec<u8>,
}

enum Printer {
    Table(table::TablePrinter),
    Csv { needs_header: bool },
    Json(json::JsonPrinter),
}

impl<W: Write> TextWriter<W> {
    /// Starts a result that has `schema`.
    pub fn new(out: W, format: TextFormat, schema: SchemaRef) -> Result<Self> {
        let printer = match format {
            TextFormat::Table { max_cell_width } => {
                Printer::Table(table::TablePrinter::new(max_cell_width))
            }
            TextFormat::Csv => Printer::Csv { needs_header: true },
            TextFormat::Json | TextFormat::JsonLines => {
                Printer::Json(json::JsonPrinter::new(format == TextFormat::Json))
            }
        };
        let mut writer = Self { out, printer, buffer: Vec::new() };
        // So that a result with no rows still has its header.
        writer.print(&RecordBatch::new_empty(schema))?;
        Ok(writer)
    }

    /// Prints the next rows. A failure of the output itself is a `DataFusionError::IoError`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.print(batch)?;
        self.out.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    /// Ends the result.
    pub fn finish(mut self) -> Result<()> {
        match self.printer {
            Printer::Table(table) => table.finish(&mut self.buffer),
            Printer::Csv { .. } => {}
            Printer::Json(json) => json.finish(&mut self.buffer),
        }
        self.out.write_all(&self.buffer)?;
        Ok(self.out.flush()?)
    }

    fn print(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = with_distinct_names(&geoarrow::replace_columns(batch, &geometry_as_text)?)?;
        match &mut self.printer {
            Printer::Table(table) => table.print(&batch, &mut self.buffer),
            Printer::Json(json) => json.print(&batch, &mut self.buffer),
            Printer::Csv { needs_header } => {
                let builder = csv::WriterBuilder::new().with_header(std::mem::take(needs_header));
                let flat = geoarrow::replace_columns(&batch, &json::nested_as_text)?;
                Ok(builder.build(&mut self.buffer).write(&flat)?)
            }
        }
    }
}

fn text_column(field: &Field, texts: StringViewArray) -> Option<(Field, ArrayRef)> {
    Some((Field::new(field.name(), DataType::Utf8View, true), Arc::new(texts)))
}

fn geometry_as_text(field: &Field, array: &ArrayRef) -> Result<Option<(Field, ArrayRef)>> {
    let (Some(_), Some(values)) = (geoarrow::type_of(field)?, array.as_binary_view_opt()) else {
        return Ok(None);
    };
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(array.len()), String::new());
    for bytes in values {
        let Some(bytes) = bytes else {
            texts.append_null();
            continue;
        };
        text.clear();
        wkt::write(Geometry::parse(bytes).map_err(query_error)?, None, &mut text);
        texts.try_append_value(&text)?;
    }
    Ok(text_column(field, texts.finish()))
}

/// Numbers repeated names, as in `id`, `id_2`. A reader of JSON or CSV would keep only one of them.
fn with_distinct_names(batch: &RecordBatch) -> Result<RecordBatch> {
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
