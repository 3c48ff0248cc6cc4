//! A tree of boxes, searched for one box at a time.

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
        let envelope: Vec<_> = boxes.iter().map(|bounds| [bounds.min, bounds.max]).collect();
        Self { tree: PackedRTree::new(&envelope, ThreadPool::SERIAL), search: RefCell::default() }
    }

    /// Appends the places of the boxes that meet `window`.
    pub fn search(&self, window: &Bounds, found: &mut Vec<u32>) {
        let mut search = self.search.borrow_mut();
        let window = QueryBox { envelope: [window.min, window.max], squared_radius: 0.0 };
        self.tree.search(&mut [window], usize::MAX, &mut search);
        found.extend(search.hits().iter().map(|found| found.row));
    }
}
