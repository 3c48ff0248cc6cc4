//! A job's record of itself: JSON files in the folder `_craton` of its output.
//!
//! `job.json` lists the settings and the inputs. Each band of each input has an entry of its own, which
//! only one process writes. An entry names only files that are already whole, so after a crash it may
//! lack work that was done, but never claims work that was not.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::Result;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::location::Place;

/// The version of the ledger's format, and of the seam files.
pub(super) const VERSION: u32 = 1;

pub(crate) const LEDGER_FOLDER: &str = "_craton";
pub(super) const MANIFEST: &str = "_craton/job.json";

/// While a job has more to do, its folder holds a file of this name.
pub(crate) const UNFINISHED_MARKER: &str = "_UNFINISHED";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    /// The options that every row was made with.
    pub settings: Vec<String>,
    /// Each input, by the name of its folder.
    pub inputs: BTreeMap<String, Input>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Input {
    /// The value of the column `file`.
    pub file: String,
    /// Text that changes when the file does, or the type or the CRS that its rows must have.
    pub fingerprint: String,
    pub bands: Vec<usize>,
    pub tiles: u64,
    /// Why it could not be opened.
    pub error: Option<String>,
}

/// The work on one tile of a band, or on the regions that cross its seams.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Unit {
    pub rows: u64,
    pub seconds: f64,
    /// The name and size of each file of rows.
    pub files: Vec<(String, u64)>,
    /// The same for the file of regions that go on in other tiles.
    pub seam: Option<(String, u64)>,
    pub error: Option<String>,
}

impl Unit {
    pub fn is_done(&self) -> bool {
        self.error.is_none()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, bytes)| bytes).sum()
    }
}

/// One band of one input.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub version: u32,
    /// The input's, when the work was done.
    pub fingerprint: String,
    pub tiles: BTreeMap<u64, Unit>,
    pub seams: Option<Unit>,
}

impl Entry {
    pub fn units(&self) -> impl Iterator<Item = &Unit> + Clone {
        self.tiles.values().chain(&self.seams)
    }

    pub fn has_all_tiles(&self, tiles: u64) -> bool {
        self.tiles.values().filter(|unit| unit.is_done()).count() as u64 == tiles
    }

    pub fn is_done(&self, tiles: u64) -> bool {
        self.has_all_tiles(tiles) && self.seams.as_ref().is_some_and(Unit::is_done)
    }

    /// Forgets what has failed, and whatever has lost its files. `sizes` are those of the files there are.
    pub fn check_against(&mut self, sizes: &HashMap<String, u64>) {
        let is_there = |(name, bytes): &(String, u64)| sizes.get(name) == Some(bytes);
        let is_whole = |unit: &Unit| unit.is_done() && unit.files.iter().all(is_there);
        self.seams.take_if(|seams| !is_whole(seams));
        self.tiles.retain(|_, unit| {
            is_whole(unit) && (self.seams.is_some() || unit.seam.iter().all(is_there))
        });
    }
}

/// The output folder.
pub(super) struct Folder {
    pub place: Place,
    store: Arc<dyn ObjectStore>,
    root: Path,
}

impl Folder {
    pub fn new(place: &Place) -> Result<Self> {
        let (store, root) = place.in_store()?;
        Ok(Self { place: place.clone(), store, root })
    }

    fn path(&self, name: &str) -> Path {
        name.split('/').filter(|part| !part.is_empty()).fold(self.root.clone(), Path::join)
    }

    pub async fn get(&self, name: &str) -> Result<Option<bytes::Bytes>> {
        match async { self.store.get(&self.path(name)).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            bytes => bytes.map(Some).map_err(|cause| self.place.fault(cause)),
        }
    }

    /// Writes a file in one step.
    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.store
            .put(&self.path(name), bytes.into())
            .await
            .map(drop)
            .map_err(|cause| self.place.fault(cause))
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.store.delete(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map_err(|cause| self.place.fault(cause)),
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
            .map_err(|cause| self.place.fault(cause))
    }

    /// `None` if there is no such record, or a loss of power has left it empty.
    async fn record<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(bytes) = self.get(name).await?.filter(|bytes| !bytes.is_empty()) else {
            return Ok(None);
        };
        let damaged = |cause| self.place.fault(format!("{name} is damaged: {cause}"));
        let record: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if record["version"] != VERSION {
            return Err(self.place.fault(format!(
                "{name} has version {}, and this Craton reads only {VERSION}",
                record["version"]
            )));
        }
        serde_json::from_value(record).map(Some).map_err(damaged)
    }

    pub async fn save(&self, name: &str, record: &impl Serialize) -> Result<()> {
        self.put(name, serde_json::to_vec(record).map_err(|cause| self.place.fault(cause))?).await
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
