//! Applying a scan's filters before geometries are built.
//!
//! The filters run again above the scan. So one that fails here is ignored: it fails there too, if a
//! row that the other filters let through makes it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::prep_null_mask_filter;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::LambdaVariable;
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_physical_expr};

use super::block::Kind;
use super::columns::{Column, kind_names};

/// The rows of `batch` that may pass `filters`. Filters on columns that it lacks are ignored.
pub(super) fn may_pass(filters: &[PhysicalExprRef], batch: &RecordBatch) -> BooleanArray {
    let rows = batch.num_rows();
    let evaluate = |filter: &PhysicalExprRef| {
        let filter = snapshot_physical_expr(Arc::clone(filter)).ok()?;
        // A lambda's variables are numbered after the columns that it was planned for.
        let has_lambda = filter.exists(|part| Ok(part.is::<LambdaVariable>())).ok()?;
        if has_lambda || is_volatile(&filter) {
            return None;
        }
        let filter = reassign_expr_columns(filter, batch.schema_ref()).ok()?;
        let answers = filter.evaluate(batch).ok()?.into_array(rows).ok()?;
        let answers = answers.as_boolean_opt()?;
        let answers =
            if answers.null_count() > 0 { prep_null_mask_filter(answers) } else { answers.clone() };
        Some(answers.into_parts().0)
    };
    let passing = filters.iter().filter_map(evaluate);
    passing.fold(BooleanBuffer::new_set(rows), |all, passing| &all & &passing).into()
}

/// The kinds of object that may pass `filters`.
pub(super) fn passing_kinds(filters: &[PhysicalExprRef]) -> Vec<Kind> {
    let schema: SchemaRef = Arc::new(Schema::new(vec![Column::Type.declaration().field]));
    let Ok(batch) = RecordBatch::try_new(schema, vec![kind_names(Kind::ALL.into_iter())]) else {
        return Kind::ALL.to_vec();
    };
    let passing = may_pass(filters, &batch);
    Kind::ALL.into_iter().filter(|kind| passing.value(*kind as usize)).collect()
}
