//! The bugs for which `craton_dialect` gives DataFusion's aggregates other accumulators.
//!
//! Those accumulators also carry PostgreSQL's types, so they are in `dialect/src/families/numbers`.
//! Each test here is named after the module there that can go once it fails.

use datafusion::common::ScalarValue;

use super::simplifier::plain_answer;

async fn answer(query: &str) -> ScalarValue {
    plain_answer(&format!("({query})")).await.unwrap()
}

#[tokio::test]
async fn sum_datafusion_still_wraps() {
    let query = "SELECT sum(9223372036854775807 + value * 0) FROM range(2)";
    assert_eq!(answer(query).await, (-2i64).into());
}

#[tokio::test]
async fn extremes_datafusion_still_loses_an_infinity() {
    let query = "SELECT min(x) FROM (VALUES (1, 'Infinity'::double)) AS v(k, x) GROUP BY k";
    assert_eq!(answer(query).await, f64::MAX.into());
}

#[tokio::test]
async fn moments_datafusion_still_cancels_the_spread() {
    let query = "SELECT corr(value + 1e9, value + 0.0) FROM range(3) GROUP BY value / 3";
    assert_ne!(answer(query).await, 1f64.into());
}

#[tokio::test]
async fn percentile_datafusion_still_cuts_the_weight() {
    let query =
        "SELECT percentile_cont(0.123456789) WITHIN GROUP (ORDER BY value + 0.0) FROM range(2)";
    assert_eq!(answer(query).await, 0.123456.into());
}

#[tokio::test]
async fn sliding_datafusion_still_subtracts() {
    let query = "SELECT sum(x) OVER (ORDER BY n ROWS 1 PRECEDING)
                 FROM (VALUES (1, 1e30), (2, 1.0), (3, 1.0)) AS v(n, x) ORDER BY n OFFSET 2";
    assert_ne!(answer(query).await, 2f64.into());
}

#[tokio::test]
async fn accumulators_datafusion_still_takes_a_sliding_count_for_sorted() {
    let counts = "SELECT count(x) OVER (ORDER BY x ROWS 1 PRECEDING) AS n
        FROM (VALUES (1), (NULL), (NULL)) AS v(x) ORDER BY n LIMIT 1";
    assert_eq!(answer(counts).await, 1i64.into());
}
