//! A tree of boxes, searched for one box at a time.

use std::cell::RefCell;

use craton_geometry::Bounds;
use craton_index::box_tree::{BoxTree, Search, Window};

pub(crate) struct BoxIndex {
    tree: BoxTree<2>,
    search: RefCell<Search>,
}

impl BoxIndex {
    pub fn new(boxes: &[Bounds]) -> Self {
        let corners: Vec<_> = boxes.iter().map(|bounds| [bounds.min, bounds.max]).collect();
        Self { tree: BoxTree::new(&corners, 1), search: RefCell::default() }
    }

    /// Appends the places of the boxes that meet `window`.
    pub fn search(&self, window: &Bounds, found: &mut Vec<u32>) {
        let mut search = self.search.borrow_mut();
        let window = Window { corners: [window.min, window.max], squared_reach: 0.0 };
        self.tree.search(&mut [window], usize::MAX, &mut search);
        found.extend(search.found().iter().map(|found| found.row));
    }
}
