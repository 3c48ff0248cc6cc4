//! Fields and their quotes.
//!
//! Empty text is `""` and NULL is nothing, as in PostgreSQL. Text with spaces around it is quoted
//! too, since readers drop those.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;

use crate::text::{DELIMITERS, form_of, is_plain_heading};

pub(super) struct Delimited {
    delimiter: u8,
    /// Whether the output is a file. Its values are quoted wherever Craton would otherwise read
    /// them back differently.
    is_file: bool,
}

/// For each byte, whether a field that holds it needs quotes.
type Specials = [bool; 256];

impl Delimited {
    pub fn new(delimiter: u8, is_file: bool) -> Self {
        Self { delimiter, is_file }
    }

    /// The bytes that force quotes. With `hides_delimiters` they include the other candidate
    /// delimiters, so that a sniffer cannot pick the wrong one.
    fn specials(&self, hides_delimiters: bool) -> Specials {
        let others = if hides_delimiters && self.is_file { &DELIMITERS[..] } else { &[] };
        let mut specials = [false; 256];
        for byte in [self.delimiter, b'"', b'\n', b'\r'].into_iter().chain(others.iter().copied()) {
            specials[usize::from(byte)] = true;
        }
        specials
    }

    pub fn header(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let specials = self.specials(true);
        let signed = if self.is_file { heading_to_sign(batch)? } else { None };
        for (index, column) in batch.schema_ref().fields().iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            field(column.name(), &specials, signed == Some(index), out);
        }
        out.push(b'\n');
        Ok(())
    }

    /// Appends the rows of `batch`, which has no nested column.
    pub fn rows(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let specials = self.specials(looks_delimited(batch)?);
        let options = FormatOptions::default();
        let mut columns = Vec::new();
        for array in batch.columns() {
            let is_quoted = self.is_file && looks_typed(array)?;
            columns.push((
                ArrayFormatter::try_new(array, &options)?,
                array.logical_nulls(),
                is_quoted,
            ));
        }
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            let start = out.len();
            for (index, (formatter, nulls, is_quoted)) in columns.iter().enumerate() {
                out.extend((index > 0).then_some(self.delimiter));
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    text.clear();
                    formatter.value(row).write(&mut text)?;
                    field(&text, &specials, *is_quoted, out);
                }
            }
            // Readers skip a row of bare delimiters, so a row of NULLs starts with `""`. A row of
            // empty text followed by NULLs would look the same, so it gets a space after its
            // quotes.
            let delimiters = columns.len().saturating_sub(1);
            if out.len() - start == delimiters {
                out.splice(start..start, *b"\"\"");
            } else if self.is_file && out.len() - start == delimiters + 2 && out[start] == b'"' {
                out.insert(start + 2, if self.delimiter == b' ' { b'\t' } else { b' ' });
            }
            out.push(b'\n');
        }
        Ok(())
    }
}

#[inline]
fn field(text: &str, specials: &Specials, is_quoted: bool, out: &mut Vec<u8>) {
    let needs_quotes = text.is_empty()
        || text.trim_ascii().len() < text.len()
        || text.bytes().any(|byte| specials[usize::from(byte)]);
    if !(is_quoted || needs_quotes) {
        return out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
    for part in text.split_inclusive('"') {
        out.extend_from_slice(part.as_bytes());
        out.extend(part.ends_with('"').then_some(b'"'));
    }
    out.push(b'"');
}

/// The column as `Utf8View`, if it is any type of text.
pub(super) fn texts(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let is_text = match array.data_type() {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    };
    Ok(is_text.then(|| cast(array, &DataType::Utf8View)).transpose()?)
}

/// Whether this is a text column whose values all look like numbers, booleans or dates, so that a
/// reader would infer another type.
fn looks_typed(array: &ArrayRef) -> Result<bool> {
    let Some(texts) = texts(array)? else { return Ok(false) };
    let mut forms = texts.as_string_view().iter().flatten().filter_map(form_of);
    Ok(forms.all(|form| form.is_typed() || form.is_null_marker()))
}

/// The heading to quote as Craton's signature, which tells its reader that quoted numbers and dates
/// are text. It is that of the first such column, or failing that any plain heading.
fn heading_to_sign(batch: &RecordBatch) -> Result<Option<usize>> {
    let fields = batch.schema_ref().fields();
    let is_plain = |index: &usize| fields.len() > 1 && is_plain_heading(fields[*index].name());
    for (index, array) in batch.columns().iter().enumerate() {
        let Some(texts) = texts(array)? else { continue };
        let mut forms = texts.as_string_view().iter().flatten().filter_map(form_of);
        // After a batch this large more rows may follow, and fill a column that is empty so far.
        let may_fill = array.len() >= 1024;
        if looks_typed(array)? && (may_fill || forms.any(|form| form.is_typed())) {
            return Ok(std::iter::once(index).chain(0..fields.len()).find(is_plain));
        }
    }
    Ok(None)
}

/// Whether it is one column of text, in which so many values hold a delimiter that a reader would
/// take them for rows of several fields.
fn looks_delimited(batch: &RecordBatch) -> Result<bool> {
    let [only] = batch.columns() else { return Ok(false) };
    let Some(texts) = texts(only)? else { return Ok(false) };
    let has_delimiter = |text: &&str| text.bytes().any(|byte| DELIMITERS.contains(&byte));
    let count = texts.as_string_view().iter().flatten().filter(has_delimiter).count();
    Ok(3 * count > texts.len())
}
