//! Whether two geometries' edges meet and, if not, which lies inside which.

use std::ops::ControlFlow;

use super::IndexedEdges;
use crate::segment::{self, SegmentContact};
use crate::{Location, Xy};

/// Whether the edges of two geometries meet, and if not, how they nest.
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

/// How many of a geometry's points, lines and rings lie inside the other geometry.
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

impl IndexedEdges<'_> {
    pub fn contact(self, other: Self) -> Contact {
        let edges = self.visit_near_edges(other, |a, b| match segment::meeting(a.ends, b.ends) {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        });
        if edges.is_break() {
            Contact::EdgesMeet
        } else {
            Contact::Apart { first: self.share_inside(other), second: other.share_inside(self) }
        }
    }

    /// Of geometries whose edges meet, whether they only cross, with no vertex of either on the other.
    pub fn edges_only_cross(self, other: Self) -> bool {
        let edges = self.visit_near_edges(other, |a, b| match segment::meeting(a.ends, b.ends) {
            Some(SegmentContact::Touch(_)) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        edges.is_continue()
    }

    /// The DE-9IM matrix of two areas, if their edges settle it.
    pub fn matrix_of_areas(self, other: Self) -> Option<&'static str> {
        match self.contact(other) {
            Contact::EdgesMeet => self.edges_only_cross(other).then_some("212101212"),
            apart if !apart.intersects() => Some("FF2FF1212"),
            apart if apart.encloses_second() => Some("212FF1FF2"),
            apart => apart.swapped().encloses_second().then_some("2FF1FF212"),
        }
    }

    /// A position that both geometries hold. If one starts a point, a line or a polygon in the other's
    /// polygons, it is that vertex, and otherwise it is on the first edges that meet.
    pub fn shared_position(self, other: Self) -> Option<Xy> {
        let start_inside = |inner: Self, outer: Self| {
            let starts = inner.edge_index.runs.iter().enumerate();
            let starts = starts.filter(|(_, run)| run.starts_sequence && !run.is_of_hole);
            let mut starts = starts.map(|(run, _)| inner.coords(run).xy(0));
            starts.find(|start| outer.locate(*start) != Location::Exterior)
        };
        start_inside(self, other).or_else(|| start_inside(other, self)).or_else(|| {
            let mut first = None;
            let _ = self.visit_near_edges(other, |a, b| {
                let indices = [a.offset, b.offset];
                if first.is_none_or(|(earlier, _, _)| indices < earlier) {
                    let found = segment::meeting(a.ends, b.ends);
                    first = found.map(|meeting| (indices, meeting, [a.ends, b.ends])).or(first);
                }
                ControlFlow::Continue(())
            });
            first.map(|(_, meeting, [a, b])| match meeting {
                SegmentContact::Cross => segment::crossing(a, b).0,
                SegmentContact::Touch(end) => [a, b].as_flattened()[end],
            })
        })
    }

    /// As no edges meet, one vertex of each sequence shows where all of it lies.
    fn share_inside(self, other: Self) -> Share {
        let mut inside = 0;
        let _ = self.visit_runs(self.root(), other.bounds(other.root()), &mut |run| {
            let starts = self.edge_index.runs[run].starts_sequence;
            inside +=
                usize::from(starts && other.locate(self.coords(run).xy(0)) == Location::Interior);
            ControlFlow::Continue(())
        });
        match inside {
            0 => Share::None,
            _ if inside == self.edge_index.sequences => Share::All,
            _ => Share::Some,
        }
    }
}
