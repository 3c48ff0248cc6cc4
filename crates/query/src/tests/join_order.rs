//! Reordering inner joins so that a spatial condition never waits behind a cross join.

use super::{first_value, logical_joins, logical_plan, physical_plan, spatial_joins};

const LINKED_BY_POINTS: &str = "SELECT count(*) FROM zones a, zones b, points p WHERE ST_Contains(a.shape, spot) AND ST_Contains(b.shape, spot)";

async fn cross_joins(sql: &str) -> usize {
    let joins = logical_joins(&logical_plan(sql).await.unwrap());
    joins.iter().filter(|join| join.on.is_empty() && join.filter.is_none()).count()
}

#[tokio::test]
async fn two_tables_that_only_a_third_links_are_not_crossed() {
    assert_eq!(cross_joins(LINKED_BY_POINTS).await, 0);
    assert_eq!(spatial_joins(&physical_plan(LINKED_BY_POINTS).await).len(), 2);
    assert_eq!(first_value(LINKED_BY_POINTS).await.unwrap(), "40");
}

#[tokio::test]
async fn a_table_that_nothing_links_is_still_crossed() {
    let sql = "SELECT count(*) FROM zones a, zones b, points p WHERE ST_Contains(a.shape, spot)";
    assert_eq!(cross_joins(sql).await, 1);
    assert_eq!(first_value(sql).await.unwrap(), "160");
}
