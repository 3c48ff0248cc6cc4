//! Taking the dynamic filter from a join whose partitions may not all be read.
//!
//! A join that shares one hash table among its partitions publishes its filter only once each of them
//! has started, and they all wait for that. A partitioned join above it never starts a partition for
//! which its own table is empty, so the others would wait for ever.
//!
//! Upstream, the same deadlock was mended only where the lower join is partitioned:
//! <https://github.com/apache/datafusion/pull/21666>.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Must come after the rule that makes dynamic filters.
#[derive(Debug)]
pub(crate) struct AwaitNoUnreadPartition;

impl PhysicalOptimizerRule for AwaitNoUnreadPartition {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        release(plan, false).data()
    }

    fn name(&self) -> &str {
        "await_no_unread_partition"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// `may_be_skipped` says whether some partitions of `plan` may be read and others not.
fn release(plan: Plan, may_be_skipped: bool) -> Result<Transformed<Plan>> {
    let mode_of = |plan: &Plan| plan.downcast_ref::<HashJoinExec>().map(|it| *it.partition_mode());
    let reads_all = plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>();
    let skips = mode_of(&plan) == Some(PartitionMode::Partitioned);
    let plan =
        plan.map_children(|input| release(input, skips || (may_be_skipped && !reads_all)))?;
    if may_be_skipped && mode_of(&plan.data) == Some(PartitionMode::CollectLeft) {
        // The filter's readers keep it, and it then lets every row pass.
        return plan.data.reset_state().map(Transformed::yes);
    }
    Ok(plan)
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_waits_for_an_unread_partition() {
    use datafusion::prelude::{SessionConfig, SessionContext};
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(3));
    let sql = "SELECT count(d.list) FROM range(1) a(k) LEFT JOIN (
        SELECT c.* FROM (VALUES (0), (1)) b(k) JOIN (
            SELECT k, array_agg(v ORDER BY v % 5) AS list
            FROM (SELECT value % 50 AS k, value AS v FROM range(99)) GROUP BY k
        ) c ON b.k = c.k) d ON a.k = d.k";
    let rows = context.sql(sql).await.unwrap().collect();
    assert!(tokio::time::timeout(std::time::Duration::from_secs(2), rows).await.is_err());
}
