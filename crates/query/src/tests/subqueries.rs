//! Unnesting correlated subqueries into joins.

use craton_functions::condition::Relation;
use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;

use super::{
    first_value, logical_joins, logical_plan, only_spatial_join, physical_plan, planning_error,
};

#[tokio::test]
async fn exists_becomes_a_spatial_semi_anti_or_mark_join() {
    let exists = "EXISTS (SELECT 1 FROM zones WHERE ST_Contains(shape, p.spot))";
    for (condition, join_type, count) in [
        (exists.to_owned(), JoinType::RightSemi, "40"),
        (format!("NOT {exists}"), JoinType::RightAnti, "360"),
        (format!("{exists} OR p.id = 399"), JoinType::RightMark, "41"),
    ] {
        let sql = format!("SELECT count(*) FROM points p WHERE {condition}");
        assert_eq!(only_spatial_join(&physical_plan(&sql).await).spec().join_type, join_type);
        assert_eq!(first_value(&sql).await.unwrap(), count);
    }
}

#[tokio::test]
async fn an_aggregate_tied_by_an_equality_is_grouped_before_the_join() {
    let sql =
        "SELECT (SELECT count(*) FROM zones z WHERE z.id = p.id) FROM points p WHERE p.id = 9";
    let joins = logical_joins(&logical_plan(sql).await.unwrap());
    assert_eq!(joins.iter().map(|join| join.join_type).collect::<Vec<_>>(), [JoinType::Left]);
    assert!(joins[0].right.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_)))).unwrap());
    // No group matches this row, and the count of no rows is not NULL.
    assert_eq!(first_value(sql).await.unwrap(), "0");
}

#[tokio::test]
async fn the_least_distance_from_the_outer_row_becomes_a_nearest_join() {
    let sql =
        "SELECT (SELECT min(ST_Distance(shape, p.spot)) FROM zones) FROM points p WHERE p.id = 42";
    let plan = physical_plan(sql).await;
    assert!(matches!(only_spatial_join(&plan).spec().relation, Relation::Nearest(_, 1)));
    assert_eq!(first_value(sql).await.unwrap(), "2.5");
}

#[tokio::test]
async fn an_uncorrelated_value_needs_no_join() {
    let plan = logical_plan("SELECT id FROM points WHERE id > (SELECT max(id) FROM zones)").await;
    assert!(logical_joins(&plan.unwrap()).is_empty());
}

#[tokio::test]
async fn a_value_of_several_rows_is_an_error() {
    let sql = "SELECT (SELECT z.id FROM zones z WHERE z.id > p.id) FROM points p";
    assert!(first_value(sql).await.unwrap_err().to_string().contains("more than one row"));
}

#[tokio::test]
async fn an_aggregate_of_only_outer_columns_is_refused() {
    let error = planning_error("SELECT (SELECT sum(p.id) FROM zones) FROM points p").await;
    assert!(error.contains("sum in a subquery"), "{error}");
}
