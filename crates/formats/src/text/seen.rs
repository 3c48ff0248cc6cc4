//! What a survey has seen in one column, and the type that holds it.
//!
//! A survey only sorts values by their [`Form`]. What a form means can depend on all the others, as
//! with `1,500` or `01/02/2031`, so that is settled afterwards, from every row that was surveyed.

use super::columns::ColumnType;
use super::dates::{Spelling, Written};
use super::shape::Contents;
use crate::value::{Clock, Time, Value};

/// How a value is written, in as much detail as decides its column's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A word such as `NA`.
    Missing,
    /// What a spreadsheet shows for a formula that failed, such as `#DIV/0!`.
    ErrorCell,
    Boolean,
    Number(Number),
    /// NaN or an infinity in a JSON string.
    NotFinite,
    /// A JSON string that spells a number, with this many characters before any point.
    Numeral(u8),
    Time(Stamp),
    /// A JSON array or object.
    Nested,
    /// Text that is no number or date although it looks like one, such as `00831` or `1.2.3`.
    Code,
    /// A coordinate that is no plain number, such as `48°30'N`.
    Degrees,
    /// The letter or the name of a hemisphere, for the axis with this index.
    Hemisphere(u8),
    /// A number with a unit, a currency or a percent sign.
    Quantity,
    /// A number in another notation than that of its file or its column.
    UnreadNumber,
    /// A date that has no one reading in its column.
    UnreadTime,
    Word,
}

/// How a number is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Number {
    pub width: Width,
    pub decimal: Option<u8>,
    pub thousands: Option<u8>,
    pub grouping: Grouping,
    pub sign: Sign,
    /// Whether it is from 30,000 to 59,999, as a spreadsheet's numbers for the days of our time are.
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

/// Whether a number's only mark could stand between thousands too.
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
pub struct Stamp {
    pub spelling: Spelling,
    pub clock: Clock,
    pub has_nanoseconds: bool,
    /// Whether it lies beyond the years that 64 bits of nanoseconds reach.
    pub is_far: bool,
}

impl Form {
    /// The form of a value that has only one reading. NULL has none.
    #[inline]
    pub fn of(value: Value) -> Option<Self> {
        let number = |width| Self::Number(Number { width, ..Number::default() });
        Some(match value {
            Value::Null => return None,
            Value::Missing => Self::Missing,
            Value::Boolean(_) => Self::Boolean,
            Value::Integer(_) if value.as_double().is_some() => number(Width::Integer),
            Value::Integer(_) => number(Width::LongInteger),
            Value::Double(_) => number(Width::Double),
            Value::Time(time) => Self::time(Spelling::Iso, time),
            Value::Nested => Self::Nested,
            Value::Text => Self::Word,
        })
    }

    /// The form of `text`, if it is a date.
    #[inline]
    pub fn of_date(text: &str) -> Option<Self> {
        Written::parse(text).map(|written| Self::time(written.spelling, written.time))
    }

    fn time(spelling: Spelling, time: Time) -> Self {
        // The day and the month may yet change places, which moves a date by less than a year.
        const NEAR_MICROSECONDS: u64 = 290 * 365 * 86_400 * 1_000_000;
        Self::Time(Stamp {
            spelling,
            clock: time.clock,
            has_nanoseconds: time.nanoseconds > 0,
            is_far: time.microseconds.unsigned_abs() > NEAR_MICROSECONDS,
        })
    }

    /// Whether it is NULL in any column but one of text.
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Missing | Self::ErrorCell)
    }

    /// Whether a column of such values is something other than text.
    #[inline]
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Boolean | Self::Number(_) | Self::Time(_))
    }

    pub fn as_number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn as_stamp(self) -> Option<Stamp> {
        if let Self::Time(stamp) = self { Some(stamp) } else { None }
    }
}

/// The values of one form.
#[derive(Debug, Clone)]
pub struct Tally {
    pub form: Form,
    pub count: u64,
    /// The start of the first.
    pub example: String,
}

/// The forms in a column, in the order in which they were met.
#[derive(Debug, Default, Clone)]
pub struct Seen {
    pub tallies: Vec<Tally>,
    /// The length of the values' text.
    pub bytes: u64,
    /// Whether a number, boolean or date stands in quotes that may show it to be text.
    pub has_quoted: bool,
    /// Whether one stands without quotes.
    pub has_bare: bool,
    /// What its arrays and objects contain, if the survey looks inside them.
    pub contents: Option<Box<Contents>>,
}

impl Seen {
    #[inline]
    pub fn add(&mut self, form: Form, text: &str) {
        self.bytes += text.len() as u64;
        self.count(form, 1, text);
    }

    /// Adds `count` values. With none, it only makes the column's type hold the form.
    #[inline]
    pub fn count(&mut self, form: Form, count: u64, example: &str) {
        match self.tallies.iter_mut().find(|tally| tally.form == form) {
            Some(tally) => tally.count += count,
            None => {
                let example = example.chars().take(80).collect();
                self.tallies.push(Tally { form, count, example });
            }
        }
    }

    pub fn merge(&mut self, other: &Seen) {
        other.tallies.iter().for_each(|tally| self.count(tally.form, tally.count, &tally.example));
        self.bytes += other.bytes;
        self.has_quoted |= other.has_quoted;
        self.has_bare |= other.has_bare;
        if let Some(contents) = &other.contents {
            self.contents.get_or_insert_default().merge(contents);
        }
    }

    /// Replaces each form by what it turns out to be.
    pub fn settle(&mut self, settled: impl Fn(Form) -> Form) {
        self.tallies.iter_mut().for_each(|tally| tally.form = settled(tally.form));
    }

    /// The one form that the column has had for many rows. If that makes it text, a survey need not
    /// look closely at its other values.
    #[inline]
    pub fn usual_form(&self) -> Option<Form> {
        match &self.tallies[..] {
            [only] if only.count >= 100 => Some(only.form),
            _ => None,
        }
    }

    /// Makes the column text whatever it holds, and with no warning.
    pub fn make_text(&mut self) {
        self.count(Form::Code, 0, "");
    }

    pub fn is_empty(&self) -> bool {
        self.tallies.is_empty()
    }

    /// The forms of the values that are no gaps.
    pub fn forms(&self) -> impl Iterator<Item = Form> + Clone {
        self.tallies.iter().map(|tally| tally.form).filter(|form| !form.is_gap())
    }

    pub fn numbers(&self) -> impl Iterator<Item = Number> + Clone {
        self.forms().filter_map(Form::as_number)
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> + Clone {
        self.forms().filter_map(Form::as_stamp)
    }

    /// Whether it has nothing but numbers, in whatever notation.
    pub fn is_numeric(&self) -> bool {
        self.forms().all(|form| form.as_number().is_some())
    }

    /// The narrowest type that holds every value seen.
    pub fn column_type(&self, is_partial: bool) -> ColumnType {
        let all = |test: fn(Form) -> bool| self.forms().all(test);
        let has = |width: Width| self.numbers().any(|number| number.width == width);
        if self.forms().next().is_none() {
            if is_partial { ColumnType::Unseen } else { ColumnType::Text }
        } else if all(|form| form == Form::Boolean) {
            ColumnType::Boolean
        } else if self.is_numeric() && !has(Width::Double) {
            ColumnType::Integer
        } else if all(|form| matches!(form, Form::Number(_) | Form::NotFinite))
            && (has(Width::Integer) || has(Width::Double))
            && !has(Width::LongInteger)
        {
            ColumnType::Double
        } else if all(|form| form == Form::Nested) {
            ColumnType::Json
        } else if all(|form| form.as_stamp().is_some()) {
            self.time_type()
        } else {
            ColumnType::Text
        }
    }

    /// Times with a zone beside some without have no one type, since the missing zone is unknown.
    fn time_type(&self) -> ColumnType {
        let any = |test: fn(Stamp) -> bool| self.stamps().any(test);
        let is_instant = any(|stamp| stamp.clock.has_zone());
        let has_nanoseconds = any(|stamp| stamp.has_nanoseconds);
        if !any(|stamp| stamp.clock != Clock::Absent) {
            ColumnType::Date
        } else if (is_instant && any(|stamp| !stamp.clock.has_zone()))
            || (has_nanoseconds && any(|stamp| stamp.is_far))
        {
            ColumnType::Text
        } else {
            ColumnType::Timestamp { is_instant, has_nanoseconds }
        }
    }
}
