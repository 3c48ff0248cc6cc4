//! The stream of a binary `COPY`: a header, each row as a count and its fields, and a trailer.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

use crate::decode::{ColumnDecoder, split_field, split_int};
use crate::encode::ColumnEncoder;
use crate::wire_type::WireType;

/// What comes before the rows: a signature, no flags, and no extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// What comes after the rows.
pub const TRAILER: &[u8] = b"\xff\xff";
const SIGNATURE_BYTES: usize = 11;

/// Appends the rows of `batch`, whose columns are sent as `wire_types`.
pub fn write_rows(batch: &RecordBatch, wire_types: &[WireType], out: &mut Vec<u8>) -> Result<()> {
    let in_column = |index: usize| move |cause| of_column(batch.schema_ref().field(index), &cause);
    let columns = batch.columns().iter().zip(wire_types).enumerate();
    let encoders = columns
        .map(|(index, (array, wire_type))| {
            ColumnEncoder::new(array, wire_type).map_err(in_column(index))
        })
        .collect::<Result<Vec<_>>>()?;
    let Ok(count) = i16::try_from(encoders.len()) else {
        return exec_err!("a row has more than {} columns", i16::MAX);
    };
    for row in 0..batch.num_rows() {
        out.extend(count.to_be_bytes());
        for (index, encoder) in encoders.iter().enumerate() {
            encoder.append(row, out).map_err(in_column(index))?;
        }
    }
    Ok(())
}

fn of_column(field: &Field, cause: &DataFusionError) -> DataFusionError {
    exec_datafusion_err!("column {}: {}", field.name(), cause.message())
}

/// Turns a stream, which may be cut into pieces anywhere, into batches.
pub struct RowReader {
    schema: SchemaRef,
    columns: Vec<ColumnDecoder>,
    part: Part,
    /// The start of a header or row whose end has not come.
    unread: Vec<u8>,
    rows: usize,
    bytes: usize,
}

#[derive(PartialEq)]
enum Part {
    Header,
    Rows,
    End,
}

impl RowReader {
    /// A reader of rows that have these names and types.
    pub fn new(columns: impl IntoIterator<Item = (String, WireType)>) -> Self {
        let (fields, columns): (Vec<_>, Vec<_>) = columns
            .into_iter()
            .map(|(name, it)| (Field::new(name, it.data_type(), true), ColumnDecoder::new(it)))
            .unzip();
        let schema = Arc::new(Schema::new(fields));
        Self { schema, columns, part: Part::Header, unread: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Reads the next piece of the stream.
    pub fn push(&mut self, piece: &[u8]) -> Result<()> {
        if self.unread.is_empty() {
            let rest = self.read(piece)?;
            self.unread.extend_from_slice(rest);
            return Ok(());
        }
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(piece);
        let used = unread.len() - self.read(&unread)?.len();
        unread.drain(..used);
        self.unread = unread;
        Ok(())
    }

    /// The number of rows that [`Self::take_batch`] would give.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The size of those rows in the stream.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The whole rows that have come since the last call.
    pub fn take_batch(&mut self) -> Result<RecordBatch> {
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let columns = columns
            .map(|(column, field)| column.finish().map_err(|cause| of_column(field, &cause)));
        let columns = columns.collect::<Result<_>>()?;
        self.bytes = 0;
        let options =
            RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }

    /// Refuses a stream that has ended within its header or a row. As in PostgreSQL, it needs no trailer.
    pub fn check_end(&self) -> Result<()> {
        if self.part == Part::Header || !self.unread.is_empty() {
            return exec_err!("the data of a binary COPY is cut off");
        }
        Ok(())
    }

    /// Reads all that is whole, and gives the rest.
    fn read<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8]> {
        while !bytes.is_empty() {
            let rest = match self.part {
                Part::Header => self.read_header(bytes)?,
                Part::Rows => self.read_row(bytes)?,
                Part::End => return exec_err!("a binary COPY has data after its end"),
            };
            let Some(rest) = rest else { break };
            bytes = rest;
        }
        Ok(bytes)
    }

    fn read_header<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<&'a [u8]>> {
        let Some((signature, mut rest)) = bytes.split_at_checked(SIGNATURE_BYTES) else {
            return Ok(None);
        };
        let Some(flags) = split_int(&mut rest) else { return Ok(None) };
        // The high flags mark changes of layout.
        if !HEADER.starts_with(signature) || flags >> 16 != 0 {
            return exec_err!("the data is not in the binary format of COPY");
        }
        let Some(_extension) = split_field(&mut rest) else { return Ok(None) };
        self.part = Part::Rows;
        Ok(Some(rest))
    }

    fn read_row<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<&'a [u8]>> {
        let Some((count, mut fields)) = bytes.split_first_chunk() else { return Ok(None) };
        if count[..] == *TRAILER {
            self.part = Part::End;
            return Ok(Some(fields));
        }
        let count = usize::from(u16::from_be_bytes(*count));
        if count != self.columns.len() {
            return exec_err!(
                "a row has {count} fields, where {} are expected",
                self.columns.len()
            );
        }
        let mut rest = fields;
        if !(0..count).all(|_| split_field(&mut rest).is_some()) {
            return Ok(None);
        }
        for column in &mut self.columns {
            column.push(split_field(&mut fields).flatten());
        }
        self.rows += 1;
        self.bytes += bytes.len() - rest.len();
        Ok(Some(rest))
    }
}
