//! Values in an anonymous temporary file, which are read in place through a memory map.
//!
//! A value keeps one address, so it is still known as a repeat once it is restored, and a row that
//! nothing looks into costs no read.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::Arc;

use datafusion::arrow::buffer::Buffer;
use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

/// The file is mapped in segments of at least this size, so that there are few maps.
const SEGMENT_BYTES: usize = 256 << 20;
/// Pages count as the process's own until they are released. That is done after this many bytes.
const RESIDENT_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct MappedFile {
    file: File,
    segments: Vec<Arc<MmapRaw>>,
    /// Where the last segment starts in the file, and how much of it is used.
    start: u64,
    used: usize,
    resident_bytes: usize,
}

impl MappedFile {
    pub fn new() -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        Ok(Self { file, segments: Vec::new(), start: 0, used: 0, resident_bytes: 0 })
    }

    /// Writes a value, and gives its bytes in the file.
    pub fn append(&mut self, value: &[u8]) -> io::Result<Buffer> {
        let last = self.segments.last().filter(|last| self.used + value.len() <= last.len());
        let segment = match last {
            Some(last) => Arc::clone(last),
            None => self.add_segment(value.len().max(SEGMENT_BYTES))?,
        };
        self.file.write_all_at(value, self.start + self.used as u64)?;
        let address = NonNull::new(segment.as_ptr().wrapping_add(self.used).cast_mut())
            .ok_or_else(|| io::Error::other("the map has no address"))?;
        self.used += value.len();
        // SAFETY: the bytes lie in the segment, which the buffer keeps mapped. They have been written,
        // and never change: this only appends, and no other program can open a file that has no name.
        Ok(unsafe { Buffer::from_custom_allocation(address, value.len(), segment) })
    }

    fn add_segment(&mut self, bytes: usize) -> io::Result<Arc<MmapRaw>> {
        self.start += self.used as u64;
        self.used = 0;
        let map = MmapOptions::new().offset(self.start).len(bytes).map_raw_read_only(&self.file)?;
        let segment = Arc::new(map);
        self.segments.push(Arc::clone(&segment));
        Ok(segment)
    }

    /// Notes that some bytes are about to be read. If those before them were many, it first releases
    /// their pages.
    pub fn will_read(&mut self, bytes: usize) {
        if self.resident_bytes + bytes > RESIDENT_BYTES {
            for segment in &self.segments {
                // SAFETY: the map is shared and read-only, so its pages come back as they were.
                // A failure only leaves them resident.
                let _ = unsafe { segment.unchecked_advise(UncheckedAdvice::DontNeed) };
            }
            self.resident_bytes = 0;
        }
        self.resident_bytes += bytes;
    }
}
