//! Finding, opening and removing the database's Parquet files.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use craton_formats::OpenParquet;
use craton_storage::{Location, StoredFile};
use craton_types::AccessPolicy;
use datafusion::common::Result;
use object_store::ObjectStoreExt;
use tokio::sync::OnceCell;

/// The footers that are remembered take about this much memory at most.
const CACHE_BYTES: u64 = 256 << 20;
/// About how many times its encoded size a footer takes in memory.
const FOOTER_GROWTH: u64 = 8;

/// The folder of a database's files.
///
/// Whoever opened the database chose it, so a server's access policy does not apply here.
pub(super) struct Files {
    /// The folder's address, which ends in a slash.
    pub root: String,
    location: OnceCell<Location>,
    /// The files that have been opened, by their addresses, and the memory that they take.
    opened: Mutex<(HashMap<String, OpenParquet>, u64)>,
}

/// The address of a file or folder that the catalog lists within `parent`.
pub(super) fn resolve(parent: &str, path: Option<String>, is_relative: Option<bool>) -> String {
    match (path, is_relative) {
        (Some(path), Some(false)) => path,
        (path, _) => format!("{parent}{}", path.unwrap_or_default()),
    }
}

/// The name of the folder for a schema or a table: its own if that is safe anywhere, or else `uuid`.
pub(super) fn folder_name(name: &str, uuid: &str) -> String {
    let is_safe = |letter: u8| letter.is_ascii_alphanumeric() || letter == b'_';
    let is_plain = (1..=100).contains(&name.len()) && name.bytes().all(is_safe);
    format!("{}/", if is_plain { name } else { uuid })
}

impl Files {
    pub fn new(root: String) -> Self {
        Self { root, location: OnceCell::new(), opened: Mutex::default() }
    }

    /// The location of an address. Those in the database's folder share one client of its store.
    pub async fn locate(&self, address: &str) -> Result<Location> {
        let parse = |address| Location::parse(address, &AccessPolicy::UNRESTRICTED);
        match address.strip_prefix(&self.root).filter(|_| !address.starts_with("http")) {
            Some(rest) => Ok(self.location.get_or_try_init(|| parse(&self.root)).await?.join(rest)),
            None => parse(address).await,
        }
    }

    /// The file at `address`. No file of a database ever changes, so its footer is read only once.
    pub async fn open(&self, address: &str) -> Result<OpenParquet> {
        let cache = || self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = cache().0.get(address) {
            return Ok(file.clone());
        }
        let location = self.locate(address).await?;
        let stored = StoredFile::find(&location)
            .await?
            .map_err(|_| location.error("the database lists this file, but it is not there"))?;
        let file = OpenParquet::open(Arc::new(stored)).await?;
        let mut cache = cache();
        if cache.1 > CACHE_BYTES {
            *cache = Default::default();
        }
        cache.1 += file.footer_bytes() * FOOTER_GROWTH;
        cache.0.insert(address.to_owned(), file.clone());
        Ok(file)
    }
}

/// Removes a file, and returns whether it is gone.
pub(super) async fn remove(location: &Location) -> bool {
    match location {
        Location::Local(path) => std::fs::remove_file(path).is_ok() || !path.exists(),
        Location::Object { store, path, .. } => {
            matches!(store.delete(path).await, Ok(()) | Err(object_store::Error::NotFound { .. }))
        }
        Location::Http(_) => false,
    }
}

/// A file that a transaction has written. It is removed when dropped, unless it has been [kept](Self::keep).
pub(super) struct UncommittedFile {
    location: Location,
    is_kept: AtomicBool,
}

impl UncommittedFile {
    pub fn new(location: Location) -> Self {
        Self { location, is_kept: AtomicBool::new(false) }
    }

    /// Leaves the file for good. This must be called before a commit that names it can succeed.
    pub fn keep(&self) {
        self.is_kept.store(true, Ordering::Release);
    }
}

impl Drop for UncommittedFile {
    fn drop(&mut self) {
        if *self.is_kept.get_mut() {
            return;
        }
        // A file that stays behind wastes room, but no snapshot names it.
        if let Location::Local(path) = &self.location {
            let _ = std::fs::remove_file(path);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let location = self.location.clone();
            runtime.spawn(async move { remove(&location).await });
        }
    }
}
