//! Translating the patterns of `SIMILAR TO`, and of `LIKE` with an `ESCAPE`.
//!
//! These are functions, as in PostgreSQL, so a constant pattern is translated once, by the optimizer.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, exec_err};

use crate::kernel::{Args, Kernel, TEXT, fixed};

/// The same `LIKE` pattern, with the backslash as its escape.
pub(super) static LIKE_ESCAPE: Kernel = Kernel::new(
    "like_escape(pattern, escape)",
    |given| fixed(given, &[TEXT; 2], 2, TEXT),
    |args| translate(args, respell_like),
);

/// The regular expression for a `SIMILAR TO` pattern. Its one group is the part for `substring`.
pub(super) static SIMILAR_TO_ESCAPE: Kernel = Kernel::new(
    "similar_to_escape(pattern [, escape])",
    |given| fixed(given, &[TEXT; 2], 1, TEXT),
    |args| translate(args, respell_similar),
);

fn translate(
    args: &Args,
    respell: fn(&str, Option<char>, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    args.write_texts(|row, out| {
        if args.has_null(row) {
            return Ok(false);
        }
        let escape = args.text(1, row).unwrap_or("\\");
        if escape.chars().count() > 1 {
            return exec_err!("ESCAPE takes one character or none, and was given '{escape}'");
        }
        respell(args.text(0, row).unwrap_or_default(), escape.chars().next(), out)?;
        Ok(true)
    })
}

fn respell_like(pattern: &str, escape: Option<char>, out: &mut String) -> Result<()> {
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        if Some(next) == escape {
            let Some(escaped) = rest.next() else {
                return exec_err!("the LIKE pattern '{pattern}' ends with its escape character");
            };
            out.extend(['\\', escaped]);
        } else if next == '\\' {
            out.push_str(r"\\");
        } else {
            out.push(next);
        }
    }
    Ok(())
}

fn respell_similar(pattern: &str, escape: Option<char>, out: &mut String) -> Result<()> {
    // What stands before the marked part matches as little as it can, and the part as much.
    let mut marks = ["){1,1}?(", "){1,1}(?:"].into_iter();
    let mut open_brackets = 0;
    let mut rest = pattern.chars();
    out.push_str("^(?:");
    while let Some(next) = rest.next() {
        match next {
            _ if Some(next) == escape => match rest.next() {
                Some('"') if open_brackets == 0 => match marks.next() {
                    Some(mark) => out.push_str(mark),
                    None => return exec_err!("the pattern '{pattern}' marks more than one part"),
                },
                Some(escaped) => out.extend(['\\', escaped]),
                None => {}
            },
            '\\' => out.push_str(r"\\"),
            '[' if open_brackets == 0 || rest.as_str().starts_with(':') => {
                open_brackets += 1;
                out.push(next);
            }
            _ if open_brackets > 0 => {
                open_brackets -= usize::from(next == ']');
                out.push(next);
            }
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', next]),
            _ => out.push(next),
        }
    }
    out.push_str(")$");
    Ok(())
}
