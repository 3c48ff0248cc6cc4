//! The argument that is a distance with a unit.

use craton_types::parse_length;
use datafusion::arrow::array::StringViewArray;
use datafusion::common::Result;

use crate::declare::{Argument, Call, ParameterType};

/// A text argument that is a distance with a unit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Metres(pub f64);

impl<'a> Argument<'a> for Metres {
    const TYPE: ParameterType = ParameterType::Text;
    type Column = &'a StringViewArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        <&str>::column(call, position)
    }

    fn value(texts: &Self::Column, row: usize) -> Result<Self> {
        parse_length(texts.value(row)).map(Self)
    }
}
