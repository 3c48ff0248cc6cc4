//! Detecting a last row of totals, which would make a query count every row twice.
//!
//! A label alone proves nothing, since a place or a firm may be called Total. So a label at the end
//! of a chunk triggers one pass over the file, which adds up its columns.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use futures::TryStreamExt;

use super::Csv;
use super::fields::{Field, Fields};
use crate::error::{ParseError, excerpt};
use crate::text::chunks::{Chunker, FramedFile, TextChunk};

/// Words for "total", in lower case.
const LABELS: [&str; 13] = [
    "total",
    "totals",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "totaal",
    "totale",
    "totalt",
    "итого",
    "合計",
    "合计",
    "总计",
];
const SPLIT_BYTES: usize = 2 << 20;

/// The last row of a file, which is labelled as a total and has the sum of some column.
#[derive(Debug, Clone)]
pub struct TotalRow {
    /// Its position in the file's text.
    pub range: Range<u64>,
    label: String,
}

impl TotalRow {
    pub async fn find(framed: &Arc<FramedFile<Csv>>) -> Result<Option<Self>> {
        let csv = &framed.layout;
        let mut chunks = Chunker::new(Arc::clone(framed), SPLIT_BYTES).all();
        let mut sums = vec![0.0; csv.headers.len()];
        let mut found = None;
        while let Some(chunk) = chunks.try_next().await? {
            let mut fields = Fields::new(&chunk.text, 0, csv.dialect);
            while fields.start_row() {
                let start = chunk.offset + fields.position() as u64;
                // A malformed row is left for the scan to report.
                let Ok(row) = fields.row() else { break };
                let mut cells = row.iter().zip(&sums).enumerate();
                found = if let Some(label) = label(&row)
                    && cells.any(|(index, (field, &sum))| csv.is_sum(*field, index, sum))
                {
                    let end = chunk.offset + fields.position() as u64;
                    Some(Self { range: start..end, label: excerpt(label) })
                } else {
                    None
                };
                for (index, (field, sum)) in row.iter().zip(&mut sums).enumerate() {
                    *sum += csv.number(*field, index).unwrap_or(0.0);
                }
            }
        }
        Ok(found)
    }

    /// Fails if the file ends in a row of totals, and `chunk` may hold it.
    pub async fn refuse(framed: &Arc<FramedFile<Csv>>, chunk: &TextChunk) -> Result<()> {
        let csv = &framed.layout;
        let Some(known) = &csv.total_row else { return Ok(()) };
        if !csv.ends_in_label(&chunk.text) {
            return Ok(());
        }
        let Some(row) = known.get_or_try_init(|| Self::find(framed)).await? else { return Ok(()) };
        let error = ParseError::new(format!(
            "the last row, {}, holds the sums of the others",
            row.label
        ))
        .help("leave it out with read(..., totals => 'skip'), or if it is data, totals => 'keep'");
        Err(framed.locate(error, row.range.start).await)
    }
}

impl Csv {
    fn ends_in_label(&self, text: &str) -> bool {
        let is_blank = |c: char| c.is_ascii_whitespace() || c == char::from(self.dialect.delimiter);
        let line = text.trim_end_matches(is_blank).rsplit(['\n', '\r']).next().unwrap_or_default();
        Fields::new(line, 0, self.dialect).row().is_ok_and(|row| label(&row).is_some())
    }

    fn number(&self, field: Field<'_>, index: usize) -> Option<f64> {
        let value = self.column_format(field, index).notation.value(field.written);
        value.as_double().filter(|number| number.is_finite())
    }

    /// Whether the `field` with this index equals `sum`, allowing for rounding.
    fn is_sum(&self, field: Field<'_>, index: usize, sum: f64) -> bool {
        let decimal = self.column_format(field, index).notation.decimal;
        let fraction = field.written.rsplit_once(char::from(decimal));
        let last_digit = fraction.map_or(0.5, |(_, digits)| 0.1_f64.powi(digits.len() as i32));
        let is_near = |number: f64| (number - sum).abs() <= last_digit + 1e-9 * sum.abs();
        self.number(field, index).is_some_and(|number| number != 0.0 && is_near(number))
    }
}

/// The row's first value, if it is one such as `Total`, `Grand total:` or `Total 2031`.
fn label<'a>(row: &[Field<'a>]) -> Option<&'a str> {
    let first = row.iter().map(|field| field.written).find(|text| !text.is_empty())?;
    let mut words = first.split(|c: char| !c.is_alphanumeric());
    words.any(|word| LABELS.contains(&word.to_lowercase().as_str())).then_some(first)
}
