//! Dates, times and timestamps from and to text, as PostgreSQL's `DateStyle` of `ISO, MDY` has them.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};

use super::moment::{DAY_NANOS, Kind, MONTHS, Moment, SECOND, WEEKDAYS, calendar_year};
use super::zone::{Zone, iso_offset, offset_text};

/// Reads a value of `kind`. Only an instant heeds a zone in the text, and is otherwise in `zone`.
pub(super) fn parse(text: &str, kind: Kind, zone: Zone) -> Option<Moment> {
    let mut reader = Reader { rest: text, wants_time: kind == Kind::Time, ..Reader::default() };
    reader.read_iso_start();
    reader.read()?;
    let time = reader.time_of_day()?;
    if kind == Kind::Time {
        let is_valid = reader.time.is_some() && (reader.count == 0 || reader.date().is_some());
        return is_valid.then(|| Moment::default().plus_nanos(time));
    }
    let midnight = Moment::of_date(reader.date()?);
    Some(match kind {
        Kind::Date => midnight,
        Kind::Instant => reader.zone.unwrap_or(zone).instant(midnight.plus_nanos(time)),
        _ => midnight.plus_nanos(time),
    })
}

/// A number of a date, with the count of its digits, which tells a year from a day or a month.
type Number = (u32, usize);

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    wants_time: bool,
    /// The first `count` of these are the date's numbers, in the order of the text.
    numbers: [Number; 3],
    count: usize,
    named_month: Option<u32>,
    /// In nanoseconds since midnight.
    time: Option<i64>,
    is_afternoon: Option<bool>,
    is_bc: bool,
    zone: Option<Zone>,
}

impl<'a> Reader<'a> {
    /// Takes a leading `yyyy-mm-dd hh:mm:ss` in one step, since nearly every column has that form.
    fn read_iso_start(&mut self) -> Option<()> {
        let &[
            y0,
            y1,
            y2,
            y3,
            b'-',
            m0,
            m1,
            b'-',
            d0,
            d1,
            b' ' | b'T',
            h0,
            h1,
            b':',
            i0,
            i1,
            b':',
            s0,
            s1,
            ..,
        ] = self.rest.as_bytes()
        else {
            return None;
        };
        let pair = |tens: u8, ones: u8| match (tens, ones) {
            (b'0'..=b'9', b'0'..=b'9') => Some((tens - b'0') as u32 * 10 + (ones - b'0') as u32),
            _ => None,
        };
        let numbers =
            [(pair(y0, y1)? * 100 + pair(y2, y3)?, 4), (pair(m0, m1)?, 2), (pair(d0, d1)?, 2)];
        let hours = pair(h0, h1)?;
        let minutes = pair(i0, i1)?;
        let seconds = pair(s0, s1)?;
        let mut ahead = Self { rest: &self.rest[19..], numbers, count: 3, ..*self };
        ahead.set_time(hours, minutes, seconds)?;
        *self = ahead;
        Some(())
    }

    fn read(&mut self) -> Option<()> {
        while let Some(next) = self.peek() {
            match next {
                b'0'..=b'9' => self.read_number()?,
                b' ' | b',' | b'\t' | b'\n' | b'\r' => self.rest = &self.rest[1..],
                b'-' | b'/' | b'.' if self.is_within_date() => self.rest = &self.rest[1..],
                b'+' | b'-' => {
                    let offset = self.take(|byte| matches!(byte, b'0'..=b':' | b'+' | b'-'));
                    let offset = iso_offset(offset).filter(|offset| offset.abs() < 16 * 3600)?;
                    set_once(&mut self.zone, Zone::Fixed(offset))?;
                }
                _ => self.read_word()?,
            }
        }
        Some(())
    }

    fn peek(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    /// `belongs` must accept only ASCII.
    fn take(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.bytes().take_while(|it| belongs(*it)).count());
        self.rest = rest;
        taken
    }

    fn number(&mut self) -> Option<Number> {
        let digits = self.take(|byte| byte.is_ascii_digit());
        (1..=9).contains(&digits.len()).then(|| (value_of(digits), digits.len()))
    }

    fn date_parts(&self) -> usize {
        self.count + usize::from(self.named_month.is_some())
    }

    /// Whether the date so far is a year and a day of that year, as in `2031-045`.
    fn is_ordinal(&self) -> bool {
        self.date_parts() == 2 && self.numbers[0].1 > 2 && self.numbers[1].1 == 3
    }

    fn has_date(&self) -> bool {
        self.date_parts() == 3 || self.is_ordinal()
    }

    fn is_within_date(&self) -> bool {
        self.date_parts() > 0 && !self.has_date() && self.time.is_none()
    }

    fn read_number(&mut self) -> Option<()> {
        let (value, digits) = self.number()?;
        if self.skip(b':') {
            let minutes = self.number()?.0;
            if self.peek() == Some(b'.') {
                return self.set_time(0, value, minutes);
            }
            let seconds = if self.skip(b':') { self.number()?.0 } else { 0 };
            return self.set_time(value, minutes, seconds);
        }
        let starts_date = matches!(self.peek(), Some(b'-' | b'/'));
        let is_time = self.has_date() || (self.wants_time && self.count == 0 && !starts_date);
        match digits {
            4 if is_time => self.set_time(value / 100, value % 100, 0),
            6 if is_time => self.set_time(value / 10_000, value / 100 % 100, value % 100),
            6 | 8 if self.date_parts() == 0 && !starts_date => {
                let year = (value / 10_000, digits - 4);
                let month = (value / 100 % 100, 2);
                let day = (value % 100, 2);
                self.numbers = if digits == 8 { [year, month, day] } else { [month, day, year] };
                self.count = 3;
                Some(())
            }
            _ => {
                *self.numbers.get_mut(self.count)? = (value, digits);
                self.count += 1;
                Some(())
            }
        }
    }

    /// Also reads any fraction of a second that follows.
    fn set_time(&mut self, hours: u32, minutes: u32, seconds: u32) -> Option<()> {
        if hours > 24 || minutes > 59 || seconds > 60 {
            return None;
        }
        let mut nanos = i64::from(hours * 3600 + minutes * 60 + seconds) * SECOND;
        if self.skip(b'.') {
            let digits = self.take(|byte| byte.is_ascii_digit());
            let digits = &digits[..digits.len().min(9)];
            nanos += i64::from(value_of(digits)) * 10_i64.pow(9 - digits.len() as u32);
        }
        set_once(&mut self.time, nanos)
    }

    fn read_word(&mut self) -> Option<()> {
        let start = self.rest;
        let word = self.take(|byte| byte.is_ascii_alphabetic());
        let is = |other: &str| word.eq_ignore_ascii_case(other);
        let abbreviates = |name: &&str| {
            word.len() >= 3
                && name.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        if is("t") && self.peek().is_some_and(|next| next.is_ascii_digit()) {
            Some(())
        } else if is("z") {
            set_once(&mut self.zone, Zone::UTC)
        } else if is("am") || is("pm") {
            set_once(&mut self.is_afternoon, is("pm"))
        } else if is("bc") || is("ad") {
            self.is_bc = is("bc");
            Some(())
        } else if let Some(month) = MONTHS.iter().position(abbreviates) {
            set_once(&mut self.named_month, month as u32 + 1)
        } else if is("at") || is("on") || WEEKDAYS.iter().any(abbreviates) {
            Some(())
        } else if is("epoch") && self.count == 0 {
            self.numbers = [(1970, 4), (1, 1), (1, 1)];
            self.count = 3;
            set_once(&mut self.zone, Zone::UTC)
        } else if is("allballs") {
            set_once(&mut self.time, 0)
        } else {
            self.rest = start;
            let name = self.take(|byte| byte.is_ascii_alphanumeric() || b"/_+-:".contains(&byte));
            set_once(&mut self.zone, Zone::parse(name).ok()?)
        }
    }

    fn time_of_day(&self) -> Option<i64> {
        const HOUR: i64 = 3600 * SECOND;
        let time = self.time.unwrap_or(0);
        match self.is_afternoon {
            Some(_) if time >= 13 * HOUR => None,
            Some(is_afternoon) => Some(time % (12 * HOUR) + i64::from(is_afternoon) * 12 * HOUR),
            None => (time <= DAY_NANOS).then_some(time),
        }
    }

    fn date(&self) -> Option<NaiveDate> {
        let is_year_first = self.numbers[0].1 > 2;
        let (year, month, day) = match (&self.numbers[..self.count], self.named_month) {
            (&[year, day], None) if self.is_ordinal() => {
                return NaiveDate::from_yo_opt(self.year(year)?, day.0);
            }
            (&[year, month, day], None) if is_year_first => (year, month.0, day.0),
            (&[month, day, year], None) => (year, month.0, day.0),
            (&[year, day], Some(month)) if is_year_first => (year, month, day.0),
            (&[day, year], Some(month)) => (year, month, day.0),
            _ => return None,
        };
        NaiveDate::from_ymd_opt(self.year(year)?, month, day)
    }

    fn year(&self, (year, digits): Number) -> Option<i32> {
        let year = i32::try_from(year).ok()?;
        if digits <= 2 && !self.is_bc {
            return Some(year + if year < 70 { 2000 } else { 1900 });
        }
        (year > 0).then_some(if self.is_bc { 1 - year } else { year })
    }
}

/// The value of up to nine digits.
fn value_of(digits: &str) -> u32 {
    digits.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    slot.replace(value).is_none().then_some(())
}

/// Appends a value of `kind`, or gives `None` if it is beyond the calendar.
pub(super) fn write(moment: Moment, kind: Kind, zone: Zone, out: &mut String) -> Option<()> {
    if kind == Kind::Time {
        write_clock(moment.seconds, moment.nanos, out);
        return Some(());
    }
    let offset = zone.offset_at(moment.seconds);
    let local = moment.plus_seconds(offset);
    let date = local.date()?;
    let year = calendar_year(date.year());
    let _ = write!(out, "{:04}-{:02}-{:02}", year.abs(), date.month(), date.day());
    if kind != Kind::Date {
        out.push(' ');
        write_clock(local.time_of_day() / SECOND, local.nanos, out);
    }
    if kind == Kind::Instant {
        out.push_str(&offset_text(offset));
    }
    if year < 0 {
        out.push_str(" BC");
    }
    Some(())
}

/// Appends `hh:mm:ss`, and any fraction without its trailing zeros.
pub(super) fn write_clock(seconds: i64, nanos: i64, out: &mut String) {
    let _ = write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if nanos != 0 {
        let _ = write!(out, ".{nanos:09}");
        out.truncate(out.trim_end_matches('0').len());
    }
}
