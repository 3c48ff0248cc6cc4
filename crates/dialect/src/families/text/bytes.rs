//! Bytes, and the ways in which they are spelled as text.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use datafusion::arrow::array::BinaryArray;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::kernel::{BYTES, Kernel, TEXT, fixed};

/// The characters in a line of base 64.
const LINE: usize = 76;

pub(super) static KERNELS: [&Kernel; 6] =
    [&BYTE_LENGTH, &BYTEA_IN, &ENCODE, &DECODE, &CONVERT_FROM, &CONVERT_TO];

pub(super) static BYTE_LENGTH: Kernel = Kernel::new(
    "byte_length(bytea)",
    |given| fixed(given, &[BYTES], 1, DataType::Int32),
    |args| Ok(length(args.array(0))?),
);

/// The cast from text.
pub(super) static BYTEA_IN: Kernel = Kernel::new(
    "bytea_in(text)",
    |given| fixed(given, &[TEXT], 1, DataType::Binary),
    |args| {
        args.collect::<BinaryArray, _>(|row| {
            let parse = |text: &str| text.strip_prefix(r"\x").map_or_else(|| unescape(text), unhex);
            args.text(0, row).map(parse).transpose()
        })
    },
);

pub(super) static ENCODE: Kernel = Kernel::new(
    "encode(bytea, format)",
    |given| {
        let is_text = given.first()?.is_string();
        let (_, result) = fixed(given, &[if is_text { TEXT } else { BYTES }, TEXT], 2, TEXT)?;
        Some((vec![BYTES, TEXT], result))
    },
    |args| {
        args.write_texts(|row, out| {
            let Some((bytes, format)) = args.bytes(0, row).zip(args.text(1, row)) else {
                return Ok(false);
            };
            encode(bytes, format, out).map(|()| true)
        })
    },
);

static DECODE: Kernel = Kernel::new(
    "decode(text, format)",
    |given| fixed(given, &[TEXT; 2], 2, DataType::Binary),
    |args| {
        args.collect::<BinaryArray, _>(|row| {
            let given = args.text(0, row).zip(args.text(1, row));
            given.map(|(text, format)| decode(text, format)).transpose()
        })
    },
);

pub(super) static CONVERT_FROM: Kernel = Kernel::new(
    "convert_from(bytea, encoding)",
    |given| fixed(given, &[BYTES, TEXT], 2, TEXT),
    |args| {
        args.write_texts(|row, out| {
            let Some((bytes, encoding)) = args.bytes(0, row).zip(args.text(1, row)) else {
                return Ok(false);
            };
            if is_latin1(encoding)? {
                out.extend(bytes.iter().copied().map(char::from));
            } else {
                let text = str::from_utf8(bytes);
                out.push_str(text.map_err(|_| exec_datafusion_err!("the bytes are not UTF-8"))?);
            }
            Ok(true)
        })
    },
);

pub(super) static CONVERT_TO: Kernel = Kernel::new(
    "convert_to(text, encoding)",
    |given| fixed(given, &[TEXT; 2], 2, DataType::Binary),
    |args| {
        args.collect::<BinaryArray, Vec<u8>>(|row| {
            let Some((text, encoding)) = args.text(0, row).zip(args.text(1, row)) else {
                return Ok(None);
            };
            if !is_latin1(encoding)? {
                return Ok(Some(text.into()));
            }
            let byte = |next| u8::try_from(next).or_else(|_| exec_err!("LATIN1 has no {next}"));
            text.chars().map(byte).collect::<Result<_>>().map(Some)
        })
    },
);

/// Whether an encoding is Latin-1. The other one is UTF-8.
fn is_latin1(encoding: &str) -> Result<bool> {
    let is_named = |names: [&str; 2]| names.iter().any(|name| name.eq_ignore_ascii_case(encoding));
    if is_named(["UTF8", "UTF-8"]) {
        Ok(false)
    } else if is_named(["LATIN1", "ISO-8859-1"]) {
        Ok(true)
    } else {
        exec_err!("the encoding {encoding} is not supported\nhelp: use UTF8 or LATIN1")
    }
}

enum Format {
    Hex,
    Base64,
    Escape,
}

impl Format {
    fn named(name: &str) -> Result<Self> {
        let is = |other: &str| name.eq_ignore_ascii_case(other);
        Ok(match () {
            _ if is("hex") => Self::Hex,
            _ if is("base64") || is("base64pad") => Self::Base64,
            _ if is("escape") => Self::Escape,
            _ => return exec_err!("there is no format {name}\nhelp: use hex, base64 or escape"),
        })
    }
}

fn encode(bytes: &[u8], format: &str, out: &mut String) -> Result<()> {
    match Format::named(format)? {
        Format::Hex => out.push_str(&hex::encode(bytes)),
        Format::Base64 => {
            for line in bytes.chunks(LINE / 4 * 3) {
                STANDARD.encode_string(line, out);
                if line.len() == LINE / 4 * 3 {
                    out.push('\n');
                }
            }
        }
        Format::Escape => {
            for &byte in bytes {
                match byte {
                    b'\\' => out.push_str(r"\\"),
                    1..=127 => out.push(byte.into()),
                    _ => write!(out, "\\{byte:03o}")?,
                }
            }
        }
    }
    Ok(())
}

fn decode(text: &str, format: &str) -> Result<Vec<u8>> {
    match Format::named(format)? {
        Format::Hex => unhex(text),
        Format::Base64 => STANDARD_NO_PAD
            .decode(without_spaces(text).trim_end_matches('='))
            .or_else(|_| exec_err!("'{text:.40}' is not in base 64")),
        Format::Escape => unescape(text),
    }
}

fn without_spaces(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}

fn unhex(text: &str) -> Result<Vec<u8>> {
    hex::decode(without_spaces(text))
        .or_else(|_| exec_err!("'{text:.40}' is not pairs of hexadecimal digits"))
}

fn unescape(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), 4)
            }
            [b'\\', ..] => {
                return exec_err!(
                    "'{text:.40}' has a backslash that is no escape of a byte\n\
                     help: for the bytes of a text, use convert_to(text, 'UTF8')"
                );
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
