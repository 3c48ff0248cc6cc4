//! Running a plan in parallel, yet giving rows in the order of their table.

use std::sync::Arc;

use craton_types::plans::{is_contiguous_scan, is_pipeline_step, leaf_of_pipeline};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, execute_stream, replace_children_if_necessary,
};
use futures::{StreamExt, stream};

use super::Batches;
use super::read_ahead::ReadAhead;
use super::source::ScanSource;

/// How many batches a work item may produce before its consumer reaches it.
const LEAD: usize = 32;
/// The same for a partition of a table in memory, whose batches mostly share that table's buffers.
const LEAD_IN_MEMORY: usize = 1024;

/// Runs `plan`. If it only filters and computes columns of one scan, the rows keep the table's order.
///
/// The partitions of a table in memory are contiguous, so they are given one after another. Those of
/// files share one queue, so each work item runs as a plan of its own, a few ahead of the reader.
pub fn execute_in_order(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let ahead = ReadAhead::new(&context);
    if is_pipeline_over_contiguous_scan(&plan) {
        let partitions = 0..plan.output_partitioning().partition_count();
        let start =
            |index| Ok(ahead.run(plan.execute(index, Arc::clone(&context))?, LEAD_IN_MEMORY));
        return Ok(stream::iter(partitions.map(start).collect::<Result<Vec<_>>>()?)
            .flatten()
            .boxed());
    }
    let Some((steps, mut config, source)) = as_pipeline(&plan) else {
        return Ok(execute_stream(plan, context)?.boxed());
    };
    let items = std::mem::take(&mut config.file_groups).into_iter().flat_map(FileGroup::into_inner);
    let at_once = 2 * context.session_config().target_partitions();
    let start = move |item| {
        pipeline_over(&steps, &config, &source, vec![item])?.execute(0, Arc::clone(&context))
    };
    Ok(ahead.run_in_turn(items.map(start), at_once, LEAD))
}

/// Whether `plan` only filters and computes columns of a session's table, in several partitions.
fn is_pipeline_over_contiguous_scan(plan: &Arc<dyn ExecutionPlan>) -> bool {
    leaf_of_pipeline(plan).is_some_and(is_contiguous_scan)
        && plan.output_partitioning().partition_count() > 1
}

type Steps = Vec<Arc<dyn ExecutionPlan>>;

/// The plan's steps from the top down, and the scan beneath them.
pub(super) fn as_pipeline(
    mut plan: &Arc<dyn ExecutionPlan>,
) -> Option<(Steps, FileScanConfig, ScanSource)> {
    let mut steps = Vec::new();
    while plan.fetch().is_none() {
        if let Some(scan) = plan.downcast_ref::<DataSourceExec>() {
            let (config, source) = scan.downcast_to_file_source::<ScanSource>()?;
            return Some((steps, config.clone(), source.clone()));
        }
        if is_pipeline_step(plan) {
            steps.push(Arc::clone(plan));
        } else if !plan.is::<RepartitionExec>() {
            break;
        }
        plan = plan.children().pop()?;
    }
    None
}

/// A pipeline as a plan of one partition, which scans only `items`.
pub(super) fn pipeline_over(
    steps: &Steps,
    config: &FileScanConfig,
    source: &ScanSource,
    items: Vec<PartitionedFile>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut config = config.clone();
    let mut source = source.clone();
    // Shared metrics would grow with every item.
    source.metrics = ExecutionPlanMetricsSet::new();
    config.file_groups = vec![FileGroup::new(items)];
    config.file_source = Arc::new(source);
    let mut plan: Arc<dyn ExecutionPlan> = DataSourceExec::from_data_source(config);
    for step in steps.iter().rev() {
        plan = replace_children_if_necessary(Arc::clone(step), vec![plan])?;
    }
    Ok(plan)
}
