//! Sending messages. Rows are written straight into one buffer, and pgwire encodes the rest.

use bytes::BytesMut;
use craton_pgtypes::ColumnEncoder;
use datafusion::arrow::array::RecordBatch;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::{FieldDescription, NoData, RowDescription};
use pgwire::tokio::server::MaybeTls;
use tokio::io::{AsyncWriteExt, WriteHalf};

use crate::copy::TextLayout;
use crate::error::{PROTOCOL_VIOLATION, Result, ServerError};
use crate::results::{Column, TextWriter, binary_encoder};

/// The buffer is sent when it has this much, so that the client decodes while the server encodes.
const SENT_BYTES: usize = 64 << 10;

/// The protocol's format codes: none for all text, one for all columns, or one for each.
#[derive(Debug, Clone, Default)]
pub struct Formats(pub Vec<i16>);

impl Formats {
    pub fn all(is_binary: bool) -> Self {
        Self(vec![is_binary.into()])
    }

    pub fn is_binary(&self, position: usize) -> bool {
        self.0.get(position).or(self.0.first()).is_some_and(|code| *code == 1)
    }

    pub fn check(&self, count: usize) -> Result<()> {
        if self.0.len() > 1 && self.0.len() != count {
            let cause = format!("there are {} formats for {count} values", self.0.len());
            return Err(ServerError::new(PROTOCOL_VIOLATION, cause));
        }
        Ok(())
    }
}

/// The message in which each row is sent.
#[derive(Clone, Copy)]
pub enum Framing<'a> {
    DataRow(&'a Formats),
    BinaryCopy,
    TextCopy(&'a TextLayout),
}

enum Writer {
    Text(TextWriter),
    Binary(ColumnEncoder),
}

/// The sending half of a connection. Its futures may be dropped at any time, since the buffer holds
/// only whole messages and remembers how far it has been sent.
pub struct Output {
    socket: WriteHalf<MaybeTls>,
    buffer: Vec<u8>,
    sent: usize,
    /// What goes before the next `CopyData`'s own bytes. Some drivers expect the header of a binary
    /// `COPY` in one message with its first row.
    pub copy_prefix: &'static [u8],
}

impl Output {
    pub fn new(socket: WriteHalf<MaybeTls>) -> Self {
        Self { socket, buffer: Vec::new(), sent: 0, copy_prefix: &[] }
    }

    pub async fn send(&mut self, reply: Reply) -> Result<()> {
        let mut encoded = BytesMut::new();
        reply.encode(&mut encoded)?;
        self.buffer.extend_from_slice(&encoded);
        if self.buffer.len() >= SENT_BYTES { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<()> {
        while self.sent < self.buffer.len() {
            match self.socket.write(&self.buffer[self.sent..]).await? {
                0 => return Err(std::io::Error::from(std::io::ErrorKind::WriteZero).into()),
                written => self.sent += written,
            }
        }
        self.buffer.clear();
        self.buffer.shrink_to(4 * SENT_BYTES);
        self.sent = 0;
        Ok(self.socket.flush().await?)
    }

    /// Describes the columns of a result, or says that there is none.
    pub async fn describe(&mut self, columns: Option<&[Column]>, formats: &Formats) -> Result<()> {
        let Some(columns) = columns else { return self.send(Reply::NoData(NoData::new())).await };
        formats.check(columns.len())?;
        field_count(columns)?;
        let field = |(position, column): (usize, &Column)| {
            let (table, number) = column.origin.unwrap_or_default();
            FieldDescription::new(
                // A name is sent with a NUL after it.
                column.name.replace('\0', "\u{fffd}"),
                table.cast_signed(),
                number,
                column.pg_type.oid(),
                column.pg_type.length(),
                column.modifier,
                formats.is_binary(position).into(),
            )
        };
        let fields = columns.iter().enumerate().map(field).collect();
        self.send(Reply::RowDescription(RowDescription::new(fields))).await
    }

    /// Adds a `CopyData` message.
    pub fn copy_data(&mut self, data: &[u8]) -> Result<()> {
        self.message(b'd', |out| {
            out.extend_from_slice(data);
            Ok(())
        })
    }

    pub async fn send_rows(
        &mut self,
        batch: &RecordBatch,
        columns: &[Column],
        framing: Framing<'_>,
    ) -> Result<()> {
        let count = field_count(columns)?.to_be_bytes();
        let mut writers = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            let is_binary = match framing {
                Framing::DataRow(formats) => formats.is_binary(position),
                Framing::BinaryCopy => true,
                Framing::TextCopy(_) => false,
            };
            let field = batch.schema_ref().field(position);
            let values = batch.column(position);
            writers.push(if is_binary {
                Writer::Binary(binary_encoder(field, values, column.pg_type)?)
            } else {
                Writer::Text(TextWriter::new(field, values, column.pg_type)?)
            });
        }
        let tag = if matches!(framing, Framing::DataRow(_)) { b'D' } else { b'd' };
        for row in 0..batch.num_rows() {
            self.message(tag, |out| {
                if let Framing::TextCopy(layout) = framing {
                    return write_line(&mut writers, columns, row, layout, out);
                }
                out.extend(count);
                for writer in &mut writers {
                    match writer {
                        Writer::Text(writer) => writer.append(row, out)?,
                        Writer::Binary(encoder) => encoder.append(row, out)?,
                    }
                }
                Ok(())
            })?;
            if self.buffer.len() >= SENT_BYTES {
                self.flush().await?;
            }
        }
        Ok(())
    }

    /// Adds the message whose body `write` appends. If that fails, nothing is added.
    #[inline]
    fn message(&mut self, tag: u8, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let start = self.buffer.len();
        self.buffer.extend([tag, 0, 0, 0, 0]);
        self.buffer.extend_from_slice(std::mem::take(&mut self.copy_prefix));
        let length = write(&mut self.buffer).and_then(|()| {
            let length = i32::try_from(self.buffer.len() - start - 1);
            length.map_err(|_| ServerError::new("54000", "a row is larger than 2 GB"))
        });
        match length {
            Ok(length) => self.buffer[start + 1..start + 5].copy_from_slice(&length.to_be_bytes()),
            Err(_) => self.buffer.truncate(start),
        }
        length.map(drop)
    }
}

fn field_count(columns: &[Column]) -> Result<i16> {
    let too_many = |_| ServerError::new("54011", "a result has more than 32,767 columns");
    i16::try_from(columns.len()).map_err(too_many)
}

/// Appends one row of a `COPY` in text or CSV.
fn write_line(
    writers: &mut [Writer],
    columns: &[Column],
    row: usize,
    layout: &TextLayout,
    out: &mut Vec<u8>,
) -> Result<()> {
    let line_start = out.len();
    for (position, (writer, column)) in writers.iter_mut().zip(columns).enumerate() {
        let Writer::Text(writer) = writer else { continue };
        out.extend((position > 0).then_some(layout.delimiter));
        if writer.is_null(row) {
            out.extend_from_slice(layout.null.as_bytes());
            continue;
        }
        let start = out.len();
        writer.write(row, out)?;
        layout.protect(out, start, layout.force_quote.has(&column.name));
    }
    layout.end_line(out, line_start);
    Ok(())
}
