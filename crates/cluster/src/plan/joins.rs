//! Choosing how each join runs on a cluster.
//!
//! In one process, the partitions of a join share its left input and their record of which of its
//! rows have matched. Workers can each hold the input, but cannot share the record.

use std::sync::Arc;

use craton_query::SpatialJoinExec;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::{Partitioning, PhysicalExprRef};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::inputs::{
    bytes_of, is_repeatable, is_repeatable_scan, leaf_of_pipeline, probing_cost, ungathered,
};
use crate::Plan;
use crate::fragment::{FragmentExec, Fragments};
use crate::route::{RouteExec, RouteMode};

/// One task joins a probe side of less than this sooner than it could be sampled.
const SMALL_BYTES: usize = 64 << 20;
/// Sampling and shuffling both inputs costs about as much as indexing them this many times.
const SHUFFLE_COST: usize = 2;

/// What the planner needs to know of the cluster.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ClusterSize {
    pub workers: usize,
    /// Those of all workers together.
    pub threads: usize,
    pub partitions: usize,
    /// The largest build side that is broadcast, so that every worker holds all of it.
    pub broadcast_bytes: usize,
}

/// A plan with the same rows, in which no join's partitions need to run in one process.
pub(crate) fn distribute_joins(plan: Plan, size: ClusterSize) -> Result<Plan> {
    plan.transform_up(|node| {
        let distributed =
            if node.is::<SpatialJoinExec>() { spatial(&node, size)? } else { plain(&node, size)? };
        Ok(match distributed {
            Some(distributed) => Transformed::yes(partitioned_like(&node, distributed)?),
            None => Transformed::no(node),
        })
    })
    .data()
}

/// `new`, with the partitioning of `old`, on which the nodes above may rely.
fn partitioned_like(old: &Plan, new: Plan) -> Result<Plan> {
    Ok(match old.output_partitioning() {
        wanted if wanted.partition_count() == 1 => gathered(&new),
        wanted @ Partitioning::Hash(..) => Arc::new(RepartitionExec::try_new(new, wanted.clone())?),
        _ => new,
    })
}

fn gathered(plan: &Plan) -> Plan {
    match plan.output_partitioning().partition_count() {
        1 => Arc::clone(plan),
        _ => Arc::new(CoalescePartitionsExec::new(Arc::clone(plan))),
    }
}

fn in_one_task(join: &Plan) -> Result<Option<Plan>> {
    let inputs = join.children().into_iter().map(gathered).collect();
    replace_children_if_necessary(Arc::clone(join), inputs).map(Some)
}

fn plain(node: &Plan, size: ClusterSize) -> Result<Option<Plan>> {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    let keeps_left =
        |join_type: &JoinType| matches!(join_type, Left | Full | LeftSemi | LeftAnti | LeftMark);
    if node.output_partitioning().partition_count() == 1 {
        return Ok(None);
    }
    if node.downcast_ref::<NestedLoopJoinExec>().is_some_and(|join| keeps_left(join.join_type())) {
        return in_one_task(node);
    }
    match node.downcast_ref::<HashJoinExec>() {
        Some(join) if join.null_aware => in_one_task(node),
        Some(join)
            if *join.partition_mode() == PartitionMode::CollectLeft
                && keeps_left(join.join_type()) =>
        {
            let (left_keys, right_keys) = join.on().iter().cloned().unzip();
            let by_key = |input, keys: Vec<PhysicalExprRef>| -> Result<Plan> {
                Ok(Arc::new(RepartitionExec::try_new(
                    Arc::clone(ungathered(input)),
                    Partitioning::Hash(keys, size.partitions),
                )?))
            };
            let inputs = vec![by_key(join.left(), left_keys)?, by_key(join.right(), right_keys)?];
            join.builder()
                .with_partition_mode(PartitionMode::Partitioned)
                .with_new_children(inputs)?
                .build_exec()
                .map(Some)
        }
        _ => Ok(None),
    }
}

fn spatial(node: &Plan, size: ClusterSize) -> Result<Option<Plan>> {
    let (Some(join), [left, right]) =
        (node.downcast_ref::<SpatialJoinExec>(), &node.children()[..])
    else {
        return Ok(None);
    };
    let inputs = [ungathered(left), ungathered(right)];
    let [keeps_left, keeps_right] = join.preserves_rows();
    let [left_bytes, right_bytes] = inputs.map(bytes_of);
    let is_left_small = left_bytes.is_none_or(|left| {
        let shuffled =
            right_bytes.unwrap_or(usize::MAX).saturating_add(left).saturating_mul(SHUFFLE_COST);
        left <= size.broadcast_bytes
            && (left <= SMALL_BYTES || left.saturating_mul(size.workers) <= shuffled)
    });
    let is_right_small =
        right_bytes.is_some_and(|right| right <= size.broadcast_bytes.min(SMALL_BYTES));
    let needs_partitioning = !is_left_small || (keeps_left && !is_right_small);
    if !keeps_right && !join.seeks_nearest() && pays_to_fragment(inputs, needs_partitioning, size) {
        let fragmented = [(inputs[0], false), (inputs[1], true)].map(|(input, is_replicated)| {
            let fragments = Fragments { count: size.threads as u32, is_replicated };
            FragmentExec::plan(Arc::clone(input), fragments)
        });
        return Ok(Some(Arc::new(join.partitioned(fragmented))));
    }
    // A partitioned join may read each input twice: once for a sample, and once for the join.
    let envelope_readers = match join.envelope_readers() {
        Some(envelope_readers) if needs_partitioning && inputs.into_iter().all(is_repeatable) => {
            envelope_readers
        }
        _ if keeps_left => return in_one_task(node),
        _ => return Ok(None),
    };
    if keeps_left && keeps_right {
        let halves = join.halves().map(|half| Arc::new(half) as Plan);
        let distributed = halves.into_iter().map(|half| Ok(spatial(&half, size)?.unwrap_or(half)));
        return UnionExec::try_new(distributed.collect::<Result<_>>()?).map(Some);
    }
    let routed = [(0, keeps_left), (1, !keeps_left)].map(|(side, is_partitioned)| {
        let input = inputs[side];
        let reader = envelope_readers[side].clone();
        let mode = match (is_partitioned, leaf_of_pipeline(input)) {
            (true, Some(_)) => RouteMode::PartitionedInFixedOrder,
            (true, None) => RouteMode::Partitioned,
            (false, _) => RouteMode::Replicated,
        };
        Arc::new(RouteExec::new(Arc::clone(input), reader, mode, size.partitions)) as Plan
    });
    Ok(Some(Arc::new(join.partitioned(routed))))
}

/// Whether [fragments](crate::fragment) add less work to that of one process than the other way
/// would. That is a shuffle if the join `needs_partitioning`, and otherwise a broadcast.
fn pays_to_fragment(
    [left, right]: [&Plan; 2],
    needs_partitioning: bool,
    size: ClusterSize,
) -> bool {
    let (Some(left_bytes), Some(right_bytes), Some(probing)) =
        (bytes_of(left), bytes_of(right), probing_cost(right))
    else {
        return false;
    };
    let is_small = left_bytes <= SMALL_BYTES.min(size.broadcast_bytes);
    if is_small || left_bytes / size.workers > size.broadcast_bytes {
        return false;
    }
    // An input that tasks cannot read from its files is written once more, for them to fetch.
    let staging = |input: &Plan, cost: usize| if is_repeatable_scan(input) { 0 } else { cost };
    let fragmented = (probing.saturating_mul(size.threads - 1))
        .saturating_add(staging(left, left_bytes))
        .saturating_add(staging(right, probing));
    let otherwise = if needs_partitioning {
        left_bytes.saturating_add(right_bytes).saturating_mul(SHUFFLE_COST)
    } else {
        left_bytes.saturating_mul(size.workers - 1)
    };
    fragmented < otherwise
}
