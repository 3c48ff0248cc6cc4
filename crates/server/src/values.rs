//! Arrow's columns as PostgreSQL's.

use std::sync::Arc;

use arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch, into_pg_type};
use craton_geometry::{Geometry, wkb};
use craton_types::{geoarrow, query_error};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, RecordBatch, RecordBatchOptions, StringViewBuilder,
    UInt64Array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Field, Int64Type, IntervalUnit, Schema, SchemaRef, TimeUnit,
};
use datafusion::common::exec_err;
use datafusion::error::DataFusionError;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use pgwire::api::Type;
use pgwire::api::portal::Format;
use pgwire::api::results::{FieldFormat, FieldInfo};
use pgwire::messages::data::DataRow;

use crate::error::{PROTOCOL_VIOLATION, Result, ServerError};
use crate::numerics;

type Replacement = std::result::Result<Option<(Field, ArrayRef)>, DataFusionError>;

/// A result on its way to the client.
pub struct Rows {
    pub fields: Arc<Vec<FieldInfo>>,
    pub encoded: BoxStream<'static, Result<DataRow>>,
}

impl Rows {
    pub fn new(
        schema: &SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
        format: &Format,
    ) -> Result<Self> {
        let fields = Arc::new(fields(schema, format)?);
        let columns = Arc::clone(&fields);
        let encode = move |batch: Result<RecordBatch>| {
            let batch = with_exact_offsets(for_wire(&batch?)?, &columns)?;
            let batch = numerics::encoded(batch, &columns)?;
            let rows = encode_recordbatch(Arc::clone(&columns), batch);
            Result::Ok(stream::iter(rows).err_into())
        };
        Ok(Self { fields, encoded: batches.map(encode).try_flatten().fuse().boxed() })
    }
}

pub fn fields(schema: &SchemaRef, format: &Format) -> Result<Vec<FieldInfo>> {
    if matches!(format, Format::Individual(codes) if codes.len() != schema.fields().len()) {
        return Err(ServerError::new(
            PROTOCOL_VIOLATION,
            "the result has not as many columns as formats",
        ));
    }
    Ok(arrow_schema_to_pg_fields(&*wire_schema(schema)?, format, None)?)
}

/// The columns as clients get them.
pub fn wire_schema(schema: &SchemaRef) -> std::result::Result<SchemaRef, DataFusionError> {
    Ok(for_wire(&geoarrow::export(&RecordBatch::new_empty(Arc::clone(schema)))?)?.schema())
}

/// The type to ask a client for. Geometry is asked for as text.
pub fn parameter_type(data_type: &DataType) -> Option<Type> {
    match data_type {
        DataType::Null | DataType::Struct(_) => None,
        _ => into_pg_type(data_type).ok(),
    }
}

/// The batch with only such types as PostgreSQL has.
fn for_wire(batch: &RecordBatch) -> std::result::Result<RecordBatch, DataFusionError> {
    geoarrow::replace_columns(&geoarrow::replace_columns(batch, &as_hex_ewkb)?, &as_plain)
}

/// Spells the instants that are sent as text. The encoder would drop the minutes of an offset such as
/// India's, and so move them. It still spells those in lists, which therefore go in UTC.
fn with_exact_offsets(
    batch: RecordBatch,
    columns: &[FieldInfo],
) -> std::result::Result<RecordBatch, DataFusionError> {
    let mut fields = batch.schema().fields().to_vec();
    let mut arrays = batch.columns().to_vec();
    for ((field, array), column) in fields.iter_mut().zip(&mut arrays).zip(columns) {
        if column.format() != FieldFormat::Text {
            continue;
        }
        if let Some(texts) = craton_dialect::instants_as_text(array)? {
            *array = texts;
        } else if let DataType::List(item) = array.data_type()
            && let DataType::Timestamp(unit, Some(_)) = item.data_type()
        {
            *array = cast(
                array,
                &DataType::new_list(DataType::Timestamp(*unit, Some("UTC".into())), true),
            )?;
        }
        *field = Arc::new(Field::new(field.name(), array.data_type().clone(), true));
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &rows)?)
}

fn as_hex_ewkb(field: &Field, array: &ArrayRef) -> Replacement {
    let (Some(of_type), Some(column)) = (geoarrow::type_of(field)?, array.as_binary_view_opt())
    else {
        return Ok(None);
    };
    let mut texts = StringViewBuilder::with_capacity(column.len());
    let srid = of_type.srid();
    let mut extended = Vec::new();
    let mut digits = Vec::new();
    for bytes in column {
        let Some(bytes) = bytes else {
            texts.append_null();
            continue;
        };
        extended.clear();
        wkb::write_extended(Geometry::parse(bytes).map_err(query_error)?, srid, &mut extended);
        digits.resize(2 * extended.len(), 0);
        hex::encode_to_slice(&extended, &mut digits)
            .map_err(|cause| DataFusionError::External(cause.into()))?;
        digits.make_ascii_uppercase();
        texts.try_append_value(String::from_utf8_lossy(&digits))?;
    }
    Ok(Some((Field::new(field.name(), DataType::Utf8View, true), Arc::new(texts.finish()))))
}

/// Structs, maps and lists of them are JSON, and what else has no match is cast to what has.
fn as_plain(field: &Field, array: &ArrayRef) -> Replacement {
    // A name is sent with a NUL after it.
    let field = &field.clone().with_name(field.name().replace('\0', "\u{fffd}"));
    let interval = DataType::Interval(IntervalUnit::MonthDayNano);
    if let Some((field, intervals)) = craton_dialect::intervals_as(field, array, &interval)? {
        // The encoder would send a NULL interval as zero, but it heeds the NULLs of a dictionary.
        let rows = (0..intervals.len() as u64).collect();
        let keys = UInt64Array::new(rows, intervals.nulls().cloned());
        let intervals = DictionaryArray::try_new(keys, intervals)?;
        return Ok(Some((
            field.with_data_type(intervals.data_type().clone()),
            Arc::new(intervals),
        )));
    }
    let plain = match field.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)
            if !item.data_type().is_nested() =>
        {
            DataType::new_list(plain_type(item.data_type()), true)
        }
        nested if nested.is_nested() => return craton_formats::nested_as_text(field, array),
        other => plain_type(other),
    };
    let array = cast(array, &plain)?;
    check_calendar(field, array.as_list_opt::<i32>().map_or(&array, |lists| lists.values()))?;
    Ok(Some((field.clone().with_data_type(plain), array)))
}

/// Refuses a date that is too far off for the encoder, which would send NULL for it.
fn check_calendar(field: &Field, array: &ArrayRef) -> std::result::Result<(), DataFusionError> {
    const MAX_DAYS: u64 = 250_000 * 365;
    let per_day = match array.data_type() {
        DataType::Date32 => 1,
        DataType::Timestamp(TimeUnit::Second, _) => 86_400,
        DataType::Date64 | DataType::Timestamp(TimeUnit::Millisecond, _) => 86_400_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 86_400_000_000,
        _ => return Ok(()),
    };
    let counts = cast(array, &DataType::Int64)?;
    let mut counts = counts.as_primitive::<Int64Type>().iter().flatten();
    if counts.any(|count| count.unsigned_abs() / per_day > MAX_DAYS) {
        exec_err!("column {}: a date is out of range", field.name())
    } else {
        Ok(())
    }
}

fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        // The encoder would call it a `smallint`, and send one byte.
        DataType::Int8 => DataType::Int16,
        DataType::Float16 => DataType::Float32,
        DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::Null => DataType::Utf8,
        other if into_pg_type(other).is_err() => DataType::Utf8,
        other => other.clone(),
    }
}
