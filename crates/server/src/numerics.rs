//! Decimals as PostgreSQL's `numeric`. The library's encoder holds only 28 digits.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, RecordBatch, StringArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use pgwire::api::results::{FieldFormat, FieldInfo};

/// The batch with its decimals as the texts or bytes to be sent, which the encoder passes on.
pub fn encoded(batch: RecordBatch, fields: &[FieldInfo]) -> Result<RecordBatch> {
    let (schema, mut columns, _) = batch.clone().into_parts();
    if columns.is_empty() {
        return Ok(batch);
    }
    let mut described = Vec::new();
    for ((column, field), info) in columns.iter_mut().zip(schema.fields()).zip(fields) {
        *column = encode(column, info.format())?;
        described.push(field.as_ref().clone().with_data_type(column.data_type().clone()));
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(described)), columns)?)
}

fn encode(array: &ArrayRef, format: FieldFormat) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::List(item) if item.data_type().is_decimal() => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = encode(&values, format)?;
            let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
            Ok(Arc::new(ListArray::try_new(item, offsets, values, nulls)?))
        }
        decimal if decimal.is_decimal() => {
            // A column that is declared without a scale pads its values with zeros, which are not
            // part of them.
            let is_free = *decimal == craton_dialect::NUMERIC_COLUMN;
            let texts = cast(array, &DataType::Utf8)?;
            let texts = texts.as_string::<i32>().iter().map(|text| {
                if is_free { Some(text?.trim_end_matches('0').trim_end_matches('.')) } else { text }
            });
            Ok(match format {
                FieldFormat::Text => Arc::new(texts.collect::<StringArray>()),
                FieldFormat::Binary => {
                    Arc::new(texts.map(|text| text.map(binary)).collect::<BinaryArray>())
                }
            })
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// The count of digits in base 10,000, the power of the first, the sign, the scale, and the digits.
fn binary(text: &str) -> Vec<u8> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let whole = whole.trim_start_matches('0');
    let before = whole.len().next_multiple_of(4);
    let after = fraction.len().next_multiple_of(4);
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let value = |four: &[u8]| four.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0'));
    let mut digits: Vec<i16> = padded.as_bytes().chunks(4).map(value).collect();
    while digits.pop_if(|last| *last == 0).is_some() {}
    let zeros = digits.iter().take_while(|&&digit| digit == 0).count();
    let digits = &digits[zeros..];
    let weight = if digits.is_empty() { 0 } else { (before / 4) as i16 - 1 - zeros as i16 };
    let sign = if text.starts_with('-') { 0x4000 } else { 0 };
    let header = [digits.len() as i16, weight, sign, fraction.len() as i16];
    header.iter().chain(digits).flat_map(|word| word.to_be_bytes()).collect()
}

#[cfg(test)]
#[test]
fn a_binary_numeric_has_digits_in_base_ten_thousand() {
    let words = |text| -> Vec<i16> {
        binary(text).as_chunks().0.iter().copied().map(i16::from_be_bytes).collect()
    };
    assert_eq!(words("12345.678"), [3, 1, 0, 3, 1, 2345, 6780]);
    assert_eq!(words("-0.00001"), [1, -2, 0x4000, 5, 1000]);
    assert_eq!(words("100000000"), [1, 2, 0, 0, 1]);
    assert_eq!(words("0.00"), [0, 0, 0, 2]);
}
