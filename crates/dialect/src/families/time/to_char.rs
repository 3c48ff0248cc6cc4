//! `to_char` of times and intervals. The arguments are the value, the template and the session's zone.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};

use super::casts::to_texts;
use super::interval::Interval;
use super::kernel::{Call, Kernel, out_of_range};
use super::moment::{JULIAN_EPOCH, Kind, MONTHS, Moment, SECOND, WEEKDAYS, calendar_year, era_of};
use super::template::{self, Case, Pattern, Piece};
use super::zone::{Zone, offset_text};

pub(super) static FORMAT: Kernel =
    Kernel::new("format_time", |_| Some(DataType::Utf8View), format).with_options(&[1]);

const ROMAN_MONTHS: [&str; 12] =
    ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

/// The fields of a timestamp, or the parts of an interval.
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    nanos: i64,
    /// It is `None` for an interval.
    date: Option<NaiveDate>,
    /// The zone of an instant, and its seconds since 1970.
    instant: Option<(Zone, i64)>,
}

fn format(call: &Call) -> Result<ArrayRef> {
    let pieces = template::parse(call.option(1)?);
    let kind = call.kind(0)?;
    if pieces.is_empty() {
        return to_texts((0..call.rows).map(|_| None), |(), _| Ok(()));
    }
    if !kind.has_date() {
        return to_texts(call.intervals(0)?.iter(), |interval, out| {
            let Interval { months, days, nanoseconds: nanos } = interval;
            let [year, month, day] = [months / 12, months % 12, days].map(i64::from);
            Fields { year, month, day, nanos, date: None, instant: None }.write(&pieces, out)
        });
    }
    let zone = call.zone_of(0)?;
    let (ticks, unit) = call.ticks(0)?;
    to_texts(ticks.iter(), |ticks, out| {
        let moment = unit.moment(ticks);
        let local = zone.local(moment);
        let date = local.date().ok_or_else(|| out_of_range(kind))?;
        let fields = Fields {
            year: calendar_year(date.year()).abs(),
            month: date.month().into(),
            day: date.day().into(),
            nanos: local.time_of_day(),
            date: Some(date),
            instant: (kind == Kind::Instant).then_some((zone, moment.seconds)),
        };
        fields.write(&pieces, out)
    })
}

impl Fields {
    fn write(&self, pieces: &[Piece], out: &mut String) -> Result<()> {
        for piece in pieces {
            match piece {
                Piece::Literal(letter) => out.push(*letter),
                Piece::Pattern(pattern) => self.write_pattern(pattern, out).ok_or_else(|| {
                    exec_datafusion_err!("an interval or a time has no {} to format", pattern.name)
                })?,
            }
        }
        Ok(())
    }

    fn write_pattern(&self, pattern: &Pattern, out: &mut String) -> Option<()> {
        let start = out.len();
        let case = if let Some((number, digits)) = self.number(pattern.name) {
            let is_fraction = matches!(pattern.name, "MS" | "US") || pattern.name.starts_with("FF");
            let has_sign = number < 0 && !is_fraction && pattern.name != "DD";
            let width =
                if pattern.is_padded || is_fraction { digits + usize::from(has_sign) } else { 0 };
            let _ = write!(out, "{number:0width$}");
            out.extend(pattern.ordinal.map(|_| ordinal_suffix(number)));
            pattern.ordinal.unwrap_or(Case::Title)
        } else {
            let (word, width) = self.word(pattern.name)?;
            let _ = write!(out, "{word:0$}", if pattern.is_padded { width } else { 0 });
            pattern.case
        };
        match case {
            Case::Upper => out[start..].make_ascii_uppercase(),
            Case::Lower => out[start..].make_ascii_lowercase(),
            Case::Title => {}
        }
        Some(())
    }

    /// The value of a numeric pattern, and the digits that it is padded to.
    fn number(&self, name: &str) -> Option<(i64, usize)> {
        let seconds = self.nanos / SECOND;
        let hours = seconds / 3600;
        let last_digits = |year: i64| match name.len() {
            4 => (year, 4),
            digits => (year % 10_i64.pow(digits as u32), digits),
        };
        let fraction =
            |digits: u32| (self.nanos % SECOND / 10_i64.pow(9 - digits), digits as usize);
        let weekday = || Some(i64::from(self.date?.weekday().number_from_monday()));
        let iso_week = || Some(i64::from(self.date?.iso_week().week()));
        Some(match name {
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(self.year),
            "MM" => (self.month, 2),
            "DD" => (self.day, 2),
            "HH24" => (hours, 2),
            "HH" | "HH12" => (if hours % 12 == 0 { 12 } else { hours % 12 }, 2),
            "MI" => (seconds / 60 % 60, 2),
            "SS" => (seconds % 60, 2),
            "SSSS" | "SSSSS" => (seconds, 0),
            "MS" => fraction(3),
            "US" => fraction(6),
            "IYYY" | "IYY" | "IY" | "I" => {
                last_digits(calendar_year(self.date?.iso_week().year()).abs())
            }
            "DDD" => (self.date?.ordinal().into(), 3),
            "IDDD" => ((iso_week()? - 1) * 7 + weekday()?, 3),
            "D" => (weekday()? % 7 + 1, 0),
            "ID" => (weekday()?, 0),
            "W" => (i64::from(self.date?.day0()) / 7 + 1, 0),
            "WW" => (i64::from(self.date?.ordinal0()) / 7 + 1, 2),
            "IW" => (iso_week()?, 2),
            "Q" => (self.date?.quarter().into(), 0),
            "CC" => (era_of(self.date?.year(), 100), 2),
            "J" => (Moment::of_date(self.date?).days() + JULIAN_EPOCH, 0),
            _ => fraction(name.strip_prefix("FF")?.parse().ok()?),
        })
    }

    /// The text of any other pattern, and the width that it is padded to.
    fn word(&self, name: &str) -> Option<(String, usize)> {
        let is_morning = self.nanos / SECOND / 3600 % 24 < 12;
        let month = || Some(self.date?.month0() as usize);
        let weekday = || Some(WEEKDAYS[self.date?.weekday().num_days_from_sunday() as usize]);
        let offset = || self.date.map(|_| self.instant.map_or(0, |(zone, at)| zone.offset_at(at)));
        let word = match name {
            "MONTH" => return Some((MONTHS[month()?].to_owned(), 9)),
            "DAY" => return Some((weekday()?.to_owned(), 9)),
            "RM" => return Some((ROMAN_MONTHS[month()?].to_owned(), 4)),
            "MON" => &MONTHS[month()?][..3],
            "DY" => &weekday()?[..3],
            "AM" | "PM" => ["PM", "AM"][usize::from(is_morning)],
            "A.M." | "P.M." => ["P.M.", "A.M."][usize::from(is_morning)],
            "AD" | "BC" => ["BC", "AD"][usize::from(self.date?.year() > 0)],
            "A.D." | "B.C." => ["B.C.", "A.D."][usize::from(self.date?.year() > 0)],
            "Y,YYY" => &format!("{},{:03}", self.year / 1000, self.year % 1000),
            "TZ" => &self
                .date
                .and(Some(self.instant))?
                .map_or_else(String::new, |(zone, at)| zone.abbreviation_at(at)),
            "TZH" => &offset_text(offset()?)[..3],
            "TZM" => &format!("{:02}", offset()?.abs() / 60 % 60),
            "OF" => &offset_text(offset()? / 60 * 60),
            _ => (name == "FX").then_some("")?,
        };
        Some((word.to_owned(), 0))
    }
}

fn ordinal_suffix(number: i64) -> &'static str {
    match (number.abs() / 10 % 10, number.abs() % 10) {
        (1, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}
