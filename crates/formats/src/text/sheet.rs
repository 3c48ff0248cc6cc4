//! A sheet of an Excel or OpenDocument workbook as CSV, so that one set of rules reads both.
//!
//! The text goes to a temporary file, with a row for each of the sheet's. Only cells of text are
//! quoted. Numbers have a decimal point, and dates are in ISO 8601's spelling.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use calamine::{Data, ExcelDateTime};
use chrono::NaiveTime;
use craton_storage::{StoredFile, run_blocking};
use craton_types::Warnings;
use datafusion::common::Result;

use super::workbook::{Cell, Workbook};

/// The row terminator. Line breaks within cells are line feeds, so rows can be counted by this
/// character.
pub const ROW_END: char = '\r';

/// A file with the text of the sheet that `layer` names, or else of the workbook's only table.
pub async fn as_text(
    stored: &StoredFile,
    layer: Option<String>,
    warnings: Arc<Warnings>,
) -> Result<StoredFile> {
    let stored = Arc::new(stored.localized().await?);
    // The work stops once this future is dropped.
    let query = Arc::new(());
    let is_wanted = Arc::downgrade(&query);
    run_blocking(move || {
        let convert = || convert(&stored, layer.as_deref(), &warnings, &is_wanted);
        catch_unwind(AssertUnwindSafe(convert))
            .unwrap_or_else(|_| Err(stored.error("it is damaged")))
    })
    .await
}

fn convert(
    stored: &Arc<StoredFile>,
    layer: Option<&str>,
    warnings: &Warnings,
    is_wanted: &Weak<()>,
) -> Result<StoredFile> {
    let mut workbook = Workbook::open(stored)?;
    let sheet = workbook.choose(layer, warnings)?;
    let no_room = |cause: io::Error| {
        stored.error(format!(
            "cannot write its text to a temporary file: {cause}\nhelp: set TMPDIR to a folder with room"
        ))
    };
    let mut rows = Rows::new().map_err(no_room)?;
    let mut unsaved = None;
    workbook.each_cell(&sheet, |cell| {
        if cell.value == Data::Empty {
            unsaved.get_or_insert_with(|| cell.name());
            return Ok(true);
        }
        if let Some(cause) = rows.reason_to_reject(&cell) {
            return Err(stored.error(format!("cell {}: {cause}", cell.name())));
        }
        rows.add(&cell).map_err(no_room)?;
        Ok(is_wanted.strong_count() > 0)
    })?;
    if let Some(cell) = unsaved {
        warnings.push(format!(
            "{}: formulas such as that in cell {cell} have no saved result, and are read as NULL\n\
             help: open the workbook in a spreadsheet, and save it again",
            stored.name
        ));
    }
    if let Some(row) = rows.footnote() {
        warnings.push(format!(
            "{} row {row}: it is read as data, but stands apart with one cell, as a note would\n\
             help: if it is one, leave it out with WHERE on another column",
            stored.name
        ));
    }
    let folder = Arc::new(craton_storage::ScratchFolder::new().map_err(no_room)?);
    let path = folder.path().join("sheet.csv");
    let written = std::fs::File::create(&path).and_then(|file| rows.write_padded(file));
    let mut text = written
        .and_then(|()| StoredFile::on_disk(&path, Some(folder), &stored.location.access()))
        .map_err(no_room)?;
    text.name.clone_from(&stored.name);
    Ok(text)
}

/// The extent of one row that has cells.
struct Row {
    number: u32,
    first_column: u32,
    last_column: u32,
    /// The length of its text, from its first cell to its last.
    bytes: u64,
}

/// The rows so far. Their text waits on disk until the width of the widest is known.
struct Rows {
    list: Vec<Row>,
    text: BufWriter<std::fs::File>,
    scratch: Vec<u8>,
}

impl Rows {
    fn new() -> io::Result<Self> {
        Ok(Self {
            list: Vec::new(),
            text: BufWriter::new(tempfile::tempfile()?),
            scratch: Vec::new(),
        })
    }

    /// The reason why `cell` cannot be the next cell, if there is one.
    fn reason_to_reject(&self, cell: &Cell) -> Option<&'static str> {
        let last = self.list.last().map(|row| (row.number, row.last_column));
        if last.is_some_and(|last| (cell.row, cell.column) <= last) {
            Some("it is out of order, so the file is damaged")
        } else if cell.column >= 1 << 14 || cell.row >= 1 << 24 {
            Some("it lies beyond the edge of any sheet")
        } else {
            None
        }
    }

    fn add(&mut self, cell: &Cell) -> io::Result<()> {
        let Cell { row: number, column, .. } = *cell;
        let earlier = self.list.pop_if(|row| row.number == number);
        let mut row =
            earlier.unwrap_or(Row { number, first_column: column, last_column: column, bytes: 0 });
        self.scratch.clear();
        self.scratch.resize((column - row.last_column) as usize, b',');
        write_value(&cell.value, &mut self.scratch)?;
        row.last_column = column;
        row.bytes += self.scratch.len() as u64;
        self.list.push(row);
        self.text.write_all(&self.scratch)
    }

    /// The number of the row at which a footnote seems to start. A footnote is trailing rows of one
    /// cell each, which blank rows separate from a wider table.
    fn footnote(&self) -> Option<u32> {
        let last_wide = self.list.iter().rposition(|row| row.first_column < row.last_column)?;
        let mut pairs = self.list[last_wide..].windows(2);
        pairs.find(|pair| pair[1].number > pair[0].number + 1).map(|pair| pair[1].number + 1)
    }

    /// Writes the rows with the same number of fields each, from the first column that is used.
    fn write_padded(self, out: impl Write) -> io::Result<()> {
        let left = self.list.iter().map(|row| row.first_column).min().unwrap_or(0);
        let right = self.list.iter().map(|row| row.last_column).max().unwrap_or(0);
        let mut text = self.text.into_inner()?;
        text.rewind()?;
        let mut text = BufReader::new(text);
        let mut out = BufWriter::new(out);
        let repeat = |byte: u8, count: u32, out: &mut dyn Write| {
            (0..count).try_for_each(|_| out.write_all(&[byte]))
        };
        let mut number = 0;
        for row in &self.list {
            repeat(ROW_END as u8, row.number - number, &mut out)?;
            repeat(b',', row.first_column - left, &mut out)?;
            let mut cells = vec![0; row.bytes as usize];
            text.read_exact(&mut cells)?;
            out.write_all(&cells)?;
            repeat(b',', right - row.last_column, &mut out)?;
            number = row.number;
        }
        out.flush()
    }
}

fn write_value(value: &Data, out: &mut Vec<u8>) -> io::Result<()> {
    match value {
        // Spaces around a value are dropped, as they are from the CSV that a spreadsheet saves.
        Data::String(text) => {
            let text = text.trim_ascii().replace("\r\n", "\n").replace('"', "\"\"");
            write!(out, "\"{text}\"")
        }
        Data::Float(number) if number.abs() >= (1_u64 << 53) as f64 => write!(out, "{number:e}"),
        Data::DateTime(time) => write_time(time, out),
        // OpenDocument writes a time of day as `PT13H05M00S`.
        Data::DurationIso(text) => {
            let text = text.replace("PT", "").replace(['H', 'M'], ":").replace('S', "");
            write_value(&Data::String(text), out)
        }
        Data::DateTimeIso(text) => write_value(&Data::String(text.clone()), out),
        Data::Error(error) => write_value(&Data::String(error.to_string()), out),
        plain => write!(out, "{plain}"),
    }
}

/// Writes a date, or a time of day or a duration as `13:05:00`. A workbook holds them to a
/// millisecond.
fn write_time(time: &ExcelDateTime, out: &mut Vec<u8>) -> io::Result<()> {
    let days = time.as_f64();
    if time.is_duration() || (0.0..1.0).contains(&days) {
        let total = (days.abs() * 86_400_000.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        let hours = total / 3_600_000;
        let minutes = total / 60_000 % 60;
        let seconds = total / 1000 % 60;
        write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}")?;
        return if total.is_multiple_of(1000) {
            Ok(())
        } else {
            write!(out, ".{:03}", total % 1000)
        };
    }
    // The last day that a spreadsheet shows is that of the year 9999.
    let shown = if days.abs() < 3e6 { time.as_datetime() } else { None };
    match shown {
        Some(time) if time.time() == NaiveTime::MIN => write!(out, "{}", time.date()),
        Some(time) => write!(out, "{time}"),
        None => write!(out, "{days}"),
    }
}
