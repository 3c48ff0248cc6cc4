//! Warnings, progress and cancellation belong to one query, whatever else its session runs.

use craton::{Frame, Query, Session};
use futures::{StreamExt, TryStreamExt};

use crate::support::{root, run, session};

const CANCELLED: &str = "the query was cancelled";
const ENDLESS: &str = "range(1000000000000000)";

/// A join whose points begin at `x`. It warns, and names `x`, if they lie far from its squares.
fn join_from(x: u32) -> String {
    format!(
        "SELECT count(*) FROM (SELECT ST_MakeEnvelope(value, 0, value + 1, 1, 4326) AS g FROM range(9)) z
         JOIN range(100) p ON ST_Contains(z.g, ST_Point({x} + p.value, 1))"
    )
}

fn airports() -> String {
    root().join("examples/data/airports.csv").display().to_string()
}

async fn plan(session: &Session, sql: &str) -> Query {
    session.sql(sql).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_queries_keep_their_own_warnings() {
    let session = session();
    let near = plan(&session, &join_from(5)).await;
    let far = plan(&session, &join_from(500_000)).await;
    let farther = plan(&session, &join_from(700_000)).await;
    let runs = [&near, &far, &farther].map(|query| query.clone().collect());
    futures::future::try_join_all(runs).await.unwrap();

    assert_eq!(session.take_warnings().len(), 2);
    assert_eq!(session.take_warnings(), [""; 0]);
    assert_eq!(near.warnings(), [""; 0]);
    for (query, corner) in [(far, "(500000 1"), (farther, "(700000 1")] {
        let warnings = query.warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(corner)), "{warnings:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_query_has_its_own_progress() {
    let session = session();
    let sql = format!("SELECT * FROM '{}'", airports());
    let first = plan(&session, &sql).await;
    let second = plan(&session, &sql).await;
    first.clone().collect().await.unwrap();
    assert_eq!([first.progress(), second.progress(), session.progress()], [1.0, 0.0, 1.0]);

    let third = plan(&session, &sql).await;
    assert_eq!([first.progress(), third.progress(), session.progress()], [1.0, 0.0, 0.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_ends_one_query() {
    let session = session();
    let streamed = plan(&session, &format!("SELECT * FROM {ENDLESS}")).await;
    let summed = plan(&session, &format!("SELECT sum(value % 7) FROM {ENDLESS}")).await;
    let sum = tokio::spawn(summed.clone().collect());
    let mut rows = streamed.clone().stream().await.unwrap();
    assert!(rows.try_next().await.unwrap().is_some());

    streamed.cancel();
    assert_eq!(rows.try_next().await.unwrap_err().to_string(), CANCELLED);
    assert!(rows.next().await.is_none());
    assert_eq!(run(&session, "SELECT 1").await, ["1"]);
    assert!(!sum.is_finished());

    summed.cancel();
    assert_eq!(sum.await.unwrap().unwrap_err().to_string(), CANCELLED);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frame_outlives_a_cancelled_run() {
    let frame = Frame::read(&session(), &airports()).await.unwrap();
    for _ in 0..2 {
        let query = frame.query();
        query.cancel();
        assert_eq!(query.collect().await.unwrap_err().to_string(), CANCELLED);
        assert!(!frame.collect().await.unwrap().is_empty());
    }
}

/// The caller's runtime has one thread, on which a timeout could not fire if the query ran there.
#[tokio::test]
async fn dropping_a_query_stops_it_in_the_middle_of_its_work() {
    let session = session();
    let memory = session.datafusion().runtime_env().memory_pool.clone();
    let pairs = "SELECT x, y FROM range(1000000) a(x), range(1000000) b(y) WHERE x # y < 0";
    let query = plan(&session, pairs).await;
    for _ in 0..2 {
        tokio::select! {
            _ = query.clone().stream() => panic!("the query ended"),
            () = wait_for(|| memory.reserved() > 1_000_000) => {}
        }
        wait_for(|| memory.reserved() == 0).await;
    }
    assert_eq!(run(&session, "SELECT 1").await, ["1"]);
}

async fn wait_for(condition: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120);
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}
