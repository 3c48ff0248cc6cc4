//! A map from the ids of objects to 64 bits each, which may be far larger than memory.
//!
//! The entries lie in a [`Scratch`], in sorted pages. Only the list of pages is in memory, at about
//! a sixteenth of a byte for each entry. Each block of a file gives one sorted *run* of pages. In a
//! sorted file the runs simply follow each other, and otherwise they are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use datafusion::common::Result;

use super::scratch::Scratch;

/// An entry is the difference of its id from the page's first, in 4 bytes, and then its value.
const ENTRY_BYTES: usize = 12;
const PAGE_ENTRIES: usize = 256;
/// How many runs are merged at once. Each needs a page in memory.
const MERGED_RUNS: usize = 1024;
/// How many entries a merge handles between two chances to be cancelled.
const MERGED_ENTRIES: usize = 64 * PAGE_ENTRIES;
/// The most pages that a look-up reads in one call.
const JOINED_PAGES: usize = 32;

/// An id and its value.
pub(super) type Entry = (i64, u64);

#[derive(Clone, Copy)]
struct Page {
    first_id: i64,
    /// Its position in the scratch, with its number of entries in the lowest 9 bits.
    place: u64,
}

impl Page {
    fn position(&self) -> u64 {
        self.place >> 9
    }

    fn bytes(&self) -> usize {
        (self.place & 0x1ff) as usize * ENTRY_BYTES
    }

    #[inline(always)]
    fn entry(&self, bytes: &[u8; ENTRY_BYTES]) -> Entry {
        let [a, b, c, d, value @ ..] = *bytes;
        (self.first_id + i64::from(u32::from_le_bytes([a, b, c, d])), u64::from_le_bytes(value))
    }
}

/// Entries in ascending order of their ids, no two of which are equal.
#[derive(Default)]
pub(super) struct Run {
    pages: Vec<Page>,
    last_id: i64,
}

impl Run {
    /// Stores `entries`, which may be in any order. Of those that share an id, the last is kept.
    pub fn write(entries: &mut Vec<Entry>, scratch: &Scratch) -> Result<Self> {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by_key(|(id, _)| *id);
            entries.dedup_by_key(|(id, _)| *id);
        }
        let Some(&(last_id, _)) = entries.last() else { return Ok(Self::default()) };
        let mut bytes = Vec::with_capacity(entries.len() * ENTRY_BYTES);
        let mut pages = Vec::new();
        let mut rest = &entries[..];
        while let Some(&(first_id, _)) = rest.first() {
            let is_near = |(id, _): &Entry| id.abs_diff(first_id) <= u32::MAX.into();
            let count = rest[..rest.len().min(PAGE_ENTRIES)].partition_point(is_near);
            pages.push(Page { first_id, place: (bytes.len() << 9 | count) as u64 });
            for (id, value) in &rest[..count] {
                bytes.extend_from_slice(&(id.abs_diff(first_id) as u32).to_le_bytes());
                bytes.extend_from_slice(&value.to_le_bytes());
            }
            rest = &rest[count..];
        }
        let position = scratch.append(&bytes)?;
        pages.iter_mut().for_each(|page| page.place += position << 9);
        Ok(Self { pages, last_id })
    }

    /// The bytes that it takes in memory.
    pub fn memory_size(&self) -> usize {
        size_of_val(&self.pages[..])
    }

    fn extend(&mut self, later: Self) {
        if !later.pages.is_empty() {
            self.pages.extend(later.pages);
            self.last_id = later.last_id;
        }
    }

    /// Visits the value of each id in `wanted` that the run has, with the slot that goes with the id.
    pub fn look_up(
        &self,
        wanted: &mut [(i64, u32)],
        scratch: &Scratch,
        mut visit: impl FnMut(u32, u64),
    ) -> Result<()> {
        // In the order of the ids, each page is read once.
        wanted.sort_unstable_by_key(|(id, _)| *id);
        let needed = self.pages_of(wanted);
        let mut buffer = Vec::new();
        let adjoin = |(a, _): &(Page, _), (b, _): &(Page, _)| {
            a.position() + a.bytes() as u64 == b.position()
        };
        for joined in needed.chunk_by(adjoin).flat_map(|pages| pages.chunks(JOINED_PAGES)) {
            let length = joined.iter().map(|(page, _)| page.bytes()).sum();
            scratch.read(joined[0].0.position(), length, &mut buffer)?;
            let mut bytes = &buffer[..];
            for (page, ids) in joined {
                let mut entries = bytes[..page.bytes()].as_chunks().0;
                bytes = &bytes[page.bytes()..];
                for &(id, slot) in *ids {
                    let is_before = |entry: &[u8; ENTRY_BYTES]| page.entry(entry).0 < id;
                    // The nodes of a way often have consecutive ids.
                    let is_near = entries.get(1).is_some_and(|entry| !is_before(entry));
                    let searched = if is_near { &entries[..1] } else { entries };
                    entries = &entries[searched.partition_point(is_before)..];
                    match entries.first().map(|entry| page.entry(entry)) {
                        Some((found, value)) if found == id => visit(slot, value),
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// The pages that may have any of the sorted ids in `wanted`, each with those ids.
    fn pages_of<'a>(&self, mut wanted: &'a [(i64, u32)]) -> Vec<(Page, &'a [(i64, u32)])> {
        let mut needed = Vec::new();
        while let Some((id, _)) = wanted.first() {
            let next = self.pages.partition_point(|page| page.first_id <= *id);
            let end = self.pages.get(next).map(|page| page.first_id);
            let count = wanted.iter().take_while(|(id, _)| end.is_none_or(|end| *id < end)).count();
            needed.extend(next.checked_sub(1).map(|page| (self.pages[page], &wanted[..count])));
            wanted = &wanted[count..];
        }
        needed
    }
}

/// The runs of a file's blocks, in the order of the blocks.
#[derive(Default)]
pub(super) struct Runs(Vec<Run>);

impl Runs {
    pub fn push(&mut self, run: Run) {
        let Some(first) = run.pages.first() else { return };
        match self.0.last_mut() {
            Some(last) if last.last_id < first.first_id => last.extend(run),
            _ => self.0.push(run),
        }
    }

    /// One run of all the entries. Of those that share an id, the last is kept.
    pub async fn merge(mut self, scratch: &Scratch) -> Result<Run> {
        while self.0.len() > 1 {
            let mut merged = Self::default();
            for runs in self.0.chunks(MERGED_RUNS) {
                merged.push(merge(runs, scratch).await?);
            }
            self = merged;
        }
        Ok(self.0.pop().unwrap_or_default())
    }
}

/// The entries of a run that have yet to be read.
struct Cursor<'a> {
    pages: &'a [Page],
    /// The rest of the current page, backwards.
    entries: Vec<Entry>,
}

impl Cursor<'_> {
    fn take(&mut self, scratch: &Scratch) -> Result<Option<Entry>> {
        if self.entries.is_empty()
            && let Some(page) = self.pages.split_off_first()
        {
            let mut bytes = Vec::new();
            scratch.read(page.position(), page.bytes(), &mut bytes)?;
            self.entries.extend(bytes.as_chunks().0.iter().rev().map(|entry| page.entry(entry)));
        }
        Ok(self.entries.pop())
    }
}

async fn merge(runs: &[Run], scratch: &Scratch) -> Result<Run> {
    let mut cursors: Vec<_> =
        runs.iter().map(|run| Cursor { pages: &run.pages, entries: Vec::new() }).collect();
    let mut heads = BinaryHeap::new();
    for (index, cursor) in cursors.iter_mut().enumerate() {
        heads.extend(cursor.take(scratch)?.map(|(id, value)| Reverse((id, index, value))));
    }
    let mut merged = Run::default();
    let mut entries = Vec::new();
    while let Some(Reverse((id, index, value))) = heads.pop() {
        heads.extend(cursors[index].take(scratch)?.map(|(id, value)| Reverse((id, index, value))));
        let is_replaced = heads.peek().is_some_and(|Reverse((next, ..))| *next == id);
        if !is_replaced {
            entries.push((id, value));
        }
        if entries.len() == MERGED_ENTRIES || heads.is_empty() {
            merged.extend(Run::write(&mut entries, scratch)?);
            entries.clear();
            tokio::task::yield_now().await;
        }
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use datafusion::execution::memory_pool::GreedyMemoryPool;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[tokio::test]
    async fn look_ups_agree_with_a_map_in_memory() {
        // The pool has room for none of the entries, for some of them, or for all.
        let cases = [(0, 3, 900), (20_000, 2 * MERGED_RUNS + 9, 9), (1 << 30, 40, 900)];
        for (pool_bytes, run_count, most_entries) in cases {
            let mut random = StdRng::seed_from_u64(run_count as u64);
            let scratch = Scratch::new(&(Arc::new(GreedyMemoryPool::new(pool_bytes)) as _));
            let any_id = |random: &mut StdRng| match random.random_range(0..50) {
                0 => [i64::MIN, i64::MAX, 1 << 33][random.random_range(0..3)],
                _ => random.random_range(-9000..30_000),
            };
            let mut expected = BTreeMap::new();
            let mut runs = Runs::default();
            for _ in 0..run_count {
                let count = random.random_range(0..most_entries);
                let mut entries: Vec<Entry> =
                    (0..count).map(|_| (any_id(&mut random), random.random())).collect();
                expected.extend(entries.iter().copied());
                runs.push(Run::write(&mut entries, &scratch).unwrap());
            }
            let ids: Vec<i64> = (0..20_000).map(|_| any_id(&mut random)).collect();
            let mut wanted: Vec<_> = ids.iter().copied().zip(0..).collect();
            let mut found = vec![None; ids.len()];
            let run = runs.merge(&scratch).await.unwrap();
            run.look_up(&mut wanted, &scratch, |slot, value| found[slot as usize] = Some(value))
                .unwrap();
            assert!(found == ids.iter().map(|id| expected.get(id).copied()).collect::<Vec<_>>());
        }
    }
}
