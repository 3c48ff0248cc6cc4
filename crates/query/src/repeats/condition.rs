//! A join's condition that is evaluated on a few pairs at a time, where it makes large values of each.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};

use super::once::{Meter, metered_slices};
use crate::compaction::concat_compactly;
use crate::compat::guards;

/// A join makes its own batches of pairs, so no step beneath it can cut them.
#[derive(Debug)]
pub(super) struct SlicedCondition {
    pub inner: PhysicalExprRef,
    pub meters: Arc<[Arc<Meter>]>,
}

impl PhysicalExpr for SlicedCondition {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.inner.return_field(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let test = |slice: RecordBatch| {
            guards::evaluate(&self.inner, &slice, true)?.into_array(slice.num_rows())
        };
        let slices = metered_slices(batch.clone(), Arc::clone(&self.meters));
        let parts: Vec<ArrayRef> = slices.map(test).collect::<Result<_>>()?;
        concat_compactly(&parts).map(ColumnarValue::Array)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.inner]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self { inner: children.swap_remove(0), meters: Arc::clone(&self.meters) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_sql(f)
    }
}

impl PartialEq for SlicedCondition {
    fn eq(&self, other: &Self) -> bool {
        self.inner.eq(&other.inner)
    }
}

impl Eq for SlicedCondition {}

impl Hash for SlicedCondition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}

impl fmt::Display for SlicedCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
