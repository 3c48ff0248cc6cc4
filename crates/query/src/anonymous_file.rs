//! The files that queries spill to. They have no name, so they end with the process however it ends.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use craton_types::memory::bytes_of_rows;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_datafusion_err};
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use crate::compaction::compact_below;
use crate::record_batches::with_columns;

/// How much of a file DataFusion's operators get at a time.
const READ_BYTES: u64 = 128 << 10;
const WORD_BYTES: usize = size_of::<usize>();

/// A file in `TMPDIR` that any thread may append to or read. Its clones are the same file.
#[derive(Debug, Clone)]
pub(crate) struct AnonymousFile {
    file: Arc<File>,
    end: Arc<AtomicU64>,
}

impl AnonymousFile {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(cannot_spill)?;
        Ok(Self { file: Arc::new(file), end: Arc::default() })
    }

    pub fn bytes(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }

    /// Appends `batch`, and gives the range from which [`Self::read_batch`] gets it back.
    ///
    /// The range has the counts of rows and columns, the length of each column, and then each column as
    /// an Arrow stream. Read apart, a column can be skipped, or kept without keeping the others.
    pub fn append_batch(&self, batch: &RecordBatch) -> Result<Range<u64>> {
        let batch = compact_below(batch, 0.9)?;
        let mut header = vec![batch.num_rows(), batch.num_columns()];
        let header_bytes = (2 + batch.num_columns()) * WORD_BYTES;
        let mut bytes = Vec::with_capacity(header_bytes + bytes_of_rows(&batch) * 9 / 8);
        bytes.resize(header_bytes, 0);
        for index in 0..batch.num_columns() {
            let column = batch.project(&[index])?;
            let start = bytes.len();
            let mut encoder = StreamWriter::try_new(&mut bytes, column.schema_ref())?;
            encoder.write(&column)?;
            encoder.finish()?;
            header.push(bytes.len() - start);
        }
        let header: Vec<u8> = header.into_iter().flat_map(usize::to_ne_bytes).collect();
        bytes[..header_bytes].copy_from_slice(&header);
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::AcqRel);
        self.file.write_all_at(&bytes, start).map_err(cannot_spill)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// Reads a batch, or only the columns that `projection` lists.
    pub fn read_batch(
        &self,
        range: Range<u64>,
        projection: Option<&[usize]>,
    ) -> Result<RecordBatch> {
        let counts = self.read_words(range.start, 2)?;
        let lengths = self.read_words(range.start + 2 * WORD_BYTES as u64, counts[1])?;
        let mut starts = vec![range.start + ((2 + lengths.len()) * WORD_BYTES) as u64];
        for (index, length) in lengths.iter().enumerate() {
            starts.push(starts[index] + *length as u64);
        }
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for index in projection.map_or_else(|| (0..lengths.len()).collect(), <[usize]>::to_vec) {
            let mut bytes = Buffer::from_vec(self.read(starts[index]..starts[index + 1])?);
            let column = StreamDecoder::new().decode(&mut bytes)?;
            let column =
                column.ok_or_else(|| internal_datafusion_err!("a spill file is cut off"))?;
            fields.extend(column.schema_ref().fields().iter().cloned());
            columns.extend_from_slice(column.columns());
        }
        with_columns(Arc::new(Schema::new(fields)), columns, counts[0])
    }

    fn read_words(&self, start: u64, count: usize) -> Result<Vec<usize>> {
        let bytes = self.read(start..start + (count * WORD_BYTES) as u64)?;
        Ok(bytes.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect())
    }

    /// Gives back the disk space of a range that will not be read again, where the system can.
    pub fn discard(&self, range: Range<u64>) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // If this fails, the space comes back when the file is closed.
            _ = fallocate(&*self.file, mode, range.start, range.end - range.start);
        }
        #[cfg(not(target_os = "linux"))]
        drop(range);
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

pub(crate) fn cannot_spill(cause: io::Error) -> DataFusionError {
    exec_datafusion_err!(
        "the query does not fit in memory, and cannot spill to {}: {cause}\n\
         help: free some space there, set TMPDIR to another disk, or raise the memory limit",
        std::env::temp_dir().display()
    )
}

/// Makes the spill files of DataFusion's own operators.
pub(crate) struct AnonymousFiles;

impl TempFileFactory for AnonymousFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(AnonymousFile::new()?))
    }
}

impl SpillFile for AnonymousFile {
    fn size(&self) -> Option<u64> {
        Some(self.bytes())
    }

    /// The stream also gives what is written after it has started.
    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let file = self.clone();
        let mut position = 0;
        let next = move || {
            let range = position..file.bytes().min(position + READ_BYTES);
            position = range.end;
            (!range.is_empty()).then(|| file.read(range).map(Bytes::from))
        };
        Ok(stream::iter(std::iter::from_fn(next)).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(OnlyWriter(self.clone())))
    }
}

/// Writes a file that nothing else writes. A reader never sees bytes that are not yet there.
struct OnlyWriter(AnonymousFile);

impl Write for OnlyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(AnonymousFile { file, end }) = self;
        file.write_all_at(bytes, end.load(Ordering::Acquire)).map_err(DataFusionError::IoError)?;
        end.fetch_add(bytes.len() as u64, Ordering::AcqRel);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for OnlyWriter {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
