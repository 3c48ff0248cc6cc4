//! The connected components of one tile.

use crate::label::Groups;
use crate::{Connectivity, Run, Runs, Tiling};

/// Connected pixels of one value, as runs.
#[derive(Default)]
pub struct Regions {
    groups: Groups,
    values: Vec<u64>,
}

impl Regions {
    /// Labels the connected components of `runs`.
    pub fn new(Runs { runs, values, .. }: &Runs, connectivity: Connectivity) -> Self {
        let mut groups = Groups::default();
        groups.fill(runs, connectivity, |a, b| values[a] == values[b]);
        let values = groups.firsts.iter().map(|first| values[*first as usize]).collect();
        groups.free_scratch();
        Self { groups, values }
    }

    /// The number of regions.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// A region's value, and its runs in row order.
    pub fn get(&self, region: usize) -> (u64, &[Run]) {
        (self.values[region], self.groups.get(region))
    }

    /// Adds a region, whose runs are in row order.
    pub fn push(&mut self, value: u64, runs: impl IntoIterator<Item = Run>) {
        self.groups.runs.extend(runs);
        self.groups.ends.push(self.groups.runs.len() as u32);
        self.values.push(value);
    }

    /// Takes out the *open* regions: those that touch a side of `tile` that has another tile beyond
    /// it.
    pub fn take_open(&mut self, tiling: &Tiling, tile: u64) -> Regions {
        let window = tiling.window(tile);
        let mut open = Self::default();
        let inner = |side: u32, outer: u32| if side == outer { u32::MAX } else { side };
        let [left, top] = window.start.map(|side| inner(side, 0));
        let [right, bottom] = [0, 1].map(|axis| inner(window.end[axis], tiling.raster[axis]));
        let is_at_seam = |run: &Run| {
            (run.start == left) | (run.end == right) | (run.y == top) | (run.y + 1 == bottom)
        };
        let Groups { runs, ends, .. } = &mut self.groups;
        let mut start = 0;
        let mut kept = 0;
        let mut kept_runs = 0;
        for region in 0..ends.len() {
            let own = std::mem::replace(&mut start, ends[region] as usize)..ends[region] as usize;
            if runs[own.clone()].iter().any(is_at_seam) {
                open.push(self.values[region], runs[own].iter().copied());
                continue;
            }
            runs.copy_within(own.clone(), kept_runs);
            kept_runs += own.len();
            ends[kept] = kept_runs as u32;
            self.values[kept] = self.values[region];
            kept += 1;
        }
        runs.truncate(kept_runs);
        ends.truncate(kept);
        self.values.truncate(kept);
        open
    }
}
