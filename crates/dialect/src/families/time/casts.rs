//! Casts among the types of time, and between them and text.
//!
//! The arguments of a cast are the value, the name of the type wanted, and the session's zone.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, IntervalMonthDayNanoType};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};

use super::field::Field;
use super::interval::{Interval, WideInterval};
use super::kernel::{Call, Intervals, Kernel, done, map, out_of_range, ticks_of, zip};
use super::moment::{DAY_NANOS, Kind, Moment, Unit, timestamptz};
use super::preimage::range_where;
use super::zone::{Zone, iso_offset};
use super::{interval_text, text};
use crate::kernel::write_texts;

pub(super) static CAST: Kernel =
    Kernel::new("cast_time", second_type, |call| cast(call, OnFailure::Error))
        .with_target()
        .with_preimage(preimage);
pub(super) static TRY_CAST: Kernel =
    Kernel::new("try_cast_time", second_type, |call| cast(call, OnFailure::Null)).with_target();
/// The cast of an operand of a comparison, which may be beyond the range of the other's unit.
pub(super) static SATURATING_CAST: Kernel =
    Kernel::new("saturating_cast_time", second_type, |call| cast(call, OnFailure::Saturate))
        .with_target()
        .with_preimage(preimage);

/// `timezone(zone, value)`, which is `value AT TIME ZONE zone`.
pub(super) static AT_TIME_ZONE: Kernel = Kernel::new("timezone", other_timestamp, |call| {
    at_time_zone(call, Zone::parse(call.option(0)?)?)
})
.with_options(&[0]);
/// The same for `make_timestamptz`, to which `+02` is east of Greenwich.
pub(super) static IN_ZONE: Kernel = Kernel::new("instant_in_zone", other_timestamp, |call| {
    let zone = call.option(0)?;
    at_time_zone(
        call,
        iso_offset(zone).map_or_else(|| Zone::parse(zone), |it| Ok(Zone::Fixed(it)))?,
    )
})
.with_options(&[0]);
/// Rounds to a number of decimals of a second, as the cast to `timestamp(p)` does.
pub(super) static ROUND: Kernel = Kernel::new("round_time", first_type, round);
/// `to_timestamp(seconds)`.
pub(super) static FROM_EPOCH: Kernel =
    Kernel::new("time_from_epoch", |_| Some(timestamptz()), from_epoch);

#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    Error,
    Null,
    Saturate,
}

pub(super) fn first_type(types: &[DataType]) -> Option<DataType> {
    types.first().cloned()
}

pub(super) fn second_type(types: &[DataType]) -> Option<DataType> {
    types.get(1).cloned()
}

pub(super) fn can_cast(from: Kind, to: Kind) -> bool {
    match to {
        Kind::Date | Kind::Timestamp | Kind::Instant => from.has_date(),
        Kind::Time => from != Kind::Date,
        Kind::Interval => !from.has_date(),
    }
}

/// A cast between dates, times and timestamps.
#[derive(Clone, Copy)]
struct Conversion {
    from: (Kind, Unit),
    to: (Kind, Unit),
    zone: Zone,
}

impl Conversion {
    fn new(from: &DataType, to: &DataType, zone: Zone) -> Option<Self> {
        let source = Kind::of(from)?;
        let target = Kind::of(to)?;
        let needs_zone = (source == Kind::Instant) != (target == Kind::Instant);
        let zone = if needs_zone { zone } else { Zone::UTC };
        Some(Self { from: (source, Unit::of(from)), to: (target, Unit::of(to)), zone })
    }

    #[inline]
    fn apply(self, ticks: i64) -> Option<i64> {
        let moment = self.from.1.moment(ticks);
        let moment = if self.from.0 == Kind::Instant {
            self.zone.local(moment)
        } else {
            self.zone.instant(moment)
        };
        let moment = match self.to.0 {
            Kind::Time if self.from.0.has_date() => {
                Moment::default().plus_nanos(moment.time_of_day())
            }
            Kind::Date => Unit::Day.moment(moment.days()),
            _ => moment,
        };
        nearest(moment, self.to.0, self.to.1)
    }

    fn saturating(self, ticks: i64) -> i64 {
        self.apply(ticks).unwrap_or(if ticks < 0 { i64::MIN } else { i64::MAX })
    }
}

#[inline]
fn nearest(moment: Moment, kind: Kind, unit: Unit) -> Option<i64> {
    if kind == Kind::Time {
        return unit.ticks(moment.rounded(unit.nanos(), false));
    }
    unit.nearest(moment)
}

fn cast(call: &Call, on_failure: OnFailure) -> Result<ArrayRef> {
    let source = call.data_type(0)?;
    let Some(to) = Kind::of(&call.result) else { return to_text(call) };
    let Some(from) = Kind::of(&source) else { return from_text(call, to, on_failure) };
    if to == Kind::Interval && !matches!(call.result, DataType::Duration(_)) {
        return done(call.intervals(0));
    }
    if to == Kind::Interval || from == Kind::Interval {
        return from_intervals(&call.intervals(0)?, &call.result);
    }
    let conversion = Conversion::new(&source, &call.result, call.session_zone()?);
    let conversion = conversion.ok_or_else(|| out_of_range(to))?;
    let ticks = call.ticks(0)?.0;
    done::<Int64Type>(match on_failure {
        OnFailure::Error => map(&ticks, to, |ticks| conversion.apply(ticks)),
        OnFailure::Null => Ok(ticks.unary_opt(|ticks| conversion.apply(ticks))),
        OnFailure::Saturate => Ok(ticks.unary(|ticks| conversion.saturating(ticks))),
    })
}

fn preimage(call: &Call, source: &DataType, result: &ScalarValue) -> Option<[ScalarValue; 2]> {
    let conversion = Conversion::new(source, &call.result, call.session_zone().ok()?)?;
    if !conversion.to.0.has_date() {
        return None;
    }
    let wanted = ticks_of(result)?;
    range_where(source, conversion.zone, |ticks| conversion.saturating(ticks).cmp(&wanted))
}

/// Intervals as the ticks of times of day or of durations.
fn from_intervals(intervals: &Intervals, to: &DataType) -> Result<ArrayRef> {
    let tick = Unit::of(to).nanos();
    let is_time = Kind::of(to) == Some(Kind::Time);
    done::<Int64Type>(map(intervals, Kind::Interval, |interval| {
        if is_time {
            return Some(interval.nanoseconds.rem_euclid(DAY_NANOS) / tick);
        }
        (WideInterval::from(interval).length() / i128::from(tick)).try_into().ok()
    }))
}

fn from_text(call: &Call, kind: Kind, on_failure: OnFailure) -> Result<ArrayRef> {
    // A view of each text would cost a pass over the column.
    if call.data_type(0)? == DataType::Utf8 {
        let texts = call.array(0, &DataType::Utf8)?;
        return parse_all(texts.as_string::<i32>().iter(), call, kind, on_failure);
    }
    parse_all(call.texts(0)?.iter(), call, kind, on_failure)
}

fn parse_all<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    call: &Call,
    kind: Kind,
    on_failure: OnFailure,
) -> Result<ArrayRef> {
    let is_lenient = on_failure == OnFailure::Null;
    if kind == Kind::Interval {
        let parse = |text: Option<&str>| {
            let parsed = text.map(|text| interval_text::parse(text, Field::Second)).transpose();
            if is_lenient { Ok(parsed.unwrap_or(None)) } else { parsed }
        };
        let intervals = texts.map(parse).collect::<Result<Intervals>>()?;
        if matches!(call.result, DataType::Duration(_)) {
            return from_intervals(&intervals, &call.result);
        }
        return Ok(Arc::new(intervals));
    }
    let zone = call.session_zone()?;
    let unit = Unit::of(&call.result);
    let mut all = Int64Array::builder(call.rows);
    for text in texts {
        let moment = text.and_then(|text| text::parse(text, kind, zone));
        match (text, moment, moment.and_then(|moment| nearest(moment, kind, unit))) {
            (_, _, Some(ticks)) => all.append_value(ticks),
            (_, Some(moment), _) if on_failure == OnFailure::Saturate => {
                all.append_value(if moment.seconds < 0 { i64::MIN } else { i64::MAX });
            }
            (Some(text), ..) if !is_lenient => return Err(invalid(text, kind)),
            _ => all.append_null(),
        }
    }
    Ok(Arc::new(all.finish()))
}

fn invalid(text: &str, kind: Kind) -> datafusion::error::DataFusionError {
    let help = if text.to_ascii_lowercase().contains("infinity") {
        "no time is infinite; use '0001-01-01' or '9999-12-31'"
    } else if kind == Kind::Time {
        "write it as '14:05:00'"
    } else {
        "write it as '2031-03-04 14:05:00', or give its format to to_date or to_timestamp"
    };
    exec_datafusion_err!("{text:?} is not a valid {}\nhelp: {help}", kind.name())
}

/// The text that `write` appends for each value.
pub(super) fn to_texts<T>(
    values: impl ExactSizeIterator<Item = Option<T>>,
    mut write: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    write_texts(values, |value, out| {
        Ok(value.map(|value| write(value, out)).transpose()?.is_some())
    })
}

fn to_text(call: &Call) -> Result<ArrayRef> {
    let kind = call.kind(0)?;
    if kind == Kind::Interval {
        return to_texts(call.intervals(0)?.iter(), |interval, out| {
            interval_text::write(interval, out);
            Ok(())
        });
    }
    let zone = call.zone_of(0)?;
    let (ticks, unit) = call.ticks(0)?;
    to_texts(ticks.iter(), |ticks, out| {
        text::write(unit.moment(ticks), kind, zone, out).ok_or_else(|| out_of_range(kind))
    })
}

/// The type of a timestamp `AT TIME ZONE`, which makes an instant of a local time and vice versa.
fn other_timestamp(types: &[DataType]) -> Option<DataType> {
    match types.get(1)? {
        DataType::Timestamp(unit, None) => Some(Kind::Instant.data_type(*unit)),
        DataType::Timestamp(unit, Some(_)) => Some(Kind::Timestamp.data_type(*unit)),
        _ => None,
    }
}

fn at_time_zone(call: &Call, zone: Zone) -> Result<ArrayRef> {
    let conversion = Conversion::new(&call.data_type(1)?, &call.result, zone);
    done::<Int64Type>(map(&call.ticks(1)?.0, Kind::Timestamp, |ticks| conversion?.apply(ticks)))
}

fn round(call: &Call) -> Result<ArrayRef> {
    let kind = call.kind(0)?;
    let decimals = call.values::<Int64Type>(1)?;
    let step = |decimals: i64| 10_i64.pow(9 - decimals.clamp(0, 9) as u32);
    if kind == Kind::Interval {
        let rounded = |interval: Interval, decimals| {
            let step = step(decimals);
            let half = interval.nanoseconds.signum() * (step / 2);
            let nanoseconds = interval.nanoseconds.checked_add(half)? / step * step;
            Some(Interval { nanoseconds, ..interval })
        };
        return done::<IntervalMonthDayNanoType>(zip(
            &call.intervals(0)?,
            &decimals,
            kind,
            rounded,
        ));
    }
    let (ticks, unit) = call.ticks(0)?;
    done::<Int64Type>(zip(&ticks, &decimals, kind, |ticks, decimals| {
        unit.ticks(unit.moment(ticks).rounded(step(decimals), kind.has_date()))
    }))
}

fn from_epoch(call: &Call) -> Result<ArrayRef> {
    /// About 250,000 years, beyond which the calendar ends.
    const MAX_SECONDS: f64 = 8e12;
    let seconds = call.values::<Float64Type>(0)?;
    done::<Int64Type>(map(&seconds, Kind::Timestamp, |seconds| {
        let whole = (seconds.abs() < MAX_SECONDS).then_some(seconds as i64)?;
        let micros = (seconds.fract() * 1e6).round_ties_even() as i64;
        Unit::MICROSECOND.ticks(Moment { seconds: whole, nanos: 0 }.plus_nanos(micros * 1000))
    }))
}
