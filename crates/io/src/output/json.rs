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

pub(super) struct JsonPrinter {
    is_array: bool,
    has_rows: bool,
}

impl JsonPrinter {
    pub fn new(is_array: bool) -> Self {
        Self { is_array, has_rows: false }
    }

    pub fn print(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let rows = StructArray::from(batch.clone());
        let (field, options) =
            (Arc::new(Field::new("", rows.data_type().clone(), false)), options());
        let mut encoder = make_encoder(&field, &rows, &options)?;
        for row in 0..rows.len() {
            if self.is_array {
                out.extend_from_slice(if self.has_rows { b",\n" } else { b"[\n" });
            }
            encoder.encode(row, out);
            if !self.is_array {
                out.push(b'\n');
            }
            self.has_rows = true;
        }
        Ok(())
    }

    pub fn finish(self, out: &mut Vec<u8>) {
        if self.is_array {
            out.extend_from_slice(if self.has_rows { b"\n]\n" } else { b"[]\n" });
        }
    }
}

/// A list, map or struct column as JSON text.
pub(super) fn nested_as_text(field: &Field, array: &ArrayRef) -> Result<Option<(Field, ArrayRef)>> {
    if !field.data_type().is_nested() {
        return Ok(None);
    }
    let (field, options) = (Arc::new(field.clone()), options());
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
    EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(KeepNonFinite))
}

/// Writes NaN and the infinities as strings, as PostgreSQL does. Arrow would write them as `null`.
#[derive(Debug)]
struct KeepNonFinite;

impl EncoderFactory for KeepNonFinite {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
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
