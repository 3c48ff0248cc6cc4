//! The syntax of numbers: operators, long literals and the names of types.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{self as logical, lit};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, ExactNumberInfo, Expr, UnaryOperator, Value,
};

use super::arithmetic::ADD;
use super::casts::NUMERIC_COLUMN;
use super::digits::DOUBLE_DIGITS;
use super::exact::Exact;
use super::function::Function;
use super::kernel::doubles;
use crate::families::family::Scope;
use crate::syntax::{call, cast, take, text};

pub(super) static FUNCTIONS: &[&Function] = &[
    // A literal with more digits than a double holds. It keeps them for a decimal that it may meet.
    &Function::new("numeric_literal", 1, |args| Ok(Arc::new(doubles(&args[0])?))),
    // The operand of a minus sign, which DataFusion would refuse if it were unsigned or a duration.
    &Function {
        takes_only_numbers: false,
        returns: |types| types[0].clone(),
        ..Function::new("signed", 1, |args| Ok(Arc::clone(&args[0])))
    },
];

pub(super) fn plan_signed(mut operand: logical::Expr, scope: &Scope<'_>) -> Result<logical::Expr> {
    match scope.type_of(&operand) {
        Some(of) if of.is_unsigned_integer() => operand = ADD.call([operand, lit(0i64)]),
        Some(DataType::Duration(_)) => {
            scope.convert(&mut operand, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        }
        _ => {}
    }
    Ok(operand)
}

pub(super) fn rewrite(expr: &mut Expr) {
    match expr {
        Expr::BinaryOp { left, op: BinaryOperator::BitwiseXor | BinaryOperator::PGExp, right } => {
            *expr = call("power", [take(left), take(right)]);
        }
        // DuckDB's `//` divides as PostgreSQL's `/` does.
        Expr::BinaryOp { op: op @ BinaryOperator::DuckIntegerDivide, .. } => {
            *op = BinaryOperator::Divide
        }
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: operand } => {
            let left = Box::new(take(operand));
            let right = Box::new(Expr::value(Value::Number("-1".to_owned(), false)));
            *expr = Expr::BinaryOp { left, op: BinaryOperator::PGBitwiseXor, right };
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand }
            if !matches!(**operand, Expr::Value(_) | Expr::Interval(_)) =>
        {
            **operand = call("signed", [take(operand)]);
        }
        Expr::Value(value) => {
            if let Value::Number(digits, _) = &value.value
                && is_long(digits)
            {
                let literal = call("numeric_literal", [text(digits)]);
                let is_whole = digits.bytes().all(|digit| digit.is_ascii_digit());
                *expr = if is_whole { as_decimal(digits).unwrap_or(literal) } else { literal };
            }
        }
        Expr::Cast { kind, expr: operand, data_type, .. } if is_bare_numeric(data_type) => {
            let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            let exact = digits_of(operand).and_then(|digits| as_decimal(&digits));
            let is_try = Expr::value(Value::Boolean(is_try));
            *expr = exact.unwrap_or_else(|| call("to_numeric", [take(operand), is_try]));
        }
        _ => {}
    }
}

/// Whether DataFusion would read a literal as a double that prints as another number.
fn is_long(digits: &str) -> bool {
    if digits.len() <= DOUBLE_DIGITS as usize && !digits.contains(['e', 'E']) {
        return false;
    }
    let is_integer = digits.parse::<u64>().is_ok() || digits.parse::<i64>().is_ok();
    if is_integer {
        return false;
    }
    let Some(exact) = Exact::parse(digits) else { return false };
    Exact::of_double(exact.to_double()).is_none_or(|double| !double.equals(exact))
}

/// The text of a literal, with or without quotes.
fn digits_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) | Value::SingleQuotedString(digits) => Some(digits.clone()),
            _ => None,
        },
        Expr::Nested(inner) => digits_of(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", digits_of(expr)?)),
        Expr::Function(function) if crate::syntax::name_of(function) == "numeric_literal" => {
            Some(function.args.to_string().trim_matches(['(', '\'', ')']).to_owned())
        }
        _ => None,
    }
}

/// A constant of the decimal type that has just these digits.
fn as_decimal(digits: &str) -> Option<Expr> {
    let ScalarValue::Decimal128(_, precision, scale) = Exact::parse(digits)?.to_scalar()? else {
        return None;
    };
    let shape = ExactNumberInfo::PrecisionAndScale(precision.into(), scale.into());
    Some(cast(text(digits), ast::DataType::Decimal(shape)))
}

pub(super) fn is_bare_numeric(sql_type: &ast::DataType) -> bool {
    use ast::DataType::{Dec, Decimal, Numeric};
    matches!(
        sql_type,
        Numeric(ExactNumberInfo::None)
            | Decimal(ExactNumberInfo::None)
            | Dec(ExactNumberInfo::None)
    )
}

pub(super) fn plan_type(sql_type: &ast::DataType) -> Result<Option<DataType>> {
    use ExactNumberInfo::{Precision, PrecisionAndScale};
    use ast::DataType::{Decimal, Float, Numeric};
    Ok(match sql_type {
        Float(Precision(1..=24)) => Some(DataType::Float32),
        Float(ExactNumberInfo::None | Precision(25..=53)) => Some(DataType::Float64),
        Float(_) => return plan_err!("the precision of {sql_type} must be from 1 to 53 bits"),
        Numeric(
            Precision(77..) | PrecisionAndScale(77.., _) | PrecisionAndScale(_, ..-76 | 77..),
        )
        | Decimal(
            Precision(77..) | PrecisionAndScale(77.., _) | PrecisionAndScale(_, ..-76 | 77..),
        ) => {
            return plan_err!("{sql_type} has too many digits\nhelp: a numeric holds up to 76");
        }
        // DuckDB's integers. No integer type here has 128 bits, so the widest has 38 digits.
        ast::DataType::UTinyInt => Some(DataType::UInt8),
        ast::DataType::USmallInt => Some(DataType::UInt16),
        ast::DataType::Custom(name, _) if name.to_string().eq_ignore_ascii_case("uinteger") => {
            Some(DataType::UInt32)
        }
        ast::DataType::UBigInt => Some(DataType::UInt64),
        ast::DataType::HugeInt => Some(DataType::Decimal128(38, 0)),
        other => is_bare_numeric(other).then_some(NUMERIC_COLUMN),
    })
}
