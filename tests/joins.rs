//! Seeded property tests: every kind of join, index and partitioner gives what a nested loop gives.

use std::num::NonZeroUsize;

use craton::Session;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::cluster::Cluster;
use crate::support::{counter, explain, run};

pub const SHAPES: [&str; 7] = [
    "SELECT a.id, b.id FROM a JOIN b ON {}",
    "SELECT a.id, b.id, b.g FROM a LEFT JOIN b ON {}",
    "SELECT a.g, a.id, b.id FROM a RIGHT JOIN b ON {}",
    "SELECT a.id, b.id FROM a FULL JOIN b ON {}",
    "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE {})",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE {})",
    "SELECT id FROM a WHERE id < 3 OR EXISTS (SELECT 1 FROM b WHERE {})",
];
pub const CONDITIONS: [(&str, &str); 10] = [
    ("ST_Intersects(a.g, b.g)", ""),
    ("ST_Contains(a.g, b.g)", " AND a.id % 3 <> b.id % 2"),
    ("ST_Touches(b.g, a.g)", " AND a.key = b.key"),
    ("ST_Equals(a.g, b.g)", ""),
    ("ST_DWithin(a.g, b.g, 1)", ""),
    ("ST_DWithin(a.g, b.g, 3)", " AND a.id = b.id"),
    ("ST_DWithin(b.g, a.g, a.key / 2)", ""),
    ("(ST_Distance(a.g, b.g) < b.key - 2)", ""),
    ("(ST_DistanceSphere(a.g, b.g) <= 30000)", ""),
    ("ST_DWithin(ST_SetSRID(a.g, 4326), b.g, a.key * 20 || ' km')", ""),
];

/// Rows of `(id, key, g)` on a small lattice, with NULL, EMPTY, NaN, duplicates and ties among them.
/// As longitudes and latitudes, they lie across the antimeridian and reach the pole.
fn table(rng: &mut StdRng, rows: usize, only_points: bool) -> String {
    let row = |id: usize| {
        let [x, y, key]: [i32; 3] = [(); 3].map(|()| rng.random_range(0..7));
        let [u, v]: [i32; 2] = [x, y].map(|from| from + rng.random_range(1..4));
        let [x, u] = [x, u].map(|east| (east + 176 + 180) % 360 - 180);
        let [y, v] = [y + 81, v + 81];
        let geometry = match rng.random_range(0..if only_points { 9 } else { 14 }) {
            0 => "NULL".to_owned(),
            1 => ["'POINT EMPTY'", "'POINT(NaN NaN)'"][id % 2].to_owned(),
            2..=8 => format!("'POINT({x} {y})'"),
            9 => format!("'LINESTRING({x} {y}, {u} {v})'"),
            _ => format!("'POLYGON(({x} {y}, {u} {y}, {u} {v}, {x} {v}, {x} {y}))'"),
        };
        format!("({id}, nullif({key}, 0), {geometry})")
    };
    let rows: Vec<String> = (0..rows).map(row).collect();
    format!(
        "SELECT id, key, wkt::geometry AS g FROM (VALUES {}) AS t(id, key, wkt)",
        rows.join(", ")
    )
}

/// Sessions with the same tables `a` and `b`: one plain, then one for each way of joining.
async fn sessions(seed: u64, sizes: [usize; 2], only_points: bool) -> Vec<(&'static str, Session)> {
    let mut sessions = Vec::new();
    for setting in [
        "craton.index = 'auto'",
        "craton.index = 'rtree'",
        "craton.index = 'quadtree'",
        "craton.index = 'none'",
        "craton.partitioner = 'kdb'",
        "craton.partitioner = 'quadtree'",
        "craton.partitioner = 'str'",
    ] {
        let session = Session::builder().threads(NonZeroUsize::new(3).unwrap()).build().unwrap();
        let rng = &mut StdRng::seed_from_u64(seed);
        run(&session, "SET datafusion.execution.batch_size = 16").await;
        run(&session, &format!("CREATE TABLE a AS {}", table(rng, sizes[0], only_points))).await;
        run(&session, &format!("CREATE TABLE b AS {}", table(rng, sizes[1], only_points))).await;
        run(&session, &format!("SET {setting}")).await;
        if setting.contains("partitioner") {
            run(&session, "SET craton.join_memory = '6K'").await;
            let join = "SELECT count(*) FROM a JOIN b ON ST_Intersects(a.g, b.g)";
            assert!(counter(&session, join, "spilled_rows").await > 0, "{setting} must spill");
        }
        sessions.push((setting, session));
    }
    sessions
}

pub async fn sorted(session: &Session, sql: &str) -> Vec<String> {
    let mut rows = run(session, sql).await;
    rows.sort();
    rows
}

/// Checks `indexed` against `looped` in the first session and in two others, by turns.
async fn assert_same(sessions: &[(&str, Session)], turn: usize, indexed: &str, looped: &str) {
    let plain = &sessions[0].1;
    assert!(explain(plain, indexed).await.contains("SpatialJoin"), "{indexed}");
    assert!(!explain(plain, looped).await.contains("SpatialJoin"), "{looped}");
    let expected = sorted(plain, looped).await;
    assert!(!expected.is_empty(), "{indexed} tests nothing");
    for (setting, session) in [0, 1 + turn % 3, 4 + turn / 3 % 3].map(|index| &sessions[index]) {
        assert_eq!(sorted(session, indexed).await, expected, "with {setting}: {indexed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn predicate_and_distance_joins_agree_with_nested_loops() {
    // Either table is the smaller, and so the indexed one.
    for (seed, sizes) in [[50, 90], [90, 50]].into_iter().enumerate() {
        let sessions = sessions(seed as u64, sizes, false).await;
        let cases = SHAPES.iter().flat_map(|shape| CONDITIONS.map(|condition| (shape, condition)));
        for (turn, (shape, (predicate, rest))) in cases.enumerate() {
            let [indexed, looped] = ["", "::int > 0"]
                .map(|veil| shape.replace("{}", &format!("{predicate}{veil}{rest}")));
            assert_same(&sessions, turn + seed, &indexed, &looped).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nearest_joins_agree_with_ranking_every_pair() {
    for (seed, only_points) in [false, true].into_iter().enumerate() {
        let sessions = sessions(seed as u64, [50, 120], only_points).await;
        let measures =
            [("ST_Distance(a.g, b.g)", "false"), ("ST_DistanceSpheroid(a.g, b.g)", "'spheroid'")];
        for (turn, (k, (distance, use_spheroid))) in
            [1, 4, 70, 500].into_iter().flat_map(|k| measures.map(|it| (k, it))).enumerate()
        {
            // Ties may go either way, so distances are compared, not rows.
            let ranked = |condition: &str| {
                format!(
                    "SELECT id, d FROM (SELECT a.id, {distance} AS d, row_number() OVER (PARTITION BY a.id ORDER BY {distance}) AS rank
                     FROM a, b WHERE {distance} IS NOT NULL AND {condition}) WHERE rank <= {k}"
                )
            };
            let join = format!("ON ST_KNN(a.g, b.g, {k}, {use_spheroid})");
            assert_same(
                &sessions,
                3 * turn,
                &format!("SELECT a.id, {distance} FROM a JOIN b {join}"),
                &ranked("true"),
            )
            .await;
            let lateral = format!(
                "SELECT a.id, d FROM a, LATERAL (SELECT {distance} AS d FROM b WHERE b.key > a.key ORDER BY d LIMIT {k}) n"
            );
            assert_same(&sessions, 4 * turn, &lateral, &ranked("b.key > a.key")).await;

            // But they go the same way however the join is run.
            let rows = format!("SELECT a.id, b.id FROM a LEFT JOIN b {join}");
            let expected = sorted(&sessions[0].1, &rows).await;
            assert!(expected.iter().any(|row| row.ends_with("NULL")));
            for (setting, session) in &sessions[3..6] {
                assert_eq!(sorted(session, &rows).await, expected, "with {setting}: {rows}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_on_a_cluster_agree_with_one_process() {
    let cluster = Cluster::start();
    let local = crate::support::session();
    let remote = cluster.session();
    for session in [&local, &remote] {
        let rng = &mut StdRng::seed_from_u64(5);
        for (name, rows) in [("a", 70), ("b", 110)] {
            run(session, &format!("CREATE TABLE {name} AS {}", table(rng, rows, false))).await;
        }
    }
    let cases = SHAPES.iter().flat_map(|shape| {
        CONDITIONS.map(|(predicate, rest)| shape.replace("{}", &format!("{predicate}{rest}")))
    });
    let nearest = [
        "JOIN b ON ST_KNN(a.g, b.g, 3, false)",
        "LEFT JOIN b ON ST_KNN(a.g, b.g, 9, true)",
        "JOIN b ON ST_KNN(b.g, a.g, 200)",
    ];
    let nearest = nearest.map(|join| format!("SELECT a.id, b.id FROM a {join}"));
    for (turn, sql) in cases.chain(nearest).enumerate() {
        let expected = sorted(&local, &sql).await;
        run(
            &remote,
            &format!("SET craton.partitioner = '{}'", ["kdb", "quadtree", "str"][turn % 3]),
        )
        .await;
        run(&remote, "SET craton.join_memory = '6K'").await;
        let plan = explain(&remote, &sql).await;
        assert!(plan.starts_with("ClusterExec") && plan.contains("RouteExec"), "{plan}");
        assert_eq!(sorted(&remote, &sql).await, expected, "in parts: {sql}");
        if turn % 3 == 0 {
            run(&remote, "SET craton.join_memory = 'auto'").await;
            assert!(!explain(&remote, &sql).await.contains("RouteExec"), "{sql}");
            assert_eq!(sorted(&remote, &sql).await, expected, "broadcast: {sql}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_of_inputs_that_lie_apart_warns() {
    let cluster = Cluster::start();
    let in_parts = cluster.session();
    run(&in_parts, "SET craton.join_memory = '1B'").await;
    for session in [crate::support::session(), cluster.session(), in_parts] {
        warns_only_when_apart(session).await;
    }
}

async fn warns_only_when_apart(session: Session) {
    for (x, warnings) in [(5, 0), (500_000, 1)] {
        let sql = format!(
            "SELECT count(*) FROM (SELECT ST_MakeEnvelope(value, 0, value + 1, 1, 4326) AS g FROM range(9)) z
             JOIN range(100) p ON ST_Contains(z.g, ST_Point({x} + p.value, 1))"
        );
        assert_eq!(run(&session, &sql).await, ["0"]);
        let given = session.take_warnings();
        assert_eq!(given.len(), warnings);
        assert!(
            given.iter().all(|it| it.contains("(0 0, 9 1)") && it.contains("(500000 1, 500099 1)")),
            "{given:?}"
        );
    }
}
