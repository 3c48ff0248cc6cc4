//! Finding candidates by a join's equalities.
//!
//! `a.id = b.id AND ST_Intersects(...)` may have one candidate by key and a million by box, and
//! `a.state = b.state AND ST_Contains(...)` the reverse. Only the data can tell which.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::common::hash_utils::RandomState;

/// Keys are used where an indexed row shares its key with no more rows than this, on average.
const MAX_MEAN_GROUP: usize = 4;

/// The indexed rows, grouped by the hash of their keys.
pub(super) struct RowsByKey {
    rows: Vec<u32>,
    groups: HashMap<u64, Range<u32>, RandomState>,
}

impl RowsByKey {
    /// Groups rows by their `hashes`, unless there are none or the groups are large.
    pub fn if_selective(hashes: Vec<u64>) -> Option<Self> {
        let mut rows: Vec<u32> = (0..hashes.len() as u32).collect();
        let hash = |row: &u32| hashes[*row as usize];
        rows.sort_unstable_by_key(hash);
        let groups = || rows.chunk_by(|a, b| hash(a) == hash(b));
        if rows.is_empty()
            || groups().map(|group| group.len().pow(2)).sum::<usize>() > MAX_MEAN_GROUP * rows.len()
        {
            return None;
        }
        let mut end = 0;
        let hash_and_range = |group: &[u32]| {
            end += group.len() as u32;
            (hash(&group[0]), end - group.len() as u32..end)
        };
        let groups = groups().map(hash_and_range).collect();
        Some(Self { rows, groups })
    }

    /// The rows whose keys have `hash`.
    pub fn get(&self, hash: u64) -> &[u32] {
        self.groups
            .get(&hash)
            .map_or(&[], |group| &self.rows[group.start as usize..group.end as usize])
    }
}
