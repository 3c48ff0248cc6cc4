//! The GPU's results for one batch, and the CPU's exact tests of the points that it left in doubt.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, MutableBuffer, bit_util};
use craton_geometry::{Location, Result};
use craton_index::{Matcher, Pairs, Probes};

/// A result is one of the kernel's tags, and an index.
const INDEX: u32 = INSIDE - 1;
const INSIDE: u32 = 1 << 30;
const LISTED: u32 = 2 << 30;
const DOUBTFUL: u32 = 3 << 30;

/// One call of [`GpuResults::find_pairs`] takes at most this many rows.
const STRIDE: usize = 1024;

/// For each row of a batch: the polygons whose interiors hold it, or that the GPU was in doubt.
///
/// Its searches are those of a [`Matcher`], with the same answers. They take the batch, and a
/// matcher of the index that was uploaded, which they ask about the doubtful rows alone.
#[derive(Debug)]
pub struct GpuResults {
    /// The results of the whole submission, and then its lists of rows.
    words: Arc<[u32]>,
    own: Range<usize>,
    doubtful: Vec<u32>,
}

impl GpuResults {
    pub(crate) fn new(words: Arc<[u32]>, own: Range<usize>) -> Self {
        const RUN: usize = 64;
        let mut doubtful = Vec::new();
        for (first, run) in (0..).step_by(RUN).zip(words[own.clone()].chunks(RUN)) {
            // Doubts are rare, and this test is a vector pass.
            if run.iter().fold(false, |any, word| any | (*word == DOUBTFUL)) {
                let rows = (first..).zip(run).filter(|(_, word)| **word == DOUBTFUL);
                doubtful.extend(rows.map(|(row, _)| row));
            }
        }
        Self { words, own, doubtful }
    }

    /// How many rows are left to the CPU.
    pub fn doubtful_rows(&self) -> usize {
        self.doubtful.len()
    }

    /// As [`Matcher::find_any`].
    pub fn find_any(&self, matcher: &mut Matcher, probes: &Probes) -> Result<BooleanBuffer> {
        let results = &self.words[self.own.clone()];
        let accepted = if accepts_interior(matcher) { INSIDE..DOUBTFUL } else { 0..0 };
        let mut matches =
            MutableBuffer::collect_bool(results.len(), |row| accepted.contains(&results[row]));
        if !self.doubtful.is_empty() {
            for index in matcher.find_any(&probes.take(&self.doubtful))?.set_indices() {
                bit_util::set_bit(matches.as_slice_mut(), self.doubtful[index] as usize);
            }
        }
        Ok(BooleanBuffer::new(matches.into(), 0, results.len()))
    }

    /// As [`Matcher::find_pairs`].
    pub fn find_pairs(
        &self,
        matcher: &mut Matcher,
        probes: &Probes,
        start: usize,
        pairs: &mut Pairs,
    ) -> Result<usize> {
        let mut end = self.own.len().min(start + STRIDE);
        let index_of = |row| self.doubtful.partition_point(|doubtful| (*doubtful as usize) < row);
        let doubtful = &self.doubtful[index_of(start)..index_of(end)];
        if !doubtful.is_empty() {
            let before = pairs.len();
            let done = matcher.find_pairs(&probes.take(doubtful), 0, pairs)?;
            pairs.probing[before..].iter_mut().for_each(|row| *row = doubtful[*row as usize]);
            end = doubtful.get(done).map_or(end, |row| *row as usize);
        }
        if accepts_interior(matcher) {
            self.append_proven(start..end, pairs);
        }
        Ok(end)
    }

    /// Appends the pairs that the GPU found for at most [`STRIDE`] rows.
    fn append_proven(&self, rows: Range<usize>, pairs: &mut Pairs) {
        let mut indexed = [0; STRIDE];
        let mut probing = [0; STRIDE];
        let mut count = 0;
        for (row, &word) in rows.clone().zip(&self.words[self.own.start..][rows]) {
            // Whether a point is inside cannot be predicted, so it is written either way.
            indexed[count % STRIDE] = word & INDEX;
            probing[count % STRIDE] = row as u32;
            count += usize::from(word & !INDEX == INSIDE);
            if word & !INDEX == LISTED {
                let list = &self.words[(word & INDEX) as usize..];
                list[1..=list[0] as usize].iter().for_each(|polygon| pairs.push(*polygon, row));
            }
        }
        pairs.indexed.extend_from_slice(&indexed[..count]);
        pairs.probing.extend_from_slice(&probing[..count]);
    }
}

fn accepts_interior(matcher: &Matcher) -> bool {
    matcher.predicate().holds_at(Location::Interior)
}
