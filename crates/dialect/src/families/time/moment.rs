//! The SQL types of time, and one representation of their values whatever the Arrow unit.

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};

/// The seconds in a day.
pub(super) const DAY: i64 = 86_400;
/// The nanoseconds in a second.
pub(super) const SECOND: i64 = 1_000_000_000;
pub(super) const DAY_NANOS: i64 = DAY * SECOND;
/// The Julian day of 1 January 1970.
pub(super) const JULIAN_EPOCH: i64 = 2_440_588;
/// The number that `chrono` gives to 1 January 1970.
const CHRONO_EPOCH: i64 = 719_163;
/// 1 January 2000, in seconds. PostgreSQL counts from it, and so rounds halves away from it.
const ROUNDING_ORIGIN: i64 = 946_684_800;

pub(super) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// The type `timestamptz`. Its label has no effect: the session's zone applies to every instant.
pub(super) fn timestamptz() -> DataType {
    Kind::Instant.data_type(TimeUnit::Microsecond)
}

/// A SQL type of time. Where two can be mixed, the result has the later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Date,
    Timestamp,
    /// A timestamp with time zone.
    Instant,
    Time,
    /// An Arrow interval, or an Arrow duration, which stands for its whole days and the time left.
    Interval,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(_, Some(_)) => Self::Instant,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::Dictionary(_, values) => return Self::of(values),
            _ => return None,
        })
    }

    pub fn data_type(self, unit: TimeUnit) -> DataType {
        match self {
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(unit, None),
            Self::Instant => DataType::Timestamp(unit, Some("UTC".into())),
            Self::Time if unit < TimeUnit::Microsecond => DataType::Time32(unit),
            Self::Time => DataType::Time64(unit),
            Self::Interval => INTERVAL,
        }
    }

    pub fn has_date(self) -> bool {
        self <= Self::Instant
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Instant => "timestamptz",
            Self::Time => "time",
            Self::Interval => "interval",
        }
    }
}

/// What one tick of an Arrow value stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    Day,
    Clock(TimeUnit),
}

impl Unit {
    pub const MICROSECOND: Self = Self::Clock(TimeUnit::Microsecond);

    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Timestamp(unit, _)
            | DataType::Time32(unit)
            | DataType::Time64(unit)
            | DataType::Duration(unit) => Self::Clock(*unit),
            DataType::Date32 => Self::Day,
            DataType::Date64 => Self::Clock(TimeUnit::Millisecond),
            DataType::Dictionary(_, values) => Self::of(values),
            _ => Self::MICROSECOND,
        }
    }

    /// The Arrow unit that holds every tick of this one.
    pub fn time_unit(self) -> TimeUnit {
        match self {
            Self::Day => TimeUnit::Second,
            Self::Clock(unit) => unit,
        }
    }

    /// The nanoseconds in one tick.
    #[inline]
    pub fn nanos(self) -> i64 {
        match self {
            Self::Day => DAY_NANOS,
            Self::Clock(TimeUnit::Second) => SECOND,
            Self::Clock(TimeUnit::Millisecond) => 1_000_000,
            Self::Clock(TimeUnit::Microsecond) => 1_000,
            Self::Clock(TimeUnit::Nanosecond) => 1,
        }
    }

    #[inline]
    pub fn moment(self, ticks: i64) -> Moment {
        // Each arm divides by a constant, which is several times faster than by a variable.
        let split = |per_second: i64| Moment {
            seconds: ticks.div_euclid(per_second),
            nanos: ticks.rem_euclid(per_second) * (SECOND / per_second),
        };
        match self {
            Self::Day => Moment { seconds: ticks.saturating_mul(DAY), nanos: 0 },
            Self::Clock(TimeUnit::Second) => split(1),
            Self::Clock(TimeUnit::Millisecond) => split(1_000),
            Self::Clock(TimeUnit::Microsecond) => split(1_000_000),
            Self::Clock(TimeUnit::Nanosecond) => split(SECOND),
        }
    }

    /// The tick in which `moment` lies, or `None` if that is out of range.
    #[inline]
    pub fn ticks(self, moment: Moment) -> Option<i64> {
        let join = |per_second: i64| {
            moment
                .seconds
                .checked_mul(per_second)?
                .checked_add(moment.nanos / (SECOND / per_second))
        };
        match self {
            Self::Day => i32::try_from(moment.days()).ok().map(i64::from),
            Self::Clock(TimeUnit::Second) => join(1),
            Self::Clock(TimeUnit::Millisecond) => join(1_000),
            Self::Clock(TimeUnit::Microsecond) => join(1_000_000),
            Self::Clock(TimeUnit::Nanosecond) => join(SECOND),
        }
    }

    /// The tick that is nearest to `moment`, or the day in which it lies.
    #[inline]
    pub fn nearest(self, moment: Moment) -> Option<i64> {
        if self == Self::Day {
            return self.ticks(moment);
        }
        self.ticks(moment.rounded(self.nanos(), true))
    }
}

/// A time since the start of 1970, either in UTC or on a local clock, or a time since midnight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub seconds: i64,
    /// From 0 up to one second.
    pub nanos: i64,
}

impl Moment {
    /// The midnight that starts `date`.
    #[inline]
    pub fn of_date(date: NaiveDate) -> Self {
        Unit::Day.moment(i64::from(date.num_days_from_ce()) - CHRONO_EPOCH)
    }

    #[inline]
    pub fn days(self) -> i64 {
        self.seconds.div_euclid(DAY)
    }

    #[inline]
    pub fn date(self) -> Option<NaiveDate> {
        NaiveDate::from_num_days_from_ce_opt(i32::try_from(self.days() + CHRONO_EPOCH).ok()?)
    }

    /// The nanoseconds since midnight.
    #[inline]
    pub fn time_of_day(self) -> i64 {
        self.seconds.rem_euclid(DAY) * SECOND + self.nanos
    }

    #[inline]
    pub fn plus_seconds(self, seconds: i64) -> Self {
        Self { seconds: self.seconds.saturating_add(seconds), ..self }
    }

    #[inline]
    pub fn plus_nanos(self, nanos: i64) -> Self {
        let fraction = self.nanos + nanos.rem_euclid(SECOND);
        Self { nanos: fraction % SECOND, ..self }
            .plus_seconds(nanos.div_euclid(SECOND) + fraction / SECOND)
    }

    /// The nearest multiple of `step` nanoseconds, which divides a second.
    #[inline]
    pub fn rounded(self, step: i64, has_date: bool) -> Self {
        if self.nanos == 0 {
            return self;
        }
        let halves_go_down = has_date && self.seconds < ROUNDING_ORIGIN;
        let nanos = (self.nanos + (step - i64::from(halves_go_down)) / 2) / step * step;
        Self { nanos: 0, ..self }.plus_nanos(nanos)
    }
}

/// A year as the calendar numbers it, in which 1 BC comes just before AD 1 and is -1.
pub(super) fn calendar_year(astronomical: i32) -> i64 {
    i64::from(astronomical) - i64::from(astronomical <= 0)
}

/// The ordinal of the century or millennium that a year is in. The first starts with the year 1.
pub(super) fn era_of(astronomical: i32, years: i64) -> i64 {
    let year = calendar_year(astronomical);
    year.signum() * ((year.abs() + years - 1) / years)
}

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
