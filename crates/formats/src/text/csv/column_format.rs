//! Resolving each column's number and date format, from the lexical forms found in the whole file.

use super::Csv;
use super::notation::Notation;
use super::separators::{self, Ambiguity};
use crate::error::{ParseError, excerpt};
use crate::options::{Dates, ReadOptions};
use crate::text::dates::{DateFormat, ParsedDate};
use crate::text::profile::{ColumnProfile, LexicalForm, NumberForm, Sign, Width};
use crate::value::Value;

/// How one column's numbers or dates are read.
#[derive(Debug, Clone, Copy)]
pub struct ColumnFormat {
    pub notation: Notation,
    pub ambiguity: Option<Ambiguity>,
    /// The option `dates`, or else the order of day and month that the file shows.
    pub dates: Option<Dates>,
}

impl ColumnFormat {
    pub const PLAIN: Self = Self { notation: Notation::POINT, ambiguity: None, dates: None };

    /// The value of `text` in a column of dates or times.
    pub fn time(&self, text: &str) -> Result<Value, ParseError> {
        let Some(written) = ParsedDate::parse(text) else { return Ok(self.notation.value(text)) };
        if written.date_format == DateFormat::EitherFirst && self.dates.is_none() {
            let cause = format!("{} may have the day or the month first", excerpt(text));
            let help =
                "say which, with read(..., dates => 'dmy') or 'mdy'; 'text' keeps it as it is";
            return Err(ParseError::new(cause).help(help));
        }
        Ok(written.read(self.dates).map_or(Value::Text, Value::Time))
    }
}

impl Csv {
    /// Chooses each column's format, and updates the lexical forms in `columns` to match.
    pub(super) fn resolve_formats(&mut self, columns: &mut [ColumnProfile], options: &ReadOptions) {
        for profile in columns.iter_mut().filter(|profile| profile.has_quoted && !profile.has_bare)
        {
            if self.quotes.mark_text || self.is_sheet {
                profile.make_text();
            }
        }
        let shown = separators::notation(self, columns, options);
        // Where one column shows whether the day or the month comes first, that holds for the
        // others.
        let shown_order = columns.iter().find_map(order);
        for (index, profile) in columns.iter_mut().enumerate() {
            let mut notation = shown.unwrap_or(Notation::POINT);
            notation.is_accounting = is_accounting(profile, self.geometry.axis_of(index).is_some());
            let ambiguity = Ambiguity::of(self, profile, notation, shown.is_some(), options);
            let dates = options.dates.or(order(profile)).or(shown_order);
            self.headers[index].column_format = ColumnFormat { notation, ambiguity, dates };

            // An ambiguous column is typed as numeric, so that a query which reads it gets the
            // error about the ambiguity.
            let notation = ambiguity.map_or(notation, |ambiguity| ambiguity.other);
            let is_version = self.headers[index].name.to_lowercase().contains("version");
            let has_mixed_formats = has_mixed_formats(profile);
            profile.resolve(|form| match form {
                LexicalForm::Number(number) => match notation.reads(number) {
                    Some(number) => LexicalForm::Number(number),
                    None if number.width != Width::Double && is_code(number) => LexicalForm::Code,
                    None => LexicalForm::UnreadNumber,
                },
                LexicalForm::Time(time_form) => match time_form.date_format {
                    DateFormat::YearFirstWithPoints if is_version => LexicalForm::Code,
                    DateFormat::Iso if dates == Some(Dates::Iso) => form,
                    _ if matches!(dates, Some(Dates::AsWritten | Dates::Iso)) => LexicalForm::Code,
                    date_format if date_format.has_order() && has_mixed_formats => {
                        LexicalForm::UnreadTime
                    }
                    DateFormat::EitherFirst => form,
                    date_format if date_format.is_read_by(dates) => form,
                    _ => LexicalForm::UnreadTime,
                },
                other => other,
            });
        }
    }
}

/// Whether an integer that its column's notation cannot read looks like an identifier, as `555 123`
/// and `(1)` do. Those need no warning.
fn is_code(number: NumberForm) -> bool {
    number.thousands == Some(b' ') || number.sign == Sign::Accounting
}

/// Whether values like `(2.5)` are negative numbers. They are not if the column has minus signs
/// too, or if it is only integers that all have brackets.
fn is_accounting(profile: &ColumnProfile, is_coordinate: bool) -> bool {
    let has = |sign: Sign| profile.numbers().any(|number| number.sign == sign);
    let has_fractions = profile.numbers().any(|number| number.width == Width::Double);
    has(Sign::Accounting)
        && !has(Sign::Minus)
        && (has(Sign::Plus) || has_fractions || is_coordinate)
}

fn has_date_format(profile: &ColumnProfile, test: impl Fn(DateFormat) -> bool) -> bool {
    profile.time_forms().any(|time_form| test(time_form.date_format))
}

/// Whether dates like `01/02/2031` occur in both orders, or among other formats. A spreadsheet
/// leaves such a mixture when it recognizes only some of them as dates, and it may have swapped day
/// and month in those.
fn has_mixed_formats(profile: &ColumnProfile) -> bool {
    let has = |date_format: DateFormat| has_date_format(profile, |it| it == date_format);
    (has(DateFormat::DayFirst) && has(DateFormat::MonthFirst))
        || has_date_format(profile, |date_format| !date_format.has_order())
}

/// The order of day and month that a column of dates shows.
fn order(profile: &ColumnProfile) -> Option<Dates> {
    if has_mixed_formats(profile) || profile.forms().any(|form| form.as_time().is_none()) {
        return None;
    }
    profile.time_forms().find_map(|time_form| match time_form.date_format {
        DateFormat::DayFirst => Some(Dates::DayFirst),
        DateFormat::MonthFirst => Some(Dates::MonthFirst),
        _ => None,
    })
}
