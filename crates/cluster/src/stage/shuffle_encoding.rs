//! The shuffle encoding: rows without view arrays, and with one more column, by which Ballista
//! partitions them.
//!
//! A view array that is sliced or filtered keeps all its buffers, and Arrow writes them all. So
//! each partition of a shuffle would get every geometry.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;

fn shuffle_field(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::BinaryView => DataType::LargeBinary,
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(shuffle_field).collect()),
        DataType::List(item) => DataType::List(shuffle_field(item)),
        DataType::LargeList(item) => DataType::LargeList(shuffle_field(item)),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// The encoded form of `schema`. Rows that are not partitioned have NULL keys, which still give a
/// batch of no other columns its length.
pub(crate) fn shuffle_schema(schema: &Schema, has_keys: bool) -> SchemaRef {
    let key = Field::new("key", if has_keys { DataType::UInt32 } else { DataType::Null }, true);
    let fields =
        schema.fields().iter().map(|field| Field::clone(&shuffle_field(field)).with_nullable(true));
    Arc::new(Schema::new(fields.chain([key]).collect::<Vec<_>>()))
}

fn cast_to<'a>(
    columns: impl Iterator<Item = &'a ArrayRef>,
    schema: &SchemaRef,
    rows: usize,
) -> Result<RecordBatch> {
    let columns =
        columns.zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}

pub(crate) fn encode_for_shuffle(
    batch: &RecordBatch,
    keys: Option<ArrayRef>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let keys = keys.unwrap_or_else(|| Arc::new(NullArray::new(batch.num_rows())));
    cast_to(batch.columns().iter().chain([&keys]), schema, batch.num_rows())
}

pub(crate) fn decode_from_shuffle(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    cast_to(batch.columns().iter(), schema, batch.num_rows())
}

pub(crate) fn encoded_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}
