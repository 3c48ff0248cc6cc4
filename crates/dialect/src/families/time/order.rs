//! Aggregates and windows of intervals, and the keys by which intervals are compared.
//!
//! Arrow compares months, then days, then time. PostgreSQL compares lengths, with 30 days to a
//! month and 24 hours to a day.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, ListArray};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Int64Type, IntervalMonthDayNanoType, TimeUnit, i256,
};
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{
    AggregateUDF, Expr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, lit,
};

use super::arithmetic::interval_type;
use super::field::Field;
use super::interval::{Interval, WideInterval};
use super::interval_text;
use super::kernel::{Call, Intervals, Kernel, done, map, out_of_range};
use super::moment::{INTERVAL, Kind};
use super::operands::{Planner, Purpose};

const INTEGER: DataType = DataType::Decimal128(38, 0);
const RANK_TYPE: DataType = DataType::Decimal256(76, 0);

/// An interval's length in nanoseconds.
pub(super) static LENGTH: Kernel =
    Kernel::new("interval_length", |_| Some(INTEGER), |call| integers(call, WideInterval::length));
/// The same for each member of an array.
pub(super) static LENGTHS: Kernel =
    Kernel::new("interval_lengths", |_| Some(DataType::new_list(INTEGER, true)), lengths);
/// A number that sorts as the length does, and from which the interval can be recovered.
pub(super) static RANK: Kernel = Kernel::new("interval_rank", |_| Some(RANK_TYPE), rank);
pub(super) static FROM_RANK: Kernel = Kernel::new("interval_of_rank", interval_type, from_rank);
/// An interval's parts, as numbers whose sums cannot overflow.
pub(super) static PARTS: [Kernel; 3] = [
    Kernel::new("interval_months", |_| Some(INTEGER), |call| integers(call, |it| it.months)),
    Kernel::new("interval_days", |_| Some(INTEGER), |call| integers(call, |it| it.days)),
    Kernel::new("interval_nanoseconds", |_| Some(INTEGER), |call| integers(call, |it| it.nanos)),
];
/// The interval that has three such sums, divided by a count.
pub(super) static FROM_SUMS: Kernel = Kernel::new("interval_of_sums", interval_type, from_sums);

fn integers(call: &Call, f: impl Fn(WideInterval) -> i128) -> Result<ArrayRef> {
    let values: Decimal128Array = call.intervals(0)?.unary(|interval| f(interval.into()));
    Ok(Arc::new(values.with_data_type(INTEGER)))
}

fn lengths(call: &Call) -> Result<ArrayRef> {
    let lists = call.array(0, &DataType::new_list(INTERVAL, true))?;
    let (_, offsets, members, nulls) = lists.as_list::<i32>().clone().into_parts();
    let lengths = LENGTH.apply(vec![Arc::clone(&members).into()], members.len())?;
    let field = Arc::new(datafusion::arrow::datatypes::Field::new_list_field(INTEGER, true));
    Ok(Arc::new(ListArray::try_new(field, offsets, lengths, nulls)?))
}

fn rank(call: &Call) -> Result<ArrayRef> {
    let ranks = call.intervals(0)?.unary::<_, Decimal256Type>(|interval| {
        let calendar = u128::from(interval.months as u32) << 32 | u128::from(interval.days as u32);
        i256::from_parts(calendar, WideInterval::from(interval).length())
    });
    Ok(Arc::new(ranks.with_data_type(RANK_TYPE)))
}

fn from_rank(call: &Call) -> Result<ArrayRef> {
    let ranks = call.values_as::<Decimal256Type>(0, &RANK_TYPE)?;
    done::<IntervalMonthDayNanoType>(map(&ranks, Kind::Interval, |rank| {
        let (calendar, length) = rank.to_parts();
        let calendar =
            WideInterval::from(Interval::new((calendar >> 32) as i32, calendar as i32, 0));
        WideInterval { nanos: length.checked_sub(calendar.length())?, ..calendar }.narrow()
    }))
}

fn from_sums(call: &Call) -> Result<ArrayRef> {
    let sums = |position| call.values_as::<Decimal128Type>(position, &INTEGER);
    let months = sums(0)?;
    let days = sums(1)?;
    let nanos = sums(2)?;
    let counts = call.values::<Int64Type>(3)?;
    let rows = months.iter().zip(&days).zip(&nanos).zip(&counts);
    let intervals = rows.map(|(((months, days), nanos), count)| {
        let total = WideInterval { months: months?, days: days?, nanos: nanos? };
        let count = count.filter(|count| *count > 0)? as f64;
        let mean = if count == 1.0 { total.narrow() } else { total.scaled(|part| part / count) };
        Some(mean.ok_or_else(|| out_of_range(Kind::Interval)))
    });
    done(intervals.map(Option::transpose).collect::<Result<Intervals>>())
}

impl Planner<'_> {
    /// Makes an interval its length, and says whether it was one. Durations need no key.
    pub fn key(&self, expr: &mut Expr) -> bool {
        let is_interval = matches!(self.type_of(expr), Some(DataType::Interval(_)));
        if is_interval {
            *expr = LENGTH.call([std::mem::take(expr).unalias()]);
        }
        is_interval
    }

    pub fn aggregate(&self, call: AggregateFunction) -> Result<Expr> {
        let over = |func, arg| {
            let mut params = call.params.clone();
            params.args = vec![arg];
            Expr::AggregateFunction(AggregateFunction { func, params })
        };
        let planned =
            self.of_intervals(&call.func, &call.params.args, call.params.distinct, over)?;
        Ok(planned.unwrap_or(Expr::AggregateFunction(call)))
    }

    pub fn window(&self, mut call: WindowFunction) -> Result<Expr> {
        self.range_frame(&mut call)?;
        if let ("lag" | "lead", [value, _, default]) = (call.fun.name(), &mut call.params.args[..])
        {
            self.unify(vec![value, default], Purpose::Value)?;
        }
        let WindowFunctionDefinition::AggregateUDF(func) = &call.fun else {
            return Ok(call.into());
        };
        let over = |func, arg| {
            let mut params = call.params.clone();
            params.args = vec![arg];
            WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(func), params }.into()
        };
        let planned = self.of_intervals(func, &call.params.args, call.params.distinct, over)?;
        Ok(planned.unwrap_or_else(|| call.into()))
    }

    /// Expresses an aggregate of intervals through aggregates of numbers. `over` makes the call of
    /// each.
    fn of_intervals(
        &self,
        func: &Arc<AggregateUDF>,
        args: &[Expr],
        is_distinct: bool,
        over: impl Fn(Arc<AggregateUDF>, Expr) -> Expr,
    ) -> Result<Option<Expr>> {
        let [arg] = args else { return Ok(None) };
        let Some(data_type) = self.type_of(arg) else { return Ok(None) };
        let is_interval = matches!(data_type, DataType::Interval(_));
        let same = |kernel: &'static Kernel| over(Arc::clone(func), kernel.call([arg.clone()]));
        Ok(Some(match func.name() {
            "min" | "max" if is_interval => FROM_RANK.call([same(&RANK)]),
            "count" if is_interval && is_distinct => same(&LENGTH),
            "array_agg" if is_interval && is_distinct => return refuse_distinct("array_agg"),
            name @ ("sum" | "avg") if Kind::of(&data_type).is_some_and(|kind| !kind.has_date()) => {
                if is_distinct {
                    return refuse_distinct(name);
                }
                let sum = |part: &'static Kernel| over(sum_udaf(), part.call([arg.clone()]));
                let months = if is_interval { sum(&PARTS[0]) } else { lit(0) };
                let count = if name == "avg" { over(count_udaf(), arg.clone()) } else { lit(1) };
                FROM_SUMS.call([months, sum(&PARTS[1]), sum(&PARTS[2]), count])
            }
            _ => return Ok(None),
        }))
    }

    /// Gives a `RANGE` frame a key that DataFusion can add offsets to, and reads those offsets.
    fn range_frame(&self, call: &mut WindowFunction) -> Result<()> {
        let frame = &mut call.params.window_frame;
        let Some(sort) = call.params.order_by.first_mut() else { return Ok(()) };
        let Some(kind) = self.operand(&sort.expr).kind() else { return Ok(()) };
        if frame.units != WindowFrameUnits::Range {
            return Ok(());
        }
        let mut has_offset = false;
        for bound in [&mut frame.start_bound, &mut frame.end_bound] {
            let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound
            else {
                continue;
            };
            let Some(Some(text)) = offset.try_as_str() else { continue };
            if text.parse::<f64>().is_ok() {
                return plan_err!(
                    "the offset of a RANGE over a {} must be an interval\nhelp: write INTERVAL '{text} days'",
                    kind.name()
                );
            }
            let interval = interval_text::parse(text, Field::Second)?;
            let length = WideInterval::from(interval).length();
            if length < 0 {
                return plan_err!("the offset of a RANGE cannot be negative");
            }
            *offset = if kind.has_date() {
                ScalarValue::IntervalMonthDayNano(Some(interval))
            } else {
                length.to_string().into()
            };
            has_offset = true;
        }
        let key = std::mem::take(&mut sort.expr);
        sort.expr = if !kind.has_date() {
            LENGTH.call([self.cast(key, &INTERVAL)?])
        } else if has_offset {
            let unit = self.unit_of(&key).max(TimeUnit::Microsecond);
            self.labelled(self.cast_to_kind(key, kind.max(Kind::Timestamp), unit)?)?
        } else {
            key
        };
        Ok(())
    }
}

fn refuse_distinct<T>(name: &str) -> Result<T> {
    not_impl_err!("{name}(DISTINCT interval)\nhelp: take the distinct values in a subquery")
}
