//! Run-length encoding of rows of pixels.

use multiversion::multiversion;

use crate::Window;

/// Pixels side by side in one row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Run {
    /// The row.
    pub y: u32,
    /// The first column.
    pub start: u32,
    /// One past the last.
    pub end: u32,
}

/// The bits of a pixel of any type of this size.
pub trait Pixel: Copy + PartialEq + Default + Into<u64> {}

impl<T: Copy + PartialEq + Default + Into<u64>> Pixel for T {}

/// The runs of a window, row by row, each with its value. Neighbours in a row differ in value.
#[derive(Default)]
pub struct Runs {
    pub(crate) runs: Vec<Run>,
    pub(crate) values: Vec<u64>,
    changes: Vec<u32>,
}

impl Runs {
    /// Adds the rows of `window`, which lie below any added before.
    ///
    /// `value_of` gives equal numbers for bits that are the same value, and none for those that are
    /// no data. A pixel whose byte in `mask` is 0 is no data too.
    pub fn add<T: Pixel>(
        &mut self,
        window: Window,
        pixels: &[T],
        mask: Option<&[u8]>,
        value_of: impl Fn(u64) -> Option<u64>,
    ) {
        let [width, _] = window.size();
        for (index, (y, row)) in (window.start[1]..).zip(pixels.chunks_exact(width)).enumerate() {
            let Some(mask) = mask else {
                self.add_stretch([window.start[0], y], row, &value_of);
                continue;
            };
            let mut x = 0;
            for stretch in mask[index * width..][..width].chunk_by(|a, b| (*a == 0) == (*b == 0)) {
                if stretch[0] != 0 {
                    self.add_stretch(
                        [window.start[0] + x as u32, y],
                        &row[x..][..stretch.len()],
                        &value_of,
                    );
                }
                x += stretch.len();
            }
        }
    }

    #[inline]
    fn add_stretch<T: Pixel>(
        &mut self,
        [x, y]: [u32; 2],
        pixels: &[T],
        value_of: &impl Fn(u64) -> Option<u64>,
    ) {
        self.changes.clear();
        find_changes(pixels, &mut self.changes);
        self.changes.push(pixels.len() as u32);
        let mut start = 0;
        let mut last = None;
        for &end in &self.changes {
            let value = value_of(pixels[start as usize].into());
            match (value, self.runs.last_mut()) {
                (None, _) => {}
                (_, Some(run)) if value == last => run.end = x + end,
                (Some(value), _) => {
                    self.runs.push(Run { y, start: x + start, end: x + end });
                    self.values.push(value);
                }
            }
            start = end;
            last = value;
        }
    }
}

/// Appends the column of each pixel that differs from the one before it.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn find_changes<T: Pixel>(pixels: &[T], changes: &mut Vec<u32>) {
    const BLOCK: usize = 64;
    let Some(next) = pixels.get(1..) else { return };
    let (blocks, rest) = next.as_chunks::<BLOCK>();
    for (first, (after, before)) in
        (1..).step_by(BLOCK).zip(blocks.iter().zip(pixels.as_chunks::<BLOCK>().0))
    {
        let differ: [u8; BLOCK] =
            std::array::from_fn(|index| u8::from(after[index] != before[index]));
        // The product gathers the low bits of eight bytes in its top byte.
        let gather =
            |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut bits =
            differ.as_chunks().0.iter().rfold(0, |bits, bytes| bits << 8 | gather(bytes));
        changes.extend((0..bits.count_ones()).map(|_| {
            let column = first + bits.trailing_zeros();
            bits &= bits - 1;
            column
        }));
    }
    let columns = pixels.len() - rest.len()..pixels.len();
    changes.extend(
        columns.filter(|column| pixels[*column] != pixels[column - 1]).map(|column| column as u32),
    );
}
