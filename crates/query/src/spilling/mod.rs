//! Sorts, joins, aggregates and windows that go on when their rows do not fit in memory.
//!
//! Each of DataFusion's operators that holds rows is wrapped in a node that takes in its input and
//! counts it against the limit. If the rows fit, the operator runs on them as it would have. If not, the
//! wrapper cuts the work into pieces that do fit, on disk, and runs the operator on each piece. So the
//! choice is made at run time, and the plan and its `EXPLAIN` stay the same.

mod aggregate;
mod boundaries;
mod buckets;
mod budget;
mod exec;
mod join;
mod sort;
mod task;
mod window;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use self::exec::SpillingExec;
use crate::compat::serialization::LogicalWindowCalls;

type Plan = Arc<dyn ExecutionPlan>;

/// Makes the operators of a finished plan spill. No rule may rewrite the result.
///
/// `windows` are the calls of the logical plan. A plan that has been serialized needs none, since it
/// has no window with a `FILTER`.
pub fn with_spilling(plan: Plan, windows: Option<LogicalWindowCalls>) -> Result<Plan> {
    let windows = windows.map(Arc::new);
    plan.transform_up(|node| {
        Ok(match SpillingExec::around(&node, windows.clone())? {
            Some(wrapped) => Transformed::yes(wrapped),
            None => Transformed::no(node),
        })
    })
    .data()
}

/// Takes the wrappers out of the plan that a table has made for its scan, as a view does. It must be
/// the first rule.
#[derive(Debug)]
pub(crate) struct RemoveSpilling;

impl PhysicalOptimizerRule for RemoveSpilling {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let unwrap = |node| {
            Ok(SpillingExec::operator_of(&node).map_or(Transformed::no(node), Transformed::yes))
        };
        plan.transform_down(unwrap).data()
    }

    fn name(&self) -> &str {
        "remove_spilling"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
