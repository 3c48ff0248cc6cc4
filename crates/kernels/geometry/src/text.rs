//! Reading a geometry from text in any of its usual forms.

use crate::error::excerpt;
use crate::{GeometryError, Result, boxes, wkb, wkt};

/// Appends the canonical WKB of WKT, extended WKT, hexadecimal WKB or a box, and returns its SRID.
pub fn read(text: &str, out: &mut Vec<u8>) -> Result<Option<i32>> {
    if boxes::after_keyword(text).is_some() {
        return boxes::read(text, out).map(|()| None);
    }
    let Some(digits) = hex_digits(text) else { return wkt::read(text, out) };
    let bytes = hex::decode(digits).map_err(|_| {
        GeometryError::new(format!("expected WKT or hexadecimal WKB, found {}", excerpt(text)))
    })?;
    wkb::read(&bytes, out)
}

/// The SRID that the text starts with, without reading the rest.
pub fn read_srid(text: &str) -> Option<i32> {
    const HEADER_DIGITS: usize = 18;
    match hex_digits(text) {
        Some(digits) => wkb::read_srid(&hex::decode(digits.get(..HEADER_DIGITS)?).ok()?),
        None => wkt::read_srid(text),
    }
}

fn hex_digits(text: &str) -> Option<&str> {
    let text = text.trim();
    // PostgreSQL prints binary values with this prefix.
    Some(text.strip_prefix("\\x").unwrap_or(text)).filter(|digits| digits.starts_with('0'))
}
