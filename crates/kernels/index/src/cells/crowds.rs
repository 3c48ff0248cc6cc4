//! Subdividing the crowded leaves of a cell index once, for all threads.
//!
//! The base grid is uniform, so a far outlier or a dense city puts many polygons in one leaf. A
//! thread may lack the memory to refine such a leaf for itself, and would then scan all of it for
//! each point.

use std::sync::Arc;

use super::base::Cells;
use super::piece::Piece;
use super::refine::{MIN_GRID_BITS, Tables, max_grid_bits};

/// A leaf with more pieces than this is crowded.
pub(super) const CROWDED_PIECES: usize = 64;
/// A crowded leaf is cut into about one cell for this many pieces.
const PIECES_PER_CELL: usize = 4;
/// The new grids may take this many times the memory of the base.
const MAX_GROWTH: usize = 12;

impl Cells {
    /// The same index with its crowded leaves subdivided. The first thread to ask makes it.
    pub(super) fn subdivided(self: &Arc<Self>) -> Arc<Self> {
        Arc::clone(self.subdivided.get_or_init(|| {
            let mut tables = Tables::new(Arc::clone(self), MAX_GROWTH * self.memory_size());
            subdivide_crowds(&mut tables);
            Arc::new(tables.into_base())
        }))
    }
}

fn subdivide_crowds(tables: &mut Tables) {
    let size = |tables: &Tables, leaf: usize| tables.leaves[leaf].piece_count as usize;
    // Leaves are taken a level at a time, so that no one crowd can use up the memory.
    let mut open: std::collections::VecDeque<_> = tables.leaves_of(tables.top, [0, 0]).collect();
    while let Some((index, corner)) = open.pop_front() {
        let leaf = tables.leaves[index];
        let pieces = tables.pieces_of(&leaf);
        let has_edges = |piece: &&Piece| piece.vertices > 0;
        let chains = pieces.iter().filter(has_edges).count();
        if chains <= CROWDED_PIECES {
            continue;
        }
        let wanted = ((chains / PIECES_PER_CELL).ilog2().div_ceil(2) as u8).max(MIN_GRID_BITS);
        // Long edges, and shapes that cover the leaf, take many marks and so get a coarser grid.
        let marks = 16 * pieces.len();
        let mut choices = (MIN_GRID_BITS..=wanted.min(max_grid_bits(&leaf))).rev();
        let Some(grid) = choices.find_map(|bits| tables.split(index, corner, bits, marks)) else {
            continue;
        };
        // Edges that coincide are copied to each new leaf, and no finer grid would part them.
        let before = size(tables, index);
        let after: usize = tables.leaves_of(grid, corner).map(|(leaf, _)| size(tables, leaf)).sum();
        let can_shrink =
            |(leaf, _): &(usize, _)| after <= 4 * before || 2 * size(tables, *leaf) <= before;
        open.extend(tables.leaves_of(grid, corner).filter(can_shrink));
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::BinaryViewArray;
    use craton_geometry::{Bounds, Predicate, construct};

    use super::*;
    use crate::ThreadPool;
    use crate::cells::{CHUNK, Locator};

    /// Unit squares on a lattice of 80 by 80, inside one vast square.
    fn crowd() -> Arc<Cells> {
        let extent = Bounds { min: [-1e6; 2], max: [1e6; 2] };
        let corners = (0..6400).map(|n| [f64::from(n % 80 * 2), f64::from(n / 80 * 2)]);
        let small = corners.map(|[x, y]| construct::rectangle([x, y], [x + 1.0, y + 1.0]).0);
        let all = small.chain([construct::rectangle(extent.min, extent.max).0]);
        let wkb = BinaryViewArray::from_iter_values(all);
        Arc::new(Cells::new(wkb, 0..6401, extent, ThreadPool::SERIAL))
    }

    #[test]
    fn a_subdivided_base_has_no_crowded_leaf() {
        let cells = crowd();
        assert!(cells.max_depth() > 6000);
        assert!(cells.subdivided().max_depth() <= CROWDED_PIECES + 1);
    }

    #[test]
    fn a_locator_without_memory_changes_to_the_subdivided_base() {
        let mut locator = Locator::new(crowd(), 0, 0);
        assert!(locator.prepare_chunk() < 100);
        for _ in 0..100 {
            let located = locator.locate(&[10.5], &[10.5], Predicate::Contains);
            let mut rows = Vec::new();
            located.append_to(&mut rows, &mut Vec::new(), 0);
            rows.sort_unstable();
            assert_eq!(rows, [405, 6400]);
            locator.prepare_chunk();
        }
        assert_eq!(locator.prepare_chunk(), CHUNK);
    }
}
