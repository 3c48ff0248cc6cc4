//! Arrow's values in PostgreSQL's binary form.

use std::io::Write;
use std::sync::Arc;

use craton_geometry::{Geometry, wkb};
use craton_types::{JsonType, query_error, unwrap_wkb};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, LargeListArray, RecordBatch,
    StringViewArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Field, Float32Type,
    Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    TimeUnit, i256,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::numeric;
use crate::wire_type::{EPOCH_DAYS, EPOCH_MICROSECONDS, WireType};

/// The length that stands for NULL.
pub(crate) const NULL_LENGTH: i32 = -1;
/// The byte before the text of a `jsonb`.
pub(crate) const JSONB_VERSION: u8 = 1;

/// Writes the values of one column. Times lose whatever is finer than a microsecond.
pub struct ColumnEncoder {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Bool(BooleanArray),
    Int2(ScalarBuffer<i16>),
    Int4(ScalarBuffer<i32>),
    Int8(ScalarBuffer<i64>),
    Float4(ScalarBuffer<f32>),
    Float8(ScalarBuffer<f64>),
    Numeric { unscaled: Unscaled, scale: i8, trims_zeros: bool },
    Bytes(BinaryViewArray),
    Jsonb(StringViewArray),
    Date(ScalarBuffer<i32>),
    Timestamp(ScalarBuffer<i64>),
    Interval(ScalarBuffer<IntervalMonthDayNano>),
    Spatial { wkb: BinaryViewArray, srid: Option<i32> },
    Array { offsets: OffsetBuffer<i64>, member_oid: u32, members: Box<ColumnEncoder> },
}

enum Unscaled {
    Narrow(ScalarBuffer<i128>),
    Wide(ScalarBuffer<i256>),
}

impl ColumnEncoder {
    /// An encoder of `array` as `wire_type`, which is usually [`WireType::of`] its field.
    pub fn new(array: &ArrayRef, wire_type: &WireType) -> Result<Self> {
        let own_type = wire_type.data_type();
        let values = match wire_type {
            WireType::Bool => Values::Bool(cast(array, &own_type)?.as_boolean().clone()),
            WireType::Int2 => Values::Int2(numbers::<Int16Type>(array)?),
            WireType::Int4 => Values::Int4(numbers::<Int32Type>(array)?),
            WireType::Int8 => Values::Int8(numbers::<Int64Type>(array)?),
            WireType::Float4 => Values::Float4(numbers::<Float32Type>(array)?),
            WireType::Float8 => Values::Float8(numbers::<Float64Type>(array)?),
            WireType::Numeric(declared) => {
                let decimals = cast(array, &own_type)?;
                let (unscaled, scale) = match decimals.as_primitive_opt::<Decimal128Type>() {
                    Some(narrow) => (Unscaled::Narrow(narrow.values().clone()), narrow.scale()),
                    None => {
                        let wide = decimals.as_primitive::<Decimal256Type>();
                        (Unscaled::Wide(wide.values().clone()), wide.scale())
                    }
                };
                Values::Numeric { unscaled, scale, trims_zeros: declared.is_none() }
            }
            WireType::Text | WireType::Json => Values::Bytes(texts(array)?.to_binary_view()),
            WireType::Jsonb => Values::Jsonb(texts(array)?),
            WireType::Bytea => Values::Bytes(cast(array, &own_type)?.as_binary_view().clone()),
            WireType::Date => Values::Date(numbers::<Date32Type>(array)?),
            WireType::Time => Values::Int8(numbers::<Int64Type>(&cast(array, &own_type)?)?),
            WireType::Timestamp | WireType::Timestamptz => {
                let zone = match array.data_type() {
                    DataType::Timestamp(_, zone) => zone.clone(),
                    _ => None,
                };
                let times = cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone))?;
                Values::Timestamp(numbers::<Int64Type>(&times)?)
            }
            WireType::Interval => {
                let field = Field::new("", array.data_type().clone(), true);
                let intervals = craton_dialect::intervals_as(&field, array, &own_type)?;
                let intervals = intervals.as_ref().map_or(array, |(_, intervals)| intervals);
                Values::Interval(numbers::<IntervalMonthDayNanoType>(intervals)?)
            }
            WireType::Spatial(spatial) => {
                Values::Spatial { wkb: unwrap_wkb(array)?, srid: spatial.srid }
            }
            WireType::Array(member) => {
                let lists = large_lists(array)?;
                Values::Array {
                    offsets: lists.offsets().clone(),
                    member_oid: member.oid().unwrap_or_default(),
                    members: Box::new(Self::new(lists.values(), member)?),
                }
            }
        };
        Ok(Self { values, nulls: array.logical_nulls() })
    }

    /// Appends the length of the value in `row` as four bytes, and then the value. That is how a
    /// field stands in a row of `COPY`, in a `DataRow` message and in an array.
    pub fn append(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_null(row) {
            out.extend(NULL_LENGTH.to_be_bytes());
            return Ok(());
        }
        let start = out.len() + 4;
        out.extend([0; 4]);
        self.append_value(row, out)?;
        let Ok(length) = i32::try_from(out.len() - start) else {
            return exec_err!("a value is larger than 2 GB");
        };
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn append_value(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let out_of_range = || exec_datafusion_err!("a date is out of range");
        match &self.values {
            Values::Bool(values) => out.push(values.value(row).into()),
            Values::Int2(values) => out.extend(values[row].to_be_bytes()),
            Values::Int4(values) => out.extend(values[row].to_be_bytes()),
            Values::Int8(values) => out.extend(values[row].to_be_bytes()),
            Values::Float4(values) => out.extend(values[row].to_be_bytes()),
            Values::Float8(values) => out.extend(values[row].to_be_bytes()),
            Values::Numeric { unscaled, scale, trims_zeros } => {
                // This is room for the 77 digits of the largest number of 256 bits, and a sign.
                let mut digits = [0; 80];
                let mut room = &mut digits[..];
                match unscaled {
                    Unscaled::Narrow(values) => write!(room, "{}", values[row])?,
                    Unscaled::Wide(values) => write!(room, "{}", values[row])?,
                }
                let unused = room.len();
                let text = String::from_utf8_lossy(&digits[..digits.len() - unused]);
                numeric::write(&text, *scale, *trims_zeros, out);
            }
            Values::Bytes(values) => out.extend_from_slice(values.value(row)),
            Values::Jsonb(values) => {
                out.push(JSONB_VERSION);
                out.extend_from_slice(values.value(row).as_bytes());
            }
            // The least number would be read as `-infinity`.
            Values::Date(days) => {
                let days = days[row].checked_sub(EPOCH_DAYS).filter(|days| *days != i32::MIN);
                out.extend(days.ok_or_else(out_of_range)?.to_be_bytes());
            }
            Values::Timestamp(times) => {
                let time =
                    times[row].checked_sub(EPOCH_MICROSECONDS).filter(|time| *time != i64::MIN);
                out.extend(time.ok_or_else(out_of_range)?.to_be_bytes());
            }
            Values::Interval(intervals) => {
                let IntervalMonthDayNano { months, days, nanoseconds } = intervals[row];
                out.extend((nanoseconds / 1000).to_be_bytes());
                out.extend(days.to_be_bytes());
                out.extend(months.to_be_bytes());
            }
            Values::Spatial { wkb, srid } => {
                let geometry = Geometry::parse(wkb.value(row)).map_err(query_error)?;
                wkb::write_extended(geometry, *srid, out);
            }
            Values::Array { offsets, member_oid, members } => {
                let mut rows = offsets[row] as usize..offsets[row + 1] as usize;
                let dimensions = u32::from(!rows.is_empty());
                let has_null = u32::from(rows.clone().any(|member| members.is_null(member)));
                out.extend(
                    [dimensions, has_null, *member_oid].map(u32::to_be_bytes).as_flattened(),
                );
                if !rows.is_empty() {
                    let first_subscript = 1;
                    out.extend(
                        [rows.len() as u32, first_subscript].map(u32::to_be_bytes).as_flattened(),
                    );
                }
                rows.try_for_each(|member| members.append(member, out))?;
            }
        }
        Ok(())
    }
}

/// Unlike Arrow's plain cast, this fails where a value does not fit.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn numbers<T: ArrowPrimitiveType>(array: &ArrayRef) -> Result<ScalarBuffer<T::Native>> {
    Ok(cast(array, &T::DATA_TYPE)?.as_primitive::<T>().values().clone())
}

/// The values as text, which is JSON for those that are nested.
fn texts(array: &ArrayRef) -> Result<StringViewArray> {
    if JsonType::of(array.data_type()).is_some() {
        return JsonType::unwrap(array);
    }
    let mut array = Arc::clone(array);
    if array.data_type().is_nested() {
        let exported = craton_types::geoarrow::export(&RecordBatch::try_from_iter([("", array)])?)?;
        let readable = craton_formats::readable(&exported)?;
        array = Arc::clone(readable.column(0));
        if let Some((_, json)) = craton_formats::nested_as_text(readable.schema().field(0), &array)?
        {
            array = json;
        }
    }
    Ok(cast(&array, &DataType::Utf8View)?.as_string_view().clone())
}

/// The lists with offsets of 64 bits, whichever layout they had.
fn large_lists(array: &ArrayRef) -> Result<LargeListArray> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
        array.data_type()
    else {
        return exec_err!("{} is not an array", craton_types::type_name(array.data_type()));
    };
    Ok(cast(array, &DataType::LargeList(Arc::clone(item)))?.as_list().clone())
}
