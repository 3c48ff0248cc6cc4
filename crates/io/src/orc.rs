//! ORC files. Their work items are stripes, and GeoParquet's metadata marks their geometry.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::stripe::Stripe;

use crate::Input;
use crate::location::{BlockingFile, StoredFile, run_blocking};
use crate::typed::{self, BATCH_BYTES, BatchIterator, FileColumn, GEO_KEY, GeoMetadata, TypedFile};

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
        let root = self.metadata.root_data_type();
        let names: Vec<&String> =
            columns.iter().map(|column| self.schema.field(*column).name()).collect();
        let wanted = root.project(&ProjectionMask::named_roots(root, &names));
        let row_bytes = about.data_length().div_ceil(rows.end - rows.start).max(1) as usize;
        let (schema, batch_rows) = (
            Arc::new(self.schema.project(columns)?),
            (BATCH_BYTES / row_bytes).clamp(1, batch_rows),
        );
        let mut input = Chunks(Mutex::new(BlockingFile::open(&self.stored)?));
        let batches = Stripe::new(&mut input, &self.metadata, &wanted, about)
            .and_then(|stripe| NaiveStripeDecoder::new(stripe, schema, batch_rows))
            .map_err(|cause| damaged(&self.stored, &cause))?;
        Ok(Box::new(batches.map(move |batch| batch.map_err(|cause| damaged(&self.stored, &cause)))))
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
