//! `date_trunc` and `date_bin`.

use std::sync::Arc;

use chrono::{Datelike, Days, NaiveDate};
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::{Int64Type, IntervalMonthDayNanoType};
use datafusion::common::{Result, exec_err};

use super::casts::first_type;
use super::extract::has_no;
use super::field::Field;
use super::interval::{Interval, WideInterval};
use super::kernel::{Call, Kernel, done, map, out_of_range};
use super::moment::{Kind, Moment};
use super::zone::Zone;

/// The arguments are the value, the unit and the session's zone.
pub(super) static TRUNCATE: Kernel =
    Kernel::new("truncate_time", first_type, |call| truncate(call, call.zone_of(0)?))
        .with_options(&[1]);
/// The arguments are the value, the unit and a zone as SQL spells it.
pub(super) static TRUNCATE_IN_ZONE: Kernel =
    Kernel::new("truncate_time_in_zone", first_type, |call| {
        truncate(call, Zone::parse(call.option(2)?)?)
    })
    .with_options(&[1, 2]);
/// The arguments are the value, the origin and the stride.
pub(super) static BIN: Kernel = Kernel::new("bin_time", first_type, bin);

fn truncate(call: &Call, zone: Zone) -> Result<ArrayRef> {
    let name = call.option(1)?;
    let field = Field::parse(name)?;
    let kind = call.kind(0)?;
    if field > Field::Millennium || (kind == Kind::Interval && field == Field::Week) {
        return Err(has_no(kind, name));
    }
    if kind == Kind::Interval {
        let truncated = map(&call.intervals(0)?, kind, |it| truncate_interval(field, it));
        return done::<IntervalMonthDayNanoType>(truncated);
    }
    let (ticks, unit) = call.ticks(0)?;
    done::<Int64Type>(match field.nanos() {
        Some(nanos) if field <= Field::Day && zone == Zone::UTC => {
            let step = (nanos / unit.nanos()).max(1);
            map(&ticks, kind, |ticks| ticks.checked_sub(ticks.rem_euclid(step)))
        }
        // Within a day the offset stays as it is, so an hour that comes twice stays two hours.
        Some(nanos) if field < Field::Day => map(&ticks, kind, |ticks| {
            let moment = unit.moment(ticks);
            unit.ticks(moment.plus_nanos(-(zone.local(moment).time_of_day() % nanos)))
        }),
        _ => map(&ticks, kind, |ticks| {
            let date = truncate_date(field, zone.local(unit.moment(ticks)).date()?)?;
            unit.ticks(zone.instant(Moment::of_date(date)))
        }),
    })
}

#[inline]
fn truncate_date(field: Field, date: NaiveDate) -> Option<NaiveDate> {
    let year = date.year();
    let first_year = match field {
        Field::Day => return Some(date),
        Field::Week => {
            return date.checked_sub_days(Days::new(date.weekday().num_days_from_monday().into()));
        }
        Field::Month => return date.with_day(1),
        Field::Quarter => return NaiveDate::from_ymd_opt(year, date.month0() / 3 * 3 + 1, 1),
        Field::Decade => year - year.rem_euclid(10),
        _ => year - (year - 1).rem_euclid(field.months()? / 12),
    };
    NaiveDate::from_yo_opt(first_year, 1)
}

/// Drops the parts of an interval that are smaller than `field`.
pub(super) fn truncate_interval(field: Field, interval: Interval) -> Option<Interval> {
    let Interval { months, days, nanoseconds } = interval;
    Some(match field {
        Field::Day => Interval::new(months, days, 0),
        _ if field < Field::Day => {
            Interval::new(months, days, nanoseconds - nanoseconds % field.nanos()?)
        }
        _ => Interval::new(months - months % field.months()?, 0, 0),
    })
}

fn bin(call: &Call) -> Result<ArrayRef> {
    let (values, unit) = call.ticks(0)?;
    let origins = call.ticks(1)?.0;
    let strides = call.intervals(2)?;
    let mut starts = Int64Array::builder(call.rows);
    // The latest stride and its ticks. It is nearly always a constant.
    let mut latest = None;
    for ((value, origin), stride) in values.iter().zip(&origins).zip(&strides) {
        let (Some(value), Some(origin), Some(stride)) = (value, origin, stride) else {
            starts.append_null();
            continue;
        };
        let step = match latest {
            Some((known, step)) if known == stride => step,
            _ => latest.insert((stride, ticks_in(stride, unit.nanos())?)).1,
        };
        let start = value.checked_sub(origin).and_then(|it| value.checked_sub(it.rem_euclid(step)));
        starts.append_value(start.ok_or_else(|| out_of_range(Kind::Timestamp))?);
    }
    Ok(Arc::new(starts.finish()))
}

fn ticks_in(stride: Interval, tick: i64) -> Result<i64> {
    match i64::try_from(WideInterval::from(stride).length() / i128::from(tick)) {
        Ok(step) if step > 0 && stride.months == 0 => Ok(step),
        _ => exec_err!("the stride of date_bin must be more than zero, and have no months"),
    }
}
