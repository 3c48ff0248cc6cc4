//! A spatial join cut into partitions, each of which can run on another machine.
//!
//! Each partition of each input is first summarized as a [`PartitionSample`]. The samples give a
//! [`PartitionMap`], which cuts space into cells and assigns the cells to partitions. A
//! [`PartitionRouter`] then sends each row to its partitions, by a variant of PBSM in which one
//! side is partitioned and the other is replicated.

mod partition_map;
mod sample;

use std::sync::Arc;

use craton_functions::condition::Relation;
use craton_index::rtree::Envelope;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::ExecutionPlan;
pub use partition_map::{PartitionMap, PartitionRouter};
pub use sample::{PartitionSample, PartitionSampler};

use super::routing::envelopes_of;
use super::{JoinSpec, SideKeys, SpatialJoinExec};

/// Computes the envelopes of the rows of one input of a join.
#[derive(Debug, Clone)]
pub struct EnvelopeReader {
    pub(crate) keys: SideKeys,
    pub(crate) relation: Relation,
}

impl EnvelopeReader {
    fn envelopes(&self, batch: &RecordBatch) -> Result<Vec<Envelope<3>>> {
        envelopes_of(&self.keys, &self.relation, batch)
    }

    /// Whether the join seeks nearest neighbours. Only a sample of them can bound its search
    /// radius.
    pub fn seeks_nearest(&self) -> bool {
        matches!(self.relation, Relation::Nearest(..))
    }
}

impl SpatialJoinExec {
    /// For each input, whether the join outputs its rows by whether they have any match, as an
    /// outer, semi or anti join does.
    pub fn preserves_rows(&self) -> [bool; 2] {
        [JoinSide::Left, JoinSide::Right].map(|side| self.spec().preserved_rows(side).is_some())
    }

    /// Whether the join seeks nearest neighbours, which no part of its left input can tell alone.
    pub fn seeks_nearest(&self) -> bool {
        matches!(self.spec().relation, Relation::Nearest(..))
    }

    /// The envelope readers of both inputs, or `None` if a row's matches could be anywhere, so that
    /// the join cannot be partitioned.
    pub fn envelope_readers(&self) -> Option<[EnvelopeReader; 2]> {
        let JoinSpec { relation, left, right, filter, .. } = self.spec();
        let envelope_readers = [left, right]
            .map(|keys| EnvelopeReader { keys: keys.clone(), relation: relation.clone() });
        let is_unbounded = self.seeks_nearest() && (filter.is_some() || self.preserves_rows()[0]);
        (!is_unbounded).then_some(envelope_readers)
    }

    /// The same join, in which each partition of `left` meets only the same partition of `right`.
    pub fn partitioned(&self, [left, right]: [Arc<dyn ExecutionPlan>; 2]) -> Self {
        Self::new(left, right, JoinSpec { is_partitioned: true, ..self.spec().clone() })
    }

    /// Whether [`Self::partitioned`] made it.
    pub fn is_partitioned(&self) -> bool {
        self.spec().is_partitioned
    }

    /// Splits a full join into two joins that together give its rows. Each preserves only one
    /// input.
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

fn to_numbers(envelopes: &[Envelope<3>]) -> Vec<f64> {
    envelopes.as_flattened().as_flattened().to_vec()
}

fn to_envelopes(numbers: &[f64]) -> &[Envelope<3>] {
    numbers.as_chunks().0.as_chunks().0
}
