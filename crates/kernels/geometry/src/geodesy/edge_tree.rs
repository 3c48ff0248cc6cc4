//! A bounding volume hierarchy in space over edges in their own order, and the branch-and-bound
//! search for the nearest pair of two sets.

use super::arc::{self, Box3, NO_BOX};
use crate::interrupt;

/// Edges of any kind under a binary tree of boxes.
#[derive(Debug)]
pub(super) struct EdgeTree<E> {
    edges: Vec<E>,
    /// Node 1 is the root, and the second half are the boxes of `edges`.
    boxes: Vec<Box3>,
}

impl<E> EdgeTree<E> {
    /// The tree of `edges`, unless there are none.
    pub fn new(edges: Vec<E>, bounds: impl Fn(&E) -> Box3) -> Option<Self> {
        let mut boxes = Vec::with_capacity(2 * edges.len());
        boxes.resize(edges.len(), NO_BOX);
        boxes.extend(edges.iter().map(bounds));
        for node in (1..edges.len()).rev() {
            boxes[node] = arc::union(&boxes[2 * node], &boxes[2 * node + 1]);
        }
        (!edges.is_empty()).then_some(Self { edges, boxes })
    }

    /// The box of all edges.
    pub fn bounds(&self) -> Box3 {
        self.boxes[1]
    }

    pub fn first(&self) -> &E {
        &self.edges[0]
    }

    /// Visits the pairs of edges whose boxes are less than `radius` apart, nearer boxes first.
    /// `visit` returns the radius from then on, and 0 to end the search.
    pub fn visit_near(&self, other: &Self, mut radius: f64, mut visit: impl FnMut(&E, &E) -> f64) {
        if arc::gap(&self.bounds(), &other.bounds()) < radius {
            self.descend(1, (other, 1), &mut radius, &mut visit);
        }
    }

    fn edge_at(&self, node: usize) -> Option<&E> {
        node.checked_sub(self.edges.len()).map(|leaf| &self.edges[leaf])
    }

    fn descend(
        &self,
        i: usize,
        (other, j): (&Self, usize),
        radius: &mut f64,
        visit: &mut impl FnMut(&E, &E) -> f64,
    ) {
        interrupt::check();
        let size = |[min, max]: Box3| arc::chord(min, max);
        let children = match (self.edge_at(i), other.edge_at(j)) {
            (Some(a), Some(b)) => {
                *radius = visit(a, b);
                return;
            }
            (None, leaf) if leaf.is_some() || size(self.boxes[i]) > size(other.boxes[j]) => {
                [(2 * i, j), (2 * i + 1, j)]
            }
            _ => [(i, 2 * j), (i, 2 * j + 1)],
        };
        let mut children = children.map(|(i, j)| (arc::gap(&self.boxes[i], &other.boxes[j]), i, j));
        children.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (gap, i, j) in children {
            if gap < *radius {
                self.descend(i, (other, j), radius, visit);
            }
        }
    }
}
