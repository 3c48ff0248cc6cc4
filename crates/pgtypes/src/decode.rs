//! PostgreSQL's binary values as Arrow's.

use std::sync::Arc;

use craton_geometry::wkb;
use craton_types::builders::{BatchHint, ColumnBuilder, ViewBuilder};
use craton_types::{JsonType, query_error, type_name};
use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, ListArray, NullBufferBuilder, PrimitiveArray,
    StringViewArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Field, Float32Type,
    Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_err};

use crate::encode::{JSONB_VERSION, NULL_LENGTH};
use crate::numeric;
use crate::wire_type::{EPOCH_DAYS, EPOCH_MICROSECONDS, Spatial, WireType};

const AS_TEXT: &str = "help: cast the column to text in PostgreSQL";

/// Collects the values of one column. They are not trusted: a malformed one is an error.
pub struct ColumnDecoder {
    wire_type: WireType,
    /// The values end to end, as they came.
    bytes: Vec<u8>,
    /// Where each value ends in `bytes`. A NULL has no length.
    ends: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl ColumnDecoder {
    /// A decoder that has no values yet.
    pub fn new(wire_type: WireType) -> Self {
        Self { wire_type, bytes: Vec::new(), ends: Vec::new(), nulls: NullBufferBuilder::new(0) }
    }

    /// Adds a value, or NULL.
    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.ends.push(self.bytes.len());
        self.nulls.append(value.is_some());
    }

    /// Decodes the values so far as a column of [`WireType::data_type`], and starts afresh.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let nulls = self.nulls.finish();
        let values =
            Values { bytes: &self.bytes, ends: &self.ends, nulls, wire_type: &self.wire_type };
        let column = values.decode();
        self.bytes.clear();
        self.ends.clear();
        column
    }
}

/// Splits one field, which has its length before it, from the start of `bytes`. It gives `None`, and
/// leaves `bytes` in no useful state, if they end too soon.
#[inline]
pub(crate) fn split_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match split_int(bytes)? {
        NULL_LENGTH => Some(None),
        length => bytes.split_off(..length as u32 as usize).map(Some),
    }
}

#[inline]
pub(crate) fn split_int(bytes: &mut &[u8]) -> Option<i32> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(i32::from_be_bytes(*first))
}

struct Values<'a> {
    bytes: &'a [u8],
    ends: &'a [usize],
    nulls: Option<NullBuffer>,
    wire_type: &'a WireType,
}

impl Values<'_> {
    fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut start = 0;
        self.ends.iter().enumerate().map(move |(row, end)| {
            let value = &self.bytes[std::mem::replace(&mut start, *end)..*end];
            self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(value)
        })
    }

    fn malformed(&self) -> DataFusionError {
        exec_datafusion_err!("a value is not in the binary format of {}", self.wire_type)
    }

    fn sized<const N: usize>(&self, value: &[u8]) -> Result<[u8; N]> {
        value.try_into().map_err(|_| self.malformed())
    }

    fn decode(&self) -> Result<ArrayRef> {
        let unheld = |what| exec_datafusion_err!("{what} cannot be held\n{AS_TEXT}");
        let infinite = || unheld("an infinite or very distant date");
        match self.wire_type {
            WireType::Bool => {
                let read = |value| Ok(self.sized(value)? != [0]);
                let values = self.iter().map(|value| value.map(read).transpose());
                Ok(Arc::new(values.collect::<Result<BooleanArray>>()?))
            }
            WireType::Int2 => {
                self.numbers::<Int16Type>(|it| self.sized(it).map(i16::from_be_bytes))
            }
            WireType::Int4 => {
                self.numbers::<Int32Type>(|it| self.sized(it).map(i32::from_be_bytes))
            }
            WireType::Int8 => {
                self.numbers::<Int64Type>(|it| self.sized(it).map(i64::from_be_bytes))
            }
            WireType::Float4 => {
                self.numbers::<Float32Type>(|it| self.sized(it).map(f32::from_be_bytes))
            }
            WireType::Float8 => {
                self.numbers::<Float64Type>(|it| self.sized(it).map(f64::from_be_bytes))
            }
            WireType::Numeric(_) => self.decimals(),
            WireType::Text => Ok(Arc::new(self.texts(&[])?)),
            WireType::Json => Ok(JsonType::Json.wrap(self.texts(&[])?)),
            WireType::Jsonb => Ok(JsonType::Jsonb.wrap(self.texts(&[JSONB_VERSION])?)),
            WireType::Bytea => Ok(Arc::new(self.views(|value, out| {
                out.extend_from_slice(value);
                Ok(())
            })?)),
            // The greatest number stands for infinity, and overflows when the epoch is added.
            WireType::Date => self.numbers::<Date32Type>(|value| {
                let days = i32::from_be_bytes(self.sized(value)?);
                days.checked_add(EPOCH_DAYS).filter(|_| days != i32::MIN).ok_or_else(infinite)
            }),
            WireType::Timestamp | WireType::Timestamptz => self
                .numbers::<TimestampMicrosecondType>(|value| {
                    let time = i64::from_be_bytes(self.sized(value)?);
                    time.checked_add(EPOCH_MICROSECONDS)
                        .filter(|_| time != i64::MIN)
                        .ok_or_else(infinite)
                }),
            WireType::Time => {
                self.numbers::<Time64MicrosecondType>(|value| {
                    match i64::from_be_bytes(self.sized(value)?) {
                        time @ 0..86_400_000_000 => Ok(time),
                        _ => Err(unheld("the time 24:00")),
                    }
                })
            }
            WireType::Interval => self.numbers::<IntervalMonthDayNanoType>(|value| {
                let bits = i128::from_be_bytes(self.sized(value)?);
                let nanoseconds = ((bits >> 64) as i64).checked_mul(1000);
                let nanoseconds =
                    nanoseconds.ok_or_else(|| unheld("an interval of over 2.5 million hours"))?;
                Ok(IntervalMonthDayNano {
                    months: bits as i32,
                    days: (bits >> 32) as i32,
                    nanoseconds,
                })
            }),
            WireType::Spatial(spatial) => {
                let wkb = self.views(|value, out| read_geometry(spatial, value, out))?;
                Ok(spatial.geometry.wrap(wkb))
            }
            WireType::Array(member) => self.lists(member),
        }
    }

    fn numbers<T: ArrowPrimitiveType>(
        &self,
        read: impl Fn(&[u8]) -> Result<T::Native>,
    ) -> Result<ArrayRef> {
        let mut numbers = Vec::with_capacity(self.ends.len());
        for value in self.iter() {
            numbers.push(value.map_or(Ok(T::Native::default()), &read)?);
        }
        let column = PrimitiveArray::<T>::new(numbers.into(), self.nulls.clone());
        Ok(Arc::new(column.with_data_type(self.wire_type.data_type())))
    }

    fn decimals(&self) -> Result<ArrayRef> {
        let data_type = self.wire_type.data_type();
        let read = |value: &[u8], precision, scale| {
            numeric::read(value, precision, scale).ok_or_else(|| {
                exec_datafusion_err!(
                    "a numeric is NaN, or has more digits than {} holds\n\
                     help: cast the column to double precision or text in PostgreSQL",
                    type_name(&data_type)
                )
            })
        };
        match data_type {
            DataType::Decimal128(precision, scale) => {
                self.numbers::<Decimal128Type>(|value| Ok(read(value, precision, scale)?.as_i128()))
            }
            DataType::Decimal256(precision, scale) => {
                self.numbers::<Decimal256Type>(|value| read(value, precision, scale))
            }
            _ => internal_err!("a numeric is held as {data_type}"),
        }
    }

    fn views(&self, read: impl Fn(&[u8], &mut Vec<u8>) -> Result<()>) -> Result<BinaryViewArray> {
        let mut column =
            ViewBuilder::<Vec<u8>>::new(BatchHint { rows: self.ends.len(), source: None });
        for value in self.iter() {
            match value {
                Some(value) => column.push_with(|out| read(value, out))??,
                None => column.push_null(),
            }
        }
        Ok(column.into_array())
    }

    fn texts(&self, prefix: &[u8]) -> Result<StringViewArray> {
        let bytes = self.views(|value, out| {
            out.extend_from_slice(value.strip_prefix(prefix).ok_or_else(|| self.malformed())?);
            Ok(())
        })?;
        bytes.to_string_view().map_err(|_| exec_datafusion_err!("a text is not valid UTF-8"))
    }

    fn lists(&self, member: &WireType) -> Result<ArrayRef> {
        let mut members = ColumnDecoder::new(member.clone());
        let mut lengths = Vec::with_capacity(self.ends.len());
        for value in self.iter() {
            lengths.push(value.map_or(Ok(0), |value| self.push_members(value, &mut members))?);
        }
        let item = Arc::new(Field::new_list_field(member.data_type(), true));
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(ListArray::try_new(item, offsets, members.finish()?, self.nulls.clone())?))
    }

    /// Adds the members of one array, and gives their number.
    fn push_members(&self, mut array: &[u8], members: &mut ColumnDecoder) -> Result<usize> {
        let mut next = || split_int(&mut array).ok_or_else(|| self.malformed());
        let dimensions = next()?;
        let _has_null = next()?;
        let _member_oid = next()?;
        if dimensions == 0 {
            return Ok(0);
        }
        let length = usize::try_from(next()?).map_err(|_| self.malformed())?;
        if dimensions != 1 || next()? != 1 {
            return exec_err!("an array has several dimensions, or does not start at 1\n{AS_TEXT}");
        }
        for _ in 0..length {
            members.push(split_field(&mut array).ok_or_else(|| self.malformed())?);
        }
        if array.is_empty() { Ok(length) } else { Err(self.malformed()) }
    }
}

fn read_geometry(spatial: &Spatial, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let srid = wkb::read(value, out).map_err(query_error)?;
    if srid == spatial.srid || (srid.is_none() && spatial.adopts_unknown) {
        return Ok(());
    }
    exec_err!(
        "a geometry has SRID {}, but its column has {}\n\
         help: a column has one CRS; give them all the same by ST_Transform or ST_SetSRID",
        srid.unwrap_or_default(),
        spatial.srid.unwrap_or_default()
    )
}
