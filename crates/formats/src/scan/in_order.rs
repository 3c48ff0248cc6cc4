//! Running a plan in parallel, yet giving rows in the order of their files.

use std::sync::Arc;

use craton_types::plans::is_pipeline_step;
use datafusion::common::Result;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, future, stream};

use super::Batches;
use super::source::ScanSource;

/// How many batches a work item may produce before its consumer reaches it.
const LEAD: usize = 32;

/// Runs `plan`. If it only filters and computes columns of one scan, the rows keep the files'
/// order.
///
/// Each work item then runs as a plan of its own, a few ahead of the one whose rows are wanted.
pub fn execute_in_order(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let Some((steps, mut config, source)) = as_pipeline(&plan) else {
        return Ok(execute_stream(plan, context)?.boxed());
    };
    let items = std::mem::take(&mut config.file_groups).into_iter().flat_map(FileGroup::into_inner);
    let at_once = 2 * context.session_config().target_partitions();
    let start = move |item| {
        let mut config = config.clone();
        let mut source = source.clone();
        // Shared metrics would grow with every item.
        source.metrics = ExecutionPlanMetricsSet::new();
        config.file_groups = vec![FileGroup::new(vec![item])];
        config.file_source = Arc::new(source);
        let mut plan: Arc<dyn ExecutionPlan> = DataSourceExec::from_data_source(config);
        for step in steps.iter().rev() {
            plan = replace_children_if_necessary(Arc::clone(step), vec![plan])?;
        }
        Result::<_>::Ok(run_ahead(plan.execute(0, Arc::clone(&context))?, LEAD))
    };
    Ok(stream::iter(items)
        .map(move |item| future::ready(start(item)))
        .buffered(at_once)
        .try_flatten()
        .boxed())
}

/// Runs `batches` in a task of their own, which buffers up to `lead` of them ahead of the consumer.
pub fn run_ahead(mut batches: SendableRecordBatchStream, lead: usize) -> SendableRecordBatchStream {
    let mut task = RecordBatchReceiverStreamBuilder::new(batches.schema(), lead);
    let sender = task.tx();
    task.spawn(async move {
        while let Some(batch) = batches.next().await {
            let is_last = batch.is_err();
            if sender.send(batch).await.is_err() || is_last {
                break;
            }
        }
        Ok(())
    });
    task.build()
}

type Steps = Vec<Arc<dyn ExecutionPlan>>;

/// The plan's steps from the top down, and the scan beneath them.
fn as_pipeline(mut plan: &Arc<dyn ExecutionPlan>) -> Option<(Steps, FileScanConfig, ScanSource)> {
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
