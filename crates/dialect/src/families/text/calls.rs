//! Calls and operators whose meaning depends on the types of their operands.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::unicode;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};

use super::bytes::{BYTE_LENGTH, CONVERT_FROM, CONVERT_TO};
use super::casts::{print, stringify, type_literals};
use super::patterns::SIMILAR_TO_ESCAPE;
use super::{regex, type_of};
use crate::families::family::Scope;
use crate::families::numbers::has_free_scale;
use crate::kernel::untyped;

pub(super) fn plan_call(mut call: ScalarFunction, scope: &Scope<'_>) -> Result<Expr> {
    let args = &mut call.args;
    let is_of = |position: usize, is: fn(&DataType) -> bool| {
        args.get(position).is_some_and(|arg| is(&scope.value_type(arg)))
    };
    match call.func.name() {
        "concat" | "concat_ws" | "format" => {
            args.iter_mut().try_for_each(|arg| print(arg, scope))?;
        }
        "printf" => args.iter_mut().try_for_each(|arg| stringify(arg, scope))?,
        "typeof" if args.len() == 1 => {
            let name = craton_types::type_name(&scope.value_type(&args[0]));
            return type_of::plan(&args[0], &name);
        }
        "pg_typeof" if args.len() == 1 => {
            return type_of::plan(&args[0], &type_of::postgres_name(&args[0], scope));
        }
        "coalesce" | "greatest" | "least" | "nullif" | "make_array" => {
            type_literals(args, scope)?;
        }
        "character_length" | "octet_length" if is_of(0, DataType::is_binary) => {
            return Ok(BYTE_LENGTH.call(call.args));
        }
        "bit_length" if is_of(0, DataType::is_binary) => {
            return Ok(BYTE_LENGTH.call(call.args) * lit(8));
        }
        "encode" | "convert_from" | "sha224" | "sha256" | "sha384" | "sha512" => {
            if let Some(bytes) = args.first_mut().filter(|first| untyped(first).is_some()) {
                scope.convert(bytes, &DataType::Binary)?;
            }
        }
        "substring_of" if !is_of(1, DataType::is_string) => {
            return plan_call(ScalarFunction::new_udf(unicode::substr(), call.args), scope);
        }
        "substring_of" if args.len() == 3 => {
            let pattern = SIMILAR_TO_ESCAPE.call(args.split_off(1));
            args.push(pattern);
        }
        name @ ("substr" | "strpos" | "overlay" | "btrim" | "ltrim" | "rtrim")
            if is_of(0, DataType::is_binary) =>
        {
            let gives_bytes = name != "strpos";
            bytes_as_characters(args, scope)?;
            let result = plan_call(call, scope)?;
            return Ok(if gives_bytes { CONVERT_TO.call([result, lit("LATIN1")]) } else { result });
        }
        "substr" => {
            for count in args.iter_mut().skip(1) {
                if untyped(count).is_some() || scope.value_type(count).is_numeric() {
                    scope.convert(count, &DataType::Int64)?;
                }
            }
        }
        // A `numeric` is exact in PostgreSQL, so `to_char` rounds it by its decimal digits.
        "format_number" if args.first().is_some_and(|number| has_free_scale(number, scope)) => {
            stringify(&mut args[0], scope)?;
        }
        // PostgreSQL wants casts here, but a code is often a number, and so is a field of a date.
        name @ ("lpad" | "rpad" | "repeat" | "left" | "right" | "regexp_replace") => {
            let is_fraction = |of: &DataType| of.is_floating() || of.is_decimal();
            let has_count = name != "regexp_replace" && is_of(1, is_fraction);
            if is_of(0, DataType::is_numeric) {
                stringify(&mut args[0], scope)?;
            }
            if has_count {
                scope.convert(&mut args[1], &DataType::Int64)?;
            }
        }
        // A negative number has as many digits as its type, which for most literals is 32 bits wide.
        "to_hex" if args.len() == 1 => {
            let is_narrow = match args[0].as_literal() {
                Some(ScalarValue::Int64(Some(number))) => i32::try_from(*number).is_ok(),
                _ => matches!(scope.value_type(&args[0]), DataType::Int16 | DataType::Int32),
            };
            if is_narrow {
                args[0] = std::mem::take(&mut args[0]) & lit(i64::from(u32::MAX));
            }
        }
        _ => {}
    }
    Ok(Expr::ScalarFunction(call))
}

pub(super) fn plan_operator(mut operation: BinaryExpr, scope: &Scope<'_>) -> Result<Expr> {
    use Operator::*;
    let BinaryExpr { left, op, right } = &mut operation;
    let operands = [&mut **left, &mut **right];
    match op {
        RegexMatch | RegexNotMatch | RegexIMatch | RegexNotIMatch => {
            let mut args = Vec::from(operands.map(std::mem::take));
            if matches!(op, RegexIMatch | RegexNotIMatch) {
                args.push(lit("i"));
            }
            let matches = regex::LIKE.call(args);
            return Ok(if matches!(op, RegexMatch | RegexIMatch) { matches } else { !matches });
        }
        StringConcat => {
            let is_bytes = |operand: &Expr| scope.value_type(operand).is_binary();
            if operands.iter().all(|operand| is_bytes(operand) || untyped(operand).is_some()) {
                type_literals(operands, scope)?;
            } else {
                operands.into_iter().try_for_each(|operand| stringify(operand, scope))?;
            }
        }
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
            type_literals(operands, scope)?;
        }
        _ => {}
    }
    Ok(Expr::BinaryExpr(operation))
}

/// Makes each byte of the operands one character, so that a function of texts can serve for bytes.
pub(super) fn bytes_as_characters<'a>(
    operands: impl IntoIterator<Item = &'a mut Expr>,
    scope: &Scope<'_>,
) -> Result<()> {
    for operand in operands {
        if untyped(operand).is_some() {
            scope.convert(operand, &DataType::Binary)?;
        }
        if scope.value_type(operand).is_binary() {
            *operand = CONVERT_FROM.call([std::mem::take(operand), lit("LATIN1")]);
        }
    }
    Ok(())
}
