//! Dates and times, in ISO 8601's spelling and in those of spreadsheets and people.

use std::ops::RangeInclusive;

use chrono::NaiveDate;

use crate::options::Dates;
use crate::value::{Time, TimePart};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// How the year, month and day of a date are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateFormat {
    /// `2031-02-14`.
    Iso,
    /// `2031/02/14`.
    YearFirst,
    /// `2031.02.14`, which may also be the version of a program.
    YearFirstWithPoints,
    /// `14 Feb 2031` or `February 14, 2031`. Also `01.02.2031`, which is day first unless the
    /// option `dates` says otherwise.
    YearLast,
    /// `14.02.2031`.
    DayFirstWithPoints,
    /// `02.14.2031`, which is a date only where the month is known to come first.
    MonthFirstWithPoints,
    /// `14/02/2031`.
    DayFirst,
    /// `02/14/2031`.
    MonthFirst,
    /// `01/02/2031`.
    EitherFirst,
    /// `02/02/2031`, for which the order does not matter.
    Symmetric,
    /// `14/02/31` or `14-Feb-31`, which leave the century open and so are never read.
    ShortYear,
}

impl DateFormat {
    /// Whether two numbers come before the year, in an order that differs from country to country.
    pub fn has_order(self) -> bool {
        matches!(self, Self::DayFirst | Self::MonthFirst | Self::EitherFirst | Self::Symmetric)
    }

    /// Whether dates in this format are unambiguous under this value of the option `dates`.
    pub fn is_read_by(self, dates: Option<Dates>) -> bool {
        match (self, dates) {
            (Self::ShortYear, _) | (_, Some(Dates::AsWritten)) => false,
            (date_format, Some(Dates::Iso)) => date_format == Self::Iso,
            (Self::DayFirst | Self::DayFirstWithPoints, Some(Dates::MonthFirst)) => false,
            (Self::MonthFirstWithPoints, order) => order == Some(Dates::MonthFirst),
            (Self::MonthFirst, Some(Dates::DayFirst)) => false,
            (Self::EitherFirst, None) => false,
            _ => true,
        }
    }
}

/// A date, with any time of day and zone, before it is known whether its day or month comes first.
#[derive(Debug, Clone, Copy)]
pub struct ParsedDate {
    pub date_format: DateFormat,
    /// The value, with the day taken to be first if the order is ambiguous.
    pub time: Time,
    /// The days to add to `time` if the month turns out to be first.
    shift: i32,
}

impl ParsedDate {
    /// Reads all of `text`, or gives `None`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut cursor = Cursor(text.trim_ascii().as_bytes());
        let (date_format, day, shift) = cursor.day()?;
        let mut time = Time::of_day(day);
        if !cursor.0.is_empty() {
            let nanoseconds = cursor.time_of_day()?;
            let (time_part, offset_seconds) = cursor.zone()?;
            time.microseconds += nanoseconds / 1000 - offset_seconds * 1_000_000;
            time.nanoseconds = (nanoseconds % 1000) as u16;
            time.time_part = time_part;
        }
        cursor.0.is_empty().then_some(Self { date_format, time, shift })
    }

    /// The value under this setting of the option `dates`, unless it is still ambiguous.
    pub fn read(self, dates: Option<Dates>) -> Option<Time> {
        let mut time = self.time;
        if dates == Some(Dates::MonthFirst) {
            time.microseconds += Time::of_day(self.shift).microseconds;
        }
        self.date_format.is_read_by(dates).then_some(time)
    }
}

/// The days from 1970 to a date, if there is such a date.
fn epoch_day(year: u32, month: u32, day: u32) -> Option<i32> {
    if year == 0 {
        return None;
    }
    Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days())
}

/// The number, from 1, of the name that `word` spells out or abbreviates.
fn number_of(word: &[u8], names: &[&str]) -> Option<u32> {
    let is_named = |name: &&str| {
        let is_abbreviation = word.len() == 3 || word.eq_ignore_ascii_case(b"sept");
        let length = if is_abbreviation { word.len().min(name.len()) } else { name.len() };
        word.eq_ignore_ascii_case(&name.as_bytes()[..length])
    };
    names.iter().position(is_named).map(|index| index as u32 + 1)
}

/// The text that is yet to be read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Consumes the next byte if it is one of `bytes`.
    #[inline]
    fn take(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    /// Consumes as many digits as the range `digits` allows, and gives their value and their count.
    #[inline]
    fn number(&mut self, digits: RangeInclusive<usize>) -> Option<(u32, usize)> {
        let found = self.0.iter().take(*digits.end()).take_while(|byte| byte.is_ascii_digit());
        let (value, count) = found.fold((0, 0), |(value, count), digit| {
            (value * 10 + u32::from(digit - b'0'), count + 1)
        });
        self.0 = &self.0[count..];
        (count >= *digits.start()).then_some((value, count))
    }

    fn word(&mut self) -> &'a [u8] {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = self.0.split_at(length);
        self.0 = rest;
        word
    }

    /// Consumes a date, and gives its format, its days since 1970 and its [`ParsedDate::shift`].
    #[inline]
    fn day(&mut self) -> Option<(DateFormat, i32, i32)> {
        if self.0.first()?.is_ascii_alphabetic() {
            return self.day_after_name();
        }
        let (first, first_digits) = self.number(1..=4)?;
        let separator = self.take(b"-/. ")?;
        if self.0.first()?.is_ascii_alphabetic() && first_digits <= 2 {
            let month = number_of(self.word(), &MONTHS)?;
            self.take(&[separator])?;
            return self.year_of(month, first);
        }
        let (second, second_digits) = self.number(1..=2)?;
        self.take(&[separator])?;
        let (third, third_digits) = self.number(1..=4)?;
        let year_first = |date_format| Some((date_format, epoch_day(first, second, third)?, 0));
        match (first_digits, second_digits, third_digits, separator) {
            (4, _, 1 | 2, b'-') => year_first(DateFormat::Iso),
            (4, _, 1 | 2, b'/') if first >= 1000 => year_first(DateFormat::YearFirst),
            // Without its zeros it is a version, such as 2024.1.2.
            (4, 2, 2, b'.') if first >= 1000 => year_first(DateFormat::YearFirstWithPoints),
            (1 | 2, _, 4, b'.') if third >= 1000 => {
                match (epoch_day(third, second, first), epoch_day(third, first, second)) {
                    (Some(day), Some(other)) => Some((DateFormat::YearLast, day, other - day)),
                    (Some(day), None) => Some((DateFormat::DayFirstWithPoints, day, 0)),
                    (None, day) => Some((DateFormat::MonthFirstWithPoints, day?, 0)),
                }
            }
            (1 | 2, _, 4, b'/' | b'-') if third >= 1000 => {
                match (epoch_day(third, second, first), epoch_day(third, first, second)) {
                    (Some(day), _) if first == second => Some((DateFormat::Symmetric, day, 0)),
                    (Some(day), Some(other)) => Some((DateFormat::EitherFirst, day, other - day)),
                    (Some(day), None) => Some((DateFormat::DayFirst, day, 0)),
                    (None, day) => Some((DateFormat::MonthFirst, day?, 0)),
                }
            }
            (1 | 2, _, 2, b'/') => {
                epoch_day(2000, second, first).or(epoch_day(2000, first, second))?;
                Some((DateFormat::ShortYear, 0, 0))
            }
            _ => None,
        }
    }

    /// Consumes a date that starts with the name of its month or of its day of the week.
    fn day_after_name(&mut self) -> Option<(DateFormat, i32, i32)> {
        let mut word = self.word();
        self.take(b".,");
        self.take(b" ")?;
        if number_of(word, &WEEKDAYS).is_some() {
            if self.0.first()?.is_ascii_digit() {
                return self.day();
            }
            word = self.word();
            self.take(b" ")?;
        }
        let month = number_of(word, &MONTHS)?;
        let (day, _) = self.number(1..=2)?;
        self.take(b",");
        self.take(b" ")?;
        self.year_of(month, day)
    }

    /// Consumes the year of a date whose month has a name.
    fn year_of(&mut self, month: u32, day: u32) -> Option<(DateFormat, i32, i32)> {
        match self.number(2..=4)? {
            (_, 2) => epoch_day(2000, month, day).map(|_| (DateFormat::ShortYear, 0, 0)),
            (year @ 1000.., _) => Some((DateFormat::YearLast, epoch_day(year, month, day)?, 0)),
            _ => None,
        }
    }

    /// Consumes the time that follows a date, and gives its nanoseconds since midnight.
    /// As in PostgreSQL, 24:00 and a leap second run on into the next day or minute.
    #[inline]
    fn time_of_day(&mut self) -> Option<i64> {
        self.take(b",");
        self.take(b"Tt ")?;
        while self.take(b" ").is_some() {}
        let (mut hour, _) = self.number(1..=2)?;
        self.take(b":")?;
        let (minute, _) = self.number(2..=2)?;
        let mut second = 0;
        let mut fraction = 0;
        if self.take(b":").is_some() {
            (second, _) = self.number(2..=2)?;
            if self.take(b".,").is_some() {
                let (digits, count) = self.number(1..=9)?;
                fraction = digits * 10_u32.pow(9 - count as u32);
            }
        }
        // Recent versions of ICU put a narrow no-break space before AM and PM.
        self.0 = self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0);
        self.take(b" ");
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0 {
            if !(1..=12).contains(&hour) {
                return None;
            }
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest.trim_ascii_start();
        }
        let is_end_of_day = (hour, minute, second, fraction) == (24, 0, 0, 0);
        let seconds = i64::from(hour * 3600 + minute * 60 + second);
        (is_end_of_day || (hour < 24 && minute < 60 && second <= 60))
            .then_some(seconds * 1_000_000_000 + i64::from(fraction))
    }

    /// Consumes any zone, and gives its seconds east of Greenwich. Names other than UTC's are not
    /// read, since one such as IST stands for several zones.
    #[inline]
    fn zone(&mut self) -> Option<(TimePart, i64)> {
        let time_part = match self.word() {
            [] => TimePart::Local,
            b"Z" | b"z" | b"UTC" | b"GMT" => TimePart::Utc,
            _ => return None,
        };
        let Some(sign) = self.take(b"+-") else { return Some((time_part, 0)) };
        let (hours, _) = self.number(1..=2).filter(|(hours, _)| *hours < 16)?;
        let mut seconds = hours * 3600;
        for unit in [60, 1] {
            if self.take(b":").is_some() || !self.0.is_empty() {
                seconds += self.number(2..=2).filter(|(count, _)| *count < 60)?.0 * unit;
            }
        }
        let time_part = if seconds == 0 { TimePart::Utc } else { TimePart::Offset };
        Some((time_part, if sign == b'-' { -i64::from(seconds) } else { i64::from(seconds) }))
    }
}
