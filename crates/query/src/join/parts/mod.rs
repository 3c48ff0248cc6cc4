//! A spatial join in parts, each of which can run on another machine.
//!
//! Each row of one input, the *home* side, goes to the one part that holds its centre. Each row of
//! the other, the *visiting* side, goes once to every part whose home rows it can reach. So a pair
//! meets in exactly one part, and that part alone can tell whether a home row has any match.

mod layout;
mod survey;

use std::sync::Arc;

use craton_functions::condition::Relation;
use craton_index::rtree::Envelope;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::ExecutionPlan;
pub use layout::{Layout, Routes};
pub use survey::{Survey, Surveyor};

use super::spill::boxes_of;
use super::{JoinSpec, SideKeys, SpatialJoinExec};

/// Finds where the rows of one input of a join lie.
#[derive(Debug, Clone)]
pub struct Locator {
    pub(crate) keys: SideKeys,
    pub(crate) relation: Relation,
}

impl Locator {
    fn boxes(&self, batch: &RecordBatch) -> Result<Vec<Envelope<3>>> {
        boxes_of(&self.keys, &self.relation, batch)
    }

    /// Whether the join seeks nearest neighbours, whose reach only a survey of them can bound.
    pub fn seeks_nearest(&self) -> bool {
        matches!(self.relation, Relation::Nearest(..))
    }
}

impl SpatialJoinExec {
    /// For each input, whether some of its rows are output by whether they have any match at all.
    pub fn keeps_lone_rows(&self) -> [bool; 2] {
        [JoinSide::Left, JoinSide::Right].map(|side| self.spec().lone_rows(side).is_some())
    }

    /// The locators of its inputs, unless a row's matches could be anywhere.
    pub fn locators(&self) -> Option<[Locator; 2]> {
        let JoinSpec { relation, left, right, filter, .. } = self.spec();
        let locators =
            [left, right].map(|keys| Locator { keys: keys.clone(), relation: relation.clone() });
        let is_unbounded =
            locators[0].seeks_nearest() && (filter.is_some() || self.keeps_lone_rows()[0]);
        (!is_unbounded).then_some(locators)
    }

    /// The join of each partition of `left` to the same partition of `right`.
    pub fn in_parts(&self, [left, right]: [Arc<dyn ExecutionPlan>; 2]) -> Self {
        Self::new(left, right, JoinSpec { is_in_parts: true, ..self.spec().clone() })
    }

    /// Whether [`Self::in_parts`] made it.
    pub fn is_in_parts(&self) -> bool {
        self.spec().is_in_parts
    }

    /// Two joins whose rows together are those of this full join, each keeping one input's lone rows.
    pub fn halves(&self) -> [Self; 2] {
        [JoinType::Left, JoinType::RightAnti].map(|join_type| {
            Self::new(
                Arc::clone(self.left()),
                Arc::clone(self.right()),
                JoinSpec { join_type, ..self.spec().clone() },
            )
        })
    }
}

fn to_numbers(boxes: &[Envelope<3>]) -> Vec<f64> {
    boxes.as_flattened().as_flattened().to_vec()
}

fn to_boxes(numbers: &[f64]) -> &[Envelope<3>] {
    numbers.as_chunks().0.as_chunks().0
}
