//! Turning a comparison of a function of a column into one of the column, by which scans can prune.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::kernel::from_ticks;
use super::moment::{Kind, Unit};
use super::zone::Zone;

/// The half-open range of the values of a type for which `compare`, which never decreases, gives
/// `Equal`. There is none where `zone` changes its offset, since order is not kept there.
pub(super) fn range_where(
    data_type: &DataType,
    zone: Zone,
    compare: impl Fn(i64) -> Ordering,
) -> Option<[ScalarValue; 2]> {
    let limit = match data_type {
        DataType::Date32 => i32::MAX.into(),
        DataType::Timestamp(..) => i64::MAX,
        _ => return None,
    };
    let first_above = |bound: Ordering| {
        let mut below = -limit;
        let mut above = limit;
        if compare(below) > bound || compare(above) <= bound {
            return None;
        }
        while below + 1 < above {
            let middle = below.midpoint(above);
            if compare(middle) > bound {
                above = middle;
            } else {
                below = middle;
            }
        }
        let moment = Unit::of(data_type).moment(above);
        let is_instant = Kind::of(data_type) == Some(Kind::Instant);
        let instant = if is_instant { moment } else { zone.instant(moment) };
        let ticks: ArrayRef = Arc::new(Int64Array::from(vec![above]));
        let value = ScalarValue::try_from_array(&from_ticks(&ticks, data_type).ok()?, 0).ok()?;
        zone.is_steady_at(instant.seconds).then_some(value)
    };
    Some([first_above(Ordering::Less)?, first_above(Ordering::Equal)?])
}
