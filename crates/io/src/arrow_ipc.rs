//! Arrow IPC files and streams, with GeoArrow or GeoParquet's metadata.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use crate::location::{BlockingFile, StoredFile, run_blocking};
use crate::typed::{self, BatchIterator, FileColumn, GEO_KEY, GeoMetadata, TypedFile};
use crate::{Input, with_distinct_names};

const FILE_MAGIC: &[u8] = b"ARROW1";
/// Each message of a stream starts with this and its length, except in those from before Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

pub(crate) async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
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
        let declared = reader(&stored, None)?.schema();
        let schema = with_distinct_names(&RecordBatch::new_empty(Arc::clone(&declared)))?.schema();
        let columns = GeoMetadata::parse(declared.metadata().get(GEO_KEY).map(String::as_str))
            .and_then(|geo| {
                schema
                    .fields()
                    .iter()
                    .map(|field| FileColumn::of_field(field, &geo, None))
                    .collect()
            });
        Ok(Self { columns: columns.map_err(|cause| stored.fault(cause.message()))?, stored })
    }
}

fn damaged(file: &StoredFile, cause: &ArrowError) -> DataFusionError {
    file.fault(format!("it is cut off, damaged or not Arrow ({cause})"))
}

fn reader(
    file: &Arc<StoredFile>,
    columns: Option<Vec<usize>>,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    let mut input = BlockingFile::open(file)?;
    let reader = if input.read_range(0..FILE_MAGIC.len() as u64)? == FILE_MAGIC {
        FileReader::try_new(input, columns).map(|reader| Box::new(reader) as _)
    } else if has_end_marker(&mut input)? {
        StreamReader::try_new(input.buffered(), columns).map(|reader| Box::new(reader) as _)
    } else {
        // The reader would take the end of any batch for the end of the stream.
        Err(ArrowError::IpcError("it has no end marker".into()))
    };
    reader.map_err(|cause| damaged(file, &cause))
}

/// Whether a stream ends in a message of no length. The zeros alone could be a batch's padding.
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
        let batches =
            reader(&self.stored, Some(columns.to_vec()))?.flat_map(move |batch| match batch {
                Ok(batch) => {
                    let slice =
                        |start| Ok(batch.slice(start, batch_rows.min(batch.num_rows() - start)));
                    (0..batch.num_rows()).step_by(batch_rows).map(slice).collect()
                }
                Err(cause) => vec![Err(damaged(&self.stored, &cause))],
            });
        Ok(Box::new(batches))
    }
}
