//! Dates in other spellings than ISO 8601's.
//!
//! Dates are text, and only in ISO's spelling does text compare, sort and cast as dates do. So a column
//! of dates in any other is read as if it had that one.

use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate, NaiveTime};

use crate::options::Dates;
use crate::text::fault::{Fault, excerpt};

/// Each spelling with the day first, and with the month first if that is in use too.
const DAYS: [(&str, Option<&str>); 9] = [
    ("%d/%m/%Y", Some("%m/%d/%Y")),
    ("%d-%m-%Y", Some("%m-%d-%Y")),
    ("%d.%m.%Y", None),
    ("%Y/%m/%d", None),
    ("%Y.%m.%d", None),
    ("%d %B %Y", None),
    ("%d-%B-%Y", None),
    ("%B %d, %Y", None),
    ("%B %d %Y", None),
];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

/// One spelling of a day, which a time may follow.
#[derive(Debug, Clone)]
struct Pattern(Vec<Item<'static>>);

impl Pattern {
    fn new(format: &'static str) -> Self {
        Self(StrftimeItems::new(format).collect())
    }

    fn read(&self, text: &str) -> Option<(NaiveDate, Option<NaiveTime>)> {
        let mut parsed = Parsed::new();
        let rest = chrono::format::parse_and_remainder(&mut parsed, text, self.0.iter()).ok()?;
        // A shorter year leaves the century open, and makes a date of a code such as 1.2.3.
        let day = parsed.to_naive_date().ok().filter(|day| (1000..=9999).contains(&day.year()))?;
        if rest.is_empty() {
            return Some((day, None));
        }
        let rest = rest.strip_prefix(' ')?;
        let time = TIMES.iter().find_map(|format| NaiveTime::parse_from_str(rest, format).ok())?;
        Some((day, Some(time)))
    }
}

/// How one column spells its dates: in one pattern, or in two that its first rows both fit.
#[derive(Debug, Clone)]
pub struct Spelling(Vec<(Option<Dates>, Pattern)>);

impl Spelling {
    /// The spelling of each column, given its first values. Where one column shows whether the day or
    /// the month comes first, that holds for all.
    pub fn of_columns(columns: &[Vec<&str>], given: Option<Dates>) -> Vec<Option<Self>> {
        let of = |values: &Vec<&str>| Self::of(values).filter(|_| given != Some(Dates::AsWritten));
        let mut spellings: Vec<_> = columns.iter().map(of).collect();
        let shown = spellings.iter().flatten().find_map(|spelling| match spelling.0[..] {
            [(order, _)] => order,
            _ => None,
        });
        if let Some(order) = given.or(shown) {
            for spelling in spellings.iter_mut().flatten().filter(|it| it.0.len() > 1) {
                spelling.0.retain(|(own, _)| *own == Some(order));
            }
        }
        spellings
    }

    fn of(values: &[&str]) -> Option<Self> {
        values.first()?;
        DAYS.into_iter().find_map(|(first, second)| {
            let first = (second.map(|_| Dates::DayFirst), first);
            let second = second.map(|format| (Some(Dates::MonthFirst), format));
            let fitting: Vec<_> = std::iter::once(first)
                .chain(second)
                .map(|(order, format)| (order, Pattern::new(format)))
                .filter(|(_, pattern)| values.iter().all(|text| pattern.read(text).is_some()))
                .collect();
            (!fitting.is_empty()).then_some(Self(fitting))
        })
    }

    /// `text` in ISO's spelling, which is built in `scratch`. What is no such date stays as it is.
    pub fn respell<'a>(&self, text: &'a str, scratch: &'a mut String) -> Result<&'a str, Fault> {
        let mut readings = self.0.iter().filter_map(|(_, pattern)| pattern.read(text));
        let Some((day, time)) = readings.next() else { return Ok(text) };
        if readings.any(|(other, _)| other != day) {
            let cause = format!("{} may have the day or the month first", excerpt(text));
            let help =
                "say which, with read(..., dates => 'dmy') or 'mdy'; 'text' keeps it as it is";
            return Err(Fault::new(cause).help(help));
        }
        scratch.clear();
        let _ = match time {
            Some(time) => write!(scratch, "{day} {time}"),
            None => write!(scratch, "{day}"),
        };
        Ok(scratch)
    }
}
