//! Skipping Parquet row groups: what is skipped, and that no answer changes.

use crate::parquet_files::write;
use crate::support::{counter, run, session};

/// Ten row groups of a hundred points each, along the x axis.
const POINTS: &str =
    "SELECT value AS id, value + 0.0 AS x, 1.0 AS y, ST_Point(value, 1, 3857) AS geometry,
    {'xmin': value + 0.0, 'ymin': 1.0, 'xmax': value + 0.0, 'ymax': 1.0} AS bbox FROM range(1000)";

const COVERED: &str = r#"{"encoding": "WKB", "crs": null, "covering": {"bbox": {
    "xmin": ["bbox", "xmin"], "ymin": ["bbox", "ymin"], "xmax": ["bbox", "xmax"], "ymax": ["bbox", "ymax"]}}}"#;

#[tokio::test(flavor = "multi_thread")]
async fn row_groups_outside_a_window_are_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let session = session();
    run(&session, "SET datafusion.execution.target_partitions = 1").await;
    run(&session, "CREATE TABLE zones AS SELECT value AS id, ST_MakeEnvelope(value * 10 + 50, 0, value * 10 + 60, 2) AS g FROM range(10)").await;
    for (name, geo_column, geometry) in [
        ("native", None, "geometry"),
        ("covered", Some(COVERED), "geometry"),
        ("plain", None, "ST_Point(x, y)"),
    ] {
        let path = folder.path().join(format!("{name}.parquet"));
        write(&path, POINTS, geo_column).await;
        for (rest, count, pruned) in [
            ("WHERE ST_Intersects(@, ST_MakeEnvelope(199, 0, 300, 1))", "102", 7),
            ("WHERE ST_Contains((SELECT g FROM zones WHERE id = 9), @)", "9", 9),
            ("WHERE ST_DWithin(@, ST_Point(250, 1), 50)", "101", 8),
            ("WHERE ST_Distance(ST_Point(250, 1), @) < 50 AND id > 210", "89", 8),
            ("WHERE NOT ST_Intersects(@, ST_MakeEnvelope(199, 0, 300, 1))", "898", 0),
            ("WHERE ST_Intersects(@, ST_Point(5, 1)) OR id = 999", "2", 0),
            ("JOIN zones z ON ST_Contains(z.g, @)", "90", 8),
            ("JOIN zones z ON ST_DWithin(z.g, @, 60) AND z.id = 9", "131", 7),
            ("LEFT JOIN zones z ON ST_Contains(z.g, @)", "1000", 0),
        ] {
            let sql = format!(
                "SELECT count(*) FROM '{}' {}",
                path.display(),
                rest.replace('@', geometry)
            );
            assert_eq!(run(&session, &sql).await, [count], "{sql}");
            assert_eq!(counter(&session, &sql, "row_groups_pruned").await, pruned, "{sql}");
        }
    }
}

#[tokio::test]
async fn a_file_is_skipped_by_its_box_only_if_craton_wrote_it() {
    let folder = tempfile::tempdir().unwrap();
    let session = session();
    let path = folder.path().join("points.parquet");
    let point = "SELECT ST_Point(175, 1) AS geometry";
    let sql = format!(
        "SELECT count(*) FROM '{}' WHERE ST_Intersects(geometry, ST_MakeEnvelope(-180, 0, -170, 9))",
        path.display()
    );
    run(&session, &format!("COPY ({point}) TO '{}' (covering false)", path.display())).await;
    assert_eq!(counter(&session, &sql, "row_groups_pruned").await, 1);
    write(&path, point, Some(r#"{"encoding": "WKB", "bbox": [170, 0, 179, 9]}"#)).await;
    assert_eq!(counter(&session, &sql, "row_groups_pruned").await, 0);
}

#[tokio::test]
async fn statistics_do_not_hide_nan() {
    let folder = tempfile::tempdir().unwrap();
    let session = session();
    let path = folder.path().join("numbers.parquet");
    write(
        &path,
        "SELECT CASE value WHEN 5 THEN 'NaN'::double ELSE value END AS x FROM range(1000)",
        None,
    )
    .await;
    for (condition, count, pruned) in [("x > 990", "10", 0), ("x BETWEEN 150 AND 160", "11", 9)] {
        let sql = format!("SELECT count(*) FROM '{}' WHERE {condition}", path.display());
        assert_eq!(run(&session, &sql).await, [count]);
        assert_eq!(counter(&session, &sql, "row_groups_pruned").await, pruned);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_skipped_beneath_a_step_that_counts_rows() {
    let folder = tempfile::tempdir().unwrap();
    let session = session();
    let path = folder.path().join("points.parquet");
    write(&path, POINTS, None).await;
    let file = format!("'{}'", path.display());
    run(
        &session,
        "CREATE TABLE zone AS SELECT 820 AS id, ST_MakeEnvelope(810, 0, 830, 2, 3857) AS g",
    )
    .await;
    // On one thread, a limit keeps the same rows every time.
    run(&session, "SET datafusion.execution.target_partitions = 1").await;
    run(&session, &format!("CREATE TABLE held AS SELECT * FROM {file}")).await;
    for step in [
        "SELECT id, x, y FROM @ LIMIT 150",
        "SELECT id, x, y FROM @ LIMIT 150 OFFSET 20",
        "SELECT id, x, y FROM @ WHERE id % 2 = 0 LIMIT 75",
        "SELECT id, x, y FROM @ ORDER BY x LIMIT 150",
        "SELECT DISTINCT id, x, y FROM @ LIMIT 150",
        // A union's operands run side by side, so its own limit needs an order.
        "SELECT id, x, y FROM @ UNION ALL SELECT id, x, y FROM @ ORDER BY id LIMIT 150",
        "(SELECT id, x, y FROM @ LIMIT 150) UNION ALL (SELECT id, x, y FROM @ LIMIT 50)",
        "SELECT DISTINCT ON (id % 100) id, x, y FROM @ ORDER BY id % 100, id",
        "SELECT id, x, y FROM (SELECT *, row_number() OVER (ORDER BY id) AS n FROM @) w WHERE n < 150",
        "SELECT min(id) AS id, min(x) AS x, y FROM @ GROUP BY y, id % 100",
    ] {
        for above in [
            "SELECT count(*) FROM zone z JOIN (#) p ON ST_Intersects(z.g, ST_Point(x, y, 3857))",
            "SELECT count(*) FROM zone z JOIN (#) p ON z.id = p.id",
            "SELECT x FROM (#) p ORDER BY x DESC LIMIT 2",
            "SELECT max(id) FROM (#) p",
        ] {
            let [stored, held] =
                [&file, "held"].map(|table| above.replace('#', &step.replace('@', table)));
            assert_eq!(run(&session, &stored).await, run(&session, &held).await, "{stored}");
        }
    }
}
