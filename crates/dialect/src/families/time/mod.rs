//! Dates, times, timestamps and intervals.
//!
//! SQL makes its times in microseconds, and a file's column keeps its own unit. A timestamp with any
//! zone's label is an instant, to which the session's zone applies. Each operation is planned into
//! a [`kernel`], except for comparisons, whose operands are only brought to one type.

mod analyzer;
mod arithmetic;
mod calls;
mod casts;
mod construct;
mod extract;
mod field;
mod from_char;
mod interval;
mod interval_text;
mod kernel;
mod moment;
mod number_format;
mod operands;
mod order;
mod output;
mod overlaps;
mod preimage;
mod series;
mod strptime;
mod syntax;
mod template;
mod text;
mod to_char;
mod truncate;
mod zone;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast;

use self::kernel::Kernel;
use self::moment::Kind;
use self::operands::{Operand, Planner, Purpose};
pub use self::output::{instants_as_text, instants_in_zone, intervals_as, is_whole_field_column};
pub use self::syntax::respell_time_zone;
use crate::families::family::{Scope, TypeFamily};

static KERNELS: &[&Kernel] = &[
    &arithmetic::ADD_DAYS,
    &arithmetic::ADD_INTERVAL,
    &arithmetic::DIFFERENCE,
    &arithmetic::DIVIDE,
    &arithmetic::MULTIPLY,
    &arithmetic::NEGATE,
    &casts::AT_TIME_ZONE,
    &casts::CAST,
    &casts::FROM_EPOCH,
    &casts::IN_ZONE,
    &casts::ROUND,
    &casts::SATURATING_CAST,
    &casts::TRY_CAST,
    &construct::AGE,
    &construct::MAKE_DATE,
    &construct::MAKE_TIME,
    &extract::DATE_PART,
    &extract::EXTRACT,
    &from_char::PARSE,
    &number_format::FORMAT_NUMBER,
    &order::FROM_RANK,
    &order::FROM_SUMS,
    &order::LENGTH,
    &order::LENGTHS,
    &order::RANK,
    &overlaps::OVERLAPS,
    &series::SERIES,
    &to_char::FORMAT,
    &truncate::BIN,
    &truncate::TRUNCATE,
    &truncate::TRUNCATE_IN_ZONE,
];

/// DuckDB's functions that are planned by the types of their arguments.
static PLACEHOLDERS: [&crate::kernel::Kernel; 2] = [
    &crate::kernel::Kernel::placeholder("time_bucket(width, time [, origin])"),
    &crate::kernel::Kernel::placeholder("epoch_ms(time), or epoch_ms(milliseconds)"),
];

pub(crate) struct Times;

impl TypeFamily for Times {
    fn install(&self, builder: &mut SessionStateBuilder) {
        crate::kernel::register(builder, &PLACEHOLDERS);
        let kernels = KERNELS.iter().copied().chain(&construct::JUSTIFY).chain(&order::PARTS);
        let functions = builder.scalar_functions().get_or_insert_default();
        functions.iter_mut().for_each(strptime::keep_zone);
        functions.extend(kernels.map(|kernel| Arc::new(kernel.function())));
        builder
            .table_functions()
            .iter_mut()
            .flat_map(|all| all.values_mut())
            .for_each(series::with_times);
        builder.analyzer_rules().get_or_insert_default().push(Arc::new(analyzer::CoerceTimes));
    }

    fn rewrite_syntax(&self, expr: &mut ast::Expr) -> Result<()> {
        syntax::rewrite(expr)
    }

    fn plan_type(&self, sql_type: &ast::DataType) -> Result<Option<DataType>> {
        syntax::plan_type(sql_type)
    }

    fn plan_expr(&self, expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
        Planner { schema: scope.schema, options: scope.planner.options() }.plan(expr)
    }
}

fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

impl Planner<'_> {
    fn plan(&self, expr: Expr) -> Result<Expr> {
        use Operator::{Divide, Minus, Modulo, Multiply, Plus};
        match expr {
            Expr::BinaryExpr(it) if matches!(it.op, Plus | Minus | Multiply | Divide | Modulo) => {
                self.arithmetic(it)
            }
            Expr::Negative(it) if self.operand(&it) == Operand::Temporal(Kind::Interval) => {
                Ok(arithmetic::NEGATE.call([*it]))
            }
            Expr::Cast(it) if self.is_time_cast(&it.expr, it.field.data_type()) => {
                self.cast(*it.expr, it.field.data_type())
            }
            Expr::TryCast(it) if self.is_time_cast(&it.expr, it.field.data_type()) => {
                self.cast_with(&casts::TRY_CAST, *it.expr, it.field.data_type())
            }
            // DataFusion names a call after the alias by which it was made.
            Expr::Alias(mut alias) => {
                *alias.expr = self.plan(std::mem::take(&mut alias.expr))?;
                Ok(Expr::Alias(alias))
            }
            Expr::ScalarFunction(call) => self.call(call),
            Expr::AggregateFunction(call) => self.aggregate(call),
            Expr::WindowFunction(call) => self.window(*call),
            mut other => self.unify_operands(&mut other).map(|()| other),
        }
    }

    fn is_time_cast(&self, operand: &Expr, to: &DataType) -> bool {
        match Operand::of(to) {
            Operand::Temporal(_) => true,
            Operand::Text => self.operand(operand).kind().is_some(),
            _ => false,
        }
    }

    fn unify_operands(&self, expr: &mut Expr) -> Result<()> {
        let compared = match expr {
            Expr::BinaryExpr(it) if is_comparison(it.op) => vec![&mut *it.left, &mut *it.right],
            Expr::Between(it) => vec![&mut *it.expr, &mut *it.low, &mut *it.high],
            Expr::InList(it) => [&mut *it.expr].into_iter().chain(&mut it.list).collect(),
            Expr::Case(case) => {
                let branches = case.when_then_expr.iter_mut();
                let (values, mut results): (Vec<_>, Vec<_>) =
                    branches.map(|(value, result)| (&mut **value, &mut **result)).unzip();
                results.extend(case.else_expr.as_deref_mut());
                self.unify(results, Purpose::Value)?;
                let Some(operand) = case.expr.as_deref_mut() else { return Ok(()) };
                [operand].into_iter().chain(values).collect()
            }
            _ => return Ok(()),
        };
        self.unify(compared, Purpose::Comparison)
    }
}
