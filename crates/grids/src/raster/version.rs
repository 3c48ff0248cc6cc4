//! Telling whether a raster has changed, when its pixels may come from other files.

use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use craton_gdal::{Dataset, Gdal, OpenMode};
use craton_storage::{Location, StoredFile};
use craton_types::AccessPolicy;
use sha2::{Digest, Sha256};

use super::open::start_log;
use super::{Raster, remote, vrt};

/// Viewers add these to a raster. What the first says of the grid or the bands is in the version anyway.
const INCIDENTAL: [&str; 2] = [".aux.xml", ".ovr"];

impl Raster {
    /// Text that changes with its file, its grid, its bands, its sidecars or the sources of a VRT.
    pub fn version(&self) -> datafusion::common::Result<String> {
        let dataset = self.dataset()?;
        let gdal = dataset.gdal();
        let mut unseen = parts_of(&dataset, &self.path);
        let mut others = BTreeMap::new();
        let is_own = |path: &str| Some(Path::new(path)) == self.stored.local_path();
        while let Some(path) = unseen.pop() {
            let is_incidental = INCIDENTAL.iter().any(|end| path.to_lowercase().ends_with(end));
            if is_incidental || is_own(&path) || others.contains_key(&path) {
                continue;
            }
            if self.driver == "VRT" {
                let _log = start_log(gdal);
                let source = gdal.open(path.as_ref(), OpenMode::Raster, None, &[]);
                unseen.extend(source.iter().flat_map(|source| parts_of(source, &path)));
            }
            let version = version_of(gdal, &path);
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
            hash.update(digest(gdal, &self.path).unwrap_or_default());
        }
        Ok(format!("{} {}", self.stored.version(), hex::encode(&hash.finalize()[..8])))
    }
}

/// Whether anything but its size tells one state of `file` from another.
fn has_tag(file: &StoredFile) -> bool {
    !file.version().ends_with(' ')
}

/// Text that changes with the file that GDAL knows by `path`. `None` if it cannot be found.
fn version_of(gdal: &'static Gdal, path: &str) -> Option<String> {
    if let Some(file) = remote::mounted(path) {
        return if has_tag(&file) { Some(file.version()) } else { digest(gdal, path) };
    }
    // GDAL reads these with its own clients, so only it can ask about them.
    let is_url = path.starts_with("http://") || path.starts_with("https://");
    let path = if is_url { &format!("/vsicurl/{path}") } else { path };
    if path.starts_with("/vsi") {
        return entity_tag(gdal, path).or_else(|| digest(gdal, path));
    }
    // GDAL has named this file as a part of a raster that the policy allowed, and none of it is read.
    Some(StoredFile::on_disk(path.as_ref(), None, &AccessPolicy::UNRESTRICTED).ok()?.version())
}

/// The files of `dataset`, which is at `path`, with the sources of a VRT however they are named.
fn parts_of(dataset: &Dataset, path: &str) -> Vec<String> {
    let _log = start_log(dataset.gdal());
    let mut files = dataset.files();
    if dataset.driver_name() == "VRT" {
        let xml = dataset.metadata("xml:VRT").concat();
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

/// The ETag that a server gives now for a path of GDAL's virtual file systems.
fn entity_tag(gdal: &'static Gdal, path: &str) -> Option<String> {
    let headers = gdal.fresh_headers(path);
    headers.into_iter().find(|header| header.to_ascii_lowercase().starts_with("etag="))
}

/// A hash of all the bytes at a path of GDAL's virtual file systems.
fn digest(gdal: &'static Gdal, path: &str) -> Option<String> {
    let mut hash = Sha256::new();
    gdal.read_file(path, |block| hash.update(block)).ok()?;
    Some(hex::encode(hash.finalize()))
}
