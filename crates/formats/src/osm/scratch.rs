//! Bytes that a scan appends and reads back, in memory at first and then on disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use craton_types::memory::reserve_spare;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

/// No more than this stays in memory, so that a large file needs no more than a small one. The
/// operating system keeps the rest in its cache for as long as it has room.
const MEMORY_BYTES: usize = 8 << 20;

/// An append-only log that several threads can write and read at once. Positions below
/// [`MEMORY_BYTES`] are in memory, and the others in a file that has no name.
pub(super) struct Scratch {
    memory: RwLock<Vec<u8>>,
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
    file: OnceLock<io::Result<File>>,
    file_bytes: Mutex<u64>,
}

fn cannot_spill(cause: impl std::fmt::Display) -> datafusion::error::DataFusionError {
    exec_datafusion_err!(
        "cannot keep the locations of OpenStreetMap's nodes in a temporary file: {cause}\n\
         help: set TMPDIR to a folder with room"
    )
}

impl Scratch {
    pub fn new(pool: &Arc<dyn MemoryPool>) -> Self {
        Self {
            memory: RwLock::default(),
            pool: Arc::clone(pool),
            reservation: MemoryConsumer::new("the locations of nodes").register(pool),
            file: OnceLock::new(),
            file_bytes: Mutex::new(0),
        }
    }

    fn file(&self) -> Result<&File> {
        self.file.get_or_init(tempfile::tempfile).as_ref().map_err(cannot_spill)
    }

    /// Stores `bytes`, and gives their position.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        {
            let mut memory = self.memory.write().unwrap_or_else(PoisonError::into_inner);
            let position = memory.len();
            // No append ends at the limit, so bytes at adjoining positions are always in one place.
            if position + bytes.len() < MEMORY_BYTES
                && let Some(spare) = reserve_spare(&self.pool, &self.reservation, bytes.len())
            {
                self.reservation.grow(spare.free());
                memory.reserve_exact(MEMORY_BYTES - position);
                memory.extend_from_slice(bytes);
                return Ok(position as u64);
            }
        }
        let offset = {
            let mut end = self.file_bytes.lock().unwrap_or_else(PoisonError::into_inner);
            *end += bytes.len() as u64;
            *end - bytes.len() as u64
        };
        self.file()?.write_all_at(bytes, offset).map_err(cannot_spill)?;
        Ok(MEMORY_BYTES as u64 + offset)
    }

    /// Replaces the contents of `out` with `length` bytes that were stored at `position`.
    pub fn read(&self, position: u64, length: usize, out: &mut Vec<u8>) -> Result<()> {
        out.resize(length, 0);
        if let Some(offset) = position.checked_sub(MEMORY_BYTES as u64) {
            return self.file()?.read_exact_at(out, offset).map_err(cannot_spill);
        }
        let memory = self.memory.read().unwrap_or_else(PoisonError::into_inner);
        out.copy_from_slice(&memory[position as usize..][..length]);
        Ok(())
    }
}
