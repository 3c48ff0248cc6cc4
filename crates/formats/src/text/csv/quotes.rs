//! What a file means by its quotes, beyond keeping a field together.
//!
//! PostgreSQL and Craton quote empty text to distinguish it from NULL, and Craton also quotes text
//! that would be taken for numbers. Other programs quote every field, every string or (GDAL) every
//! integer, and mean nothing by it. So Craton gives such a file a signature: it quotes exactly one
//! heading that needs no quotes.

use super::fields::{Dialect, Field};
use super::forms::form_of;
use super::sniffer::Row;

/// The candidate delimiters. Of two that fit equally well the earlier wins, since commas are the
/// most likely to occur within values.
pub const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];

/// A file's quoting convention.
#[derive(Debug, Clone, Copy, Default)]
pub struct QuoteStyle {
    /// Whether `""` is empty text, and not NULL.
    pub mark_empty: bool,
    /// Whether a column is text if all its numbers or dates are quoted.
    pub mark_text: bool,
    /// Whether the header has Craton's signature. A file with one column cannot have it.
    pub has_signature: bool,
}

/// Whether the heading is so plain that no other program would quote it while leaving others bare.
pub fn is_plain_heading(heading: &str) -> bool {
    heading.starts_with(|c: char| c.is_ascii_alphabetic())
        && heading.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl QuoteStyle {
    /// Detects the convention from the `header`, if there is one, and the first rows of `data`.
    pub fn of(header: Option<&Row<'_>>, data: &[Row<'_>], dialect: Dialect) -> Self {
        let headings = || header.into_iter().flat_map(|row| &row.fields);
        let values = || data.iter().flat_map(|row| &row.fields);
        let is_needless = |field: &&Field<'_>| field.is_needlessly_quoted(dialect);
        let is_word = |field: &Field<'_>| {
            form_of(field.written).is_some_and(|form| !form.is_typed() && !form.is_null_marker())
        };
        let quotes_words = headings().any(|field| is_needless(&field))
            || values().filter(is_needless).any(is_word);
        let quotes_all = quotes_words && headings().chain(values()).all(|field| field.is_quoted);
        let has_signature = headings()
            .any(|field| field.is_quoted && is_plain_heading(field.written))
            && headings().any(|field| !field.is_quoted && !field.written.is_empty());
        let mark_text = has_signature || (headings().count() == 1 && !quotes_words);
        Self { mark_empty: !quotes_all, mark_text, has_signature }
    }
}

impl Field<'_> {
    /// Whether it is quoted although it would read the same without.
    pub fn is_needlessly_quoted(&self, dialect: Dialect) -> bool {
        let needs_quotes = |byte: u8| {
            dialect.ends_field(byte) || byte == dialect.quote || DELIMITERS.contains(&byte)
        };
        self.is_quoted
            && !self.written.is_empty()
            && self.written.trim_ascii().len() == self.written.len()
            && !self.written.bytes().any(needs_quotes)
    }
}
