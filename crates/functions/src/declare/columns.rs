//! The whole columns that a function declared with `columns` may take and return, besides geometry.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array};
use datafusion::common::{Result, exec_err};

use super::{Argument, Call, ColumnOutput, ParameterType, ResultType};

/// A whole column of numbers.
#[derive(Clone)]
pub(crate) struct Doubles(pub ArrayRef);

/// A whole column of integers.
#[derive(Clone)]
pub(crate) struct Integers(pub Int64Array);

/// A whole column of text.
#[derive(Clone)]
pub(crate) struct Texts(pub ArrayRef);

/// A constant that chooses the spheroid over the sphere.
#[derive(Clone, Copy)]
pub(crate) struct Flag(pub bool);

macro_rules! column_argument {
    ($rust:ty, $sql:ident, |$array:ident| $read:expr) => {
        impl<'a> Argument<'a> for $rust {
            const TYPE: ParameterType = ParameterType::$sql;
            type Column = &'a ArrayRef;

            fn column(call: &'a Call, place: usize) -> Self::Column {
                call.array(place)
            }

            fn value($array: &Self::Column, _: usize) -> Result<Self> {
                $read
            }
        }
    };
}

column_argument!(Doubles, Double, |array| Ok(Doubles(Arc::clone(array))));
column_argument!(Integers, Integer, |array| Ok(Integers(array.as_primitive().clone())));
column_argument!(Texts, Text, |array| Ok(Texts(Arc::clone(array))));
column_argument!(Flag, Boolean, |array| match array.as_boolean().iter().collect::<Vec<_>>()[..] {
    [Some(flag)] => Ok(Flag(flag)),
    _ => exec_err!("use_spheroid must be a constant"),
});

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
