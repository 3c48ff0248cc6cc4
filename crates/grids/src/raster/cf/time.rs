//! Times as the CF conventions write them: a number of units since a date, in one of several calendars.

use chrono::{DateTime, Datelike, NaiveDate};

const DAY: i64 = 86_400_000_000;
/// The first day of the Gregorian calendar. The standard calendar is the Julian before it.
const REFORM: [i64; 3] = [1582, 10, 15];
/// The days from 1970 to that day, and to the Julian first of January of the year 1.
const REFORM_DAY: i64 = -141_427;
const JULIAN_EPOCH: i64 = -719_164;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Calendar {
    /// Julian until the reform, and Gregorian since.
    Standard,
    /// Gregorian for all time, as timestamps are.
    Proleptic,
    /// Every year has this many days.
    Even(i64),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct TimeUnits {
    /// In microseconds, as is the start.
    unit: i64,
    /// Since the year 0 in an even calendar, and since 1970 in the others.
    start: i64,
    calendar: Calendar,
    /// Whether its times are given as text, since some may be on days that our calendar lacks.
    pub is_text: bool,
}

fn month_lengths(year: i64) -> [i64; 12] {
    if year == 360 { [30; 12] } else { [31, year - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] }
}

/// The first day of a Julian year, counted from 1970, and the year's length.
fn julian_year(year: i64) -> [i64; 2] {
    [JULIAN_EPOCH + ((year - 1) * 1461).div_euclid(4), 365 + i64::from(year % 4 == 0)]
}

impl TimeUnits {
    /// Reads units such as `hours since 1900-1-1 00:00:0.0`. Months and years have no fixed length.
    pub fn parse(units: &str, calendar: &str) -> Option<Self> {
        let units = units.to_ascii_lowercase();
        let (unit, start) = units.split_once(" since ")?;
        let unit = match unit.trim().trim_end_matches('s') {
            "microsecond" => 1,
            "millisecond" => 1000,
            "second" | "sec" | "" => 1_000_000,
            "minute" | "min" => 60_000_000,
            "hour" | "hr" | "h" => DAY / 24,
            "day" | "d" => DAY,
            _ => return None,
        };
        let start = start.trim().trim_end_matches("utc").trim_end_matches('z').trim();
        let (date, time) = start.split_once([' ', 't']).unwrap_or((start, "0"));
        let (time, zone) = time.split_at(time.find(['+', '-', ' ']).unwrap_or(time.len()));
        let clock = |text: &str| {
            text.split(':')
                .zip([3600e6, 60e6, 1e6])
                .map(|(part, unit)| Some(part.parse::<f64>().ok()? * unit))
                .sum::<Option<f64>>()
        };
        let offset = match zone.trim().trim_start_matches(['+', '-']) {
            "" => 0.0,
            digits if digits.len() == 4 && !digits.contains(':') => {
                clock(&format!("{}:{}", digits.get(..2)?, digits.get(2..)?))?
            }
            other => clock(other)?,
        };
        let time = (clock(time)? - if zone.contains('-') { -offset } else { offset }) as i64;
        let numbers = date
            .split('-')
            .map(|part| part.parse::<u16>().ok().map(i64::from))
            .collect::<Option<Vec<_>>>()?;
        let date: [i64; 3] = numbers.try_into().ok()?;
        let [year, month @ 1..=12, day] = date else { return None };

        let gregorian = || {
            Some(
                (NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?
                    - NaiveDate::default())
                .num_days(),
            )
        };
        let in_year =
            |length| month_lengths(length)[..month as usize - 1].iter().sum::<i64>() + day - 1;
        let even = |length: i64| (Calendar::Even(length), year * length + in_year(length));
        let (calendar, days) = match calendar.to_ascii_lowercase().as_str() {
            "" | "standard" | "gregorian" if date < REFORM => {
                let [first, length] = julian_year(year);
                (Calendar::Standard, first + in_year(length))
            }
            "" | "standard" | "gregorian" => (Calendar::Standard, gregorian()?),
            "proleptic_gregorian" => (Calendar::Proleptic, gregorian()?),
            "noleap" | "365_day" => even(365),
            "all_leap" | "366_day" => even(366),
            "360_day" => even(360),
            _ => return None,
        };
        let is_text = matches!(calendar, Calendar::Even(360 | 366));
        Some(Self { unit, start: (days * DAY).checked_add(time)?, calendar, is_text })
    }

    /// The year, month and day of a time in its own calendar, unless that is ours at the time.
    fn foreign_date(&self, time: i64) -> Option<[i64; 3]> {
        let days = time.div_euclid(DAY);
        let (year, mut day, length) = match self.calendar {
            Calendar::Even(length) => (days.div_euclid(length), days.rem_euclid(length), length),
            Calendar::Standard if days < REFORM_DAY => {
                let year = (4 * (days - JULIAN_EPOCH) + 3).div_euclid(1461) + 1;
                let [first, length] = julian_year(year);
                (year, days - first, length)
            }
            _ => return None,
        };
        let mut month = 0;
        while day >= month_lengths(length)[month] {
            day -= month_lengths(length)[month];
            month += 1;
        }
        Some([year, month as i64 + 1, day + 1])
    }

    /// The time as `2031-02-03T04:05:06`, in its own calendar.
    pub fn text(&self, count: f64) -> Option<String> {
        let time = self.since_epoch(count)?;
        let ours = DateTime::from_timestamp_micros(time)?;
        let date = [ours.year().into(), ours.month().into(), ours.day().into()];
        let [year, month, day] = self.foreign_date(time).unwrap_or(date);
        Some(format!("{year:04}-{month:02}-{day:02}T{}", ours.time()))
    }

    /// The microseconds since 1970 of the same date and time in our calendar.
    pub fn timestamp(&self, count: f64) -> Option<i64> {
        let time = self.since_epoch(count)?;
        let Some([year, month, day]) = self.foreign_date(time) else { return Some(time) };
        let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?;
        ((date - NaiveDate::default()).num_days() * DAY).checked_add(time.rem_euclid(DAY))
    }

    /// Whether the time is on a day that our calendar lacks, such as the Julian 29 February 1500.
    pub fn lacks_day(&self, count: f64) -> bool {
        self.timestamp(count).is_none() && self.text(count).is_some()
    }

    fn since_epoch(&self, count: f64) -> Option<i64> {
        if !count.is_finite() {
            return None;
        }
        let whole = (count.trunc() as i64).checked_mul(self.unit)?;
        // A double's last digits are noise, which would put many times just before their second.
        let grain = if self.unit > 1_000_000 { 1000.0 } else { 1.0 };
        self.start
            .checked_add(whole)?
            .checked_add(((count.fract() * self.unit as f64 / grain).round() * grain) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_decode() {
        for (units, calendar, count, expected) in [
            ("days since 2000-01-01", "", 59.5, "2000-02-29 12:00:00"),
            ("Hours since 1-1-1 00:00:0.0", "standard", 17_067_072.0, "1948-01-01 00:00:00"),
            ("seconds since 1992-10-8 15:15:42.5 -6:00", "", 0.5, "1992-10-08 21:15:43"),
            (
                "minutes since 2000-01-01T00:00:00Z",
                "proleptic_gregorian",
                -1.0,
                "1999-12-31 23:59:00",
            ),
            ("days since 1-1-1", "", 31.0, "0001-02-01 00:00:00"),
            ("hours since 0000-01-01", "", 366.0, "0000-01-16 06:00:00"),
            ("days since 1582-10-15", "", -1.0, "1582-10-04 00:00:00"),
            ("days since 2000-01-01", "noleap", 59.0, "2000-03-01 00:00:00"),
        ] {
            let time = TimeUnits::parse(units, calendar).unwrap().timestamp(count).unwrap();
            assert_eq!(
                DateTime::from_timestamp_micros(time).unwrap().naive_utc().to_string(),
                expected
            );
        }
        assert_eq!(
            TimeUnits::parse("days since 2000-1-1", "360_day").unwrap().text(59.0).unwrap(),
            "2000-02-30T00:00:00"
        );
        assert!(TimeUnits::parse("months since 2000-1-1", "").is_none());
    }
}
