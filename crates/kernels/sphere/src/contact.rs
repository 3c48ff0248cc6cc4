//! Finding the edges that meet.

use std::ops::ControlFlow;

use craton_geometry::Bounds;
use smallvec::SmallVec;

use crate::arc::Meeting;
use crate::edge_tree::Run;
use crate::geography::{Contact, EDGES_PER_RUN, Edge, Geography};

impl Geography {
    /// Visits each of its edges with each edge of `other` that it meets.
    pub(crate) fn visit_contacts(
        &self,
        other: &Self,
        mut visit: impl FnMut(Contact) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.tree.visit_pairs(&other.tree, &mut |ours, theirs| {
            self.visit_near_edges(ours, (other, theirs), |edges| {
                match self.arc(edges[0].start).meeting(other.arc(edges[1].start)) {
                    Some(meeting) => visit(Contact { edges, meeting }),
                    None => ControlFlow::Continue(()),
                }
            })
        })
    }

    /// Each two of its own edges that meet, apart from successive ones that share only their vertex.
    pub(crate) fn own_contacts(&self) -> &[Contact] {
        self.own_contacts.get_or_init(|| {
            let mut contacts = Vec::new();
            self.tree.visit_own_pairs(&mut |first, second| {
                if self.is_monotone(first, second) {
                    return ControlFlow::Continue(());
                }
                let is_same_run = first.edges == second.edges;
                self.visit_near_edges(first, (self, second), |edges @ [a, b]| {
                    if !is_same_run || a < b {
                        let meeting = self.own_meeting(a.min(b), a.max(b));
                        contacts.extend(meeting.map(|meeting| Contact { edges, meeting }));
                    }
                    ControlFlow::Continue(())
                })
            });
            contacts
        })
    }

    fn own_meeting(&self, first: Edge, second: Edge) -> Option<Meeting> {
        let [a, b] = [first, second].map(|edge| self.arc(edge.start));
        let edges = &self.chains[first.chain as usize].edges;
        let folds_back = if first.start + 1 == second.start {
            a.reversed().sets_out_with(b)
        } else if *edges == (first.start..second.start + 1) && a.start == b.end {
            a.sets_out_with(b.reversed())
        } else {
            return a.meeting(b);
        };
        folds_back.then_some(Meeting::Overlap)
    }

    /// Whether the two are the same run or successive ones, and keep going east or keep going west.
    fn is_monotone(&self, first: &Run, second: &Run) -> bool {
        let Bounds { min, max } = first.bounds.union(&second.bounds);
        let are_joined = first.edges == second.edges || first.edges.end == second.edges.start;
        are_joined && max[0] - min[0] < 180.0 && {
            let vertices = &self.vertices[first.edges.start as usize..=second.edges.end as usize];
            vertices.is_sorted_by(|a, b| a[0] < b[0]) || vertices.is_sorted_by(|a, b| a[0] > b[0])
        }
    }

    /// Visits each edge of one run with each edge of the other whose box it meets.
    fn visit_near_edges(
        &self,
        ours: &Run,
        (other, theirs): (&Self, &Run),
        mut visit: impl FnMut([Edge; 2]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let our_edges: SmallVec<[_; EDGES_PER_RUN]> = self.edges_in(ours, &theirs.bounds).collect();
        if our_edges.is_empty() {
            return ControlFlow::Continue(());
        }
        for (their_edge, their_bounds) in other.edges_in(theirs, &ours.bounds) {
            for (our_edge, _) in our_edges.iter().filter(|(_, own)| own.intersects(&their_bounds)) {
                visit([*our_edge, their_edge])?;
            }
        }
        ControlFlow::Continue(())
    }

    /// The edges of a run whose boxes meet `window`, with those boxes.
    pub(crate) fn edges_in(
        &self,
        run: &Run,
        window: &Bounds,
    ) -> impl Iterator<Item = (Edge, Bounds)> {
        let with_bounds = |start| (Edge { start, chain: run.chain }, self.arc(start).bounds());
        run.edges.clone().map(with_bounds).filter(|(_, bounds)| bounds.intersects(window))
    }
}
