//! Keeping a dynamic filter from skipping rows that a `LIMIT` has yet to count.
//!
//! DataFusion 55 pushes the filters of joins, top-k sorts and `min` and `max` down last, when each
//! limit has become the `fetch` of a scan, a filter or a merge. Those pass filters on whatever their
//! `fetch`, so other rows take the place of the skipped ones. A limit operator passes none, and so
//! one is put back above each. No upstream issue is known.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Must come just before the rule of DataFusion's that pushes dynamic filters down.
#[derive(Debug)]
pub(crate) struct StopFiltersAtLimits {
    /// Recognizes those of Craton's own operators that make a dynamic filter.
    pub makes_own_filter: fn(&Plan) -> bool,
}

impl PhysicalOptimizerRule for StopFiltersAtLimits {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(guard(plan, false, self.makes_own_filter)?.data)
    }

    fn name(&self) -> &str {
        "stop_filters_at_limits"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// `is_filtered` says whether a filter may come down to `plan` from above.
fn guard(
    plan: Plan,
    is_filtered: bool,
    makes_own_filter: fn(&Plan) -> bool,
) -> Result<Transformed<Plan>> {
    let fetch = plan.fetch();
    let stops_filters = plan.is::<SortExec>()
        || plan.is::<SortPreservingMergeExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>();
    let makes_filter = makes_own_filter(&plan)
        || plan.is::<HashJoinExec>()
        || plan.is::<AggregateExec>()
        || plan.is::<SortExec>();
    let filters_inputs = makes_filter || (is_filtered && fetch.is_none());
    let plan = plan.map_children(|input| guard(input, filters_inputs, makes_own_filter))?;
    Ok(match fetch {
        Some(fetch) if is_filtered && !stops_filters => {
            Transformed::yes(Arc::new(LocalLimitExec::new(plan.data, fetch)) as Plan)
        }
        _ => plan,
    })
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::Schema;
    use datafusion::physical_expr::expressions::lit;

    use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
    use datafusion::physical_plan::empty::EmptyExec;
    use datafusion::physical_plan::filter_pushdown::{FilterPushdownPhase, PushedDown};

    use super::*;

    /// Once this fails, and scans and filters heed their `fetch` too, the rule can go.
    #[test]
    fn datafusion_still_passes_filters_beneath_a_fetch() {
        let input = Arc::new(EmptyExec::new(Arc::new(Schema::empty())));
        let limited = CoalescePartitionsExec::new(input).with_fetch(Some(1));
        let phase = FilterPushdownPhase::Post;
        let options = ConfigOptions::new();
        let passed = limited.gather_filters_for_pushdown(phase, vec![lit(true)], &options).unwrap();
        assert!(matches!(passed.parent_filters()[0][0].discriminant, PushedDown::Yes));
    }
}
