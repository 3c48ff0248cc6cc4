//! Each test provokes a real error of DataFusion's or Arrow's, and checks that it is still reworded.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use craton_types::{Crs, GeometryType};
use datafusion::arrow::error::ArrowError;
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryPool, TrackConsumersPool,
};
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::binary::BinaryTypeCoercer;

use super::{csv, session_after};
use crate::Error;

#[tokio::test]
async fn planning_errors_are_in_sql_words() {
    let session = session_after(&["CREATE TABLE t (a int, b int, s text)"]).await;
    let cases = [
        ("SELECT st_bufer(1)", "there is no function st_bufer"),
        ("SELECT sum(s) FROM t", "there is no function sum(VARCHAR)"),
        ("SELECT c FROM t", "there is no column c"),
        (
            "SELECT b FROM t GROUP BY a",
            "the column t.b must appear in the GROUP BY clause, or be inside an aggregate",
        ),
        (
            "SELECT 1 WHERE (ST_Dump(ST_Point(1, 2))).geom IS NULL",
            "not supported: a function that gives rows, in this place",
        ),
        (
            "SELECT approx_distinct(a) OVER (ROWS 1 PRECEDING) FROM (VALUES (1)) v(a)",
            "not supported: this aggregate over a sliding frame",
        ),
        ("GRANT SELECT ON t TO someone", "not supported: GRANT SELECT ON"),
        ("SELECT CONVERT(s USING utf8) FROM t", "not supported: Unsupported in sqltorel: Convert"),
        ("CREATE FUNCTION f() RETURNS int RETURN 1", "not supported: CREATE FUNCTION"),
        (
            "SELECT a FROM t WHERE a",
            "Cannot create filter with non-boolean predicate 't.a' returning INTEGER",
        ),
    ];
    let mut found = Vec::new();
    for (sql, _) in cases {
        found.push((sql, csv(&session, sql).await.unwrap_or_else(|error| error.to_string())));
    }
    assert_eq!(found, cases.map(|(sql, message)| (sql, message.to_owned())));

    let misspelled = csv(&session, cases[0].0).await.unwrap_err();
    assert_eq!(misspelled.help(), Some("did you mean st_buffer?"));
}

#[tokio::test]
async fn geometry_types_are_read_back_from_arrows_spelling() {
    let session = session_after(&[]).await;
    let message = async |sql| csv(&session, sql).await.unwrap_err().to_string();
    let not_a_condition = message("SELECT 1 FROM (SELECT ST_Point(1, 2, 3857) AS g) WHERE g").await;
    assert!(not_a_condition.ends_with("returning GEOMETRY(EPSG:3857)"), "{not_a_condition}");

    let [left, right] = ["EPSG:3857", "EPSG:27700"]
        .map(|crs| GeometryType::planar(Crs::parse(crs).unwrap()).data_type());
    let failure = BinaryTypeCoercer::new(&left, &Operator::Plus, &right).get_result_type();
    let clash = Error::from(failure.unwrap_err()).to_string();
    assert_eq!(clash, "cannot mix GEOMETRY(EPSG:3857) and GEOMETRY(EPSG:27700)");
}

#[test]
fn an_error_that_quotes_another_drops_its_prefix() {
    let inner = plan_datafusion_err!("inner");
    assert_eq!(Error::from(plan_datafusion_err!("outer: {inner}")).to_string(), "outer: inner");
}

#[test]
fn a_full_memory_pool_is_one_line() {
    let pool: Arc<dyn MemoryPool> =
        Arc::new(TrackConsumersPool::new(GreedyMemoryPool::new(1), NonZeroUsize::MIN));
    let refused = MemoryConsumer::new("a sort").register(&pool).try_grow(2).unwrap_err();
    let error = Error::from(refused);
    assert!(error.to_string().starts_with("the memory limit is too low: Failed to"), "{error}");
    assert_eq!(error.help(), Some("raise it, as with --memory-limit 8GB"));
}

#[test]
fn a_spill_file_that_cannot_be_written_is_named_as_one() {
    // The conversions that an error goes through between DataFusion's spill writer and the query.
    let from_writer = io::Error::from(DataFusionError::IoError(io::Error::other("disk full")));
    let error = Error::from(DataFusionError::from(ArrowError::from(from_writer)));
    assert_eq!(error.to_string(), "cannot write temporary files: disk full");
}
