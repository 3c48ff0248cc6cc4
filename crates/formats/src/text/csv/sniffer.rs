//! Sniffing a CSV file: detecting its delimiter, header row and number notation from its first
//! rows.
//!
//! Where the rows are ambiguous, the result is an error that names the option to set.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use craton_storage::Format;

use super::column_format::ColumnFormat;
use super::decode::is_missing;
use super::fields::{Dialect, Field, Fields};
use super::forms::form_of;
use super::notation::Notation;
use super::quotes::{DELIMITERS, QuoteStyle};
use super::{Csv, Header};
use crate::error::{ParseError, excerpt};
use crate::names::free_name;
use crate::options::{self, ReadOptions};
use crate::text::columns::GEOMETRY;
use crate::text::file::Head;
use crate::text::geometry::GeometryFields;
use crate::text::profile::{ColumnProfile, LexicalForm, NumberForm, Width};
use crate::text::sheet;

/// The most rows that are looked at.
const MAX_ROWS: usize = 1000;

/// The rows that the sniffer wants to see, unless they take more than [`MAX_SNIFF_BYTES`].
const MIN_ROWS: usize = 20;
const MAX_SNIFF_BYTES: usize = 4 << 20;

const SKIP_HELP: &str = "say how many lines stand above the header, as in read(..., skip => 1)";

pub fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Csv>, ParseError> {
    let text = head.text;
    let is_sheet = head.format == Format::Spreadsheet;
    let next_line = |start: usize| match text[start..].find(sheet::ROW_END) {
        Some(length) if is_sheet => start + length + 1,
        _ => end_of_line(text, start),
    };
    let mut start = (0..options.skip.unwrap_or(0).min(text.len()))
        .fold(head.start, |start, _| next_line(start));
    // Lines of WKT are full of commas. Any further fields follow tabs.
    let is_bare = head.format == Format::GeometryLines;
    let mut delimiter =
        if is_sheet { Some(b',') } else { options.delimiter.or(is_bare.then_some(b'\t')) };
    // Excel's way of declaring the delimiter.
    let first_line = &text[start..end_of_line(text, start)];
    let declared = first_line.trim_end_matches(['\r', '\n']).strip_prefix("sep=");
    if let Some(declared) = declared.and_then(options::delimiter) {
        delimiter = delimiter.or(Some(declared));
        start += first_line.len();
    }

    let quote = if is_sheet { b'"' } else { options.quote.unwrap_or(b'"') };
    let split = |delimiter| Candidate::split(head, start, Dialect { delimiter, quote });
    let table = match delimiter {
        Some(delimiter) => split(delimiter),
        None => {
            let fitting = DELIMITERS.into_iter().map(split).filter(|table| table.width > 1);
            let best = fitting.min_by_key(|table| Reverse(table.full_rows().count()));
            best.unwrap_or_else(|| split(if head.format == Format::Tsv { b'\t' } else { b',' }))
        }
    };
    let wanted_rows = if text.len() < MAX_SNIFF_BYTES { MIN_ROWS } else { 1 };
    if table.rows.len() < wanted_rows && !head.is_whole_file && table.error.is_none() {
        return Ok(None);
    }
    if table.rows.is_empty() {
        return Err(table
            .error
            .unwrap_or_else(|| ParseError::new("the file has no rows").at(start)));
    }

    let has_header = options.header.unwrap_or(!is_bare);
    let first = if options.skip.is_some() || !has_header { 0 } else { table.header_index(text)? };
    let row = &table.rows[first];
    if options.header.is_none() && has_header && row.looks_like_data(table.rows.get(first + 1)) {
        let cause = format!("expected a header, found {}", excerpt(&text[row.start..row.end]));
        let help = "use read(..., header => false) if the file has none, or header => true";
        return Err(ParseError::new(cause).at(row.start).help(help));
    }
    let mut headers = headers(row, has_header);
    if is_bare && !has_header {
        GEOMETRY.clone_into(&mut headers[0].name);
    }
    let geometry = GeometryFields::find(headers.iter().map(|it| &*it.name), options.crs.is_some());
    let mut data = &table.rows[first + usize::from(has_header)..];
    let mut data_start = if has_header { row.end } else { row.start };
    if has_header && let Some(units) = units_row(data) {
        match options.skips_units {
            Some(true) => {
                data = &data[1..];
                data_start = units.end;
            }
            // When bad rows are being skipped, this row is simply one of them.
            None if !(options.skips_bad_rows && geometry.point.is_some()) => {
                let row = excerpt(&text[units.start..units.end]);
                let cause = format!("{row} has text where the rows below have numbers");
                let help = "if it holds units, use read(..., units => 'skip'), and if not, units => 'keep'";
                return Err(ParseError::new(cause).at(units.start).help(help));
            }
            _ => {}
        }
    }
    if options.decimal.is_some() && options.decimal == options.thousands {
        return Err(ParseError::new("the options decimal and thousands name the same character"));
    }
    let dialect = Dialect { delimiter: table.delimiter, quote };
    let header = has_header.then_some(row);
    let mut csv = Csv {
        dialect,
        quotes: if is_sheet {
            QuoteStyle::default()
        } else {
            QuoteStyle::of(header, data, dialect)
        },
        required_fields: headers.iter().rposition(|header| !header.is_blank).map_or(0, |i| i + 1),
        headers,
        geometry,
        crs_is_given: options.crs.is_some(),
        data_start,
        is_sheet,
        is_sampled: false,
        null_texts: options.null_texts.clone(),
        total_row: options.skips_totals.is_none().then(Arc::default),
    };
    // Bad rows and totals are looked for before schema inference, and need a notation too.
    let mut columns = vec![ColumnProfile::default(); csv.headers.len()];
    for row in data {
        for (index, (field, profile)) in row.fields.iter().zip(&mut columns).enumerate() {
            csv.observe(*field, field.written, index, profile);
        }
    }
    csv.resolve_formats(&mut columns, options);
    if let (GeometryFields { text: None, point: Some([_, y]) }, None) = (geometry, &options.crs) {
        check_latitudes(data, y, csv.notation())
            .map_err(|error| error.at(data_start).column(&csv.headers[y].name))?;
    }
    Ok(Some(csv))
}

/// Fails if most values at `index` in `rows` cannot be latitudes. A few may mark missing values, as
/// -999 does.
fn check_latitudes(rows: &[Row<'_>], index: usize, notation: Notation) -> Result<(), ParseError> {
    let values = rows.iter().filter_map(|row| Some(row.fields.get(index)?.written));
    let is_beyond = |text: &&str| notation.value(text).as_double().is_some_and(|y| y.abs() > 90.0);
    let (beyond, within): (Vec<_>, Vec<_>) =
        values.filter(|text| !is_missing(text)).partition(is_beyond);
    if beyond.len() <= within.len() {
        return Ok(());
    }
    let help = "name the CRS, as in read(..., crs => 'EPSG:27700'); if the two columns are swapped, \
                give 'EPSG:4326' and use ST_FlipCoordinates(geometry)";
    Err(ParseError::new(format!("most values, such as {}, are no latitudes", beyond[0])).help(help))
}

/// The position after the line that starts at `start`.
fn end_of_line(text: &str, start: usize) -> usize {
    match text[start..].find(['\n', '\r']) {
        Some(length) if text[start + length..].starts_with("\r\n") => start + length + 2,
        Some(length) => start + length + 1,
        None => text.len(),
    }
}

/// The first rows, as one candidate delimiter splits them.
struct Candidate<'a> {
    delimiter: u8,
    rows: Vec<Row<'a>>,
    /// The most common number of fields.
    width: usize,
    /// The error that ended the rows early.
    error: Option<ParseError>,
}

pub struct Row<'a> {
    pub start: usize,
    end: usize,
    pub fields: Vec<Field<'a>>,
}

impl<'a> Candidate<'a> {
    fn split(head: &Head<'a>, start: usize, dialect: Dialect) -> Self {
        let mut fields = Fields::new(head.text, start, dialect);
        let mut rows = Vec::new();
        let mut error = None;
        while rows.len() < MAX_ROWS && fields.start_row() {
            let start = fields.position();
            let row = fields.row();
            let end = fields.position();
            match row {
                _ if end == head.text.len() && !head.is_whole_file => break,
                Ok(fields) => rows.push(Row { start, end, fields }),
                Err(cause) => {
                    error = Some(cause.at(start));
                    break;
                }
            }
        }
        let mut widths: Vec<_> = rows.iter().map(|row| row.fields.len()).collect();
        widths.sort_unstable();
        let commonest = widths.chunk_by(|a, b| a == b).max_by_key(|same| same.len());
        Self {
            delimiter: dialect.delimiter,
            width: commonest.map_or(0, |same| same[0]),
            rows,
            error,
        }
    }

    fn full_rows(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| row.fields.len() == self.width)
    }

    /// The index of the header row, below any title, comments or lines of metadata.
    fn header_index(&self, text: &str) -> Result<usize, ParseError> {
        let filled = self.full_rows().map(Row::filled).max().unwrap_or(0);
        let is_comment =
            |row: &Row<'_>| text[row.start..].starts_with('#') && row.fields.len() != self.width;
        let is_title = |row: &Row<'_>| is_comment(row) || (row.filled() <= 1 && filled > 1);
        let first = self.rows.iter().position(|row| !is_title(row)).unwrap_or(0);

        // A row stands out as the header if it is all words, and has a blank line above it or
        // numbers below it.
        let is_apart = |i: usize| end_of_line(text, self.rows[i - 1].end) < self.rows[i].start;
        let stands_out = |index: usize| {
            let has_numbers_below = self.rows[index + 1..].iter().any(Row::has_numbers);
            !self.rows[index].has_numbers() && (is_apart(index) || has_numbers_below)
        };
        let full = self.rows.iter().position(|row| !is_title(row) && row.filled() >= filled);
        if let Some(full) = full.filter(|&full| full > first && stands_out(full))
            && self.rows[full].fields[..filled].iter().all(|field| !field.written.is_empty())
        {
            return Ok(full);
        }
        let is_plain_title = |row: &Row<'_>| is_comment(row) || row.fields.len() == self.width;
        if self.rows[..first].iter().all(is_plain_title) || is_apart(first) || stands_out(first) {
            return Ok(first);
        }
        let top = &self.rows[0];
        let cause = format!(
            "cannot tell whether {} is a title or the header, for the rows below have {} fields",
            excerpt(&text[top.start..top.end]),
            self.width
        );
        Err(ParseError::new(cause).at(top.start).help(SKIP_HELP))
    }
}

impl Row<'_> {
    /// The number of fields up to the last that is not empty.
    fn filled(&self) -> usize {
        self.fields.iter().rposition(|field| !field.written.is_empty()).map_or(0, |last| last + 1)
    }

    /// Classifies each field. `NaN`, `(1)` and `1 000` count as words here, since they can be
    /// headings.
    fn cells(&self) -> impl Iterator<Item = Cell> {
        self.fields.iter().map(|field| match form_of(field.written) {
            None => Cell::Empty,
            Some(LexicalForm::Missing | LexicalForm::ErrorCell) => Cell::Gap,
            Some(LexicalForm::Number(NumberForm { width: Width::Double, .. }))
                if field.written.contains(char::is_numeric) =>
            {
                Cell::Fraction
            }
            Some(LexicalForm::Number(number))
                if number.width != Width::Double && Notation::POINT.reads(number).is_some() =>
            {
                Cell::Integer
            }
            Some(_) => Cell::Word,
        })
    }

    fn has_numbers(&self) -> bool {
        self.cells().any(Cell::is_number)
    }

    /// Whether the row cannot be a header: it has a fraction, or only integers, or a date above
    /// another date in `next`. Integers among words are allowed, since years are common headings.
    fn looks_like_data(&self, next: Option<&Self>) -> bool {
        let is_date = |field: &Field<'_>| LexicalForm::of_date(field.written).is_some();
        let mut pairs = self.fields.iter().zip(next.into_iter().flat_map(|row| &row.fields));
        pairs.any(|(above, below)| is_date(above) && is_date(below))
            || self.cells().any(|cell| cell == Cell::Fraction)
            || self.cells().all(|cell| matches!(cell, Cell::Integer | Cell::Empty))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cell {
    Empty,
    Gap,
    Integer,
    Fraction,
    Word,
}

impl Cell {
    fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Fraction)
    }
}

/// The first of `rows` if it looks like a row of units: it has no number, and has text in columns
/// that are numeric below it. One such column is enough only if all the others are empty, since a
/// row of data may have one word for a missing value.
fn units_row<'a, 'b>(rows: &'a [Row<'b>]) -> Option<&'a Row<'b>> {
    let (first, below) =
        rows.split_first().filter(|(first, below)| below.len() > 1 && !first.has_numbers())?;
    let below: Vec<Vec<Cell>> = below.iter().map(|row| row.cells().collect()).collect();
    let is_numeric = |column: usize| {
        let mut cells = below.iter().filter_map(|row| row.get(column).copied());
        cells.clone().any(Cell::is_number) && cells.all(|cell| cell != Cell::Word)
    };
    let texts = first.cells().enumerate().filter(|(_, cell)| *cell == Cell::Word);
    let (units, others): (Vec<_>, Vec<_>) = texts.partition(|(column, _)| is_numeric(*column));
    let is_alone = others.is_empty() && first.fields.len() > 1;
    (units.len() >= if is_alone { 1 } else { 2 }).then_some(first)
}

/// Distinct names for the fields. A generated name never collides with one in the row.
fn headers(row: &Row<'_>, has_header: bool) -> Vec<Header> {
    let mut scratch = String::new();
    let cells: Vec<String> = (row.fields.iter())
        .map(|field| if has_header { field.text(&mut scratch).trim() } else { "" }.to_owned())
        .collect();
    let written: HashSet<&str> = cells.iter().map(String::as_str).collect();
    let mut given = HashSet::new();
    let header = |(index, cell): (usize, &String)| {
        let stem = if cell.is_empty() { &format!("column_{}", index + 1) } else { cell };
        let name = free_name(stem, |name| {
            given.contains(name) || (name != cell && written.contains(name))
        });
        given.insert(name.clone());
        Header { name, is_blank: has_header && cell.is_empty(), column_format: ColumnFormat::PLAIN }
    };
    cells.iter().enumerate().map(header).collect()
}
