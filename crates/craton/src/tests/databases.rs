//! Sessions that share a database. Each opens it by itself, as another process would.

use std::path::Path;

use super::csv;
use crate::{AccessPolicy, CatalogError, Session};

fn open(folder: &Path) -> Session {
    Session::builder().database(folder.join("test.ducklake")).build().unwrap()
}

async fn run(session: &Session, script: &str) {
    for sql in script.split(';') {
        session.sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}

async fn sqlstate(session: &Session, sql: &str) -> Option<&'static str> {
    let error = session.sql(sql).await.err()?;
    Some(error.external::<CatalogError>().unwrap_or_else(|| panic!("{sql}: {error}")).sqlstate)
}

fn parquet_files(folder: &Path) -> usize {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries
        .map(|path| {
            if path.is_dir() {
                parquet_files(&path)
            } else {
                usize::from(path.extension().is_some_and(|it| it == "parquet"))
            }
        })
        .sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_reads_one_snapshot_and_hides_its_changes() {
    let folder = tempfile::tempdir().unwrap();
    let [reader, writer] = [(); 2].map(|()| open(folder.path()));
    run(&writer, "CREATE TABLE t AS SELECT 1 AS n; BEGIN; INSERT INTO t VALUES (2)").await;
    run(&reader, "BEGIN").await;
    assert_eq!(csv(&reader, "FROM t").await.unwrap(), "n\n1");
    run(&writer, "COMMIT; DELETE FROM t WHERE n = 1; VACUUM FULL").await;
    assert_eq!(csv(&reader, "FROM t").await.unwrap(), "n\n1");
    run(&reader, "COMMIT").await;
    assert_eq!(csv(&reader, "FROM t").await.unwrap(), "n\n2");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_conflicting_transactions_the_second_fails() {
    for (first, second, conflicts) in [
        ("INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4)", false),
        ("INSERT INTO t VALUES (3)", "DELETE FROM t WHERE n = 1", false),
        ("VACUUM FULL t", "INSERT INTO t VALUES (3)", false),
        ("DROP TABLE keyed", "DELETE FROM t", false),
        ("UPDATE t SET n = 5 WHERE n = 1", "UPDATE t SET n = 6 WHERE n = 1", true),
        ("VACUUM FULL t", "DELETE FROM t WHERE n = 1", true),
        ("INSERT INTO t VALUES (3)", "VACUUM FULL t", true),
        ("INSERT INTO keyed VALUES (1)", "INSERT INTO keyed VALUES (1)", true),
        ("INSERT INTO t VALUES (1)", "ALTER TABLE t ADD UNIQUE (n)", true),
        ("ALTER TABLE t ALTER COLUMN n SET NOT NULL", "INSERT INTO t VALUES (NULL)", true),
        ("ALTER TABLE t RENAME TO u", "INSERT INTO t VALUES (3)", true),
        ("DROP TABLE t", "INSERT INTO t VALUES (3)", true),
        ("CREATE VIEW u AS SELECT 1", "CREATE TABLE u (n int)", true),
        ("DROP SCHEMA s", "CREATE TABLE s.u (n int)", true),
        ("CREATE TABLE s.u (n int)", "DROP SCHEMA s", true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let [winner, loser] = [(); 2].map(|()| open(folder.path()));
        let tables = "CREATE TABLE t AS SELECT value AS n FROM range(3); CREATE TABLE keyed (n int PRIMARY KEY)";
        run(&winner, &format!("BEGIN; CREATE SCHEMA s; {tables}; COMMIT")).await;
        run(&loser, &format!("BEGIN; {second}")).await;
        run(&winner, first).await;
        let files = parquet_files(folder.path());
        let expected = conflicts.then_some(CatalogError::CONFLICT);
        assert_eq!(sqlstate(&loser, "COMMIT").await, expected, "{second} after {first}");
        assert!(!conflicts || parquet_files(folder.path()) == files, "{second} left files");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_confined_session_changes_the_database_only_if_it_may_write() {
    let folder = tempfile::tempdir().unwrap();
    let owner = open(folder.path());
    run(&owner, "CREATE TABLE t AS SELECT 1 AS n").await;
    let client = owner.sibling_with(AccessPolicy::NOTHING).unwrap();
    run(&client, "CREATE TEMP TABLE mine AS FROM t; INSERT INTO mine VALUES (2)").await;
    for sql in [
        "CREATE TABLE u (n int)",
        "CREATE VIEW u AS SELECT 1",
        "CREATE SCHEMA s",
        "INSERT INTO t VALUES (2)",
        "EXPLAIN ANALYZE DELETE FROM t",
        "ALTER TABLE t ADD COLUMN m int",
        "COMMENT ON TABLE t IS 'mine'",
        "TRUNCATE t",
        "DROP TABLE t",
        "VACUUM FULL",
        "CALL expire_snapshots('0 days')",
    ] {
        assert_eq!(sqlstate(&client, sql).await, Some(CatalogError::READ_ONLY), "{sql}");
    }
    assert!(owner.sql("FROM mine").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_confined_session_cannot_write_over_the_databases_files() {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    let client =
        open(&inner).sibling_with(AccessPolicy::confined_to(folder.path(), true).unwrap()).unwrap();
    run(&client, "CREATE TABLE t AS SELECT 1 AS n; COPY t TO 'inner/t.csv'").await;
    for path in [
        "inner/",
        "inner/test.ducklake",
        "inner/test.ducklake-journal",
        "inner/test.ducklake.files/main/t/a.csv",
    ] {
        let error = csv(&client, &format!("COPY t TO '{path}' (format 'csv')")).await.unwrap_err();
        assert!(error.to_string().contains("the server's database is there"), "{error}");
    }
}
