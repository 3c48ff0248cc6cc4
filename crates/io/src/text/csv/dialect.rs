//! Finding a file's delimiter, header row and notation from its first rows.
//!
//! What the rows do not make plain is an error that names the option which settles it.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::fields::{Dialect, Field, Fields};
use super::geometry::GeometryFields;
use super::notation::Notation;
use super::{Csv, Header};
use crate::Format;
use crate::options::{self, ReadOptions};
use crate::text::columns::GEOMETRY;
use crate::text::fault::{Fault, excerpt};
use crate::text::file::Head;
use crate::text::survey::free_name;
use crate::text::value::Value;

/// The delimiters that are tried. Of two that fit alike the earlier wins, for commas are the most
/// likely to stand within values.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];

/// The most rows that are looked at.
const MAX_ROWS: usize = 1000;

/// The rows that are wanted, unless they take more than [`PATIENCE_BYTES`].
const MIN_ROWS: usize = 20;
const PATIENCE_BYTES: usize = 4 << 20;

const SKIP_HELP: &str = "say how many lines stand above the header, as in read(..., skip => 1)";

pub fn detect(head: &Head<'_>, options: &ReadOptions) -> Result<Option<Csv>, Fault> {
    let text = head.text;
    let mut start = (0..options.skip.unwrap_or(0).min(text.len()))
        .fold(head.start, |start, _| end_of_line(text, start));
    // Lines of WKT are full of commas. Any further fields follow tabs.
    let is_bare = head.format == Format::GeometryLines;
    let mut delimiter = options.delimiter.or(is_bare.then_some(b'\t'));
    // Excel's way of declaring the delimiter.
    let first_line = &text[start..end_of_line(text, start)];
    let declared = first_line.trim_end_matches(['\r', '\n']).strip_prefix("sep=");
    if let Some(declared) = declared.and_then(options::delimiter) {
        delimiter = delimiter.or(Some(declared));
        start += first_line.len();
    }

    let quote = options.quote.unwrap_or(b'"');
    let split = |delimiter| Table::split(head, start, Dialect { delimiter, quote });
    let table = match delimiter {
        Some(delimiter) => split(delimiter),
        None => {
            let fitting = DELIMITERS.into_iter().map(split).filter(|table| table.width > 1);
            let best = fitting.min_by_key(|table| Reverse(table.full_rows().count()));
            best.unwrap_or_else(|| split(if head.format == Format::Tsv { b'\t' } else { b',' }))
        }
    };
    let wanted_rows = if text.len() < PATIENCE_BYTES { MIN_ROWS } else { 1 };
    if table.rows.len() < wanted_rows && !head.is_whole_file && table.fault.is_none() {
        return Ok(None);
    }
    if table.rows.is_empty() {
        return Err(table.fault.unwrap_or_else(|| Fault::new("the file has no rows").at(start)));
    }

    let has_header = options.header.unwrap_or(!is_bare);
    let first = if options.skip.is_some() || !has_header { 0 } else { table.header_index(text)? };
    let row = &table.rows[first];
    if options.header.is_none() && has_header && row.looks_like_data() {
        let cause = format!("expected a header, found {}", excerpt(&text[row.start..row.end]));
        let help = "use read(..., header => false) if the file has none, or header => true";
        return Err(Fault::new(cause).at(row.start).help(help));
    }
    let mut headers = headers(row, has_header);
    if is_bare && !has_header {
        GEOMETRY.clone_into(&mut headers[0].name);
    }
    let geometry = GeometryFields::find(&headers, options.crs.is_some());
    let data = &table.rows[first + usize::from(has_header)..];
    let notation = notation(data, table.delimiter, geometry, options)?;
    Ok(Some(Csv {
        dialect: Dialect { delimiter: table.delimiter, quote },
        notation,
        required_fields: headers.iter().rposition(|header| !header.is_blank).map_or(0, |i| i + 1),
        headers,
        geometry,
        data_start: if has_header { row.end } else { row.start },
    }))
}

/// The position after the line that starts at `start`.
fn end_of_line(text: &str, start: usize) -> usize {
    match text[start..].find(['\n', '\r']) {
        Some(length) if text[start + length..].starts_with("\r\n") => start + length + 2,
        Some(length) => start + length + 1,
        None => text.len(),
    }
}

/// The first rows, as one delimiter splits them.
struct Table<'a> {
    delimiter: u8,
    rows: Vec<Row<'a>>,
    /// The most common number of fields.
    width: usize,
    /// What ended the rows early.
    fault: Option<Fault>,
}

struct Row<'a> {
    start: usize,
    end: usize,
    fields: Vec<Field<'a>>,
}

impl<'a> Table<'a> {
    fn split(head: &Head<'a>, start: usize, dialect: Dialect) -> Self {
        let mut fields = Fields::new(head.text, start, dialect);
        let (mut rows, mut fault) = (Vec::new(), None);
        while rows.len() < MAX_ROWS && fields.start_row() {
            let start = fields.position();
            let row = fields.row();
            let end = fields.position();
            match row {
                _ if end == head.text.len() && !head.is_whole_file => break,
                Ok(fields) => rows.push(Row { start, end, fields }),
                Err(error) => {
                    fault = Some(error.at(start));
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
            fault,
        }
    }

    fn full_rows(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| row.fields.len() == self.width)
    }

    /// The index of the header row, below any title, comments or lines of metadata.
    fn header_index(&self, text: &str) -> Result<usize, Fault> {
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
        Err(Fault::new(cause).at(top.start).help(SKIP_HELP))
    }
}

impl Row<'_> {
    /// The number of fields up to the last that is not empty.
    fn filled(&self) -> usize {
        self.fields.iter().rposition(|field| !field.written.is_empty()).map_or(0, |last| last + 1)
    }

    /// The fields' values, with either decimal mark.
    fn values(&self) -> impl Iterator<Item = Value> {
        self.fields.iter().map(|field| {
            let notation =
                if field.written.contains(',') { Notation::COMMA } else { Notation::POINT };
            match notation.value(field.written) {
                Value::Double(number) if !number.is_finite() => Value::Text,
                value => value,
            }
        })
    }

    fn has_numbers(&self) -> bool {
        self.values().any(|value| matches!(value, Value::Integer(_) | Value::Double(_)))
    }

    /// Years are common as headings, but not without any word, and fractions are not.
    fn looks_like_data(&self) -> bool {
        self.values().any(|value| matches!(value, Value::Double(_)))
            || self.values().all(|value| matches!(value, Value::Integer(_) | Value::Null))
    }
}

/// Distinct names for the fields. A name that is made up never takes one that the row has.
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
        Header { name, is_blank: has_header && cell.is_empty() }
    };
    cells.iter().enumerate().map(header).collect()
}

/// Thousands separators are taken for such only where a number has both kinds of mark.
fn notation(
    rows: &[Row<'_>],
    delimiter: u8,
    geometry: GeometryFields,
    options: &ReadOptions,
) -> Result<Notation, Fault> {
    let is_shown = |notation: &Notation| {
        let plain = Notation { thousands: None, ..*notation };
        rows.iter().flat_map(|row| &row.fields).any(|field| {
            field.written.contains(char::from(notation.decimal))
                && plain.value(field.written) == Value::Text
                && matches!(notation.value(field.written), Value::Double(_))
        })
    };
    let decimal = options.decimal.or(match options.thousands {
        Some(b'.') => Some(b','),
        Some(b',') => Some(b'.'),
        _ => None,
    });
    let shown = [*b".,", *b",.", *b", ", *b". ", *b".'"]
        .map(|[decimal, thousands]| Notation { decimal, thousands: Some(thousands) })
        .into_iter()
        .filter(|notation| decimal.is_none_or(|given| given == notation.decimal))
        .find(is_shown);
    let decimal = match decimal.or(shown.map(|notation| notation.decimal)) {
        Some(decimal) => decimal,
        None => decimal_mark(rows, delimiter, geometry)?,
    };
    let thousands = options.thousands.or(shown.and_then(|notation| notation.thousands));
    if thousands == Some(decimal) {
        return Err(Fault::new("the options decimal and thousands name the same character"));
    }
    Ok(Notation { decimal, thousands })
}

/// A comma if numbers plainly have one and none plainly has a point. Where commas also separate
/// the fields, only coordinates count, since `"1,2"` may well be a list.
fn decimal_mark(rows: &[Row<'_>], delimiter: u8, geometry: GeometryFields) -> Result<u8, Fault> {
    let fractions = |decimal: u8| {
        let cells =
            rows.iter().flat_map(|row| row.fields.iter().enumerate().map(move |f| (row, f)));
        cells.filter_map(move |(row, (index, field))| {
            let is_coordinate = geometry.point.is_some_and(|point| point.contains(&index));
            let is_fraction = field.written.contains(char::from(decimal))
                && (decimal != delimiter || is_coordinate)
                && matches!(
                    Notation { decimal, thousands: None }.value(field.written),
                    Value::Double(_)
                );
            let is_plain = is_coordinate || !may_be_thousands(field.written);
            is_fraction.then_some((row.start, field.written, is_plain))
        })
    };
    let plainly_has = |decimal| fractions(decimal).any(|(.., is_plain)| is_plain);
    if plainly_has(b'.') {
        return Ok(b'.');
    }
    if plainly_has(b',') {
        return Ok(b',');
    }
    // Semicolons are what spreadsheets use where the comma is the decimal mark.
    match (delimiter, fractions(b'.').next(), fractions(b',').next()) {
        (b';', Some((start, text, _)), _) => {
            let cause = format!("the point in {text:?} may mark decimals or thousands");
            let help = "say which, with read(..., decimal => '.') or thousands => '.'";
            Err(Fault::new(cause).at(start).help(help))
        }
        (b';', None, Some(_)) => Ok(b','),
        _ => Ok(b'.'),
    }
}

/// Whether a number with one mark has the shape of `1,234` or `12.500`.
fn may_be_thousands(number: &str) -> bool {
    let digits = number.trim_ascii().trim_start_matches(['-', '+']);
    digits.split_once(['.', ',']).is_some_and(|(whole, fraction)| {
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3
    })
}
