//! Settling what each column's text means, from the forms that a survey found in the whole file.

use super::Csv;
use super::marks::{self, Doubt};
use super::notation::Notation;
use crate::error::{ParseError, excerpt};
use crate::options::{Dates, ReadOptions};
use crate::text::dates::{Spelling, Written};
use crate::text::seen::{Form, Number, Seen, Sign, Width};
use crate::value::Value;

/// How one column's numbers or dates are read.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub notation: Notation,
    pub doubt: Option<Doubt>,
    /// The option `dates`, or else the order of day and month that the file shows.
    pub dates: Option<Dates>,
}

impl Reading {
    pub const PLAIN: Self = Self { notation: Notation::POINT, doubt: None, dates: None };

    /// The value of `text` in a column of dates or times.
    pub fn time(&self, text: &str) -> Result<Value, ParseError> {
        let Some(written) = Written::parse(text) else { return Ok(self.notation.value(text)) };
        if written.spelling == Spelling::EitherFirst && self.dates.is_none() {
            let cause = format!("{} may have the day or the month first", excerpt(text));
            let help =
                "say which, with read(..., dates => 'dmy') or 'mdy'; 'text' keeps it as it is";
            return Err(ParseError::new(cause).help(help));
        }
        Ok(written.read(self.dates).map_or(Value::Text, Value::Time))
    }
}

impl Csv {
    /// Gives each column its reading, and turns the forms in `columns` into what they are by it.
    pub(super) fn choose_readings(&mut self, columns: &mut [Seen], options: &ReadOptions) {
        for seen in columns.iter_mut().filter(|seen| seen.has_quoted && !seen.has_bare) {
            if self.quotes.mark_text || self.is_sheet {
                seen.make_text();
            }
        }
        let shown = marks::notation(self, columns, options);
        // Where one column shows whether the day or the month comes first, that holds for the others.
        let shown_order = columns.iter().find_map(order);
        for (index, seen) in columns.iter_mut().enumerate() {
            let mut notation = shown.unwrap_or(Notation::POINT);
            notation.is_accounting = is_accounting(seen, self.geometry.axis_of(index).is_some());
            let doubt = Doubt::of(self, seen, notation, shown.is_some(), options);
            let dates = options.dates.or(order(seen)).or(shown_order);
            self.headers[index].reading = Reading { notation, doubt, dates };

            // A column in doubt is one of numbers, so that a query gets as far as being told so.
            let notation = doubt.map_or(notation, |doubt| doubt.other);
            let is_version = self.headers[index].name.to_lowercase().contains("version");
            let is_muddled = is_muddled(seen);
            seen.settle(|form| match form {
                Form::Number(number) => match notation.reads(number) {
                    Some(number) => Form::Number(number),
                    None if number.width != Width::Double && is_code(number) => Form::Code,
                    None => Form::UnreadNumber,
                },
                Form::Time(stamp) => match stamp.spelling {
                    Spelling::YearFirstWithPoints if is_version => Form::Code,
                    Spelling::Iso if dates == Some(Dates::Iso) => form,
                    _ if matches!(dates, Some(Dates::AsWritten | Dates::Iso)) => Form::Code,
                    spelling if spelling.has_order() && is_muddled => Form::UnreadTime,
                    Spelling::EitherFirst => form,
                    spelling if spelling.is_read_by(dates) => form,
                    _ => Form::UnreadTime,
                },
                other => other,
            });
        }
    }
}

/// Whether an integer that its column does not read is like `555 123` or `(1)`, and so is no surprise.
fn is_code(number: Number) -> bool {
    number.thousands == Some(b' ') || number.sign == Sign::Accounting
}

/// Whether the likes of `(2.5)` are negative numbers. Beside a minus sign they mean something else,
/// and so may integers that all have brackets.
fn is_accounting(seen: &Seen, is_coordinate: bool) -> bool {
    let has = |sign: Sign| seen.numbers().any(|number| number.sign == sign);
    let has_fractions = seen.numbers().any(|number| number.width == Width::Double);
    has(Sign::Accounting)
        && !has(Sign::Minus)
        && (has(Sign::Plus) || has_fractions || is_coordinate)
}

fn has_spelling(seen: &Seen, test: impl Fn(Spelling) -> bool) -> bool {
    seen.stamps().any(|stamp| test(stamp.spelling))
}

/// Whether dates such as `01/02/2031` have both orders, or stand among others. A spreadsheet leaves
/// such a mixture when it takes only some of them for dates, and then it may have swapped those.
fn is_muddled(seen: &Seen) -> bool {
    let has = |spelling: Spelling| has_spelling(seen, |it| it == spelling);
    (has(Spelling::DayFirst) && has(Spelling::MonthFirst))
        || has_spelling(seen, |spelling| !spelling.has_order())
}

/// The order of day and month that a column of dates shows.
fn order(seen: &Seen) -> Option<Dates> {
    if is_muddled(seen) || seen.forms().any(|form| form.as_stamp().is_none()) {
        return None;
    }
    seen.stamps().find_map(|stamp| match stamp.spelling {
        Spelling::DayFirst => Some(Dates::DayFirst),
        Spelling::MonthFirst => Some(Dates::MonthFirst),
        _ => None,
    })
}
