//! Telling whether a raster has changed, when its pixels may come from other files.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, HashSet};
use std::ffi::{CStr, CString, c_char};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use craton_storage::{Location, StoredFile};
use gdal::{Dataset, DatasetOptions, GdalOpenFlags, Metadata};
use gdal_sys as sys;
use sha2::{Digest, Sha256};

use super::open::start_log;
use super::{Raster, remote, vrt};

/// Viewers add these to a raster. What the first says of the grid or the bands is in the version anyway.
const INCIDENTAL: [&str; 2] = [".aux.xml", ".ovr"];

impl Raster {
    /// Text that changes with its file, its grid, its bands, its sidecars or the sources of a VRT.
    pub fn version(&self) -> datafusion::common::Result<String> {
        let mut not_visible_to_worker = parts_of(&self.dataset()?, &self.path);
        let mut others = BTreeMap::new();
        let is_own = |path: &str| Some(Path::new(path)) == self.stored.local_path();
        while let Some(path) = not_visible_to_worker.pop() {
            let is_incidental = INCIDENTAL.iter().any(|end| path.to_lowercase().ends_with(end));
            if is_incidental || is_own(&path) || others.contains_key(&path) {
                continue;
            }
            if self.driver == "VRT" {
                let _log = start_log();
                let open_flags = GdalOpenFlags::GDAL_OF_RASTER;
                let source =
                    Dataset::open_ex(&path, DatasetOptions { open_flags, ..Default::default() });
                not_visible_to_worker
                    .extend(source.iter().flat_map(|source| parts_of(source, &path)));
            }
            let version = version_of(&path);
            others.insert(path, version);
        }
        // The path of a remote file differs from run to run, but for its last part.
        let others: Vec<_> =
            others.iter().map(|(path, it)| (path.rsplit('/').next(), it)).collect();
        let bands: Vec<_> = self.bands.iter().map(|band| (band.nodata, band.has_mask)).collect();
        let mut hash = Sha256::new();
        hash.update(serde_json::json!([self.grid.terms(), bands, others]).to_string());
        // A download has no time or tag of its own.
        if !matches!(self.stored.location, Location::Local(_))
            && let Some(copy) = self.stored.open_local()?
        {
            let mut copy = BufReader::new(copy);
            while let block @ [_, ..] = copy.fill_buf()? {
                hash.update(block);
                let length = block.len();
                copy.consume(length);
            }
        }
        if remote::mounted(&self.path)
            .is_some_and(|file| file.local_path().is_none() && !has_tag(&file))
        {
            hash.update(digest(&self.path).unwrap_or_default());
        }
        Ok(format!("{} {}", self.stored.version(), hex::encode(&hash.finalize()[..8])))
    }
}

/// Whether anything but its size tells one state of `file` from another.
fn has_tag(file: &StoredFile) -> bool {
    !file.version().ends_with(' ')
}

/// Text that changes with the file that GDAL knows by `path`. `None` if it cannot be found.
fn version_of(path: &str) -> Option<String> {
    if let Some(file) = remote::mounted(path) {
        return if has_tag(&file) { Some(file.version()) } else { digest(path) };
    }
    // GDAL reads these with its own clients, so only it can ask about them.
    let is_url = path.starts_with("http://") || path.starts_with("https://");
    let path = if is_url { &format!("/vsicurl/{path}") } else { path };
    if path.starts_with("/vsi") {
        return entity_tag(path).or_else(|| digest(path));
    }
    Some(StoredFile::on_disk(path.as_ref(), None).ok()?.version())
}

/// The files of `dataset`, which is at `path`, with the sources of a VRT however they are named.
fn parts_of(dataset: &Dataset, path: &str) -> Vec<String> {
    let _log = start_log();
    let mut files = files_of(dataset);
    if dataset.driver().short_name() == "VRT" {
        let xml = dataset.metadata_domain("xml:VRT").unwrap_or_default().concat();
        let listed: HashSet<PathBuf> = files.iter().map(|file| resolved(file)).collect();
        let sources = vrt::source_files(&xml, path).into_iter();
        files.extend(sources.filter(|source| !listed.contains(&resolved(source))));
    }
    files
}

/// One spelling for each local file.
fn resolved(path: &str) -> PathBuf {
    Path::new(path).canonicalize().unwrap_or_else(|_| path.into())
}

/// The files that GDAL says make up `dataset`.
pub(super) fn files_of(dataset: &Dataset) -> Vec<String> {
    let _log = start_log();
    // SAFETY: the dataset is alive, and GDAL gives the list away.
    unsafe { take_strings(sys::GDALGetFileList(dataset.c_dataset())) }
}

/// The ETag that a server gives now for a path of GDAL's virtual file systems.
fn entity_tag(path: &str) -> Option<String> {
    let _log = start_log();
    let path = CString::new(path).ok()?;
    // SAFETY: both take strings that outlive the call, and GDAL gives the list away.
    let headers = unsafe {
        sys::VSICurlPartialClearCache(path.as_ptr());
        take_strings(sys::VSIGetFileMetadata(
            path.as_ptr(),
            c"HEADERS".as_ptr(),
            std::ptr::null_mut(),
        ))
    };
    headers.into_iter().find(|header| header.to_ascii_lowercase().starts_with("etag="))
}

/// A hash of all the bytes at a path of GDAL's virtual file systems.
fn digest(path: &str) -> Option<String> {
    let log = start_log();
    let path = CString::new(path).ok()?;
    let mut hash = Sha256::new();
    let mut block = vec![0_u8; 4 << 20];
    // SAFETY: the handle is not null and is closed after its last use. Each read fits in the block.
    unsafe {
        let handle = NonNull::new(sys::VSIFOpenL(path.as_ptr(), c"rb".as_ptr()))?.as_ptr();
        while let count @ 1.. = sys::VSIFReadL(block.as_mut_ptr().cast(), 1, block.len(), handle) {
            hash.update(&block[..count]);
        }
        sys::VSIFCloseL(handle);
    }
    log.failure().is_none().then(|| hex::encode(hash.finalize()))
}

/// # Safety
///
/// `list` is null or is a list of GDAL's strings, which the caller owns and does not use again.
unsafe fn take_strings(list: *mut *mut c_char) -> Vec<String> {
    // SAFETY: as the caller promises.
    unsafe {
        let string = |at| CStr::from_ptr(*list.add(at)).to_string_lossy().into_owned();
        let strings = (0..sys::CSLCount(list) as usize).map(string).collect();
        sys::CSLDestroy(list);
        strings
    }
}
