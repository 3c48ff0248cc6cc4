//! Turning the data of `COPY ... FROM STDIN` into batches.

use std::sync::Arc;

use craton_formats::BATCH_BYTES;
use craton_pgtypes::copy::RowReader;
use craton_pgtypes::{Spatial, WireType};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::error::DataFusionError;

use super::layout::CopyFormat;
use super::lines::LineReader;
use crate::error::{BAD_COPY_DATA, Result, ServerError};
use crate::types::{Base, PgType, geometry_of};

const BATCH_ROWS: usize = 8192;

/// Binary data gives columns of its own types. Text gives columns of text, which the table converts.
pub struct CopyReader {
    pub schema: SchemaRef,
    format: Reader,
}

enum Reader {
    Binary(RowReader),
    Text(Box<LineReader>),
}

fn bad_data(cause: DataFusionError) -> ServerError {
    ServerError::new(BAD_COPY_DATA, craton::Error::from(cause).to_string())
}

/// The type in which a client sends the values of a table's column.
fn sent_as(field: &Field) -> WireType {
    match (geometry_of(field), PgType::of(field)) {
        (Some(geometry), _) => {
            WireType::Spatial(Spatial { srid: geometry.srid(), geometry, adopts_unknown: true })
        }
        // A numeric may have more decimals than its column, which rounds them.
        (_, numeric) if numeric.is(Base::Numeric) => WireType::Numeric(Some((76, 38))),
        (_, other) => other.held_as(),
    }
}

impl CopyReader {
    /// A reader of values for these columns of a table.
    pub fn new(format: &CopyFormat, fields: &[FieldRef]) -> Self {
        let names = fields.iter().map(|field| field.name().clone());
        let (format, types): (_, Vec<DataType>) = match format {
            CopyFormat::Binary => {
                let types = fields.iter().map(|field| sent_as(field));
                let reader = RowReader::new(names.clone().zip(types.clone()));
                (Reader::Binary(reader), types.map(|it| it.data_type()).collect())
            }
            CopyFormat::Text(layout) => {
                let reader = LineReader::new((**layout).clone(), names.clone().collect());
                (Reader::Text(Box::new(reader)), vec![DataType::Utf8View; fields.len()])
            }
        };
        let fields = names.zip(types).map(|(name, data_type)| Field::new(name, data_type, true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), format }
    }

    /// Reads a piece of the data, and gives a batch if there are now enough rows for one.
    pub fn push(&mut self, piece: &[u8]) -> Result<Option<RecordBatch>> {
        let (rows, bytes) = match &mut self.format {
            Reader::Binary(reader) => {
                reader.push(piece).map_err(bad_data)?;
                (reader.rows(), reader.bytes())
            }
            Reader::Text(reader) => {
                reader.push(piece)?;
                (reader.rows, reader.bytes)
            }
        };
        (rows >= BATCH_ROWS || bytes >= BATCH_BYTES).then(|| self.take_batch()).transpose()
    }

    /// The last rows. It is an error if the data ends within one.
    pub fn finish(mut self) -> Result<RecordBatch> {
        match &mut self.format {
            Reader::Binary(reader) => reader.check_end().map_err(bad_data)?,
            Reader::Text(reader) => reader.finish()?,
        }
        self.take_batch()
    }

    fn take_batch(&mut self) -> Result<RecordBatch> {
        let batch = match &mut self.format {
            Reader::Binary(reader) => reader.take_batch(),
            Reader::Text(reader) => {
                RecordBatch::try_new(Arc::clone(&self.schema), reader.take_columns())
                    .map_err(Into::into)
            }
        };
        batch.map_err(bad_data)
    }
}
