//! Tables over batches that are in memory already.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::{SessionConfig, SessionContext};

/// A table of `batches`, whose GeoArrow columns become geometry.
pub(crate) fn table(
    context: &SessionContext,
    schema: SchemaRef,
    batches: &[RecordBatch],
) -> Result<LogicalPlan> {
    let import =
        |batch: &_| craton_formats::with_distinct_names(&craton_formats::import_geometry(batch)?);
    let empty = import(&RecordBatch::new_empty(schema))?;
    let batches = batches.iter().map(import).collect::<Result<Vec<_>>>()?;
    let table = MemTable::try_new(empty.schema(), partitions(&batches, &context.copied_config()))?;
    LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(Arc::new(table)), None)?.build()
}

/// The rows cut into partitions, each a contiguous range of them. Unless one batch would hold them all,
/// there are as many partitions as the planner wants, so that it has no reason to repartition them.
pub(crate) fn partitions(batches: &[RecordBatch], config: &SessionConfig) -> Vec<Vec<RecordBatch>> {
    let batch_rows = config.batch_size();
    let mut pieces = Vec::new();
    for batch in batches {
        let rows = batch.num_rows();
        let piece = |start| batch.slice(start, batch_rows.min(rows - start));
        pieces.extend((0..rows).step_by(batch_rows).map(piece));
    }
    let rows: usize = pieces.iter().map(RecordBatch::num_rows).sum();
    let count = if rows > batch_rows { config.target_partitions() } else { 1 };
    let start = |partition| pieces.len() * partition / count;
    (0..count).map(|index| pieces[start(index)..start(index + 1)].to_vec()).collect()
}
