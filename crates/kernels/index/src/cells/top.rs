//! The SIMD pass that looks up a chunk of points in the top grid.

use craton_geometry::Bounds;
use multiversion::multiversion;

use super::code::Code;
use super::frame::{Frame, Grid, Units};

/// Points are located this many at a time, so that the scratch space stays in the L1 cache.
pub(crate) const CHUNK: usize = 1024;

/// One bit for each point of a chunk.
pub(super) type Mask = [u64; CHUNK / 64];

/// A chunk of points after the top grid.
pub(super) struct Chunk {
    x: [u32; CHUNK],
    y: [u32; CHUNK],
    slots: [u32; CHUNK],
    pub codes: [Code; CHUNK],
    /// The points that are inside one row.
    pub inside: Mask,
    /// The points that are in a leaf or a finer grid.
    pub unsettled: Mask,
}

impl Chunk {
    pub fn new() -> Box<Self> {
        let zeros = [0; CHUNK];
        let mask = Mask::default();
        Box::new(Self {
            x: zeros,
            y: zeros,
            slots: zeros,
            codes: [Code::OUTSIDE; CHUNK],
            inside: mask,
            unsettled: mask,
        })
    }

    #[inline]
    pub fn units(&self, point: u32) -> Units {
        [self.x[point as usize % CHUNK], self.y[point as usize % CHUNK]]
    }
}

/// Looks up at most [`CHUNK`] points in `top`. Slot 0 of `table` takes those beyond the extent.
#[multiversion(targets(
    "x86_64+avx512f+avx512vl+avx512bw+avx512dq+bmi1+bmi2+popcnt",
    "x86_64+avx2+bmi1+bmi2+popcnt"
))]
pub(super) fn look_up(
    frame: Frame,
    top: Grid,
    table: &[Code],
    x: &[f64],
    y: &[f64],
    chunk: &mut Chunk,
) {
    let count = x.len().min(y.len()).min(CHUNK);
    let padded = count.next_multiple_of(64);
    let Some(last_slot) = table.len().checked_sub(1) else {
        return;
    };
    for index in 0..count {
        let point = [x[index], y[index]];
        let units = frame.units(point);
        [chunk.x[index], chunk.y[index]] = units;
        chunk.slots[index] =
            if frame.extent.covers(&Bounds::of_point(point)) { top.slot(units) } else { 0 };
    }
    chunk.slots[count..padded].fill(0);
    for (code, slot) in chunk.codes.iter_mut().zip(&chunk.slots[..padded]) {
        // No slot is past the last. Saying so spares the check that would keep this from vectorizing.
        *code = table[last_slot.min(*slot as usize)];
    }
    chunk.inside = Mask::default();
    chunk.unsettled = Mask::default();
    for (word, codes) in chunk.codes[..padded].as_chunks::<64>().0.iter().enumerate() {
        let tags: [u8; 64] = std::array::from_fn(|index| codes[index].tag());
        let mut low = 0;
        let mut high = 0;
        for (byte, tags) in tags.as_chunks().0.iter().enumerate() {
            low |= low_bits(u64::from_le_bytes(*tags)) << (8 * byte);
            high |= low_bits(u64::from_le_bytes(*tags) >> 1) << (8 * byte);
        }
        chunk.inside[word] = low & !high;
        chunk.unsettled[word] = high;
    }
}

/// The lowest bit of each of eight bytes. The product moves each to its place in the top byte.
#[inline(always)]
fn low_bits(bytes: u64) -> u64 {
    (bytes & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

/// Visits the points of `mask` in order.
#[inline(always)]
pub(super) fn for_each_point(mask: &Mask, mut visit: impl FnMut(u32)) {
    for (word, mut bits) in (0..).zip(*mask) {
        while bits != 0 {
            visit(word * 64 + bits.trailing_zeros());
            bits &= bits - 1;
        }
    }
}
