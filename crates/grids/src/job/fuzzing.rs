//! The bodies of the `ledger` and `seams` fuzz targets, which need this module's private parts.

use craton_raster::{Connectivity, Polygons, Regions, Rings, Runs, Shaper, Stitcher, Tiling};

use super::record::{self, Entry, KEY_PREFIX, Manifest, Record, Unit};
use super::seam_file::{checksum, decode, encode};

const TILES: u64 = 3;
const TILING: Tiling = Tiling { raster: [16, 16], tile: [8, 8] };
const TILE_PIXELS: usize = 64;

/// Reads JSON as each kind of ledger record, and panics if one that is accepted could harm a job.
///
/// It returns the number of kinds that accept it, unless none does.
pub fn fuzz_ledger(bytes: &[u8]) -> Option<usize> {
    let mut accepted = 0;
    if let Some(manifest) = read::<Manifest>(bytes) {
        // A restart empties the folder that each key names.
        assert!(
            manifest.inputs.keys().all(|key| key.starts_with(KEY_PREFIX) && !key.contains('/'))
        );
        accepted += 1;
    }
    if let Some(entry) = read::<Entry>(bytes) {
        check_entry(entry);
        accepted += 1;
    }
    (accepted > 0).then_some(accepted)
}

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

/// Reads bytes as the seam file of the first tile of four, and as that tile's pixels. It panics if
/// stitching or tracing goes wrong, and returns the file's number of regions, unless it is refused.
pub fn fuzz_seams(bytes: &[u8]) -> Option<usize> {
    let mut regions = None;
    for connectivity in [Connectivity::Four, Connectivity::Eight] {
        regions = check_as_file(bytes, connectivity);
        if let Some((pixels, &[at, change, ..])) = bytes.split_first_chunk() {
            check_as_pixels(pixels, (at, change), connectivity);
        }
    }
    regions
}

/// With its checksum made right, any file that is accepted can be stitched and traced.
fn check_as_file(body: &[u8], connectivity: Connectivity) -> Option<usize> {
    let file = [body, &checksum(body)].concat();
    let open = decode(&file, TILING.window(0))?;
    assert_eq!(encode(&open), file);
    let count = open.len();
    traced_area([Regions::default(), open], connectivity);
    Some(count)
}

/// The file of any tile loses no pixel, and is refused once a byte of it has changed.
fn check_as_pixels(pixels: &[u8; TILE_PIXELS], (at, change): (u8, u8), connectivity: Connectivity) {
    let [closed, open] = regions_of(0, pixels, connectivity);
    let mut file = encode(&open);
    let open = decode(&file, TILING.window(0)).expect("what a job writes, it can read");
    assert_eq!(traced_area([closed, open], connectivity), 4 * TILE_PIXELS as i64);

    let at = usize::from(at) * file.len() / 256;
    file[at] ^= change;
    assert_eq!(decode(&file, TILING.window(0)).is_some(), change == 0);
}

/// A tile's closed regions and its open ones. There are three values.
fn regions_of(tile: u64, pixels: &[u8; TILE_PIXELS], connectivity: Connectivity) -> [Regions; 2] {
    let mut runs = Runs::default();
    runs.add(TILING.window(tile), &pixels.map(|pixel| pixel % 3), None, Some);
    let mut regions = Regions::new(&runs, connectivity);
    let open = regions.take_open(&TILING, tile);
    [regions, open]
}

/// The area of the raster's polygons, given the first tile's regions. The other tiles are all 0.
fn traced_area([closed, open]: [Regions; 2], connectivity: Connectivity) -> i64 {
    let mut stitcher = Stitcher::new(TILING, connectivity);
    let mut area = Area(0);
    let mut stitched = stitcher.add(0, &open);
    for tile in 1..TILING.count() {
        let [_, open] = regions_of(tile, &[0; TILE_PIXELS], connectivity);
        stitched.extend(stitcher.add(tile, &open));
    }
    let mut polygons = Polygons::new(closed, stitched, connectivity);
    polygons.next_rows(&mut area, usize::MAX, 1 << 20).unwrap();
    area.0
}

/// The pixels within all the rings so far.
struct Area(i64);

impl Shaper for Area {
    fn max_corners(&self) -> usize {
        usize::MAX
    }

    fn write(
        &mut self,
        rings: &Rings,
        _: &mut Vec<u8>,
        _: &mut Vec<usize>,
    ) -> craton_geometry::Result<bool> {
        for ring in (0..rings.ring_ends.len()).map(|ring| rings.ring(ring)) {
            for (from, to) in ring.iter().zip(ring.iter().cycle().skip(1)) {
                self.0 += i64::from(from[0]) * (i64::from(to[1]) - i64::from(from[1]));
            }
        }
        Ok(true)
    }
}
