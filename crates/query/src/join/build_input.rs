//! Reading the build side once for all partitions: into memory if it fits, and to disk if not.

use std::sync::Arc;

use craton_geometry::Bounds;
use craton_index::Metric;
use craton_types::Settings;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures::{StreamExt, TryStreamExt};

use super::build_side::{BuildSide, BuildSideBuilder, Matches};
use super::geometry_source::layout_of;
use super::spec::JoinSpec;
use super::spill::{Budget, FirstRows, SpilledBuildSide};
use crate::compaction::compact;

#[derive(Clone)]
pub(super) enum BuildInput {
    InMemory(Arc<BuildSide>),
    Spilled(Arc<SpilledBuildSide>),
}

impl BuildInput {
    /// The box of all rows in the plane, widened by any radii that they have.
    pub fn extent(&self) -> Bounds {
        match self {
            Self::InMemory(build_side) => build_side
                .index
                .extent()
                .widened(Metric::Planar.search_radius(build_side.max_radius.unwrap_or(0.0))),
            Self::Spilled(spilled) => spilled.extent,
        }
    }

    /// Reads all of `input`, or only its partition `only`, for a join of `partitions` partitions.
    pub async fn read(
        input: Arc<dyn ExecutionPlan>,
        only: Option<usize>,
        spec: Arc<JoinSpec>,
        partitions: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let settings = Settings::of(context.session_config().options());
        let max_bytes = settings.join_memory.unwrap_or(usize::MAX).min(free_memory(&context) / 2);
        let budget = Budget::new(max_bytes, partitions);
        let mut layout = if only.is_none() { layout_of(&spec.left, &input) } else { None };
        let is_too_large =
            layout.as_ref().is_some_and(|it| SpilledBuildSide::would_exceed(it, max_bytes));
        let mut in_place = || SpilledBuildSide::in_place(layout.take()?, &spec, budget);
        if is_too_large && let Some(cells) = in_place() {
            return Ok(Self::Spilled(Arc::new(cells)));
        }

        let mut batches = match only {
            Some(partition) => input.execute(partition, Arc::clone(&context))?,
            None => execute_stream(Arc::clone(&input), Arc::clone(&context))?,
        };
        let memory = MemoryConsumer::new("the indexed side of a spatial join")
            .register(context.memory_pool());
        let mut builder = BuildSideBuilder::new(Arc::clone(&spec), batches.schema());
        while let Some(batch) = batches.try_next().await? {
            builder.push(compact(&batch)?)?;
            if builder.bytes > max_bytes || memory.try_resize(builder.bytes).is_err() {
                if let Some(cells) = in_place() {
                    return Ok(Self::Spilled(Arc::new(cells)));
                }
                let statistics =
                    StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
                let shares = only.map_or(1, |_| input.output_partitioning().partition_count());
                let first = FirstRows {
                    batches: std::mem::take(&mut builder.batches),
                    bytes: builder.bytes,
                    expected_rows: statistics.num_rows.get_value().map(|rows| rows / shares),
                };
                drop((builder, memory));
                let cells =
                    SpilledBuildSide::write(first, batches.boxed(), &spec, budget, &context);
                return Ok(Self::Spilled(Arc::new(cells.await?)));
            }
        }
        Ok(Self::InMemory(Arc::new(builder.finish(
            (settings.index, settings.pool.only_if(partitions > 1)),
            Matches::new(partitions),
            memory,
        )?)))
    }
}

/// The part of the memory limit that nothing has reserved.
pub(super) fn free_memory(context: &TaskContext) -> usize {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => limit.saturating_sub(context.memory_pool().reserved()),
        _ => usize::MAX,
    }
}
