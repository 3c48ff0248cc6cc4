//! `round`, `trunc`, `ceil` and `floor`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Int32Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, lit};

use super::casts::{cast_to, check, convert};
use super::digits::{Rounding, round_half_even, round_places};
use super::exact::{Exact, decimal_type, shape_of, to_decimals};
use super::function::Function;
use super::kernel::{on_doubles, overflow};
use super::kind::{Kind, written};
use crate::families::family::Scope;

/// With more decimal places, a decimal would have too few digits left for the whole part.
const MAX_FIXED_PLACES: i64 = 20;

pub(super) static FUNCTIONS: &[&Function] = &[
    &ROUND,
    &rounder("trunc", &[], |args| round(args, Rounding::TowardsZero, f64::trunc)),
    &rounder("ceil", &["ceiling"], |args| round(args, Rounding::Up, f64::ceil)),
    &rounder("floor", &[], |args| round(args, Rounding::Down, f64::floor)),
];

pub(super) static ROUND: Function =
    rounder("round", &[], |args| round(args, Rounding::HalfAwayFromZero, round_half_even));

const fn rounder(
    name: &'static str,
    aliases: &'static [&'static str],
    run: fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Function {
    let returns = |types: &[DataType]| match result_shape(&types[0], types.len()) {
        Some((precision, scale)) => decimal_type(precision, scale),
        None => DataType::Float64,
    };
    Function { aliases, arity: 1..=2, returns, ..Function::new(name, 1, run) }
}

/// The precision and scale of the result, if it is a decimal. As in PostgreSQL, an integer is rounded
/// as a decimal if the places are given, and otherwise as a double.
fn result_shape(operand: &DataType, arity: usize) -> Option<(u8, i8)> {
    let whole = (operand.is_integer() && arity == 2).then_some((20, 0));
    let (precision, scale) = shape_of(operand).or(whole)?;
    let is_widest = [38, 76].contains(&precision);
    Some((precision + u8::from(!is_widest), scale))
}

/// Rounds to the places in the second argument. Without one, a float is rounded by `to_whole`.
fn round(args: &[ArrayRef], rounding: Rounding, to_whole: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let round_exact = |x: Exact, places: i32| x.rescale(places.max(-400).min(x.scale), rounding);
    let Some(shape) = result_shape(args[0].data_type(), args.len()) else {
        if args.len() == 1 {
            return on_doubles(args, |x, _| to_whole(x), overflow);
        }
        let round_double = |x: f64, places: f64| {
            let slowly = || Some(round_exact(Exact::of_double(x)?, places as i32)?.to_double());
            round_places(x, places as i32, rounding).or_else(slowly).unwrap_or(x)
        };
        return on_doubles(args, round_double, overflow);
    };
    let places = args.get(1).map_or_else(
        || ScalarValue::Int32(Some(0)).to_array(),
        |places| convert(places, &DataType::Int32),
    )?;
    let places = places.as_primitive::<Int32Type>();
    let values = match args[0].len() {
        1 => take(&args[0], &UInt32Array::from_value(0, places.len()), None)?,
        _ => Arc::clone(&args[0]),
    };
    let index_of = |row: usize| row.min(places.len() - 1);
    let rounded = to_decimals(&values, shape, |row, x| {
        // A NULL is put back below, so that it is not taken for an overflow.
        if places.is_null(index_of(row)) {
            Some(x)
        } else {
            round_exact(x, places.value(index_of(row)))
        }
    })?;
    let rounded = check(&values, rounded, "numeric")?;
    if places.null_count() == 0 {
        return Ok(rounded);
    }
    let rows = (0..rounded.len()).map(|row| places.is_valid(index_of(row)).then_some(row as u32));
    Ok(take(&rounded, &rows.collect::<UInt32Array>(), None)?)
}

/// Gives a `numeric` that is rounded to constant places just those places, so that it prints them.
pub(super) fn plan(mut call: ScalarFunction, scope: &Scope<'_>) -> Expr {
    let kind = Kind::of(&call.args[0], scope);
    let places = match (kind, call.args.get(1).map(Expr::as_literal)) {
        (Some(Kind::Numeric), None) => {
            call.args.push(lit(0i64));
            None
        }
        (Some(Kind::Decimal), None) => Some(0),
        (
            Some(Kind::Integer | Kind::Decimal | Kind::Numeric),
            Some(Some(&ScalarValue::Int64(places))),
        ) => places,
        _ => None,
    };
    let Some(places) = places.filter(|&places| places <= MAX_FIXED_PLACES) else {
        return Expr::ScalarFunction(call);
    };
    if let Some(digits) = written(&call.args[0]).and_then(Exact::to_scalar) {
        call.args[0] = lit(digits);
    }
    let is_wide = matches!(scope.type_of(&call.args[0]), Some(DataType::Decimal256(..)));
    let target = decimal_type(if is_wide { 76 } else { 38 }, places.max(0) as i8);
    cast_to(Expr::ScalarFunction(call), &target)
}
