//! The records of a ledger, and how they are parsed.

use std::collections::{BTreeMap, HashMap};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of the ledger's format, and of the seam files.
pub(super) const VERSION: u32 = 1;

/// How the name of each input's folder starts. One that started like a note or a hidden file would
/// not be read.
pub(super) const KEY_PREFIX: &str = "r-";

/// What one file of the ledger holds.
pub(super) trait Record: DeserializeOwned {
    /// Why the record is invalid, if it holds something that no job writes.
    fn validation_error(&self) -> Option<String>;
}

/// `None` if a loss of power has left the file empty. An error is worded to follow the file's name.
pub(super) fn parse<T: Record>(bytes: &[u8]) -> Result<Option<T>, String> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let damaged = |cause: &dyn std::fmt::Display| format!("is damaged: {cause}");
    let record: serde_json::Value =
        serde_json::from_slice(bytes).map_err(|cause| damaged(&cause))?;
    if record["version"] != VERSION {
        let found = &record["version"];
        return Err(format!("has version {found}, and this Craton reads only {VERSION}"));
    }
    let record: T = serde_json::from_value(record).map_err(|cause| damaged(&cause))?;
    record.validation_error().map_or(Ok(Some(record)), |cause| Err(damaged(&cause)))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    /// The options that every row was made with.
    pub settings: Vec<String>,
    /// Each input, by the name of its folder.
    pub inputs: BTreeMap<String, Input>,
}

impl Record for Manifest {
    /// A restart empties the folder that each key names, so a key must name one of the job's own.
    fn validation_error(&self) -> Option<String> {
        let is_own = |key: &str| key.starts_with(KEY_PREFIX) && !key.contains('/');
        let key = self.inputs.keys().find(|key| !is_own(key))?;
        Some(format!("{key:?} is not the name of an input's folder"))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Input {
    /// The value of the column `file`.
    pub file: String,
    /// Text that changes when the raster does, or the type or the CRS that its rows must have.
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
    /// The input's fingerprint when the work was done.
    pub fingerprint: String,
    /// The revision of the rules by which its rows were made. The first ledgers lack it, which
    /// counts as 0.
    pub revision: Option<u32>,
    pub tiles: BTreeMap<u64, Unit>,
    pub seams: Option<Unit>,
}

impl Record for Entry {
    fn validation_error(&self) -> Option<String> {
        let sizes = self.units().flat_map(|unit| &unit.files).map(|(_, bytes)| *bytes);
        let mut counts = self.units().map(|unit| unit.rows).chain(sizes);
        let total = counts.try_fold(0, i64::checked_add_unsigned);
        total.is_none().then(|| "it counts more rows or bytes than there can be".to_owned())
    }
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

    /// Forgets all work that was done by other rules than those of `revision`.
    pub fn revise(&mut self, revision: u32) {
        if self.revision.replace(revision).unwrap_or(0) != revision {
            self.tiles.clear();
            self.seams = None;
        }
    }

    /// Forgets what has failed, what has lost its files, and what is none of the band's `tiles`.
    /// `sizes` are those of the files there are.
    pub fn check_against(&mut self, sizes: &HashMap<String, u64>, tiles: u64) {
        let is_there = |(name, bytes): &(String, u64)| sizes.get(name) == Some(bytes);
        let is_whole = |unit: &Unit| unit.is_done() && unit.files.iter().all(is_there);
        self.seams.take_if(|seams| !is_whole(seams));
        self.tiles.retain(|tile, unit| {
            *tile < tiles
                && is_whole(unit)
                && (self.seams.is_some() || unit.seam.iter().all(is_there))
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry_of(tiles: [u64; 2], rows: u64) -> Result<Option<Entry>, String> {
        let tiles = tiles.map(|tile| (tile, Unit { rows, ..Unit::default() })).into();
        let entry = Entry { version: VERSION, tiles, ..Entry::default() };
        parse(json!(entry).to_string().as_bytes())
    }

    #[test]
    fn a_key_must_name_a_folder_of_the_job() {
        for (key, is_own) in [("r-a-0f", true), ("", false), ("notes", false), ("r-a/b", false)] {
            let inputs = [(key.to_owned(), Input::default())].into();
            let text = json!(Manifest { version: VERSION, settings: Vec::new(), inputs });
            assert_eq!(parse::<Manifest>(text.to_string().as_bytes()).is_ok(), is_own, "{key}");
        }
    }

    #[test]
    fn counts_that_cannot_be_added_are_damage() {
        assert!(entry_of([0, 1], 1 << 61).is_ok());
        assert!(entry_of([0, 1], 1 << 62).unwrap_err().contains("damaged"));
    }

    #[test]
    fn a_tile_that_the_band_lacks_is_forgotten() {
        let mut entry = entry_of([0, 2], 5).unwrap().unwrap();
        entry.check_against(&HashMap::new(), 2);
        assert_eq!(entry.tiles.into_keys().collect::<Vec<_>>(), [0]);
    }
}
