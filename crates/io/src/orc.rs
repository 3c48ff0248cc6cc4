//! ORC files. Their work items are stripes, and GeoParquet's metadata marks their geometry.

mod floats;

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::stripe::{Stripe, StripeMetadata};

use self::floats::Floats;
use crate::Input;
use crate::location::{BlockingFile, StoredFile, run_blocking};
use crate::typed::{self, BATCH_BYTES, BatchIterator, FileColumn, GEO_KEY, GeoMetadata, TypedFile};

/// A column of floats is read in pieces that fit the cache, or that make few requests.
const LOCAL_WINDOW: u64 = 128 << 10;
const REMOTE_WINDOW: u64 = 16 << 20;

type Cause = Box<dyn std::error::Error>;

pub(crate) async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    let files = typed::open_each(input, |file| run_blocking(move || OrcFile::open(file)).boxed());
    typed::plan(files.await?, input)
}

#[derive(Debug)]
struct OrcFile {
    stored: Arc<StoredFile>,
    metadata: FileMetadata,
    schema: SchemaRef,
    columns: Vec<FileColumn>,
    /// The rows of each stripe.
    stripes: Vec<Range<u64>>,
}

fn damaged(file: &StoredFile, cause: &dyn std::fmt::Display) -> DataFusionError {
    file.fault(format!("it is cut off, damaged or not ORC ({cause})"))
}

impl OrcFile {
    fn open(stored: Arc<StoredFile>) -> Result<Self> {
        let mut input = BlockingFile::open(&stored)?;
        // The library trusts the lengths at the end of the file.
        if !input
            .read_range(stored.size.saturating_sub(16)..stored.size)?
            .windows(3)
            .any(|word| word == b"ORC")
        {
            return Err(damaged(&stored, &"it does not end in ORC"));
        }
        let metadata = read_metadata(&mut Chunks(Mutex::new(input)))
            .map_err(|cause| damaged(&stored, &cause))?;
        let schema = Arc::new(metadata.root_data_type().create_arrow_schema(&Default::default()));
        let geo =
            metadata.user_custom_metadata().get(GEO_KEY).map(|text| String::from_utf8_lossy(text));
        let columns = GeoMetadata::parse(geo.as_deref()).and_then(|geo| {
            schema.fields().iter().map(|field| FileColumn::of_field(field, &geo, None)).collect()
        });
        let stripes = metadata.stripe_metadatas().iter().scan(0_u64, |row, stripe| {
            let start = std::mem::replace(row, row.saturating_add(stripe.number_of_rows()));
            Some(start..*row)
        });
        let (columns, stripes) =
            (columns.map_err(|cause| stored.fault(cause.message()))?, stripes.collect());
        Ok(Self { stored, metadata, schema, columns, stripes })
    }

    /// The reader of each of `columns` that is plain floats, and the library's for any others.
    fn decoders(
        &self,
        input: &mut Chunks,
        stripe: &StripeMetadata,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<(Vec<Option<Floats>>, Option<NaiveStripeDecoder>), Cause> {
        let (root, compression) = (self.metadata.root_data_type(), self.metadata.compression());
        let is_float = |column: &usize| self.schema.field(*column).data_type().is_floating();
        let streams = match columns.iter().any(is_float) {
            true => floats::streams_without_nulls(input, stripe, compression)?,
            false => Default::default(),
        };
        let window = if self.stored.local_path().is_some() { LOCAL_WINDOW } else { REMOTE_WINDOW };
        let reader = |column: &usize| {
            let range = streams.get(&root.children()[*column].data_type().column_index())?.clone();
            let data_type = self.schema.field(*column).data_type().clone();
            is_float(column).then(|| Floats::new(data_type, range, compression, window))
        };
        let floats: Vec<_> = columns.iter().map(reader).collect();

        let others = columns.iter().zip(&floats).filter(|(_, floats)| floats.is_none());
        let others: Vec<usize> = others.map(|(column, _)| *column).collect();
        if others.is_empty() {
            return Ok((floats, None));
        }
        let schema = Arc::new(self.schema.project(&others)?);
        let names: Vec<&String> = schema.fields().iter().map(|field| field.name()).collect();
        let wanted = root.project(&ProjectionMask::named_roots(root, &names));
        let stripe = Stripe::new(input, &self.metadata, &wanted, stripe)?;
        Ok((floats, Some(NaiveStripeDecoder::new(stripe, schema, batch_rows)?)))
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
        let about = &self.metadata.stripe_metadatas()
            [self.stripes.partition_point(|stripe| stripe.end <= rows.start)];
        let row_bytes = about.data_length().div_ceil(rows.end - rows.start).max(1) as usize;
        let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, batch_rows);
        let mut input = Chunks(Mutex::new(BlockingFile::open(&self.stored)?));
        let (mut floats, mut others) = self
            .decoders(&mut input, about, columns, batch_rows)
            .map_err(|cause| damaged(&self.stored, &cause))?;
        let schema = Arc::new(self.schema.project(columns)?);
        let mut next_batch = move |rows: usize| -> Result<RecordBatch, Cause> {
            let decoded = others.as_mut().and_then(Iterator::next).transpose()?;
            let mut decoded = decoded.iter().flat_map(RecordBatch::columns);
            let columns = floats.iter_mut().map(|floats| match floats {
                Some(floats) => Ok(floats.next(&input, rows)?),
                None => decoded.next().cloned().ok_or_else(|| Cause::from("a column ends early")),
            });
            let columns = columns.collect::<Result<_, Cause>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        };
        let end = rows.end;
        Ok(Box::new(rows.step_by(batch_rows).map(move |start| {
            next_batch((end - start).min(batch_rows as u64) as usize)
                .map_err(|cause| damaged(&self.stored, &cause))
        })))
    }
}

struct Chunks(Mutex<BlockingFile>);

impl ChunkReader for Chunks {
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
