//! What the tests share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use craton::arrow::array::RecordBatch;
use craton::{Session, TextFormat};
use craton_formats::TextWriter;
use datafusion::physical_plan::ExecutionPlan;

/// The root of the repository.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A session that runs queries in several parts, however many cores there are.
pub fn session() -> Session {
    Session::builder().threads(NonZeroUsize::new(3).unwrap()).build().unwrap()
}

/// Each row's values as the command prints them in CSV, but with `NULL` and `(empty)` spelled out.
pub fn cells(batches: &[RecordBatch]) -> craton::Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in batches {
        let mut text = Vec::new();
        let mut writer =
            TextWriter::new(&mut text, TextFormat::Csv, batch.schema(), Default::default())?;
        writer.write(batch)?;
        writer.finish()?;
        let nulls: Vec<_> = batch.columns().iter().map(|column| column.logical_nulls()).collect();
        for (row, record) in csv::Reader::from_reader(&text[..]).records().enumerate() {
            let record = record.unwrap();
            let cells = record.iter().zip(&nulls).map(|(cell, nulls)| match cell {
                _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => "NULL",
                "" => "(empty)",
                _ => cell,
            });
            rows.push(cells.map(str::to_owned).collect());
        }
    }
    Ok(rows)
}

/// Runs a statement, and returns its rows as [`cells`] does.
pub async fn try_run(session: &Session, sql: &str) -> craton::Result<Vec<Vec<String>>> {
    cells(&session.sql(sql).await?.collect().await?)
}

/// Runs a statement that must succeed, and returns each row with spaces between its values.
pub async fn run(session: &Session, sql: &str) -> Vec<String> {
    let rows = try_run(session, sql).await.unwrap_or_else(|error| panic!("{error}\nin {sql}"));
    rows.iter().map(|row| row.join(" ")).collect()
}

/// A counter of `EXPLAIN ANALYZE`, summed over the operators of a query that has been run.
pub async fn counter(session: &Session, sql: &str, name: &str) -> usize {
    fn sum(plan: &dyn ExecutionPlan, name: &str) -> usize {
        let metrics = plan.metrics().unwrap_or_default();
        let own = metrics
            .iter()
            .filter(|metric| metric.value().name() == name)
            .map(|metric| metric.value().as_usize());
        own.sum::<usize>()
            + plan.children().iter().map(|child| sum(child.as_ref(), name)).sum::<usize>()
    }
    let plan = session.sql(sql).await.unwrap().physical_plan().await.unwrap();
    datafusion::physical_plan::collect(plan.clone(), session.datafusion().task_ctx())
        .await
        .unwrap();
    sum(plan.as_ref(), name)
}

/// The physical plan of a query, as `EXPLAIN` shows it.
pub async fn explain(session: &Session, sql: &str) -> String {
    let plan = session.sql(sql).await.unwrap().physical_plan().await.unwrap();
    datafusion::physical_plan::displayable(plan.as_ref()).indent(false).to_string()
}
