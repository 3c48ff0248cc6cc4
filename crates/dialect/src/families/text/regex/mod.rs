//! The functions of regular expressions.

mod parse;
mod pattern;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, ListBuilder, StringViewArray, StringViewBuilder,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use self::pattern::Pattern;
use crate::kernel::{Args, INTEGER, Kernel, TEXT, fixed};

pub(super) static KERNELS: [&Kernel; 9] =
    [&LIKE, &MATCH, &MATCHES, &REPLACE, &COUNT, &INSTR, &SUBSTR, &SPLIT, &SUBSTRING];

pub(super) static LIKE: Kernel = Kernel::new(
    "regexp_like(text, pattern [, flags])",
    |given| fixed(given, &[TEXT; 3], 2, DataType::Boolean),
    |args| {
        let mut patterns = Patterns::new(args, 2);
        args.collect::<BooleanArray, _>(|row| {
            Ok(patterns.at(row)?.map(|(text, pattern)| pattern.is_match(text)))
        })
    },
)
.with_shortcut(as_operator);

/// DataFusion turns patterns such as `^abc` and `^(a|b)$` into comparisons, by which a scan prunes.
/// It is given those that are sure to mean the same to it.
fn as_operator(args: &[Expr]) -> Option<Expr> {
    let [text, pattern] = args else { return None };
    let source = pattern.as_literal()?.try_as_str()??;
    let is_plain = source.chars().all(|next| next.is_alphanumeric() || " ^$|()-".contains(next));
    (is_plain && Pattern::of(source, "").is_ok())
        .then(|| binary_expr(text.clone(), Operator::RegexMatch, pattern.clone()))
}

static MATCH: Kernel = Kernel::new(
    "regexp_match(text, pattern [, flags])",
    |given| fixed(given, &[TEXT; 3], 2, DataType::new_list(TEXT, true)),
    |args| {
        write_lists(args, |text, pattern, items| {
            let Some(found) = pattern.matches(text, 0).next() else { return false };
            append_groups(text, pattern, &found, items);
            true
        })
    },
);

/// The list of the first match's groups, or with the flag `g` those of each match.
static MATCHES: Kernel = Kernel::new(
    "regexp_matches(text, pattern [, flags])",
    |given| fixed(given, &[TEXT; 3], 2, DataType::new_list(DataType::new_list(TEXT, true), true)),
    |args| {
        let mut patterns = Patterns { takes_global: true, ..Patterns::new(args, 2) };
        let mut lists = ListBuilder::new(ListBuilder::new(StringViewBuilder::new()));
        for row in 0..args.rows {
            let is_global = args.text(2, row).is_some_and(|flags| flags.contains('g'));
            if let Some((text, pattern)) = patterns.at(row)? {
                for found in pattern.matches(text, 0).take(if is_global { usize::MAX } else { 1 }) {
                    append_groups(text, pattern, &found, lists.values().values());
                    lists.values().append(true);
                }
            }
            lists.append(true);
        }
        Ok(Arc::new(lists.finish()))
    },
);

/// Appends what each group captures, or the whole match if the pattern has no group.
fn append_groups(
    text: &str,
    pattern: &Pattern,
    found: &Range<usize>,
    items: &mut StringViewBuilder,
) {
    for group in pattern.groups().min(1)..=pattern.groups() {
        items.append_option(pattern.group(text, found, group).map(|part| &text[part]));
    }
}

static SPLIT: Kernel = Kernel::new(
    "regexp_split_to_array(text, pattern [, flags])",
    |given| fixed(given, &[TEXT; 3], 2, DataType::new_list(TEXT, true)),
    |args| {
        write_lists(args, |text, pattern, items| {
            let mut done = 0;
            for found in pattern.matches(text, 0) {
                // An empty match splits nothing at either end, or straight after another match.
                if found.start < text.len() && found.end > done {
                    items.append_value(&text[done..found.start]);
                    done = found.end;
                }
            }
            items.append_value(&text[done..]);
            true
        })
    },
);

/// `substring` with a pattern: what the first group captures, or without one the whole match.
pub(super) static SUBSTRING: Kernel = Kernel::new(
    "substring_of(text, pattern), or substring(text FROM pattern)",
    |given| fixed(given, &[TEXT; 2], 2, TEXT),
    |args| {
        let mut patterns = Patterns::new(args, 2);
        args.collect::<StringViewArray, _>(|row| {
            let Some((text, pattern)) = patterns.at(row)? else { return Ok(None) };
            let found = pattern.matches(text, 0).next();
            let part = found.and_then(|found| group(pattern, text, found, pattern.groups().min(1)));
            Ok(part.map(|part| &text[part]))
        })
    },
);

static REPLACE: Kernel = Kernel::new(
    "regexp_replace(text, pattern, replacement [, start [, occurrence]] [, flags])",
    |given| {
        fixed(given, &[TEXT; 4], 3, TEXT)
            .or_else(|| fixed(given, &[TEXT, TEXT, TEXT, INTEGER, INTEGER, TEXT], 4, TEXT))
    },
    replace,
);

fn replace(args: &Args) -> Result<ArrayRef> {
    let has_start = args.count() > 3 && *args.array(3).data_type() == INTEGER;
    let (start_argument, flags_argument) = if has_start { (3, 5) } else { (6, 3) };
    let mut patterns = Patterns { takes_global: true, ..Patterns::new(args, flags_argument) };
    args.write_texts(|row, out| {
        let Some((text, pattern)) = patterns.at(row)? else { return Ok(false) };
        let replacement = args.text(2, row).unwrap_or_default();
        let is_global = args.text(flags_argument, row).is_some_and(|flags| flags.contains('g'));
        // Occurrence 0 is all of them.
        let occurrence = at_least(args.integer(4, row), 0, "occurrence")?;
        let (skipped, replaced) = match occurrence.unwrap_or(usize::from(!is_global)) {
            0 => (0, usize::MAX),
            occurrence => (occurrence - 1, 1),
        };
        let from = byte_of(text, args.integer(start_argument, row))?;
        let mut done = 0;
        for found in pattern.matches(text, from).skip(skipped).take(replaced) {
            out.push_str(&text[done..found.start]);
            done = found.end;
            expand(replacement, out, |number| {
                group(pattern, text, found.clone(), number).map_or("", |part| &text[part])
            });
        }
        out.push_str(&text[done..]);
        Ok(true)
    })
}

/// Writes a replacement, in which `\1` to `\9` stand for groups and `\&` for the whole match.
fn expand<'a>(mut replacement: &str, out: &mut String, group: impl Fn(usize) -> &'a str) {
    while let Some((before, after)) = replacement.split_once('\\') {
        out.push_str(before);
        let (part, length) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(usize::from(digit - b'0')), 1),
            Some(b'&') => (group(0), 1),
            Some(b'\\') => ("\\", 1),
            _ => ("\\", 0),
        };
        out.push_str(part);
        replacement = &after[length..];
    }
    out.push_str(replacement);
}

static COUNT: Kernel = Kernel::new(
    "regexp_count(text, pattern [, start [, flags]])",
    |given| fixed(given, &[TEXT, TEXT, INTEGER, TEXT], 2, INTEGER),
    |args| {
        let mut patterns = Patterns::new(args, 3);
        args.collect::<Int64Array, _>(|row| {
            let Some((text, pattern)) = patterns.at(row)? else { return Ok(None) };
            Ok(Some(pattern.matches(text, byte_of(text, args.integer(2, row))?).count() as i64))
        })
    },
);

static SUBSTR: Kernel = Kernel::new(
    "regexp_substr(text, pattern [, start [, occurrence [, flags [, group]]]])",
    |given| fixed(given, &[TEXT, TEXT, INTEGER, INTEGER, TEXT, INTEGER], 2, TEXT),
    |args| {
        let mut patterns = Patterns::new(args, 4);
        args.collect::<StringViewArray, _>(|row| {
            let Some((text, pattern)) = patterns.at(row)? else { return Ok(None) };
            Ok(locate(args, row, text, pattern, 5)?.map(|part| &text[part]))
        })
    },
);

static INSTR: Kernel = Kernel::new(
    "regexp_instr(text, pattern [, start [, occurrence [, at_end [, flags [, group]]]]])",
    |given| fixed(given, &[TEXT, TEXT, INTEGER, INTEGER, INTEGER, TEXT, INTEGER], 2, INTEGER),
    |args| {
        let mut patterns = Patterns::new(args, 5);
        args.collect::<Int64Array, _>(|row| {
            let Some((text, pattern)) = patterns.at(row)? else { return Ok(None) };
            let Some(part) = locate(args, row, text, pattern, 6)? else { return Ok(Some(0)) };
            let byte = match args.integer(4, row) {
                None | Some(0) => part.start,
                Some(1) => part.end,
                Some(other) => return exec_err!("at_end must be 0 or 1, and is {other}"),
            };
            Ok(Some(text[..byte].chars().count() as i64 + 1))
        })
    },
);

/// The part of the text that a call's start, occurrence and group pick.
fn locate(
    args: &Args,
    row: usize,
    text: &str,
    pattern: &Pattern,
    group_argument: usize,
) -> Result<Option<Range<usize>>> {
    let from = byte_of(text, args.integer(2, row))?;
    let occurrence = at_least(args.integer(3, row), 1, "occurrence")?.unwrap_or(1);
    let number = at_least(args.integer(group_argument, row), 0, "group")?.unwrap_or(0);
    // A pattern without groups counts as its own first group.
    let number = if number == 1 { pattern.groups().min(1) } else { number };
    let found = pattern.matches(text, from).nth(occurrence - 1);
    Ok(found.and_then(|found| group(pattern, text, found, number)))
}

fn group(
    pattern: &Pattern,
    text: &str,
    found: Range<usize>,
    number: usize,
) -> Option<Range<usize>> {
    match number {
        0 => Some(found),
        _ if number > pattern.groups() => None,
        _ => pattern.group(text, &found, number),
    }
}

fn at_least(value: Option<i64>, least: i64, name: &str) -> Result<Option<usize>> {
    match value {
        Some(value) if value < least => {
            exec_err!("{name} must be at least {least}, and is {value}")
        }
        _ => Ok(value.map(|value| value as usize)),
    }
}

/// The offset of the character `start`, counted from 1. It is beyond the text if `start` is.
fn byte_of(text: &str, start: Option<i64>) -> Result<usize> {
    let start = at_least(start, 1, "start")?.unwrap_or(1);
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    Ok(offsets.nth(start - 1).unwrap_or(usize::MAX))
}

/// The lists of the texts that `write` appends for each row. It gives `false` for NULL.
fn write_lists(
    args: &Args,
    write: impl Fn(&str, &Pattern, &mut StringViewBuilder) -> bool,
) -> Result<ArrayRef> {
    let mut patterns = Patterns::new(args, 2);
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    for row in 0..args.rows {
        let given = patterns.at(row)?;
        let is_valid = given.is_some_and(|(text, pattern)| write(text, pattern, lists.values()));
        lists.append(is_valid);
    }
    Ok(Arc::new(lists.finish()))
}

/// The patterns of a call whose first arguments are a text and a pattern.
struct Patterns<'a> {
    args: &'a Args,
    flags_argument: usize,
    takes_global: bool,
    /// The latest pattern, after its source and flags.
    latest: Option<((&'a str, &'a str), Rc<Pattern>)>,
}

impl<'a> Patterns<'a> {
    fn new(args: &'a Args, flags_argument: usize) -> Self {
        Self { args, flags_argument, takes_global: false, latest: None }
    }

    /// The row's text and pattern, unless any of its arguments is NULL.
    fn at(&mut self, row: usize) -> Result<Option<(&'a str, &Pattern)>> {
        if self.args.has_null(row) {
            return Ok(None);
        }
        let text = |position| self.args.text(position, row).unwrap_or_default();
        let source = text(1);
        let flags = text(self.flags_argument);
        let text = text(0);
        if self.latest.as_ref().is_none_or(|(key, _)| *key != (source, flags)) {
            let own_flags = flags.replace(|flag| flag == 'g' && self.takes_global, "");
            self.latest = Some(((source, flags), Pattern::of(source, &own_flags)?));
        }
        Ok(self.latest.as_ref().map(|(_, pattern)| (text, &**pattern)))
    }
}
