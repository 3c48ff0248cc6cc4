//! ORC's timestamps, which have both nanosecond precision and any year. An Arrow timestamp can have
//! only one of those.
//!
//! They are decoded as decimals, and then converted to the unit of their column.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;

use crate::columns::map_leaves;

/// The type in which the library can decode any timestamp exactly.
const EXACT: DataType = DataType::Decimal128(38, 9);

/// The type to ask the library for.
pub(super) fn as_decoded(data_type: &DataType) -> DataType {
    map_leaves(data_type, &mut |leaf| match leaf {
        DataType::Timestamp(..) => EXACT,
        other => other.clone(),
    })
}

pub(super) fn in_unit(data_type: &DataType, unit: TimeUnit) -> DataType {
    map_leaves(data_type, &mut |leaf| match leaf {
        DataType::Timestamp(_, zone) => DataType::Timestamp(unit, zone.clone()),
        other => other.clone(),
    })
}

/// What some timestamps need of their type.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct TimestampNeeds {
    /// Some have digits beyond microseconds.
    pub nanoseconds: bool,
    /// Some lie outside the years 1677 to 2262.
    pub far_dates: bool,
}

/// Converts a column that was read [`as_decoded`] to the `wanted` type, dropping digits beyond its
/// unit. Records in `needs` what an exact type would need.
pub(super) fn convert(
    decoded: &ArrayRef,
    wanted: &DataType,
    needs: &mut TimestampNeeds,
) -> Result<ArrayRef, ArrowError> {
    let children: Vec<&DataType> = match wanted {
        _ if decoded.data_type() == wanted => return Ok(Arc::clone(decoded)),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        DataType::List(item) | DataType::Map(item, _) => vec![item.data_type()],
        _ => Vec::new(),
    };
    let data = if let DataType::Timestamp(unit, _) = wanted {
        let seen = std::cell::Cell::new(*needs);
        let counts =
            decoded.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(|exact| {
                // Dividing 128 bits is slow, and most times fit in 64.
                let near = i64::try_from(exact).ok();
                let micros = near
                    .map_or_else(|| exact.div_euclid(1000), |near| near.div_euclid(1000).into());
                seen.set(TimestampNeeds {
                    nanoseconds: seen.get().nanoseconds || micros * 1000 != exact,
                    far_dates: seen.get().far_dates || near.is_none(),
                });
                let count =
                    if *unit == TimeUnit::Nanosecond { near } else { micros.try_into().ok() };
                count.ok_or_else(|| ArrowError::ComputeError("a timestamp is out of range".into()))
            })?;
        *needs = seen.get();
        counts.into_data().into_builder()
    } else {
        let data = decoded.to_data();
        let pairs = data.child_data().iter().zip(children);
        let children = pairs.map(|(child, wanted)| {
            Ok(convert(&make_array(child.clone()), wanted, needs)?.to_data())
        });
        let children = children.collect::<Result<_, ArrowError>>()?;
        data.into_builder().child_data(children)
    };
    data.data_type(wanted.clone()).build().map(make_array)
}
