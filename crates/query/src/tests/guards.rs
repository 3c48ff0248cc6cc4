//! The rules that refuse a plan, or keep the optimizer from changing its meaning.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;

use super::{first_value, logical_plan, planning_error};
use crate::fence::Fence;

#[tokio::test]
async fn a_distance_in_degrees_is_not_compared_with_metres() {
    let sql = |srid: u32, bound: &str| {
        format!(
            "SELECT id FROM points WHERE ST_Distance(ST_SetSRID(spot, {srid}), ST_Point(0, 0)) < {bound}"
        )
    };
    for bound in ["500", "500.0"] {
        assert!(planning_error(&sql(4326, bound)).await.contains("degrees"));
    }
    logical_plan(&sql(4326, "0.01")).await.unwrap();
    logical_plan(&sql(3857, "500")).await.unwrap();
}

#[tokio::test]
async fn coercion_never_relabels_a_crs() {
    let sql = |second: &str| {
        format!("SELECT CASE WHEN id > 1 THEN ST_SetSRID(spot, 4326) ELSE {second} END FROM points")
    };
    let error = planning_error(&sql("ST_SetSRID(spot, 3857)")).await;
    assert!(error.contains("guard_geometry_casts") && error.contains("3857"), "{error}");
    logical_plan(&sql("spot")).await.unwrap();
}

#[tokio::test]
async fn st_knn_is_refused_where_its_candidates_are_unclear() {
    for (from, message) in [
        ("zones z JOIN points p ON ST_KNN(shape, spot, 1) OR z.id = p.id", "ST_KNN"),
        ("zones z LEFT JOIN points p ON ST_KNN(shape, spot, 1) AND p.id > 1", "no other condition"),
        ("zones z RIGHT JOIN points p ON ST_KNN(shape, spot, 1)", "must keep the table"),
    ] {
        let error = planning_error(&format!("SELECT z.id FROM {from}")).await;
        assert!(error.contains(message), "{error}");
    }
}

#[tokio::test]
async fn a_filter_on_the_neighbours_applies_after_they_are_chosen() {
    let sql = "SELECT count(*) FROM points p JOIN zones z ON ST_KNN(spot, shape, 1) WHERE z.id = 0";
    assert_eq!(first_value(sql).await.unwrap(), "10");
}

#[tokio::test]
async fn no_filter_passes_offset_zero() {
    let plan = logical_plan("SELECT id FROM (SELECT id FROM points OFFSET 0) WHERE id = 1").await;
    let is_filter_on_fence = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Filter(filter) if Fence::inside(&filter.input).is_some()))
    };
    assert!(plan.unwrap().exists(is_filter_on_fence).unwrap());
}

#[tokio::test]
async fn a_condition_guards_another_but_hides_no_real_error() {
    let count = |condition| format!("SELECT count(*) FROM zones WHERE {condition}");
    assert_eq!(first_value(&count("6 / id > 2 AND id <> 0")).await.unwrap(), "2");
    assert!(first_value(&count("6 / id > 2 AND id <> 1")).await.is_err());
}
