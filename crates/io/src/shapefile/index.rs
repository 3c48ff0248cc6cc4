//! Where the records of a `.shp` are: by its `.shx`, or else by walking it.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;

use super::codes::{FILE_CODE, HEADER_BYTES, RECORD_HEADER_BYTES};
use crate::location::{BlockingFile, StoredFile};

/// A record's position and the length of its content, both in 16-bit words.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record([u32; 2]);

impl Record {
    pub fn len(self) -> u64 {
        2 * u64::from(self.0[1])
    }

    pub fn content(self) -> Range<u64> {
        let start = 2 * u64::from(self.0[0]) + RECORD_HEADER_BYTES;
        start..start + self.len()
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
        _ => Err(file.file.fault("it is not part of a Shapefile")),
    }
}

/// Every record, each of which lies within the file.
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
        None if stated > shp.size => return Err(shp.fault("it is cut off")),
        None => walk(shapes)
            .map_err(|cause| shp.fault(format!("it is cut off or damaged ({cause})")))?,
    };
    match records.iter().position(|record| record.content().end > shp.size) {
        Some(row) => {
            Err(shp.fault(format!("it is cut off in row {} of {}", row + 1, records.len())))
        }
        None => Ok(records),
    }
}

fn walk(file: BlockingFile) -> std::io::Result<Vec<Record>> {
    let (size, mut reader, mut records) = (file.file.size, file.buffered(), Vec::new());
    let mut position = HEADER_BYTES;
    reader.seek_relative(position as i64)?;
    while position < size {
        let mut header = [0; 8];
        reader.read_exact(&mut header)?;
        let record =
            Record([u32::try_from(position / 2).map_err(std::io::Error::other)?, words(header)[1]]);
        reader.seek_relative(record.len() as i64)?;
        position = record.content().end;
        records.push(record);
    }
    Ok(records)
}
