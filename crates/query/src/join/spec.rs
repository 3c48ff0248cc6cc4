//! What a spatial join computes, apart from its inputs.

use std::sync::Arc;

use craton_functions::condition::{Relation, distance_probes};
use craton_functions::read_probes;
use craton_index::{DistanceProbes, Metric, Probes};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_uint64_array;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use crate::hashing::hash_columns;

/// Output columns that hold a nearest neighbour's distance, and its rank among equally near ones.
pub(super) const DISTANCE: ColumnIndex = ColumnIndex { index: 1, side: JoinSide::None };
pub(super) const TIE_BREAK: ColumnIndex = ColumnIndex { index: 2, side: JoinSide::None };
/// The output column that numbers each row's nearest neighbours.
pub(super) const RANK: ColumnIndex = ColumnIndex { index: 3, side: JoinSide::None };

/// The expressions over one input that the join's condition uses.
#[derive(Debug, Clone)]
pub(crate) struct SideKeys {
    /// One geometry, or the x and y of a point.
    pub geometry: Vec<PhysicalExprRef>,
    /// Values that must equal the other side's. They only narrow the search: the filter tests them.
    pub equal: Vec<PhysicalExprRef>,
    /// The radius of a distance join, which is on one side only.
    pub radius: Option<PhysicalExprRef>,
    /// The number that ranks rows of equal geometry, on the side where nearest rows are sought.
    pub tie_break: Option<PhysicalExprRef>,
}

impl SideKeys {
    pub fn all(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        self.geometry.iter().chain(&self.equal).chain(&self.radius).chain(&self.tie_break)
    }

    pub fn geometries(&self, batch: &RecordBatch) -> Result<Probes> {
        let values = self.geometry.iter().map(|expr| expr.evaluate(batch));
        read_probes(&values.collect::<Result<Vec<_>>>()?, batch.num_rows())
    }

    /// Each row's radius, with NULL as a negative one. It is empty if this side has none.
    pub fn radii(&self, relation: &Relation, batch: &RecordBatch) -> Result<Vec<f64>> {
        let (Relation::Within(_, rule), Some(radius)) = (relation, &self.radius) else {
            return Ok(Vec::new());
        };
        let read = |radii| -> Result<Vec<f64>> {
            Ok(rule.read(&radii)?.iter().map(|it| it.unwrap_or(-1.0)).collect())
        };
        match radius.evaluate(batch)? {
            ColumnarValue::Array(radii) => read(radii),
            ColumnarValue::Scalar(radius) => Ok(read(radius.to_array()?)?.repeat(batch.num_rows())),
        }
    }

    /// The number that ranks each row among equally near ones. Its high bits are a hash of the
    /// geometry, so that a query which reads only the geometry needs no key. Its low bits come from
    /// the key.
    pub fn tie_breaks(&self, wkb: ArrayRef, batch: &RecordBatch) -> Result<Vec<u64>> {
        const KEY_BITS: u32 = 40;
        let mut ranks: Vec<_> = hash_columns(&[wkb])?.iter().map(|hash| hash << KEY_BITS).collect();
        if let Some(key) = &self.tie_break {
            let keys = key.evaluate(batch)?.into_array(batch.num_rows())?;
            for (rank, key) in ranks.iter_mut().zip(as_uint64_array(&keys)?.values()) {
                *rank |= key >> (u64::BITS - KEY_BITS);
            }
        }
        Ok(ranks)
    }

    pub fn key_hashes(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let evaluate = |key: &PhysicalExprRef| key.evaluate(batch)?.into_array(batch.num_rows());
        hash_columns(&self.equal.iter().map(evaluate).collect::<Result<Vec<_>>>()?)
    }
}

/// One input's geometries, prepared for the metric of `relation`.
pub(super) fn distance_probes_for(relation: &Relation, probes: Probes) -> Result<DistanceProbes> {
    distance_probes(probes, relation.metric().unwrap_or(&Metric::Planar))
}

/// A join on `relation(left, right) AND filter`. Nearest rows are chosen among those that pass.
#[derive(Debug, Clone)]
pub(crate) struct JoinSpec {
    pub relation: Relation,
    pub left: SideKeys,
    pub right: SideKeys,
    pub filter: Option<JoinFilter>,
    pub join_type: JoinType,
    /// Where each output column comes from. [`JoinSide::None`] is the mark of a mark join.
    pub output: Vec<ColumnIndex>,
    pub schema: SchemaRef,
    /// Whether each partition of the left input meets only the same partition of the right.
    pub is_partitioned: bool,
}

impl JoinSpec {
    /// The same join with its inputs the other way round. Nearest neighbours are always sought on
    /// the left, so for them it is another join.
    pub fn swapped(self) -> Self {
        let flip =
            |column: &ColumnIndex| ColumnIndex { index: column.index, side: column.side.negate() };
        Self {
            relation: self.relation.converse(),
            left: self.right,
            right: self.left,
            filter: self.filter.as_ref().map(JoinFilter::swap),
            join_type: self.join_type.swap(),
            output: self.output.iter().map(flip).collect(),
            ..self
        }
    }

    /// The same join with only the output columns at `columns`.
    pub fn projected(mut self, columns: &[usize]) -> Result<Self> {
        self.schema = Arc::new(self.schema.project(columns)?);
        self.output = columns.iter().map(|column| self.output[*column].clone()).collect();
        Ok(self)
    }

    /// Whether the output or the filter reads this column of an input.
    pub fn reads(&self, side: JoinSide, index: usize) -> bool {
        let filtered = self.filter.iter().flat_map(JoinFilter::column_indices);
        self.output
            .iter()
            .chain(filtered)
            .any(|column| (column.side, column.index) == (side, index))
    }

    /// Whether matching pairs are output as rows.
    pub fn emits_pairs(&self) -> bool {
        matches!(
            self.join_type,
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
        )
    }

    /// Which of an input's rows are output without a partner, once it is known whether they match.
    pub fn preserved_rows(&self, side: JoinSide) -> Option<PreservedRows> {
        let join_type = if side == JoinSide::Left { self.join_type } else { self.join_type.swap() };
        match join_type {
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => Some(PreservedRows::Unmatched),
            JoinType::LeftSemi => Some(PreservedRows::Matched),
            JoinType::LeftMark => Some(PreservedRows::All),
            _ => None,
        }
    }
}

/// The rows of one input that a join outputs without a partner: the matched ones of a semi join,
/// the unmatched ones of an outer or anti join, or all of them in a mark join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PreservedRows {
    Matched,
    Unmatched,
    All,
}
