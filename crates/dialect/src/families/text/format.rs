//! `format`, which also quotes names and values for SQL, and DuckDB's `printf`.

use datafusion::common::{Result, exec_err};

use crate::kernel::{Kernel, TEXT, fixed};

pub(super) static KERNELS: [&Kernel; 2] = [&FORMAT, &PRINTF];

/// The most characters that a field may be padded to.
const MAX_WIDTH: usize = 1 << 20;

/// The words that cannot be the name of a column or a type without quotes.
const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint \
    binary bit boolean both case cast char character check coalesce collate collation column concurrently \
    constraint create cross current_catalog current_date current_role current_schema current_time \
    current_timestamp current_user dec decimal default deferrable desc distinct do else end except exists \
    extract false fetch float for foreign freeze from full grant greatest group grouping having ilike in \
    initially inner inout int integer intersect interval into is isnull join lateral leading least left like \
    limit localtime localtimestamp national natural nchar none normalize not notnull null nullif numeric \
    offset on only or order out outer overlaps overlay placing position precision primary real references \
    returning right row select session_user setof similar smallint some substring symmetric table \
    tablesample then time timestamp to trailing treat trim true union unique user using values varchar \
    variadic verbose when where window with";

/// `format`, whose arguments have been cast to text.
static FORMAT: Kernel = Kernel::new(
    "format(template, value, ...)",
    |given| fixed(given, &vec![TEXT; given.len()], 1, TEXT),
    |args| {
        args.write_texts(|row, out| {
            let Some(template) = args.text(0, row) else { return Ok(false) };
            let values: Vec<_> =
                (1..args.count()).map(|argument| args.text(argument, row)).collect();
            fill(template, &values, out).map(|()| true)
        })
    },
);

/// `printf`, whose arguments have been cast to text.
static PRINTF: Kernel = Kernel::new(
    "printf(template, value, ...)",
    |given| fixed(given, &vec![TEXT; given.len()], 1, TEXT),
    |args| {
        args.write_texts(|row, out| {
            let texts: Option<Vec<_>> =
                (0..args.count()).map(|argument| args.text(argument, row)).collect();
            let Some([template, values @ ..]) = texts.as_deref() else { return Ok(false) };
            fill_as_in_c(template, values, out).map(|()| true)
        })
    },
);

/// Appends `template`, in which a field is `%[-][0][width][.places]type`.
fn fill_as_in_c(mut template: &str, values: &[&str], out: &mut String) -> Result<()> {
    let mut values = values.iter();
    while let Some((before, field)) = template.split_once('%') {
        out.push_str(before);
        let (options, kind);
        (options, kind, template) = split_field(field, '.');
        if (options, kind) == ("", Some('%')) {
            out.push('%');
            continue;
        }
        let Some(value) = values.next() else {
            return exec_err!("printf has too few arguments for its template");
        };
        let (width, places) =
            options.split_once('.').map_or((options, None), |(a, b)| (a, Some(b)));
        let text = match (kind, places.map(count_of).transpose()?, value.parse::<f64>()) {
            (Some('s'), most, _) => value.chars().take(most.unwrap_or(usize::MAX)).collect(),
            (Some('d' | 'i'), None, _) if value.parse::<i128>().is_ok() => (*value).to_owned(),
            (Some('f'), places @ (None | Some(..=1_000)), Ok(number)) => {
                format!("{number:.*}", places.unwrap_or(6))
            }
            _ => {
                return exec_err!(
                    "printf takes any value for %s, an integer for %d, and a number for %f"
                );
            }
        };
        if !width.starts_with('0') || kind == Some('s') {
            pad(&text, width, out)?;
            continue;
        }
        let digits = text.trim_start_matches('-');
        let zeros = "0".repeat(count_of(width)?.saturating_sub(text.len()));
        out.extend([&text[..text.len() - digits.len()], &zeros, digits]);
    }
    out.push_str(template);
    Ok(())
}

/// What follows a `%`: its options, which are digits, `-` and `mark`; its type; and the rest of the template.
fn split_field(field: &str, mark: char) -> (&str, Option<char>, &str) {
    let rest = field.trim_start_matches(|it: char| it.is_ascii_digit() || it == mark || it == '-');
    let mut letters = rest.chars();
    (&field[..field.len() - rest.len()], letters.next(), letters.as_str())
}

fn count_of(digits: &str) -> Result<usize> {
    match digits.parse().ok().or(digits.is_empty().then_some(0)) {
        Some(count @ ..=MAX_WIDTH) => Ok(count),
        _ => exec_err!("the width of a field must be a number up to {MAX_WIDTH}"),
    }
}

/// Appends `text` with spaces before it, or after it if `width` starts with a minus sign.
fn pad(text: &str, width: &str, out: &mut String) -> Result<()> {
    let padding =
        " ".repeat(count_of(width.trim_start_matches('-'))?.saturating_sub(text.chars().count()));
    out.extend(if width.starts_with('-') { [text, &padding] } else { [&padding, text] });
    Ok(())
}

/// Appends `template`, in which a field is `%[position$][-][width]type`.
fn fill(mut template: &str, values: &[Option<&str>], out: &mut String) -> Result<()> {
    let mut next = 0;
    while let Some((before, field)) = template.split_once('%') {
        out.push_str(before);
        let (options, kind);
        (options, kind, template) = split_field(field, '$');
        if (options, kind) == ("", Some('%')) {
            out.push('%');
            continue;
        }
        let (position, width) =
            options.split_once('$').map_or((None, options), |(a, b)| (Some(a), b));
        next = position.map_or(next + 1, |position| position.parse().unwrap_or(0));
        let Some(&value) = values.get(usize::wrapping_sub(next, 1)) else {
            return exec_err!("format has too few arguments for its template");
        };
        let text = match (kind, value) {
            (Some('s'), value) => value.unwrap_or_default().to_owned(),
            (Some('L'), None) => "NULL".to_owned(),
            (Some('L'), Some(value)) => quote_literal(value),
            (Some('I'), Some(name)) => quote_name(name),
            (Some('I'), None) => return exec_err!("format cannot make a name of NULL"),
            _ => {
                return exec_err!(
                    "the fields of format are %s, %I and %L\nhelp: write %% for a per cent sign, and round numbers with round or to_char"
                );
            }
        };
        pad(&text, width, out)?;
    }
    out.push_str(template);
    Ok(())
}

fn quote_literal(value: &str) -> String {
    let prefix = if value.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", value.replace('\'', "''").replace('\\', r"\\"))
}

fn quote_name(name: &str) -> String {
    let is_letter = |it: char| it.is_ascii_lowercase() || it == '_';
    let is_plain = name.starts_with(is_letter)
        && name.chars().all(|it| is_letter(it) || it.is_ascii_digit())
        && !RESERVED.split_whitespace().any(|word| word == name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
