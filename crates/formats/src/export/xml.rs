//! Text and values in XML, for KML, GPX and workbooks.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

pub(crate) const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

/// Whether XML 1.0 has no way to write `letter`, not even by its number.
pub(crate) fn is_forbidden(letter: char) -> bool {
    matches!(letter, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

/// Appends `text` so that a parser gives it back unchanged, in an element or in an attribute.
pub(crate) fn push_escaped(text: &str, out: &mut String) -> Result<(), String> {
    for letter in text.chars() {
        match letter {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\t' => out.push_str("&#9;"),
            '\n' => out.push_str("&#10;"),
            '\r' => out.push_str("&#13;"),
            _ if is_forbidden(letter) => {
                return Err(format!(
                    "XML cannot hold the character U+{:04X}\nhelp: remove it with regexp_replace",
                    letter as u32
                ));
            }
            _ => out.push(letter),
        }
    }
    Ok(())
}

/// The `name` of a column or a layer, escaped.
pub(crate) fn escaped_name(name: &str) -> Result<String> {
    let mut escaped = String::new();
    push_escaped(name, &mut escaped)
        .map_err(|cause| exec_datafusion_err!("the name {name:?}: {cause}"))?;
    Ok(escaped)
}

/// The values of a batch as text, with times in ISO 8601 and numbers in their shortest exact form.
pub(crate) struct Cells<'a> {
    batch: &'a RecordBatch,
    formatters: Vec<ArrayFormatter<'a>>,
    /// The file's rows before the batch.
    rows_before: u64,
    text: String,
}

impl<'a> Cells<'a> {
    pub fn new(batch: &'a RecordBatch, rows_before: u64) -> Result<Self> {
        let options = FormatOptions::new().with_display_error(false);
        let formatter = |column: &'a _| ArrayFormatter::try_new(column, &options);
        let formatters = batch.columns().iter().map(|column| formatter(column.as_ref()));
        Ok(Self {
            batch,
            formatters: formatters.collect::<Result<_, _>>()?,
            rows_before,
            text: String::new(),
        })
    }

    /// The text of a value, unless it is NULL.
    pub fn text(&mut self, row: usize, column: usize) -> Result<Option<&str>> {
        if self.batch.column(column).is_null(row) {
            return Ok(None);
        }
        self.text.clear();
        match self.formatters[column].value(row).write(&mut self.text) {
            Ok(()) => Ok(Some(&self.text)),
            Err(_) => Err(self.error(row, column, "the value is out of range")),
        }
    }

    /// Appends a value between the two `tags`, unless it is NULL.
    pub fn push_element(
        &mut self,
        row: usize,
        column: usize,
        tags: &[String; 2],
        out: &mut String,
    ) -> Result<()> {
        let Some(text) = self.text(row, column)? else { return Ok(()) };
        out.push_str(&tags[0]);
        push_escaped(text, out).map_err(|cause| self.error(row, column, cause))?;
        out.push_str(&tags[1]);
        Ok(())
    }

    pub fn error(
        &self,
        row: usize,
        column: usize,
        cause: impl std::fmt::Display,
    ) -> DataFusionError {
        let name = self.batch.schema_ref().field(column).name();
        exec_datafusion_err!("row {}, column {name}: {cause}", self.rows_before + row as u64 + 1)
    }
}
