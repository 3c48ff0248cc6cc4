//! `extract` and `date_part`. The arguments are the value, the field and the session's zone.

use std::cmp::Ordering;

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr::ScalarFunction;

use super::field::Field;
use super::interval::{Interval, MONTH_DAYS};
use super::kernel::{Call, Kernel, done, map};
use super::moment::{DAY, DAY_NANOS, JULIAN_EPOCH, Kind, SECOND, Unit, calendar_year, era_of};
use super::preimage::range_where;
use crate::kernel::quoted;

/// Both give doubles. Those of `extract` are PostgreSQL's `numeric` to the rules for numbers.
pub(super) static EXTRACT: Kernel = named("extract_field");
pub(super) static DATE_PART: Kernel = named("time_part");

const fn named(name: &'static str) -> Kernel {
    Kernel::new(name, |_| Some(DataType::Float64), extract)
        .with_options(&[1])
        .with_preimage(year_preimage)
}

/// Whether a call extracts a field that never has a fraction.
pub(super) fn is_whole_field(call: &ScalarFunction) -> bool {
    let field = call.args.get(1).and_then(quoted).and_then(|name| Field::parse(name).ok());
    [EXTRACT.name, DATE_PART.name].contains(&call.name())
        && field
            .is_some_and(|it| it >= Field::Minute && !matches!(it, Field::Epoch | Field::Julian))
}

pub(super) fn has_no(kind: Kind, field: &str) -> DataFusionError {
    exec_datafusion_err!("the type {} has no unit {field:?}", kind.name())
}

fn extract(call: &Call) -> Result<ArrayRef> {
    let name = call.option(1)?;
    let field = Field::parse(name)?;
    let kind = call.kind(0)?;
    // The seconds of a duration need no splitting into days.
    let is_duration = matches!(call.data_type(0)?, DataType::Duration(_));
    let is_epoch_of_duration = is_duration && field == Field::Epoch;
    if !kind.has_date() && !is_epoch_of_duration {
        let is_of_time = field <= Field::Hour || field == Field::Epoch;
        if !is_of_time && (kind == Kind::Time || field > Field::Millennium) {
            return Err(has_no(kind, name));
        }
        return done::<Float64Type>(map(&call.intervals(0)?, kind, |it| of_interval(field, it)));
    }
    let zone = call.zone_of(0)?;
    let (ticks, unit) = call.ticks(0)?;
    let local = |ticks| zone.local(unit.moment(ticks));
    let offset = |ticks| zone.offset_at(unit.moment(ticks).seconds);
    done::<Float64Type>(match field {
        Field::Epoch if unit == Unit::Day => Ok(ticks.unary(|days| days as f64 * DAY as f64)),
        Field::Epoch => {
            let per_second = (SECOND / unit.nanos()) as f64;
            Ok(ticks.unary(|ticks| ticks as f64 / per_second))
        }
        Field::Julian => Ok(ticks.unary(|ticks| {
            let local = local(ticks);
            (local.days() + JULIAN_EPOCH) as f64 + local.time_of_day() as f64 / DAY_NANOS as f64
        })),
        _ if field >= Field::Timezone && kind != Kind::Instant => Err(has_no(kind, name)),
        Field::Timezone => Ok(ticks.unary(|ticks| offset(ticks) as f64)),
        Field::TimezoneHour => Ok(ticks.unary(|ticks| (offset(ticks) / 3600) as f64)),
        Field::TimezoneMinute => Ok(ticks.unary(|ticks| (offset(ticks) / 60 % 60) as f64)),
        _ if field <= Field::Hour => {
            map(&ticks, kind, |it| of_clock(field, local(it).time_of_day()))
        }
        _ => map(&ticks, kind, |ticks| Some(of_date(field, local(ticks).date()?)? as f64)),
    })
}

/// A field of a time of day, or of an interval's time, which is given in nanoseconds.
#[inline]
fn of_clock(field: Field, nanos: i64) -> Option<f64> {
    const MINUTE: i64 = 60 * SECOND;
    Some(match field {
        Field::Hour => (nanos / (60 * MINUTE)) as f64,
        Field::Minute => (nanos / MINUTE % 60) as f64,
        _ => (nanos % MINUTE) as f64 / field.nanos()? as f64,
    })
}

#[inline]
fn of_date(field: Field, date: NaiveDate) -> Option<i64> {
    Some(match field {
        Field::Day => date.day().into(),
        Field::Week => date.iso_week().week().into(),
        Field::Month => date.month().into(),
        Field::Quarter => date.quarter().into(),
        Field::Year => calendar_year(date.year()),
        Field::Decade => date.year().div_euclid(10).into(),
        Field::Century => era_of(date.year(), 100),
        Field::Millennium => era_of(date.year(), 1000),
        Field::DayOfWeek => date.weekday().num_days_from_sunday().into(),
        Field::IsoDayOfWeek => date.weekday().number_from_monday().into(),
        Field::DayOfYear => date.ordinal().into(),
        Field::IsoYear => calendar_year(date.iso_week().year()),
        _ => return None,
    })
}

fn of_interval(field: Field, interval: Interval) -> Option<f64> {
    let Interval { months, days, nanoseconds } = interval;
    Some(match field {
        Field::Epoch => {
            let calendar_days = f64::from(months / 12) * 365.25
                + f64::from(months % 12) * MONTH_DAYS as f64
                + f64::from(days);
            (calendar_days * DAY as f64 * 1e6 + nanoseconds as f64 / 1e3) / 1e6
        }
        Field::Day => days.into(),
        Field::Week => (days / 7).into(),
        Field::Month => (months % 12).into(),
        Field::Quarter => (months % 12 / 3 + 1).into(),
        _ if field <= Field::Hour => of_clock(field, nanoseconds)?,
        _ => (months / field.months()?).into(),
    })
}

fn year_preimage(call: &Call, source: &DataType, year: &ScalarValue) -> Option<[ScalarValue; 2]> {
    let (Field::Year, ScalarValue::Float64(Some(wanted))) =
        (Field::parse(call.option(1).ok()?).ok()?, year)
    else {
        return None;
    };
    let zone = call.zone_of(0).ok()?;
    range_where(source, zone, |ticks| match zone.local(Unit::of(source).moment(ticks)).date() {
        Some(date) => (calendar_year(date.year()) as f64).total_cmp(wanted),
        None if ticks < 0 => Ordering::Less,
        None => Ordering::Greater,
    })
}
