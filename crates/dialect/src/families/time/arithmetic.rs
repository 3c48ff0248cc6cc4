//! The operators `+`, `-`, `*` and `/` on dates, times and intervals.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{
    DataType, Float64Type, Int64Type, IntervalMonthDayNanoType, TimeUnit,
};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::casts::first_type;
use super::interval::{self, WideInterval};
use super::kernel::{Call, Kernel, done, map, zip};
use super::moment::{DAY_NANOS, INTERVAL, Kind, Unit};
use super::operands::{Operand, Planner, Purpose};

pub(super) static ADD_INTERVAL: Kernel = Kernel::new("add_interval", first_type, add_interval);
pub(super) static ADD_DAYS: Kernel = Kernel::new("add_days", |_| Some(DataType::Date32), add_days);
/// A difference is an Arrow duration, which sorts fast, and which Parquet and pandas can hold.
pub(super) static DIFFERENCE: Kernel = Kernel::new(
    "time_difference",
    |types| Some(DataType::Duration(Unit::of(types.first()?).time_unit())),
    difference,
);
pub(super) static NEGATE: Kernel = Kernel::new("negate_interval", interval_type, |call| {
    each_interval(call, WideInterval::negated)
});
pub(super) static MULTIPLY: Kernel = Kernel::new("multiply_interval", interval_type, multiply);
pub(super) static DIVIDE: Kernel = Kernel::new("divide_interval", interval_type, divide);

pub(super) fn interval_type(_: &[DataType]) -> Option<DataType> {
    Some(INTERVAL)
}

impl Planner<'_> {
    /// Plans an arithmetic operator, if one of its operands is a time.
    pub fn arithmetic(&self, binary: BinaryExpr) -> Result<Expr> {
        use Kind::{Date, Interval, Time};
        use Operand::{Number, Other, Temporal, Text, Untyped};
        use Operator::{Divide, Minus, Multiply, Plus};

        let operands = (self.operand(&binary.left), self.operand(&binary.right));
        if !matches!(operands, (Temporal(_), _) | (_, Temporal(_))) {
            return Ok(Expr::BinaryExpr(binary));
        }
        let mut left = *binary.left;
        let op = binary.op;
        let mut right = *binary.right;
        let (mut first, mut second) = operands;
        // A sum or a product is planned with the operand that decides its type on the left.
        if matches!(op, Plus | Multiply) && second < first {
            std::mem::swap(&mut left, &mut right);
            std::mem::swap(&mut first, &mut second);
        }
        let is_like = |kind: Kind, text: &Expr| {
            text.as_literal().is_none() || self.cast(text.clone(), &self.usual_type(kind)).is_ok()
        };
        match (first, op, second) {
            (Temporal(Date), Plus, Number) => Ok(ADD_DAYS.call([left, self.integer(right)?])),
            (Temporal(Date), Minus, Number) => {
                Ok(ADD_DAYS.call([left, Expr::Negative(Box::new(self.integer(right)?))]))
            }
            (Temporal(Interval | Time), Multiply, Number | Text | Untyped) => {
                Ok(MULTIPLY.call([left, self.float(right)?]))
            }
            (Temporal(Interval | Time), Divide, Number | Text | Untyped) => {
                Ok(DIVIDE.call([left, self.float(right)?]))
            }
            (Temporal(a), Minus, Temporal(b)) if a.has_date() && b.has_date() => {
                self.difference(left, right)
            }
            (Temporal(Time), Minus, Temporal(Time)) => self.difference(left, right),
            (Temporal(kind), Minus, Text | Untyped)
                if kind != Interval && is_like(kind, &right) =>
            {
                self.difference(left, right)
            }
            (Text | Untyped, Minus, Temporal(kind)) if kind != Interval => {
                self.difference(left, right)
            }
            (Text | Untyped, Minus, Temporal(_)) => {
                self.add(self.cast(left, &INTERVAL)?, Interval, op, right)
            }
            (Temporal(Date), Plus | Minus, Text) => {
                plan_err!("date {op} text is ambiguous\nhelp: cast the text to integer or interval")
            }
            (Temporal(kind), Plus | Minus, Temporal(Interval) | Text | Untyped) => {
                self.add(left, kind, op, right)
            }
            (Temporal(kind), Plus | Minus, Temporal(Time)) if kind != Time => {
                self.add(left, kind, op, right)
            }
            // DataFusion reports what is wrong with such an operand.
            (Other, ..) | (.., Other) => Ok(datafusion::logical_expr::binary_expr(left, op, right)),
            _ => plan_err!(
                "there is no operator {} {op} {}\nhelp: add an interval, as in t + n * INTERVAL \
                 '1 day', or take seconds with extract(epoch FROM t)",
                operands.0.name(),
                operands.1.name()
            ),
        }
    }

    fn add(&self, left: Expr, kind: Kind, op: Operator, right: Expr) -> Result<Expr> {
        let unit = self.unit_of(&left).max(TimeUnit::Microsecond);
        let left = self.cast_to_kind(left, kind.max(Kind::Timestamp), unit)?;
        let right = self.cast(right, &INTERVAL)?;
        let right = if op == Operator::Minus { NEGATE.call([right]) } else { right };
        Ok(ADD_INTERVAL.call([left, right, self.zone()]))
    }

    fn difference(&self, mut left: Expr, mut right: Expr) -> Result<Expr> {
        self.unify(vec![&mut left, &mut right], Purpose::Value)?;
        if self.operand(&left) == Operand::Temporal(Kind::Date) {
            return Ok(datafusion::logical_expr::cast(left - right, DataType::Int32));
        }
        Ok(DIFFERENCE.call([left, right]))
    }
}

fn add_interval(call: &Call) -> Result<ArrayRef> {
    let kind = call.kind(0)?;
    let intervals = call.intervals(1)?;
    if kind == Kind::Interval {
        let add = |left, right| WideInterval::from(left).plus(WideInterval::from(right)).narrow();
        return done::<IntervalMonthDayNanoType>(zip(&call.intervals(0)?, &intervals, kind, add));
    }
    let (ticks, unit) = call.ticks(0)?;
    if kind == Kind::Time {
        return done::<Int64Type>(zip(&ticks, &intervals, kind, |ticks, interval| {
            let moment = unit.moment(ticks).plus_nanos(interval.nanoseconds % DAY_NANOS);
            Some(moment.time_of_day() / unit.nanos())
        }));
    }
    let zone = call.zone_of(0)?;
    done::<Int64Type>(zip(&ticks, &intervals, kind, |ticks, interval| {
        unit.ticks(interval::add(unit.moment(ticks), interval, zone)?)
    }))
}

fn add_days(call: &Call) -> Result<ArrayRef> {
    let (dates, unit) = call.ticks(0)?;
    done::<Int64Type>(zip(&dates, &call.values::<Int64Type>(1)?, Kind::Date, |date, days| {
        let sum = unit.moment(date).days().checked_add(days)?;
        Unit::Day.moment(sum).date().map(|_| sum)
    }))
}

fn difference(call: &Call) -> Result<ArrayRef> {
    done::<Int64Type>(zip(&call.ticks(0)?.0, &call.ticks(1)?.0, Kind::Interval, i64::checked_sub))
}

pub(super) fn each_interval(call: &Call, f: fn(WideInterval) -> WideInterval) -> Result<ArrayRef> {
    let intervals = call.intervals(0)?;
    done::<IntervalMonthDayNanoType>(map(&intervals, Kind::Interval, |it| f(it.into()).narrow()))
}

fn multiply(call: &Call) -> Result<ArrayRef> {
    let factors = call.values::<Float64Type>(1)?;
    let product = |interval, factor: f64| WideInterval::from(interval).scaled(|part| part * factor);
    done::<IntervalMonthDayNanoType>(zip(&call.intervals(0)?, &factors, Kind::Interval, product))
}

fn divide(call: &Call) -> Result<ArrayRef> {
    let intervals = call.intervals(0)?;
    let divisors = call.values::<Float64Type>(1)?;
    if intervals.iter().zip(&divisors).any(|pair| matches!(pair, (Some(_), Some(0.0)))) {
        return exec_err!("division by zero");
    }
    let quotient =
        |interval, divisor: f64| WideInterval::from(interval).scaled(|part| part / divisor);
    done::<IntervalMonthDayNanoType>(zip(&intervals, &divisors, Kind::Interval, quotient))
}
