//! Checks on the raw bytes of a GeoPackage, for problems that SQLite does not report.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use craton_storage::BlockingFile;
use datafusion::common::Result;

/// The page types of B-trees. Any other page is free, or is an overflow page of a long row.
const BTREE_PAGES: [u8; 4] = [2, 5, 10, TABLE_LEAF];
const TABLE_LEAF: u8 = 13;
const LEAF_HEADER_BYTES: usize = 8;

/// Whether SQLite would make a write-ahead log beside the file, even to read it. If there is one
/// already, another program has the file open, and the log holds some of its rows.
pub(super) fn would_create_wal(path: &Path) -> bool {
    const WAL_VERSION: u8 = 2;
    let mut header = [0; 20];
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header[19] == WAL_VERSION
        && !Path::new(&log).exists()
}

/// Refuses a file whose last page has rows that are zeros, which SQLite would read as NULLs.
/// Otherwise says whether that page may be an overflow page.
pub(super) fn check_last_page(file: &mut BlockingFile) -> Result<bool> {
    let size = file.file.size;
    let page_bytes = match file.read_range(16..18)?[..] {
        [0, 1] => 1 << 16,
        [high, low] => u64::from(u16::from_be_bytes([high, low])),
        _ => 0,
    };
    let page = file.read_range(size.saturating_sub(page_bytes)..size)?;
    let Some(&[kind, _, _, high, low, ..]) = page.first_chunk::<LEAF_HEADER_BYTES>() else {
        return Ok(false);
    };
    let zeros_start = page.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let starts =
        page[LEAF_HEADER_BYTES..].as_chunks().0.iter().map(|start| u16::from_be_bytes(*start));
    let mut starts = starts.take(u16::from_be_bytes([high, low]).into());
    // A row starts with its length and its key, and then the length of its header, which is not
    // zero.
    if kind == TABLE_LEAF && starts.any(|start| usize::from(start) + 2 >= zeros_start) {
        return Err(file.file.error("it is damaged, and ends in zeros in the place of rows"));
    }
    Ok(!BTREE_PAGES.contains(&kind))
}
