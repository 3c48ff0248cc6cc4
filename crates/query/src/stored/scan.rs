//! Reading stored batches as a table.

use std::fmt;
use std::sync::Arc;

use craton_types::plans::{ContiguousScan, plain_properties};
use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::{TryStreamExt, stream};

use super::StoredBatch;
use crate::record_batches::{slices, with_columns};

type Plan = Arc<dyn ExecutionPlan>;

/// A scan of `batches`, which have the columns of `schema`. A plan that only filters it and computes
/// columns can give the rows in their order.
pub fn scan_stored(
    batches: &[StoredBatch],
    schema: SchemaRef,
    projection: Option<&Vec<usize>>,
    config: &SessionConfig,
) -> Result<Plan> {
    scan(batches, Layout { schema, is_numbered: false }, projection, config)
}

/// As [`scan_stored`], where `schema` has one more column: the row's position from 0, as a `UInt64`.
pub fn scan_stored_numbered(
    batches: &[StoredBatch],
    schema: SchemaRef,
    projection: Option<&Vec<usize>>,
    config: &SessionConfig,
) -> Result<Plan> {
    scan(batches, Layout { schema, is_numbered: true }, projection, config)
}

/// The rows cut into partitions, each a contiguous range of them. Unless one batch would hold them all,
/// there are as many partitions as the planner wants, so that it has no reason to repartition them.
pub fn contiguous_partitions(
    batches: &[RecordBatch],
    config: &SessionConfig,
) -> Vec<Vec<RecordBatch>> {
    let batch_rows = config.batch_size();
    let pieces: Vec<_> = batches.iter().flat_map(|batch| slices(batch, batch_rows)).collect();
    let rows: usize = pieces.iter().map(RecordBatch::num_rows).sum();
    divided(&pieces, if rows > batch_rows { config.target_partitions() } else { 1 })
}

fn divided<T: Clone>(items: &[T], count: usize) -> Vec<Vec<T>> {
    let start = |partition| items.len() * partition / count;
    (0..count).map(|index| items[start(index)..start(index + 1)].to_vec()).collect()
}

fn scan(
    batches: &[StoredBatch],
    layout: Layout,
    projection: Option<&Vec<usize>>,
    config: &SessionConfig,
) -> Result<Plan> {
    let mut rows = 0;
    let mut located = Vec::new();
    for batch in batches {
        located.push((rows, batch.clone()));
        rows += batch.num_rows() as u64;
    }
    let all_columns: Vec<usize> = (0..layout.schema.fields().len()).collect();
    if !batches.iter().any(StoredBatch::is_on_disk) {
        let load = |batch| layout.load(batch, &all_columns, &layout.schema);
        let loaded = located.iter().map(load).collect::<Result<Vec<_>>>()?;
        let partitions = contiguous_partitions(&loaded, config);
        let exec =
            MemorySourceConfig::try_new_exec(&partitions, layout.schema, projection.cloned());
        return Ok(exec?);
    }
    let partitions = divided(&located, config.target_partitions());
    let properties =
        plain_properties(project_schema(&layout.schema, projection)?, partitions.len());
    let projection = projection.cloned().unwrap_or(all_columns);
    Ok(Arc::new(StoredScanExec { partitions, layout, projection, properties }))
}

/// A batch, after the number of its first row.
type Located = (u64, StoredBatch);

#[derive(Debug, Clone)]
struct Layout {
    schema: SchemaRef,
    is_numbered: bool,
}

impl Layout {
    /// The columns at `positions`, which have the fields of `projected`.
    fn load(
        &self,
        (first, batch): &Located,
        positions: &[usize],
        projected: &SchemaRef,
    ) -> Result<RecordBatch> {
        let is_number =
            |position: usize| self.is_numbered && position + 1 == self.schema.fields().len();
        let stored: Vec<usize> = positions.iter().copied().filter(|it| !is_number(*it)).collect();
        let (_, mut columns, rows) = batch.load_columns(&stored)?.into_parts();
        for (index, _) in positions.iter().enumerate().filter(|(_, it)| is_number(**it)) {
            let numbers = UInt64Array::from_iter_values(*first..first + rows as u64);
            columns.insert(index, Arc::new(numbers));
        }
        with_columns(Arc::clone(projected), columns, rows)
    }
}

/// Scans batches of which some are on disk.
#[derive(Debug)]
struct StoredScanExec {
    partitions: Vec<Vec<Located>>,
    layout: Layout,
    projection: Vec<usize>,
    properties: Arc<PlanProperties>,
}

inventory::submit!(ContiguousScan(|plan| plan.is::<StoredScanExec>()));

impl DisplayAs for StoredScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let batches = self.partitions.iter().flatten().map(|(_, batch)| batch);
        let spilled: usize = batches.filter(|it| it.is_on_disk()).map(StoredBatch::num_rows).sum();
        write!(f, "{}: spilled_rows={spilled}", self.name())
    }
}

impl ExecutionPlan for StoredScanExec {
    fn name(&self) -> &str {
        "StoredScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let layout = self.layout.clone();
        let projection = self.projection.clone();
        let schema = self.schema();
        let batch_rows = context.session_config().batch_size();
        let read = move |located: Located| {
            let batch = layout.load(&located, &projection, &schema)?;
            Result::<_>::Ok(stream::iter(slices(&batch, batch_rows).map(Ok)))
        };
        let batches = stream::iter(self.partitions[partition].clone().into_iter().map(read));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let asked = args.partition().map_or(&self.partitions[..], |it| &self.partitions[it..=it]);
        let batches = || asked.iter().flatten().map(|(_, batch)| batch);
        let bytes: usize = batches().map(|batch| batch.bytes).sum();
        let all_columns = self.layout.schema.fields().len().max(1);
        Ok(Arc::new(Statistics {
            num_rows: Precision::Exact(batches().map(StoredBatch::num_rows).sum()),
            total_byte_size: Precision::Inexact(bytes / all_columns * self.schema().fields().len()),
            ..Statistics::new_unknown(&self.schema())
        }))
    }
}
