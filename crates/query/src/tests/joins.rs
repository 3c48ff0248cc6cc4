//! Which joins become spatial joins, and which of their inputs is the build side.

use craton_functions::condition::Relation;
use craton_geometry::Predicate;
use datafusion::common::JoinType;
use datafusion::physical_plan::displayable;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};

use super::{first_value, only_spatial_join, physical_plan, session, spatial_joins};
use crate::{PlanCodec, SpatialJoinExec};

fn builds_on(join: &SpatialJoinExec, column: &str) -> bool {
    join.left().schema().column_with_name(column).is_some()
}

#[tokio::test]
async fn the_smaller_input_is_the_build_side_however_the_join_is_written() {
    for from in [
        "zones z JOIN points p ON ST_Contains(shape, spot)",
        "points p JOIN zones z ON ST_Contains(shape, spot)",
        "points p, zones z WHERE ST_Within(spot, shape)",
    ] {
        let plan = physical_plan(&format!("SELECT z.id FROM {from}")).await;
        let join = only_spatial_join(&plan);
        assert!(builds_on(join, "shape"), "{from}");
        assert_eq!(join.spec().relation, Relation::Topological(Predicate::Contains), "{from}");
        assert!(join.spec().filter.is_none(), "{from}");
    }
}

#[tokio::test]
async fn swapping_the_inputs_swaps_the_preserved_side() {
    let plan =
        physical_plan("SELECT z.id FROM points p LEFT JOIN zones z ON ST_Contains(shape, spot)")
            .await;
    let join = only_spatial_join(&plan);
    assert_eq!(join.spec().join_type, JoinType::Right);
    assert_eq!(join.preserves_rows(), [false, true]);
}

#[tokio::test]
async fn the_neighbours_are_the_build_side_even_if_they_are_the_larger_input() {
    let plan =
        physical_plan("SELECT z.id FROM zones z JOIN points p ON ST_KNN(shape, spot, 3)").await;
    let join = only_spatial_join(&plan);
    assert!(builds_on(join, "spot"));
    assert!(matches!(join.spec().relation, Relation::Nearest(_, 3)));
    assert!(join.spec().left.tie_break.is_some());
}

#[tokio::test]
async fn a_predicate_is_indexed_before_a_distance_and_the_rest_is_a_filter() {
    let on = "z.id = p.id AND ST_DWithin(shape, spot, 2) AND ST_Intersects(shape, spot)";
    let plan = physical_plan(&format!("SELECT z.id FROM zones z JOIN points p ON {on}")).await;
    let spec = only_spatial_join(&plan).spec();
    assert_eq!(spec.relation, Relation::Topological(Predicate::Intersects));
    assert_eq!([spec.left.equal.len(), spec.right.equal.len()], [1, 1]);
    assert!(spec.filter.is_some());
}

#[tokio::test]
async fn a_constant_radius_and_points_of_columns_go_to_the_probe_side() {
    let on = "ST_DWithin(shape, ST_Point(p.id, 0), 2)";
    let plan = physical_plan(&format!("SELECT z.id FROM zones z JOIN points p ON {on}")).await;
    let spec = only_spatial_join(&plan).spec();
    assert!(spec.left.radius.is_none() && spec.right.radius.is_some());
    assert_eq!([spec.left.geometry.len(), spec.right.geometry.len()], [1, 2]);
}

#[tokio::test]
async fn a_condition_that_no_index_can_serve_is_left_to_datafusion() {
    for on in [
        "ST_Disjoint(shape, spot)",
        "ST_Intersects(shape, spot) OR z.id < p.id",
        "ST_DWithin(shape, spot, z.id + p.id)",
    ] {
        let plan = physical_plan(&format!("SELECT z.id FROM zones z JOIN points p ON {on}")).await;
        assert!(spatial_joins(&plan).is_empty(), "{on}");
    }
}

#[tokio::test]
async fn a_nearest_join_reuses_its_distances_and_overwrites_no_column() {
    let neighbours =
        "(SELECT spot, id + 0.25 AS __nearest_distance, id + 7 AS __nearest_rank FROM points) p";
    let from = format!(
        "(SELECT ST_Point(id - 2.5, 0.5) AS at FROM zones WHERE id = 0) z JOIN {neighbours} ON ST_KNN(z.at, spot, 1)"
    );
    let sql = format!(
        "SELECT ST_Distance(z.at, spot) * 100 + __nearest_distance + __nearest_rank AS total FROM {from}"
    );
    assert_eq!(first_value(&sql).await.unwrap(), "307.25");
    let plan = physical_plan(&sql).await;
    assert!(!displayable(plan.as_ref()).indent(false).to_string().contains("st_distance("));
}

#[tokio::test]
async fn a_join_survives_serialization() {
    let context = session().await.task_ctx();
    for from in [
        "zones z FULL JOIN points p ON ST_Covers(shape, spot) AND z.id < p.id",
        "zones z JOIN points p ON ST_DWithin(shape, spot, z.id)",
        "zones z LEFT JOIN points p ON ST_KNN(shape, spot, 2)",
    ] {
        let plan = physical_plan(&format!("SELECT z.id + p.id FROM {from}")).await;
        let bytes = physical_plan_to_bytes_with_extension_codec(plan.clone(), &PlanCodec).unwrap();
        let copy =
            physical_plan_from_bytes_with_extension_codec(&bytes, &context, &PlanCodec).unwrap();
        let [before, after] =
            [&plan, &copy].map(|plan| displayable(only_spatial_join(plan)).one_line().to_string());
        assert_eq!(before, after);
    }
}
