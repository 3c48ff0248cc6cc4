//! A cursor over JSON text that builds no tree and allocates nothing.

use crate::error::excerpt;
use crate::{GeometryError, Result};

/// How deep arrays and objects may nest within a value that is skipped or kept as text.
pub const MAX_JSON_NESTING: usize = 256;

/// A position in JSON text. Each method passes over white space and then consumes what it names.
///
/// After an error the cursor is where the error was found. Beyond strict JSON, a number may have
/// leading zeros or a plus sign, lack the digits on one side of its point as in `-.5`, or be `NaN`,
/// `Infinity` or `-Infinity` as Python writes them.
#[derive(Debug, Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Json<'a> {
    /// A cursor at byte `position` of `text`.
    pub fn new(text: &'a str, position: usize) -> Self {
        Self { text, position }
    }

    /// The number of bytes of the text that lie behind the cursor.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// The next byte that is not white space, without consuming it.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.current() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.position += 1,
                other => return other,
            }
        }
    }

    /// Consumes the ASCII character `symbol` if it is next.
    #[inline]
    pub fn take(&mut self, symbol: u8) -> bool {
        let found = self.current() == Some(symbol) || self.peek() == Some(symbol);
        self.position += usize::from(found);
        found
    }

    /// Consumes `null` if it is next.
    #[inline]
    pub fn take_null(&mut self) -> bool {
        self.peek() == Some(b'n') && self.take_word("null")
    }

    /// Consumes the ASCII character `symbol`.
    #[inline]
    pub fn expect(&mut self, symbol: u8) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected_symbols(&[symbol])) }
    }

    /// Checks that only white space is left.
    pub fn expect_end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("the end of the text")))
    }

    /// Consumes an array. `element` must consume one value.
    #[inline]
    pub fn array<E: From<GeometryError>>(
        &mut self,
        element: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.list(b'[', b']', element)
    }

    /// Consumes an object. `member` is given each key, and must consume its value.
    #[inline]
    pub fn object<E: From<GeometryError>>(
        &mut self,
        mut member: impl FnMut(&mut Self, JsonString<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.list(b'{', b'}', |json| {
            let key = json.key()?;
            member(json, key)
        })
    }

    /// Consumes the comma after an element and gives true, or `close` and gives false.
    #[inline]
    pub fn continues(&mut self, close: u8) -> Result<bool> {
        match self.peek() {
            Some(symbol) if symbol == b',' || symbol == close => {
                self.position += 1;
                Ok(symbol == b',')
            }
            _ => Err(self.expected_symbols(&[b',', close])),
        }
    }

    /// Consumes a member's key and its colon.
    #[inline]
    pub fn key(&mut self) -> Result<JsonString<'a>> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// Consumes a string.
    #[inline]
    pub fn string(&mut self) -> Result<JsonString<'a>> {
        if !self.take(b'"') {
            return Err(self.expected("a string"));
        }
        let start = self.position;
        let mut has_escapes = false;
        loop {
            self.position += plain_length(self.rest());
            match self.current() {
                Some(b'"') => break,
                Some(b'\\') => {
                    let (_, length) = unescape(self.rest())
                        .ok_or_else(|| self.expected("an escape such as \\n or \\u00e9"))?;
                    self.position += length;
                    has_escapes = true;
                }
                _ => return Err(self.expected("the closing quote of a string")),
            }
        }
        let written = &self.text[start..self.position];
        self.position += 1;
        Ok(JsonString { written, has_escapes })
    }

    /// Consumes a finite number.
    #[inline]
    pub fn finite_number(&mut self) -> Result<f64> {
        self.peek();
        match fast_float2::parse_partial::<f64, _>(self.rest()) {
            Ok((value, length)) if value.is_finite() => {
                self.position += length;
                Ok(value)
            }
            _ => Err(self.expected("a finite number")),
        }
    }

    /// Consumes any value, checking its syntax, and gives its text.
    #[inline]
    pub fn value(&mut self) -> Result<&'a str> {
        self.peek();
        let start = self.position;
        self.skip(0)?;
        Ok(&self.text[start..self.position])
    }

    /// An error that says what stands at the cursor in place of `wanted`.
    #[cold]
    pub fn expected(&self, wanted: &str) -> GeometryError {
        GeometryError::new(match self.text.get(self.position..) {
            None | Some("") => format!("expected {wanted}, but the text is cut off"),
            Some(rest) => format!("expected {wanted}, found {}", excerpt(rest)),
        })
    }

    /// Moves to the next quote without checking what lies between.
    pub(super) fn jump_to_quote(&mut self) {
        let rest = &self.text[self.position..];
        self.position += rest.find('"').unwrap_or(rest.len());
    }

    #[inline]
    fn current(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.position..).unwrap_or_default()
    }

    #[inline]
    fn take_word(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.position += if found { word.len() } else { 0 };
        found
    }

    #[inline]
    fn list<E: From<GeometryError>>(
        &mut self,
        open: u8,
        close: u8,
        mut element: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.expect(open)?;
        let mut has_more = !self.take(close);
        while has_more {
            element(self)?;
            has_more = self.continues(close)?;
        }
        Ok(())
    }

    #[inline]
    fn skip(&mut self, depth: usize) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(b'[' | b'{') => self.skip_container(depth),
            Some(b'-' | b'0'..=b'9') if self.take_number() => Ok(()),
            _ => {
                let words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
                let found = words.into_iter().any(|word| self.take_word(word))
                    || self.finite_number().is_ok();
                if found { Ok(()) } else { Err(self.expected("a JSON value")) }
            }
        }
    }

    fn skip_container(&mut self, depth: usize) -> Result<()> {
        if depth == MAX_JSON_NESTING {
            let cause = format!("JSON is nested more than {MAX_JSON_NESTING} levels deep");
            Err(GeometryError::new(cause))
        } else if self.current() == Some(b'[') {
            self.array(|json| json.skip(depth + 1))
        } else {
            self.object(|json, _| json.skip(depth + 1))
        }
    }

    #[inline]
    fn take_number(&mut self) -> bool {
        let length = number_length(self.rest());
        self.position += length.unwrap_or(0);
        length.is_some()
    }

    #[cold]
    fn expected_symbols(&self, symbols: &[u8]) -> GeometryError {
        let quoted: Vec<_> = symbols.iter().map(|&s| format!("'{}'", char::from(s))).collect();
        self.expected(&quoted.join(" or "))
    }
}

/// A JSON string whose escapes are checked, and decoded only on request.
#[derive(Debug, Clone, Copy)]
pub struct JsonString<'a> {
    written: &'a str,
    has_escapes: bool,
}

impl<'a> JsonString<'a> {
    /// The string's value, which is built in `scratch` only if it has escapes.
    ///
    /// Half of a surrogate pair, which no UTF-8 text can hold, becomes U+FFFD.
    #[inline]
    pub fn decode<'s>(self, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if !self.has_escapes {
            return self.written;
        }
        scratch.clear();
        let mut rest = self.written;
        loop {
            let (plain, escaped) = rest.split_at(plain_length(rest.as_bytes()));
            scratch.push_str(plain);
            let Some((character, length)) = unescape(escaped.as_bytes()) else { return scratch };
            scratch.push(character);
            rest = &escaped[length..];
        }
    }
}

/// The number of bytes before the first quote, backslash or control character.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of the lowest byte that is below `limit`. Higher bytes may be set wrongly.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let hits = (equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) & (ONES << 7);
        if hits != 0 {
            return index * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&b| b != b'"' && b != b'\\' && b >= b' ').count()
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn unescape(bytes: &[u8]) -> Option<(char, usize)> {
    let character = match *bytes.get(1)? {
        same @ (b'"' | b'\\' | b'/') => char::from(same),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let first = code_unit(bytes)?;
            let units = std::iter::once(first).chain(code_unit(&bytes[6..]));
            let character = char::decode_utf16(units).next()?;
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits
        .iter()
        .try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)? as u16))
}

#[inline]
fn number_length(bytes: &[u8]) -> Option<usize> {
    let end_of_digits = |start: usize| {
        let count = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let mut end = end_of_digits(usize::from(bytes.first() == Some(&b'-')))?;
    if bytes.get(end) == Some(&b'.') {
        end = end_of_digits(end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        let has_sign = matches!(bytes.get(end + 1), Some(b'+' | b'-'));
        end = end_of_digits(end + 1 + usize::from(has_sign))?;
    }
    Some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_decode() {
        for (written, value) in [
            (r#""plain text, longer than one word""#, "plain text, longer than one word"),
            (r#""Köln \"\\\/\b\f\n\r\t""#, "Köln \"\\/\u{8}\u{c}\n\r\t"),
            (r#""\u00e9\u00E9 \ud83c\udf0d""#, "éé 🌍"),
            (r#""\ud83c\u0041\udf0d""#, "\u{fffd}A\u{fffd}"),
        ] {
            assert_eq!(Json::new(written, 0).string().unwrap().decode(&mut String::new()), value);
        }
    }

    #[test]
    fn a_number_that_can_be_read_can_be_skipped() {
        for text in ["-.5", ".5e1", "1.", "1.e2", "+1", "007"] {
            assert_eq!(Json::new(text, 0).finite_number().unwrap(), text.parse::<f64>().unwrap());
            assert_eq!(Json::new(text, 0).value().unwrap(), text);
        }
    }

    #[test]
    fn skipped_values_are_checked() {
        let whole = |text| {
            let mut json = Json::new(text, 0);
            json.value().and_then(|_| json.expect_end())
        };
        for text in ["-1.5e+3", "[ ]", r#"{"a": [true, null, {"b": "]}"}], "c": -Infinity}"#] {
            assert!(whole(text).is_ok(), "{text}");
        }
        for text in ["", "-", ".", "1e", "[1,]", "[1}", "{1:2}", "tru", "\"\\x\"", "\"a\nb\""] {
            assert!(whole(text).is_err(), "{text}");
        }
    }
}
