use datafusion::arrow::datatypes::DataType;

use super::{csv, session_after, write_file};
use crate::{Frame, Statement};

const TABLE: [&str; 2] = ["CREATE TABLE t (id serial, n int)", "INSERT INTO t (n) VALUES (1), (2)"];

#[tokio::test]
async fn explaining_a_change_shows_its_plan_and_changes_nothing() {
    let session = session_after(&TABLE).await;
    for (change, node) in [
        ("INSERT INTO t (n) VALUES (3)", "WriteExec: insert into t"),
        ("UPDATE t SET n = 0 WHERE id = 1", "WriteExec: update t"),
        (
            "WITH c AS (SELECT 1 AS id) DELETE FROM t USING c WHERE t.id = c.id",
            "WriteExec: delete from t",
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
async fn changes_from_several_tasks_are_all_kept() {
    let session = session_after(&TABLE).await;
    let updates = (0..8).map(|_| session.sql("UPDATE t SET n = n + 10 WHERE id = 2"));
    futures::future::try_join_all(updates).await.unwrap();
    session.sql("EXPLAIN ANALYZE UPDATE t SET n = n + 100 WHERE id = 2").await.unwrap();
    assert_eq!(csv(&session, "FROM t").await.unwrap(), "id,n\n1,1\n2,182");
}

#[tokio::test]
async fn describing_a_change_gives_its_types_and_changes_nothing() {
    let session = session_after(&TABLE).await;
    for change in [
        "INSERT INTO t VALUES ($2, $1) RETURNING id",
        "UPDATE t SET n = $1 WHERE id = $2 RETURNING id",
    ] {
        let description = session.describe(Statement::parse(change).unwrap()).await.unwrap();
        assert_eq!(description.parameter_types, [Some(DataType::Int32), Some(DataType::Int32)]);
        assert_eq!(description.schema.field(0).name(), "id");
    }
    assert_eq!(session.row_count("public", "t").await.unwrap(), Some(2));
}

#[tokio::test]
async fn batches_of_text_are_inserted_as_their_columns_types() {
    let table =
        "CREATE TABLE t (id serial PRIMARY KEY, n int DEFAULT 4, geom geometry(Point, 4326))";
    let session = session_after(&[table]).await;
    let texts = session.datafusion().sql("VALUES ('POINT(1 2)'), ('POINT(3 -4)')").await.unwrap();
    let texts = texts.execute_stream().await.unwrap();
    assert_eq!(session.insert_batches("t".into(), &["geom".to_owned()], texts).await.unwrap(), 2);

    assert_eq!(csv(&session, "SELECT id, n FROM t").await.unwrap(), "id,n\n1,4\n2,4");
    assert_eq!(session.extent("public", "t", "geom").await.unwrap(), Some([1.0, -4.0, 3.0, 2.0]));
    let [listed] = &session.tables().await.unwrap()[..] else { panic!("there is not one table") };
    assert_eq!(listed.keys[0].name, "t_pkey");
    assert!(listed.columns[0].is_serial);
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
