//! Numbers: arithmetic that never wraps, casts that round, and decimals that stay exact.
//!
//! Arrow has no counterpart of PostgreSQL's `numeric` without a scale, which is also the type of a
//! literal such as `0.1`. Such a value is held in the nearest double, and [`kind::Kind`] tells it
//! from a float by the expression that made it. Operations on it are decimal, to 15 digits.

mod accumulators;
mod aggregates;
mod arithmetic;
mod buckets;
mod casts;
mod columns;
mod digits;
mod exact;
mod extremes;
mod function;
mod kernel;
mod kind;
mod math;
mod moments;
mod operators;
mod percentile;
mod rounding;
mod series;
mod sliding;
mod spellings;
mod sum;
mod unify;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr::{Alias, ScalarFunction};
use datafusion::logical_expr::{Expr, cast};
use datafusion::sql::sqlparser::ast;

use crate::families::family::{Scope, TypeFamily};
pub use casts::NUMERIC_COLUMN;
pub use columns::{cast_without_rounding, declare_numerics, rounding_scale};
pub(crate) use function::type_of_call;
use kind::Kind;

/// The functions that count or number things, for which DataFusion gives unsigned integers.
const COUNTS: [&str; 10] = [
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "regr_count",
    "approx_distinct",
    "cardinality",
    "array_length",
    "array_ndims",
    "array_position",
];

pub(crate) struct Numbers;

impl TypeFamily for Numbers {
    fn install(&self, builder: &mut SessionStateBuilder) {
        let functions = [
            arithmetic::FUNCTIONS,
            casts::FUNCTIONS,
            columns::FUNCTIONS,
            math::FUNCTIONS,
            operators::FUNCTIONS,
            rounding::FUNCTIONS,
            spellings::FUNCTIONS,
        ];
        let functions = functions.into_iter().flatten().map(|function| function.udf());
        builder.scalar_functions().get_or_insert_default().extend(functions);
        crate::kernel::register(builder, &[&buckets::WIDTH_BUCKET]);
        builder.analyzer_rules().get_or_insert_default().push(Arc::new(columns::ExactRecursion));
        builder.aggregate_functions().iter_mut().flatten().for_each(accumulators::correct);
        builder
            .table_functions()
            .iter_mut()
            .flat_map(|all| all.values_mut())
            .for_each(series::correct);
    }

    fn rewrite_syntax(&self, expr: &mut ast::Expr) -> Result<()> {
        spellings::rewrite(expr);
        Ok(())
    }

    fn plan_type(&self, sql_type: &ast::DataType) -> Result<Option<DataType>> {
        spellings::plan_type(sql_type)
    }

    fn plan_expr(&self, expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
        let is_count = kind::name_of(&expr).is_some_and(|name| COUNTS.contains(&name));
        let planned = plan(expr, scope)?;
        if is_count && scope.type_of(&planned) == Some(DataType::UInt64) {
            return Ok(cast(planned, DataType::Int64));
        }
        Ok(planned)
    }
}

fn plan(expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
    match expr {
        // DataFusion names a call after the alias by which it was made.
        Expr::Alias(Alias { expr, name, relation, metadata }) => {
            let expr = Box::new(Numbers.plan_expr(*expr, scope)?);
            Ok(Expr::Alias(Alias { expr, name, relation, metadata }))
        }
        Expr::BinaryExpr(binary) if operators::takes_bits_of_fraction(&binary, scope) => {
            plan_err!("the operator {} takes integers\nhelp: cast the operand to bigint", binary.op)
        }
        Expr::BinaryExpr(binary) if operators::is_arithmetic(binary.op) => {
            operators::plan(binary, scope)
        }
        Expr::Negative(operand) => Ok(operators::negate(*operand, scope)),
        Expr::Cast(_) | Expr::TryCast(_) => Ok(casts::plan(expr, scope)),
        Expr::ScalarFunction(call) => plan_call(call, scope),
        Expr::AggregateFunction(_) | Expr::WindowFunction(_) => {
            aggregates::plan(unify::operands(expr, scope)?, scope)
        }
        other => unify::operands(other, scope),
    }
}

fn plan_call(mut call: ScalarFunction, scope: &Scope<'_>) -> Result<Expr> {
    let first = |call: &ScalarFunction| Kind::of(call.args.first()?, scope);
    Ok(match (call.name(), call.args.len()) {
        ("signed", 1) => spellings::plan_signed(call.args.remove(0), scope)?,
        ("numeric_column", 1) => columns::plan(call.args.remove(0), scope),
        ("numeric_value", 1) if first(&call) != Some(Kind::Double) => call.args.remove(0),
        ("to_numeric", 2) => casts::plan_to_numeric(call, scope),
        ("round" | "trunc" | "ceil" | "floor", 1 | 2) => rounding::plan(call, scope),
        ("mod", 2) => {
            let divisor = call.args.remove(1);
            return Numbers.plan_expr(call.args.remove(0) % divisor, scope);
        }
        ("abs", 1) if first(&call) == Some(Kind::Integer) => {
            arithmetic::INTEGER_ABS.call(call.args)
        }
        ("factorial", 1) => cast(Expr::ScalarFunction(call), kind::WHOLE_DECIMAL),
        ("power", 2) => math::plan_power(call, scope),
        _ => unify::operands(Expr::ScalarFunction(call), scope)?,
    })
}

/// Whether `expr` is a `numeric` whose scale is that of each value, and not of its type.
pub(crate) fn has_free_scale(expr: &Expr, scope: &Scope<'_>) -> bool {
    Kind::of(expr, scope) == Some(Kind::Numeric)
        || scope.type_of(expr) == Some(casts::NUMERIC_COLUMN)
}
