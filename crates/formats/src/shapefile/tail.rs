//! Detecting a `.shp` whose end is zeros. An interrupted download or a crash can leave such a file
//! at its full length.

use std::sync::Arc;

use craton_geometry::{Coord, Geometry};
use craton_storage::{BlockingFile, StoredFile};
use datafusion::common::Result;

use super::ZEROS;
use super::codes::{HEADER_BYTES, LEAST_MEASURE, RECORD_HEADER_BYTES};
use super::index::Record;
use super::shapes::Decoder;

/// The offset in the header of the bounding box, which the ranges of Z and M follow.
const RANGES_START: usize = 36;
/// The content length of a null shape, and then of the longest shape that has no points.
const NULL_BYTES: u64 = 4;
const EMPTY_BYTES: u64 = 80;

/// Refuses the file if its last record ends in zeros that cannot be real data.
///
/// This runs when the file is opened, so even a query that reads no geometry fails.
pub(super) fn check(shp: &Arc<StoredFile>, records: &[Record]) -> Result<()> {
    let last = records.iter().enumerate().max_by_key(|(_, record)| record.byte_range().end);
    let Some((row, record)) = last else { return Ok(()) };
    let mut file = BlockingFile::open(shp)?;
    let end = record.byte_range().end;
    if file.read_range(end - 1..end)? != [0] {
        return Ok(());
    }
    let header = file.read_range(0..HEADER_BYTES)?;
    let bytes = file.read_range(record.byte_range())?;
    let mut help = "";
    let is_damaged = match Decoder::default().read(&bytes) {
        Ok(None) => {
            help =
                "\nhelp: if that row only has a padded null shape, use read(..., format => 'gdal')";
            record.len() > NULL_BYTES
                && bytes[RECORD_HEADER_BYTES as usize..].iter().all(|byte| *byte == 0)
        }
        Ok(Some(wkb)) => Geometry::parse(wkb).is_ok_and(|shape| {
            (shape.is_empty() && record.len() > EMPTY_BYTES) || has_stray_zero(shape, &header)
        }),
        Err(cause) => return Err(shp.error(format!("row {}: {cause}", row + 1))),
    };
    if is_damaged {
        return Err(shp.error(format!("row {}: {ZEROS}{help}", row + 1)));
    }
    Ok(())
}

/// Whether an ordinate is zero although its range in the file's `header` excludes zero.
fn has_stray_zero(shape: Geometry<'_>, header: &[u8]) -> bool {
    let ends = header[RANGES_START..].as_chunks().0;
    let excludes_zero = |[min, max]: [usize; 2]| {
        let [min, max] = [min, max].map(|end| f64::from_le_bytes(ends[end]));
        LEAST_MEASURE <= min && min <= max && (min > 0.0 || max < 0.0)
    };
    let dimensions = shape.dimensions();
    let is_guarded = [
        excludes_zero([0, 2]),
        excludes_zero([1, 3]),
        excludes_zero([4, 5]) && dimensions.has_z(),
        excludes_zero([6, 7]) && dimensions.has_m(),
    ];
    // A double whose most significant byte is zero is smaller than this.
    let is_zero = |ordinate: f64| ordinate.abs() < 1e-300;
    shape.coords().into_iter().any(|Coord { x, y, z, m }| {
        [x, y, z, m]
            .into_iter()
            .zip(is_guarded)
            .any(|(value, is_guarded)| is_guarded && is_zero(value))
    })
}
