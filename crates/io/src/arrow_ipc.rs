//! Arrow IPC files and streams, with GeoArrow or GeoParquet's metadata.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatchReader;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use crate::Input;
use crate::location::{BlockingFile, StoredFile, run_blocking};
use crate::typed::{self, BatchIterator, FileColumn, GEO_KEY, GeoMetadata, TypedFile};

const FILE_MAGIC: &[u8] = b"ARROW1";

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
        let schema = reader(&stored, None)?.schema();
        let columns = GeoMetadata::parse(schema.metadata().get(GEO_KEY).map(String::as_str))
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
    } else if input.read_range(file.size - 4..file.size)? == [0; 4] {
        StreamReader::try_new(input.buffered(), columns).map(|reader| Box::new(reader) as _)
    } else {
        // The reader would take the end of any batch for the end of the stream.
        Err(ArrowError::IpcError("it has no end marker".into()))
    };
    reader.map_err(|cause| damaged(file, &cause))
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
