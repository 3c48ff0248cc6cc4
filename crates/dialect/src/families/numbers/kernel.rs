//! Loops over whole arrays that check their results at almost no cost.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};

use super::casts;

/// Applies `quick` to each pair, where an array of one value pairs with all of the other's.
///
/// `quick` also says whether its result is in doubt. It runs on the slots of NULLs too, so that its
/// loop has no branch. Only if there was a doubt does a second pass hand those rows to `careful`.
pub(super) fn zip<T: ArrowPrimitiveType>(
    left: &PrimitiveArray<T>,
    right: &PrimitiveArray<T>,
    quick: impl Fn(T::Native, T::Native) -> (T::Native, bool),
    careful: impl Fn(T::Native, T::Native) -> Result<T::Native>,
) -> Result<PrimitiveArray<T>> {
    let mut has_doubt = false;
    let mut step = |a, b| {
        let (value, is_doubtful) = quick(a, b);
        has_doubt |= is_doubtful;
        value
    };
    let mut values: Vec<_> = match (&left.values()[..], &right.values()[..]) {
        (left, &[b]) => left.iter().map(|&a| step(a, b)).collect(),
        (&[a], right) => right.iter().map(|&b| step(a, b)).collect(),
        (left, right) => left.iter().zip(right).map(|(&a, &b)| step(a, b)).collect(),
    };
    let rows = values.len();
    let nulls_of = |array: &PrimitiveArray<T>| match array.len() {
        1 => array.is_null(0).then(|| NullBuffer::new_null(rows)),
        _ => array.nulls().cloned(),
    };
    let nulls = NullBuffer::union(nulls_of(left).as_ref(), nulls_of(right).as_ref());
    if has_doubt {
        for (row, value) in values.iter_mut().enumerate() {
            let a = left.value(row.min(left.len() - 1));
            let b = right.value(row.min(right.len() - 1));
            if quick(a, b).1 && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                *value = careful(a, b)?;
            }
        }
    }
    Ok(PrimitiveArray::new(values.into(), nulls))
}

/// Numbers of any type, or their text, as doubles.
pub(super) fn doubles(array: &ArrayRef) -> Result<PrimitiveArray<Float64Type>> {
    Ok(casts::convert(array, &DataType::Float64)?.as_primitive().clone())
}

/// Applies `operation` to the first and the last of `args`, as doubles.
///
/// Where the result is infinite or NaN, `error_of` is given the operands and the result, and may name an
/// error. NaN is given without its sign bit, because Arrow sorts it first with one and last without.
pub(super) fn on_doubles(
    args: &[ArrayRef],
    operation: impl Fn(f64, f64) -> f64,
    error_of: fn(f64, f64, f64) -> Option<&'static str>,
) -> Result<ArrayRef> {
    let left = doubles(&args[0])?;
    let right = args.get(1).map_or_else(|| Ok(left.clone()), doubles)?;
    let quick = |a, b| {
        let result = operation(a, b);
        (result, !result.is_finite())
    };
    let careful = |a, b| {
        let result = operation(a, b);
        match error_of(a, b, result) {
            Some(error_of) => exec_err!("{error_of}"),
            None => Ok(if result.is_nan() { f64::NAN } else { result }),
        }
    };
    Ok(Arc::new(zip(&left, &right, quick, careful)?))
}

/// The error for an infinite result from finite operands.
pub(super) fn overflow(a: f64, b: f64, result: f64) -> Option<&'static str> {
    let is_overflow = a.is_finite() && b.is_finite() && result.is_infinite();
    is_overflow.then_some("value out of range: overflow")
}
