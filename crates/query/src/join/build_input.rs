//! Reading the build side once for all partitions: into memory if it fits, and to disk if not.

use std::sync::Arc;

use craton_geometry::Bounds;
use craton_index::Metric;
use craton_types::Settings;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::{StreamExt, TryStreamExt, stream};

use super::build_side::{BuildSide, BuildSideBuilder, Matches};
use super::spec::JoinSpec;
use super::spill::SpilledBuildSide;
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

    pub async fn read(
        mut batches: SendableRecordBatchStream,
        spec: Arc<JoinSpec>,
        partitions: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let settings = Settings::of(context.session_config().options());
        let budget = settings.join_memory.unwrap_or(usize::MAX).min(free_memory(&context) / 2);
        let memory = MemoryConsumer::new("the indexed side of a spatial join")
            .register(context.memory_pool());
        let mut builder = BuildSideBuilder::new(Arc::clone(&spec), batches.schema());
        while let Some(batch) = batches.try_next().await? {
            builder.push(compact(&batch)?)?;
            if builder.bytes > budget || memory.try_resize(builder.bytes).is_err() {
                let held = std::mem::take(&mut builder.batches);
                drop((builder, memory));
                let all = stream::iter(held).map(Ok).chain(batches).boxed();
                return Ok(Self::Spilled(Arc::new(
                    SpilledBuildSide::write(all, &spec, budget, partitions, &context).await?,
                )));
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
