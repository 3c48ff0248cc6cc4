//! Whether two geometries' edges meet and, if not, which lies inside which.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use super::{Node, Outlined, bounds_of, opens_first};
use crate::orientation::side;
use crate::{Location, Xy};

/// How two geometries lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contact {
    /// An edge or point of one shares a position with an edge or point of the other.
    EdgesMeet,
    /// Each point, line and ring is wholly inside or outside the other's polygons.
    Apart {
        /// How much of the first is inside the second.
        first: Share,
        /// How much of the second is inside the first.
        second: Share,
    },
}

/// How many of a geometry's points, lines and rings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Share {
    None,
    Some,
    All,
}

impl Contact {
    /// Whether the geometries share any position.
    pub fn intersects(self) -> bool {
        self != Self::Apart { first: Share::None, second: Share::None }
    }

    /// Whether the second lies in the interior of the first, with no hole of the first inside it.
    pub fn encloses_second(self) -> bool {
        self == Self::Apart { first: Share::None, second: Share::All }
    }

    /// The same with the geometries swapped.
    pub fn swapped(self) -> Self {
        match self {
            Self::EdgesMeet => self,
            Self::Apart { first, second } => Self::Apart { first: second, second: first },
        }
    }
}

impl Outlined<'_> {
    pub fn contact(self, other: Self) -> Contact {
        match self.edges_meet(self.root(), other, other.root()) {
            true => Contact::EdgesMeet,
            false => {
                Contact::Apart { first: self.share_inside(other), second: other.share_inside(self) }
            }
        }
    }

    fn edges_meet(self, node: Node, other: Self, other_node: Node) -> bool {
        let window = other.bounds(other_node);
        if !self.bounds(node).intersects(window) {
            false
        } else if node.level + other_node.level == 0 {
            let mut near =
                self.edges(node.place).filter(|edge| bounds_of(*edge).intersects(window));
            near.any(|edge| {
                other.edges(other_node.place).any(|other_edge| segments_meet(edge, other_edge))
            })
        } else if opens_first(node, other_node) {
            self.children(node).any(|child| self.edges_meet(child, other, other_node))
        } else {
            other.edges_meet(other_node, self, node)
        }
    }

    /// As no edges meet, one vertex of each sequence shows where all of it lies.
    fn share_inside(self, other: Self) -> Share {
        let mut inside = 0;
        let _ = self.visit_runs(self.root(), other.bounds(other.root()), &mut |run| {
            let starts = self.outline.runs[run].starts_sequence;
            inside +=
                usize::from(starts && other.locate(self.coords(run).xy(0)) == Location::Interior);
            ControlFlow::Continue(())
        });
        match inside {
            0 => Share::None,
            _ if inside == self.outline.sequences => Share::All,
            _ => Share::Some,
        }
    }
}

/// Whether two segments, either of which may be a point, share a position.
#[inline]
fn segments_meet(first: [Xy; 2], second: [Xy; 2]) -> bool {
    let straddles = |[a, b]: [Xy; 2], [c, d]: [Xy; 2]| {
        let sides = (side(a, b, c), side(a, b, d));
        sides.0 != sides.1 || sides.0 == Ordering::Equal
    };
    // Segments on one line meet just when their boxes do.
    bounds_of(first).intersects(&bounds_of(second))
        && straddles(first, second)
        && straddles(second, first)
}
