//! Classifying a field's text, before the file's number notation is known.

use super::notation::{Notation, accounting_digits, is_error_cell, word_value};
use crate::text::degrees::HEMISPHERE_NAMES;
use crate::text::profile::{Grouping, LexicalForm, NumberForm, Sign, Width};
use crate::value::Value;

/// Every notation, with the plainer ones first.
const NOTATIONS: [(u8, Option<u8>); 8] = [
    (b'.', None),
    (b',', None),
    (b'.', Some(b',')),
    (b',', Some(b'.')),
    (b'.', Some(b' ')),
    (b',', Some(b' ')),
    (b'.', Some(b'\'')),
    (b',', Some(b'\'')),
];

const SYMBOLS: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '%', '°'];

/// Common units of measure, in lower case.
const UNITS: [&str; 36] = [
    "mm", "cm", "m", "km", "ft", "mi", "m2", "m²", "km2", "km²", "ha", "ml", "l", "mg", "g", "kg",
    "t", "lb", "ms", "s", "min", "h", "km/h", "mph", "hz", "v", "w", "kw", "kwh", "mb", "gb", "°c",
    "°f", "eur", "usd", "gbp",
];

/// The form of `text`, unless it is blank.
#[inline]
pub fn form_of(text: &str) -> Option<LexicalForm> {
    match simple_number(text.as_bytes()) {
        Some(number) => Some(LexicalForm::Number(number)),
        None => other_form(text.trim_ascii()),
    }
}

/// The fast path for the usual number, which has few digits and at most one separator. Its value is
/// not computed.
#[inline]
fn simple_number(text: &[u8]) -> Option<NumberForm> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if !(1..=15).contains(&whole) || (whole > 1 && digits[0] == b'0') || digits.len() > 40 {
        return None;
    }
    let sign = if digits.len() < text.len() { Sign::Minus } else { Sign::Plus };
    let may_be_day = whole == 5 && matches!(text[0], b'3'..=b'5');
    let integer = NumberForm { sign, may_be_day, ..NumberForm::default() };
    match &digits[whole..] {
        [] => Some(integer),
        [mark @ (b'.' | b','), fraction @ ..]
            if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) =>
        {
            let grouping = grouping(&digits[..whole], fraction);
            Some(NumberForm { width: Width::Double, decimal: Some(*mark), grouping, ..integer })
        }
        _ => None,
    }
}

#[inline]
fn grouping(whole: &[u8], fraction: &[u8]) -> Grouping {
    match (whole, fraction) {
        ([b'1'..=b'9', ..], [b'0'..=b'9', b'0'..=b'9', last @ b'0'..=b'9']) if whole.len() <= 3 => {
            if *last == b'0' {
                Grouping::Likely
            } else {
                Grouping::Possible
            }
        }
        _ => Grouping::Impossible,
    }
}

fn other_form(text: &str) -> Option<LexicalForm> {
    let is_code = |byte: u8| matches!(byte, b'0'..=b'9' | b'.' | b'+' | b'-');
    if let Some(form) =
        LexicalForm::of_date(text).or_else(|| any_number(text).map(LexicalForm::Number))
    {
        return Some(form);
    }
    Some(match word_value(text) {
        Value::Missing if is_error_cell(text) => LexicalForm::ErrorCell,
        Value::Text if text.len() == 1 => word_form(text),
        // An impossible date, such as 2031-02-30, is not an identifier.
        Value::Text if text.bytes().all(is_code) && !text[1..].contains('-') => LexicalForm::Code,
        Value::Text if is_quantity(text) => LexicalForm::Quantity,
        Value::Text => word_form(text),
        value => LexicalForm::of(value)?,
    })
}

fn word_form(text: &str) -> LexicalForm {
    let axis =
        HEMISPHERE_NAMES.iter().position(|sides| sides.iter().flatten().any(|name| *name == text));
    axis.map_or(LexicalForm::Word, |axis| LexicalForm::Hemisphere(axis as u8))
}

/// The form of `text` in the plainest notation that parses it as a number.
fn any_number(text: &str) -> Option<NumberForm> {
    let is_numeral = |byte: u8| {
        matches!(byte, b'0'..=b'9' | b'.' | b',' | b' ' | b'\'' | b'+' | b'-' | b'(' | b')')
            || matches!(byte, b'e' | b'E' | 0x80..)
    };
    if !text.bytes().all(is_numeral) {
        // Only NaN and the infinities have other letters.
        let value = if text.len() <= 9 { Value::number(text.as_bytes()) } else { Value::Text };
        return LexicalForm::of(value)?.as_number();
    }
    let is_accounting = accounting_digits(text).is_some();
    NOTATIONS.into_iter().find_map(|(decimal, thousands)| {
        if text.is_ascii() && thousands.is_some_and(|mark| !text.contains(char::from(mark))) {
            return None;
        }
        let describe = |plain: &[u8]| {
            let mut number = LexicalForm::of(Value::number(plain))?.as_number()?;
            let digits = plain.strip_prefix(b"-").or(plain.strip_prefix(b"+")).unwrap_or(plain);
            if let Some(point) = digits.iter().position(|byte| *byte == b'.') {
                number.decimal = Some(decimal);
                if thousands.is_none() {
                    number.grouping = grouping(&digits[..point], &digits[point + 1..]);
                }
            }
            number.sign = match plain[0] {
                _ if is_accounting => Sign::Accounting,
                b'-' => Sign::Minus,
                _ => Sign::Plus,
            };
            Some(NumberForm { thousands, ..number })
        };
        Notation { decimal, thousands, is_accounting }.as_plain(text, describe)?
    })
}

fn is_quantity(text: &str) -> bool {
    let number = text.trim_start_matches('-').trim_start_matches(SYMBOLS).trim_start();
    if !number.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let unit = number.trim_start_matches(|c| matches!(c, '0'..='9' | '.' | ',' | '-'));
    let is_apart = unit.starts_with(char::is_whitespace);
    let unit = unit.trim_start();
    let is_known = UNITS.iter().any(|known| known.eq_ignore_ascii_case(unit));
    // A letter straight after a number may well belong to a house or seat number, as in 12m.
    (is_known && (is_apart || unit.len() > 1))
        || (unit.trim_start_matches(SYMBOLS).is_empty() && text.contains(SYMBOLS))
}
