//! A static, packed R-tree in flat buffers, in two or three dimensions.
//!
//! It is bulk-loaded from the top down by median splits along the widest axis, as a VAMSplit R-tree
//! is, so nodes hardly overlap however the boxes are clustered.

mod bound;
mod node;
mod search;
mod visit;
mod walk;

use craton_geometry::interrupt;
pub(crate) use node::FAN_OUT;
use node::Node;
pub use search::{Hit, QueryBox, SearchBuffers};
pub(crate) use visit::{Pruned, Step};

use crate::ThreadPool;

/// The least and the greatest corner of a box. It is empty if they are the wrong way round.
pub type Envelope<const D: usize> = [[f64; D]; 2];

/// Finds rows by their boxes. It never changes, so threads may share it.
pub struct PackedRTree<const D: usize> {
    /// From the leaves up to the root. Child `j` of node `i` is item `8 i + j` of the level below.
    levels: Vec<Vec<Node<D>>>,
    /// The row of each box in the leaves.
    rows: Vec<u32>,
    holds_only_points: bool,
}

impl<const D: usize> PackedRTree<D> {
    /// Indexes the boxes that are not empty, each under its index in `boxes`.
    pub fn new(boxes: &[Envelope<D>], pool: &ThreadPool) -> Self {
        let centre = |[min, max]: &Envelope<D>| {
            std::array::from_fn(|axis| min[axis] / 2.0 + max[axis] / 2.0)
        };
        let present = (0u32..).zip(boxes).filter(|(_, envelope)| is_present(envelope));
        let mut items: Vec<([f64; D], u32)> =
            present.map(|(row, envelope)| (centre(envelope), row)).collect();
        arrange(&mut items, pool);
        Self::in_order(boxes, items.into_iter().map(|(_, row)| row).collect())
    }

    /// Packs the boxes of `rows`, which must not be empty, in that order.
    pub(crate) fn in_order(boxes: &[Envelope<D>], rows: Vec<u32>) -> Self {
        let leaf = |rows: &[u32]| Node::new(rows.iter().map(|row| boxes[*row as usize]));
        let mut levels = vec![rows.chunks(FAN_OUT).map(leaf).collect::<Vec<_>>()];
        while let Some(below) = levels.last().filter(|level| level.len() > 1) {
            levels.push(
                below
                    .chunks(FAN_OUT)
                    .map(|nodes| Node::new(nodes.iter().map(Node::envelope)))
                    .collect(),
            );
        }
        let holds_only_points =
            boxes.iter().all(|envelope| envelope[0] == envelope[1] || !is_present(envelope));
        Self { levels, rows, holds_only_points }
    }

    /// Bytes held.
    pub fn memory_size(&self) -> usize {
        self.levels.iter().map(|level| size_of_val(&level[..])).sum::<usize>()
            + size_of_val(&self.rows[..])
    }

    /// The number of boxes that the nodes of `level` hold.
    fn width(&self, level: usize) -> usize {
        level.checked_sub(1).map_or(self.rows.len(), |below| self.levels[below].len())
    }

    fn has_points_at(&self, level: usize) -> bool {
        level == 0 && self.holds_only_points
    }

    /// Prefetches some nodes of `level`, unless that level stays in the cache.
    #[inline(always)]
    fn prefetch(&self, level: usize, nodes: impl Iterator<Item = u32>) {
        if size_of_val(&self.levels[level][..]) > 64 << 10 {
            let are_points = self.has_points_at(level);
            nodes.for_each(|node| self.levels[level][node as usize].prefetch(are_points));
        }
    }
}

fn is_present<const D: usize>([min, max]: &Envelope<D>) -> bool {
    (0..D).all(|axis| min[axis] <= max[axis])
}

/// Orders centres so that each aligned run of a power of [`FAN_OUT`] of them is compact.
pub(crate) fn arrange<const D: usize>(items: &mut [([f64; D], u32)], pool: &ThreadPool) {
    const ITEMS_FOR_A_THREAD: usize = 1 << 14;
    if items.len() <= FAN_OUT {
        return;
    }
    interrupt::check();
    let unit = FAN_OUT.pow((items.len() - 1).ilog(FAN_OUT));
    let middle = unit * (items.len().div_ceil(unit) / 2);
    let spread = |axis: usize| {
        let sample = items.iter().step_by(items.len() / 32 + 1).map(|item| item.0[axis]);
        let (min, max) = sample
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), at| (min.min(at), max.max(at)));
        max - min
    };
    let spreads: [f64; D] = std::array::from_fn(spread);
    let axis = (0..D).max_by(|a, b| spreads[*a].total_cmp(&spreads[*b])).unwrap_or(0);
    items.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let pool = pool.only_if(items.len() >= ITEMS_FOR_A_THREAD);
    let (low, high) = items.split_at_mut(middle);
    pool.join(|| arrange(low, pool), || arrange(high, pool));
}
