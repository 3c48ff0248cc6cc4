//! Rows as JSON objects, with every column present.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringViewArray, StructArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder,
};
use datafusion::common::Result;
use serde_json::value::RawValue;

/// How a batch's rows are laid out: in an array or each on a line, and after how many earlier rows.
#[derive(Clone, Copy)]
pub(crate) struct List {
    pub is_array: bool,
    pub rows_before: u64,
}

impl List {
    /// Appends each of `rows` by `print`, with what separates it from the others.
    pub fn print(
        self,
        rows: usize,
        out: &mut Vec<u8>,
        mut print: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        for row in 0..rows {
            if self.is_array {
                out.extend_from_slice(if self.rows_before > 0 || row > 0 { b",\n" } else { b"\n" });
            }
            print(row, out)?;
            out.extend((!self.is_array).then_some(b'\n'));
        }
        Ok(())
    }
}

/// Calls `print` with a function that appends any row of `batch` as a JSON object.
pub(crate) fn with_objects<T>(
    batch: &RecordBatch,
    print: impl FnOnce(&mut dyn FnMut(usize, &mut Vec<u8>)) -> Result<T>,
) -> Result<T> {
    let rows = StructArray::from(batch.clone());
    let field = Arc::new(Field::new("", rows.data_type().clone(), false));
    let options = options();
    let mut encoder = make_encoder(&field, &rows, &options)?;
    print(&mut |row, out| encoder.encode(row, out))
}

pub(crate) fn print(batch: &RecordBatch, list: List, out: &mut Vec<u8>) -> Result<()> {
    with_objects(batch, |object| {
        list.print(batch.num_rows(), out, |row, out| {
            object(row, out);
            Ok(())
        })
    })
}

/// A list, map or struct column as JSON text.
pub fn nested_as_text(field: &Field, array: &ArrayRef) -> Result<Option<(Field, ArrayRef)>> {
    if !field.data_type().is_nested() {
        return Ok(None);
    }
    let field = Arc::new(field.clone());
    let options = options();
    let mut encoder = make_encoder(&field, array, &options)?;
    let texts: StringViewArray = (0..array.len())
        .map(|row| {
            array.is_valid(row).then(|| {
                let mut text = Vec::new();
                encoder.encode(row, &mut text);
                String::from_utf8_lossy(&text).into_owned()
            })
        })
        .collect();
    Ok(super::text_column(&field, texts))
}

fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(OwnEncoders))
}

/// Writes NaN and the infinities as strings, as PostgreSQL does. Arrow would write them as `null`.
/// Text that is marked as JSON is written as it is.
#[derive(Debug)]
struct OwnEncoders;

impl EncoderFactory for OwnEncoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let is_json = craton_types::JsonType::is_marked(field);
        if is_json && let Some(texts) = array.as_string_view_opt() {
            return Ok(Some(NullableEncoder::new(Box::new(Nested(texts)), array.nulls().cloned())));
        }
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let values =
            cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone();
        if values.iter().all(|value| value.is_finite()) {
            return Ok(None);
        }
        Ok(Some(NullableEncoder::new(Box::new(Floats(values)), array.nulls().cloned())))
    }
}

struct Floats(datafusion::arrow::buffer::ScalarBuffer<f64>);

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        let _ = match self.0[row] {
            f64::INFINITY => write!(out, "\"Infinity\""),
            f64::NEG_INFINITY => write!(out, "\"-Infinity\""),
            value if value.is_nan() => write!(out, "\"NaN\""),
            value => write!(out, "{value:?}"),
        };
    }
}

struct Nested<'a>(&'a StringViewArray);

impl Encoder for Nested<'_> {
    /// A column can keep its JSON mark through SQL that mixes other text in, so each value is
    /// validated.
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row);
        if text.starts_with(['[', '{'])
            && !text.contains('\n')
            && serde_json::from_str::<&RawValue>(text).is_ok()
        {
            return out.extend_from_slice(text.as_bytes());
        }
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(out, text);
    }
}
