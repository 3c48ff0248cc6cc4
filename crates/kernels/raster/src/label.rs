//! Connected-component labelling of runs, in two passes with union-find.

use crate::{Connectivity, Run};

/// The root of `node`'s set. It compresses the path there.
#[inline]
pub(crate) fn find(parents: &mut [u32], mut node: u32) -> u32 {
    while parents[node as usize] != node {
        let grandparent = parents[parents[node as usize] as usize];
        parents[node as usize] = grandparent;
        node = grandparent;
    }
    node
}

/// Runs in groups. The groups are in the order of their first runs, and each keeps its runs' order.
#[derive(Default)]
pub(crate) struct Groups {
    pub runs: Vec<Run>,
    /// Where each group ends among `runs`.
    pub ends: Vec<u32>,
    /// The index in the input of each group's first run.
    pub firsts: Vec<u32>,
    labels: Vec<u32>,
}

impl Groups {
    /// Groups `runs`, which are in row order, where they touch and `are_alike`, given their
    /// indices.
    #[inline]
    pub fn fill(
        &mut self,
        runs: &[Run],
        connectivity: Connectivity,
        are_alike: impl Fn(usize, usize) -> bool,
    ) {
        let Self { runs: grouped, ends, firsts, labels } = self;
        link(runs, connectivity.max_gap(), are_alike, labels);
        ends.clear();
        firsts.clear();
        // A run's parent comes before it, and so has its label already.
        for index in 0..runs.len() {
            let parent = labels[index] as usize;
            labels[index] = if parent == index { firsts.len() as u32 } else { labels[parent] };
            if parent == index {
                firsts.push(index as u32);
                ends.push(0);
            }
            ends[labels[index] as usize] += 1;
        }
        let mut start = 0;
        ends.iter_mut().for_each(|count| start += std::mem::replace(count, start));
        grouped.resize(runs.len(), Run::default());
        for (run, label) in runs.iter().zip(&*labels) {
            let end = &mut ends[*label as usize];
            grouped[*end as usize] = *run;
            *end += 1;
        }
    }

    pub fn get(&self, group: usize) -> &[Run] {
        let start = group.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.runs[start as usize..self.ends[group] as usize]
    }

    /// Frees what only [`Self::fill`] needs.
    pub fn free_scratch(&mut self) {
        self.labels = Vec::new();
        self.firsts = Vec::new();
    }
}

/// Gives each run a parent that is itself or an earlier run of its group.
#[inline]
fn link(
    runs: &[Run],
    max_gap: u32,
    are_alike: impl Fn(usize, usize) -> bool,
    parents: &mut Vec<u32>,
) {
    parents.clear();
    parents.extend(0..runs.len() as u32);
    let mut row_start = 0;
    let mut above = 0..0;
    for row in runs.chunk_by(|a, b| a.y == b.y) {
        if above.is_empty() || runs[above.start].y + 1 != row[0].y {
            above = row_start..row_start;
        }
        let mut upper = above.start;
        let mut lower = row_start;
        let row_end = row_start + row.len();
        while upper < above.end && lower < row_end {
            let a = runs[upper];
            let b = runs[lower];
            let mut join = |upper: usize, lower: usize| {
                if are_alike(upper, lower) {
                    let a = find(parents, upper as u32);
                    let b = find(parents, lower as u32);
                    parents[a.max(b) as usize] = a.min(b);
                }
            };
            if (a.start < b.end + max_gap) & (b.start < a.end + max_gap) {
                join(upper, lower);
            }
            // Stepping on in one row passes over the corner where its run meets the other row's next.
            if max_gap > 0 {
                let is_met =
                    |next: usize, end: usize, run: Run| next < end && runs[next].start == run.end;
                if a.end <= b.end && is_met(lower + 1, row_end, a) {
                    join(upper, lower + 1);
                }
                if b.end <= a.end && is_met(upper + 1, above.end, b) {
                    join(upper + 1, lower);
                }
            }
            upper += usize::from(a.end <= b.end);
            lower += usize::from(b.end <= a.end);
        }
        above = row_start..row_end;
        row_start = row_end;
    }
}
