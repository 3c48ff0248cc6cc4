//! Laws between functions, and between ways of asking one question, on seeded tables.

use std::num::NonZeroUsize;

use craton::Session;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::cluster::Cluster;
use crate::parquet_files::write;
use crate::support::{counter, explain, run, session};

/// A point, line or polygon on a lattice of 7 by 7, so that many touch, overlap or are adjacent.
fn part(rng: &mut StdRng, position: impl Fn(i32, i32) -> String) -> String {
    let [x, y] = [(); 2].map(|()| rng.random_range(0..5));
    let [u, v] = [x, y].map(|from| from + rng.random_range(1..3));
    let [a, b, c, d] = [(x, y), (u, y), (u, v), (x, v)].map(|(x, y)| position(x, y));
    match rng.random_range(0..8) {
        0 | 1 => format!("POINT({c})"),
        2 => format!("LINESTRING({a}, {b})"),
        3 => format!("LINESTRING({a}, {c}, {d})"),
        4 => format!("POLYGON(({a}, {b}, {d}, {a}))"),
        _ => format!("POLYGON(({a}, {b}, {c}, {d}, {a}))"),
    }
}

/// Rows of `(id, g)`, a third of them collections. `position` writes a point of the lattice.
fn shapes(seed: u64, rows: usize, position: impl Fn(i32, i32) -> String) -> String {
    let rng = &mut StdRng::seed_from_u64(seed);
    let row = |id: usize| match id % 3 {
        0 => {
            let members: Vec<_> = (0..2 + id % 4).map(|_| part(rng, &position)).collect();
            format!("({id}, 'GEOMETRYCOLLECTION({})')", members.join(", "))
        }
        _ => format!("({id}, '{}')", part(rng, &position)),
    };
    let rows: Vec<_> = (0..rows).map(row).collect();
    format!("SELECT id, wkt::geometry AS g FROM (VALUES {}) AS t(id, wkt)", rows.join(", "))
}

fn plain(x: i32, y: i32) -> String {
    format!("{x} {y}")
}

/// How to give the lattice a type, and its origin and step in that: edges are hundreds of kilometres.
const GROUNDS: [(&str, [i32; 3]); 6] = [
    ("ST_SetSRID(g, 4326)", [-110, 37, 3]),
    // It runs on beyond the antimeridian.
    ("ST_SetSRID(g, 4267)", [172, -70, 3]),
    ("ST_SetSRID(g, 3857)", [-1_000_000, -1_000_000, 400_000]),
    ("ST_SetSRID(g, 5070)", [-900_000, 1_000_000, 300_000]),
    // It lies round the north pole.
    ("ST_SetSRID(g, 3413)", [-700_000, -800_000, 300_000]),
    ("ST_SetSRID(g, 4267)::geography", [-10, 50, 3]),
];

/// Makes `a` of shapes, and `b` of shapes and of points off the lattice.
async fn lay_out(session: &Session, (typed, [east, north, step]): (&str, [i32; 3])) {
    let position = |x, y| plain(east + step * x, north + step * y);
    let points = format!(
        "SELECT 100 + value, ST_Point({east} + {step} * 0.083 * (value * 37 % 80)::double,
                                      {north} + {step} * 0.077 * value::double) FROM range(80)"
    );
    let b = format!("{} UNION ALL {points}", shapes(2, 20, position));
    for (name, rows) in [("a", shapes(1, 20, position)), ("b", b)] {
        let rows = format!("SELECT id, {typed} AS g FROM ({rows}) AS t");
        run(session, &format!("CREATE OR REPLACE TABLE {name} AS {rows}")).await;
    }
}

/// Checks that `law` is true of every pair of `a` and `b` that `premise` is true of, and that some are.
async fn assert_implies(session: &Session, premise: &str, law: &str, context: &str) {
    let pairs = format!(
        "SELECT ({law}) AS holds, a.id AS a, b.id AS b FROM a, b WHERE ({premise})::int > 0"
    );
    let rows = run(session, &pairs).await;
    assert!(!rows.is_empty(), "{context}: no pair has {premise}");
    let broken: Vec<_> = rows.iter().filter(|row| !row.starts_with("true")).collect();
    assert!(broken.is_empty(), "{context}: {premise} does not imply {law} for {broken:?}");
}

async fn sorted(session: &Session, sql: &str) -> Vec<String> {
    let mut rows = run(session, sql).await;
    rows.sort();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn distances_on_the_ground_agree_with_predicates_and_buffers() {
    let session = session();
    for ground @ (typed, _) in GROUNDS {
        lay_out(&session, ground).await;
        let within = |km| format!("ST_DWithin(a.g, b.g, '{km} km')");
        let is_symmetric = format!("{} = ST_DWithin(b.g, a.g, '150 km')", within(150));
        assert_implies(&session, "true", &is_symmetric, typed).await;
        assert_implies(&session, &within(150), &within(151), typed).await;

        // The buffer's round parts fall short by up to half a percent.
        run(
            &session,
            "CREATE OR REPLACE TABLE a AS SELECT *, ST_Buffer(g, '100 km') AS zone FROM a",
        )
        .await;
        let in_zone = "ST_DWithin(a.zone, b.g, '0 m')";
        assert_implies(&session, &within(99), in_zone, typed).await;
        assert_implies(&session, in_zone, &within(101), typed).await;
        if !typed.ends_with("geography") {
            assert_implies(&session, "ST_Intersects(a.g, b.g)", &within(0), typed).await;
            assert_implies(&session, "ST_Intersects(a.zone, b.g)", &within(101), typed).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distance_is_symmetric_and_is_the_least_radius() {
    let session = session();
    for ground @ (typed, _) in [("g", [0, 0, 1]), GROUNDS[5]] {
        lay_out(&session, ground).await;
        let distance = "ST_Distance(a.g, b.g)";
        let is_symmetric = format!("abs({distance} - ST_Distance(b.g, a.g)) < 1e-6");
        assert_implies(&session, "true", &is_symmetric, typed).await;
        assert_implies(&session, "true", &format!("ST_DWithin(a.g, b.g, {distance})"), typed).await;
        let is_least = format!("NOT ST_DWithin(a.g, b.g, {distance} * 0.999999)");
        assert_implies(&session, &format!("{distance} > 0"), &is_least, typed).await;
    }
}

/// Sessions that join in memory, on one thread, on disk, and in parts on `cluster`.
async fn ways_to_join(cluster: &Cluster) -> [Session; 4] {
    let alone = Session::builder().threads(NonZeroUsize::MIN).build().unwrap();
    let sessions = [session(), alone, session(), cluster.session()];
    for (index, session) in sessions.iter().enumerate() {
        run(session, &format!("SET datafusion.execution.batch_size = {}", 16 + index)).await;
        if index >= 2 {
            run(session, "SET craton.join_memory = '1K'").await;
        }
    }
    sessions
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_on_the_ground_equals_the_filtered_cross_product() {
    let cluster = Cluster::start();
    let sessions = ways_to_join(&cluster).await;
    for ground @ (typed, _) in GROUNDS {
        for session in &sessions {
            lay_out(session, ground).await;
        }
        for condition in ["ST_DWithin(a.g, b.g, '0 m')", "ST_DWithin(b.g, a.g, a.id * 9 || ' km')"]
        {
            let join = format!("SELECT a.id, b.id FROM a FULL JOIN b ON {condition}");
            let expected = sorted(&sessions[0], &format!("{join}::int > 0")).await;
            assert!(explain(&sessions[0], &join).await.contains("SpatialJoin"));
            assert!(counter(&sessions[2], &join, "spilled_rows").await > 0);
            for (way, session) in sessions.iter().enumerate() {
                assert_eq!(sorted(session, &join).await, expected, "{typed}, way {way}: {join}");
            }
        }

        // A row has its nearest neighbour within a radius exactly when it has any row there.
        let near = "ST_DWithin(a.g, b.g, '60 km')";
        let any = format!("SELECT DISTINCT b.id FROM a, b WHERE {near}::int > 0");
        let expected = sorted(&sessions[0], &any).await;
        let nearest =
            format!("SELECT b.id FROM b JOIN a ON ST_KNN(b.g, a.g, 1, true) WHERE {near}");
        for (way, session) in sessions.iter().enumerate() {
            assert_eq!(sorted(session, &nearest).await, expected, "{typed}, way {way}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nearest_rows_do_not_depend_on_the_select_list_or_the_way_of_joining() {
    // Thirty rows lie at each of ten places, and most queries are equally near to two places.
    const OBJECTS: &str = "SELECT value AS id, value * 7 AS other, 'n' || value AS name,
        ST_Point(value % 10 * 2, 0) AS geometry FROM range(300)";
    let folder = tempfile::tempdir().unwrap();
    let cluster = Cluster::start();
    let path = folder.path().join("objects.parquet");
    write(&path, OBJECTS, None).await;
    let sessions = ways_to_join(&cluster).await;
    let queries = "(SELECT value AS id, ST_Point(value, 1) AS g FROM range(19)) q";
    for objects in [format!("({OBJECTS})"), format!("'{}'", path.display())] {
        let knn = "ST_KNN(q.g, o.geometry, 3)";
        let by_distance = "ORDER BY ST_Distance(q.g, o.geometry) LIMIT 3";
        let forms = [
            format!("SELECT q.id, o.id FROM {queries} JOIN {objects} o ON {knn}"),
            format!("SELECT q.id, other / 7 FROM {objects} o, {queries} WHERE {knn}"),
            format!(
                "SELECT q.id, substr(name, 2) FROM {queries} LEFT JOIN (SELECT name, geometry FROM {objects} t) o ON {knn}"
            ),
            format!(
                "SELECT q.id, n FROM {queries}, LATERAL (SELECT other / 7 AS n FROM {objects} o {by_distance}) s"
            ),
        ];
        let expected = sorted(&sessions[0], &forms[0]).await;
        assert_eq!(expected.len(), 19 * 3);
        for (way, session) in sessions.iter().enumerate() {
            for sql in &forms {
                assert_eq!(sorted(session, sql).await, expected, "way {way}: {sql}");
            }
        }
        let places = |objects: String| {
            format!("SELECT q.id, o.geometry FROM {queries} JOIN {objects} o ON {knn}")
        };
        assert_eq!(
            sorted(&sessions[0], &places(format!("(SELECT geometry FROM {objects} t)"))).await,
            sorted(&sessions[0], &places(objects)).await
        );
    }
}

/// Each predicate, as the DE-9IM defines it on the matrix `m` and the dimensions `da` and `db`.
const DEFINITIONS: [(&str, &str); 11] = [
    ("ST_Intersects", "m NOT LIKE 'FF_FF____'"),
    ("ST_Contains", "m ~ '^[^F].....FF.$'"),
    ("ST_Within", "m ~ '^[^F].F..F...$'"),
    ("ST_ContainsProperly", "m ~ '^[^F]..FF.FF.$'"),
    ("ST_WithinProperly", "m ~ '^[^F]FF.FF...$'"),
    ("ST_Covers", "m LIKE '______FF_' AND m NOT LIKE 'FF_FF____'"),
    ("ST_CoveredBy", "m LIKE '__F__F___' AND m NOT LIKE 'FF_FF____'"),
    ("ST_Touches", "m LIKE 'F%' AND m NOT LIKE 'FF_FF____'"),
    ("ST_Equals", "m ~ '^[^F].F..FFF.$'"),
    (
        "ST_Crosses",
        "CASE WHEN da < db THEN m ~ '^[^F].[^F]' WHEN da > db THEN m ~ '^[^F].....[^F]' ELSE da = 1 AND m LIKE '0%' END",
    ),
    ("ST_Overlaps", "da = db AND m ~ '^[^F].[^F]...[^F]' AND (da <> 1 OR m LIKE '1%')"),
];

#[tokio::test(flavor = "multi_thread")]
async fn predicates_agree_with_the_matrix_in_calls_filters_and_joins() {
    let session = session();
    let rows = shapes(3, 120, plain);
    run(&session, &format!("CREATE TABLE t AS {rows}")).await;
    let pairs = "SELECT a.id AS i, b.id AS j, a.g AS a, b.g AS b, ST_Relate(a.g, b.g) AS m,
        ST_Dimension(a.g) AS da, ST_Dimension(b.g) AS db FROM t a, t b";
    run(&session, &format!("CREATE TABLE pairs AS {pairs}")).await;
    let constants =
        run(&session, "SELECT ST_AsText(g) FROM t WHERE id IN (3, 6) ORDER BY id").await;
    for (predicate, definition) in DEFINITIONS {
        let expected =
            sorted(&session, &format!("SELECT i, j FROM pairs WHERE {definition}")).await;
        assert!(expected.len() > 50, "{predicate} is true of {} pairs", expected.len());
        for sql in [
            format!("SELECT i, j FROM pairs WHERE {predicate}(a, b)"),
            format!("SELECT a.id, b.id FROM t a JOIN t b ON {predicate}(a.g, b.g)"),
        ] {
            assert_eq!(sorted(&session, &sql).await, expected, "{sql}");
        }
        for (id, constant) in [3, 6].into_iter().zip(&constants) {
            let sql = format!(
                "SELECT i, j FROM pairs WHERE (i = {id} AND {predicate}('{constant}', b) <> ({definition}))
                                           OR (j = {id} AND {predicate}(a, '{constant}') <> ({definition}))"
            );
            assert_eq!(run(&session, &sql).await, [""; 0], "{sql}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_filter_equals_the_sum_of_its_predicate() {
    let folder = tempfile::tempdir().unwrap();
    let session = session();
    let path = folder.path().join("shapes.parquet");
    let rows = shapes(4, 600, plain);
    let spread =
        format!("SELECT ST_Translate(g, id / 100 * 6, 0) AS geometry FROM ({rows}) t ORDER BY id");
    write(&path, &spread, None).await;
    let rng = &mut StdRng::seed_from_u64(5);
    let mut found = 0;
    let mut pruned = 0;
    let calls = DEFINITIONS.iter().map(|(predicate, _)| format!("{predicate}(@)"));
    for call in calls.chain(["ST_DWithin(@, 1)".to_owned(), "(ST_Distance(@) < 2)".to_owned()]) {
        for operands in ["geometry, '#'", "'#', geometry"] {
            let east = rng.random_range(0..30);
            let window = part(rng, |x, y| plain(x + east, y));
            let condition = call.replace('@', &operands.replace('#', &window));
            let filter = format!("SELECT count(*) FROM '{}' WHERE {condition}", path.display());
            let sum = format!("SELECT sum({condition}::int) FROM '{}'", path.display());
            let count = run(&session, &filter).await;
            assert_eq!(count, run(&session, &sum).await, "{condition}");
            found += usize::from(count != ["0"]);
            pruned += counter(&session, &filter, "row_groups_pruned").await;
        }
    }
    assert!(
        found > 10 && pruned > 50,
        "{found} filters found rows, and skipped {pruned} row groups"
    );
}
