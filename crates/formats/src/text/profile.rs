//! The profile of one column's values, from which its type is inferred.
//!
//! A profile only counts values by their [`LexicalForm`]. The meaning of a form can depend on the
//! column's other values, as with `1,500` or `01/02/2031`, so it is resolved afterwards.

use super::columns::ColumnType;
use super::dates::{DateFormat, ParsedDate};
use super::nested_type::NestedProfile;
use crate::value::{Time, TimePart, Value};

/// How a value is written, in enough detail to decide its column's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LexicalForm {
    /// A word such as `NA`.
    Missing,
    /// What a spreadsheet shows for a formula that failed, such as `#DIV/0!`.
    ErrorCell,
    Boolean,
    Number(NumberForm),
    /// NaN or an infinity in a JSON string.
    NotFinite,
    /// A JSON string that spells a number, with this many characters before any point.
    Numeral(u8),
    Time(TimeForm),
    /// A JSON array or object.
    Nested,
    /// An identifier that only looks like a number or a date, such as `00831` or `1.2.3`.
    Code,
    /// A coordinate that is no plain number, such as `48°30'N`.
    Degrees,
    /// The letter or the name of a hemisphere, for the axis with this index.
    Hemisphere(u8),
    /// A number with a unit, a currency or a percent sign.
    Quantity,
    /// A number in a different notation from that of its file or its column.
    UnreadNumber,
    /// A date that is still ambiguous in its column.
    UnreadTime,
    Word,
}

/// How a number is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NumberForm {
    pub width: Width,
    pub decimal: Option<u8>,
    pub thousands: Option<u8>,
    pub grouping: Grouping,
    pub sign: Sign,
    /// Whether it is from 30,000 to 59,999, as a spreadsheet's serial numbers for recent dates are.
    pub may_be_day: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Width {
    #[default]
    Integer,
    /// An integer that a double would round.
    LongInteger,
    Double,
}

/// Whether a number's only separator could be a thousands separator instead of a decimal mark.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Impossible,
    /// As in `1.234`.
    Possible,
    /// As in `1.500`, whose last zero a fraction would not need.
    Likely,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sign {
    #[default]
    Plus,
    Minus,
    /// As in `(2.5)` or `2.5-`.
    Accounting,
}

/// How a date or time is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeForm {
    pub date_format: DateFormat,
    pub time_part: TimePart,
    pub has_nanoseconds: bool,
    /// Whether it lies outside the range of a 64-bit count of nanoseconds.
    pub is_far: bool,
}

impl LexicalForm {
    /// The form of an unambiguous value. NULL has none.
    #[inline]
    pub fn of(value: Value) -> Option<Self> {
        let number = |width| Self::Number(NumberForm { width, ..NumberForm::default() });
        Some(match value {
            Value::Null => return None,
            Value::Missing => Self::Missing,
            Value::Boolean(_) => Self::Boolean,
            Value::Integer(_) if value.as_double().is_some() => number(Width::Integer),
            Value::Integer(_) => number(Width::LongInteger),
            Value::Double(_) => number(Width::Double),
            Value::Time(time) => Self::time(DateFormat::Iso, time),
            Value::Nested => Self::Nested,
            Value::Text => Self::Word,
        })
    }

    /// The form of `text`, if it is a date.
    #[inline]
    pub fn of_date(text: &str) -> Option<Self> {
        ParsedDate::parse(text).map(|written| Self::time(written.date_format, written.time))
    }

    fn time(date_format: DateFormat, time: Time) -> Self {
        // The day and the month may yet be swapped, which moves a date by less than a year.
        const NEAR_MICROSECONDS: u64 = 290 * 365 * 86_400 * 1_000_000;
        Self::Time(TimeForm {
            date_format,
            time_part: time.time_part,
            has_nanoseconds: time.nanoseconds > 0,
            is_far: time.microseconds.unsigned_abs() > NEAR_MICROSECONDS,
        })
    }

    /// Whether such a value is NULL in any column that is not text.
    pub fn is_null_marker(self) -> bool {
        matches!(self, Self::Missing | Self::ErrorCell)
    }

    /// Whether a column of such values is something other than text.
    #[inline]
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Boolean | Self::Number(_) | Self::Time(_))
    }

    pub fn as_number(self) -> Option<NumberForm> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn as_time(self) -> Option<TimeForm> {
        if let Self::Time(time_form) = self { Some(time_form) } else { None }
    }
}

/// A count of the values of one form.
#[derive(Debug, Clone)]
pub struct Tally {
    pub form: LexicalForm,
    pub count: u64,
    /// The start of the first such value.
    pub example: String,
}

/// The lexical forms in a column, in the order in which they first occur.
#[derive(Debug, Default, Clone)]
pub struct ColumnProfile {
    pub tallies: Vec<Tally>,
    /// The length of the values' text.
    pub bytes: u64,
    /// Whether a number, boolean or date is quoted in a way that may mark it as text.
    pub has_quoted: bool,
    /// Whether a number, boolean or date is unquoted.
    pub has_bare: bool,
    /// What the column's arrays and objects contain, if they are read as lists and structs.
    pub contents: Option<Box<NestedProfile>>,
}

impl ColumnProfile {
    #[inline]
    pub fn add(&mut self, form: LexicalForm, text: &str) {
        self.bytes += text.len() as u64;
        self.count(form, 1, text);
    }

    /// Adds `count` values. A count of zero only makes the inferred type hold the form.
    #[inline]
    pub fn count(&mut self, form: LexicalForm, count: u64, example: &str) {
        match self.tallies.iter_mut().find(|tally| tally.form == form) {
            Some(tally) => tally.count += count,
            None => {
                let example = example.chars().take(80).collect();
                self.tallies.push(Tally { form, count, example });
            }
        }
    }

    pub fn merge(&mut self, other: &ColumnProfile) {
        other.tallies.iter().for_each(|tally| self.count(tally.form, tally.count, &tally.example));
        self.bytes += other.bytes;
        self.has_quoted |= other.has_quoted;
        self.has_bare |= other.has_bare;
        if let Some(contents) = &other.contents {
            self.contents.get_or_insert_default().merge(contents);
        }
    }

    /// Replaces each form by its resolved meaning.
    pub fn resolve(&mut self, resolved: impl Fn(LexicalForm) -> LexicalForm) {
        self.tallies.iter_mut().for_each(|tally| tally.form = resolved(tally.form));
    }

    /// The column's only form, once it has had many rows of it. If that form makes the column text,
    /// later values need no close look.
    #[inline]
    pub fn usual_form(&self) -> Option<LexicalForm> {
        match &self.tallies[..] {
            [only] if only.count >= 100 => Some(only.form),
            _ => None,
        }
    }

    /// Makes the column text whatever it holds, and with no warning.
    pub fn make_text(&mut self) {
        self.count(LexicalForm::Code, 0, "");
    }

    pub fn is_empty(&self) -> bool {
        self.tallies.is_empty()
    }

    /// The forms of the values that are not NULL markers.
    pub fn forms(&self) -> impl Iterator<Item = LexicalForm> + Clone {
        self.tallies.iter().map(|tally| tally.form).filter(|form| !form.is_null_marker())
    }

    pub fn numbers(&self) -> impl Iterator<Item = NumberForm> + Clone {
        self.forms().filter_map(LexicalForm::as_number)
    }

    pub fn time_forms(&self) -> impl Iterator<Item = TimeForm> + Clone {
        self.forms().filter_map(LexicalForm::as_time)
    }

    /// Whether the column holds only numbers, in whatever notation.
    pub fn is_numeric(&self) -> bool {
        self.forms().all(|form| form.as_number().is_some())
    }

    /// The narrowest type that holds every value seen.
    pub fn column_type(&self, is_partial: bool) -> ColumnType {
        let all = |test: fn(LexicalForm) -> bool| self.forms().all(test);
        let has = |width: Width| self.numbers().any(|number| number.width == width);
        if self.forms().next().is_none() {
            if is_partial { ColumnType::Untyped } else { ColumnType::Text }
        } else if all(|form| form == LexicalForm::Boolean) {
            ColumnType::Boolean
        } else if self.is_numeric() && !has(Width::Double) {
            ColumnType::Integer
        } else if all(|form| matches!(form, LexicalForm::Number(_) | LexicalForm::NotFinite))
            && (has(Width::Integer) || has(Width::Double))
            && !has(Width::LongInteger)
        {
            ColumnType::Double
        } else if all(|form| form == LexicalForm::Nested) {
            ColumnType::Json
        } else if all(|form| form.as_time().is_some()) {
            self.time_type()
        } else {
            ColumnType::Text
        }
    }

    /// The type of a column of dates or times. A mixture with and without zones is text, since the
    /// missing zone is unknown.
    fn time_type(&self) -> ColumnType {
        let any = |test: fn(TimeForm) -> bool| self.time_forms().any(test);
        let is_instant = any(|time_form| time_form.time_part.has_zone());
        let has_nanoseconds = any(|time_form| time_form.has_nanoseconds);
        if !any(|time_form| time_form.time_part != TimePart::Absent) {
            ColumnType::Date
        } else if (is_instant && any(|time_form| !time_form.time_part.has_zone()))
            || (has_nanoseconds && any(|time_form| time_form.is_far))
        {
            ColumnType::Text
        } else {
            ColumnType::Timestamp { is_instant, has_nanoseconds }
        }
    }
}
