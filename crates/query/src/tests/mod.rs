//! Tests of the planner's rules: a small query goes in, and the shape of its plan or an error comes out.
//!
//! The SQL goes straight to DataFusion's planner, without the rewrites of `craton_sql`.

mod guards;
mod join_order;
mod joins;
mod partitioned_join;
mod subqueries;

use std::sync::Arc;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Join, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::{SpatialJoinExec, with_spatial_sql};

type Plan = Arc<dyn ExecutionPlan>;

/// A session with 4 `zones` side by side, and 400 `points` in a row, of which 10 are in each zone.
async fn session() -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(1);
    let builder = SessionStateBuilder::new().with_config(config).with_default_features();
    let session = SessionContext::new_with_state(with_spatial_sql(builder, Vec::new()).build());
    for sql in [
        "CREATE TABLE zones AS SELECT value AS id, ST_MakeEnvelope(value * 10, 0, value * 10 + 10, 1) AS shape FROM range(4)",
        "CREATE TABLE points AS SELECT value AS id, ST_Point(value + 0.5, 0.5) AS spot FROM range(400)",
    ] {
        session.sql(sql).await.unwrap().collect().await.unwrap();
    }
    session
}

async fn logical_plan(sql: &str) -> Result<LogicalPlan> {
    session().await.sql(sql).await?.into_optimized_plan()
}

async fn physical_plan(sql: &str) -> Plan {
    session().await.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

async fn planning_error(sql: &str) -> String {
    logical_plan(sql).await.expect_err(sql).to_string()
}

/// The first value of a query's result, as text.
async fn first_value(sql: &str) -> Result<String> {
    let batches = session().await.sql(sql).await?.collect().await?;
    Ok(array_value_to_string(batches[0].column(0), 0)?)
}

/// The joins of a logical plan, from the top down.
fn logical_joins(plan: &LogicalPlan) -> Vec<Join> {
    let mut joins = Vec::new();
    let visit = |node: &LogicalPlan| {
        if let LogicalPlan::Join(join) = node {
            joins.push(join.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(visit).unwrap();
    joins
}

/// The spatial joins of a physical plan, from the top down.
fn spatial_joins(plan: &Plan) -> Vec<&SpatialJoinExec> {
    let below = plan.children().into_iter().flat_map(spatial_joins);
    plan.downcast_ref().into_iter().chain(below).collect()
}

#[track_caller]
fn only_spatial_join(plan: &Plan) -> &SpatialJoinExec {
    let joins = spatial_joins(plan);
    assert_eq!(joins.len(), 1);
    joins[0]
}
