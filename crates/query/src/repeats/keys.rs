//! A grouping key whose large values are tokens.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};

use super::stash::{Stash, Use};

/// It is an expression, and not a step beneath the aggregate, since the aggregate's arguments may
/// read the same column.
#[derive(Debug)]
pub(super) struct StashedKey {
    pub value: PhysicalExprRef,
    pub stash: Arc<Stash>,
    /// Shorter values stay as they are.
    pub least_bytes: usize,
}

impl PhysicalExpr for StashedKey {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.value.return_field(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.value.evaluate(batch)?.into_array(batch.num_rows())?;
        self.stash.tokens_from(&values, Use::Equates, self.least_bytes).map(ColumnarValue::Array)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.value]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self {
            value: children.swap_remove(0),
            stash: Arc::clone(&self.stash),
            ..*self
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt_sql(f)
    }
}

impl PartialEq for StashedKey {
    fn eq(&self, other: &Self) -> bool {
        self.value.eq(&other.value)
    }
}

impl Eq for StashedKey {}

impl Hash for StashedKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl fmt::Display for StashedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
