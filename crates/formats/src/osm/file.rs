//! The framing of a PBF file: a header, and then blocks that are compressed one by one.

use std::ops::Range;
use std::sync::Arc;

use craton_storage::{BlockingFile, StoredFile};
use datafusion::common::{DataFusionError, Result};
use flate2::{Decompress, FlushDecompress, Status};

use super::wire::{Damage, Decoded, Fields};

/// The format's own limits.
const MAX_FRAME_BYTES: u64 = 64 << 10;
const MAX_BLOCK_BYTES: u64 = 32 << 20;

const HEADER_TYPE: &[u8] = b"OSMHeader";
const DATA_TYPE: &[u8] = b"OSMData";

/// A file on disk whose blocks have been found.
#[derive(Debug)]
pub(super) struct PbfFile {
    pub stored: Arc<StoredFile>,
    /// The byte ranges of the blocks of objects.
    pub blocks: Vec<Range<u64>>,
}

/// Whether `file` starts as a PBF file of OpenStreetMap does. Vector tiles share the extension.
pub(super) async fn has_signature(file: &StoredFile) -> Result<bool> {
    let start = file.read(0..64).await?;
    Ok(memchr::memmem::find(&start, HEADER_TYPE).is_some())
}

impl PbfFile {
    /// Follows the frames to the end of the file, so that one which is cut off fails at once.
    pub fn open(stored: Arc<StoredFile>) -> Result<Self> {
        let mut input = BlockingFile::open(&stored)?;
        let mut file = Self { stored, blocks: Vec::new() };
        let mut position = 0;
        while position == 0 || position < file.stored.size {
            let damaged = |damage| file.damaged(position, damage);
            let length = input.read_range(position..position + 4)?;
            let length = length.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
            if length > MAX_FRAME_BYTES {
                return Err(damaged(Damage("it is not in OpenStreetMap's PBF format")));
            }
            let start = position + 4 + length;
            let frame = input.read_range(position + 4..start)?;
            let (kind, size) = parse_frame(&frame).map_err(damaged)?;
            let block = start..start + size;
            if block.end > file.stored.size {
                return Err(file.stored.error(format!(
                    "it is cut off within the block at byte {start}\nhelp: download it again"
                )));
            }
            match kind {
                HEADER_TYPE => file.check_header(&block)?,
                DATA_TYPE if position > 0 => file.blocks.push(block.clone()),
                _ => return Err(damaged(Damage("a block is of an unexpected type"))),
            }
            position = block.end;
        }
        Ok(file)
    }

    /// Refuses a file that requires a feature which this reader lacks.
    fn check_header(&self, block: &Range<u64>) -> Result<()> {
        let damaged = |damage| self.damaged(block.start, damage);
        let header = self.read(block)?;
        let mut fields = Fields::of(&header);
        while let Some((number, value)) = fields.take().map_err(damaged)? {
            if number != 4 {
                continue;
            }
            let cause = match value.bytes().map_err(damaged)? {
                b"OsmSchema-V0.6" | b"DenseNodes" | b"LocationsOnWays" => continue,
                b"HistoricalInformation" => "it holds the history of its objects\n\
                    help: take one moment of it with osmium time-filter"
                    .to_owned(),
                feature => {
                    let feature = crate::error::excerpt(&String::from_utf8_lossy(feature));
                    format!("it requires the feature {feature}, which is not supported")
                }
            };
            return Err(self.stored.error(cause));
        }
        Ok(())
    }

    /// The decompressed bytes of a block.
    pub fn read(&self, block: &Range<u64>) -> Result<Vec<u8>> {
        let blob = BlockingFile::open(&self.stored)?.read_range(block.clone())?;
        decompress(&blob).map_err(|damage| self.damaged(block.start, damage))
    }

    /// The error for damage in the frame or the block that starts at `position`.
    pub fn damaged(&self, position: u64, Damage(cause): Damage) -> DataFusionError {
        self.stored.error(format!("it cannot be read from byte {position}: {cause}"))
    }
}

/// The type and the size of the block that follows a frame.
fn parse_frame(frame: &[u8]) -> Decoded<(&[u8], u64)> {
    let mut kind = &[][..];
    let mut size = 0;
    let mut fields = Fields::of(frame);
    while let Some((number, value)) = fields.take()? {
        match number {
            1 => value.store_in(&mut kind)?,
            3 => size = value.integer()?,
            _ => {}
        }
    }
    if size > MAX_BLOCK_BYTES {
        return Err(Damage("a block is larger than 32 MB"));
    }
    Ok((kind, size))
}

fn decompress(blob: &[u8]) -> Decoded<Vec<u8>> {
    let mut size = 0;
    let mut data = None;
    let mut fields = Fields::of(blob);
    while let Some((number, value)) = fields.take()? {
        match number {
            2 => size = value.integer()?,
            1 | 3..=7 => data = Some((number, value.bytes()?)),
            _ => {}
        }
    }
    if size > MAX_BLOCK_BYTES {
        return Err(Damage("a block is larger than 32 MB"));
    }
    let size = size as usize;
    let bytes = match data.ok_or(Damage("a block has no data"))? {
        (1, raw) => return Ok(raw.to_vec()),
        (3, zlib) => {
            let mut bytes = vec![0; size];
            let mut inflater = Decompress::new(true);
            let status = inflater.decompress(zlib, &mut bytes, FlushDecompress::Finish);
            bytes.truncate(inflater.total_out() as usize);
            matches!(status, Ok(Status::StreamEnd)).then_some(bytes)
        }
        (6, lz4) => lz4_flex::block::decompress(lz4, size).ok(),
        (7, zstd) => zstd::bulk::decompress(zstd, size).ok(),
        _ => return Err(Damage("a block is compressed with none of zlib, LZ4 and Zstandard")),
    };
    bytes.filter(|bytes| bytes.len() == size).ok_or(Damage("a block's compressed data is damaged"))
}
