//! The common type of numbers that are compared, or of which one is chosen.
//!
//! DataFusion would make a decimal of a double that meets one, and a double of a 32-bit float that
//! meets a literal. It also takes the type of a `CASE` from its first branch until it is analyzed.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Projection, Subquery, cast, lit};

use super::arithmetic::{ADD, NUMERIC_ADD};
use super::casts::{cast_to, convert};
use super::exact::{Exact, shape_of};
use super::kind::{Kind, written};
use crate::families::family::Scope;
use crate::kernel::quoted;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Columns are left as they are where possible, so that scans prune by them.
    Compare,
    /// One of the operands is the result, so all are given its type.
    Choose,
}

/// Gives a common type to the operands of `expr` that must have one, if they are numbers.
pub(super) fn operands(mut expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
    use Operator::*;
    let compare = |operands| unify(operands, Purpose::Compare, scope);
    let choose = |operands| unify(operands, Purpose::Choose, scope);
    match &mut expr {
        Expr::BinaryExpr(binary) => {
            if let Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom =
                binary.op
            {
                compare(vec![&mut *binary.left, &mut *binary.right])?;
            }
        }
        Expr::Between(range) => compare(vec![&mut *range.expr, &mut *range.low, &mut *range.high])?,
        Expr::InList(test) => {
            compare(test.list.iter_mut().chain([&mut *test.expr]).collect())?;
            // A long list is searched by the bits of its floats, in which -0 differs from 0.
            let is_zero = |item: &Expr| item.as_literal().is_some_and(|it| it.to_string() == "0");
            if test.list.iter().any(is_zero) {
                match Kind::of(&test.expr, scope) {
                    Some(Kind::Real) => test.list.push(lit(-0.0f32)),
                    Some(Kind::Double) => test.list.push(lit(-0.0f64)),
                    _ => {}
                }
            }
        }
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            compare_with_rows(expr, subquery, scope)?;
        }
        Expr::Case(case) => {
            let arms =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then));
            let (mut whens, mut results): (Vec<_>, Vec<_>) = arms.unzip();
            if let Some(operand) = case.expr.as_deref_mut() {
                whens.push(operand);
                compare(whens.iter_mut().map(|it| &mut **it).collect())?;
                whens.into_iter().for_each(|it| *it = normalized(std::mem::take(it), scope));
            }
            results.extend(case.else_expr.as_deref_mut());
            choose(results)?;
        }
        Expr::ScalarFunction(call) => {
            if let "coalesce" | "greatest" | "least" | "nullif" | "make_array" = call.name() {
                choose(call.args.iter_mut().collect())?;
            }
            if call.name() == "nullif" {
                call.args.iter_mut().for_each(|it| *it = normalized(std::mem::take(it), scope));
            }
        }
        Expr::WindowFunction(call) => {
            if let ("lag" | "lead", [value, _, default]) =
                (call.fun.name(), &mut call.params.args[..])
            {
                choose(vec![value, default])?;
            }
        }
        _ => {}
    }
    Ok(expr)
}

/// A float with 0 for -0 and with one NaN for all, for the operators that compare bits.
pub(super) fn normalized(expr: Expr, scope: &Scope<'_>) -> Expr {
    match Kind::of(&expr, scope) {
        Some(Kind::Double) => ADD.call([expr, lit(0i64)]),
        Some(Kind::Real) => cast(ADD.call([expr, lit(0i64)]), DataType::Float32),
        _ => expr,
    }
}

/// Makes a double of a decimal that is compared with floats, on either side of `IN`, `ANY` or `ALL`.
fn compare_with_rows(value: &mut Expr, rows: &mut Subquery, scope: &Scope<'_>) -> Result<()> {
    let schema = rows.subquery.schema();
    let (Some(value_type), [field]) = (scope.type_of(value), &schema.fields()[..]) else {
        return Ok(());
    };
    if value_type.is_decimal() && field.data_type().is_floating() {
        *value = cast_to(std::mem::take(value), &DataType::Float64);
    } else if value_type.is_floating() && field.data_type().is_decimal() {
        let doubles = cast_to(Expr::from(schema.qualified_field(0)), &DataType::Float64);
        let projection = Projection::try_new(vec![doubles], Arc::clone(&rows.subquery))?;
        rows.subquery = Arc::new(LogicalPlan::Projection(projection));
    }
    Ok(())
}

/// Reads a literal in quotes as the kind of number that stands beside it.
pub(super) fn read_quoted(text: &str, kind: Kind) -> Result<Expr> {
    let target = match kind {
        Kind::Integer
            if text.trim_ascii().parse::<i64>().is_err() && text.parse::<u64>().is_ok() =>
        {
            DataType::UInt64
        }
        Kind::Integer => DataType::Int64,
        Kind::Decimal => match Exact::parse(text).and_then(Exact::to_scalar) {
            Some(decimal) => return Ok(lit(decimal)),
            None => DataType::Float64,
        },
        Kind::Real => DataType::Float32,
        Kind::Numeric | Kind::Double => DataType::Float64,
    };
    let value = convert(&ScalarValue::from(text).to_array()?, &target)?;
    Ok(lit(ScalarValue::try_from_array(&value, 0)?))
}

fn unify(operands: Vec<&mut Expr>, purpose: Purpose, scope: &Scope<'_>) -> Result<()> {
    let mut numbers = Vec::new();
    let mut texts = Vec::new();
    for operand in operands {
        match Kind::of(operand, scope) {
            Some(kind) => numbers.push((operand, kind)),
            None if quoted(operand).is_some() => texts.push(operand),
            None if scope.type_of(operand) == Some(DataType::Null) => {}
            None => return Ok(()),
        }
    }
    let Some(widest) = numbers.iter().map(|(_, kind)| *kind).max() else { return Ok(()) };
    for operand in texts {
        match read_quoted(quoted(operand).unwrap_or_default(), widest) {
            Ok(number) => *operand = number,
            // DataFusion makes text of them all, as in `CASE WHEN ... THEN n ELSE 'none' END`.
            Err(_) if purpose == Purpose::Choose => return Ok(()),
            Err(error) => return Err(error),
        }
        let kind = Kind::of(operand, scope).unwrap_or(widest);
        numbers.push((operand, kind));
    }
    let common = common_kind(&numbers, purpose, scope);
    for (operand, kind) in &mut numbers {
        **operand = promote(std::mem::take(*operand), *kind, common, purpose);
    }
    if purpose == Purpose::Choose {
        // DataFusion would make a decimal of an unsigned bigint and a signed literal.
        let is_unsigned = |operand: &Expr| scope.value_type(operand) == DataType::UInt64;
        if common == Kind::Integer && numbers.iter().any(|(operand, _)| is_unsigned(operand)) {
            for (operand, _) in &mut numbers {
                if let Some(Ok(unsigned)) =
                    operand.as_literal().map(|it| it.cast_to(&DataType::UInt64))
                {
                    **operand = lit(unsigned);
                }
            }
        }
        let types: Vec<_> =
            numbers.iter().filter_map(|(operand, _)| scope.type_of(operand)).collect();
        let join = |a: DataType, b: DataType| binary_numeric_coercion(&a, &b).unwrap_or(a);
        let Some(target) = types.iter().cloned().reduce(join) else { return Ok(()) };
        for ((operand, _), _) in numbers.into_iter().zip(types).filter(|(_, of)| *of != target) {
            *operand = cast(std::mem::take(operand), target.clone());
        }
    }
    Ok(())
}

/// The widest of the kinds, except that literals give way to decimals that can hold them.
fn common_kind(numbers: &[(&mut Expr, Kind)], purpose: Purpose, scope: &Scope<'_>) -> Kind {
    let widest = numbers.iter().map(|(_, kind)| *kind).max().unwrap_or(Kind::Integer);
    let is_long = |operand: &Expr| operand.as_literal().is_none() && written(operand).is_some();
    let wants_decimal = numbers.iter().any(|(operand, kind)| {
        *kind == Kind::Decimal || (purpose == Purpose::Compare && is_long(operand))
    });
    let fits = |(operand, kind): &(&mut Expr, Kind)| {
        let decimal = || written(operand)?.to_scalar().map(|decimal| decimal.data_type());
        let data_type = if *kind == Kind::Numeric { decimal() } else { scope.type_of(operand) };
        // With more places, the others' whole parts might not fit in 38 digits.
        data_type
            .is_some_and(|of| *kind != Kind::Numeric || shape_of(&of).is_some_and(|it| it.1 <= 20))
    };
    if widest == Kind::Numeric && wants_decimal && numbers.iter().all(fits) {
        return Kind::Decimal;
    }
    widest
}

fn promote(operand: Expr, kind: Kind, common: Kind, purpose: Purpose) -> Expr {
    let integer = if kind == Kind::Integer { operand.as_literal() } else { None };
    let integer = integer.and_then(|value| Exact::parse(&value.to_string()));
    match (kind, common) {
        (Kind::Numeric, Kind::Decimal) => {
            written(&operand).and_then(Exact::to_scalar).map_or(operand, lit)
        }
        (Kind::Integer, Kind::Decimal) => integer.and_then(Exact::to_scalar).map_or(operand, lit),
        (Kind::Integer, Kind::Numeric) if purpose == Purpose::Choose => match integer {
            Some(integer) => lit(integer.to_double()),
            None => NUMERIC_ADD.call([operand, lit(0i64)]),
        },
        (Kind::Decimal, Kind::Numeric) => NUMERIC_ADD.call([operand, lit(0i64)]),
        (Kind::Decimal, Kind::Double) => cast_to(operand, &DataType::Float64),
        (Kind::Integer | Kind::Decimal | Kind::Numeric, Kind::Real) => {
            // A decimal literal is read as a 32-bit float. An integer is only if that loses nothing.
            let digits = written(&operand).or(integer.filter(|it| it.to_double().abs() < 1.6e7));
            let real = digits.and_then(|digits| digits.to_string().parse::<f32>().ok());
            let is_zero = digits.is_some_and(|digits| digits.to_double() == 0.0);
            match (real.filter(|real| real.is_normal() || is_zero), purpose) {
                (Some(real), _) => lit(real),
                (None, Purpose::Compare) => cast_to(operand, &DataType::Float64),
                (None, Purpose::Choose) => cast_to(operand, &DataType::Float32),
            }
        }
        _ => operand,
    }
}
