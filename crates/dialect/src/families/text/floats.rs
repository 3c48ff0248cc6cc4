//! Floats and decimals as text.

use std::fmt::{Display, LowerExp, Write};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type,
};
use datafusion::common::Result;

use crate::kernel::{Args, Kernel, TEXT};

/// The cast to text: the fewest digits that read back as the same float.
pub(super) static FLOAT_OUT: Kernel = Kernel::new(
    "float_out(float)",
    |given| match given {
        [DataType::Float16 | DataType::Float32] => Some((vec![DataType::Float32], TEXT)),
        [DataType::Float64] => Some((vec![DataType::Float64], TEXT)),
        _ => None,
    },
    |args| match args.array(0).data_type() {
        DataType::Float32 => spell::<Float32Type>(args, 1e-4_f32.into(), 1e6),
        _ => spell::<Float64Type>(args, 1e-4, 1e15),
    },
);

/// The cast to text of a `numeric` that has no fixed scale: no exponent, and no zeros at the end.
pub(super) static NUMERIC_OUT: Kernel = Kernel::new(
    "numeric_out(numeric)",
    |given| match given {
        [DataType::Float64 | DataType::Decimal128(_, 1..)] => Some((given.to_vec(), TEXT)),
        _ => None,
    },
    |args| {
        let Some(decimals) = args.array(0).as_primitive_opt::<Decimal128Type>() else {
            return spell::<Float64Type>(args, 0.0, f64::INFINITY);
        };
        args.write_texts(|row, out| {
            out.push_str(decimals.value_as_string(row).trim_end_matches('0').trim_end_matches('.'));
            Ok(decimals.is_valid(row))
        })
    },
);

/// Magnitudes from `least` up to `beyond` are written without an exponent.
fn spell<T: ArrowPrimitiveType<Native: Display + LowerExp + Into<f64>>>(
    args: &Args,
    least: f64,
    beyond: f64,
) -> Result<ArrayRef> {
    let floats = args.array(0).as_primitive::<T>();
    args.write_texts(|row, out| {
        let float = floats.value(row);
        let wide: f64 = float.into();
        if wide.is_infinite() {
            out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
        } else if wide.is_nan() || wide == 0.0 || (least..beyond).contains(&wide.abs()) {
            write!(out, "{float}")?;
        } else if let Some((digits, exponent)) = format!("{float:e}").split_once('e') {
            let sign = if exponent.starts_with('-') { '-' } else { '+' };
            write!(out, "{digits}e{sign}{:0>2}", exponent.trim_start_matches('-'))?;
        }
        Ok(floats.is_valid(row))
    })
}
