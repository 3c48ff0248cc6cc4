//! Deciding where in a plan values are stashed, restored and evaluated once.

use std::sync::Arc;

use craton_types::GeometryType;
use craton_types::views::{LARGE_BYTES, is_view};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{Partitioning, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode, PhysicalGroupBy,
};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, InputOrderMode, replace_children_if_necessary,
};

use super::allowance::Allowance;
use super::condition::SlicedCondition;
use super::exec::{RepeatsExec, Step, Uses};
use super::expressions::ExprRewriter;
use super::keys::StashedKey;
use super::once::Shared;
use super::stash::{Stash, Use};
use crate::compat::guards::with_join_condition;
use crate::windows::window_calls;
use crate::{LogicalWindowCalls, SpatialJoinExec};

type Plan = Arc<dyn ExecutionPlan>;

/// Where no join repeats them, grouping keys get tokens only from this size on. DataFusion can spill
/// smaller ones by itself, whereas the stash keeps an entry in memory for each.
const UNREPEATED_KEY_BYTES: usize = 16 << 10;

/// `plan`, rewritten to work once on each large value that it repeats. The result cannot be optimized
/// or serialized.
///
/// `windows` are as for [`with_spilling`](crate::with_spilling).
pub fn share_repeats(
    plan: Plan,
    pool: &Arc<dyn MemoryPool>,
    windows: Option<&LogicalWindowCalls>,
) -> Result<Plan> {
    let allowance = Allowance::new("the results for repeated values", pool);
    let shared = Shared { allocations: Arc::default(), allowance };
    let stash =
        Stash::new(Arc::clone(&shared.allocations), Allowance::new("repeated values", pool));
    let rewriter = Rewriter { shared, stash: Arc::new(stash), windows };
    let new = rewriter.rewrite(&plan, Place::default())?.plan;
    if Arc::ptr_eq(&new, &plan) {
        return Ok(plan);
    }
    Ok(RepeatsExec::plan(new, Step::Top(Arc::clone(&plan)), &plan))
}

/// Undoes [`share_repeats`] in the plan that a table has made for its scan, as a view does. Other
/// rules would move operators past its steps, and so give them tokens that they cannot use.
#[derive(Debug)]
pub(crate) struct UnshareRepeats;

impl PhysicalOptimizerRule for UnshareRepeats {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let undo = |node: Plan| {
            Ok(match node.downcast_ref() {
                Some(RepeatsExec { step: Step::Top(original), .. }) => {
                    Transformed::yes(Arc::clone(original))
                }
                _ => Transformed::no(node),
            })
        };
        plan.transform_down(undo).data()
    }

    fn name(&self) -> &str {
        "unshare_repeats"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct Rewriter<'a> {
    shared: Shared,
    stash: Arc<Stash>,
    windows: Option<&'a LogicalWindowCalls>,
}

/// What the operators above require of one.
#[derive(Clone, Copy, Default)]
struct Place {
    /// Its partitions are paired with another input's, so rows must be placed by their real values.
    is_copartitioned: bool,
    /// Its output is on the way from a partial aggregate to a final one that can restore the keys.
    may_stash_keys: bool,
}

struct Rewritten {
    plan: Plan,
    /// Whether it or an operator beneath it repeats rows.
    has_repeats: bool,
    /// The grouping keys that it gives as tokens.
    stashed_keys: Uses,
}

impl Rewriter<'_> {
    fn rewrite(&self, plan: &Plan, place: Place) -> Result<Rewritten> {
        let below = place_below(plan, place);
        let children = plan.children().into_iter().map(|child| self.rewrite(child, below));
        let mut children = children.collect::<Result<Vec<_>>>()?;
        let has_repeats = repeats_rows(plan) || children.iter().any(|child| child.has_repeats);
        let mut stashed_keys = children
            .first_mut()
            .map_or_else(Uses::new, |child| std::mem::take(&mut child.stashed_keys));
        let inputs = children.into_iter().map(|child| child.plan).collect();
        let mut node = replace_children_if_necessary(Arc::clone(plan), inputs)?;

        if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let is_last = aggregate.mode().output_mode() == AggregateOutputMode::Final;
            if aggregate.mode().input_mode() == AggregateInputMode::Raw {
                let may_stash =
                    if is_last { !place.is_copartitioned } else { place.may_stash_keys };
                if let Some((new, keys)) = self.aggregate(aggregate, has_repeats, may_stash)? {
                    node = RepeatsExec::plan(new, Step::Pass, plan);
                    stashed_keys = keys;
                }
            }
            if is_last {
                node = self.step(node, Step::Restore, std::mem::take(&mut stashed_keys));
            }
        } else if has_repeats && !place.may_stash_keys {
            node = match self.computing(&node)? {
                Some(new) => RepeatsExec::plan(new, Step::Pass, plan),
                None => self.holding(node, place)?,
            };
        }
        Ok(Rewritten { plan: node, has_repeats, stashed_keys })
    }

    fn step(&self, input: Plan, step: fn(Arc<Stash>, Uses) -> Step, uses: Uses) -> Plan {
        if uses.is_empty() {
            return input;
        }
        RepeatsExec::plan(Arc::clone(&input), step(Arc::clone(&self.stash), uses), &input)
    }

    /// A join with its condition rewritten, if that needs it.
    fn joining(&self, node: &Plan) -> Result<Option<Plan>> {
        let spatial = node.downcast_ref::<SpatialJoinExec>();
        let filter = (spatial.and_then(|join| join.spec().filter.as_ref()))
            .or_else(|| node.downcast_ref::<HashJoinExec>()?.filter())
            .or_else(|| node.downcast_ref::<NestedLoopJoinExec>()?.filter());
        let Some(filter) = filter else { return Ok(None) };
        let mut exprs = ExprRewriter::new(Arc::clone(filter.schema()), &self.shared);
        let mut condition = exprs.rewrite(filter.expression())?;
        if !exprs.has_changed {
            return Ok(None);
        }
        if !exprs.meters.is_empty() {
            condition = Arc::new(SlicedCondition { inner: condition, meters: exprs.meters.into() });
        }
        let Some(join) = spatial else {
            return with_join_condition(node, |_| Ok(Some(Arc::clone(&condition))));
        };
        let columns = filter.column_indices().to_vec();
        let filter = JoinFilter::new(condition, columns, Arc::clone(filter.schema()));
        Ok(Some(Arc::new(join.with_filter(filter))))
    }

    /// A projection, a filter or a join with its expressions rewritten, if any of them needs that.
    fn computing(&self, node: &Plan) -> Result<Option<Plan>> {
        let [input] = node.children()[..] else { return self.joining(node) };
        let mut exprs = ExprRewriter::new(input.schema(), &self.shared);
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let mut columns = projection.expr().to_vec();
            for column in &mut columns {
                column.expr = exprs.rewrite(&column.expr)?;
            }
            if exprs.has_changed {
                let input = cut(input, exprs);
                let new =
                    ProjectionExec::try_new_with_schema_metadata(columns, input, &node.schema())?;
                return Ok(Some(Arc::new(new)));
            }
        } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
            let predicate = exprs.rewrite(filter.predicate())?;
            if exprs.has_changed {
                let new = FilterExecBuilder::from(filter).with_predicate(predicate);
                return Ok(Some(Arc::new(new.with_input(cut(input, exprs)).build()?)));
            }
        }
        Ok(None)
    }

    /// An aggregate of raw rows with its arguments and keys rewritten, and the keys that are tokens.
    fn aggregate(
        &self,
        old: &AggregateExec,
        has_repeats: bool,
        may_stash_keys: bool,
    ) -> Result<Option<(Plan, Uses)>> {
        let schema = old.input().schema();
        let mut exprs = ExprRewriter::new(Arc::clone(&schema), &self.shared);
        let mut calls = old.aggr_expr().to_vec();
        // Rebuilding a call would lose whether its order has been reversed.
        let is_plain =
            |call: &AggregateFunctionExpr| call.order_bys().is_empty() && !call.is_reversed();
        for call in calls.iter_mut().filter(|call| has_repeats && is_plain(call)) {
            let arguments =
                call.expressions().iter().map(|it| exprs.rewrite(it)).collect::<Result<_>>()?;
            if let Some(new) = call.with_new_expressions(arguments, Vec::new()) {
                *call = Arc::new(new);
            }
        }

        let groups = old.group_expr();
        let mut keys = groups.expr().to_vec();
        let mut stashed = Uses::new();
        if may_stash_keys && is_hashed(old) {
            for (position, (key, _)) in keys.iter_mut().enumerate() {
                let data_type = key.data_type(&schema)?;
                if GeometryType::of(&data_type).is_some() || (has_repeats && is_view(&data_type)) {
                    let value = if has_repeats { exprs.rewrite(key)? } else { Arc::clone(key) };
                    let least_bytes = if has_repeats { LARGE_BYTES } else { UNREPEATED_KEY_BYTES };
                    *key =
                        Arc::new(StashedKey { value, stash: Arc::clone(&self.stash), least_bytes });
                    stashed.insert(position, Use::Equates);
                }
            }
        }
        if !exprs.has_changed && stashed.is_empty() {
            return Ok(None);
        }
        let input = cut(old.input(), exprs);
        if !stashed.is_empty() {
            let nulls = groups.null_expr().to_vec();
            let groups = PhysicalGroupBy::new(
                keys,
                nulls,
                groups.groups().to_vec(),
                groups.has_grouping_set(),
            );
            let filters = old.filter_expr().to_vec();
            let new = AggregateExec::try_new(
                *old.mode(),
                groups,
                calls,
                filters,
                input,
                old.input_schema(),
            )?;
            // Reversing an ordered call renames its columns, which the operators above still expect.
            let is_alike = new.schema() == old.schema();
            let new = new.with_limit_options(old.limit_options());
            return if is_alike {
                Ok(Some((Arc::new(new), stashed)))
            } else {
                self.aggregate(old, has_repeats, false)
            };
        }
        let new = Arc::new(old.with_new_aggr_exprs(calls));
        Ok(Some((replace_children_if_necessary(new, vec![input])?, stashed)))
    }

    /// `node` between a step that stashes and one that restores, if it holds or compares rows. Tokens
    /// that its input would have restored are passed straight in.
    fn holding(&self, node: Plan, place: Place) -> Result<Plan> {
        let [input] = node.children()[..] else { return Ok(node) };
        let (source, arriving) = match input.downcast_ref::<RepeatsExec>() {
            Some(RepeatsExec { input, step: Step::Restore(_, uses), .. }) => (input, uses.clone()),
            _ => (input, Uses::new()),
        };
        let only_passes = node.is::<CoalescePartitionsExec>()
            || node.is::<GlobalLimitExec>()
            || node.is::<LocalLimitExec>();
        let mut uses = if only_passes { arriving.clone() } else { self.uses(&node, place) };
        if uses.is_empty() {
            return Ok(node);
        }
        let (passed, restored): (Uses, Uses) = arriving
            .into_iter()
            .partition(|(index, served)| uses.get(index).is_some_and(|it| it <= served));
        let stashed =
            uses.clone().into_iter().filter(|(index, _)| !passed.contains_key(index)).collect();
        uses.extend(passed);
        let input =
            self.step(self.step(Arc::clone(source), Step::Restore, restored), Step::Stash, stashed);
        Ok(self.step(replace_children_if_necessary(node, vec![input])?, Step::Restore, uses))
    }

    /// The columns that `node` can take as tokens. Each has the same position in its output.
    fn uses(&self, node: &Plan, place: Place) -> Uses {
        let input = node.children()[0];
        let ordering = |keys: &[PhysicalSortExpr], usage| -> Vec<_> {
            keys.iter().map(|key| (Arc::clone(&key.expr), usage)).collect()
        };
        // Each expression that the node evaluates, and how it uses one that is a plain column.
        let mut reads: Vec<(PhysicalExprRef, Option<Use>)> = Vec::new();
        if let Some(sort) = node.downcast_ref::<SortExec>() {
            // A sort with a limit passes its last key down to the scans, which have real values.
            reads = ordering(sort.expr(), sort.fetch().is_none().then_some(Use::Orders));
        } else if let Some(merge) = node.downcast_ref::<SortPreservingMergeExec>() {
            reads = ordering(merge.expr(), Some(Use::Orders));
        } else if let Some(exchange) = node.downcast_ref::<RepartitionExec>() {
            if let Some(order) = input.output_ordering().filter(|_| exchange.preserve_order()) {
                reads = ordering(order, Some(Use::Orders));
            }
            match exchange.partitioning() {
                Partitioning::RoundRobinBatch(_) => {}
                Partitioning::Hash(keys, _) => {
                    let usage = (!place.is_copartitioned).then_some(Use::Equates);
                    reads.extend(keys.iter().map(|key| (Arc::clone(key), usage)));
                }
                _ => return Uses::new(),
            }
        } else if !window_calls(node).is_empty() {
            for call in window_calls(node) {
                // A physical window does not show the columns that its `FILTER` reads.
                if self.windows.is_some_and(|calls| calls.may_have_filter(call.as_ref())) {
                    return Uses::new();
                }
                reads.extend(call.expressions().into_iter().map(|argument| (argument, None)));
                reads.extend(
                    call.partition_by().iter().map(|key| (Arc::clone(key), Some(Use::Orders))),
                );
                reads.extend(ordering(call.order_by(), Some(Use::Orders)));
            }
        } else {
            return Uses::new();
        }

        let schema = input.schema();
        let views =
            (0..schema.fields().len()).filter(|index| is_view(schema.field(*index).data_type()));
        let mut uses: Uses = views.map(|index| (index, Use::Carries)).collect();
        for (expr, usage) in reads {
            match (expr.downcast_ref::<Column>(), usage) {
                (Some(column), Some(usage)) => {
                    uses.entry(column.index()).and_modify(|most| *most = usage.max(*most));
                }
                _ => collect_columns(&expr)
                    .iter()
                    .for_each(|column| _ = uses.remove(&column.index())),
            }
        }
        uses
    }
}

/// `input`, with its batches cut if the rewritten expressions may make large values of every row.
fn cut(input: &Plan, exprs: ExprRewriter<'_>) -> Plan {
    if exprs.meters.is_empty() {
        return Arc::clone(input);
    }
    RepeatsExec::plan(Arc::clone(input), Step::Cut(exprs.meters.into()), input)
}

fn repeats_rows(node: &Plan) -> bool {
    node.is::<SpatialJoinExec>()
        || node.is::<HashJoinExec>()
        || node.is::<NestedLoopJoinExec>()
        || node.is::<CrossJoinExec>()
        || node.is::<UnnestExec>()
}

/// Whether an aggregate only hashes its keys, and depends on no order among them.
fn is_hashed(aggregate: &AggregateExec) -> bool {
    *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate
            .limit_options()
            .is_none_or(|limit| limit.descending().is_none() && aggregate.aggr_expr().is_empty())
}

fn place_below(node: &Plan, place: Place) -> Place {
    let exchange = node.downcast_ref::<RepartitionExec>();
    let is_exchange = exchange.is_some() || node.is::<CoalescePartitionsExec>();
    let pairs_partitions = match node.downcast_ref::<HashJoinExec>() {
        Some(join) => *join.partition_mode() == PartitionMode::Partitioned,
        None => node.children().len() > 1 && !repeats_rows(node) && !node.is::<UnionExec>(),
    };
    let restores_keys = node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        let is_placed_freely = match aggregate.mode() {
            AggregateMode::Final => true,
            AggregateMode::FinalPartitioned => !place.is_copartitioned,
            _ => false,
        };
        is_placed_freely && is_hashed(aggregate)
    });
    let passes_keys = is_exchange && !exchange.is_some_and(RepartitionExec::preserve_order);
    Place {
        is_copartitioned: pairs_partitions || (place.is_copartitioned && !is_exchange),
        may_stash_keys: restores_keys || (place.may_stash_keys && passes_keys),
    }
}
