//! GML without a schema, whose types GDAL guesses. GDAL would take the identifier `007` for the
//! number 7.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use craton_gdal::{FeatureColumn, Layer, LinearWkb, Value};
use datafusion::arrow::datatypes::DataType;

use crate::value::Value as Number;

/// Whether text that GDAL takes for a number would lose a leading zero, a plus sign or digits.
/// The rule is that of CSV.
fn is_changed(text: &[u8], as_double: bool) -> bool {
    match Number::number(text.trim_ascii()) {
        number @ Number::Integer(_) => as_double && number.as_double().is_none(),
        Number::Text => fast_float2::parse::<f64, _>(text.trim_ascii()).is_ok(),
        _ => false,
    }
}

/// Whether some element's text may be one that [`is_changed`]. This search is far quicker than
/// parsing the XML.
pub(super) fn may_have_identifiers(path: &Path) -> io::Result<bool> {
    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    // Compressed files and UTF-16 cannot be searched as they are.
    if matches!(file.fill_buf()?, [0x1f | 0xfe | 0xff, ..]) {
        return Ok(true);
    }
    let mut segment = Vec::new();
    while file.read_until(b'<', &mut segment)? > 0 {
        let text = match segment.strip_prefix(b"![CDATA[") {
            Some(quoted) => quoted.split(|byte| *byte == b']').next(),
            None => memchr::memrchr(b'>', &segment)
                .and_then(|end| segment[end + 1..].strip_suffix(b"<")),
        };
        // A list of coordinates is longer than any number.
        if text
            .map(<[u8]>::trim_ascii)
            .is_some_and(|text| (2..=64).contains(&text.len()) && is_changed(text, true))
        {
            return Ok(true);
        }
        segment.clear();
    }
    Ok(false)
}

/// Gives each of the `guessed` fields its type in `as_text`, if the guessed type would change one
/// of its values.
pub(super) fn keep_identifiers(
    guessed: &mut [(String, DataType)],
    as_text: &mut Layer<'_>,
) -> craton_gdal::Result<()> {
    let texts = as_text.fields();
    let mut wkb = LinearWkb::default();
    as_text.rewind();
    while let Some(feature) = as_text.next_feature() {
        for (index, ((_, guess), (_, text))) in guessed.iter_mut().zip(&texts).enumerate() {
            let item = if let DataType::List(item) = &*guess { item.data_type() } else { &*guess };
            let fits = |value: &Value<'_>| match value {
                Value::Bytes(text) => !item.is_temporal() && !is_changed(text, item.is_floating()),
                _ => true,
            };
            let is_kept = guess == text
                || match feature.value(FeatureColumn::Field(index), &mut wkb)? {
                    Value::List(values) => values.iter().all(fits),
                    value => fits(&value),
                };
            if !is_kept {
                *guess = text.clone();
            }
        }
    }
    Ok(())
}
