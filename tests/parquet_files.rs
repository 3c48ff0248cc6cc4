//! Parquet and GeoParquet files, folders and globs as tables.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use crate::support::{run, session, try_run};

/// Writes a query's rows. With `geo_column`, its `geometry` is GeoParquet described by that JSON;
/// without, any geometry keeps its GeoArrow metadata and becomes Parquet's own type.
pub async fn write(path: &Path, sql: &str, geo_column: Option<&str>) {
    let batches = session().sql(sql).await.unwrap().collect().await.unwrap();
    let plain = |field: &Arc<Field>| Field::new(field.name(), field.data_type().clone(), true);
    let mut schema = batches[0].schema();
    let mut properties = WriterProperties::builder().set_max_row_group_row_count(Some(100));
    if let Some(column) = geo_column {
        schema = Arc::new(Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>()));
        let geo = format!(
            r#"{{"version": "1.1.0", "primary_column": "geometry", "columns": {{"geometry": {column}}}}}"#
        );
        properties =
            properties.set_key_value_metadata(Some(vec![KeyValue::new("geo".into(), geo)]));
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = ArrowWriter::try_new(
        fs::File::create(path).unwrap(),
        schema.clone(),
        Some(properties.build()),
    )
    .unwrap();
    for batch in batches {
        writer
            .write(&RecordBatch::try_new(schema.clone(), batch.columns().to_vec()).unwrap())
            .unwrap();
    }
    writer.close().unwrap();
}

async fn error_of(sql: &str) -> String {
    try_run(&session(), sql).await.unwrap_err().to_string()
}

const POINT: &str = "SELECT ST_Point(1, 2) AS geometry";
const MERCATOR: &str = r#"{"encoding": "WKB", "crs": {"id": {"authority": "EPSG", "code": 3857}}}"#;

#[tokio::test]
async fn the_crs_comes_from_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("points.parquet");
    for (sql, geo_column, expected) in [
        (POINT, Some(r#"{"encoding": "WKB"}"#), "GEOMETRY(EPSG:4326)"),
        (POINT, Some(r#"{"encoding": "WKB", "crs": null}"#), "GEOMETRY"),
        (POINT, Some(MERCATOR), "GEOMETRY(EPSG:3857)"),
        (POINT, Some(r#"{"encoding": "WKB", "edges": "spherical"}"#), "GEOGRAPHY(EPSG:4326)"),
        (
            POINT,
            Some(r#"{"encoding": "WKB", "crs": {"name": "Site grid"}}"#),
            "GEOMETRY(\"Site grid\")",
        ),
        ("SELECT ST_Point(1, 2, 27700) AS geometry", None, "GEOMETRY(EPSG:27700)"),
    ] {
        write(&path, sql, geo_column).await;
        assert_eq!(
            run(&session(), &format!("DESCRIBE '{}'", path.display())).await,
            [format!("geometry {expected}")]
        );
        assert_eq!(
            run(&session(), &format!("SELECT * FROM '{}'", path.display())).await,
            ["POINT(1 2)"]
        );
    }
}

#[tokio::test]
async fn files_match_by_column_name_and_types_widen() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().display();
    write(
        &folder.path().join("a #1 [x].parquet"),
        r#"SELECT 1::int AS id, 3 AS "COST", 'x' AS tag"#,
        None,
    )
    .await;
    write(&folder.path().join("more/b.PARQUET"), r#"SELECT 4.5 AS "COST", 5000000000 AS id"#, None)
        .await;
    fs::write(folder.path().join("_SUCCESS"), "").unwrap();
    for path in [format!("{base}"), format!("{base}/**/*.[pP]*")] {
        let rows =
            run(&session(), &format!("SELECT id, cost, tag FROM '{path}' ORDER BY id")).await;
        assert_eq!(rows, ["1 3.0 x", "5000000000 4.5 NULL"]);
    }
    assert_eq!(
        run(&session(), &format!("SELECT id FROM \"{base}/a #1 [x].parquet\"")).await,
        ["1"]
    );

    write(&folder.path().join("c.parquet"), r#"SELECT 9007199254740993 AS "COST""#, None).await;
    assert!(
        error_of(&format!("SELECT * FROM '{base}'"))
            .await
            .contains("9007199254740993 would be rounded")
    );
    fs::write(folder.path().join("d.parquet.gz"), "").unwrap();
    assert!(
        error_of(&format!("SELECT * FROM '{base}'")).await.contains("d.parquet.gz: it is cut off")
    );
}

#[tokio::test]
async fn files_in_two_crss_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a.parquet"), POINT, Some(r#"{"encoding": "WKB"}"#)).await;
    write(&folder.path().join("b.parquet"), POINT, Some(MERCATOR)).await;
    let cause = error_of(&format!("SELECT * FROM '{}'", folder.path().display())).await;
    assert!(
        ["EPSG:4326", "a.parquet", "EPSG:3857", "b.parquet"]
            .iter()
            .all(|part| cause.contains(part)),
        "{cause}"
    );
}

#[tokio::test]
async fn a_view_sees_files_as_they_are_now() {
    let folder = tempfile::tempdir().unwrap();
    let session = session();
    write(&folder.path().join("a.parquet"), "SELECT * FROM range(250)", None).await;
    run(
        &session,
        &format!("CREATE VIEW v AS SELECT * FROM '{}/*.parquet'", folder.path().display()),
    )
    .await;
    write(&folder.path().join("b.parquet"), "SELECT * FROM range(50)", None).await;
    assert_eq!(run(&session, "SELECT count(*), sum(value) FROM v").await, ["300 32350"]);
}

#[tokio::test]
async fn damage_is_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shapes.parquet");
    let query = format!("SELECT max(ST_NPoints(geometry)) FROM '{}'", path.display());
    write(&path, "SELECT X'0102000000FFFFFF7F00' AS geometry", Some(MERCATOR)).await;
    let cause = error_of(&query).await;
    assert!(
        cause.contains("shapes.parquet: row 1, column geometry")
            && cause.contains("claims 2147483647 points"),
        "{cause}"
    );

    write(&path, "SELECT ST_Point(value, 0) AS geometry FROM range(500)", Some(MERCATOR)).await;
    let mut bytes = fs::read(&path).unwrap();
    bytes[4..40].fill(0xff);
    for damaged in [&bytes[..], &bytes[..bytes.len() / 2]] {
        fs::write(&path, damaged).unwrap();
        let cause = error_of(&query).await;
        assert!(cause.contains("shapes.parquet"), "{cause}");
    }
}
