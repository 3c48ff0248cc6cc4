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

use super::inputs::{bytes_of, is_repeatable, leaf_of_pipeline, ungathered};
use super::{Role, RouteExec};
use crate::Plan;
use crate::client::Shape;

/// A streamed side of less than this is joined by one task sooner than it could be surveyed.
const SMALL_BYTES: usize = 64 << 20;
/// Surveying and shuffling both inputs costs about as much as indexing them this many times.
const SHUFFLE_COST: usize = 2;

/// A plan with the same rows, in which no join's partitions need to run in one process.
pub(crate) fn place_joins(plan: Plan, shape: Shape) -> Result<Plan> {
    plan.transform_up(|node| {
        let placed = if node.is::<SpatialJoinExec>() {
            spatial(&node, shape)?
        } else {
            plain(&node, shape)?
        };
        Ok(match placed {
            Some(placed) => Transformed::yes(partitioned_like(&node, placed)?),
            None => Transformed::no(node),
        })
    })
    .data()
}

/// `new`, with what the nodes above `old` may rely on.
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

fn plain(node: &Plan, shape: Shape) -> Result<Option<Plan>> {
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
                    Partitioning::Hash(keys, shape.partitions),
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

fn spatial(node: &Plan, shape: Shape) -> Result<Option<Plan>> {
    let (Some(join), [left, right]) =
        (node.downcast_ref::<SpatialJoinExec>(), &node.children()[..])
    else {
        return Ok(None);
    };
    let inputs = [ungathered(left), ungathered(right)];
    let [keeps_left, keeps_right] = join.keeps_lone_rows();
    let [left_bytes, right_bytes] = inputs.map(bytes_of);
    let is_left_small = left_bytes.is_none_or(|left| {
        let shuffled =
            right_bytes.unwrap_or(usize::MAX).saturating_add(left).saturating_mul(SHUFFLE_COST);
        left <= shape.broadcast_bytes
            && (left <= SMALL_BYTES || left.saturating_mul(shape.workers) <= shuffled)
    });
    let is_right_small =
        right_bytes.is_some_and(|right| right <= shape.broadcast_bytes.min(SMALL_BYTES));
    // Both sides may be read twice: once for a survey, and once for the join.
    let locators = join.locators().filter(|_| inputs.into_iter().all(is_repeatable));
    let Some(locators) = locators.filter(|_| !is_left_small || (keeps_left && !is_right_small))
    else {
        return if keeps_left { in_one_task(node) } else { Ok(None) };
    };
    if keeps_left && keeps_right {
        let halves = join.halves().map(|half| Arc::new(half) as Plan);
        let placed = halves.into_iter().map(|half| Ok(spatial(&half, shape)?.unwrap_or(half)));
        return UnionExec::try_new(placed.collect::<Result<_>>()?).map(Some);
    }
    let routed = [(0, keeps_left), (1, !keeps_left)].map(|(side, is_home)| {
        let input = inputs[side];
        let locator = locators[side].clone();
        let role = match (is_home, leaf_of_pipeline(input)) {
            (true, Some(_)) => Role::HomeInFixedOrder,
            (true, None) => Role::Home,
            (false, _) => Role::Visiting,
        };
        Arc::new(RouteExec::new(Arc::clone(input), locator, role, shape.partitions)) as Plan
    });
    Ok(Some(Arc::new(join.in_parts(routed))))
}
