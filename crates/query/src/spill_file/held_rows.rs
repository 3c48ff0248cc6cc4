//! Rows that wait in memory to be written group by group.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;

/// Rows are sorted this many bytes at a time, while they are still in the cache.
const RUN_BYTES: usize = 2 << 20;

/// Rows, each of which belongs to any number of groups.
///
/// Gathering a group from all that is held would miss the cache for every row. So the rows are first
/// sorted into small runs, and a group is then one stretch of each run.
#[derive(Default)]
pub(super) struct HeldRows {
    unsorted: Vec<RecordBatch>,
    /// Where each unsorted row goes.
    routes: Vec<Route>,
    unsorted_bytes: usize,
    runs: Vec<RecordBatch>,
    /// For each run, the row at which each group ends. A run may end before the last group.
    group_ends: Vec<Vec<u32>>,
    bytes: usize,
}

struct Route {
    batch: u32,
    row: u32,
    group: u32,
}

impl HeldRows {
    /// About how much memory the rows take.
    pub fn bytes(&self) -> usize {
        self.bytes + size_of_val(&self.routes[..])
    }

    /// Adds the rows of `batch` that `routes` names, each as a row and a group.
    pub fn add(
        &mut self,
        batch: RecordBatch,
        routes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<()> {
        let before = self.routes.len();
        let number = self.unsorted.len() as u32;
        let route = |(row, group)| Route { batch: number, row: row as u32, group: group as u32 };
        self.routes.extend(routes.into_iter().map(route));
        let added = self.routes.len() - before;
        if added == 0 {
            return Ok(());
        }
        let rows = batch.num_rows();
        let bytes = get_record_batch_memory_size(&batch) * added.max(rows) / rows;
        self.bytes += bytes;
        self.unsorted_bytes += bytes;
        self.unsorted.push(batch);
        if self.unsorted_bytes >= RUN_BYTES { self.sort_run() } else { Ok(()) }
    }

    /// Makes a run of the unsorted rows, by a counting sort.
    fn sort_run(&mut self) -> Result<()> {
        let Some(last_group) = self.routes.iter().map(|route| route.group).max() else {
            return Ok(());
        };
        let mut next = vec![0_u32; last_group as usize + 1];
        self.routes.iter().for_each(|route| next[route.group as usize] += 1);
        let mut start = 0;
        for count in &mut next {
            start += std::mem::replace(count, start);
        }
        let mut rows = vec![(0, 0); self.routes.len()];
        for Route { batch, row, group } in self.routes.drain(..) {
            rows[next[group as usize] as usize] = (batch as usize, row as usize);
            next[group as usize] += 1;
        }
        let batches: Vec<&RecordBatch> = self.unsorted.iter().collect();
        self.runs.push(interleave_record_batch(&batches, &rows)?);
        self.bytes += size_of_val(&next[..]);
        self.group_ends.push(next);
        self.unsorted.clear();
        self.unsorted_bytes = 0;
        Ok(())
    }

    /// Passes `write` the rows of each group in the order of their adding, up to `block_rows` at a
    /// time.
    pub fn into_blocks(
        mut self,
        block_rows: usize,
        mut write: impl FnMut(&RecordBatch, usize) -> Result<()>,
    ) -> Result<()> {
        self.sort_run()?;
        let runs: Vec<&RecordBatch> = self.runs.iter().collect();
        let mut starts = vec![0; runs.len()];
        let mut rows = Vec::new();
        for group in 0..self.group_ends.iter().map(Vec::len).max().unwrap_or(0) {
            rows.clear();
            for (run, (ends, start)) in self.group_ends.iter().zip(&mut starts).enumerate() {
                let end = ends.get(group).map_or(*start, |end| *end as usize);
                rows.extend((std::mem::replace(start, end)..end).map(|row| (run, row)));
            }
            for rows in rows.chunks(block_rows) {
                write(&interleave_record_batch(&runs, rows)?, group)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
#[test]
fn each_group_gets_its_rows_in_order_across_runs() {
    use std::sync::Arc;

    use datafusion::arrow::array::{AsArray, Int64Array};
    use datafusion::arrow::datatypes::Int64Type;

    // Later batches reach further groups, and a row is in none, one or two of them.
    let groups_of =
        |value: i64| (0..value % 3).map(move |copy| value % (1 + value / 99_999) + copy);
    let mut held = HeldRows::default();
    let mut expected = vec![Vec::new(); 8];
    for first in (0..650_000).step_by(50_000) {
        let values = Int64Array::from_iter_values(first..first + 50_000);
        let mut routes = Vec::new();
        for (row, value) in values.values().iter().enumerate() {
            routes.extend(groups_of(*value).map(|group| (row, group as usize)));
            groups_of(*value).for_each(|group| expected[group as usize].push(*value));
        }
        let batch = RecordBatch::try_from_iter([("value", Arc::new(values) as _)]).unwrap();
        held.add(batch, routes).unwrap();
    }
    assert!(held.runs.len() > 1 && !held.unsorted.is_empty());
    let mut found: Vec<Vec<i64>> = vec![Vec::new(); 8];
    let write = |block: &RecordBatch, group: usize| {
        assert!(block.num_rows() <= 1000);
        found[group].extend(block.column(0).as_primitive::<Int64Type>().values());
        Ok(())
    };
    held.into_blocks(1000, write).unwrap();
    assert_eq!(found, expected);
}
