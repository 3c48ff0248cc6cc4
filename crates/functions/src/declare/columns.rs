//! The whole columns that a function declared with `columns` may take and return, besides geometry.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array};
use datafusion::common::{Result, exec_err};

use super::{Argument, Call, ColumnOutput, ParameterType, ResultType};

/// A whole column of numbers.
#[derive(Clone)]
pub struct Doubles(pub ArrayRef);

/// A whole column of integers.
#[derive(Clone)]
pub struct Integers(pub Int64Array);

/// A whole column of text.
#[derive(Clone)]
pub struct Texts(pub ArrayRef);

/// A constant that chooses the spheroid over the sphere.
#[derive(Clone, Copy)]
pub struct Flag(pub bool);

macro_rules! column_argument {
    ($rust:ty, $sql:ident, $is_column:literal, |$array:ident| $read:expr) => {
        impl<'a> Argument<'a> for $rust {
            const TYPE: ParameterType = ParameterType::$sql;
            const IS_COLUMN: bool = $is_column;
            type Column = &'a ArrayRef;

            fn column(call: &'a Call, position: usize) -> Self::Column {
                call.array(position)
            }

            fn value($array: &Self::Column, _: usize) -> Result<Self> {
                $read
            }
        }
    };
}

column_argument!(Doubles, Double, true, |array| Ok(Doubles(Arc::clone(array))));
column_argument!(Integers, Integer, true, |array| Ok(Integers(array.as_primitive().clone())));
column_argument!(Texts, Text, true, |array| Ok(Texts(Arc::clone(array))));
column_argument!(
    Flag,
    Boolean,
    false,
    |array| match array.as_boolean().iter().collect::<Vec<_>>()[..] {
        [Some(flag)] => Ok(Flag(flag)),
        _ => exec_err!("use_spheroid must be a constant"),
    }
);

impl ColumnOutput for Float64Array {
    const TYPE: ResultType = ResultType::DOUBLE;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self))
    }
}

impl ColumnOutput for Int64Array {
    const TYPE: ResultType = ResultType::BIGINT;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self))
    }
}

impl ColumnOutput for BooleanArray {
    const TYPE: ResultType = ResultType::BOOLEAN;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self))
    }
}
