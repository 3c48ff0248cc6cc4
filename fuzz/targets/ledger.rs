//! The JSON records of a job's ledger.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/grids/src/job/record.rs"]
mod record;

use record::{Entry, Manifest, Record, Unit};

const TILES: u64 = 3;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(manifest) = read::<Manifest>(bytes) {
        // A restart empties the folder that each key names.
        assert!(manifest.inputs.keys().all(|key| key.starts_with("r-") && !key.contains('/')));
    }
    if let Some(entry) = read::<Entry>(bytes) {
        check_entry(entry);
    }
});

/// Whatever is accepted is the same once it has been saved and read again.
fn read<T: Record + serde::Serialize>(bytes: &[u8]) -> Option<T> {
    let record: T = record::parse(bytes).ok()??;
    let saved = serde_json::to_vec(&record).unwrap();
    let again: T = record::parse(&saved).unwrap().unwrap();
    assert_eq!(serde_json::to_vec(&again).unwrap(), saved);
    Some(record)
}

fn check_entry(mut entry: Entry) {
    // `jobs` shows the totals as signed integers.
    i64::try_from(entry.units().map(|unit| unit.rows).sum::<u64>()).unwrap();
    i64::try_from(entry.units().map(Unit::bytes).sum::<u64>()).unwrap();

    let files = entry.units().flat_map(|unit| unit.files.iter().chain(&unit.seam));
    entry.check_against(&files.cloned().collect(), TILES);
    assert!(entry.units().all(Unit::is_done));
    // A rerun does the tiles that are missing, and must then be able to stitch.
    (0..TILES).for_each(|tile| _ = entry.tiles.entry(tile).or_default());
    assert!(entry.has_all_tiles(TILES));
}
