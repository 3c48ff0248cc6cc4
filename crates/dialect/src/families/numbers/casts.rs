//! Casts to numbers. They round where Arrow's truncate, and read text as PostgreSQL does.

use std::str::FromStr;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, Float64Array, PrimitiveArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Decimal256Type, DecimalType, Float32Type, Float64Type, Int64Type, UInt64Type,
};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{self as logical, Cast, Expr, TryCast, lit};

use super::digits::{DOUBLE_DIGITS, Rounding, round_half_even, round_significant};
use super::exact::{Exact, map_exact, shape_of, to_decimals};
use super::function::Function;
use super::kind::{Kind, WHOLE_DECIMAL, written};
use super::rounding::ROUND;
use crate::families::family::Scope;
use crate::kernel::plain;

/// The type of a table's column that is declared `numeric`. The column refuses a value that would
/// lose digits.
pub const NUMERIC_COLUMN: DataType = DataType::Decimal128(38, 19);

/// The significant digits that PostgreSQL keeps of a `real`.
const REAL_DIGITS: i32 = 6;

pub(super) static FUNCTIONS: &[&Function] = &[&CAST_NUMBER, &TO_NUMERIC, &NUMERIC_VALUE];

/// `cast_number(value, NULL of the target type, whether a failure gives NULL)`.
static CAST_NUMBER: Function = Function {
    takes_only_numbers: false,
    returns: |types| types[1].clone(),
    ..Function::new("cast_number", 3, |args| {
        let convert = if is_true(&args[2]) { try_convert } else { convert };
        convert(&args[0], args[1].data_type())
    })
};

/// `to_numeric(value, whether a failure gives NULL)` is the cast to `numeric` without a scale.
pub(super) static TO_NUMERIC: Function = Function {
    takes_only_numbers: false,
    ..Function::new("to_numeric", 2, |args| {
        let numerics = to_numerics(&args[0])?;
        if is_true(&args[1]) { Ok(numerics) } else { check(&args[0], numerics, "numeric") }
    })
};

/// `numeric_value(x)` marks a column of a subquery as a `numeric`, and changes none of its digits.
static NUMERIC_VALUE: Function = Function {
    returns: |types| types[0].clone(),
    ..Function::new("numeric_value", 1, |args| Ok(Arc::clone(&args[0])))
};

fn is_true(flag: &ArrayRef) -> bool {
    flag.as_boolean_opt().is_some_and(|flag| flag.true_count() > 0)
}

/// Plans a `Cast` or a `TryCast`. One that loses nothing stays as it is, so that scans still prune.
pub(super) fn plan(expr: Expr, scope: &Scope<'_>) -> Expr {
    let is_try = matches!(expr, Expr::TryCast(_));
    let (Expr::Cast(Cast { expr: operand, field })
    | Expr::TryCast(TryCast { expr: operand, field })) = &expr
    else {
        return expr;
    };
    let target = field.data_type();
    let source = if target.is_numeric() { scope.type_of(operand) } else { None };
    let needs_kernel = source.as_ref().map(plain).is_some_and(|source| {
        source.is_string() || (source.is_numeric() && !is_left_to_arrow(source, target))
    });
    let is_safe_constant = operand.as_literal().is_some_and(|constant| {
        constant.data_type().is_integer() && target.is_integer() && constant.cast_to(target).is_ok()
    });
    if !needs_kernel || is_safe_constant {
        return expr;
    }
    let operand = Expr::clone(operand);
    let operand = match (Kind::of(&operand, scope), written(&operand)) {
        (_, Some(digits)) if !target.is_floating() => digits.to_scalar().map_or(operand, lit),
        (Some(Kind::Numeric), _) if target.is_integer() => ROUND.call([operand, lit(0i64)]),
        (Some(Kind::Real | Kind::Double), _) if target.is_decimal() => {
            TO_NUMERIC.call([operand, lit(is_try)])
        }
        _ => operand,
    };
    call_cast(operand, target, is_try)
}

/// Whether Arrow's cast between two types of number cannot fail and gives PostgreSQL's result.
fn is_left_to_arrow(source: &DataType, target: &DataType) -> bool {
    let is_wider = target.primitive_width() > source.primitive_width();
    let is_wider_integer = target.is_integer()
        && is_wider
        && (target.is_signed_integer() || source.is_unsigned_integer());
    source == target
        || (source.is_integer() && (is_wider_integer || target.is_floating()))
        || (source.is_floating() && target.is_floating() && is_wider)
}

/// Casts a number to another type of number, by [`convert`].
pub(super) fn cast_to(operand: Expr, target: &DataType) -> Expr {
    call_cast(operand, target, false)
}

fn call_cast(operand: Expr, target: &DataType, is_try: bool) -> Expr {
    let null = ScalarValue::try_new_null(target).unwrap_or(ScalarValue::Null);
    CAST_NUMBER.call([operand, lit(null), lit(is_try)])
}

/// A number that is exact already keeps all its digits as a `numeric`.
pub(super) fn plan_to_numeric(mut call: ScalarFunction, scope: &Scope<'_>) -> Expr {
    match Kind::of(&call.args[0], scope) {
        Some(Kind::Integer) => cast_to(call.args.remove(0), &WHOLE_DECIMAL),
        Some(Kind::Decimal | Kind::Numeric) => call.args.remove(0),
        None if matches!(call.args[0], Expr::Placeholder(_)) => {
            logical::cast(call.args.remove(0), DataType::Float64)
        }
        _ => Expr::ScalarFunction(call),
    }
}

fn to_numerics(array: &ArrayRef) -> Result<ArrayRef> {
    let doubles = try_convert(array, &DataType::Float64)?;
    let doubles = doubles.as_primitive::<Float64Type>();
    let rounded = |digits| doubles.unary(|x| round_significant(x, digits));
    let numerics: Float64Array = match array.data_type() {
        DataType::Float64 => rounded(DOUBLE_DIGITS),
        DataType::Float32 | DataType::Float16 => rounded(REAL_DIGITS),
        text if text.is_string() => {
            // A long whole number is an identifier or an amount, and no digit of it may change.
            let texts = cast(array, &DataType::Utf8View)?;
            let is_kept = |x: f64, text| {
                let both = || Exact::of_double(x).zip(Exact::parse(text));
                x.abs() < 1e15 || both().is_none_or(|(kept, given)| kept.equals(given))
            };
            let pairs = doubles.iter().zip(texts.as_string_view());
            pairs.map(|(x, text)| is_kept(x?, text?).then_some(x? + 0.0)).collect()
        }
        _ => doubles.clone(),
    };
    Ok(Arc::new(numerics))
}

/// Casts numbers or text to a type of number.
pub(super) fn convert(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    if array.data_type() == target {
        return Ok(Arc::clone(array));
    }
    check(array, try_convert(array, target)?, &sql_name(target))
}

/// Does as [`convert`], with NULL for each value that fails.
fn try_convert(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let source = array.data_type();
    let is_number = source.is_numeric() || source.is_string();
    let is_widened = source.is_integer() && shape_of(target).is_none_or(|(_, scale)| scale >= 0);
    let converted: ArrayRef = if source == target || !is_number || is_widened {
        Arc::clone(array)
    } else if let Some(shape) = shape_of(target) {
        to_decimals(array, shape, |_, x| (*target != NUMERIC_COLUMN || survives(x)).then_some(x))?
    } else if source.is_string() {
        let texts = cast(array, &DataType::Utf8View)?;
        // Rust reads a number that is too large as infinity, and one that is too small as zero.
        let is_faithful = |x: f64, text: &str| {
            let is_zero = |exact: Exact| exact.units == Default::default();
            (x != 0.0 && !x.is_infinite()) || Exact::parse(text).is_none_or(is_zero)
        };
        match target {
            DataType::Float64 => parse::<Float64Type>(&texts, is_faithful),
            DataType::UInt64 => parse::<UInt64Type>(&texts, |_, _| true),
            integer if integer.is_integer() => parse::<Int64Type>(&texts, |_, _| true),
            _ => parse::<Float32Type>(&texts, |x, text| is_faithful(x.into(), text)),
        }
    } else if source.is_decimal() && target.is_integer() {
        to_decimals(array, (20, 0), |_, x| Some(x))?
    } else if source.is_decimal() {
        Arc::new(map_exact::<_, Float64Array>(array, |_, x| Some(x.to_double()))?)
    } else {
        let doubles = cast(array, &DataType::Float64)?;
        let doubles = doubles.as_primitive::<Float64Type>();
        match target {
            DataType::Float32 => Arc::new(doubles.unary_opt::<_, Float32Type>(|x| {
                Some(x as f32).filter(|real| real.is_finite() || !x.is_finite())
            })),
            _ if target.is_integer() => Arc::new(doubles.unary::<_, Float64Type>(round_half_even)),
            _ => Arc::new(doubles.clone()),
        }
    };
    Ok(if converted.data_type() == target { converted } else { cast(&converted, target)? })
}

/// Whether a [`NUMERIC_COLUMN`] keeps all the digits of `x`, or at least as many as a double would.
fn survives(x: Exact) -> bool {
    x.rescale(19, Rounding::TowardsZero).is_some_and(|kept| {
        kept.equals(x) || !Decimal256Type::is_valid_decimal_precision(kept.units, 14)
    })
}

fn parse<T: ArrowPrimitiveType<Native: FromStr>>(
    texts: &ArrayRef,
    is_faithful: impl Fn(T::Native, &str) -> bool,
) -> ArrayRef {
    let read = |text: &str| text.trim_ascii().parse().ok().filter(|&x| is_faithful(x, text));
    Arc::new(texts.as_string_view().iter().map(|text| read(text?)).collect::<PrimitiveArray<T>>())
}

/// Reports the first value of `source` that became NULL in `result`.
pub(super) fn check(source: &ArrayRef, result: ArrayRef, type_name: &str) -> Result<ArrayRef> {
    if result.null_count() <= source.logical_null_count() {
        return Ok(result);
    }
    let row = (0..source.len()).find(|&row| result.is_null(row) && source.is_valid(row));
    let value = array_value_to_string(source, row.unwrap_or_default())?;
    let is_whole = value.trim_ascii().parse::<i128>().is_ok();
    let is_number =
        is_whole || (!result.data_type().is_integer() && Exact::parse(&value).is_some());
    if source.data_type().is_string() && !is_number {
        return exec_err!(
            "invalid input syntax for type {type_name}: {value:?}\n\
             help: TRY_CAST gives NULL for text that is not such a number"
        );
    }
    let help = match type_name {
        "numeric" => {
            "give it a precision and a scale, as in numeric(38, 2), or use double precision"
        }
        _ => "cast to a wider type",
    };
    exec_err!("{value} is out of range for type {type_name}\nhelp: {help}")
}

fn sql_name(data_type: &DataType) -> String {
    let name = match data_type {
        DataType::Int8 => "tinyint",
        DataType::Int16 => "smallint",
        DataType::Int32 => "integer",
        DataType::Int64 => "bigint",
        DataType::UInt8 => "tinyint unsigned",
        DataType::UInt16 => "smallint unsigned",
        DataType::UInt32 => "integer unsigned",
        DataType::UInt64 => "bigint unsigned",
        DataType::Float64 => "double precision",
        &NUMERIC_COLUMN => "numeric",
        other => match shape_of(other) {
            Some((precision, scale)) => return format!("numeric({precision}, {scale})"),
            None => "real",
        },
    };
    name.to_owned()
}
