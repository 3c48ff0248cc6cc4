use super::{csv, session_after, write_file};
use crate::{Frame, Statement};

const TABLE: [&str; 2] = ["CREATE TABLE t (id serial, n int)", "INSERT INTO t (n) VALUES (1), (2)"];

#[tokio::test]
async fn explaining_a_change_shows_its_plan_and_changes_nothing() {
    let session = session_after(&TABLE).await;
    for (change, node) in [
        ("INSERT INTO t (n) VALUES (3)", "DataSinkExec: sink=Table"),
        ("UPDATE t SET n = 0 WHERE id = 1", "DataSinkExec: sink=Update: table=t, columns=[n]"),
        (
            "WITH c AS (SELECT 1 AS id) DELETE FROM t USING c WHERE t.id = c.id",
            "sink=Delete: table=t",
        ),
    ] {
        let plan = csv(&session, &format!("EXPLAIN {change}")).await.unwrap();
        assert!(plan.contains(node), "{plan}");
    }
    session.sql("INSERT INTO t (n) VALUES (4)").await.unwrap();
    assert_eq!(csv(&session, "FROM t").await.unwrap(), "id,n\n1,1\n2,2\n3,4");
}

#[tokio::test]
async fn explaining_a_copy_writes_nothing_unless_it_is_analyzed() {
    let session = session_after(&TABLE).await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    let copy = format!("COPY (FROM t ORDER BY n DESC) TO '{}' (header false)", path.display());

    let plan = csv(&session, &format!("EXPLAIN {copy}")).await.unwrap();
    assert!(plan.contains("WriteExec") && plan.contains("SortExec"), "{plan}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    csv(&session, &format!("EXPLAIN ANALYZE {copy}")).await.unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "2,2\n1,1\n");
}

#[tokio::test]
async fn a_change_applies_to_the_rows_that_the_table_has_when_it_runs() {
    let session = session_after(&TABLE).await;
    let update = session.sql("EXPLAIN ANALYZE UPDATE t SET n = n * 10 WHERE n > 1").await.unwrap();
    let stale_plan = update.physical_plan().await.unwrap();
    session.sql("DELETE FROM t WHERE id = 1").await.unwrap();
    session.sql("INSERT INTO t (n) VALUES (3)").await.unwrap();

    datafusion::physical_plan::collect(stale_plan, session.datafusion().task_ctx()).await.unwrap();
    assert_eq!(csv(&session, "FROM t").await.unwrap(), "id,n\n2,20\n3,30");
}

#[tokio::test]
async fn a_command_runs_once_however_often_its_result_is_read() {
    let session = session_after(&[TABLE[0], "PREPARE add AS INSERT INTO t (n) VALUES ($1)"]).await;
    for insert in ["INSERT INTO t (n) WITH c AS (SELECT 1 AS n) SELECT n FROM c", "EXECUTE add(2)"]
    {
        let result =
            Frame::sql(&session, Statement::parse(insert).unwrap(), Vec::new()).await.unwrap();
        result.collect().await.unwrap();
        result.collect().await.unwrap();
        // A missing column makes a frame plan its inputs again.
        assert!(result.select(&["missing"]).await.is_err());
    }
    assert_eq!(csv(&session, "FROM t").await.unwrap(), "id,n\n1,1\n2,2");
}

#[tokio::test]
async fn a_view_is_planned_from_its_own_definition_at_each_use() {
    let folder = tempfile::tempdir().unwrap();
    let path = write_file(folder.path(), "a.csv", "a\n1\n");
    let session = session_after(&[&format!("CREATE VIEW v AS FROM {path}")]).await;
    write_file(folder.path(), "a.csv", "a,b\n2,3\n");
    assert_eq!(csv(&session, "FROM v").await.unwrap(), "a,b\n2,3");

    let definition = "SELECT definition FROM information_schema.views WHERE table_name = 'v'";
    assert!(csv(&session, definition).await.unwrap().contains(&path));
    assert!(session.sql("CREATE VIEW v AS SELECT 4 AS a").await.is_err());
    session.sql("CREATE OR REPLACE VIEW v AS SELECT 4 AS a").await.unwrap();
    assert_eq!(csv(&session, "FROM v").await.unwrap(), "a\n4");
}
