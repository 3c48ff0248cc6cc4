//! Upper bounds on the distance from a point to its `k`th nearest row, from boxes alone.
//!
//! Everything in a box is within the distance of its furthest corner (MAXDIST). So any nodes that
//! hold `k` rows between them give a bound, and near nodes give a good one.

use multiversion::multiversion;

use super::node::{FAN_OUT, Lanes, least};
use super::{PackedRTree, QueryBox};

/// A search for the `k` nearest rows, whose query boxes are points.
#[derive(Clone, Copy)]
pub(super) struct Nearest<'a> {
    /// The lowest level whose nodes hold `k` rows.
    pub level: usize,
    /// How many children of such a node it takes to hold `k` rows.
    children: u64,
    widen: &'a dyn Fn(f64) -> f64,
}

impl<'a> Nearest<'a> {
    pub fn new(k: usize, widen: &'a dyn Fn(f64) -> f64) -> Self {
        let level = k.saturating_sub(1).max(1).ilog(FAN_OUT);
        Self { level: level as usize, children: k.div_ceil(FAN_OUT.pow(level)) as u64, widen }
    }

    /// Shrinks the query's radius, using the children of `node`, which is above [`Self::level`].
    #[inline(always)]
    pub fn tighten<const D: usize>(
        &self,
        tree: &PackedRTree<D>,
        (level, node): (usize, usize),
        query: &mut QueryBox<D>,
    ) {
        self.limit(query, least(spans_of_full_children(tree, level, node, query)));
    }

    #[inline(always)]
    fn limit<const D: usize>(&self, query: &mut QueryBox<D>, squared_span: f64) {
        if squared_span < query.squared_radius {
            query.squared_radius = query.squared_radius.min((self.widen)(squared_span));
        }
    }
}

/// The last child of a level may hold few rows, and so counts as infinitely far.
#[inline(always)]
fn spans_of_full_children<const D: usize>(
    tree: &PackedRTree<D>,
    level: usize,
    node: usize,
    query: &QueryBox<D>,
) -> Lanes {
    let spans =
        tree.levels[level][node].squared_spans(&query.envelope[0], tree.has_points_at(level));
    let full = (tree.rows.len() >> (FAN_OUT.ilog2() as usize * level)) - node * FAN_OUT;
    if full < FAN_OUT {
        std::array::from_fn(|lane| if lane < full { spans[lane] } else { f64::INFINITY })
    } else {
        spans
    }
}

/// Gives each query an initial radius, from the node that a greedy descent to the nearest child
/// finds.
#[multiversion(targets(
    "x86_64+avx512f+avx512vl+avx512bw+avx512dq+bmi1+bmi2+popcnt",
    "x86_64+avx2+bmi1+bmi2+popcnt"
))]
pub(super) fn set_initial_radii<const D: usize>(
    tree: &PackedRTree<D>,
    nearest: Nearest<'_>,
    queries: &mut [QueryBox<D>],
) {
    if nearest.level >= tree.levels.len() {
        return;
    }
    let mut nodes = vec![0_u32; queries.len()];
    for level in (nearest.level + 1..tree.levels.len()).rev() {
        for (node, query) in nodes.iter_mut().zip(&*queries) {
            let gaps = tree.levels[level][*node as usize].squared_gaps(&query.envelope, false);
            // A lane's number rides in the low bits, where it also puts the empty lanes last.
            let keys: [u32; FAN_OUT] =
                std::array::from_fn(|lane| (gaps[lane] as f32).to_bits() & !7 | lane as u32);
            *node = *node * FAN_OUT as u32 + (keys.into_iter().fold(u32::MAX, u32::min) & 7);
        }
        tree.prefetch(level - 1, nodes.iter().copied());
    }
    for (node, query) in nodes.into_iter().zip(queries) {
        let spans = spans_of_full_children(tree, nearest.level, node as usize, query);
        let mut no_further = [0_u64; FAN_OUT];
        for other in spans {
            (0..FAN_OUT).for_each(|lane| no_further[lane] += u64::from(other <= spans[lane]));
        }
        let enough = |lane: usize| no_further[lane] >= nearest.children;
        let spans =
            std::array::from_fn(|lane| if enough(lane) { spans[lane] } else { f64::INFINITY });
        nearest.limit(query, least(spans));
    }
}
