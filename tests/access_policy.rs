//! A confined session and a free one in the same process.

use std::fs;
use std::path::Path;

use craton::{AccessPolicy, Session};
use tempfile::TempDir;

use crate::support::{root, run, session, try_run};

/// A folder with a secret, and within it one that is served. That one's name would be a glob.
fn folders() -> TempDir {
    let outer = tempfile::tempdir().unwrap();
    let served = outer.path().join("served[1]");
    fs::create_dir(&served).unwrap();
    fs::write(served.join("open.csv"), "word\nshown\n").unwrap();
    fs::write(outer.path().join("secret.csv"), "word\nhidden\n").unwrap();
    for raster in [served.join("open.asc"), outer.path().join("secret.asc")] {
        fs::copy(root().join("examples/data/slope.asc"), raster).unwrap();
    }
    outer
}

fn confined(outer: &Path, allows_writes: bool) -> Session {
    let access = AccessPolicy::confined_to(&outer.join("served[1]"), allows_writes).unwrap();
    Session::builder().access_policy(access).build().unwrap()
}

async fn assert_refused(session: &Session, sql: &str, cause: &str) {
    let error = try_run(session, sql).await.expect_err(sql).to_string();
    assert!(error.contains(cause), "{sql}: {error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_confined_session_is_kept_to_its_folder() {
    let outer = folders();
    let working_folder = std::env::current_dir().unwrap();
    let confined = confined(outer.path(), false);
    let free = session();
    assert_eq!(std::env::current_dir().unwrap(), working_folder);

    for path in ["open.csv", "*.csv"] {
        let sql = format!("SELECT word, file FROM read('{path}', source_column => 'file')");
        assert_eq!(run(&confined, &sql).await, ["shown open.csv"]);
    }
    assert_eq!(run(&confined, "SELECT RS_Value('open.asc', ST_Point(0.5, 0.5))").await, ["4.0"]);

    let outer = outer.path().display();
    for (sql, answer) in [
        (format!("SELECT word FROM '{outer}/secret.csv'"), "hidden"),
        (format!("SELECT RS_Value('{outer}/secret.asc', ST_Point(0.5, 0.5))"), "4.0"),
        (format!("SELECT count(*) FROM polygonize('{outer}/secret.asc')"), "6"),
    ] {
        assert_eq!(run(&free, &sql).await, [answer]);
        assert_refused(&confined, &sql, "outside the folder").await;
        assert_refused(&confined.sibling().unwrap(), &sql, "outside the folder").await;
    }
    assert_refused(&confined, &format!("FROM 'file://{outer}/secret.csv'"), "no URL").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_session_has_its_own_right_to_write() {
    let outer = folders();
    let reader = confined(outer.path(), false);
    let writer = confined(outer.path(), true);
    let copy = |path: &str| format!("COPY (SELECT 7 AS n) TO '{path}'");

    assert_refused(&reader, &copy("new.csv"), "read-only").await;
    run(&writer, &copy("new.csv")).await;
    assert_eq!(run(&reader, "FROM 'new.csv'").await, ["7"]);

    let outside = outer.path().join("new.csv");
    assert_refused(&writer, &copy(outside.to_str().unwrap()), "outside the folder").await;
    assert!(!outside.exists());
    run(&session(), &copy(outside.to_str().unwrap())).await;
    assert!(outside.exists());
}

/// GDAL keeps all its drivers here, since no server has removed any.
#[tokio::test(flavor = "multi_thread")]
async fn a_confined_session_opens_no_format_that_names_other_files() {
    let outer = folders();
    let served = outer.path().join("served[1]");
    let vrt = format!(
        r#"<VRTDataset rasterXSize="3" rasterYSize="2"><VRTRasterBand dataType="Byte" band="1">
           <SimpleSource><SourceFilename>{}/secret.asc</SourceFilename></SimpleSource>
           </VRTRasterBand></VRTDataset>"#,
        outer.path().display()
    );
    fs::write(served.join("view.vrt"), &vrt).unwrap();
    fs::write(served.join("open.asc.msk"), &vrt).unwrap();
    let count =
        |name: &str| format!("SELECT count(*) FROM polygonize('{}/{name}')", served.display());

    let confined = confined(outer.path(), false);
    assert_refused(&confined, &count("view.vrt"), "does not read").await;
    assert_refused(&confined, &count("open.asc"), "does not read").await;
    assert_eq!(run(&session(), &count("view.vrt")).await, ["6"]);
}
