//! Building Arrow arrays from the values of GDAL's features.

use std::sync::Arc;

use chrono::{NaiveDate, TimeDelta};
use craton_gdal::{Time, Value};
use datafusion::arrow::array::{
    ArrayRef, BinaryViewBuilder, Float64Builder, Int64Builder, ListArray, StringViewBuilder,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::error::{ParseError, excerpt};

/// Builds one column. It holds the widest type of its kind, which is narrowed at the end.
pub(super) enum Builder {
    Integers(Int64Builder),
    Reals(Float64Builder),
    Texts(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    /// Days or milliseconds, and the type that says which.
    Times(Int64Builder, DataType),
    /// The items, and the length of each list that is not NULL.
    Lists(Box<Builder>, Vec<Option<usize>>),
}

impl Builder {
    pub fn new(data_type: &DataType) -> Self {
        match data_type {
            DataType::Float32 | DataType::Float64 => Self::Reals(Float64Builder::new()),
            DataType::Utf8View => Self::Texts(StringViewBuilder::new()),
            DataType::BinaryView => Self::Bytes(BinaryViewBuilder::new()),
            DataType::List(item) => Self::Lists(Box::new(Self::new(item.data_type())), Vec::new()),
            time if time.is_temporal() => Self::Times(Int64Builder::new(), time.clone()),
            _ => Self::Integers(Int64Builder::new()),
        }
    }

    /// Appends a value, and gives its approximate size in bytes.
    pub fn append(&mut self, value: Value<'_>) -> Result<usize, ParseError> {
        let size = if let Value::Bytes(bytes) = value { 16 + bytes.len() } else { 8 };
        match (self, value) {
            (Self::Integers(values) | Self::Times(values, _), Value::Null) => values.append_null(),
            (Self::Reals(values), Value::Null) => values.append_null(),
            (Self::Texts(values), Value::Null) => values.append_null(),
            (Self::Bytes(values), Value::Null) => values.append_null(),
            (Self::Lists(_, lengths), Value::Null) => lengths.push(None),
            (Self::Integers(values), Value::Integer(value)) => values.append_value(value),
            (Self::Reals(values), Value::Real(value)) => values.append_value(value),
            (Self::Bytes(values), Value::Bytes(bytes)) => values.append_value(bytes),
            (Self::Texts(values), Value::Bytes(bytes)) => {
                values.append_value(
                    str::from_utf8(bytes)
                        .map_err(|_| ParseError::new("the text is not valid UTF-8"))?,
                );
            }
            (Self::Texts(values), Value::Time(time)) => values.append_value(time.to_string()),
            (Self::Times(values, data_type), Value::Time(time)) => {
                values.append_value(count(&time, data_type)?)
            }
            (Self::Lists(items, lengths), Value::List(values)) => {
                lengths.push(Some(values.len()));
                return values.into_iter().map(|value| items.append(value)).sum();
            }
            // When GML is read as text to keep identifiers such as 007, its numbers are text too.
            (Self::Integers(values), Value::Bytes(text)) => {
                values.append_option(parsed(text, |text| match text {
                    "true" | "false" => Some(i64::from(text == "true")),
                    number => number.parse().ok(),
                })?)
            }
            (Self::Reals(values), Value::Bytes(text)) => {
                values.append_option(parsed(text, |text| text.parse().ok())?)
            }
            _ => return Err(ParseError::new("the value is not of its column's type")),
        }
        Ok(size)
    }

    pub fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let cast = |values: ArrayRef, to: &DataType| {
            cast_with_options(&values, to, &CastOptions { safe: false, ..CastOptions::default() })
        };
        let wide: ArrayRef = match (self, data_type) {
            (Self::Times(mut values, _), DataType::Date32 | DataType::Time32(_)) => {
                cast(Arc::new(values.finish()), &DataType::Int32)?
            }
            (Self::Integers(mut values) | Self::Times(mut values, _), _) => {
                Arc::new(values.finish())
            }
            (Self::Reals(mut values), _) => Arc::new(values.finish()),
            (Self::Texts(mut values), _) => Arc::new(values.finish()),
            (Self::Bytes(mut values), _) => Arc::new(values.finish()),
            (Self::Lists(items, lengths), DataType::List(item)) => {
                let offsets =
                    OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
                let nulls = lengths.iter().map(Option::is_some).collect();
                Arc::new(ListArray::try_new(
                    Arc::clone(item),
                    offsets,
                    items.finish(item.data_type())?,
                    Some(nulls),
                )?)
            }
            (Self::Lists(items, _), _) => items.finish(data_type)?,
        };
        Ok(cast(wide, data_type)?)
    }
}

/// What `parse` makes of `text`, or NULL if that is blank.
fn parsed<T>(text: &[u8], parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, ParseError> {
    let text = String::from_utf8_lossy(text.trim_ascii());
    let wrong_type = || ParseError::new(format!("{} is not of its column's type", excerpt(&text)));
    (!text.is_empty()).then(|| parse(&text).ok_or_else(wrong_type)).transpose()
}

/// The days or milliseconds of `time`, as `data_type` counts them.
fn count(time: &Time, data_type: &DataType) -> Result<i64, ParseError> {
    let [year, month, day] = time.date;
    let of_day = time.milliseconds;
    if let DataType::Time32(_) = data_type {
        return Ok(of_day);
    }
    let date = NaiveDate::from_ymd_opt(year, month as u32, day as u32);
    let since_epoch =
        date.ok_or_else(|| ParseError::new(format!("{time} is no date")))? - NaiveDate::default();
    match (data_type, time.offset_minutes) {
        (DataType::Date32, _) => Ok(since_epoch.num_days()),
        (DataType::Timestamp(_, None), None) => Ok(since_epoch.num_milliseconds() + of_day),
        (DataType::Timestamp(_, Some(_)), Some(offset)) => {
            Ok((since_epoch - TimeDelta::minutes(offset)).num_milliseconds() + of_day)
        }
        _ => Err(ParseError::mismatch(format!(
            "found {time}, and only some of the column's times have a zone"
        ))),
    }
}
