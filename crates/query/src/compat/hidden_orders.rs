//! Hiding the order of some rows from the rule that removes and moves sorts, where it would go wrong.
//!
//! - When the rows that leave a window are already in the order of an `ORDER BY ... LIMIT` above it,
//!   DataFusion drops the sort, and hands its limit to whatever merges the window's input.
//! - It moves a sort into the operands of a union. If a key is constant in one of them, it then rejects
//!   its own plan.
//! - It drops the sort beneath an `OFFSET` that has no `LIMIT`, if a projection between them drops a key.
//!   That projection is moved above the `OFFSET`.
//! - It runs a window backwards over rows that are in the opposite order, and `array_agg` and `string_agg`
//!   then list their values backwards too.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::utils::is_window;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;

use super::screens::Screen;
use crate::windows::{window_aggregate, window_calls};

type Plan = Arc<dyn ExecutionPlan>;

/// Takes the place of [`EnsureRequirements`], and has its name.
#[derive(Debug, Default)]
pub(crate) struct EnsureRequirementsWithHiddenOrders(EnsureRequirements);

impl PhysicalOptimizerRule for EnsureRequirementsWithHiddenOrders {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let hidden = plan.transform_up(|plan| match plan.downcast_ref::<SortExec>() {
            Some(sort)
                if sort.fetch().is_some() && plan.exists(|below| Ok(is_window(below)))? =>
            {
                let input = Screen::unordered(Arc::clone(sort.input()));
                let limited = SortExec::new(sort.expr().clone(), input).with_fetch(sort.fetch());
                Ok(Transformed::yes(Arc::new(limited) as Plan))
            }
            _ if plan.is::<UnionExec>() => Ok(Transformed::yes(Screen::unordered(plan))),
            _ if lists_in_order(&plan) => {
                plan.map_children(|rows| Ok(Transformed::yes(Screen::unordered(rows))))
            }
            _ => beneath_projections(plan),
        });
        Screen::remove_all(self.0.optimize(hidden.data()?, options)?)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether `plan` has a window with an order, and a call that lists its values in that order.
fn lists_in_order(plan: &Plan) -> bool {
    window_calls(plan).iter().filter(|call| !call.order_by().is_empty()).any(|call| {
        window_aggregate(call.as_ref())
            .is_some_and(|it| matches!(it.fun().name(), "array_agg" | "string_agg"))
    })
}

/// Moves `plan` beneath the projections that it reads, if it is an `OFFSET` without a `LIMIT`.
fn beneath_projections(plan: Plan) -> Result<Transformed<Plan>> {
    let Some(offset) = plan.downcast_ref::<GlobalLimitExec>().filter(|it| it.fetch().is_none())
    else {
        return Ok(Transformed::no(plan));
    };
    if !offset.input().is::<ProjectionExec>() {
        return Ok(Transformed::no(plan));
    }
    Arc::clone(offset.input()).map_children(|rows| {
        let lower = beneath_projections(Arc::new(GlobalLimitExec::new(rows, offset.skip(), None)));
        Ok(Transformed::yes(lower?.data))
    })
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_limits_the_rows_of_a_window() {
    use datafusion::prelude::{SessionConfig, SessionContext};
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(3));
    let sql = "SELECT sum((x + 1) * (x + 1)) OVER () FROM range(5) t(x) ORDER BY x LIMIT 1";
    let rows = context.sql(sql).await.unwrap().collect().await.unwrap();
    let sum = datafusion::common::ScalarValue::try_from_array(rows[0].column(0), 0).unwrap();
    assert_ne!(sum, 55i64.into());
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_rejects_a_sort_of_constants_in_a_union() {
    let sql = "SELECT value, 0 AS a, value AS b FROM range(3)
               UNION ALL SELECT value, 1, 5 FROM range(3) ORDER BY a, b";
    let rows = datafusion::prelude::SessionContext::new().sql(sql).await.unwrap();
    assert!(rows.collect().await.is_err());
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_drops_the_sort_of_an_offset() {
    let last = "SELECT a AS b FROM (VALUES (1, 2), (2, 1)) v(a, k) ORDER BY k OFFSET 1";
    let answer = super::simplifier::plain_answer(&format!("(SELECT max(b) FROM ({last}))")).await;
    assert_eq!(answer.unwrap(), 2i64.into());
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_lists_a_window_backwards() {
    let lists = "SELECT x, array_agg(x) OVER (ORDER BY x ROWS 1 PRECEDING) AS list
        FROM (SELECT * FROM range(3) t(x) ORDER BY x DESC LIMIT 2)";
    let first = format!("(SELECT max(list[1]) FROM ({lists}))");
    assert_eq!(super::simplifier::plain_answer(&first).await.unwrap(), 2i64.into());
}
