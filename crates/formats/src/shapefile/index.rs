//! Locating the records of a `.shp`: from its `.shx` index, or else by walking the file.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use craton_storage::{BlockingFile, StoredFile};
use datafusion::common::Result;

use super::ZEROS;
use super::codes::{FILE_CODE, HEADER_BYTES, RECORD_HEADER_BYTES};

const WITHOUT_INDEX: &str = "remove it, for the .shp can be read without it";

/// A record's position and the length of its content, both in 16-bit words.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record([u32; 2]);

impl Record {
    pub fn len(self) -> u64 {
        2 * u64::from(self.0[1])
    }

    /// The record's bytes in the file, including its header.
    pub fn byte_range(self) -> Range<u64> {
        let start = 2 * u64::from(self.0[0]);
        start..start + RECORD_HEADER_BYTES + self.len()
    }
}

fn words([a, b, c, d, e, f, g, h]: [u8; 8]) -> [u32; 2] {
    [u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes([e, f, g, h])]
}

/// The length that the file's header gives it.
fn stated_length(file: &mut BlockingFile) -> Result<u64> {
    let header = file.read_range(0..HEADER_BYTES)?;
    let blocks = header.as_chunks().0;
    match words(blocks[0])[0] {
        FILE_CODE => Ok(2 * u64::from(words(blocks[3])[0])),
        _ => Err(file.file.error("it is not part of a Shapefile")),
    }
}

/// Locates every record, and checks that each lies within the file.
pub(super) fn read(shp: &Arc<StoredFile>, shx: Option<&Arc<StoredFile>>) -> Result<Vec<Record>> {
    let mut shapes = BlockingFile::open(shp)?;
    let stated = stated_length(&mut shapes)?;
    let records = match shx {
        Some(shx) => {
            let mut index = BlockingFile::open(shx)?;
            let end = stated_length(&mut index)?.max(shx.size);
            index
                .read_range(HEADER_BYTES..end)?
                .as_chunks()
                .0
                .iter()
                .map(|entry| Record(words(*entry)))
                .collect()
        }
        None if stated > shp.size => return Err(shp.error("it is cut off")),
        None => walk(shapes, stated)
            .map_err(|cause| shp.error(format!("it is cut off or damaged ({cause})")))?,
    };
    let is_zeros = |record: &Record| record.byte_range().start < HEADER_BYTES;
    if let Some(shx) = shx {
        if let Some(row) = records.iter().position(is_zeros) {
            return Err(shx.error(format!("row {}: {ZEROS}\nhelp: {WITHOUT_INDEX}", row + 1)));
        }
        if records.is_empty() && stated.min(shp.size) > HEADER_BYTES {
            return Err(shx.error(format!("it lists none of the shapes\nhelp: {WITHOUT_INDEX}")));
        }
    }
    match records.iter().position(|record| record.byte_range().end > shp.size) {
        Some(row) => {
            Err(shp.error(format!("it is cut off in row {} of {}", row + 1, records.len())))
        }
        None => Ok(records),
    }
}

/// Locates the records by following their headers. Zeros may pad the file beyond its `stated`
/// length.
fn walk(file: BlockingFile, stated: u64) -> std::io::Result<Vec<Record>> {
    let size = file.file.size;
    let mut reader = file.buffered();
    let mut records = Vec::new();
    let mut position = HEADER_BYTES;
    reader.seek_relative(position as i64)?;
    while position < size {
        let mut header = [0; 8];
        reader.read_exact(&mut header)?;
        if header == [0; 8] {
            if position >= stated {
                break;
            }
            return Err(std::io::Error::other(format!("row {} is zeros", records.len() + 1)));
        }
        let record =
            Record([u32::try_from(position / 2).map_err(std::io::Error::other)?, words(header)[1]]);
        reader.seek_relative(record.len() as i64)?;
        position = record.byte_range().end;
        records.push(record);
    }
    Ok(records)
}
