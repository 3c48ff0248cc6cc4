//! Arrow IPC files and streams, with GeoArrow or GeoParquet's metadata.

mod writer;

use std::fmt::Display;
use std::io::{BufReader, Seek};
use std::ops::Range;
use std::sync::Arc;

use craton_storage::{BlockingFile, Format, StoredFile, run_blocking};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use crate::columns::{FileColumn, catch_panic};
use crate::geo_metadata::{GEO_KEY, GeoMetadata};
use crate::input::{FormatReader, Input};
use crate::names::with_distinct_names;
use crate::typed::{self, BatchIterator, TypedFile};
use crate::write::FormatWriter;

const FILE_MAGIC: &[u8] = b"ARROW1";
/// Each message of a stream starts with this marker and its length, except in streams from before
/// Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

inventory::submit!(FormatReader {
    families: &[Format::Arrow],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

inventory::submit!(FormatWriter {
    formats: &[Format::Arrow, Format::ArrowStream],
    start: |context| Box::pin(async {
        writer::ArrowIpc::new(context).map(FormatWriter::encoding_with)
    }),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    let files = typed::open_each(input, |file| run_blocking(move || ArrowFile::open(file)).boxed());
    typed::plan(files.await?, input)
}

#[derive(Debug)]
struct ArrowFile {
    stored: Arc<StoredFile>,
    columns: Vec<FileColumn>,
}

impl ArrowFile {
    fn open(stored: Arc<StoredFile>) -> Result<Self> {
        let declared = Reader::open(&stored, None)?.schema();
        let schema = with_distinct_names(&RecordBatch::new_empty(Arc::clone(&declared)))?.schema();
        let columns = GeoMetadata::parse(declared.metadata().get(GEO_KEY).map(String::as_str))
            .and_then(|geo| {
                schema
                    .fields()
                    .iter()
                    .map(|field| FileColumn::of_field(field, &geo, None))
                    .collect()
            });
        Ok(Self { columns: columns.map_err(|cause| stored.error(cause.message()))?, stored })
    }
}

fn damaged(file: &StoredFile, cause: impl Display) -> DataFusionError {
    file.error(format!("it is cut off, damaged or not Arrow ({cause})"))
}

/// Arrow's readers take zeros anywhere for the end of the data, so each variant also holds what
/// shows the true end.
enum Reader {
    /// A file's reader, and the number of batches that are left.
    File(FileReader<BlockingFile>, usize),
    /// A stream's reader, and the length of the stream.
    Stream(StreamReader<BufReader<BlockingFile>>, u64),
}

impl Reader {
    fn open(file: &Arc<StoredFile>, columns: Option<Vec<usize>>) -> Result<Self> {
        let mut input = BlockingFile::open(file)?;
        let reader = if input.read_range(0..FILE_MAGIC.len() as u64)? == FILE_MAGIC {
            catch_panic(|| FileReader::try_new(input, columns)).map(|reader| {
                let batches = reader.num_batches();
                Self::File(reader, batches)
            })
        } else if has_end_marker(&mut input)? {
            let reader = catch_panic(|| StreamReader::try_new(input.buffered(), columns));
            reader.map(|reader| Self::Stream(reader, file.size))
        } else {
            // The reader would take the end of any batch for the end of the stream.
            Err("it has no end marker".to_owned())
        };
        reader.map_err(|cause| damaged(file, cause))
    }

    fn schema(&self) -> SchemaRef {
        match self {
            Self::File(reader, _) => reader.schema(),
            Self::Stream(reader, _) => reader.schema(),
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let batch = match self {
            Self::File(reader, _) => reader.next().transpose()?,
            Self::Stream(reader, _) => reader.next().transpose()?,
        };
        let ends_early = match self {
            Self::File(_, left) if batch.is_some() => {
                *left -= 1;
                false
            }
            Self::File(_, left) => *left > 0,
            Self::Stream(reader, size) => {
                batch.is_none() && reader.get_mut().stream_position()? < *size
            }
        };
        if ends_early {
            return Err(ArrowError::IpcError("its batches end before it does".into()));
        }
        Ok(batch)
    }
}

/// Whether a stream ends in the end-of-stream marker. Trailing zeros alone could be a batch's
/// padding.
fn has_end_marker(input: &mut BlockingFile) -> Result<bool> {
    let size = input.file.size;
    let tail = input.read_range(size.saturating_sub(8)..size)?;
    let is_old = input.read_range(0..4)? != CONTINUATION;
    Ok(tail.ends_with(&[0; 4]) && (is_old || tail.starts_with(&CONTINUATION)))
}

impl TypedFile for ArrowFile {
    const FORMAT: &str = "arrow";

    fn stored(&self) -> &Arc<StoredFile> {
        &self.stored
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> Option<u64> {
        None
    }

    fn parts(&self) -> Vec<Range<u64>> {
        vec![Range::default()]
    }

    fn read(
        self: Arc<Self>,
        _: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator> {
        let mut reader = Some(Reader::open(&self.stored, Some(columns.to_vec()))?);
        let batches = std::iter::from_fn(move || {
            let mut sound = reader.take()?;
            let batch = catch_panic(|| sound.next_batch());
            reader = batch.is_ok().then_some(sound);
            batch.transpose()
        });
        Ok(Box::new(batches.flat_map(move |batch| match batch {
            Ok(batch) => {
                let slice =
                    |start| Ok(batch.slice(start, batch_rows.min(batch.num_rows() - start)));
                (0..batch.num_rows()).step_by(batch_rows).map(slice).collect()
            }
            Err(cause) => vec![Err(damaged(&self.stored, cause))],
        })))
    }
}
