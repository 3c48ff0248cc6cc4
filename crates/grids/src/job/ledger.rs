//! A job's record of itself: JSON files in the folder `_craton` of its output.
//!
//! `job.json` lists the settings and the inputs. Each band of each input has an entry of its own, which
//! only one process writes. An entry names only files that are already whole, so after a crash it may
//! lack work that was done, but never claims work that was not.

use std::collections::HashMap;
use std::sync::Arc;

use craton_storage::Location;
use craton_storage::markers::LEDGER_FOLDER;
use datafusion::common::{Result, exec_err};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Serialize;

use super::record::{self, Entry, Manifest, Record, Unit, VERSION};

pub(super) const MANIFEST: &str = "_craton/job.json";

impl Unit {
    /// Fails if the unit found the disk full or read-only, as every further unit would.
    pub fn check_disk(&self) -> Result<()> {
        // An error may come from a worker, and so is only text.
        let disk_errors = [libc::ENOSPC, libc::EDQUOT, libc::EFBIG, libc::EROFS];
        let disk_errors =
            disk_errors.map(|code| std::io::Error::from_raw_os_error(code).to_string());
        match &self.error {
            Some(cause) if disk_errors.iter().any(|message| cause.contains(message)) => {
                exec_err!("{cause}\nhelp: the same command goes on from here, once it can write")
            }
            _ => Ok(()),
        }
    }
}

/// The output folder.
pub(super) struct Folder {
    pub location: Location,
    store: Arc<dyn ObjectStore>,
    root: Path,
}

impl Folder {
    pub fn new(location: &Location) -> Result<Self> {
        let (store, root) = location.in_store()?;
        Ok(Self { location: location.clone(), store, root })
    }

    fn path(&self, name: &str) -> Path {
        name.split('/').filter(|part| !part.is_empty()).fold(self.root.clone(), Path::join)
    }

    pub async fn get(&self, name: &str) -> Result<Option<bytes::Bytes>> {
        match async { self.store.get(&self.path(name)).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            bytes => bytes.map(Some).map_err(|cause| self.location.error(cause)),
        }
    }

    /// Writes a file in one step.
    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.store
            .put(&self.path(name), bytes.into())
            .await
            .map(drop)
            .map_err(|cause| self.location.error(cause))
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.store.delete(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map_err(|cause| self.location.error(cause)),
        }
    }

    /// The size of each file in and below a folder, by its path from there.
    pub async fn list(&self, folder: &str) -> Result<HashMap<String, u64>> {
        let prefix = self.path(folder);
        let entry = |object: object_store::ObjectMeta| {
            (
                object.location.as_ref()[prefix.as_ref().len()..]
                    .trim_start_matches('/')
                    .to_owned(),
                object.size,
            )
        };
        self.store
            .list(Some(&prefix))
            .map_ok(entry)
            .try_collect()
            .await
            .map_err(|cause| self.location.error(cause))
    }

    /// `None` if there is no such record, or a loss of power has left it empty.
    async fn record<T: Record>(&self, name: &str) -> Result<Option<T>> {
        let Some(bytes) = self.get(name).await? else { return Ok(None) };
        record::parse(&bytes).map_err(|cause| self.location.error(format!("{name} {cause}")))
    }

    pub async fn save(&self, name: &str, record: &impl Serialize) -> Result<()> {
        self.put(name, serde_json::to_vec(record).map_err(|cause| self.location.error(cause))?)
            .await
    }

    pub async fn manifest(&self) -> Result<Option<Manifest>> {
        self.record(MANIFEST).await
    }

    /// A band's entry, which is empty unless it was made from the input as that is now.
    pub async fn entry(&self, key: &str, band: usize, fingerprint: &str) -> Result<Entry> {
        let entry = self
            .record::<Entry>(&entry_name(key, band))
            .await?
            .filter(|entry| entry.fingerprint == fingerprint);
        Ok(entry.unwrap_or_else(|| Entry {
            version: VERSION,
            fingerprint: fingerprint.to_owned(),
            ..Entry::default()
        }))
    }
}

pub(super) fn entry_name(key: &str, band: usize) -> String {
    format!("{LEDGER_FOLDER}/{key}/b{band}.json")
}
