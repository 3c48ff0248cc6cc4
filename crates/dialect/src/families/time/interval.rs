//! The arithmetic of single intervals. Each function gives `None` for a result out of range.

use chrono::{Datelike, Months};
pub(super) use datafusion::arrow::datatypes::IntervalMonthDayNano as Interval;

use super::moment::{DAY, DAY_NANOS, Moment};
use super::zone::Zone;

/// The days that a month counts for, wherever there is no calendar to ask.
pub(super) const MONTH_DAYS: i64 = 30;

/// An interval whose parts may be too large for Arrow's, such as a sum.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WideInterval {
    pub months: i128,
    pub days: i128,
    pub nanos: i128,
}

impl From<Interval> for WideInterval {
    #[inline]
    fn from(interval: Interval) -> Self {
        let Interval { months, days, nanoseconds } = interval;
        Self { months: months.into(), days: days.into(), nanos: nanoseconds.into() }
    }
}

impl WideInterval {
    /// Arrow's time part holds 292 years. Beyond that its whole days are moved to the days.
    pub fn narrow(self) -> Option<Interval> {
        let fitted = if i64::try_from(self.nanos).is_ok() { self } else { self.carry_hours() };
        let months = fitted.months.try_into().ok()?;
        Some(Interval::new(months, fitted.days.try_into().ok()?, fitted.nanos.try_into().ok()?))
    }

    /// The nanoseconds by which intervals are compared.
    #[inline]
    pub fn length(self) -> i128 {
        (self.months * i128::from(MONTH_DAYS) + self.days) * i128::from(DAY_NANOS) + self.nanos
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            months: self.months + other.months,
            days: self.days + other.days,
            nanos: self.nanos + other.nanos,
        }
    }

    pub fn negated(self) -> Self {
        Self { months: -self.months, days: -self.days, nanos: -self.nanos }
    }

    /// Multiplies or divides each part. Fractions of months become days, and those of days time.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Option<Interval> {
        let to_millionths = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let months = scale(self.months as f64);
        let days = scale(self.days as f64);
        let spare_days = to_millionths(months.fract() * MONTH_DAYS as f64);
        let spare_seconds = to_millionths((days.fract() + spare_days.fract()) * DAY as f64);
        let micros = scale(self.nanos as f64 / 1e3) + spare_seconds % DAY as f64 * 1e6;
        let whole = |value: f64| (value.abs() < 1e30).then_some(value as i128);
        let days = days.trunc() + spare_days.trunc() + (spare_seconds / DAY as f64).trunc();
        let nanos = whole(micros.round_ties_even())? * 1000;
        Self { months: whole(months)?, days: whole(days)?, nanos }.narrow()
    }

    fn carry_hours(self) -> Self {
        let day = i128::from(DAY_NANOS);
        Self { days: self.days + self.nanos / day, nanos: self.nanos % day, ..self }
    }

    /// The same length with less than a day of time, which has the sign of the days.
    pub fn justify_hours(self) -> Self {
        let nanos = Self { months: 0, ..self }.length();
        Self { days: 0, nanos, ..self }.carry_hours()
    }

    /// The same length with fewer than 30 days, which have the sign of the months.
    pub fn justify_days(self) -> Self {
        let month = i128::from(MONTH_DAYS);
        let days = self.months * month + self.days;
        Self { months: days / month, days: days % month, ..self }
    }

    /// The same length with its hours and days justified, and one sign for all its parts.
    pub fn justify(self) -> Self {
        Self { nanos: self.length(), ..Self::default() }.carry_hours().justify_days()
    }
}

/// Adds the months and then the days on the calendar of `zone`, and last the elapsed time.
#[inline]
pub(super) fn add(mut moment: Moment, interval: Interval, zone: Zone) -> Option<Moment> {
    if interval.months != 0 {
        let local = zone.local(moment);
        let months = Months::new(interval.months.unsigned_abs());
        let date = if interval.months > 0 {
            local.date()?.checked_add_months(months)?
        } else {
            local.date()?.checked_sub_months(months)?
        };
        moment = zone.instant(Moment::of_date(date).plus_nanos(local.time_of_day()));
    }
    if interval.days != 0 {
        moment = zone.instant(zone.local(moment).plus_seconds(i64::from(interval.days) * DAY));
    }
    Some(moment.plus_nanos(interval.nanoseconds))
}

/// The years, months, days and time from `start` to `end`, by the calendar of `zone`.
pub(super) fn age(end: Moment, start: Moment, zone: Zone) -> Option<Interval> {
    if end < start {
        return WideInterval::from(age(start, end, zone)?).negated().narrow();
    }
    let end = zone.local(end);
    let start = zone.local(start);
    let last = end.date()?;
    let first = start.date()?;
    let nanos = end.time_of_day() - start.time_of_day();
    let days = last.day() as i32 - first.day() as i32 - i32::from(nanos < 0);
    let months = (last.year() - first.year()) * 12 + last.month() as i32 - first.month() as i32;
    let borrowed = if days < 0 { first.num_days_in_month().into() } else { 0 };
    Some(Interval::new(months - i32::from(days < 0), days + borrowed, nanos.rem_euclid(DAY_NANOS)))
}
