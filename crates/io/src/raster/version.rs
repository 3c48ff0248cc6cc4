//! Telling whether a raster has changed, when its pixels may come from other files.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{BufRead, BufReader};
use std::path::Path;

use gdal::{Dataset, DatasetOptions, GdalOpenFlags};
use sha2::{Digest, Sha256};

use super::{Raster, remote};
use crate::location::{Place, StoredFile};

/// Viewers add these to a raster. What the first says of the grid or the bands is in the version anyway.
const INCIDENTAL: [&str; 2] = [".aux.xml", ".ovr"];

impl Raster {
    /// Text that changes with its file, its grid, its bands, its sidecars or the sources of a VRT.
    pub fn version(&self) -> datafusion::common::Result<String> {
        let (mut unseen, mut others) = (files_of(&self.dataset()?), BTreeMap::new());
        let is_own = |path: &str| Some(Path::new(path)) == self.stored.local_path();
        while let Some(path) = unseen.pop() {
            let is_incidental = INCIDENTAL.iter().any(|end| path.to_lowercase().ends_with(end));
            if is_incidental || is_own(&path) || others.contains_key(&path) {
                continue;
            }
            if self.driver == "VRT" {
                let _log = craton_functions::GdalLog::start();
                let open_flags = GdalOpenFlags::GDAL_OF_RASTER;
                let source =
                    Dataset::open_ex(&path, DatasetOptions { open_flags, ..Default::default() });
                unseen.extend(source.iter().flat_map(files_of));
            }
            let file = remote::mounted(&path).map(|file| file.version());
            let file =
                file.or_else(|| Some(StoredFile::on_disk(path.as_ref(), None).ok()?.version()));
            others.insert(path, file);
        }
        // The path of a remote file differs from run to run, but for its last part.
        let others: Vec<_> =
            others.iter().map(|(path, it)| (path.rsplit('/').next(), it)).collect();
        let bands: Vec<_> = self.bands.iter().map(|band| (band.nodata, band.has_mask)).collect();
        let mut hash = Sha256::new();
        hash.update(serde_json::json!([self.affine.0, bands, others]).to_string());
        // A download has no time or tag of its own.
        if !matches!(self.stored.place, Place::Local(_))
            && let Some(copy) = self.stored.open_local()?
        {
            let mut copy = BufReader::new(copy);
            while let block @ [_, ..] = copy.fill_buf()? {
                hash.update(block);
                let length = block.len();
                copy.consume(length);
            }
        }
        Ok(format!("{} {}", self.stored.version(), hex::encode(&hash.finalize()[..8])))
    }
}

/// The files that GDAL says make up `dataset`.
#[allow(unsafe_code)]
fn files_of(dataset: &Dataset) -> Vec<String> {
    let _log = craton_functions::GdalLog::start();
    // SAFETY: the list is null or holds as many strings as it counts, and is ours to free.
    unsafe {
        let list = gdal_sys::GDALGetFileList(dataset.c_dataset());
        let name = |at| CStr::from_ptr(*list.add(at)).to_string_lossy().into_owned();
        let names = (0..gdal_sys::CSLCount(list) as usize).map(name).collect();
        gdal_sys::CSLDestroy(list);
        names
    }
}
