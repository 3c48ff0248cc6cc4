//! Tables over batches that are in memory already.

use std::sync::Arc;

pub(crate) use craton_query::contiguous_partitions as partitions;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::SessionContext;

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
