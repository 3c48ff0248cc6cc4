//! Tables over batches that are in memory already.

use std::sync::Arc;

use craton_io::plans::leaf_of_pipeline;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionContext;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

/// The batches by which a partition may run ahead of its reader.
const LEAD: usize = 1024;

/// A table of `batches`, whose GeoArrow columns become geometry.
///
/// Each partition has one stretch of the rows. There are as many as the planner wants, so that it
/// has no reason to deal the batches out anew.
pub(crate) fn table(
    context: &SessionContext,
    schema: SchemaRef,
    batches: &[RecordBatch],
) -> Result<LogicalPlan> {
    let import = |batch: &_| craton_io::with_distinct_names(&craton_io::import_geometry(batch)?);
    let config = context.copied_config();
    let (batch_rows, mut pieces) = (config.batch_size(), Vec::new());
    let empty = import(&RecordBatch::new_empty(schema))?;
    for batch in batches {
        let (batch, rows) = (import(batch)?, batch.num_rows());
        let piece = |start| batch.slice(start, batch_rows.min(rows - start));
        pieces.extend((0..rows).step_by(batch_rows).map(piece));
    }
    let count = if pieces.len() > 1 { config.target_partitions() } else { 1 };
    let start = |partition| pieces.len() * partition / count;
    let partitions = (0..count).map(|place| pieces[start(place)..start(place + 1)].to_vec());
    let table = Arc::new(MemTable::try_new(empty.schema(), partitions.collect())?);
    LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(table), None)?.build()
}

/// Whether `plan` only filters and computes columns of a table in memory, in several partitions.
pub(crate) fn is_pipeline(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let scan = leaf_of_pipeline(plan).and_then(|leaf| leaf.downcast_ref::<DataSourceExec>());
    scan.is_some_and(|scan| scan.data_source().is::<MemorySourceConfig>())
        && plan.output_partitioning().partition_count() > 1
}

/// Runs all partitions at once, and gives their rows one partition after another.
pub(crate) fn execute_in_order(
    plan: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let mut partitions = Vec::new();
    for partition in 0..plan.output_partitioning().partition_count() {
        let batches = plan.execute(partition, Arc::clone(context))?;
        partitions.push(craton_io::run_ahead(batches, LEAD));
    }
    Ok(stream::iter(partitions).flatten().boxed())
}
