//! The regions of a tile that go on in other tiles, kept until their band is stitched.
//!
//! Each is its value in 8 bytes, the number of its runs in 4, and then each run's row, start and end
//! in 4 each. All are little-endian.

use craton_raster::{Regions, Run, Window};

pub(super) fn encode(regions: &Regions) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (value, runs) in (0..regions.len()).map(|region| regions.get(region)) {
        bytes.extend(value.to_le_bytes().into_iter().chain((runs.len() as u32).to_le_bytes()));
        runs.iter().for_each(|run| {
            bytes
                .extend_from_slice([run.y, run.start, run.end].map(u32::to_le_bytes).as_flattened())
        });
    }
    bytes
}

/// `None` unless the bytes are regions within `window`.
pub(super) fn decode(mut bytes: &[u8], Window { start, end }: Window) -> Option<Regions> {
    let mut regions = Regions::default();
    while let Some((value, rest)) = bytes.split_first_chunk() {
        let (count, rest) = rest.split_first_chunk()?;
        let runs;
        (runs, bytes) = rest.split_at_checked(12 * u32::from_le_bytes(*count) as usize)?;
        let runs = runs
            .as_chunks::<4>()
            .0
            .as_chunks()
            .0
            .iter()
            .map(|run| run.map(u32::from_le_bytes))
            .map(|[y, start, end]| Run { y, start, end });
        let is_within = |run: Run| {
            (start[1]..end[1]).contains(&run.y)
                && start[0] <= run.start
                && run.start < run.end
                && run.end <= end[0]
        };
        if runs.len() == 0
            || !runs.clone().all(is_within)
            || !runs.clone().is_sorted_by(|a, b| (a.y, a.end) < (b.y, b.start))
        {
            return None;
        }
        regions.push(u64::from_le_bytes(*value), runs);
    }
    bytes.is_empty().then_some(regions)
}
