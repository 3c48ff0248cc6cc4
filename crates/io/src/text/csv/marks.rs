//! Finding the marks that a file writes in its numbers, for decimals and for thousands.

use super::dialect::Row;
use super::geometry::GeometryFields;
use super::notation::Notation;
use crate::options::ReadOptions;
use crate::text::fault::Fault;
use crate::text::value::Value;

/// Thousands separators are taken for such only where a number has both kinds of mark.
pub fn notation(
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
        .filter(|_| !options.lacks_thousands)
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

/// The notation with a mark for thousands that gives a column's `values` other numbers than `notation`.
pub fn grouped(
    values: &[&str],
    notation: Notation,
    delimiter: u8,
    options: &ReadOptions,
) -> Option<Notation> {
    if notation.thousands.is_some() || options.lacks_thousands {
        return None;
    }
    let has_integers =
        || values.iter().any(|text| matches!(notation.value(text), Value::Integer(_)));
    let is_likely = |mark: &u8| match *mark {
        // Beside 12, a program would write one and a half as 1.5.
        mark if mark == notation.decimal => {
            let is_padded = |text: &&str| text.ends_with('0') && may_be_thousands(text);
            delimiter != b','
                && options.decimal.is_none()
                && values.iter().any(is_padded)
                && has_integers()
        }
        // Codes and telephone numbers have spaces in every row.
        b' ' => has_integers(),
        _ => true,
    };
    let with = |mark: u8| {
        let decimal = match mark {
            b'.' => b',',
            b',' => b'.',
            _ => notation.decimal,
        };
        Notation { decimal, thousands: Some(mark) }
    };
    let is_written = |mark: &u8| {
        let is_mark = |c: char| c == char::from(*mark) || (*mark == b' ' && c.is_whitespace());
        values.iter().any(|text| text.contains(is_mark))
    };
    (*b",. '").into_iter().filter(is_written).filter(is_likely).map(with).find(|grouped| {
        values.iter().all(|text| grouped.value(text).as_double().is_some())
            && values.iter().any(|text| grouped.value(text) != notation.value(text))
    })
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
