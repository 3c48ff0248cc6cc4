//! Writing an Excel workbook of one sheet. [`crate::text`] reads it.
//!
//! Text is written as inline strings, which are never formulas and need no table of all the strings.
//! A value that a cell's number would change is written as text, with a warning.

mod package;

use std::fmt::Write as _;

use craton_storage::{Format, StagedFile};
use craton_types::geoarrow;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Time32MillisecondType, TimeUnit, TimestampMillisecondType,
};
use datafusion::common::{Result, exec_err, plan_datafusion_err, plan_err};

use self::package::Style;
use crate::export::xml::{self, Cells};
use crate::write::coercion::Coercion;
use crate::write::parts::{Encoder, PartRows};
use crate::write::{FormatWriter, WriterContext};

inventory::submit!(FormatWriter {
    formats: &[Format::Spreadsheet],
    start: |context| Box::pin(async { Xlsx::new(context).map(FormatWriter::encoding_with) }),
});

/// Excel's limits. The rows include the header, and a cell's text is counted in UTF-16.
const MAX_ROWS: u64 = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
const MAX_TEXT_UNITS: usize = 32_767;
const MAX_SHEET_NAME_UNITS: usize = 31;
/// Excel keeps this many digits of a number.
const MAX_DIGITS: usize = 15;

/// A cell's number for 1970-01-01. Excel takes 1900 for a leap year, so only the days from March 1900
/// to the end of 9999 have a number that every program reads alike.
const EPOCH_DAY: f64 = 25_569.0;
const DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;
const DAY_MILLISECONDS: f64 = 86_400_000.0;

struct Xlsx {
    coercion: Coercion,
    /// The letters of each column.
    letters: Vec<String>,
    header: String,
    sheet_name: String,
}

fn stored_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => Time32(TimeUnit::Millisecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Millisecond, zone.as_ref().map(|_| "UTC".into())),
        text if text.is_string() => Utf8View,
        plain if plain.is_numeric() || *plain == Boolean => plain.clone(),
        _ => return None,
    })
}

fn is_sheet_name(name: &str) -> bool {
    let is_refused = |letter: char| letter.is_control() || "[]:*?/\\".contains(letter);
    (1..=MAX_SHEET_NAME_UNITS).contains(&name.encode_utf16().count())
        && !name.contains(is_refused)
        && name.trim_matches('\'') == name
}

/// `A` for 0, and `AA` for 26.
fn column_letters(index: usize) -> String {
    let last = char::from(b'A' + (index % 26) as u8);
    if index < 26 { last.into() } else { format!("{}{last}", column_letters(index / 26 - 1)) }
}

impl Xlsx {
    fn new(context: &WriterContext<'_>) -> Result<Self> {
        let fields = context.schema.fields();
        if fields.len() > MAX_COLUMNS {
            return plan_err!(
                "a sheet holds at most {MAX_COLUMNS} columns, and the result has {}",
                fields.len()
            );
        }
        let geometries = fields.iter().map(|field| geoarrow::type_of(field));
        let geometries: Vec<_> = geometries.collect::<Result<_>>()?;
        for crs in geometries.iter().flatten().filter_map(|geometry| geometry.crs.as_ref()) {
            context.warnings.push(format!("a workbook does not say that the CRS is {crs}"));
        }
        let coercion = Coercion::new(context, "a workbook", |index, data_type| {
            let is_geometry = geometries.get(index).is_some_and(Option::is_some);
            if is_geometry { Some(DataType::Utf8View) } else { stored_type(data_type) }
        })?;
        let sheet_name = match (context.target.layer_name(), &context.target.options.layer) {
            (name, _) if is_sheet_name(&name) => name,
            (_, None) => "Sheet1".to_owned(),
            (name, Some(_)) => {
                return plan_err!(
                    "{name:?} cannot name a sheet\nhelp: give up to {MAX_SHEET_NAME_UNITS} characters, and none of [ ] : * ? / \\"
                );
            }
        };
        let letters: Vec<String> = (0..fields.len()).map(column_letters).collect();
        let mut header = "<row r=\"1\">".to_owned();
        for (index, field) in fields.iter().enumerate() {
            if matches!(field.data_type(), DataType::Timestamp(_, Some(_))) {
                coercion.report(index, "times are written in UTC, without their zone");
            }
            let _ = write!(header, "<c r=\"{}1\"", letters[index]);
            push_text(field.name(), &mut header)
                .map_err(|cause| plan_datafusion_err!("a column's name: {cause}"))?;
        }
        header.push_str("</row>");
        Ok(Self { coercion, letters, header, sheet_name: xml::escaped_name(&sheet_name)? })
    }

    fn push_rows(&self, batch: &RecordBatch, rows_before: u64, out: &mut String) -> Result<()> {
        if rows_before + batch.num_rows() as u64 >= MAX_ROWS {
            return exec_err!(
                "a sheet holds at most {} rows below its header\nhelp: write CSV, or a folder with file_rows {0}",
                MAX_ROWS - 1
            );
        }
        let mut cells = Cells::new(batch, rows_before)?;
        for row in 0..batch.num_rows() {
            let number = rows_before + row as u64 + 2;
            let _ = write!(out, "<row r=\"{number}\">");
            for (index, column) in batch.columns().iter().enumerate() {
                let Some(text) = cells.text(row, index)? else { continue };
                let _ = write!(out, "<c r=\"{}{number}\"", self.letters[index]);
                if let Err(change) = push_typed(column, row, text, out) {
                    change.iter().for_each(|change| self.coercion.report(index, change));
                    push_text(text, out).map_err(|cause| cells.error(row, index, cause))?;
                }
            }
            out.push_str("</row>");
        }
        Ok(())
    }
}

/// Ends a cell with a number or a boolean, whose plain spelling is `text`. The error says that the cell
/// must be text, and for a column of another type why.
fn push_typed(
    column: &ArrayRef,
    row: usize,
    text: &str,
    out: &mut String,
) -> Result<(), Option<&'static str>> {
    let (days, style) = match column.data_type() {
        DataType::Boolean => {
            let _ = write!(out, " t=\"b\"><v>{}</v></c>", u8::from(column.as_boolean().value(row)));
            return Ok(());
        }
        number if number.is_floating() && !text.parse().is_ok_and(f64::is_finite) => {
            return Err(Some("NaN and infinity are written as text"));
        }
        number if number.is_numeric() => {
            let significant = text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit);
            if !number.is_floating() && significant.count() > MAX_DIGITS {
                return Err(Some("numbers of over 15 digits are written as text"));
            }
            let _ = write!(out, "><v>{text}</v></c>");
            return Ok(());
        }
        DataType::Date32 => {
            (EPOCH_DAY + f64::from(column.as_primitive::<Date32Type>().value(row)), Style::Date)
        }
        DataType::Time32(_) => (
            f64::from(column.as_primitive::<Time32MillisecondType>().value(row)) / DAY_MILLISECONDS,
            Style::Time,
        ),
        DataType::Timestamp(..) => {
            let milliseconds = column.as_primitive::<TimestampMillisecondType>().value(row);
            (EPOCH_DAY + milliseconds as f64 / DAY_MILLISECONDS, Style::Timestamp)
        }
        _ => return Err(None),
    };
    if style != Style::Time && !DAYS.contains(&days) {
        return Err(Some("dates before March 1900 or after 9999 are written as text"));
    }
    let _ = write!(out, " s=\"{}\"><v>{days}</v></c>", style as u8);
    Ok(())
}

/// Ends a cell with `text`.
fn push_text(text: &str, out: &mut String) -> Result<(), String> {
    if text.len() > MAX_TEXT_UNITS && text.encode_utf16().count() > MAX_TEXT_UNITS {
        return Err(format!(
            "a cell holds at most {MAX_TEXT_UNITS} characters\nhelp: leave the column out, or shorten it with left or ST_Simplify"
        ));
    }
    if text.starts_with(['=', '+', '-', '@']) {
        let _ = write!(out, " s=\"{}\"", Style::QuotedText as u8);
    }
    out.push_str(" t=\"inlineStr\"><is><t xml:space=\"preserve\">");
    // A workbook spells any character as `_xHHHH_`, so text of that form needs its first one spelled so.
    let starts_escape = |rest: &[u8]| matches!(rest, [b'_', b'x', a, b, c, d, b'_', ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit));
    let mut start = 0;
    for (at, letter) in text.char_indices() {
        if xml::is_forbidden(letter) || starts_escape(&text.as_bytes()[at..]) {
            xml::push_escaped(&text[start..at], out)?;
            let _ = write!(out, "_x{:04X}_", letter as u32);
            start = at + letter.len_utf8();
        }
    }
    xml::push_escaped(&text[start..], out)?;
    out.push_str("</t></is></c>");
    Ok(())
}

impl Encoder for Xlsx {
    type Part = String;

    async fn encode(&self, mut rows: PartRows) -> Result<String> {
        let mut text = String::new();
        while let Some((batch, rows_before)) = rows.next().await {
            self.push_rows(&self.coercion.apply(&batch)?, rows_before, &mut text)?;
        }
        Ok(text)
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<String>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let rows = std::iter::once(Ok(self.header.clone())).chain(parts);
        package::write(&staged.path(), &self.sheet_name, &self.coercion.schema, rows)
    }
}
