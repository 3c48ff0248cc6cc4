//! Splitting text into rows and fields.

use memchr::{memchr, memchr3};

use crate::error::{ParseError, excerpt};
use crate::text::columns::MAX_COLUMNS;

/// The characters that delimit fields.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: u8,
}

impl Dialect {
    /// Whether `byte` is white space around a field.
    #[inline]
    pub fn is_padding(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }

    #[inline]
    pub fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }
}

/// A field without its padding and its enclosing quotes.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    pub written: &'a str,
    pub is_quoted: bool,
    /// The quote character, if `written` contains it doubled.
    doubled_quote: Option<u8>,
}

impl<'a> Field<'a> {
    /// A field with nothing in it, which is NULL.
    pub const BLANK: Self = Self { written: "", is_quoted: false, doubled_quote: None };

    /// The field's text, which is built in `scratch` only if it has doubled quotes.
    #[inline]
    pub fn text<'s>(self, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        let Some(quote) = self.doubled_quote else { return self.written };
        scratch.clear();
        scratch.extend(self.written.split_inclusive(char::from(quote)).step_by(2));
        scratch
    }
}

/// A cursor over rows. A quote opens a quoted field only at the field's start, after any padding;
/// elsewhere it is an ordinary character. A line ends in a line feed, a carriage return or both.
pub struct Fields<'a> {
    text: &'a str,
    position: usize,
    dialect: Dialect,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a str, position: usize, dialect: Dialect) -> Self {
        Self { text, position, dialect }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// Moves from the end of a row to the start of the next, past lines that have only delimiters
    /// and white space. Gives false at the end of the text.
    #[inline]
    pub fn start_row(&mut self) -> bool {
        for (at, &byte) in self.text.as_bytes().iter().enumerate().skip(self.position) {
            match byte {
                b'\n' | b'\r' => self.position = at + 1,
                b' ' | b'\t' => {}
                _ if byte == self.dialect.delimiter => {}
                _ => return true,
            }
        }
        false
    }

    /// Consumes the delimiter after a field. Gives false at the end of the row.
    #[inline]
    pub fn take_delimiter(&mut self) -> bool {
        let found = self.rest().first() == Some(&self.dialect.delimiter);
        self.position += usize::from(found);
        found
    }

    /// Whether a closing quote has just passed, and only delimiters are left of the row.
    pub fn ends_row_of_nulls(&self) -> bool {
        let end = self.rest().iter().find(|byte| **byte != self.dialect.delimiter);
        self.text.as_bytes()[..self.position].last() == Some(&self.dialect.quote)
            && matches!(end, None | Some(b'\n' | b'\r'))
    }

    /// Consumes a field if `parse` reads all of it. This saves searching for the end of a number
    /// first.
    #[inline]
    pub fn take_parsed<T>(&mut self, parse: impl Fn(&[u8]) -> Option<(T, usize)>) -> Option<T> {
        let rest = self.rest();
        let (value, length) = parse(rest)?;
        if !self.dialect.ends_field(*rest.get(length)?) {
            return None;
        }
        self.position += length;
        Some(value)
    }

    /// Consumes a field.
    #[inline]
    pub fn field(&mut self) -> Result<Field<'a>, ParseError> {
        self.skip_padding();
        let start = self.position;
        let rest = self.rest();
        if rest.first() == Some(&self.dialect.quote) {
            return self.quoted_field();
        }
        self.position += memchr3(self.dialect.delimiter, b'\n', b'\r', rest).unwrap_or(rest.len());
        let written = self.text[start..self.position].trim_ascii_end();
        Ok(Field { written, is_quoted: false, doubled_quote: None })
    }

    /// Consumes a row, and gives its fields.
    pub fn row(&mut self) -> Result<Vec<Field<'a>>, ParseError> {
        let mut fields = vec![self.field()?];
        while self.take_delimiter() {
            if fields.len() == MAX_COLUMNS {
                let cause = format!("a row has more than the limit of {MAX_COLUMNS} fields");
                return Err(ParseError::new(cause));
            }
            fields.push(self.field()?);
        }
        Ok(fields)
    }

    fn quoted_field(&mut self) -> Result<Field<'a>, ParseError> {
        let start = self.position;
        let mut doubled_quote = None;
        loop {
            self.position += 1;
            let Some(length) = memchr(self.dialect.quote, self.rest()) else {
                self.position = self.text.len();
                let found = excerpt(&self.text[start + 1..]);
                return Err(ParseError::new(format!("the quote before {found} is never closed")));
            };
            self.position += length + 1;
            if self.rest().first() != Some(&self.dialect.quote) {
                break;
            }
            doubled_quote = Some(self.dialect.quote);
        }
        let written = &self.text[start + 1..self.position - 1];
        self.skip_padding();
        if self.rest().first().is_some_and(|&byte| !self.dialect.ends_field(byte)) {
            let cause = format!("text follows the closing quote of {}", excerpt(written));
            let help = "double a quote inside a quoted value, or if the file quotes nothing use \
                        read(..., quote => '')";
            return Err(ParseError::new(cause).help(help));
        }
        Ok(Field { written, is_quoted: true, doubled_quote })
    }

    #[inline]
    fn skip_padding(&mut self) {
        while self.rest().first().is_some_and(|&byte| self.dialect.is_padding(byte)) {
            self.position += 1;
        }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }
}
