//! Merging connected components across the seams between tiles, which may come in any order.
//!
//! Each piece of a region records its spans along the seams. A span waits for the tile on the other
//! side, and union-find then joins the pieces that touch. A region is returned as soon as none of
//! its spans is waiting, so memory holds only the regions that touch a tile still to come.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use foldhash::fast::FixedState;

use crate::label::find;
use crate::packed::PackedRuns;
use crate::{Connectivity, Regions, Run, Tiling};

/// The steps to a tile's neighbours: the sides, then the corners.
const STEPS: [[i64; 2]; 8] = [[-1, 0], [1, 0], [0, -1], [0, 1], [-1, -1], [1, 1], [1, -1], [-1, 1]];

/// Where a piece lies along one side of its tile, or in one corner.
struct SeamSpan {
    start: u32,
    end: u32,
    value: u64,
    piece: u32,
}

/// A region's pieces.
#[derive(Default)]
pub struct Stitched {
    pub(crate) value: u64,
    pieces: Vec<PackedRuns>,
    waiting: usize,
}

impl Stitched {
    /// The number of runs in its pieces.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(PackedRuns::len).sum()
    }

    /// Its runs in row order, joined where seams had cut them.
    pub(crate) fn into_runs(mut self) -> Vec<Run> {
        let mut runs = Vec::with_capacity(self.size());
        self.pieces.sort_unstable_by_key(|piece| piece.rows[0]);
        // Pieces from different rows of tiles share no row, so each such band is sorted by itself.
        let mut band_start = 0;
        let mut last_row = 0;
        let sort = |band: &mut [Run]| {
            band.sort_by_key(|run| u64::from(run.y) << 32 | u64::from(run.start))
        };
        for piece in self.pieces {
            if piece.rows[0] > last_row {
                sort(&mut runs[band_start..]);
                band_start = runs.len();
            }
            last_row = last_row.max(piece.rows[1]);
            piece.append_to(&mut runs);
        }
        sort(&mut runs[band_start..]);
        runs.dedup_by(|next, kept| {
            let is_joined = (next.y, next.start) == (kept.y, kept.end);
            kept.end = if is_joined { next.end } else { kept.end };
            is_joined
        });
        runs
    }
}

/// Stitches the regions of one band.
pub struct Stitcher {
    tiling: Tiling,
    connectivity: Connectivity,
    tiles_left: u64,
    parents: Vec<u32>,
    /// Each region that is not whole yet, under the root of its pieces.
    open: HashMap<u32, Stitched, FixedState>,
    /// The spans along each seam that only one of its tiles has reported, keyed by that tile and
    /// then the missing one.
    seams: HashMap<[u64; 2], Vec<SeamSpan>, FixedState>,
}

impl Stitcher {
    /// A stitcher that has seen no tile.
    pub fn new(tiling: Tiling, connectivity: Connectivity) -> Self {
        let parents = Vec::new();
        let open = HashMap::default();
        let seams = HashMap::default();
        Self { tiling, connectivity, tiles_left: tiling.count(), parents, open, seams }
    }

    /// Whether every tile has come.
    pub fn is_done(&self) -> bool {
        self.tiles_left == 0
    }

    /// Takes a tile's open regions, once, and gives the regions that are now whole.
    pub fn add(&mut self, tile: u64, pieces: &Regions) -> Vec<Stitched> {
        self.tiles_left = self.tiles_left.saturating_sub(1);
        let first = self.parents.len() as u32;
        self.parents.extend(first..first + pieces.len() as u32);
        let sides = self.seam_spans(tile, pieces, first);
        let mut waiting = vec![0; pieces.len()];
        sides
            .iter()
            .flat_map(|(_, side)| side)
            .for_each(|stretch| waiting[(stretch.piece - first) as usize] += 1);
        for ((piece, index), waiting) in (first..).zip(0..pieces.len()).zip(waiting) {
            let (value, runs) = pieces.get(index);
            self.open.insert(
                piece,
                Stitched {
                    value,
                    pieces: vec![PackedRuns::new(runs, self.tiling.window(tile))],
                    waiting,
                },
            );
        }
        let mut settled = Vec::new();
        for (neighbour, ours) in sides {
            let Some(theirs) = self.seams.remove(&[neighbour, tile]) else {
                self.seams.insert([tile, neighbour], ours);
                continue;
            };
            self.join_along(&ours, &theirs);
            settled.extend(ours.iter().chain(&theirs).map(|stretch| stretch.piece));
        }
        let settle = |piece| {
            let Entry::Occupied(mut region) = self.open.entry(find(&mut self.parents, piece))
            else {
                return None;
            };
            region.get_mut().waiting -= 1;
            (region.get().waiting == 0).then(|| region.remove())
        };
        settled.into_iter().filter_map(settle).collect()
    }

    /// For each neighbour of `tile`, the spans that face it, in order.
    fn seam_spans(&self, tile: u64, pieces: &Regions, first: u32) -> Vec<(u64, Vec<SeamSpan>)> {
        let window = self.tiling.window(tile);
        let mut sides = STEPS.map(|_| Vec::<SeamSpan>::new());
        for (piece, (value, runs)) in
            (first..).zip((0..pieces.len()).map(|index| pieces.get(index)))
        {
            for run in runs {
                let [left, right] = [run.start == window.start[0], run.end == window.end[0]];
                let [top, bottom] = [run.y == window.start[1], run.y + 1 == window.end[1]];
                if !(left | right | top | bottom) {
                    continue;
                }
                let faces = [
                    left,
                    right,
                    top,
                    bottom,
                    left & top,
                    right & bottom,
                    right & top,
                    left & bottom,
                ];
                for (side, seam_spans) in
                    sides.iter_mut().enumerate().filter(|(side, _)| faces[*side])
                {
                    let [start, end] =
                        [[run.y, run.y + 1], [run.start, run.end], [0, 1], [0, 1]][side / 2];
                    match seam_spans.last_mut() {
                        Some(last) if (last.piece, last.end) == (piece, start) => last.end = end,
                        _ => seam_spans.push(SeamSpan { start, end, value, piece }),
                    }
                }
            }
        }
        let facing = |(step, mut side): ([i64; 2], Vec<SeamSpan>)| {
            side.sort_unstable_by_key(|stretch| stretch.start);
            Some((self.tiling.neighbour(tile, step)?, side))
        };
        let count = if self.connectivity == Connectivity::Four { 4 } else { 8 };
        STEPS.into_iter().zip(sides).take(count).filter_map(facing).collect()
    }

    fn join_along(&mut self, ours: &[SeamSpan], mut theirs: &[SeamSpan]) {
        let max_gap = self.connectivity.max_gap();
        for own in ours {
            theirs = &theirs
                [theirs.iter().take_while(|other| other.end + max_gap <= own.start).count()..];
            for other in theirs.iter().take_while(|other| other.start < own.end + max_gap) {
                if other.value == own.value {
                    self.join(own.piece, other.piece);
                }
            }
        }
    }

    fn join(&mut self, a: u32, b: u32) {
        let mut roots = [a, b].map(|piece| find(&mut self.parents, piece));
        roots.sort_by_key(|root| self.open.get(root).map(|region| region.pieces.len()));
        let [lesser, greater] = roots;
        if lesser != greater
            && let (Some(mut joined), Some(kept)) =
                (self.open.remove(&lesser), self.open.get_mut(&greater))
        {
            kept.pieces.append(&mut joined.pieces);
            kept.waiting += joined.waiting;
            self.parents[lesser as usize] = greater;
        }
    }
}
