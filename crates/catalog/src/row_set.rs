//! A set of row numbers.

use std::collections::BTreeMap;
use std::ops::Range;

const WORD_BITS: u64 = u64::BITS as u64;

/// The numbers of some of a table's rows, as a sparse bitmap.
#[derive(Debug, Clone, Default)]
pub struct RowSet {
    words: BTreeMap<u64, u64>,
}

impl RowSet {
    /// Adds a number, and returns whether it is new.
    pub fn insert(&mut self, number: u64) -> bool {
        let word = self.words.entry(number / WORD_BITS).or_default();
        let bit = 1 << (number % WORD_BITS);
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    /// Whether it has no number.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The numbers in `range` in ascending order, counted from its start.
    pub(crate) fn offsets_in(&self, range: Range<u64>) -> Vec<u64> {
        let mut offsets = Vec::new();
        for (index, word) in self.words.range(range.start / WORD_BITS..=range.end / WORD_BITS) {
            let bits = (0..WORD_BITS).filter(|bit| word >> bit & 1 == 1);
            let numbers = bits.map(|bit| index * WORD_BITS + bit).filter(|it| range.contains(it));
            offsets.extend(numbers.map(|number| number - range.start));
        }
        offsets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_are_those_of_the_range_alone() {
        let mut rows = RowSet::default();
        for number in [200, 0, 63, 64, 70, 129] {
            assert!(rows.insert(number));
        }
        assert!(!rows.insert(64));
        assert_eq!(rows.offsets_in(63..129), [0, 1, 7]);
        assert!(rows.offsets_in(64..64).is_empty());
    }
}
