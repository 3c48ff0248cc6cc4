//! A binary tree of boxes over runs of successive edges.

use std::ops::{ControlFlow, Range};

use craton_geometry::{Bounds, interrupt};

/// Successive edges of one chain. An edge is known by the index of its first vertex.
#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub bounds: Bounds,
    pub edges: Range<u32>,
    pub chain: u32,
}

#[derive(Debug, Default)]
pub(crate) struct EdgeTree {
    runs: Vec<Run>,
    /// The boxes of the nodes that are not leaves. The one that splits its runs before run `n` is at `n - 1`.
    boxes: Vec<Bounds>,
}

/// A node, as the runs below it.
#[derive(Clone, Copy)]
struct Node {
    start: usize,
    end: usize,
}

impl Node {
    fn len(self) -> usize {
        self.end - self.start
    }

    fn middle(self) -> usize {
        self.start.midpoint(self.end)
    }

    fn children(self) -> [Self; 2] {
        [Self { end: self.middle(), ..self }, Self { start: self.middle(), ..self }]
    }
}

/// Puts the half of `items` whose boxes are further west, or further south, before the rest.
pub(crate) fn split_in_half<T>(items: &mut [T], bounds: impl Fn(&T) -> Bounds) {
    let corners = items.iter().map(|item| Bounds::of_point(bounds(item).min));
    let Bounds { min, max } = corners.fold(Bounds::EMPTY, |all, corner| all.union(&corner));
    let axis = usize::from(max[1] - min[1] > max[0] - min[0]);
    let by_corner = |a: &T, b: &T| bounds(a).min[axis].total_cmp(&bounds(b).min[axis]);
    items.select_nth_unstable_by(items.len() / 2, by_corner);
}

impl EdgeTree {
    /// The runs of a few chains already lie in a good order. Those of many are sorted.
    pub fn new(runs: Vec<Run>, has_many_chains: bool) -> Self {
        let mut tree = Self { boxes: vec![Bounds::EMPTY; runs.len().saturating_sub(1)], runs };
        if let Some(root) = tree.root() {
            tree.build(root, has_many_chains);
        }
        tree
    }

    fn build(&mut self, node: Node, sorts: bool) -> Bounds {
        if node.len() > 1 {
            if sorts {
                split_in_half(&mut self.runs[node.start..node.end], |run| run.bounds);
            }
            let [first, second] = node.children().map(|child| self.build(child, sorts));
            self.boxes[node.middle() - 1] = first.union(&second);
        }
        *self.bounds_of(node)
    }

    fn root(&self) -> Option<Node> {
        (!self.runs.is_empty()).then_some(Node { start: 0, end: self.runs.len() })
    }

    #[inline]
    fn bounds_of(&self, node: Node) -> &Bounds {
        if node.len() == 1 { &self.runs[node.start].bounds } else { &self.boxes[node.middle() - 1] }
    }

    /// The box of all edges.
    pub fn bounds(&self) -> Bounds {
        self.root().map_or(Bounds::EMPTY, |root| *self.bounds_of(root))
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.runs[..]) + size_of_val(&self.boxes[..])
    }

    /// Visits the runs whose boxes meet `window`.
    pub fn for_each_run(&self, window: &Bounds, visit: &mut impl FnMut(&Run)) {
        interrupt::check();
        if let Some(root) = self.root() {
            self.search(root, window, visit);
        }
    }

    fn search(&self, node: Node, window: &Bounds, visit: &mut impl FnMut(&Run)) {
        if !self.bounds_of(node).intersects(window) {
            return;
        }
        if node.len() == 1 {
            return visit(&self.runs[node.start]);
        }
        node.children().into_iter().for_each(|child| self.search(child, window, visit));
    }

    /// Visits each run of this tree with each of `other` whose box it meets.
    pub fn visit_pairs(
        &self,
        other: &Self,
        visit: &mut impl FnMut(&Run, &Run) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match self.root().zip(other.root()) {
            Some((ours, theirs)) => self.join(ours, (other, theirs), visit),
            None => ControlFlow::Continue(()),
        }
    }

    /// Visits once each two of its own runs whose boxes meet, and each run with itself.
    pub fn visit_own_pairs(&self, visit: &mut impl FnMut(&Run, &Run) -> ControlFlow<()>) {
        let mut pending = Vec::from_iter(self.root());
        while let Some(node) = pending.pop() {
            let _ = if node.len() == 1 {
                visit(&self.runs[node.start], &self.runs[node.start])
            } else {
                let [first, second] = node.children();
                pending.extend([second, first]);
                self.join(first, (self, second), visit)
            };
        }
    }

    fn join(
        &self,
        ours: Node,
        (other, theirs): (&Self, Node),
        visit: &mut impl FnMut(&Run, &Run) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        interrupt::check();
        if !self.bounds_of(ours).intersects(other.bounds_of(theirs)) {
            ControlFlow::Continue(())
        } else if ours.len() == 1 && theirs.len() == 1 {
            visit(&self.runs[ours.start], &other.runs[theirs.start])
        } else if ours.len() >= theirs.len() {
            ours.children().into_iter().try_for_each(|ours| self.join(ours, (other, theirs), visit))
        } else {
            theirs.children().into_iter().try_for_each(|to| self.join(ours, (other, to), visit))
        }
    }
}
