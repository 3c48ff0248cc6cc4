//! Warnings about a column whose type or values may not be what its user expects.
//!
//! Numbers that have become text sort and compare as text, and nothing else would show that.

use super::columns::ColumnType;
use super::profile::{ColumnProfile, LexicalForm, Sign, Tally};
use crate::error::excerpt;

/// Parts of the headings that columns of dates have, in lower case.
const DAY_WORDS: [&str; 10] =
    ["date", "day", "time", "datum", "created", "modified", "opened", "closed", "seen", "birth"];

/// The warning, if any, for a query that reads the column `name`: a line of cause and a line of
/// help.
pub fn column_warning(
    name: &str,
    column_type: ColumnType,
    profile: &ColumnProfile,
) -> Option<String> {
    let find = |test: fn(LexicalForm) -> bool| {
        profile.tallies.iter().find(|tally| test(tally.form)).map(|tally| excerpt(&tally.example))
    };
    let as_text = format!("read(..., as_text => '{}')", name.replace('\'', "''"));
    let is_accounting =
        |form: LexicalForm| form.as_number().is_some_and(|n| n.sign == Sign::Accounting);
    let (cause, help) = if matches!(column_type, ColumnType::Text | ColumnType::Untyped) {
        let (cause, help) = why_text(name, profile)?;
        (format!("it is read as text, since {cause}"), format!("{help}; if it is text, {as_text}"))
    } else if let Some(example) = find(|form| form == LexicalForm::ErrorCell) {
        let cause = format!("a spreadsheet's errors, such as {example}, are read as NULL");
        (cause, format!("to see them, use {as_text}"))
    } else if let Some(example) = find(is_accounting) {
        let cause = format!("values such as {example} are read as negative numbers");
        (cause, format!("to keep them as they are written, use {as_text}"))
    } else if holds_day_numbers(name, profile) {
        let example = find(|form| !form.is_null_marker())?;
        let cause = format!("numbers such as {example} may be a spreadsheet's dates");
        (cause, "if so, save them as dates, or add them to DATE '1899-12-30'".to_owned())
    } else {
        return None;
    };
    Some(format!("column {}: {cause}\nhelp: {help}", name.escape_debug()))
}

fn holds_day_numbers(name: &str, profile: &ColumnProfile) -> bool {
    let name = name.to_lowercase();
    DAY_WORDS.iter().any(|word| name.contains(word))
        && profile.forms().all(|form| form.as_number().is_some_and(|number| number.may_be_day))
}

/// Why a column is text although most of its values are numbers or dates, and what to do about it.
fn why_text(name: &str, profile: &ColumnProfile) -> Option<(String, &'static str)> {
    const TRY_CAST: &str = "TRY_CAST reads the others, and gives NULL for that";
    let tallies = || profile.tallies.iter().filter(|tally| !tally.form.is_null_marker());
    let is_number = |form| {
        matches!(
            form,
            LexicalForm::Number(_)
                | LexicalForm::Numeral(_)
                | LexicalForm::UnreadNumber
                | LexicalForm::Quantity
        )
    };
    let is_time = |form| matches!(form, LexicalForm::Time(_) | LexicalForm::UnreadTime);
    let are_most = |test: fn(LexicalForm) -> bool| {
        let (like, unlike): (Vec<_>, Vec<_>) = tallies().partition(|tally| test(tally.form));
        let count = |tallies: Vec<&Tally>| tallies.iter().map(|tally| tally.count).sum::<u64>();
        count(like) > count(unlike)
    };
    if profile.forms().any(|form| matches!(form, LexicalForm::Code | LexicalForm::Degrees)) {
        return None;
    }
    // Digit strings that all have the same length sort as their numbers would, and are usually
    // identifiers.
    let first = profile.forms().next()?;
    let are_numerals = profile.forms().any(|form| matches!(form, LexicalForm::Numeral(_)));
    if are_numerals
        && (profile.forms().all(|form| form == first) || name.to_lowercase().ends_with("id"))
    {
        return None;
    }
    if are_most(is_number) {
        let word = tallies().find(|tally| !is_number(tally.form));
        let odd = word.or_else(|| tallies().find(|tally| tally.form.as_number().is_none()))?;
        let example = excerpt(&odd.example);
        return Some(match odd.form {
            LexicalForm::Quantity => (
                format!("{example} has a unit"),
                "take that off with regexp_replace, and cast the rest",
            ),
            LexicalForm::Numeral(_) => (
                format!("{example} is a string"),
                "to compare or add such values as numbers, cast them",
            ),
            LexicalForm::UnreadNumber => (
                format!("{example} is not written as the file's numbers are"),
                "the options decimal and thousands say how they are",
            ),
            _ => (format!("{example} is no number"), TRY_CAST),
        });
    }
    if !are_most(is_time) {
        return None;
    }
    let Some(odd) = tallies().find(|tally| tally.form.as_time().is_none()) else {
        let zoned =
            tallies().find(|it| it.form.as_time().is_some_and(|s| s.time_part.has_zone()))?;
        let cause = format!("{} has a zone and other values have none", excerpt(&zoned.example));
        return Some((cause, "a cast to timestamptz takes those to be in the session's zone"));
    };
    let example = excerpt(&odd.example);
    Some(match odd.form {
        LexicalForm::UnreadTime => (
            format!("it is not settled how to read dates such as {example}"),
            "if all are spelled alike, with years of four digits, the option dates => 'iso', \
             'dmy' or 'mdy' reads them, and otherwise to_date does",
        ),
        _ => (format!("{example} is no date"), TRY_CAST),
    })
}
