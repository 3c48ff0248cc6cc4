//! Intervals from text, in PostgreSQL's, SQL's and ISO 8601's spellings, and to text in the first.

use std::fmt::Write;

use datafusion::common::{Result, exec_datafusion_err};

use super::field::Field;
use super::interval::{Interval, MONTH_DAYS, WideInterval};
use super::moment::{DAY_NANOS, SECOND};
use super::text::write_clock;

/// Reads an interval. A last number that has no unit is in `bare_unit`.
pub(super) fn parse(text: &str, bare_unit: Field) -> Result<Interval> {
    let trimmed = text.trim();
    let parsed = match (trimmed.strip_prefix('P'), trimmed.strip_prefix("-P")) {
        (Some(rest), _) => iso(rest),
        (_, Some(rest)) => iso(rest).map(WideInterval::negated),
        _ => verbose(trimmed.trim_start_matches('@'), bare_unit),
    };
    parsed.and_then(WideInterval::narrow).ok_or_else(|| {
        exec_datafusion_err!(
            "{text:?} is not a valid interval\nhelp: write it as '90 minutes' or '1 day 02:30:00'"
        )
    })
}

/// Takes the characters that satisfy `belongs` from the start of `text`, after any spaces.
fn take<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let rest = text.trim_start_matches([' ', '\t', ',']);
    let (taken, rest) = rest.split_at(rest.find(|letter| !belongs(letter)).unwrap_or(rest.len()));
    *text = rest;
    taken
}

fn verbose(mut text: &str, bare_unit: Field) -> Option<WideInterval> {
    let mut total = None::<WideInterval>;
    while !text.is_empty() {
        let is_negative = match take(&mut text, |letter| matches!(letter, '+' | '-')) {
            "" | "+" => false,
            "-" => true,
            _ => return None,
        };
        let number = take(&mut text, |letter| matches!(letter, '0'..='9' | '.' | ':' | '-'));
        let word = take(&mut text, |letter| letter.is_ascii_alphabetic());
        let is_ago = word.eq_ignore_ascii_case("ago") && text.is_empty();
        let part = if number.is_empty() && is_ago {
            total.map(|_| WideInterval::default())?
        } else if !word.is_empty() && !is_ago {
            quantity(number, Field::named(word)?)?
        } else if number.contains(':') {
            clock(number)?
        } else if let Some((years, months)) = number.split_once('-') {
            months.parse::<u8>().ok().filter(|months| *months < 12)?;
            quantity(years, Field::Year)?.plus(quantity(months, Field::Month)?)
        } else if text.is_empty() {
            quantity(number, bare_unit)?
        } else if text.contains(':') || bare_unit == Field::Hour {
            quantity(number, Field::Day)?
        } else {
            return None;
        };
        let sum = total.unwrap_or_default().plus(if is_negative { part.negated() } else { part });
        total = Some(if is_ago { sum.negated() } else { sum });
    }
    total
}

/// Reads `h:m`, `h:m:s` or, if it has a fraction, `m:s.f`.
fn clock(text: &str) -> Option<WideInterval> {
    let parts: Vec<_> = text.split(':').collect();
    let (hours, minutes, seconds) = match parts[..] {
        [minutes, seconds] if seconds.contains('.') => ("0", minutes, seconds),
        [hours, minutes] => (hours, minutes, "0"),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    if minutes.parse::<u8>().ok()? >= 60 || seconds.parse::<f64>().ok()? >= 61.0 {
        return None;
    }
    let whole_minutes = quantity(hours, Field::Hour)?.plus(quantity(minutes, Field::Minute)?);
    Some(whole_minutes.plus(quantity(seconds, Field::Second)?))
}

/// Reads what follows the `P` of `P1Y2M3DT4H5M6S`.
fn iso(text: &str) -> Option<WideInterval> {
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let mut total = None::<WideInterval>;
    for (parts, m) in [(date, Field::Month), (time, Field::Minute)] {
        for part in parts.split_inclusive(|letter: char| letter.is_ascii_uppercase()) {
            let (number, letter) = part.split_at_checked(part.len() - 1)?;
            let unit = if letter == "M" { m } else { Field::named(letter)? };
            let amount = match number.strip_prefix('-') {
                Some(number) => quantity(number, unit)?.negated(),
                None => quantity(number, unit)?,
            };
            total = Some(total.unwrap_or_default().plus(amount));
        }
    }
    total
}

/// An unsigned number of units, whose fraction is passed down to the smaller parts.
fn quantity(number: &str, unit: Field) -> Option<WideInterval> {
    if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let fraction = if fraction.len() > 1 { fraction.parse::<f64>().ok()? } else { 0.0 };
    let whole = if whole.is_empty() && number.len() > 1 { 0 } else { whole.parse::<u64>().ok()? };
    let whole = i128::from(whole);
    let in_micros = |nanos: f64| (nanos / 1e3).round_ties_even() as i128 * 1000;
    let of_days = |days: f64| WideInterval {
        months: 0,
        days: days as i128,
        nanos: in_micros(days.fract() * DAY_NANOS as f64),
    };
    let zero = WideInterval::default();
    Some(match unit {
        Field::Day => WideInterval { days: whole, ..zero }.plus(of_days(fraction)),
        Field::Week => WideInterval { days: whole * 7, ..zero }.plus(of_days(fraction * 7.0)),
        Field::Month => WideInterval { months: whole, ..of_days(fraction * MONTH_DAYS as f64) },
        _ if unit < Field::Day => {
            let nanos = unit.nanos()?;
            WideInterval {
                nanos: whole * i128::from(nanos) + in_micros(fraction * nanos as f64),
                ..zero
            }
        }
        _ => {
            let months = unit.months()?;
            let spare = (fraction * f64::from(months)).round_ties_even() as i128;
            WideInterval { months: whole * i128::from(months) + spare, ..zero }
        }
    })
}

/// Appends an interval as PostgreSQL prints it: `1 year 2 mons -3 days +04:05:06.5`.
pub(super) fn write(interval: Interval, out: &mut String) {
    let Interval { months, days, nanoseconds } = interval;
    // What goes before a part that is not negative.
    let mut lead = "";
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            let before = if count < 0 { lead.trim_end_matches('+') } else { lead };
            let _ = write!(out, "{before}{count} {unit}{}", if count == 1 { "" } else { "s" });
            lead = if count < 0 { " +" } else { " " };
        }
    }
    if nanoseconds < 0 {
        out.extend([lead.trim_end_matches('+'), "-"]);
    } else if nanoseconds > 0 || lead.is_empty() {
        out.push_str(lead);
    } else {
        return;
    }
    write_clock((nanoseconds / SECOND).abs(), (nanoseconds % SECOND).abs(), out);
}
