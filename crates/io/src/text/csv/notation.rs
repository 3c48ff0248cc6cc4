//! How a file writes its numbers, and so what a field's text means.

use crate::text::value::Value;

/// What programs write for a missing number.
const MISSING: [&str; 5] = ["NA", "N/A", "#N/A", "NULL", "\\N"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Notation {
    /// A point or a comma.
    pub decimal: u8,
    /// What stands between groups of three digits. A space stands for no-break spaces too.
    pub thousands: Option<u8>,
}

impl Notation {
    pub const POINT: Self = Self { decimal: b'.', thousands: None };
    pub const COMMA: Self = Self { decimal: b',', thousands: None };

    /// The narrowest reading of a field's text. Quotes make no difference to it.
    pub fn value(self, text: &str) -> Value {
        let is = |word: &str| text.trim_ascii().eq_ignore_ascii_case(word);
        match self.as_plain(text, Value::number).unwrap_or(Value::Text) {
            Value::Text if is("") => Value::Null,
            Value::Text if is("true") || is("false") => Value::Boolean(is("true")),
            Value::Text if MISSING.into_iter().any(is) => Value::Missing,
            value => value,
        }
    }

    /// Calls `read` with the text rewritten in [`Self::POINT`], unless it can be no number.
    pub fn as_plain<T>(self, text: &str, read: impl Fn(&[u8]) -> T) -> Option<T> {
        let text = text.trim_ascii();
        if self == Self::POINT && text.is_ascii() {
            return Some(read(text.as_bytes()));
        }
        let (mut plain, mut length) = ([0; 64], 0);
        for (at, character) in text.char_indices() {
            let byte = match character {
                '\u{a0}' | '\u{202f}' => b' ',
                // The minus sign of typography, and the wide characters of East Asian keyboards.
                '\u{2212}' => b'-',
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

/// Whether one to three digits come before, and exactly three after, in a number's whole part.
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
                Notation { decimal, thousands: Some(thousands) }.value(text),
                value,
                "{text}"
            );
        }
    }
}
