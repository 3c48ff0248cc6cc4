//! Reading PostgreSQL's text format and its CSV, which may be cut into pieces anywhere.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewBuilder};

use super::layout::{END_MARK, ESCAPES, Header, Quoting, TextLayout};
use crate::error::{BAD_COPY_DATA, Result, ServerError};

/// As in PostgreSQL, no line may be longer.
const MAX_LINE_BYTES: usize = 1 << 30;

/// Turns lines into columns of text.
pub struct LineReader {
    layout: TextLayout,
    names: Vec<String>,
    columns: Vec<StringViewBuilder>,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    is_in_quotes: bool,
    /// Whether the last byte of `line` escapes the next one.
    is_escaped: bool,
    /// Whether the last line ended in a carriage return, which a line feed may follow.
    follows_return: bool,
    line_number: u64,
    has_ended: bool,
    pub rows: usize,
    pub bytes: usize,
}

/// One field of a line.
#[derive(Default)]
struct Field {
    value: Vec<u8>,
    /// Whether it was written as the text that stands for NULL.
    is_null_mark: bool,
}

impl LineReader {
    pub fn new(layout: TextLayout, names: Vec<String>) -> Self {
        Self {
            layout,
            columns: names.iter().map(|_| StringViewBuilder::new()).collect(),
            names,
            line: Vec::new(),
            is_in_quotes: false,
            is_escaped: false,
            follows_return: false,
            line_number: 1,
            has_ended: false,
            rows: 0,
            bytes: 0,
        }
    }

    pub fn push(&mut self, mut piece: &[u8]) -> Result<()> {
        while !piece.is_empty() && !self.has_ended {
            if std::mem::take(&mut self.follows_return) && piece[0] == b'\n' {
                piece = &piece[1..];
                continue;
            }
            let end = piece.iter().position(|byte| self.ends_line(*byte));
            self.line.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if self.line.len() > MAX_LINE_BYTES {
                return Err(self.error("it is longer than 1 GB"));
            }
            let Some(end) = end else { break };
            self.follows_return = piece[end] == b'\r';
            piece = &piece[end + 1..];
            self.read_line()?;
        }
        Ok(())
    }

    /// Reads a last line that has no line break.
    pub fn finish(&mut self) -> Result<()> {
        if self.is_in_quotes {
            return Err(self.error("a quoted field does not end"));
        }
        if self.line.is_empty() { Ok(()) } else { self.read_line() }
    }

    /// The whole rows that have come since the last call.
    pub fn take_columns(&mut self) -> Vec<ArrayRef> {
        self.rows = 0;
        self.bytes = 0;
        self.columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect()
    }

    #[inline]
    fn ends_line(&mut self, byte: u8) -> bool {
        if std::mem::take(&mut self.is_escaped) {
            return false;
        }
        match self.layout.quoting {
            None => self.is_escaped = byte == b'\\',
            Some(Quoting { quote, .. }) if byte == quote => self.is_in_quotes ^= true,
            Some(Quoting { escape, .. }) => self.is_escaped = self.is_in_quotes && byte == escape,
        }
        !self.is_in_quotes && matches!(byte, b'\n' | b'\r')
    }

    fn error(&self, cause: impl std::fmt::Display) -> ServerError {
        ServerError::new(BAD_COPY_DATA, format!("COPY, line {}: {cause}", self.line_number))
    }

    fn read_line(&mut self) -> Result<()> {
        let mut line = std::mem::take(&mut self.line);
        let is_header = self.line_number == 1 && self.layout.header != Header::Absent;
        if line == END_MARK {
            self.has_ended = true;
        } else if !is_header || self.layout.header == Header::Matched {
            self.read_fields(&line, is_header)?;
        }
        self.line_number += 1;
        line.clear();
        self.line = line;
        Ok(())
    }

    fn read_fields(&mut self, line: &[u8], is_header: bool) -> Result<()> {
        let mut rest = Some(line);
        let mut field = Field::default();
        for (position, name) in self.names.iter().enumerate() {
            let Some(unread) = rest else {
                return Err(self.error(format!("there is no value for the column {name}")));
            };
            rest = split_field(&self.layout, unread, &mut field);
            let text = str::from_utf8(&field.value).ok().filter(|text| !text.contains('\0'));
            let Some(text) = text else {
                return Err(self.error(format!("the column {name} is not UTF-8, or holds a NUL")));
            };
            let is_null = if field.is_null_mark {
                !self.layout.force_not_null.has(name)
            } else {
                self.layout.force_null.has(name) && text == self.layout.null
            };
            if !is_header {
                self.columns[position].append_option((!is_null).then_some(text));
            } else if text != name {
                return Err(self.error(format!("the header has {text:.60} for the column {name}")));
            }
        }
        if rest.is_some() {
            return Err(self.error(format!("it has more than {} fields", self.names.len())));
        }
        self.rows += usize::from(!is_header);
        self.bytes += line.len();
        Ok(())
    }
}

/// Reads the first field of `line`, and gives what follows its delimiter if it has one.
fn split_field<'a>(layout: &TextLayout, line: &'a [u8], field: &mut Field) -> Option<&'a [u8]> {
    field.value.clear();
    let special = layout.quoting.map_or(b'\\', |quoting| quoting.quote);
    let mut rest = line;
    loop {
        let plain = memchr::memchr2(layout.delimiter, special, rest).unwrap_or(rest.len());
        field.value.extend_from_slice(&rest[..plain]);
        rest = &rest[plain..];
        if rest.first() != Some(&special) {
            field.is_null_mark = line[..line.len() - rest.len()] == *layout.null.as_bytes();
            return rest.get(1..);
        }
        rest = match layout.quoting {
            Some(quoting) => read_quoted(quoting, &rest[1..], &mut field.value),
            None => read_escape(&rest[1..], &mut field.value),
        };
    }
}

/// Reads from after an opening quote, and gives what follows the closing one.
fn read_quoted<'a>(quoting: Quoting, mut rest: &'a [u8], value: &mut Vec<u8>) -> &'a [u8] {
    let Quoting { quote, escape } = quoting;
    loop {
        rest = match rest {
            [first, second, after @ ..] if *first == escape && [quote, escape].contains(second) => {
                value.push(*second);
                after
            }
            [first, after @ ..] if *first == quote => return after,
            [first, after @ ..] => {
                value.push(*first);
                after
            }
            [] => return rest,
        };
    }
}

/// Reads from after a backslash, and gives what follows the escape.
fn read_escape<'a>(rest: &'a [u8], value: &mut Vec<u8>) -> &'a [u8] {
    let (start, most, radix) = match rest {
        [b'0'..=b'7', ..] => (0, 3, 8),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => (1, 2, 16),
        [letter, after @ ..] => {
            let control = ESCAPES.iter().find(|(_, known)| known == letter);
            value.push(control.map_or(*letter, |(control, _)| *control));
            return after;
        }
        [] => return rest,
    };
    let digits =
        rest[start..].iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
    value.push(digits.clone().fold(0, |sum, digit| sum * radix + digit) as u8);
    &rest[start + digits.count()..]
}
