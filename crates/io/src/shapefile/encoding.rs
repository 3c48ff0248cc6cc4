//! The encoding of a `.dbf`, by its `.cpg` or by the language byte in its header.

use encoding_rs::{Encoding, UTF_8};

/// `None` is a declared encoding that cannot be read. With no declaration it is UTF-8.
pub(super) fn declared(code_page: Option<&str>, language: u8) -> Option<&'static Encoding> {
    let Some(name) = code_page else {
        return numbered(match language {
            0 => return Some(UTF_8),
            0x03 | 0x57..=0x59 => 1252,
            0x13 | 0x7b => 932,
            0x26 | 0x65 => 866,
            0x4d | 0x7a => 936,
            0x4e | 0x79 => 949,
            0x4f | 0x78 => 950,
            0x50 | 0x7c => 874,
            0x7d => 1255,
            0x7e => 1256,
            0xc8 => 1250,
            0xc9 => 1251,
            0xca => 1254,
            0xcb => 1253,
            0xcc => 1257,
            _ => return None,
        });
    };
    let digits: String = name.chars().filter(char::is_ascii_digit).collect();
    let by_number = || match digits.strip_prefix("8859") {
        Some(part) => labelled(&format!("iso-8859-{part}")),
        None => numbered(digits.parse().ok()?),
    };
    labelled(name).or_else(by_number)
}

fn labelled(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// By the number of a Windows code page.
fn numbered(code_page: u32) -> Option<&'static Encoding> {
    labelled(match code_page {
        866 => "ibm866",
        932 => "shift_jis",
        936 => "gbk",
        949 => "euc-kr",
        950 => "big5",
        65001 => "utf-8",
        _ => return labelled(&format!("windows-{code_page}")),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn code_pages_are_spelled_in_many_ways() {
        for (written, name) in [
            ("1252", "windows-1252"),
            ("ANSI 1251", "windows-1251"),
            ("88592", "ISO-8859-2"),
            ("UTF8", "UTF-8"),
            ("CP936", "GBK"),
        ] {
            assert_eq!(super::declared(Some(written), 0x57).unwrap().name(), name);
        }
        assert_eq!(super::declared(Some("OEM 850"), 0), None);
    }
}
