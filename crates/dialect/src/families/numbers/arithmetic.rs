//! The kernels of the arithmetic operators.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

use super::casts::convert;
use super::digits::{round_half_even, snap};
use super::function::Function;
use super::kernel::{on_doubles, overflow, zip};
use super::kind::WHOLE_DECIMAL;

const DIVISION_BY_ZERO: &str =
    "division by zero\nhelp: to get NULL instead, divide by nullif(divisor, 0)";

pub(super) static FUNCTIONS: &[&Function] = &[
    &ADD,
    &SUBTRACT,
    &MULTIPLY,
    &DIVIDE,
    &MOD,
    &SHIFT_LEFT,
    &SHIFT_RIGHT,
    &XOR,
    &INTEGER_ABS,
    &NUMERIC_ADD,
    &NUMERIC_SUBTRACT,
    &NUMERIC_MULTIPLY,
    &NUMERIC_DIVIDE,
    &NUMERIC_MOD,
];

pub(super) static ADD: Function =
    Function { arity: 2..=usize::MAX, ..operator("number_add", 2, |terms| fold(terms, add)) };

fn add(args: &[ArrayRef]) -> Result<ArrayRef> {
    if !are_integers(args) {
        return on_doubles(args, |a, b| a + b, overflow);
    }
    // Unlike `overflowing_add`, this test of the signs is vectorized.
    let quick = |a: i64, b: i64| {
        let sum = a.wrapping_add(b);
        (sum, (a ^ sum) & (b ^ sum) < 0)
    };
    on_integers(args, quick, |a, b| Ok(a + b))
}

pub(super) static SUBTRACT: Function = operator("number_subtract", 2, |args| {
    if !are_integers(args) {
        return on_doubles(args, |a, b| a - b, overflow);
    }
    let quick = |a: i64, b: i64| {
        let difference = a.wrapping_sub(b);
        (difference, (a ^ b) & (a ^ difference) < 0)
    };
    on_integers(args, quick, |a, b| Ok(a - b))
});

pub(super) static MULTIPLY: Function = operator("number_multiply", 2, |args| {
    if !are_integers(args) {
        return on_doubles(args, |a, b| a * b, overflow);
    }
    on_integers(args, i64::overflowing_mul, |a, b| Ok(a.saturating_mul(b)))
});

pub(super) static DIVIDE: Function = operator("number_divide", 2, |args| {
    if !are_integers(args) {
        return on_doubles(args, |a, b| a / b, division_fault);
    }
    let careful = |a: i128, b| a.checked_div(b).ok_or_else(division_by_zero);
    on_integers(args, |a, b| or_doubt(a.checked_div(b)), careful)
});

pub(super) static MOD: Function = operator("mod", 2, |args| {
    if !are_integers(args) {
        return on_doubles(args, |a, b| a % b, division_fault);
    }
    let careful = |a: i128, b| a.checked_rem(b).ok_or_else(division_by_zero);
    on_integers(args, |a, b| or_doubt(a.checked_rem(b)), careful)
});

pub(super) static SHIFT_LEFT: Function = bitwise("shift_left", |args| {
    let quick = |a: i64, bits: i64| {
        let shifted = a.wrapping_shl(bits as u32);
        (shifted, !(0..64).contains(&bits) || shifted.wrapping_shr(bits as u32) != a)
    };
    on_integers(args, quick, |a, bits| Ok(a << shift_of(bits)?))
});

pub(super) static SHIFT_RIGHT: Function = bitwise("shift_right", |args| {
    let quick = |a: i64, bits: i64| (a.wrapping_shr(bits as u32), !(0..64).contains(&bits));
    on_integers(args, quick, |a, bits| Ok(a >> shift_of(bits)?))
});

pub(super) static XOR: Function =
    bitwise("integer_xor", |args| on_integers(args, |a, b| (a ^ b, false), |a, b| Ok(a ^ b)));

pub(super) static INTEGER_ABS: Function = operator("integer_abs", 1, |args| {
    if !are_integers(args) {
        return on_doubles(args, |a, _| a.abs(), overflow);
    }
    on_integers(args, |a, _| a.overflowing_abs(), |a, _| Ok(a.abs()))
});

pub(super) static NUMERIC_ADD: Function = Function {
    arity: 2..=usize::MAX,
    ..Function::new("numeric_add", 2, |terms| {
        fold(terms, |pair| on_doubles(pair, decimal_sum, overflow))
    })
};

pub(super) static NUMERIC_SUBTRACT: Function = Function::new("numeric_subtract", 2, |args| {
    on_doubles(args, |a, b| decimal_sum(a, -b), overflow)
});

pub(super) static NUMERIC_MULTIPLY: Function = Function::new("numeric_multiply", 2, |args| {
    on_doubles(args, |a, b| decimal_result(a, b, a * b, (a * b).abs()), overflow)
});

pub(super) static NUMERIC_DIVIDE: Function = Function::new("numeric_divide", 2, |args| {
    on_doubles(args, |a, b| decimal_result(a, b, a / b, (a / b).abs()), division_fault)
});

pub(super) static NUMERIC_MOD: Function = Function::new("numeric_mod", 2, |args| {
    let remainder = |a: f64, b: f64| {
        let remainder = decimal_result(a, b, a % b, a.abs());
        if remainder.abs() == b.abs() { 0.0 } else { remainder }
    };
    on_doubles(args, remainder, division_fault)
});

/// An operator that gives a bigint for integers, and otherwise a double.
const fn operator(
    name: &'static str,
    arity: usize,
    run: fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Function {
    let returns = |types: &[DataType]| {
        if types.iter().all(DataType::is_integer) { DataType::Int64 } else { DataType::Float64 }
    };
    Function { returns, ..Function::new(name, arity, run) }
}

const fn bitwise(name: &'static str, run: fn(&[ArrayRef]) -> Result<ArrayRef>) -> Function {
    Function { returns: |_| DataType::Int64, ..Function::new(name, 2, run) }
}

/// Applies `operation` to the terms from left to right.
fn fold(terms: &[ArrayRef], operation: fn(&[ArrayRef]) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let step = |total, term: &ArrayRef| operation(&[total, Arc::clone(term)]);
    terms[1..].iter().try_fold(Arc::clone(&terms[0]), step)
}

fn are_integers(args: &[ArrayRef]) -> bool {
    args.iter().all(|arg| arg.data_type().is_integer())
}

fn or_doubt(result: Option<i64>) -> (i64, bool) {
    (result.unwrap_or_default(), result.is_none())
}

/// Computes in 64 bits, and again in 128 where `quick` is in doubt or an operand is unsigned.
fn on_integers(
    args: &[ArrayRef],
    quick: impl Fn(i64, i64) -> (i64, bool),
    careful: fn(i128, i128) -> Result<i128>,
) -> Result<ArrayRef> {
    let left = &args[0];
    let right = &args[args.len() - 1];
    if args.iter().any(|arg| *arg.data_type() == DataType::UInt64) {
        let left = cast(left, &WHOLE_DECIMAL)?;
        let right = cast(right, &WHOLE_DECIMAL)?;
        let careful = |a, b| bigint(careful(a, b)?).map(i128::from);
        let wide = zip::<Decimal128Type>(
            left.as_primitive(),
            right.as_primitive(),
            |_, _| (0, true),
            careful,
        )?;
        return Ok(Arc::new(wide.unary::<_, Int64Type>(|result| result as i64)));
    }
    let left = convert(left, &DataType::Int64)?;
    let right = convert(right, &DataType::Int64)?;
    let careful = |a: i64, b: i64| bigint(careful(a.into(), b.into())?);
    Ok(Arc::new(zip::<Int64Type>(left.as_primitive(), right.as_primitive(), quick, careful)?))
}

/// An integer result, which must fit in 64 bits.
pub(super) fn bigint(result: i128) -> Result<i64> {
    result.try_into().or_else(|_| {
        exec_err!("bigint out of range\nhelp: cast an operand to numeric or double precision")
    })
}

fn shift_of(bits: i128) -> Result<i128> {
    if !(0..64).contains(&bits) {
        return exec_err!("cannot shift by {bits} bits\nhelp: shift by 0 to 63");
    }
    Ok(bits)
}

fn division_by_zero() -> DataFusionError {
    exec_datafusion_err!("{DIVISION_BY_ZERO}")
}

fn division_fault(a: f64, b: f64, result: f64) -> Option<&'static str> {
    if b == 0.0 && !a.is_nan() { Some(DIVISION_BY_ZERO) } else { overflow(a, b, result) }
}

fn decimal_sum(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a + 0.0;
    }
    decimal_result(a, b, a + b, a.abs().max(b.abs()).max((a + b).abs()))
}

/// Whole operands carry no error, so their result is already the nearest double.
fn decimal_result(a: f64, b: f64, result: f64, magnitude: f64) -> f64 {
    let are_whole = round_half_even(a) == a && round_half_even(b) == b;
    if are_whole { result + 0.0 } else { snap(result, magnitude) }
}
