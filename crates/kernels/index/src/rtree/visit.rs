//! Depth-first range search for one box, which can stop early and can prune rows for good.

use craton_geometry::{Result, interrupt};

use super::node::{FAN_OUT, within};
use super::{PackedRTree, QueryBox};

/// What a search does after it has offered a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Continue,
    /// Continue, and never offer the row again.
    Prune,
    Stop,
}

/// For each node of one tree, a bit for each child that has only pruned rows beneath it.
#[derive(Default)]
pub(crate) struct Pruned(Vec<Vec<u8>>);

impl<const D: usize> PackedRTree<D> {
    /// Offers `visit` each row within the query's radius, and returns false if it was stopped.
    ///
    /// `enters` may rule out a child. It is given the level of the child's node, and the child's
    /// position among all the children at that level.
    pub(crate) fn visit(
        &self,
        query: &QueryBox<D>,
        pruned: &mut Pruned,
        enters: &impl Fn(usize, usize) -> bool,
        visit: &mut impl FnMut(u32) -> Result<Step>,
    ) -> Result<bool> {
        if self.rows.is_empty() {
            return Ok(true);
        }
        if pruned.0.is_empty() {
            pruned.0 = self.levels.iter().map(|nodes| vec![0; nodes.len()]).collect();
        }
        let root = (self.levels.len() - 1, 0);
        Ok(self.visit_node(root, query, pruned, enters, visit)? != Step::Stop)
    }

    fn visit_node(
        &self,
        (level, node): (usize, usize),
        query: &QueryBox<D>,
        pruned: &mut Pruned,
        enters: &impl Fn(usize, usize) -> bool,
        visit: &mut impl FnMut(u32) -> Result<Step>,
    ) -> Result<Step> {
        interrupt::check();
        let present: u32 = (1 << (self.width(level) - node * FAN_OUT).min(FAN_OUT)) - 1;
        let gaps =
            self.levels[level][node].squared_gaps(&query.envelope, self.has_points_at(level));
        let mut lanes =
            within(&gaps, query.squared_radius) & present & !u32::from(pruned.0[level][node]);
        while lanes != 0 {
            let lane = lanes.trailing_zeros();
            lanes &= lanes - 1;
            let child = node * FAN_OUT + lane as usize;
            let step = match level {
                _ if !enters(level, child) => Step::Continue,
                0 => visit(self.rows[child])?,
                _ => self.visit_node((level - 1, child), query, pruned, enters, visit)?,
            };
            match step {
                Step::Continue => {}
                Step::Prune => pruned.0[level][node] |= 1 << lane,
                Step::Stop => return Ok(Step::Stop),
            }
        }
        Ok(if u32::from(pruned.0[level][node]) == present { Step::Prune } else { Step::Continue })
    }
}
