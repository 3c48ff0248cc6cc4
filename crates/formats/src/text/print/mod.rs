//! Rows as text, for a terminal, a pipe or a file.

mod csv;
mod delimited;
mod features;
mod table;

use std::io::Write;
use std::sync::Arc;

use craton_types::Warnings;
use craton_types::views::bounded_slices;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use crate::export::{json, readable};

pub(crate) use csv::CsvStyle;
pub(crate) use features::Features;

/// A way to print rows. In all of them a geometry is WKT with every digit, and bytes are
/// hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFormat {
    /// Aligned columns, for people. Cells are cut short at `max_cell_width`, if there is one.
    Table {
        /// The widest that a cell may be, in terminal columns.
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
    /// A FeatureCollection. The main geometry column is the features' geometry, and is GeoJSON
    /// instead of WKT.
    GeoJson,
}

/// A way to write rows in which each batch can be turned to text apart from the others.
pub(crate) enum Syntax {
    Csv(CsvStyle),
    Objects { is_array: bool },
    Features(Features),
}

impl Syntax {
    /// Appends the text before the rows. `first` holds the first rows, if they are known.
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

    /// Appends the text after the rows.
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
    /// Starts a result that has `schema`. Whatever the format cannot hold is reported to
    /// `warnings`.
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
        bounded_slices(batch.clone()).try_for_each(|slice| self.write_slice(&slice))
    }

    fn write_slice(&mut self, batch: &RecordBatch) -> Result<()> {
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
