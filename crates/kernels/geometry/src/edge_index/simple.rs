//! Fast proofs that a geometry is simple, and that its rings nest as those of valid polygons do.
//!
//! A proof that fails shows nothing. It also gives up where the boxes prune badly, as they do for
//! many long edges side by side, so that it costs little beside the general test that follows it.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::near::{Edge, Walk};
use super::{IndexedEdges, Run, ray_from};
use crate::locate::Crossings;
use crate::segment::{clash, folds_back};

/// How many tests of a box a proof may make for each run.
const STEPS_PER_RUN: usize = 1024;

impl IndexedEdges<'_> {
    /// Whether no two edges meet, except each with the next in its line or ring, at the end they
    /// share.
    pub fn is_simple(self) -> bool {
        self.extra_joints() == Some(0)
    }

    /// How many pairs of edges share an end without being neighbours in a line or a ring. It is `None`
    /// if any meet in another way, or one has no length.
    pub fn extra_joints(self) -> Option<usize> {
        // The walk leaves out the neighbours within a run, so only the others count as expected.
        let mut expected = 0;
        for (index, run) in self.edge_index.runs.iter().enumerate() {
            expected += usize::from(!run.starts_sequence);
            let mut vertices = self.coords(index).positions();
            let mut before = vertices.next()?;
            let mut corner = vertices.next()?;
            if before == corner {
                return None;
            }
            for after in vertices {
                if after == corner || folds_back(before, corner, after) {
                    return None;
                }
                before = corner;
                corner = after;
            }
        }
        self.geometry.for_each_sequence(|path| {
            expected += usize::from(!path.is_empty() && path.is_closed())
        });
        let mut joints = 0_usize;
        let visit = |a: Edge, b: Edge| {
            joints += usize::from(a.ends.iter().fold(false, |any, end| any | b.ends.contains(end)));
            if clash(a.ends, b.ends) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let mut walk = Walk { steps_left: STEPS_PER_RUN * self.edge_index.runs.len(), visit };
        walk.within(self, self.root()).continue_value()?;
        joints.checked_sub(expected)
    }

    /// Of polygons whose rings do not meet, whether each hole is in its own shell and in none of that
    /// shell's other holes, and no shell is in another polygon.
    pub fn are_rings_well_nested(self) -> bool {
        let runs = &self.edge_index.runs;
        let mut steps_left = STEPS_PER_RUN * runs.len();
        let mut is_well_nested = |(index, own): (usize, &Run)| {
            let vertex = self.coords(index).xy(0);
            // The other rings that the ray from the vertex crosses an odd number of times.
            let mut around = SmallVec::<[Run; 4]>::new();
            let walk = self.visit_runs(self.root(), &ray_from(vertex), &mut |index| {
                let run = runs[index];
                let mut crossings = Crossings::default();
                crossings.add(self.coords(index), vertex);
                if crossings.is_odd && run.sequence != own.sequence {
                    if around.last().is_some_and(|last| last.sequence == run.sequence) {
                        _ = around.pop();
                    } else {
                        around.push(run)
                    }
                }
                steps_left = steps_left.saturating_sub(16);
                if steps_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            let mut is_in_own_shell = false;
            let is_allowed =
                around.chunk_by(|a, b| a.polygon == b.polygon).all(|rings| match rings {
                    [shell] if shell.polygon == own.polygon && !shell.is_of_hole => {
                        is_in_own_shell = true;
                        true
                    }
                    [shell, _hole] => shell.polygon != own.polygon && !shell.is_of_hole,
                    _ => false,
                });
            walk.is_continue() && is_allowed && is_in_own_shell == own.is_of_hole
        };
        self.edge_index.sequences == 1
            || runs
                .iter()
                .enumerate()
                .filter(|(_, run)| run.starts_sequence)
                .all(&mut is_well_nested)
    }
}
