//! The session's thread pool, as queries use it.

use std::num::NonZeroUsize;

use craton::Session;
use craton_types::Settings;
use futures::StreamExt;

use crate::support::run;

/// Discs that overlap their neighbours, with enough vertices in each group for a dissolve to share them out.
const DISCS: &str = "CREATE VIEW discs AS
    SELECT x % 4 AS kind, ST_Buffer(ST_Point(x / 4, 10 * (x % 4)), 0.7) AS geometry FROM range(800) t(x)";
const DISSOLVE: &str = "SELECT ST_NumGeometries(ST_Union_Agg(geometry)) FROM discs GROUP BY kind";
const CLIPPED_TWICE: &str = "SELECT count(*) FROM clip(
    (SELECT * FROM clip(points, (SELECT ST_MakeEnvelope(0, -1, 50000.5, 1) AS geometry))),
    (SELECT ST_MakeEnvelope(10000.5, -1, 90000, 1) AS geometry))";

async fn session_with(threads: usize) -> Session {
    let session = Session::builder().threads(NonZeroUsize::new(threads).unwrap()).build().unwrap();
    run(&session, DISCS).await;
    run(
        &session,
        "CREATE VIEW points AS SELECT ST_Point(x, 0) AS geometry FROM range(200000) t(x)",
    )
    .await;
    session
}

fn started_threads(session: &Session) -> usize {
    Settings::of(session.datafusion().copied_config().options()).pool.started_threads()
}

#[tokio::test]
async fn each_session_starts_its_own_number_of_workers_and_only_for_large_work() {
    for (threads, workers) in [(1, 0), (2, 2), (3, 3)] {
        let session = session_with(threads).await;
        let small =
            "SELECT ST_Area(ST_Union_Agg(ST_MakeEnvelope(x, 0, x + 2, 1))) FROM range(3) t(x)";
        assert_eq!(run(&session, small).await, ["4.0"]);
        assert_eq!(started_threads(&session), 0);

        // More partitions do not mean more workers.
        run(&session, "SET datafusion.execution.target_partitions = 8").await;
        assert_eq!(run(&session, DISSOLVE).await, ["1"; 4]);
        assert_eq!(started_threads(&session), workers);
        assert_eq!(started_threads(&session.sibling().unwrap()), workers);
    }
}

#[tokio::test]
async fn analyses_that_wait_for_input_or_a_reader_hold_no_workers() {
    let session = session_with(2).await;
    let all = "SELECT * FROM clip(points, (SELECT ST_MakeEnvelope(-1, -1, 1e6, 1) AS geometry))";
    let plan = session.sql(all).await.unwrap().physical_plan().await.unwrap();
    let mut unread = plan.execute(0, session.datafusion().task_ctx()).unwrap();
    unread.next().await.unwrap().unwrap();
    assert_eq!(started_threads(&session), 2);

    assert_eq!(run(&session, CLIPPED_TWICE).await, ["40000"]);
    assert_eq!(run(&session, DISSOLVE).await, ["1"; 4]);
}
