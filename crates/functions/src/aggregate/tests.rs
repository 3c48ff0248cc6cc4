//! Aggregates and window functions of several columns, declared for these tests alone.

use craton_geometry::Geometry;
use datafusion::arrow::array::{AsArray, Float64Array};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::declare::{Doubles, Section, sql_function};

inventory::submit!(Section { module: module_path!(), title: "Tests" });

/// The sum of each point's x times its weight, plus `start`. A missing weight is 100.
#[sql_function(names("weighted_x"), aggregate = InOrder, example("", ""))]
fn weighted_x(point: Vec<Option<Geometry<'_>>>, weight: Vec<Option<f64>>, start: f64) -> f64 {
    let term = |(point, weight): (Option<Geometry<'_>>, Option<f64>)| {
        point.unwrap().expect_point().unwrap().unwrap().position()[0] * weight.unwrap_or(100.0)
    };
    start + point.into_iter().zip(weight).map(term).sum::<f64>()
}

/// Each `part` as a share of the partition's sum of `whole`.
#[sql_function(names("share_of"), window, example("", ""))]
fn share_of(part: Doubles, whole: Doubles, scale: f64) -> Float64Array {
    let total: f64 = whole.0.as_primitive::<Float64Type>().iter().flatten().sum();
    part.0.as_primitive::<Float64Type>().unary(|part| scale * part / total)
}

async fn run(select: &str, rest: &str) -> datafusion::common::Result<Vec<f64>> {
    let config = SessionConfig::new().with_target_partitions(3);
    let mut state = SessionStateBuilder::new().with_config(config).with_default_features();
    state.scalar_functions().get_or_insert_default().extend(crate::scalar_functions());
    super::register(&mut state);
    let rows = "(VALUES (1, 1, 2), (1, 3, 4), (1, 3, 4), (2, 5, NULL), (2, NULL, 8)) t(key, x, w)";
    let session = SessionContext::new_with_state(state.build());
    let batches =
        session.sql(&format!("SELECT {select} FROM {rows} {rest}")).await?.collect().await?;
    let batch = concat_batches(batches[0].schema_ref(), &batches)?;
    Ok(batch.column(0).as_primitive::<Float64Type>().values().to_vec())
}

#[tokio::test]
async fn an_aggregate_pairs_its_columns() {
    let by_key = "GROUP BY key ORDER BY key";
    assert_eq!(run("weighted_x(ST_Point(x, 0), w, 0.5)", by_key).await.unwrap(), [26.5, 500.5]);
    assert_eq!(run("weighted_x(DISTINCT ST_Point(x, 0), w, 0)", "").await.unwrap(), [514.0]);
    let error = run("weighted_x(ST_Point(x, 0), w, x)", "").await.unwrap_err();
    assert!(error.to_string().contains("start must be a constant"), "{error}");
}

#[tokio::test]
async fn a_window_function_sees_each_column() {
    let select = "share_of(x, w, 10) OVER (PARTITION BY key) AS share";
    assert_eq!(run(select, "WHERE key = 1 ORDER BY share").await.unwrap(), [1.0, 3.0, 3.0]);
}
