//! Reading the values of a `Bind` message.

use std::sync::Arc;

use craton_pgtypes::{ColumnDecoder, WireType};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, Field};
use datafusion::common::ScalarValue;

use crate::error::{Result, ServerError};
use crate::types::{Base, PgType};

const BAD_BINARY: &str = "22P03";

/// Whether a value of this type is bound as its text, which the statement must then cast.
pub fn is_bound_as_text(pg_type: PgType) -> bool {
    use Base::{Json, Jsonb, Uuid};
    !pg_type.is_array
        && (pg_type.base.is_of_postgis() || [Json, Jsonb, Uuid].contains(&pg_type.base))
}

/// The type in which a value is bound.
fn bound_as(pg_type: PgType) -> WireType {
    match pg_type.held_as() {
        _ if is_bound_as_text(pg_type) => WireType::Text,
        WireType::Array(_) if is_bound_as_text(pg_type.base.into()) => {
            WireType::Array(Box::new(WireType::Text))
        }
        other => other,
    }
}

pub fn null(pg_type: PgType) -> Result<ScalarValue> {
    Ok(ScalarValue::try_new_null(&bound_as(pg_type).data_type())?)
}

/// Reads a value in the text format. An instant without an offset is in `zone`.
pub fn from_text(bytes: &[u8], pg_type: PgType, zone: &str) -> Result<ScalarValue> {
    let text =
        str::from_utf8(bytes).map_err(|_| ServerError::new("22021", "a parameter is not UTF-8"))?;
    let wire_type = match bound_as(pg_type) {
        WireType::Text => return Ok(text.into()),
        // These two are the most common by far, and planning a cast takes longer than a small query.
        WireType::Int2 | WireType::Int4 | WireType::Int8
            if let Ok(number) = text.parse::<i64>() =>
        {
            return Ok(number.into());
        }
        WireType::Float8 if let Ok(number) = text.parse::<f64>() => return Ok(number.into()),
        WireType::Numeric(_) if text.parse::<f64>().is_ok_and(|number| !number.is_finite()) => {
            WireType::Float8
        }
        WireType::Numeric(_) => {
            let (digits, exponent) =
                text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            let exponent = i64::from(exponent.parse::<i32>().unwrap_or(0));
            exact_numeric(whole.len() as i64 + exponent, fraction.len() as i64 - exponent)?
        }
        other => other,
    };
    let texts: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
    let values = craton_dialect::cast_values(&texts, &wire_type.data_type(), Some(zone))?;
    Ok(ScalarValue::try_from_array(&values, 0)?)
}

/// Reads a value in the binary format.
pub fn from_binary(bytes: &[u8], pg_type: PgType) -> Result<ScalarValue> {
    let member = match pg_type.base {
        Base::Oid => WireType::Int4,
        Base::Uuid | Base::Geometry | Base::Geography => WireType::Bytea,
        Base::Numeric if !pg_type.is_array => {
            let word = |index: usize| {
                Some(i64::from(i16::from_be_bytes(*bytes.get(2 * index..)?.first_chunk()?)))
            };
            // The second word is the power of 10,000 of the first digit, and the fourth is the scale.
            exact_numeric(4 * (word(1).unwrap_or(0) + 1), word(3).unwrap_or(0))?
        }
        other => PgType::from(other).held_as(),
    };
    let mut decoder = ColumnDecoder::new(if pg_type.is_array {
        WireType::Array(Box::new(member))
    } else {
        member
    });
    decoder.push(Some(bytes));
    let malformed = |cause| {
        ServerError::new(BAD_BINARY, format!("a parameter: {}", craton::Error::from(cause)))
    };
    let values = as_bound(decoder.finish().map_err(malformed)?, pg_type.base)?;
    Ok(match ScalarValue::try_from_array(&values, 0)? {
        ScalarValue::Utf8View(text) => ScalarValue::Utf8(text),
        other => other,
    })
}

/// Gives decoded values, or the members of arrays, the type in which they are bound.
fn as_bound(values: ArrayRef, base: Base) -> Result<ArrayRef> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        let members = as_bound(Arc::clone(lists.values()), base)?;
        let item = Arc::new(Field::new_list_field(members.data_type().clone(), true));
        return Ok(Arc::new(ListArray::new(
            item,
            lists.offsets().clone(),
            members,
            lists.nulls().cloned(),
        )));
    }
    let texts = |spell: fn(&[u8]) -> String| -> ArrayRef {
        Arc::new(
            values
                .as_binary_view()
                .iter()
                .map(|bytes| bytes.map(spell))
                .collect::<StringViewArray>(),
        )
    };
    Ok(match base {
        Base::Geometry | Base::Geography => texts(|bytes| hex::encode(bytes)),
        Base::Uuid => texts(|bytes| {
            uuid::Uuid::from_slice(bytes).map_or_else(|_| hex::encode(bytes), |it| it.to_string())
        }),
        Base::Json | Base::Jsonb => Arc::new(craton_types::JsonType::unwrap(&values)?),
        _ => values,
    })
}

/// The type that holds a number which has so many digits before its point, and so many after.
fn exact_numeric(before: i64, after: i64) -> Result<WireType> {
    let scale = after.max(0);
    let mut widths = [DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION].into_iter();
    let precision = widths.find(|width| before.max(0) + scale <= i64::from(*width));
    let too_long = || {
        let cause = "a numeric parameter has more than 76 digits\nhelp: send it as a double";
        ServerError::new("22003", cause)
    };
    Ok(WireType::Numeric(Some((precision.ok_or_else(too_long)?, scale as i8))))
}
