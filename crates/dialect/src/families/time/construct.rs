//! `make_date` and its kin, `age` and the `justify` functions.

use chrono::NaiveDate;
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, IntervalMonthDayNanoType};
use datafusion::common::{Result, exec_err};

use super::arithmetic::{each_interval, interval_type};
use super::interval::{self, WideInterval};
use super::kernel::{Call, Kernel, done, zip};
use super::moment::{DAY, Kind, Moment, TIME};

pub(super) static MAKE_DATE: Kernel =
    Kernel::new("date_of_parts", |_| Some(DataType::Date32), make_date);
pub(super) static MAKE_TIME: Kernel = Kernel::new("time_of_parts", |_| Some(TIME), make_time);
pub(super) static AGE: Kernel = Kernel::new("age", interval_type, age);
pub(super) static JUSTIFY: [Kernel; 3] = [
    Kernel::new("justify_hours", interval_type, |call| {
        each_interval(call, WideInterval::justify_hours)
    }),
    Kernel::new("justify_days", interval_type, |call| {
        each_interval(call, WideInterval::justify_days)
    }),
    Kernel::new("justify_interval", interval_type, |call| {
        each_interval(call, WideInterval::justify)
    }),
];

/// The ticks that `make` gives for each row of two integers and a number.
fn of_parts(call: &Call, make: impl Fn(i64, i64, f64) -> Result<i64>) -> Result<ArrayRef> {
    let firsts = call.values::<Int64Type>(0)?;
    let seconds = call.values::<Int64Type>(1)?;
    let thirds = call.values::<Float64Type>(2)?;
    let rows = firsts.iter().zip(&seconds).zip(&thirds);
    let made = rows.map(|((first, second), third)| Some(make(first?, second?, third?)));
    done(made.map(Option::transpose).collect::<Result<Int64Array>>())
}

fn make_date(call: &Call) -> Result<ArrayRef> {
    of_parts(call, |year, month, day| {
        let date = || {
            let year = i32::try_from(year).ok().filter(|year| *year != 0)?;
            NaiveDate::from_ymd_opt(year + i32::from(year < 0), month.try_into().ok()?, day as u32)
        };
        match date() {
            Some(date) => Ok(Moment::of_date(date).days()),
            None => exec_err!("there is no date {year}-{month:02}-{day:02}"),
        }
    })
}

fn make_time(call: &Call) -> Result<ArrayRef> {
    of_parts(call, |hour, minute, second| {
        if (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second) {
            let micros =
                (hour * 60 + minute) * 60_000_000 + (second * 1e6).round_ties_even() as i64;
            if micros <= DAY * 1_000_000 {
                return Ok(micros);
            }
        }
        exec_err!("there is no time {hour:02}:{minute:02}:{second:02}")
    })
}

fn age(call: &Call) -> Result<ArrayRef> {
    let zone = call.zone_of(0)?;
    let (ends, unit) = call.ticks(0)?;
    done::<IntervalMonthDayNanoType>(zip(&ends, &call.ticks(1)?.0, Kind::Interval, |end, start| {
        interval::age(unit.moment(end), unit.moment(start), zone)
    }))
}
