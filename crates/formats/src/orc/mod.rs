//! ORC files. Their work items are stripes, and GeoParquet's metadata marks their geometry.

mod checks;
mod floats;
mod timestamps;
mod writer;

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use craton_storage::{BlockingFile, Format, StoredFile, run_blocking};
use craton_types::{Inference, Warnings};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use orc_prost::Message;
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::StripeFooter;
use orc_rust::proto::r#type::Kind;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::stripe::{Stripe, StripeMetadata};

use self::floats::FloatReader;
use self::timestamps::TimestampNeeds;
use crate::columns::{BATCH_BYTES, FileColumn, catch_panic};
use crate::error::ParseError;
use crate::geo_metadata::{GEO_KEY, GeoMetadata};
use crate::input::{FormatReader, Input};
use crate::typed::{self, BatchIterator, TypedFile};
use crate::write::FormatWriter;

/// A column of floats is read in blocks that fit the cache, or for a remote file that make few
/// requests.
const LOCAL_BUFFER_BYTES: u64 = 128 << 10;
const REMOTE_BUFFER_BYTES: u64 = 16 << 20;

type Cause = Box<dyn std::error::Error>;

/// The batch size for inferring the unit of timestamps.
const INFERENCE_BATCH_ROWS: usize = 8192;

inventory::submit!(FormatReader {
    families: &[Format::Orc],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

inventory::submit!(FormatWriter {
    formats: &[Format::Orc],
    start: |context| Box::pin(async { writer::Orc::new(context).map(FormatWriter::encoding_with) }),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    let checks_all_rows = input.options.inference == Inference::AllRows;
    let open = |file| {
        let warnings = Arc::clone(&input.warnings);
        run_blocking(move || {
            let file = OrcFile::open(file)?;
            if checks_all_rows { file.with_inferred_units(&warnings) } else { Ok(file) }
        })
        .boxed()
    };
    typed::plan(typed::open_each(input, open).await?, input)
}

#[derive(Debug)]
struct OrcFile {
    stored: Arc<StoredFile>,
    metadata: FileMetadata,
    /// The kind of each column, nested ones included, indexed by ORC's column id.
    kinds: Vec<Kind>,
    /// The columns. Timestamps are in microseconds, unless inference has found that they need
    /// nanoseconds.
    schema: SchemaRef,
    has_inferred_units: bool,
    columns: Vec<FileColumn>,
    /// The rows of each stripe.
    stripes: Vec<Range<u64>>,
}

fn damaged(file: &StoredFile, cause: &dyn std::fmt::Display) -> DataFusionError {
    file.error(format!("it is cut off, damaged or not ORC ({cause})"))
}

/// Wraps `bytes` in an uncompressed block of a compressed file. The header is twice their length,
/// plus one to mark it as uncompressed.
pub(crate) fn stored_block(bytes: &[u8]) -> Vec<u8> {
    [&(2 * bytes.len() + 1).to_le_bytes()[..3], bytes].concat()
}

fn retyped(schema: &Schema, new_type: impl Fn(usize, &DataType) -> DataType) -> SchemaRef {
    let field = |(index, field): (usize, &Arc<Field>)| {
        Field::clone(field).with_data_type(new_type(index, field.data_type()))
    };
    Arc::new(Schema::new(schema.fields().iter().enumerate().map(field).collect::<Vec<_>>()))
}

impl OrcFile {
    fn open(stored: Arc<StoredFile>) -> Result<Self> {
        let mut input = FileInput(Mutex::new(BlockingFile::open(&stored)?));
        let read = || -> Result<_, Cause> {
            let kinds = checks::tail(&input)?;
            let metadata = read_metadata(&mut input)?;
            let schema = metadata.root_data_type().create_arrow_schema(&Default::default());
            Ok((kinds, metadata, schema))
        };
        let (kinds, metadata, schema) =
            catch_panic(read).map_err(|cause| damaged(&stored, &cause))?;
        let schema = retyped(&schema, |_, own| timestamps::in_unit(own, TimeUnit::Microsecond));
        let geo =
            metadata.user_custom_metadata().get(GEO_KEY).map(|text| String::from_utf8_lossy(text));
        let columns = GeoMetadata::parse(geo.as_deref()).and_then(|geo| {
            schema.fields().iter().map(|field| FileColumn::of_field(field, &geo, None)).collect()
        });
        let columns = columns.map_err(|cause| stored.error(cause.message()))?;
        let stripes = metadata.stripe_metadatas().iter().scan(0, |row, stripe| {
            let start = std::mem::replace(row, *row + stripe.number_of_rows());
            Some(start..*row)
        });
        let stripes = stripes.collect();
        Ok(Self { stored, metadata, kinds, schema, has_inferred_units: false, columns, stripes })
    }

    /// Reads every timestamp, and switches to nanoseconds in the columns that need them and are
    /// within their range.
    fn with_inferred_units(mut self, warnings: &Warnings) -> Result<Self> {
        for index in 0..self.columns.len() {
            let own = self.schema.field(index).data_type();
            let finer = timestamps::in_unit(own, TimeUnit::Nanosecond);
            if finer == *own {
                continue;
            }
            let mut needs = TimestampNeeds::default();
            for rows in self.parts() {
                for batch in self.batches(rows, &[index], INFERENCE_BATCH_ROWS)? {
                    let (_, found) = batch?;
                    needs.nanoseconds |= found[0].nanoseconds;
                    needs.far_dates |= found[0].far_dates;
                }
            }
            if needs.nanoseconds && needs.far_dates {
                warnings.push(format!(
                    "{}, column {}: its times are cut to microseconds, for some lie outside the years 1677 to 2262",
                    self.stored.name,
                    self.schema.field(index).name()
                ));
            } else if needs.nanoseconds {
                self.schema =
                    retyped(&self.schema, |at, own| if at == index { &finer } else { own }.clone());
                self.columns[index].field.set_data_type(finer);
            }
        }
        self.has_inferred_units = true;
        Ok(self)
    }

    /// A [`FloatReader`] for each of `columns` that is floats without NULLs, and the library's
    /// decoder for the rest.
    fn decoders(
        &self,
        input: &mut FileInput,
        stripe: &StripeMetadata,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<(Vec<Option<FloatReader>>, Option<NaiveStripeDecoder>), Cause> {
        let root = self.metadata.root_data_type();
        let compression = self.metadata.compression();
        let is_float = |column: &usize| self.schema.field(*column).data_type().is_floating();
        let footer = input.get_bytes(stripe.footer_offset(), stripe.footer_length())?;
        let footer = StripeFooter::decode(floats::decompress(footer, compression)?)?;
        let streams = floats::streams_without_nulls(stripe, &footer);
        let buffer_size = if self.stored.local_path().is_some() {
            LOCAL_BUFFER_BYTES
        } else {
            REMOTE_BUFFER_BYTES
        };
        let reader = |column: &usize| {
            let range = streams.get(&root.children()[*column].data_type().column_index())?.clone();
            let data_type = self.schema.field(*column).data_type().clone();
            is_float(column).then(|| FloatReader::new(data_type, range, compression, buffer_size))
        };
        let floats: Vec<_> = columns.iter().map(reader).collect();

        let others = columns.iter().zip(&floats).filter(|(_, floats)| floats.is_none());
        let others: Vec<usize> = others.map(|(column, _)| *column).collect();
        if others.is_empty() {
            return Ok((floats, None));
        }
        let schema = retyped(&self.schema.project(&others)?, |_, own| timestamps::as_decoded(own));
        let names: Vec<&String> = schema.fields().iter().map(|field| field.name()).collect();
        let wanted = root.project(&ProjectionMask::named_roots(root, &names));
        let is_wanted = |column| wanted.contains_column_index(column);
        checks::stripe(input, (stripe, &footer), compression, &self.kinds, is_wanted)?;
        let stripe = Stripe::new(input, &self.metadata, &wanted, stripe)?;
        Ok((floats, Some(NaiveStripeDecoder::new(stripe, schema, batch_rows)?)))
    }

    /// The batches of a stripe up to the first damaged one, each with what its columns' timestamps
    /// need.
    fn batches(
        &self,
        rows: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<(RecordBatch, Vec<TimestampNeeds>)>> + use<>> {
        let about = &self.metadata.stripe_metadatas()
            [self.stripes.partition_point(|stripe| stripe.end <= rows.start)];
        let row_bytes = about.data_length().div_ceil(rows.end - rows.start).max(1) as usize;
        let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, batch_rows);
        let stored = Arc::clone(&self.stored);
        let mut input = FileInput(Mutex::new(BlockingFile::open(&stored)?));
        let (mut floats, mut others) =
            catch_panic(|| self.decoders(&mut input, about, columns, batch_rows))
                .map_err(|cause| damaged(&stored, &cause))?;
        let schema = Arc::new(self.schema.project(columns)?);
        let mut next_batch = move |rows: usize| -> Result<_, Cause> {
            let batch = others.as_mut().and_then(Iterator::next).transpose()?;
            let mut others = batch.iter().flat_map(RecordBatch::columns);
            let mut needs = vec![TimestampNeeds::default(); floats.len()];
            let mut columns = Vec::new();
            for ((floats, field), needs) in floats.iter_mut().zip(schema.fields()).zip(&mut needs) {
                columns.push(match floats {
                    Some(floats) => floats.next(&input, rows)?,
                    None => {
                        let column = others.next().ok_or("a column ends early")?;
                        timestamps::convert(column, field.data_type(), needs)?
                    }
                });
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok((RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?, needs))
        };
        let mut unread = rows.end - rows.start;
        Ok(std::iter::from_fn(move || {
            let rows = Some(unread.min(batch_rows as u64)).filter(|rows| *rows > 0)?;
            let batch = catch_panic(|| next_batch(rows as usize));
            unread = if batch.is_ok() { unread - rows } else { 0 };
            Some(batch.map_err(|cause| damaged(&stored, &cause)))
        }))
    }
}

impl TypedFile for OrcFile {
    const FORMAT: &str = "orc";

    fn stored(&self) -> &Arc<StoredFile> {
        &self.stored
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn may_mismatch(data_type: &DataType) -> bool {
        timestamps::as_decoded(data_type) != *data_type
    }

    fn rows(&self) -> Option<u64> {
        Some(self.metadata.number_of_rows())
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.stripes.iter().filter(|rows| !rows.is_empty()).cloned().collect()
    }

    fn read(
        self: Arc<Self>,
        rows: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator> {
        let batches = self.batches(rows, columns, batch_rows)?;
        Ok(Box::new(batches.map(move |batch| {
            let (batch, needs) = batch?;
            match needs.iter().position(|needs| needs.nanoseconds && !self.has_inferred_units) {
                Some(index) => Err(ParseError::mismatch("a time has digits beyond microseconds")
                    .column(batch.schema_ref().field(index).name())
                    .into_error(&self.stored.name)),
                None => Ok(batch),
            }
        })))
    }
}

struct FileInput(Mutex<BlockingFile>);

impl ChunkReader for FileInput {
    type T = io::Empty;

    fn len(&self) -> u64 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).file.size
    }

    /// The library reads through [`Self::get_bytes`] alone.
    fn get_read(&self, _: u64) -> io::Result<Self::T> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = file.read_range(start..start.saturating_add(length));
        bytes.map(Bytes::from).map_err(|cause| io::Error::other(cause.message().into_owned()))
    }
}
