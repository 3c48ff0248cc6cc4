//! What the operators and planners of several crates need of any physical plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};

type Plan = Arc<dyn ExecutionPlan>;

/// The properties of a node about whose rows nothing is known.
pub fn plain_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// Registers, by `inventory::submit!`, a test for another operator that [`is_pipeline_step`].
pub struct PipelineStep(pub fn(&Plan) -> bool);

inventory::collect!(PipelineStep);

/// Whether `node` only filters or computes columns, and leaves each partition's rows in order.
pub fn is_pipeline_step(node: &Plan) -> bool {
    node.is::<ProjectionExec>()
        || node.is::<FilterExec>()
        || node.is::<CooperativeExec>()
        || inventory::iter::<PipelineStep>().any(|PipelineStep(is_step)| is_step(node))
}

/// The leaf of a plan that only filters it and computes columns.
pub fn leaf_of_pipeline(plan: &Plan) -> Option<&Plan> {
    match plan.children()[..] {
        [] => Some(plan),
        [input] if is_pipeline_step(plan) => leaf_of_pipeline(input),
        _ => None,
    }
}

/// Registers, by `inventory::submit!`, a test for another scan that [`is_contiguous_scan`].
pub struct ContiguousScan(pub fn(&Plan) -> bool);

inventory::collect!(ContiguousScan);

/// Whether `node` scans a table whose rows are those of its partitions, one after another.
pub fn is_contiguous_scan(node: &Plan) -> bool {
    let scan = node.downcast_ref::<DataSourceExec>();
    scan.is_some_and(|scan| scan.data_source().is::<MemorySourceConfig>())
        || inventory::iter::<ContiguousScan>().any(|ContiguousScan(is_scan)| is_scan(node))
}
