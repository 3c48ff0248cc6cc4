//! Where a client keeps a result between fetching it and giving it out.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, internal_datafusion_err};

/// A file that has no name, so that it ends with the process.
type SharedFile = Arc<Mutex<File>>;

#[derive(Clone)]
pub(super) struct Spool(Option<SharedFile>);

#[derive(Clone)]
pub(super) enum SpooledBatch {
    Memory(RecordBatch),
    Disk(SharedFile, Range<u64>),
}

impl Spool {
    pub fn in_memory() -> Self {
        Self(None)
    }

    pub fn on_disk() -> Result<Self> {
        Ok(Self(Some(Arc::new(Mutex::new(tempfile::tempfile()?)))))
    }

    pub fn keep(&self, batch: RecordBatch) -> Result<SpooledBatch> {
        let Some(shared) = &self.0 else { return Ok(SpooledBatch::Memory(batch)) };
        let mut encoder = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        encoder.write(&batch)?;
        let bytes = encoder.into_inner()?;
        let mut file = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.metadata()?.len();
        file.write_all(&bytes)?;
        Ok(SpooledBatch::Disk(Arc::clone(shared), start..start + bytes.len() as u64))
    }
}

impl SpooledBatch {
    pub fn load(self) -> Result<RecordBatch> {
        let (file, range) = match self {
            Self::Memory(batch) => return Ok(batch),
            Self::Disk(file, range) => (file, range),
        };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .read_exact_at(&mut bytes, range.start)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        batch.ok_or_else(|| internal_datafusion_err!("a spooled batch is cut off"))
    }
}
