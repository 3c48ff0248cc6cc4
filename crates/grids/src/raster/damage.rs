//! Detecting a truncated raster, for which GDAL would give zeros in place of what is missing.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use craton_gdal::{Dataset, ErrorLog, OpenMode};
use craton_storage::{BlockingFile, Format, StoredFile};
use datafusion::common::Result;
use datafusion::error::DataFusionError;

use super::open::open_dataset;
use super::{cf, vrt};

/// libjpeg only warns when it makes up pixels, and libtiff when it drops a tag such as the nodata.
const DATA_LOSS_WARNINGS: [&str; 2] = ["premature end", "io error"];

pub(super) fn damaged(file: &StoredFile, cause: impl Display) -> DataFusionError {
    file.error(format!("it is cut off or damaged ({cause})"))
}

/// Takes what GDAL has reported, if that is a failure or tells of lost data.
pub(super) fn reported(log: &ErrorLog) -> Option<String> {
    let is_data_loss = |warning: &String| {
        DATA_LOSS_WARNINGS.iter().any(|words| warning.to_lowercase().contains(words))
    };
    log.failure().or_else(|| log.warning().filter(is_data_loss))
}

/// Refuses `file` if it has fewer bytes than its header promises.
pub(super) fn check_length(file: &StoredFile, needed: u64) -> Result<()> {
    if file.size < needed {
        return Err(damaged(file, format!("it has {} of its {needed} bytes", file.size)));
    }
    Ok(())
}

/// Makes the checks that the driver of `dataset`, which is `file`, leaves out.
pub(super) fn check(file: &Arc<StoredFile>, dataset: &Dataset) -> Result<()> {
    match dataset.driver_name().as_str() {
        "ENVI" => check_envi(file, dataset),
        "AAIGrid" => check_last_row(file, dataset.raster_size()[0]),
        "VRT" => check_sources(file),
        _ => Ok(()),
    }
}

fn check_envi(file: &StoredFile, dataset: &Dataset) -> Result<()> {
    let number = |name| dataset.metadata_item(name, "ENVI")?.trim().parse::<u64>().ok();
    if number("file_compression").is_some_and(|kind| kind != 0) {
        return Ok(());
    }
    let [width, height] = dataset.raster_size();

    let pixel_bytes: u64 = dataset.bands().map(|band| band.pixel_bytes() as u64).sum();
    let bytes = (width as u64 * height as u64).saturating_mul(pixel_bytes);
    check_length(file, bytes.saturating_add(number("header_offset").unwrap_or(0)))
}

fn tail_of(file: &Arc<StoredFile>, bytes: u64) -> Result<String> {
    let tail = BlockingFile::open(file)?.read_range(file.size.saturating_sub(bytes)..file.size)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

/// GDAL drops the last message of a GRIB file if only its first few bytes are there. A message
/// begins with `GRIB` and ends with `7777`.
pub(super) fn check_last_message(file: &Arc<StoredFile>) -> Result<()> {
    let tail = tail_of(file, 1024)?;
    let rest = tail.rsplit_once("7777").unwrap_or_default().1.trim_start_matches('\0');
    if rest.contains("GRIB") || (!rest.is_empty() && "GRIB".starts_with(rest)) {
        return Err(damaged(file, "its last message has no end"));
    }
    Ok(())
}

/// GDAL notices any missing value of an ASCII grid but the very last.
fn check_last_row(file: &Arc<StoredFile>, width: usize) -> Result<()> {
    const MAX_VALUE_BYTES: u64 = 32;
    let tail = tail_of(file, 2 * MAX_VALUE_BYTES * width as u64)?;
    let is_row = |line: &&str| !line.trim().starts_with(char::is_alphabetic);
    let rows = tail.lines().rev().filter(is_row);
    let mut counts = rows.map(|line| line.split_whitespace().count()).filter(|count| *count > 0);
    if counts.next() == Some(width - 1) && counts.next() == Some(width) {
        return Err(damaged(file, "its last row lacks a value"));
    }
    Ok(())
}

/// Checks the local sources of a VRT, and those of the VRTs among them. GDAL reports a missing one.
fn check_sources(file: &StoredFile) -> Result<()> {
    let mut unseen: Vec<PathBuf> = file.local_path().into_iter().map(PathBuf::from).collect();
    let mut seen = HashSet::new();
    while let Some(path) = unseen.pop() {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_checked_by_gdal = ["tif", "tiff", "jp2"].iter().any(|own| extension == *own);
        if is_checked_by_gdal || !path.is_file() || !seen.insert(path.canonicalize()?) {
            continue;
        }
        let Ok(source) = StoredFile::on_disk(&path, None, &file.location.access()) else {
            continue;
        };
        let name = path.display().to_string();
        if extension == "vrt" {
            let text = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
            unseen.extend(vrt::source_files(&text, &name).into_iter().map(PathBuf::from));
        } else if Format::of_path(&name) == Some(Format::Cube) {
            cf::check_length(&source)?;
        } else if let Ok(envi) = open_dataset(&source, &name, OpenMode::Raster, &["ENVI"]) {
            check_envi(&source, &envi)?;
        }
    }
    Ok(())
}
