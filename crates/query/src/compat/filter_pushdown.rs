//! Keeping a condition that reads no column above the operator that it follows.
//!
//! DataFusion moves a condition beneath an operator when none of its columns is computed there, which
//! is true of any that has none. But an aggregate makes a row of no rows, so `HAVING (SELECT false)`
//! must not become a `WHERE`. And `random() < 0.5` must draw once for each row that it was written for.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::leading_literals::put_columns_first;

/// Takes the place of [`PushDownFilter`], and has its name.
#[derive(Debug, Default)]
pub(crate) struct PushDownSafeFilters(PushDownFilter);

impl OptimizerRule for PushDownSafeFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut conditions: Vec<&Expr> = Vec::new();
        let mut input = &plan;
        while let LogicalPlan::Filter(filter) = input {
            conditions.extend(split_conjunction(&filter.predicate));
            input = &filter.input;
        }
        let must_stay = match input {
            LogicalPlan::Aggregate(aggregate)
                if matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]) =>
            {
                !conditions.is_empty()
            }
            LogicalPlan::Aggregate(_)
            | LogicalPlan::Distinct(_)
            | LogicalPlan::Extension(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Window(_) => conditions.iter().any(|condition| condition.is_volatile()),
            _ => false,
        };
        if must_stay {
            return Ok(Transformed::no(plan));
        }
        put_columns_first(plan)?.transform_data(|plan| self.0.rewrite(plan, config))
    }
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_moves_having_beneath_its_aggregate() {
    let count = "SELECT count(*) FROM range(3) HAVING (SELECT max(value) > 5 FROM range(3))";
    let answer = super::simplifier::plain_answer(&format!("({count})")).await;
    assert_eq!(answer.unwrap(), 0i64.into());
}
