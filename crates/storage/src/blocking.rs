//! Synchronous access to stored files, for libraries that do not use `async`.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use tokio::runtime::Handle;

use crate::file::StoredFile;

/// Runs work that may block for long, as any read of a remote [`BlockingFile`] does.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    join_task(SpawnedTask::spawn_blocking(work)).await
}

/// Waits for the result of `task`. A panic in the task is resumed here.
pub async fn join_task<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join_unwind().await.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
}

/// A cursor in a file. Unless the file is on disk, it must be read within [`run_blocking`].
pub struct BlockingFile {
    /// The file that is being read.
    pub file: Arc<StoredFile>,
    handle: Option<std::fs::File>,
    position: u64,
}

impl BlockingFile {
    /// Opens a cursor at the start of `file`.
    pub fn open(file: &Arc<StoredFile>) -> Result<Self> {
        Ok(Self { handle: file.open_local()?, file: Arc::clone(file), position: 0 })
    }

    /// The bytes in `range`. A file that ends sooner is an error.
    pub fn read_range(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.file.size {
            return Err(self.file.error("it is cut off or damaged"));
        }
        match &mut self.handle {
            Some(handle) => self.file.read_local(handle, range),
            None => Handle::current().block_on(self.file.read(range)),
        }
    }

    /// With a buffer that is large enough to make few requests.
    pub fn buffered(self) -> io::BufReader<Self> {
        io::BufReader::with_capacity(if self.handle.is_some() { 256 << 10 } else { 4 << 20 }, self)
    }
}

impl Read for BlockingFile {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.file.size);
        let range = start..self.file.size.min(start + out.len() as u64);
        let bytes = self
            .read_range(range)
            .map_err(|cause| io::Error::other(cause.message().into_owned()))?;
        out[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for BlockingFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.file.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}
