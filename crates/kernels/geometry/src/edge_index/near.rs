//! Finding the pairs of edges that may meet, of two geometries or of one, by a simultaneous descent
//! of their trees.

use std::ops::ControlFlow;

use super::{EDGES_PER_RUN, IndexedEdges, Node, opens_first};
use crate::segment::Segment;
use crate::{Bounds, Coords, interrupt};

/// One edge of a geometry.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub ends: Segment,
    /// Where its first end is in the WKB.
    pub offset: usize,
}

/// The boxes of a run's edges, laid out to be tested all at once.
///
/// Rounding to single precision keeps the order of numbers, so boxes that meet still do.
struct EdgeBoxes {
    min: [[f32; EDGES_PER_RUN]; 2],
    max: [[f32; EDGES_PER_RUN]; 2],
    /// A bit for each edge that there is.
    present: u32,
}

impl EdgeBoxes {
    #[inline]
    fn new(vertices: Coords<'_>) -> Self {
        let mut axes = [[0.0; EDGES_PER_RUN + 1]; 2];
        for (index, [x, y]) in (0..=EDGES_PER_RUN).zip(vertices.positions()) {
            axes[0][index] = x as f32;
            axes[1][index] = y as f32;
        }
        if vertices.len() == 1 {
            axes.iter_mut().for_each(|axis| axis[1] = axis[0]);
        }
        let ends = |axis: usize, is_least: bool| {
            std::array::from_fn(|edge| {
                let from = axes[axis][edge];
                let to = axes[axis][edge + 1];
                if (from < to) == is_least { from } else { to }
            })
        };
        let present = (1 << (vertices.len().max(2) - 1)) - 1;
        Self { min: [ends(0, true), ends(1, true)], max: [ends(0, false), ends(1, false)], present }
    }

    /// A bit for each edge whose box meets the one between these corners.
    #[inline(always)]
    fn meeting(&self, min: [f32; 2], max: [f32; 2]) -> u32 {
        let mut bits = 0;
        for edge in 0..EDGES_PER_RUN {
            let meets = |axis: usize| {
                (self.min[axis][edge] <= max[axis]) & (min[axis] <= self.max[axis][edge])
            };
            bits |= u32::from(meets(0) & meets(1)) << edge;
        }
        bits & self.present
    }

    #[inline(always)]
    fn meeting_edge(&self, other: &Self, edge: usize) -> u32 {
        self.meeting(
            [other.min[0][edge], other.min[1][edge]],
            [other.max[0][edge], other.max[1][edge]],
        )
    }

    #[inline(always)]
    fn meeting_bounds(&self, Bounds { min, max }: &Bounds) -> u32 {
        self.meeting(min.map(|end| end as f32), max.map(|end| end as f32))
    }
}

/// The indices of the bits that are set.
#[inline(always)]
fn indices(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize % EDGES_PER_RUN);
        bits &= bits.wrapping_sub(1);
        index
    })
}

/// A walk over the pairs, which gives up after a number of steps.
pub(super) struct Walk<F> {
    pub steps_left: usize,
    pub visit: F,
}

impl<F: FnMut(Edge, Edge) -> ControlFlow<()>> Walk<F> {
    /// About how many tests of a box cost as much as a pair of runs.
    const STEPS_FOR_RUNS: usize = 32;

    fn spend(&mut self, steps: usize) -> ControlFlow<()> {
        interrupt::check();
        self.steps_left = self.steps_left.saturating_sub(steps);
        if self.steps_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Visits the pairs of an edge below `node` and one below `other_node`, whose boxes meet.
    fn between(
        &mut self,
        first: IndexedEdges<'_>,
        node: Node,
        second: IndexedEdges<'_>,
        other_node: Node,
    ) -> ControlFlow<()> {
        let window = first.bounds(node);
        let other_window = second.bounds(other_node);
        if node.level + other_node.level > 0 {
            let opens_first = opens_first(node, other_node);
            let (tree, parent, window) = if opens_first {
                (first, node, other_window)
            } else {
                (second, other_node, window)
            };
            self.spend(super::FAN_OUT)?;
            for child in
                tree.children(parent).filter(|child| tree.bounds(*child).intersects(window))
            {
                if opens_first {
                    self.between(first, child, second, other_node)?
                } else {
                    self.between(first, node, second, child)?
                }
            }
            return ControlFlow::Continue(());
        }
        self.spend(Self::STEPS_FOR_RUNS)?;
        let boxes = EdgeBoxes::new(first.coords(node.index));
        let near = boxes.meeting_bounds(other_window);
        if near != 0 {
            let other_boxes = EdgeBoxes::new(second.coords(other_node.index));
            for edge in indices(near) {
                for other_edge in indices(other_boxes.meeting_edge(&boxes, edge)) {
                    (self.visit)(
                        first.edge(node.index, edge),
                        second.edge(other_node.index, other_edge),
                    )?;
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Visits the pairs of edges below `node`, except each edge and the next in its run.
    pub fn within(&mut self, tree: IndexedEdges<'_>, node: Node) -> ControlFlow<()> {
        if node.level == 0 {
            let boxes = EdgeBoxes::new(tree.coords(node.index));
            for edge in 0..tree.edge_count(node.index).saturating_sub(2).min(EDGES_PER_RUN) {
                for later in indices(boxes.meeting_edge(&boxes, edge) & (u32::MAX << (edge + 2))) {
                    (self.visit)(tree.edge(node.index, edge), tree.edge(node.index, later))?;
                }
            }
            return ControlFlow::Continue(());
        }
        let mut children = tree.children(node);
        while let Some(child) = children.next() {
            self.within(tree, child)?;
            for later in
                children.clone().filter(|later| tree.bounds(*later).intersects(tree.bounds(child)))
            {
                self.between(tree, child, tree, later)?;
            }
        }
        ControlFlow::Continue(())
    }
}

impl IndexedEdges<'_> {
    /// Visits each pair of an edge of this geometry and one of `other` that meet, and some that do not.
    pub fn visit_near_edges(
        self,
        other: Self,
        visit: impl FnMut(Edge, Edge) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if self.bounds(self.root()).intersects(other.bounds(other.root())) {
            Walk { steps_left: usize::MAX, visit }.between(self, self.root(), other, other.root())
        } else {
            ControlFlow::Continue(())
        }
    }
}
