//! What a join computes, apart from the operator that was planned for it.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, SchemaBuilder, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use futures::StreamExt;

use crate::record_batches::with_columns;
use crate::spilling::Plan;
use crate::spilling::budget::Cost;
use crate::spilling::task::{Batches, Feed};

/// The build side's batches, their concatenation, and a hash table.
pub(super) const BUILD_COST: Cost = Cost { copies: 2, bytes_per_row: 32 };

#[derive(Clone)]
pub(super) struct JoinSpec {
    pub left: SchemaRef,
    pub right: SchemaRef,
    pub keys: Vec<(PhysicalExprRef, PhysicalExprRef)>,
    pub null_equality: NullEquality,
    pub filter: Option<JoinFilter>,
    pub kind: JoinType,
}

impl JoinSpec {
    pub fn cross(left: SchemaRef, right: SchemaRef) -> Self {
        let null_equality = NullEquality::NullEqualsNothing;
        Self { left, right, keys: Vec::new(), null_equality, filter: None, kind: JoinType::Inner }
    }

    pub fn left_keys(&self) -> Vec<PhysicalExprRef> {
        self.keys.iter().map(|(left, _)| Arc::clone(left)).collect()
    }

    pub fn right_keys(&self) -> Vec<PhysicalExprRef> {
        self.keys.iter().map(|(_, right)| Arc::clone(right)).collect()
    }

    /// The join's columns, and where each comes from.
    pub fn output(&self) -> (SchemaRef, Vec<ColumnIndex>) {
        let (schema, columns) = build_join_schema(&self.left, &self.right, &self.kind);
        (Arc::new(schema), columns)
    }

    /// Whether the result depends on which rows of `side` have any match at all.
    pub fn tracks_matches(&self, side: JoinSide) -> bool {
        let kind = if side == JoinSide::Left { self.kind } else { self.kind.swap() };
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(kind, Left | LeftSemi | LeftAnti | LeftMark | Full)
    }

    /// The same join, where the rows of `side` are [`numbered`].
    pub fn with_numbers(mut self, side: JoinSide) -> Self {
        let schema = if side == JoinSide::Left { &mut self.left } else { &mut self.right };
        let mut fields = SchemaBuilder::from(schema.fields());
        fields.push(Field::new("row number", DataType::UInt64, false));
        *schema = Arc::new(fields.finish());
        self
    }

    /// An operator that joins two feeds in memory. It can run only once.
    pub fn operator(&self) -> Result<Plan> {
        let left = Feed::plain(&self.left, 0);
        let right = Feed::plain(&self.right, 1);
        let filter = self.filter.clone();
        if self.keys.is_empty() {
            return Ok(Arc::new(NestedLoopJoinExec::try_new(
                left, right, filter, &self.kind, None,
            )?));
        }
        HashJoinExecBuilder::new(left, right, self.keys.clone(), self.kind)
            .with_filter(filter)
            .with_null_equality(self.null_equality)
            .with_partition_mode(PartitionMode::CollectLeft)
            .build_exec()
    }
}

/// `batches` with each row's position from 0 as the last column of `schema`.
pub(super) fn numbered(batches: Batches, schema: &SchemaRef) -> Batches {
    let schema = Arc::clone(schema);
    let mut next = 0;
    let number = move |batch: Result<RecordBatch>| {
        let (_, mut columns, rows) = batch?.into_parts();
        columns.push(Arc::new(UInt64Array::from_iter_values(next..next + rows as u64)));
        next += rows as u64;
        with_columns(Arc::clone(&schema), columns, rows)
    };
    batches.map(number).boxed()
}
