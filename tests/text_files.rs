//! Text files too large to infer a schema from whole, whose late rows do not fit the sample.

use std::fmt::Write;

use futures::TryStreamExt;

use crate::support::{run, session};

const ROWS: usize = 60_000;

/// A file of over 4 MiB whose last line alone is `last`.
fn file(
    extension: &str,
    header: &str,
    line: impl Fn(usize) -> String,
    last: &str,
) -> tempfile::NamedTempFile {
    let mut text = header.to_owned();
    (0..ROWS).for_each(|row| writeln!(text, "{:80}", line(row)).unwrap());
    let file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    std::fs::write(file.path(), text + last).unwrap();
    file
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_value_widens_its_column() {
    let file = file(".csv", "n,rare\n", |_| "1,".to_owned(), "0.5,7\n");
    let session = session();
    let path = file.path().display();
    assert_eq!(run(&session, &format!("SELECT sum(n) FROM '{path}'")).await, ["60000.5"]);
    assert_eq!(run(&session, &format!("SELECT sum(rare) FROM '{path}'")).await, ["7"]);

    // A stream waits until it is sure of its types, unless it is told to rely on the sample.
    run(&session, "SET datafusion.execution.target_partitions = 1").await;
    let stream = async |source: String| {
        let rows = session.sql(&format!("SELECT n FROM {source}")).await?.stream().await?;
        rows.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await
    };
    assert_eq!(stream(format!("'{path}'")).await.unwrap(), ROWS + 1);
    let error: craton::Error =
        stream(format!("read('{path}', infer => 'sample')")).await.unwrap_err();
    assert!(error.to_string().contains("line 60002, column n"), "{error}");
    assert!(error.help().unwrap().contains("infer => 'all'"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_property_can_be_named() {
    let feature = |properties: &str| {
        format!(r#"{{"type": "Feature", "geometry": null, "properties": {properties}}}"#)
    };
    let file = file(".geojsonl", "", |_| feature("{}"), &feature(r#"{"Lanes": 3}"#));
    assert_eq!(
        run(&session(), &format!("SELECT count(*), sum(lanes) FROM '{}'", file.path().display()))
            .await,
        ["60001 3"]
    );
}
