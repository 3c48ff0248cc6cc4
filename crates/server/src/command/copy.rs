//! Parsing `COPY ... TO STDOUT` and `COPY ... FROM STDIN`, in the present syntax and the old one.

use datafusion::common::TableReference;

use super::Command;
use super::words::Words;
use crate::copy::{ColumnSet, CopyFormat, Header, Quoting, TextLayout};
use crate::error::{INVALID_VALUE, NOT_SUPPORTED, Result, SYNTAX_ERROR, ServerError};
use crate::sql::{Sql, table_reference};

/// `COPY table (columns) FROM STDIN`.
#[derive(Clone)]
pub struct CopyIn {
    pub table: TableReference,
    /// They are empty if all are meant.
    pub columns: Vec<String>,
    pub format: CopyFormat,
}

/// Parses what follows `COPY`. It gives `None` for a `COPY` of files, which is the engine's.
pub fn parse(mut words: Words<'_>) -> Result<Option<Command>> {
    let is_binary = words.eat("binary");
    let query = words.bracketed()?;
    let mut table = words;
    if query.is_none() {
        words.advance();
        while words.eat(".") {
            words.advance();
        }
        table.tokens = &table.tokens[..table.tokens.len() - words.tokens.len()];
    }
    let columns = words.bracketed()?;
    let Some(way) = words.eat_any(&["to stdout", "from stdin"]) else { return Ok(None) };
    let format = Options::parse(words, is_binary)?.into_format()?;
    if way == "to stdout" {
        let selected = columns.map_or("*", |columns| columns.text());
        let whole = || format!("SELECT {selected} FROM {}", table.text());
        let query = Sql::query(&query.map_or_else(whole, |query| query.text().to_owned()))?;
        return Ok(Some(Command::CopyOut(query, format)));
    }
    if query.is_some() {
        return Err(ServerError::new(SYNTAX_ERROR, "bad SQL: COPY FROM needs a table"));
    }
    let columns = columns.map(names_of).transpose()?.unwrap_or_default();
    let table = table_reference(&table.names(".")?).ok_or_else(|| table.expected("a table"))?;
    Ok(Some(Command::CopyIn(CopyIn { table, columns, format })))
}

fn names_of(mut list: Words<'_>) -> Result<Vec<String>> {
    let names = list.names(",")?;
    list.end().map(|()| names)
}

#[derive(Default)]
struct Options {
    format: Option<String>,
    delimiter: Option<String>,
    null: Option<String>,
    header: Option<Header>,
    quote: Option<String>,
    escape: Option<String>,
    force_quote: Option<ColumnSet>,
    force_not_null: Option<ColumnSet>,
    force_null: Option<ColumnSet>,
}

fn invalid<T>(cause: impl AsRef<str>) -> Result<T> {
    Err(ServerError::new(INVALID_VALUE, cause))
}

impl Options {
    fn parse(mut words: Words<'_>, is_binary: bool) -> Result<Self> {
        let mut options =
            Self { format: is_binary.then(|| "binary".to_owned()), ..Self::default() };
        words.eat("with");
        for mut option in words.bracketed()?.map(Words::split_at_commas).unwrap_or_default() {
            options.read_one(&mut option, true)?;
            option.end()?;
        }
        while !words.is_empty() {
            options.read_one(&mut words, false)?;
        }
        Ok(options)
    }

    /// Reads one option. Only in a list may a switch have a value.
    fn read_one(&mut self, words: &mut Words<'_>, is_listed: bool) -> Result<()> {
        let spaced = words.eat_any(&["force quote", "force not null", "force null"]);
        let name = spaced.map_or_else(|| words.name(), |name| Ok(name.replace(' ', "_")))?;
        words.eat("as");
        let has_value = is_listed && !words.is_empty();
        match name.as_str() {
            "csv" | "binary" => self.format = Some(name),
            "format" => self.format = Some(words.value()?),
            "delimiter" => self.delimiter = Some(words.value()?),
            "null" => self.null = Some(words.value()?),
            "quote" => self.quote = Some(words.value()?),
            "escape" => self.escape = Some(words.value()?),
            "force_quote" => self.force_quote = Some(column_set(words)?),
            "force_not_null" => self.force_not_null = Some(column_set(words)?),
            "force_null" => self.force_null = Some(column_set(words)?),
            "header" if has_value => {
                self.header = Some(match words.value()?.to_lowercase().as_str() {
                    "true" | "on" | "1" => Header::Present,
                    "false" | "off" | "0" => Header::Absent,
                    "match" => Header::Matched,
                    _ => return invalid("the option HEADER of COPY is true, false or MATCH"),
                });
            }
            "header" => self.header = Some(Header::Present),
            // Freezing only spares PostgreSQL a later vacuum.
            "freeze" => drop(has_value.then(|| words.advance())),
            "encoding" => {
                if !words.value()?.replace('-', "").eq_ignore_ascii_case("utf8") {
                    return Err(ServerError::new(
                        NOT_SUPPORTED,
                        "the encoding of COPY must be UTF-8",
                    ));
                }
            }
            _ => {
                let name = name.to_uppercase();
                return Err(ServerError::new(
                    NOT_SUPPORTED,
                    format!("not supported: COPY with {name}"),
                ));
            }
        }
        Ok(())
    }

    fn into_format(self) -> Result<CopyFormat> {
        let format = self.format.as_deref().unwrap_or("text").to_lowercase();
        let of_csv = [&self.force_quote, &self.force_not_null, &self.force_null];
        let has_csv_options =
            self.quote.is_some() || self.escape.is_some() || of_csv.iter().any(|it| it.is_some());
        let header = self.header.unwrap_or(Header::Absent);
        let has_text_options =
            self.delimiter.is_some() || self.null.is_some() || header != Header::Absent;
        let (delimiter, null, quoting) = match format.as_str() {
            "binary" if !has_csv_options && !has_text_options => return Ok(CopyFormat::Binary),
            "text" if !has_csv_options => (b'\t', "\\N", None),
            "csv" => {
                let quote = one_byte("QUOTE", self.quote, b'"')?;
                (b',', "", Some(Quoting { quote, escape: one_byte("ESCAPE", self.escape, quote)? }))
            }
            "binary" | "text" => {
                return invalid(format!("an option of COPY is not for the format {format}"));
            }
            _ => {
                return invalid(format!(
                    "COPY has no format {format} here\nhelp: use text, csv or binary"
                ));
            }
        };
        let delimiter = one_byte("DELIMITER", self.delimiter, delimiter)?;
        let null = self.null.unwrap_or_else(|| null.to_owned());
        let is_taken = match quoting {
            Some(quoting) => delimiter == quoting.quote || null.as_bytes().contains(&quoting.quote),
            None => matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9'),
        };
        if is_taken || null.contains(['\n', '\r', delimiter.into()]) {
            return invalid(
                "the delimiter, the quote and the NULL text of COPY cannot be told apart",
            );
        }
        let or_none = |set: Option<ColumnSet>| set.unwrap_or(ColumnSet::Named(Vec::new()));
        Ok(CopyFormat::Text(Box::new(TextLayout {
            delimiter,
            null,
            header,
            quoting,
            force_quote: or_none(self.force_quote),
            force_not_null: or_none(self.force_not_null),
            force_null: or_none(self.force_null),
        })))
    }
}

fn column_set(words: &mut Words<'_>) -> Result<ColumnSet> {
    if words.eat("*") {
        return Ok(ColumnSet::All);
    }
    words.bracketed()?.map_or_else(|| words.names(","), names_of).map(ColumnSet::Named)
}

fn one_byte(option: &str, given: Option<String>, default: u8) -> Result<u8> {
    match given.as_deref().map(str::as_bytes) {
        None => Ok(default),
        Some(&[byte]) if !matches!(byte, b'\n' | b'\r') => Ok(byte),
        _ => {
            invalid(format!("the {option} of COPY must be one ASCII character, and no line break"))
        }
    }
}
