//! Sorting all rows for an `ORDER BY ... LIMIT` whose key is an array or a struct.
//!
//! DataFusion skips the rows that compare as greater than the last one that it keeps. That comparison
//! puts a NULL member first, where the sort puts it last.

use std::sync::Arc;

use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Must come after the rule that pushes limits into sorts.
#[derive(Debug)]
pub(crate) struct SortNestedKeysWholly;

impl PhysicalOptimizerRule for SortNestedKeysWholly {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| {
            let Some((sort, Some(fetch))) =
                plan.downcast_ref::<SortExec>().map(|it| (it, it.fetch()))
            else {
                return Ok(Transformed::no(plan));
            };
            let has_members = |of: DataType| of.is_nested() && GeometryType::of(&of).is_none();
            if !sort
                .expr()
                .iter()
                .any(|key| key.expr.data_type(&sort.schema()).is_ok_and(has_members))
            {
                return Ok(Transformed::no(plan));
            }
            let whole = SortExec::new(sort.expr().clone(), Arc::clone(sort.input()))
                .with_preserve_partitioning(sort.preserve_partitioning());
            Ok(Transformed::yes(Arc::new(LocalLimitExec::new(Arc::new(whole), fetch)) as Plan))
        })
        .data()
    }

    fn name(&self) -> &str {
        "sort_nested_keys_wholly"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_compares_a_null_member_as_least() {
    let is_less = super::simplifier::plain_answer("[NULL::bigint] < [1]").await;
    assert_eq!(is_less.unwrap(), true.into());
}
