//! Which plans queries get, and that those plans survive serialization.

use craton_query::PlanCodec;
use craton_types::geoarrow;
use datafusion::physical_plan::{collect, displayable};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};

use crate::support::{cells, explain, run, session};

async fn zones_and_pings() -> craton::Session {
    let session = session();
    for sql in [
        "CREATE TABLE zones AS SELECT value AS id, ST_MakeEnvelope(value, 0, value + 1, 9, 3857) AS g FROM range(9)",
        "CREATE TABLE pings AS SELECT value AS id, value % 11 + 0.5 AS x, value % 7 + 0.5 AS y FROM range(300)",
        "CREATE VIEW located AS SELECT id, ST_SetSRID(ST_Point(x, y), 3857) AS g FROM pings",
    ] {
        run(&session, sql).await;
    }
    session
}

#[tokio::test]
async fn a_join_is_indexed_however_it_is_written() {
    let session = zones_and_pings().await;
    for from in [
        "zones z JOIN pings p ON ST_Contains(z.g, ST_Point(p.x, p.y))",
        "pings p JOIN zones z ON ST_Within(ST_Point(p.x, p.y), z.g)",
        "zones z, pings p WHERE ST_Intersects(ST_MakePoint(p.x, p.y), z.g) = true",
        "located p, zones z WHERE p.id > z.id AND ST_Covers(z.g, p.g) AND z.id < 5",
        "zones z JOIN located p ON z.id = p.id AND ST_Contains(z.g, p.g)",
        "zones z LEFT JOIN (SELECT * FROM located WHERE id > 3) p ON ST_Contains(z.g, p.g)",
        "zones a, zones b, located p WHERE ST_Contains(a.g, p.g) AND ST_Intersects(b.g, ST_Envelope(p.g))",
        "zones z JOIN located p ON ST_DWithin(p.g, z.g, 0.1)",
        "located p, zones z WHERE z.id > ST_Distance(p.g, z.g)",
        "located p, zones z WHERE ST_KNN(p.g, z.g, 2)",
        "located p WHERE EXISTS (SELECT 1 FROM zones z WHERE ST_Contains(z.g, p.g))",
    ] {
        let plan = explain(&session, &format!("SELECT count(*) FROM {from}")).await;
        // The columns of a subquery have been renamed.
        let indexed = if from.contains("EXISTS") { "streamed=[__point_x@" } else { "indexed=[g@" };
        assert!(plan.contains("SpatialJoinExec") && plan.contains(indexed), "{from}\n{plan}");
        assert!(
            !["NestedLoop", "CrossJoin", "HashJoin"].iter().any(|slow| plan.contains(slow)),
            "{from}\n{plan}"
        );
        assert!(
            from.contains("ST_Envelope")
                || from.contains("ST_Distance")
                || !plan.contains("point("),
            "{from} builds WKB\n{plan}"
        );
    }
}

#[tokio::test]
async fn a_filter_takes_x_and_y_as_they_are() {
    let session = zones_and_pings().await;
    for from in [
        "pings WHERE ST_Within(ST_Point(x, y), 'POLYGON((3 0, 4 0, 4 9, 3 9, 3 0))')",
        "located WHERE ST_Contains((SELECT g FROM zones WHERE id = 3), g)",
    ] {
        let sql = format!("SELECT count(*) FROM {from}");
        let plan = explain(&session, &sql).await;
        assert!(plan.contains("st_contains_xy") && !plan.contains("st_point"), "{plan}");
        assert_eq!(run(&session, &sql).await, ["27"]);
    }
}

#[tokio::test]
async fn plans_keep_their_crs_and_answers_through_serialization() {
    let session = zones_and_pings().await;
    for (sql, rows) in [
        ("SELECT CASE WHEN id > 4 THEN ST_Point(1, 2) ELSE g END AS g FROM zones", 9),
        ("SELECT coalesce(nullif(g, g), ST_Point(id, 2)) AS g FROM zones", 9),
        ("SELECT ST_Point(x, y) AS g FROM pings WHERE id < 2 UNION SELECT g FROM zones", 11),
        ("SELECT * FROM (VALUES (ST_Point(1, 2)), (ST_Point(3, 4, 3857))) AS t(g)", 2),
        ("SELECT (SELECT g FROM zones WHERE id = 2) AS g FROM zones", 9),
        ("SELECT unnest(array_agg(g)) AS g FROM zones GROUP BY id % 2", 9),
        ("SELECT first_value(g) OVER (ORDER BY id DESC) AS g FROM zones", 9),
        ("SELECT g FROM located WHERE ST_Contains(ST_MakeEnvelope(3, 0, 4, 9), g)", 27),
        (
            "SELECT z.g FROM zones z JOIN located p ON ST_Contains(z.g, p.g) AND z.id = p.id AND p.id <> 2",
            8,
        ),
        (
            "SELECT z.g FROM zones z JOIN located p ON ST_DWithin(z.g, p.g, z.id / 100.0) AND p.id < 2",
            2,
        ),
        ("SELECT z.g FROM located p JOIN zones z ON ST_KNN(p.g, z.g, 2)", 600),
        ("SELECT p.g FROM zones z RIGHT JOIN located p ON ST_Touches(z.g, p.g)", 300),
    ] {
        let sql = format!("SELECT g, ST_SRID(g) AS srid FROM ({sql})");
        let mut plan = session.sql(&sql).await.unwrap().physical_plan().await.unwrap();
        // The first three rules take out what only a plan that runs in this process has.
        let state = session.datafusion().state();
        for rule in &state.physical_optimizers()[..3] {
            plan = rule.optimize(plan, state.config_options()).unwrap();
        }
        // The receiver shares nothing with the sender.
        let context = crate::support::session().datafusion().task_ctx();
        for _ in 0..2 {
            let bytes = physical_plan_to_bytes_with_extension_codec(plan, &PlanCodec).unwrap();
            plan = physical_plan_from_bytes_with_extension_codec(&bytes, &context, &PlanCodec)
                .unwrap();
        }
        let shown = displayable(plan.as_ref()).indent(false).to_string();
        let batches: Vec<_> = collect(plan, context)
            .await
            .unwrap()
            .iter()
            .map(|it| geoarrow::export(it).unwrap())
            .collect();
        let geometry = geoarrow::type_of(batches[0].schema().field(0)).unwrap().unwrap();
        assert_eq!(geometry.to_string(), "GEOMETRY(EPSG:3857)", "{shown}");

        let mut received: Vec<String> =
            cells(&batches).unwrap().iter().map(|row| row.join(" ")).collect();
        let mut expected = run(&session, &sql).await;
        received.sort();
        expected.sort();
        assert_eq!(received, expected, "{shown}");
        assert_eq!(received.iter().filter(|row| row.ends_with(" 3857")).count(), rows, "{sql}");
    }
}

#[tokio::test]
async fn a_nearest_join_hands_on_its_distances_only_where_they_are_the_same() {
    let session = zones_and_pings().await;
    for (srid, fourth, is_handed_on) in
        [(3857, "", true), (4326, ", false", true), (4326, "", false)]
    {
        let [p, z] = ["p", "z"].map(|table| format!("ST_SetSRID({table}.g, {srid})"));
        let sql = |distance: &str| {
            format!(
                "SELECT p.id, sum({distance}) FROM located p LEFT JOIN zones z ON ST_KNN({p}, {z}, 3{fourth}) GROUP BY 1 ORDER BY 1"
            )
        };
        let same = sql(&format!("ST_Distance({z}, {p})"));
        let disguised = sql(&format!("ST_Distance(ST_Reverse({z}), {p})"));
        assert_eq!(
            explain(&session, &same).await.contains("__nearest_distance"),
            is_handed_on,
            "{same}"
        );
        assert_eq!(run(&session, &same).await, run(&session, &disguised).await);
    }
}
