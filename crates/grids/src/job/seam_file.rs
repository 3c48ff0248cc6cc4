//! The regions of a tile that go on in other tiles, kept until their band is stitched.
//!
//! Each is its value in 8 bytes, the number of its runs in 4, and then each run's row, start and
//! end in 4 each. The CRC-32 of it all comes last, since changed runs could still look sound, and
//! would give wrong polygons. All are little-endian.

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
    bytes.extend(checksum(&bytes));
    bytes
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

/// `None` unless the bytes are as they were written, and are regions within `window`.
pub(super) fn decode(bytes: &[u8], Window { start, end }: Window) -> Option<Regions> {
    let (mut bytes, _) = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_bit_or_lost_end_is_refused() {
        let window = Window { start: [0, 0], end: [8, 8] };
        let mut regions = Regions::default();
        regions.push(5, [Run { y: 0, start: 2, end: 8 }, Run { y: 1, start: 2, end: 3 }]);
        regions.push(6, [Run { y: 7, start: 0, end: 4 }]);
        let bytes = encode(&regions);
        assert_eq!(decode(&bytes, window).unwrap().get(1), regions.get(1));
        for bit in 0..8 * bytes.len() {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(decode(&changed, window).is_none(), "bit {bit}");
            assert!(decode(&bytes[..bit / 8], window).is_none(), "{} bytes", bit / 8);
        }
    }
}
