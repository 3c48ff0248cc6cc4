//! Depth-first branch-and-bound search for the rows nearest to one box (Roussopoulos, Kelley and
//! Vincent). The visitor tightens the bound as it goes.

use craton_geometry::interrupt;
use multiversion::multiversion;

use super::node::FAN_OUT;
use super::{Envelope, PackedRTree};

/// Rows are numbered in 32 bits.
const MAX_LEVELS: usize = 11;

#[derive(Clone, Copy, Default)]
struct Visit {
    squared_gap: f64,
    level: u32,
    node: u32,
}

impl<const D: usize> PackedRTree<D> {
    /// Offers rows to `visit`, roughly nearest first, with the squares of their boxes' distances.
    /// `visit` returns the square of the distance beyond which it wants no more.
    #[inline]
    pub fn nearest(&self, envelope: &Envelope<D>, visit: impl FnMut(u32, f64) -> f64) {
        interrupt::check();
        if !self.rows.is_empty() {
            walk_outwards(self, envelope, visit);
        }
    }
}

#[multiversion(targets(
    "x86_64+avx512f+avx512vl+avx512bw+avx512dq+bmi1+bmi2+popcnt",
    "x86_64+avx2+bmi1+bmi2+popcnt"
))]
fn walk_outwards<const D: usize, F: FnMut(u32, f64) -> f64>(
    tree: &PackedRTree<D>,
    envelope: &Envelope<D>,
    mut visit: F,
) {
    let mut stack = [Visit::default(); FAN_OUT * (MAX_LEVELS + 1)];
    let mut limit = f64::INFINITY;
    stack[0] = Visit { squared_gap: 0.0, level: tree.levels.len() as u32 - 1, node: 0 };
    let mut depth = 1;
    while depth > 0 {
        depth -= 1;
        let Visit { squared_gap, level, node } = stack[depth];
        if squared_gap > limit {
            continue;
        }
        let level = level as usize;
        let first = node as usize * FAN_OUT;
        let gaps =
            tree.levels[level][node as usize].squared_gaps(envelope, tree.has_points_at(level));
        let count = (tree.width(level) - first).min(FAN_OUT);
        // Each child's rank is counted, which sorts them without a branch. A lane's number in the
        // low bits of its key breaks ties, and puts the empty lanes last.
        let keys: [u64; FAN_OUT] =
            std::array::from_fn(|lane| gaps[lane].to_bits() & !7 | lane as u64);
        let mut ranks = [0_u64; FAN_OUT];
        for other in keys {
            (0..FAN_OUT).for_each(|lane| ranks[lane] += u64::from(other < keys[lane]));
        }
        let mut order = [0_u8; FAN_OUT];
        (0..FAN_OUT).for_each(|lane| order[ranks[lane] as usize % FAN_OUT] = lane as u8);
        // Keys round the gaps, so the cut is made with a little room and checked again later.
        let last_key = limit.to_bits() | 7;
        let wanted = keys.iter().filter(|key| **key <= last_key).count().min(count);
        if level == 0 {
            for lane in order[..wanted].iter().map(|lane| usize::from(*lane) % FAN_OUT) {
                if gaps[lane] <= limit {
                    limit = visit(tree.rows[first + lane], gaps[lane]);
                }
            }
            continue;
        }
        for (rank, lane) in order.into_iter().map(|lane| usize::from(lane) % FAN_OUT).enumerate() {
            // Those not wanted land above the top of the stack.
            let slot = depth + wanted.wrapping_sub(rank + 1) % FAN_OUT;
            stack[slot] = Visit {
                squared_gap: gaps[lane],
                level: level as u32 - 1,
                node: (first + lane) as u32,
            };
        }
        depth += wanted;
    }
}
