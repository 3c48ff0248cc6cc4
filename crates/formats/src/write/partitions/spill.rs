//! One unnamed temporary file, to which any thread may write a batch and from which any may read it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_datafusion_err};

pub(super) struct SpillFile {
    file: File,
    length: AtomicU64,
}

fn disk_error(cause: std::io::Error) -> DataFusionError {
    exec_datafusion_err!(
        "cannot write temporary files: {cause}\nhelp: free some space, or set TMPDIR to another disk"
    )
}

impl SpillFile {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(disk_error)?, length: AtomicU64::new(0) })
    }

    /// Adds `batch` as an Arrow stream of its own, and gives its place.
    pub fn write(&self, batch: &RecordBatch) -> Result<Range<u64>> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let start = self.length.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all_at(&bytes, start).map_err(disk_error)?;
        Ok(start..start + bytes.len() as u64)
    }

    pub fn read(&self, place: Range<u64>) -> Result<RecordBatch> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut bytes, place.start)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is missing"))
    }
}
