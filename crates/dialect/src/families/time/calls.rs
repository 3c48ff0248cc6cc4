//! Planning the calls of scalar functions that take or give times.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions::datetime::date_bin;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, cast, lit, when};

use super::casts::{AT_TIME_ZONE, FROM_EPOCH};
use super::construct::{AGE, MAKE_DATE, MAKE_TIME};
use super::extract::{DATE_PART, EXTRACT};
use super::from_char::PARSE;
use super::kernel::target;
use super::moment::{INTERVAL, Kind, TIMESTAMP, timestamptz};
use super::number_format::FORMAT_NUMBER;
use super::operands::{Operand, Planner, Purpose};
use super::order::{FROM_RANK, RANK};
use super::to_char::FORMAT;
use super::truncate::{BIN, TRUNCATE, TRUNCATE_IN_ZONE};
use crate::kernel::quoted;

impl Planner<'_> {
    pub fn call(&self, mut call: ScalarFunction) -> Result<Expr> {
        let planned = match (call.name(), &call.args[..]) {
            ("now", []) => self.now()?,
            ("current_setting", [name])
                if quoted(name).is_some_and(|it| it.eq_ignore_ascii_case("timezone")) =>
            {
                self.zone()
            }
            ("date_part", [field, value]) => {
                DATE_PART.call([self.temporal(value)?, self.text(field.clone())?, self.zone()])
            }
            ("extract_field", [field, value]) => {
                EXTRACT.call([self.temporal(value)?, field.clone(), self.zone()])
            }
            ("date_trunc", [unit, value]) => {
                TRUNCATE.call([self.instant_of_date(value)?, self.text(unit.clone())?, self.zone()])
            }
            ("date_trunc", [unit, value, zone]) => {
                let value = self.timestamp(value, Kind::Instant)?;
                TRUNCATE_IN_ZONE.call([value, self.text(unit.clone())?, self.text(zone.clone())?])
            }
            ("date_bin", [stride, value, origin @ ..]) if origin.len() < 2 => {
                return self.bin(&call, stride, value, origin.first());
            }
            ("time_bucket", [stride, value, origin @ ..]) if origin.len() < 2 => {
                self.bucket(stride, value, origin.first())?
            }
            ("epoch_ms", [value]) if self.operand(value) == Operand::Number => {
                let milliseconds = DataType::Timestamp(TimeUnit::Millisecond, None);
                self.cast(cast(self.integer(value.clone())?, milliseconds), &TIMESTAMP)?
            }
            ("epoch_ms", [value]) => {
                let whole =
                    TRUNCATE.call([self.instant_of_date(value)?, lit("milliseconds"), self.zone()]);
                self.integer(DATE_PART.call([whole, lit("epoch"), self.zone()]) * lit(1000.0))?
            }
            ("timezone", [zone, value]) => self.at_time_zone(value, zone)?,
            ("overlaps", [a, b, c, d]) => self.overlaps([a, b, c, d].map(Expr::clone))?,
            ("age", [end, start]) => self.age(end.clone(), start.clone())?,
            ("age", [start]) => {
                self.age(self.cast(lit("today"), &DataType::Date32)?, start.clone())?
            }
            ("justify_days" | "justify_hours" | "justify_interval", [interval]) => {
                call.func.call(vec![self.cast(interval.clone(), &INTERVAL)?])
            }
            ("make_date", [year, month, day]) => MAKE_DATE.call([
                self.integer(year.clone())?,
                self.integer(month.clone())?,
                self.integer(day.clone())?,
            ]),
            ("make_time", [hour, minute, second]) => MAKE_TIME.call([
                self.integer(hour.clone())?,
                self.integer(minute.clone())?,
                self.float(second.clone())?,
            ]),
            ("to_timestamp", [value]) => self.to_timestamp(value)?,
            ("to_date", [value]) if self.operand(value) != Operand::Number => {
                self.cast(value.clone(), &DataType::Date32)?
            }
            ("to_timestamp", [text, format]) => self.parse(&call, text, format, &timestamptz())?,
            ("to_date", [text, format]) => self.parse(&call, text, format, &DataType::Date32)?,
            ("to_char", [value, format]) => self.format(&call, value, format)?,
            ("to_local_time", [value]) => call.func.call(vec![self.labelled(value.clone())?]),
            ("generate_series" | "range", [start, stop, step])
                if self.is_time_series(&call.args) =>
            {
                let start = start.clone();
                let stop = stop.clone();
                let step = step.clone();
                self.series(start, stop, step, call.name() != "range")?
            }
            ("coalesce" | "make_array", _) => {
                self.unify(call.args.iter_mut().collect(), Purpose::Value)?;
                Expr::ScalarFunction(call)
            }
            ("greatest" | "least" | "nullif", [_, ..]) => self.choose(call)?,
            ("age" | "overlaps" | "timezone", _) => {
                return plan_err!("{} does not take {} arguments", call.name(), call.args.len());
            }
            _ => Expr::ScalarFunction(call),
        };
        Ok(planned)
    }

    /// A function's operand of any type of time. Text is read as a timestamp.
    fn temporal(&self, value: &Expr) -> Result<Expr> {
        match self.operand(value) {
            Operand::Text | Operand::Untyped => self.cast(value.clone(), &TIMESTAMP),
            Operand::Number => {
                plan_err!("expected a time, and found a number\nhelp: use to_timestamp(seconds)")
            }
            Operand::Temporal(_) | Operand::Other => Ok(value.clone()),
        }
    }

    /// Where a function takes either kind of timestamp, PostgreSQL makes a date an instant.
    fn instant_of_date(&self, value: &Expr) -> Result<Expr> {
        let value = self.temporal(value)?;
        match self.operand(&value).kind() {
            Some(Kind::Date) => self.cast(value, &timestamptz()),
            Some(Kind::Time | Kind::Interval) => self.cast(value, &INTERVAL),
            Some(kind) => self.cast_to_kind(value.clone(), kind, self.unit_of(&value)),
            None => Ok(value),
        }
    }

    fn timestamp(&self, value: &Expr, kind: Kind) -> Result<Expr> {
        self.cast_to_kind(value.clone(), kind, self.unit_of(value).max(TimeUnit::Microsecond))
    }

    /// Gives two operands one type of timestamp, which is an instant unless one is a plain timestamp.
    pub fn timestamps(&self, first: Expr, second: Expr) -> Result<[Expr; 2]> {
        let mut pair = [first, second];
        if pair.iter().all(|it| self.operand(it).kind().is_none_or(|kind| kind == Kind::Date)) {
            pair[0] = self.cast(pair[0].clone(), &timestamptz())?;
        }
        self.unify(pair.iter_mut().collect(), Purpose::Value)?;
        match pair.each_ref().map(|it| self.operand(it)) {
            [Operand::Temporal(kind), Operand::Temporal(_)] if kind.has_date() => Ok(pair),
            [first, second] => {
                plan_err!("expected timestamps, and found {} and {}", first.name(), second.name())
            }
        }
    }

    fn age(&self, end: Expr, start: Expr) -> Result<Expr> {
        let [end, start] = self.timestamps(end, start)?;
        Ok(AGE.call([end, start, self.zone()]))
    }

    fn bin(
        &self,
        call: &ScalarFunction,
        stride: &Expr,
        value: &Expr,
        origin: Option<&Expr>,
    ) -> Result<Expr> {
        let stride = self.cast(stride.clone(), &INTERVAL)?;
        let has_months = matches!(stride.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(it))) if it.months != 0);
        // PostgreSQL refuses these, and DataFusion has an answer.
        if has_months || self.operand(value) == Operand::Temporal(Kind::Time) {
            return Ok(Expr::ScalarFunction(call.clone()));
        }
        let [value, origin] =
            self.timestamps(value.clone(), origin.cloned().unwrap_or(lit("epoch")))?;
        Ok(BIN.call([value, origin, stride]))
    }

    /// DuckDB's `time_bucket`, whose buckets start on a Monday or on the first of January.
    fn bucket(&self, stride: &Expr, value: &Expr, origin: Option<&Expr>) -> Result<Expr> {
        let stride = self.cast(stride.clone(), &INTERVAL)?;
        let Some(ScalarValue::IntervalMonthDayNano(Some(width))) = stride.as_literal() else {
            return plan_err!("the width of time_bucket must be a constant interval");
        };
        let is_date = self.operand(value) == Operand::Temporal(Kind::Date);
        let time =
            if is_date { self.cast(value.clone(), &TIMESTAMP)? } else { self.temporal(value)? };
        let start =
            if width.months == 0 { "2000-01-03 00:00:00+00" } else { "2000-01-01 00:00:00+00" };
        let origin = self.cast(
            origin.cloned().unwrap_or(lit(start)),
            &self.type_of(&time).unwrap_or(TIMESTAMP),
        )?;
        let call =
            ScalarFunction::new_udf(date_bin(), vec![stride.clone(), time.clone(), origin.clone()]);
        let start = self.bin(&call, &stride, &time, Some(&origin))?;
        if is_date { self.cast(start, &DataType::Date32) } else { Ok(start) }
    }

    fn at_time_zone(&self, value: &Expr, zone: &Expr) -> Result<Expr> {
        let value = match self.operand(value) {
            Operand::Temporal(Kind::Timestamp) => self.timestamp(value, Kind::Timestamp)?,
            _ => self.timestamp(value, Kind::Instant)?,
        };
        let zone = if self.operand(zone) == Operand::Temporal(Kind::Interval) {
            // An interval is east of Greenwich, and the text of an offset is west of it.
            self.text(super::arithmetic::NEGATE.call([zone.clone()]))?
        } else {
            self.text(zone.clone())?
        };
        Ok(AT_TIME_ZONE.call([zone, value]))
    }

    fn to_timestamp(&self, value: &Expr) -> Result<Expr> {
        let is_number = matches!(self.operand(value), Operand::Number | Operand::Untyped)
            || quoted(value).is_some_and(|text| text.trim().parse::<f64>().is_ok());
        if is_number {
            return Ok(FROM_EPOCH.call([self.float(value.clone())?]));
        }
        self.cast(value.clone(), &timestamptz())
    }

    fn parse(
        &self,
        call: &ScalarFunction,
        text: &Expr,
        format: &Expr,
        to: &DataType,
    ) -> Result<Expr> {
        let target = lit(target(to));
        let by_template =
            PARSE.call([self.text(text.clone())?, target, self.text(format.clone())?, self.zone()]);
        by_format(format, self.cast(Expr::ScalarFunction(call.clone()), to)?, by_template)
    }

    fn format(&self, call: &ScalarFunction, value: &Expr, format: &Expr) -> Result<Expr> {
        let template = self.text(format.clone())?;
        if self.operand(value) == Operand::Number {
            return Ok(FORMAT_NUMBER.call([value.clone(), template]));
        }
        let by_strftime = call.func.call(vec![self.labelled(value.clone())?, format.clone()]);
        by_format(
            format,
            by_strftime,
            FORMAT.call([self.instant_of_date(value)?, template, self.zone()]),
        )
    }

    /// Plans a function that compares its operands and gives one of them.
    fn choose(&self, mut call: ScalarFunction) -> Result<Expr> {
        self.unify(call.args.iter_mut().collect(), Purpose::Value)?;
        if self.type_of(&call.args[0]) != Some(INTERVAL) {
            return Ok(Expr::ScalarFunction(call));
        }
        if let ("nullif", [first, second]) = (call.name(), &call.args[..]) {
            let is_equal = first.clone().eq(second.clone());
            return when(is_equal, lit(ScalarValue::try_from(INTERVAL)?)).otherwise(first.clone());
        }
        let ranks = call.args.into_iter().map(|arg| RANK.call([arg]));
        Ok(FROM_RANK.call([call.func.call(ranks.collect())]))
    }
}

/// DataFusion's function for a format with directives such as `%Y`, and otherwise PostgreSQL's.
fn by_format(format: &Expr, by_strftime: Expr, by_template: Expr) -> Result<Expr> {
    match quoted(format) {
        Some(text) if text.trim_end_matches('%').contains('%') => Ok(by_strftime),
        Some(_) => Ok(by_template),
        None => when(format.clone().like(lit(r"%\%_%")), by_strftime).otherwise(by_template),
    }
}
