//! The fuzz targets of the file readers, on seeded mutations of their seeds.
//!
//! `MUTATIONS` sets the number of inputs that are made from each seed.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use craton_fuzz::readers;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// Bytes that mean something in one of the formats.
const TELLING_BYTES: &[u8] = b"\x00\x01\x02\x05\x1f\x7f\x80\xe9\xff\"\n\r\t ,;.-*:CDLMN";

fn mutate(bytes: &mut Vec<u8>, random: &mut StdRng) {
    let at = random.random_range(0..bytes.len());
    let end = bytes.len().min(at + random.random_range(1..32));
    let telling = TELLING_BYTES[random.random_range(0..TELLING_BYTES.len())];
    match random.random_range(0..12) {
        0 => bytes.truncate(at + 1),
        1 => bytes[at..].fill(0),
        2 => bytes[at..end].fill(telling),
        3 => bytes.extend_from_within(at..end),
        4 => bytes.insert(at, telling),
        5 => bytes.copy_within(at..end, random.random_range(0..=at)),
        6 | 7 => bytes[at] = telling,
        8 | 9 => bytes[at] ^= 1 << random.random_range(0..8),
        _ => bytes[at] = random.random(),
    }
}

fn run(target: &str, read: fn(&[u8]) -> Option<usize>) {
    let count = std::env::var("MUTATIONS").map_or(100, |count| count.parse().unwrap());
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz");
    for entry in fs::read_dir(fuzz.join("seeds").join(target)).unwrap() {
        let path = entry.unwrap().path();
        let seed = fs::read(&path).unwrap();
        assert!(read(&seed).is_some_and(|rows| rows > 0), "{} is refused", path.display());
        for number in 0..count {
            let mut random = StdRng::seed_from_u64(number);
            let mut bytes = seed.clone();
            for _ in 0..random.random_range(1..4) {
                mutate(&mut bytes, &mut random);
            }
            if catch_unwind(|| read(&bytes)).is_err() {
                let saved = fuzz.join("artifacts").join(format!("{target}-{number}"));
                fs::create_dir_all(fuzz.join("artifacts")).unwrap();
                fs::write(&saved, bytes).unwrap();
                panic!(
                    "mutation {number} of {} fails, and is in {}",
                    path.display(),
                    saved.display()
                );
            }
        }
    }
}

#[test]
fn csv() {
    run("csv", readers::csv);
}

#[test]
fn shapefile() {
    run("shapefile", readers::shapefile);
}

#[test]
fn dbf() {
    run("dbf", readers::dbf);
}

#[test]
fn orc() {
    run("orc", readers::orc);
}

#[test]
fn osm() {
    run("osm", readers::osm);
}

#[test]
fn features() {
    run("features", readers::features);
}

#[test]
fn ledger() {
    run("ledger", readers::ledger);
}

#[test]
fn seams() {
    run("seams", readers::seams);
}
