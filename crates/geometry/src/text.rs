//! Reading a geometry from text in any of its usual forms.

use crate::error::excerpt;
use crate::{GeometryError, Result, wkb, wkt};

/// Appends the canonical WKB of WKT, extended WKT or hexadecimal WKB, and returns its SRID.
pub fn read(text: &str, out: &mut Vec<u8>) -> Result<Option<i32>> {
    let text = text.trim();
    // PostgreSQL prints binary values with this prefix.
    let digits = text.strip_prefix("\\x").unwrap_or(text);
    if !digits.starts_with('0') {
        return wkt::read(text, out);
    }
    let bytes = hex::decode(digits).map_err(|_| {
        GeometryError::new(format!("expected WKT or hexadecimal WKB, found {}", excerpt(text)))
    })?;
    wkb::read(&bytes, out)
}
