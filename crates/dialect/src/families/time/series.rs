//! `generate_series` and `range` of dates and timestamps, as tables and as arrays.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Builder, ListBuilder, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err, plan_err};
use datafusion::datasource::{MemTable, ViewTable, provider_as_source};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast, col, lit};

use super::interval::{self, WideInterval};
use super::kernel::{Call, Kernel, ticks_of};
use super::moment::{INTERVAL, Kind, TIMESTAMP, Unit};
use super::operands::{Operand, Planner, session_zone};
use super::zone::Zone;

/// The most values that a series may have if it must be held whole.
const MAX_LENGTH: usize = 1 << 24;

/// The arguments are the start, the stop, the step, whether the stop is included, and the zone.
pub(super) static SERIES: Kernel = Kernel::new(
    "time_series",
    |types| Some(DataType::new_list(types.first()?.clone(), true)),
    series,
);

impl Planner<'_> {
    pub fn is_time_series(&self, args: &[Expr]) -> bool {
        args.len() == 3 && args.iter().any(|arg| matches!(self.operand(arg), Operand::Temporal(_)))
    }

    /// The series as an array.
    pub fn series(&self, start: Expr, stop: Expr, step: Expr, includes_stop: bool) -> Result<Expr> {
        Ok(SERIES.call(self.series_arguments(start, stop, step, includes_stop)?))
    }

    fn series_arguments(
        &self,
        mut start: Expr,
        stop: Expr,
        step: Expr,
        includes_stop: bool,
    ) -> Result<[Expr; 5]> {
        // DuckDB's `range` gives plain timestamps for dates, where PostgreSQL's series gives instants.
        if !includes_stop && self.operand(&start) == Operand::Temporal(Kind::Date) {
            start = self.cast(start, &TIMESTAMP)?;
        }
        if self.operand(&step) == Operand::Number {
            return plan_err!(
                "the step of a series of times must be an interval\nhelp: write INTERVAL '1 day'"
            );
        }
        let [start, stop] = self.timestamps(start, stop)?;
        Ok([start, stop, self.cast(step, &INTERVAL)?, lit(includes_stop), self.zone()])
    }
}

fn series(call: &Call) -> Result<ArrayRef> {
    let zone = call.zone_of(0)?;
    let (starts, unit) = call.ticks(0)?;
    let stops = call.ticks(1)?.0;
    let steps = call.intervals(2)?;
    let includes_stop = call.array(3, &DataType::Boolean)?.as_boolean().has_true();
    let mut lists = ListBuilder::new(Int64Builder::new());
    for ((start, stop), step) in starts.iter().zip(&stops).zip(&steps) {
        let (Some(start), Some(stop), Some(step)) = (start, stop, step) else {
            lists.append_null();
            continue;
        };
        let direction = WideInterval::from(step).length().cmp(&0);
        if direction.is_eq() {
            return exec_err!("the step of a series cannot be zero");
        }
        let next = |ticks: &i64| unit.ticks(interval::add(unit.moment(*ticks), step, zone)?);
        let is_within =
            |ticks: &i64| stop.cmp(ticks) == direction || (includes_stop && *ticks == stop);
        for ticks in std::iter::successors(Some(start), next).take_while(is_within) {
            if lists.values_ref().values_slice().len() == MAX_LENGTH {
                return exec_err!(
                    "a series has over {MAX_LENGTH} times\n\
                     help: add multiples of an interval to the start, from a series of integers"
                );
            }
            lists.values().append_value(ticks);
        }
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}

/// Makes `generate_series` or `range` take times as PostgreSQL does. Calls with other arguments
/// still go to DataFusion's function.
pub(super) fn with_times(function: &mut Arc<TableFunction>) {
    if matches!(function.name(), "generate_series" | "range") {
        let series = Arc::new(Series(Arc::clone(function)));
        *function = Arc::new(TableFunction::new(function.name().to_owned(), series));
    }
}

#[derive(Debug)]
struct Series(Arc<TableFunction>);

impl TableFunctionImpl for Series {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let session = call.session();
        let planner = Planner { schema: &DFSchema::empty(), options: session.config_options() };
        let ([start, stop, step], true) = (call.exprs(), planner.is_time_series(call.exprs()))
        else {
            return self.0.create_table_provider_with_args(call);
        };
        let args = planner.series_arguments(
            start.clone(),
            stop.clone(),
            step.clone(),
            self.0.name() != "range",
        )?;
        // A cast that only changes an instant's label is not made at once.
        let value = |arg: &Expr| match arg {
            Expr::Cast(cast) => cast.expr.as_literal()?.cast_to(cast.field.data_type()).ok(),
            other => other.as_literal().cloned(),
        };
        let Some(values) = args.iter().map(value).collect::<Option<Vec<_>>>() else {
            return plan_err!("the arguments of {} must be constants", self.0.name());
        };
        let data_type = values[0].data_type();
        let is_instant = Kind::of(&data_type) == Some(Kind::Instant);
        let zone =
            if is_instant { Zone::of_label(session_zone(planner.options))? } else { Zone::UTC };
        if let Some(integers) = as_integers(&values, zone) {
            let table = self.0.create_table_provider_with_args(TableFunctionArgs::new(
                &integers.map(lit),
                session,
            ))?;
            let ticks = LogicalPlanBuilder::scan("series", provider_as_source(table), None)?;
            let times = ticks.project([cast(col("value"), data_type).alias("value")])?;
            return Ok(Arc::new(ViewTable::new(times.build()?, None)));
        }
        let times = SERIES.evaluate(values)?.to_array()?.as_list::<i32>().value(0);
        let batch = RecordBatch::try_from_iter([("value", times)])?;
        Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
    }
}

/// The start, stop and step in ticks, if every step has one length. Such a series is streamed.
fn as_integers(values: &[ScalarValue], zone: Zone) -> Option<[i64; 3]> {
    let [start, stop, ScalarValue::IntervalMonthDayNano(Some(step)), ..] = values else {
        return None;
    };
    if step.months != 0 || (step.days != 0 && matches!(zone, Zone::Named(_))) {
        return None;
    }
    let step =
        WideInterval::from(*step).length() / i128::from(Unit::of(&start.data_type()).nanos());
    Some([ticks_of(start)?, ticks_of(stop)?, step.try_into().ok()?])
}
