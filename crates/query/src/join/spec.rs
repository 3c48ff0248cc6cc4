//! What a spatial join computes, apart from its inputs.

use std::sync::Arc;

use craton_geometry::Predicate;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

/// What one input brings to the join's condition.
#[derive(Debug, Clone)]
pub(crate) struct SideKeys {
    /// One geometry, or the x and y of a point.
    pub geometry: Vec<PhysicalExprRef>,
    /// Values that must equal the other side's. They only narrow the search: the filter tests them.
    pub equal: Vec<PhysicalExprRef>,
}

/// A join on `predicate(left, right) AND filter`.
#[derive(Debug, Clone)]
pub(crate) struct JoinSpec {
    pub predicate: Predicate,
    pub left: SideKeys,
    pub right: SideKeys,
    pub filter: Option<JoinFilter>,
    pub join_type: JoinType,
    /// Where each output column comes from. [`JoinSide::None`] is the mark of a mark join.
    pub output: Vec<ColumnIndex>,
    pub schema: SchemaRef,
}

impl JoinSpec {
    /// The same join with its inputs the other way round.
    pub fn swapped(self) -> Self {
        let flip =
            |column: &ColumnIndex| ColumnIndex { index: column.index, side: column.side.negate() };
        Self {
            predicate: self.predicate.converse(),
            left: self.right,
            right: self.left,
            filter: self.filter.as_ref().map(JoinFilter::swap),
            join_type: self.join_type.swap(),
            output: self.output.iter().map(flip).collect(),
            schema: self.schema,
        }
    }

    /// The same join with only the output columns at `places`.
    pub fn projected(mut self, places: &[usize]) -> datafusion::common::Result<Self> {
        self.schema = Arc::new(self.schema.project(places)?);
        self.output = places.iter().map(|place| self.output[*place].clone()).collect();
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

    /// Which of an input's rows are output on their own, once it is known whether they match.
    pub fn lone_rows(&self, side: JoinSide) -> Option<LoneRows> {
        let join_type = if side == JoinSide::Left { self.join_type } else { self.join_type.swap() };
        match join_type {
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => Some(LoneRows::Unmatched),
            JoinType::LeftSemi => Some(LoneRows::Matched),
            JoinType::LeftMark => Some(LoneRows::All),
            _ => None,
        }
    }
}

/// A choice among an input's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoneRows {
    Matched,
    Unmatched,
    All,
}
