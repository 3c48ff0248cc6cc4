//! Joins whose build side is too large for memory or for one worker give what one index gives.

use craton::Session;
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::joins::{SHAPES, sorted};
use crate::support::{counter, explain, run, session};

/// Small boxes scattered over a square of 100, with some rows NULL and some EMPTY.
const BOXES: &str = "SELECT value AS id, value % 5 AS key, CASE
    WHEN value % 97 = 0 THEN 'POLYGON EMPTY'::geometry
    WHEN value % 89 <> 0 THEN ST_Expand(ST_Point(value * 37 % 101, value * 53 % 103), 1 + value % 2)
    END AS g FROM range(800)";
/// Points and short lines over more than that square.
const PROBES: &str = "SELECT value AS id, value % 3 AS key, CASE
    WHEN value % 7 = 0 THEN ST_MakeLine(p, ST_Translate(p, 3, 2)) WHEN value % 83 <> 0 THEN p
    END AS g FROM (SELECT value, ST_Point(value * 29 % 113, value * 31 % 109) AS p FROM range(2500))";
const CONDITIONS: [&str; 4] = [
    "ST_Contains(a.g, b.g)",
    "ST_Touches(b.g, a.g) AND a.key <> b.key",
    "ST_DWithin(a.g, b.g, 1)",
    "ST_Intersects(a.g, b.g) AND a.key = b.key",
];
const COUNT: &str = "SELECT count(*), sum(a.id * b.id) FROM a JOIN b ON ST_Intersects(a.g, b.g)";

/// Writes `rows` as Parquet with `options`, and makes it the view `name` of each session.
async fn store(sessions: &[&Session], folder: &TempDir, name: &str, rows: &str, options: &str) {
    let path = folder.path().join(format!("{name}.parquet")).display().to_string();
    run(sessions[0], &format!("COPY ({rows}) TO '{path}' ({options})")).await;
    for session in sessions {
        run(session, &format!("CREATE OR REPLACE VIEW {name} AS FROM '{path}'")).await;
    }
}

async fn limited_to(bytes: &str) -> Session {
    let session = session();
    run(&session, "SET datafusion.execution.batch_size = 64").await;
    run(&session, &format!("SET craton.join_memory = '{bytes}'")).await;
    session
}

/// Each type of join, with the conditions by turns.
fn joins() -> impl Iterator<Item = String> {
    SHAPES.iter().zip(CONDITIONS.iter().cycle()).map(|(shape, on)| shape.replace("{}", on))
}

async fn assert_agree(whole: &Session, other: &Session, sql: &str) {
    let expected = sorted(whole, sql).await;
    assert!(!expected.is_empty(), "{sql} tests nothing");
    assert_eq!(sorted(other, sql).await, expected, "{sql}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spatial_layout_is_joined_in_place() {
    let folder = TempDir::new().unwrap();
    let both = [&session(), &limited_to("90K").await];
    let [whole, limited] = both;
    store(&both, &folder, "b", PROBES, "row_group_rows 500").await;
    store(&both, &folder, "a", BOXES, "layout 'hilbert', row_group_rows 40").await;
    for sql in joins() {
        assert!(counter(limited, &sql, "cells_read_in_place").await > 5, "{sql}");
        assert_agree(whole, limited, &sql).await;
    }
    let filtered = format!("{COUNT} WHERE a.key > 0");
    assert!(counter(limited, &filtered, "cells_read_in_place").await > 5);
    assert_agree(whole, limited, &filtered).await;

    // The boxes in the file say nothing of moved geometries, nor of where the empty ones are.
    for sql in [
        COUNT.replace("(a.g", "(ST_Translate(a.g, 9, 0)"),
        "SELECT a.id, c.id FROM a JOIN a c ON ST_Equals(a.g, c.g)".to_owned(),
        COUNT.replace("FROM a", "FROM (FROM a WHERE key + random() > -1) a"),
    ] {
        assert_eq!(counter(limited, &sql, "cells_read_in_place").await, 0, "{sql}");
        assert_agree(whole, limited, &sql).await;
    }

    store(&both, &folder, "a", BOXES, "row_group_rows 40").await;
    assert_eq!(counter(limited, COUNT, "cells_read_in_place").await, 0);
    assert!(counter(limited, COUNT, "spilled_rows").await > 0);
    assert_agree(whole, limited, COUNT).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sorted_crowded_and_huge_rows_are_joined_on_disk() {
    let [whole, limited] = [&session(), &limited_to("60K").await];
    let huge = "SELECT 1000 + value, 1, ST_Expand(ST_Point(value * 13, 90 - value * 11), 200) FROM range(8)";
    let equal = "SELECT 1000 + value, 1, ST_MakeEnvelope(6, 6, 9, 9) FROM range(300)";
    let mut spilled = Vec::new();
    for boxes in [
        BOXES.to_owned(),
        format!("{BOXES} UNION ALL {huge}"),
        format!("{BOXES} UNION ALL {equal}"),
        format!("FROM ({BOXES}) ORDER BY ST_XMin(g)"),
    ] {
        for session in [whole, limited] {
            run(session, &format!("CREATE OR REPLACE TABLE a AS {boxes}")).await;
            run(session, &format!("CREATE OR REPLACE TABLE b AS {PROBES}")).await;
        }
        spilled.push(counter(limited, COUNT, "spilled_bytes").await);
        for sql in [COUNT, &SHAPES[3].replace("{}", CONDITIONS[0])] {
            assert_agree(whole, limited, sql).await;
        }
    }
    // The eight huge boxes draw one more copy of the probe side together, and not one each. That
    // doubles the rows on disk, and smaller blocks add a little more.
    assert!(spilled[0] > 0 && spilled[1] < 3 * spilled[0], "{spilled:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_probes_of_one_crowded_cell_are_shared_out() {
    let [whole, limited] = [&session(), &limited_to("60K").await];
    let crowd =
        "SELECT value AS id, 0 AS key, ST_Point(value % 7, value % 11) AS g FROM range(9000)";
    for session in [whole, limited] {
        run(session, &format!("CREATE TABLE a AS {BOXES}")).await;
        run(session, &format!("CREATE TABLE b AS {crowd}")).await;
    }
    for shape in SHAPES {
        assert_agree(whole, limited, &shape.replace("{}", CONDITIONS[0])).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_cuts_a_large_build_side_into_fragments() {
    let cluster = Cluster::start();
    let folder = TempDir::new().unwrap();
    let both = [&session(), &cluster.session()];
    let [local, remote] = both;
    store(&both, &folder, "a", BOXES, "row_group_rows 100").await;
    store(&both, &folder, "b", PROBES, "row_group_rows 500").await;
    // Half of `a` fits in this, and all of it does not.
    run(remote, "SET craton.join_memory = '200K'").await;
    let twice = "SELECT a.id, b.id, c.id FROM b JOIN a ON ST_Contains(a.g, b.g)
        JOIN a c ON ST_Touches(c.g, b.g)";
    let limited = "SELECT a.id, b.id FROM a LEFT JOIN (FROM b ORDER BY id LIMIT 2000) b ON ST_Contains(a.g, b.g)";
    let apart = "SELECT count(*) FROM a JOIN b ON ST_Contains(a.g, ST_Translate(b.g, 1000, 0))";
    for sql in joins().chain([twice, limited, apart].map(str::to_owned)) {
        // A probe row's matches may be in any fragment, so no task could tell that it has none.
        let plan = explain(remote, &sql).await;
        assert_eq!(plan.contains("FragmentExec"), !sql.contains("RIGHT"), "{plan}");
        assert_agree(local, remote, &sql).await;
        assert_eq!(remote.take_warnings(), local.take_warnings(), "{sql}");
    }
    run(remote, apart).await;
    assert_eq!(remote.take_warnings().len(), 1);
}
