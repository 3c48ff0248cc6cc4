//! Spatial partitioning from a sample, by KDB-tree, quad-tree or sort-tile-recursive (STR) packing.
//!
//! Every position belongs to exactly one cell, and each cell holds about the same share of the
//! sample.

use craton_geometry::interrupt;

/// A way to cut space.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PartitionScheme {
    /// A KDB-tree: each cell is halved by count along its widest axis.
    #[default]
    Kdb,
    /// A quad-tree: each crowded cell is halved by size along each axis in turn.
    QuadTree,
    /// Sort-tile-recursive: slabs of equal count along one axis, each cut likewise along another.
    Str,
}

/// A position in space. In the plane, its third axis is 0.
pub type Position = [f64; 3];

#[derive(Debug, Clone, Copy)]
enum Node {
    Cell(usize),
    /// Positions below `at` go to the next node, and the others to node `high`.
    Split {
        axis: usize,
        at: f64,
        high: usize,
    },
}

/// Gives every position exactly one cell.
#[derive(Debug)]
pub struct Partitioner {
    nodes: Vec<Node>,
    cell_count: usize,
}

impl Partitioner {
    /// Makes about `cells` cells from a sample of positions. Equal positions cannot be parted.
    pub fn new(scheme: PartitionScheme, sample: &mut [Position], cells: usize) -> Self {
        let mut partitioner = Self { nodes: Vec::new(), cell_count: 0 };
        let cells = cells.clamp(1, sample.len().max(1));
        match scheme {
            PartitionScheme::Kdb => partitioner.by_count(sample, cells, None, &mut Self::close),
            PartitionScheme::QuadTree => {
                partitioner.by_size(sample, sample.len().div_ceil(cells) * 3 / 2, 0)
            }
            PartitionScheme::Str => {
                let slabs = cells.isqrt();
                let [first, second, _] = axes_by_width(sample);
                partitioner.by_count(sample, slabs, Some(first), &mut |partitioner, slab| {
                    partitioner.by_count(
                        slab,
                        cells.div_ceil(slabs),
                        Some(second),
                        &mut Self::close,
                    );
                });
            }
        }
        partitioner
    }

    /// The number of cells.
    pub fn cell_count(&self) -> usize {
        self.cell_count
    }

    /// The cell of `position`.
    #[inline]
    pub fn cell_of(&self, position: Position) -> usize {
        let mut node = 0;
        loop {
            node = match self.nodes[node] {
                Node::Cell(cell) => return cell,
                Node::Split { axis, at, .. } if position[axis] < at => node + 1,
                Node::Split { high, .. } => high,
            };
        }
    }

    /// The part of `whole` that each cell covers, as its least and greatest position.
    pub fn regions(&self, whole: [Position; 2]) -> Vec<[Position; 2]> {
        let mut regions = vec![whole; self.cell_count];
        let mut open = vec![(0, whole)];
        while let Some((node, region)) = open.pop() {
            interrupt::check();
            match self.nodes[node] {
                Node::Cell(cell) => regions[cell] = region,
                Node::Split { axis, at, high } => {
                    let mut below = region;
                    let mut above = region;
                    below[1][axis] = at.min(region[1][axis]);
                    above[0][axis] = at.max(region[0][axis]);
                    open.extend([(node + 1, below), (high, above)]);
                }
            }
        }
        regions
    }

    /// Three numbers for each node, from which [`Self::from_numbers`] makes the same partitioner.
    pub fn to_numbers(&self) -> Vec<f64> {
        let numbers = |node: &Node| match *node {
            Node::Cell(cell) => [-1.0, 0.0, cell as f64],
            Node::Split { axis, at, high } => [axis as f64, at, high as f64],
        };
        self.nodes.iter().flat_map(numbers).collect()
    }

    /// The inverse of [`Self::to_numbers`].
    pub fn from_numbers(numbers: &[f64]) -> Self {
        let node = |&[axis, at, link]: &[f64; 3]| {
            if axis < 0.0 {
                Node::Cell(link as usize)
            } else {
                Node::Split { axis: axis as usize, at, high: link as usize }
            }
        };
        let nodes: Vec<Node> = numbers.as_chunks().0.iter().map(node).collect();
        Self { cell_count: nodes.len().div_ceil(2), nodes }
    }

    fn close(&mut self, _: &mut [Position]) {
        self.nodes.push(Node::Cell(self.cell_count));
        self.cell_count += 1;
    }

    /// Cuts `sample` into `parts` of equal count, along `axis` or the widest, and finishes each.
    fn by_count(
        &mut self,
        sample: &mut [Position],
        parts: usize,
        axis: Option<usize>,
        finish: &mut dyn FnMut(&mut Self, &mut [Position]),
    ) {
        if parts < 2 || sample.len() < 2 {
            return finish(self, sample);
        }
        let along = axis.unwrap_or_else(|| axes_by_width(sample)[0]);
        let middle = sample.len() * (parts / 2) / parts;
        let at =
            sample.select_nth_unstable_by(middle, |a, b| a[along].total_cmp(&b[along])).1[along];
        self.split(sample, along, at, |partitioner, half, is_high| {
            partitioner.by_count(half, (parts + usize::from(is_high)) / 2, axis, finish);
        });
    }

    fn by_size(&mut self, sample: &mut [Position], capacity: usize, depth: usize) {
        const MAX_DEPTH: usize = 64;
        let axis = axes_by_width(sample)[0];
        let (min, max) = range(sample, axis);
        if sample.len() <= capacity || min >= max || depth == MAX_DEPTH {
            return self.close(sample);
        }
        self.split(sample, axis, min / 2.0 + max / 2.0, |partitioner, half, _| {
            partitioner.by_size(half, capacity, depth + 1)
        });
    }

    fn split(
        &mut self,
        sample: &mut [Position],
        axis: usize,
        at: f64,
        mut finish: impl FnMut(&mut Self, &mut [Position], bool),
    ) {
        sample.sort_by_key(|position| position[axis] >= at);
        let (low, high) =
            sample.split_at_mut(sample.partition_point(|position| position[axis] < at));
        let node = self.nodes.len();
        self.nodes.push(Node::Cell(0));
        finish(self, low, false);
        self.nodes[node] = Node::Split { axis, at, high: self.nodes.len() };
        finish(self, high, true);
    }
}

fn range(sample: &[Position], axis: usize) -> (f64, f64) {
    sample.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), at| {
        (min.min(at[axis]), max.max(at[axis]))
    })
}

/// The axes, widest first.
fn axes_by_width(sample: &[Position]) -> [usize; 3] {
    let widths = [0, 1, 2].map(|axis| range(sample, axis)).map(|(min, max)| max - min);
    let mut axes = [0, 1, 2];
    axes.sort_by(|a, b| widths[*b].total_cmp(&widths[*a]));
    axes
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn cells_are_balanced_on_skewed_data() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut skewed = || [rng.random::<f64>().powi(8), 1.0 / rng.random::<f64>(), 0.0];
        let all: Vec<Position> = (0..40_000).map(|_| skewed()).collect();
        for scheme in [PartitionScheme::Kdb, PartitionScheme::QuadTree, PartitionScheme::Str] {
            let partitioner = Partitioner::new(scheme, &mut all[..4000].to_vec(), 20);
            let mut counts = vec![0; partitioner.cell_count()];
            all.iter().for_each(|position| counts[partitioner.cell_of(*position)] += 1);
            assert!(
                counts.len() < 80 && counts.iter().all(|count| *count < 2 * all.len() / 20),
                "{scheme:?}: {counts:?}"
            );
        }
    }
}
