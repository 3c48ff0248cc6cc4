//! Sampling the inputs of partitioned spatial joins, just before their query runs.

use std::sync::Arc;

use craton_query::partitioned::{PartitionMap, PartitionSample};
use craton_query::{ObservedExtents, SpatialJoinExec};
use craton_types::{QueryContext, Settings};
use datafusion::arrow::array::AsArray;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use futures::FutureExt;
use futures::future::BoxFuture;
use prost::Message;

use super::Cluster;
use crate::Plan;
use crate::route::{RouteExec, RouteMode};

impl Cluster {
    /// Gives each [`RouteExec`] in `plan` its partition map.
    pub(super) fn map_partitions<'a>(
        &'a self,
        plan: Plan,
        context: &'a Arc<TaskContext>,
        broadcast_bytes: usize,
    ) -> BoxFuture<'a, Result<Plan>> {
        async move {
            let mut children = Vec::new();
            for child in plan.children() {
                children
                    .push(self.map_partitions(Arc::clone(child), context, broadcast_bytes).await?);
            }
            let routes: Vec<&RouteExec> =
                children.iter().filter_map(|child| child.downcast_ref()).collect();
            if let [left, right] = routes[..] {
                let sample = async |route: &RouteExec| -> Result<Vec<PartitionSample>> {
                    let batches =
                        self.collect(&route.sample(), context, broadcast_bytes, true).await?;
                    let rows = batches
                        .iter()
                        .flat_map(|batch| batch.column(0).as_binary::<i32>().iter().flatten());
                    rows.map(|bytes| {
                        PartitionSample::decode(bytes)
                            .map_err(|cause| internal_datafusion_err!("{cause}"))
                    })
                    .collect()
                };
                // No partition sees the whole extent of either input, so only the samples can show
                // that they are disjoint.
                let is_observed = plan.downcast_ref().is_some_and(SpatialJoinExec::warns_if_apart);
                // The probe side has most of the rows, so it is always sampled for the balance.
                let (partitioned, replicated) = match left.mode {
                    RouteMode::Replicated if is_observed || left.reader.seeks_nearest() => {
                        (sample(right).await?, sample(left).await?)
                    }
                    RouteMode::Replicated => (sample(right).await?, Vec::new()),
                    _ => (sample(left).await?, sample(right).await?),
                };
                if is_observed {
                    let sides = if left.mode == RouteMode::Replicated {
                        [&replicated, &partitioned]
                    } else {
                        [&partitioned, &replicated]
                    };
                    let [left, right] = sides.map(|samples| PartitionSample::extent(samples));
                    let intersect = left.is_empty() || left.intersects(&right);
                    let warnings = QueryContext::of(context.session_config()).warnings();
                    ObservedExtents { left, right, intersect }.warn(&warnings);
                }
                let scheme = Settings::of(context.session_config().options()).partitioner;
                let partition_map = PartitionMap::new(
                    &left.reader,
                    [&partitioned, &replicated],
                    scheme,
                    left.partitions(),
                );
                children = [left, right]
                    .map(|route| {
                        route.with_partition_map(
                            Arc::clone(route.children()[0]),
                            Some(partition_map.clone()),
                        )
                    })
                    .into();
            }
            replace_children_if_necessary(plan, children)
        }
        .boxed()
    }
}
