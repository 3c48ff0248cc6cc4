//! Keeping a condition that reads no column above the operator that it follows.
//!
//! DataFusion moves a condition beneath an operator when none of its columns is computed there, which
//! is true of any that has none. But an aggregate makes a row of no rows, so `HAVING (SELECT false)`
//! must not become a `WHERE`. And `random() < 0.5` must draw once for each row that it was written for.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{HashMap, Result, plan_err};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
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
        if let LogicalPlan::Projection(projection) = input {
            check_growth(&conditions, projection)?;
        }
        put_columns_first(plan)?.transform_data(|plan| self.0.rewrite(plan, config))
    }
}

/// Beneath a projection, each column in a condition becomes the expression that computes it. So the
/// condition doubles with each projection that uses its input's column twice, until memory runs out.
fn check_growth(conditions: &[&Expr], projection: &Projection) -> Result<()> {
    const MAX_ADDED_TERMS: usize = 300_000;
    let mut uses = HashMap::new();
    conditions.iter().for_each(|condition| condition.add_column_ref_counts(&mut uses));
    let mut added = 0;
    for (column, count) in uses {
        let Some(index) = projection.schema.maybe_index_of_column(column) else { continue };
        projection.expr[index].apply(|part| {
            added += if matches!(part, Expr::Alias(_)) { 0 } else { count };
            Ok(TreeNodeRecursion::Continue)
        })?;
        added -= count;
    }
    if added > MAX_ADDED_TERMS {
        return plan_err!(
            "a condition has over {MAX_ADDED_TERMS} terms once the columns that it reads are written out\n\
             help: store those columns first, with CREATE TABLE name AS ..."
        );
    }
    Ok(())
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_moves_having_beneath_its_aggregate() {
    let count = "SELECT count(*) FROM range(3) HAVING (SELECT max(value) > 5 FROM range(3))";
    let answer = super::simplifier::plain_answer(&format!("({count})")).await;
    assert_eq!(answer.unwrap(), 0i64.into());
}
