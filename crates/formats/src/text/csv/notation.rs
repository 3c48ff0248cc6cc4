//! How a file writes its numbers, and so what a field's text means.

use crate::text::profile::{Grouping, NumberForm, Sign, Width};
use crate::value::Value;

/// What programs write for a missing value. The last two are MySQL's.
const MISSING: [&str; 7] =
    ["NA", "N/A", "#N/A", "NULL", "\\N", "0000-00-00", "0000-00-00 00:00:00"];

/// The decimal mark, the thousands separator and the style of negative numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Notation {
    /// A point or a comma.
    pub decimal: u8,
    /// What stands between groups of three digits. A space stands for no-break spaces too.
    pub thousands: Option<u8>,
    /// Whether negative numbers are written `(2.5)` or `2.5-`, and not `-2.5`.
    pub is_accounting: bool,
}

impl Notation {
    pub const POINT: Self = Self { decimal: b'.', thousands: None, is_accounting: false };

    /// Parses a field's text as the narrowest type, without considering dates.
    pub fn value(self, text: &str) -> Value {
        match self.as_plain(text, Value::number) {
            None | Some(Value::Text) => word_value(text),
            Some(number) => number,
        }
    }

    /// The form that `number` has in this notation, or `None` if this notation cannot read it.
    pub fn reads(self, number: NumberForm) -> Option<NumberForm> {
        let unread_sign = if self.is_accounting { Sign::Minus } else { Sign::Accounting };
        if number.sign == unread_sign {
            return None;
        }
        if number.grouping != Grouping::Impossible && number.decimal == self.thousands {
            return Some(NumberForm { width: Width::Integer, ..number });
        }
        (number.decimal.is_none_or(|mark| mark == self.decimal)
            && (number.thousands.is_none() || number.thousands == self.thousands))
            .then_some(number)
    }

    /// Rewrites `text` in the [`Self::POINT`] notation and calls `read` on it. Gives `None` if it
    /// cannot be a number.
    pub fn as_plain<T>(self, text: &str, read: impl Fn(&[u8]) -> T) -> Option<T> {
        let mut text = text.trim_ascii();
        let has_groups = self.thousands.is_some_and(|mark| text.as_bytes().contains(&mark));
        if self.decimal == b'.' && !self.is_accounting && !has_groups && text.is_ascii() {
            return Some(read(text.as_bytes()));
        }
        let mut plain = [b'-'; 64];
        let mut length = 0;
        if self.is_accounting {
            if text.starts_with(['-', '\u{2212}', '\u{2013}']) {
                return None;
            }
            if let Some(digits) = accounting_digits(text) {
                text = digits;
                length = 1;
            }
        }
        for (at, character) in text.char_indices() {
            let byte = match character {
                '\u{a0}' | '\u{202f}' => b' ',
                '\u{2019}' => b'\'',
                // The minus sign and the dash of typography, and the wide characters of East Asian
                // keyboards.
                '\u{2212}' | '\u{2013}' => b'-',
                '\u{ff0b}'..='\u{ff19}' => (u32::from(character) - 0xfee0) as u8,
                other => u8::try_from(other).ok()?,
            };
            if Some(byte) == self.thousands {
                if !separates_groups(&text[..at], &text[at + character.len_utf8()..], self.decimal)
                {
                    return None;
                }
                continue;
            }
            *plain.get_mut(length)? = match byte {
                _ if byte == self.decimal => b'.',
                b'.' => return None,
                other => other,
            };
            length += 1;
        }
        Some(read(&plain[..length]))
    }
}

/// The digits of a negative number as accountants write it.
pub fn accounting_digits(text: &str) -> Option<&str> {
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let digits = bracketed.or(text.strip_suffix('-'))?;
    digits.starts_with(|c: char| c.is_ascii_digit()).then_some(digits)
}

/// Parses text that is not a number.
#[inline]
pub fn word_value(text: &str) -> Value {
    let text = text.trim_ascii();
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    if text.is_empty() {
        Value::Null
    } else if is("true") || is("false") {
        Value::Boolean(is("true"))
    } else if MISSING.into_iter().any(is) || is_error_cell(text) {
        Value::Missing
    } else {
        Value::Text
    }
}

/// Whether it is like Excel's `#DIV/0!` or `#NAME?` in any language, or LibreOffice's `Err:502`.
#[inline]
pub fn is_error_cell(text: &str) -> bool {
    if let Some(code) = text.strip_prefix("Err:") {
        return code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_digit());
    }
    let Some(name) = text.strip_prefix('#') else { return false };
    let is_capital = |c: char| c.is_uppercase() || "/0._¡¿".contains(c);
    ["NV", "N/B", "N/D", "Н/Д"].contains(&name)
        || name
            .strip_suffix(['!', '?'])
            .is_some_and(|it| it.len() > 2 && it.chars().all(is_capital))
}

/// Whether a separator in a number's whole part has one to three digits before it, and exactly
/// three after.
fn separates_groups(before: &str, after: &str, decimal: u8) -> bool {
    let left = before.bytes().rev().take_while(u8::is_ascii_digit).count();
    let right = after.bytes().take_while(u8::is_ascii_digit).count();
    (1..=3).contains(&left) && right == 3 && !before.contains(char::from(decimal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_groups_of_three_are_joined() {
        for (decimal, thousands, text, value) in [
            (b'.', b',', "-1,250,000.5", Value::Double(-1_250_000.5)),
            (b',', b'.', "1.250", Value::Integer(1250)),
            (b',', b' ', "1\u{a0}250,5", Value::Double(1250.5)),
            (b',', b'.', "12.5", Value::Text),
            (b',', b'.', "10.05.2031", Value::Text),
            (b'.', b',', "1234,567", Value::Text),
            (b'.', b',', "0.123,456", Value::Text),
            (b'.', b',', "0,123", Value::Text),
        ] {
            assert_eq!(
                Notation { decimal, thousands: Some(thousands), ..Notation::POINT }.value(text),
                value,
                "{text}"
            );
        }
    }
}
