//! Pruning by the ranges of floating-point columns, which leave out NaN.
//!
//! SQL ranks NaN above every number, or below if its sign bit is set. So each column has three
//! cases: within its range, all NaN, and all negative NaN. A part of a file can be skipped only if
//! no combination of the cases passes the filters.
//!
//! The sides of a GeoParquet covering are NaN together, for an empty geometry, and so share their
//! case. That is why `bbox.xmin > 1 AND bbox.xmax < 2` prunes.

use std::collections::BTreeMap;

use datafusion::arrow::array::{ArrayRef, Float64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};

use super::members::StructMembers;
use crate::geo_metadata::GeoMetadata;

/// The ranges of any further columns are not used, since each would triple the combinations.
const MAX_INDEPENDENT_COLUMNS: usize = 4;

/// The combinations of cases for the floating-point columns that some filters test.
pub(super) struct NanCases {
    /// For each column, which digit of a combination's number, in base 3, gives its case.
    digits: BTreeMap<String, u32>,
    count: usize,
}

impl NanCases {
    pub fn new(float_columns: &[String], members: &StructMembers, geo: &GeoMetadata) -> Self {
        let covering_of = |column: &String| {
            let path = members.paths.get(column)?;
            geo.covering_sides().any(|side| side == path).then_some(&path[0])
        };
        let mut columns: Vec<_> = float_columns.iter().map(|it| (covering_of(it), it)).collect();
        columns.sort_by_key(|(covering, column)| (covering.is_none(), *covering, *column));
        let together = columns.chunk_by(|(a, _), (b, _)| a.is_some() && a == b);
        let mut cases = Self { digits: BTreeMap::new(), count: 1 };
        for (columns, digit) in together.take(MAX_INDEPENDENT_COLUMNS).zip(0..) {
            cases.digits.extend(columns.iter().map(|(_, column)| ((*column).clone(), digit)));
            cases.count *= 3;
        }
        cases
    }

    /// The number of combinations.
    pub fn count(&self) -> usize {
        self.count
    }

    /// One statistic of `column` in each combination, given the one `value` that is stored.
    pub fn spread(&self, column: &Column, value: &ArrayRef) -> Option<ArrayRef> {
        let value = ScalarValue::try_from_array(value, 0).ok()?;
        let data_type = value.data_type();
        if !data_type.is_floating() {
            return value.to_array_of_size(self.count).ok();
        }
        let period = 3_usize.pow(*self.digits.get(&column.name)?);
        let ScalarValue::Float64(number) = value.cast_to(&DataType::Float64).ok()? else {
            return None;
        };
        let cases = [number.filter(|number| !number.is_nan())?, f64::NAN, -f64::NAN];
        let values = (0..self.count).map(|combination| cases[combination / period % 3]);
        cast(&Float64Array::from_iter_values(values), &data_type).ok()
    }
}
