//! Character encodings, as a Shapefile's `.cpg` or the language byte of its `.dbf` names them.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use yore::code_pages as dos;

/// A character encoding. It is always named or numbered, and never guessed from the text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CodePage {
    /// An encoding of the WHATWG Encoding Standard.
    Web(&'static Encoding),
    /// A DOS code page, by its number.
    Dos(u32),
}

impl CodePage {
    /// The encoding of a file that declares none.
    pub const DEFAULT: Self = Self::Web(UTF_8);

    /// Looks an encoding up by any usual spelling, such as `Big5`, `1252`, `OEM 850`, `88592` or
    /// `LDID/87`.
    pub fn named(name: &str) -> Option<Self> {
        if let Some(language) = name.strip_prefix("LDID/") {
            return Self::of_language(language.parse().ok()?);
        }
        let digits: String = name.chars().filter(char::is_ascii_digit).collect();
        let by_number = || match digits.strip_prefix("8859") {
            Some(part) => Self::labelled(&format!("iso-8859-{part}")),
            None => Self::numbered(digits.parse().ok()?),
        };
        let without_marks = || Self::labelled(&name.replace(['-', '_', ' '], ""));
        Self::labelled(name).or_else(without_marks).or_else(by_number)
    }

    /// Looks an encoding up by dBASE's language driver ID.
    pub fn of_language(language: u8) -> Option<Self> {
        Self::numbered(match language {
            0x01 | 0x09 | 0x0b | 0x0d | 0x0f | 0x11 | 0x15 | 0x18 | 0x19 | 0x1b => 437,
            0x02 | 0x0a | 0x0e | 0x10 | 0x12 | 0x14 | 0x16 | 0x1a | 0x1d | 0x25 | 0x37 => 850,
            0x03 | 0x57..=0x59 => 1252,
            0x04 => 10000,
            0x08 | 0x17 | 0x66 => 865,
            0x13 | 0x7b => 932,
            0x1c | 0x6c => 863,
            0x1f | 0x22 | 0x23 | 0x40 | 0x64 | 0x87 => 852,
            0x24 => 860,
            0x26 | 0x65 => 866,
            0x4d | 0x7a => 936,
            0x4e | 0x79 => 949,
            0x4f | 0x78 => 950,
            0x50 | 0x7c => 874,
            0x67 => 861,
            0x6a | 0x86 => 737,
            0x6b | 0x88 => 857,
            0x7d => 1255,
            0x7e => 1256,
            0x96 => 10007,
            0xc8 => 1250,
            0xc9 => 1251,
            0xca => 1254,
            0xcb => 1253,
            0xcc => 1257,
            _ => return None,
        })
    }

    fn labelled(label: &str) -> Option<Self> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Web)
    }

    /// Looks an encoding up by Microsoft's code page number.
    fn numbered(number: u32) -> Option<Self> {
        Self::labelled(match number {
            _ if dos_table(number).is_some() => return Some(Self::Dos(number)),
            866 => "ibm866",
            932 => "shift_jis",
            936 => "gbk",
            949 | 51949 => "euc-kr",
            950 => "big5",
            10000 => "macintosh",
            10007 => "x-mac-cyrillic",
            20866 => "koi8-r",
            20932 | 51932 => "euc-jp",
            21866 => "koi8-u",
            28591..=28605 => return Self::labelled(&format!("iso-8859-{}", number - 28590)),
            54936 => "gb18030",
            65001 => "utf-8",
            _ => return Self::labelled(&format!("windows-{number}")),
        })
    }

    /// Decodes `bytes`, or gives `None` if they are invalid. With `may_be_cut`, an incomplete last
    /// character is dropped. `buffer` is reused from one call to the next.
    pub fn decode<'a>(
        self,
        bytes: &'a [u8],
        may_be_cut: bool,
        buffer: &'a mut String,
    ) -> Option<Cow<'a, str>> {
        let encoding = match self {
            Self::Web(encoding) => encoding,
            Self::Dos(number) => return dos_table(number)?.decode(bytes).ok(),
        };
        let mut decoder = encoding.new_decoder_without_bom_handling();
        buffer.clear();
        buffer.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len())?);
        let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, buffer, !may_be_cut);
        (outcome == DecoderResult::InputEmpty).then_some(Cow::Borrowed(buffer))
    }
}

impl std::fmt::Display for CodePage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Web(encoding) => f.write_str(encoding.name()),
            Self::Dos(number) => write!(f, "code page {number}"),
        }
    }
}

fn dos_table(number: u32) -> Option<&'static dyn yore::CodePage> {
    Some(match number {
        437 => &dos::CP437,
        737 => &dos::CP737,
        850 => &dos::CP850,
        852 => &dos::CP852,
        855 => &dos::CP855,
        857 => &dos::CP857,
        860 => &dos::CP860,
        861 => &dos::CP861,
        862 => &dos::CP862,
        863 => &dos::CP863,
        864 => &dos::CP864,
        865 => &dos::CP865,
        869 => &dos::CP869,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::CodePage;

    #[test]
    fn code_pages_are_spelled_in_many_ways() {
        for (written, name) in [
            ("1252", "windows-1252"),
            ("ANSI 1251", "windows-1251"),
            ("88592", "ISO-8859-2"),
            ("UTF8", "UTF-8"),
            ("CP936", "GBK"),
            ("BIG-5", "Big5"),
            ("OEM 850", "code page 850"),
            ("LDID/100", "code page 852"),
        ] {
            assert_eq!(CodePage::named(written).unwrap().to_string(), name);
        }
        assert_eq!(CodePage::named("OEM"), None);
    }
}
