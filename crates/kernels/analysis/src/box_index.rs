//! A packed R-tree that is searched for one box at a time.

use std::cell::RefCell;

use craton_geometry::Bounds;
use craton_index::ThreadPool;
use craton_index::rtree::{PackedRTree, QueryBox, SearchBuffers};

pub(crate) struct BoxIndex {
    tree: PackedRTree<2>,
    search: RefCell<SearchBuffers>,
}

impl BoxIndex {
    pub fn new(boxes: &[Bounds]) -> Self {
        let envelopes: Vec<_> = boxes.iter().map(|bounds| [bounds.min, bounds.max]).collect();
        Self { tree: PackedRTree::new(&envelopes, ThreadPool::SERIAL), search: RefCell::default() }
    }

    /// Appends the indices of the boxes that meet `query`.
    pub fn search(&self, query: &Bounds, found: &mut Vec<u32>) {
        let mut search = self.search.borrow_mut();
        let query = QueryBox { envelope: [query.min, query.max], squared_radius: 0.0 };
        self.tree.search(&mut [query], usize::MAX, &mut search);
        found.extend(search.hits().iter().map(|found| found.row));
    }
}
