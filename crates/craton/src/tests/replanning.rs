use std::sync::atomic::{AtomicUsize, Ordering};

use craton_types::Inference;
use datafusion::common::plan_datafusion_err;

use super::{csv, session_after, write_file};
use crate::Error;
use crate::query::plan_with_retries;

/// A text with the line `odd` where no sample of it looks: between its windows, among many `usual` lines.
fn with_one_odd_line(header: &str, usual: &str, odd: &str) -> (String, usize) {
    let usual_lines = ODD_TEXT_BYTES / usual.len();
    let before = usual_lines * 37 / 100;
    let text = [header, &usual.repeat(before), odd, &usual.repeat(usual_lines - before)].concat();
    (text, usual_lines + 1)
}

/// Several times the size of a sample.
const ODD_TEXT_BYTES: usize = 24 << 20;

#[tokio::test]
async fn planning_is_tried_again_only_with_more_rows() {
    let attempts = AtomicUsize::new(0);
    let outcome: Result<((), _), _> = plan_with_retries(|_| {
        attempts.fetch_add(1, Ordering::Relaxed);
        let error = Error::from(plan_datafusion_err!("no"));
        std::future::ready(Err(error.with_retry(Inference::UntilTyped)))
    })
    .await;
    assert!(outcome.is_err());
    assert_eq!(attempts.into_inner(), 2);
}

#[tokio::test]
async fn a_retry_after_a_schema_mismatch_acts_once() {
    let folder = tempfile::tempdir().unwrap();
    let padding = "x".repeat(200);
    let (text, rows) = with_one_odd_line("n,s\n", &format!("1,{padding}\n"), "2.5,y\n");
    let path = write_file(folder.path(), "a.csv", &text);
    let session = session_after(&["CREATE TABLE t (id serial, n float)"]).await;
    let sampled = csv(&session, &format!("DESCRIBE SELECT n FROM {path}")).await.unwrap();
    assert!(sampled.ends_with("BIGINT"), "the sample must miss the odd line: {sampled}");

    let inserted = csv(&session, &format!("INSERT INTO t (n) SELECT n FROM {path}")).await;
    assert_eq!(inserted.unwrap(), format!("count\n{rows}"));
    let update = format!("UPDATE t SET n = n + (SELECT max(n) FROM {path}) WHERE id = 1");
    session.sql(&update).await.unwrap();
    let totals =
        "SELECT count(*) AS rows, max(id) AS last, (sum(n) - count(*))::int AS extra FROM t";
    assert_eq!(csv(&session, totals).await.unwrap(), format!("rows,last,extra\n{rows},{rows},4"));
}

#[tokio::test]
async fn a_column_that_the_sample_cannot_type_is_typed_from_all_rows() {
    let folder = tempfile::tempdir().unwrap();
    let (text, _) = with_one_odd_line("n,s\n", &format!(",{}\n", "x".repeat(200)), "7,y\n");
    let path = write_file(folder.path(), "a.csv", &text);
    let session = session_after(&[]).await;
    let sampled = csv(&session, &format!("DESCRIBE SELECT n FROM {path}")).await.unwrap();
    assert!(sampled.ends_with("VARCHAR"), "the sample must miss the odd line: {sampled}");

    assert_eq!(csv(&session, &format!("SELECT sum(n) AS n FROM {path}")).await.unwrap(), "n\n7");
}

#[tokio::test]
async fn a_field_that_the_sample_lacks_is_found_in_all_rows() {
    let folder = tempfile::tempdir().unwrap();
    let usual = format!("{{\"r\": {{\"s\": \"{}\"}}}}\n", "x".repeat(200));
    let (text, _) = with_one_odd_line("", &usual, "{\"r\": {\"late\": 7}}\n");
    let table = format!("read_json({})", write_file(folder.path(), "a.jsonl", &text));
    let session = session_after(&[]).await;
    let sampled = csv(&session, &format!("DESCRIBE SELECT r FROM {table}")).await.unwrap();
    assert!(!sampled.contains("late"), "the sample must miss the odd line: {sampled}");

    let found = csv(&session, &format!("SELECT max(r.late) AS late FROM {table}")).await;
    assert_eq!(found.unwrap(), "late\n7");
}
