//! Reading any bytes as a file of some format. Each function gives the rows, unless the file is refused.
//!
//! An error must name the file and be no internal error. A file that is accepted must give valid
//! arrays, and as many rows when none of its columns is read as when all are.

use std::fs;
use std::sync::LazyLock;

pub use craton_formats::fuzz_features as features;
use craton_formats::{ReadOptions, SchemaMismatch, open_table};
pub use craton_grids::{fuzz_ledger as ledger, fuzz_seams as seams};
use craton_storage::Listing;
use craton_types::{AccessPolicy, Inference};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use tokio::runtime::{Builder, Runtime};

/// A few bytes of ORC can hold billions of rows, so no more than these are read.
const MAX_ROWS: usize = 100_000;
const SHP_HEADER_BYTES: usize = 100;

pub fn csv(bytes: &[u8]) -> Option<usize> {
    check(&[("input.csv", bytes)])
}

pub fn orc(bytes: &[u8]) -> Option<usize> {
    check(&[("input.orc", bytes)])
}

pub fn osm(bytes: &[u8]) -> Option<usize> {
    check(&[("input.osm.pbf", bytes)])
}

/// The first byte is the number of entries in a `.shx`, which follow it. The rest is the `.shp`.
pub fn shapefile(bytes: &[u8]) -> Option<usize> {
    let (count, rest) = bytes.split_first()?;
    let (entries, shp) = rest.split_at_checked(8 * usize::from(*count))?;
    if entries.is_empty() {
        return check(&[("input.shp", shp)]);
    }
    check(&[("input.shp", shp), ("input.shx", &with_header(entries))])
}

/// The table gets as many null shapes as it states, up to 255.
pub fn dbf(bytes: &[u8]) -> Option<usize> {
    let record = |number: u8| [0, 0, 0, number, 0, 0, 0, 2, 0, 0, 0, 0];
    let records: Vec<u8> = (1..=*bytes.get(4)?).flat_map(record).collect();
    check(&[("input.shp", &with_header(&records)), ("input.dbf", bytes)])
}

/// A `.shp` or a `.shx` that holds `body`.
fn with_header(body: &[u8]) -> Vec<u8> {
    let mut file = vec![0; SHP_HEADER_BYTES];
    file[..4].copy_from_slice(&9994_u32.to_be_bytes());
    file[24..28].copy_from_slice(&((SHP_HEADER_BYTES + body.len()) as u32 / 2).to_be_bytes());
    file.extend_from_slice(body);
    file
}

/// Saves `files`, and reads the first of them as a query would.
fn check(files: &[(&str, &[u8])]) -> Option<usize> {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let path = folder.path().join(files[0].0).display().to_string();
    let is_mismatch = |error: &DataFusionError| matches!(error.find_root(), DataFusionError::External(cause) if cause.is::<SchemaMismatch>());
    let mut outcome = RUNTIME.block_on(read(&path, Inference::Sample));
    if outcome.as_ref().is_err_and(is_mismatch) {
        outcome = RUNTIME.block_on(read(&path, Inference::AllRows));
    }
    let error = match outcome {
        Ok(rows) => return Some(rows),
        Err(error) => error,
    };
    let is_internal = matches!(
        error.find_root(),
        DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_)
    );
    assert!(!is_internal && error.to_string().contains("input."), "a poor error: {error}");
    assert!(!is_mismatch(&error), "inference from all rows has missed one: {error}");
    None
}

/// Runs the table's scan alone, for planning a query would take most of the time.
async fn read(path: &str, inference: Inference) -> Result<usize> {
    static STATE: LazyLock<SessionState> = LazyLock::new(|| SessionStateBuilder::new().build());
    let mut options = ReadOptions::default();
    options.inference = inference;
    let table = open_table(
        &Listing::new(&[path.to_owned()], &AccessPolicy::UNRESTRICTED).await?,
        &options,
        &STATE,
    )
    .await?;
    let mut node = &table;
    let scan = loop {
        match node {
            LogicalPlan::TableScan(scan) => break source_as_provider(&scan.source)?,
            above => node = above.inputs()[0],
        }
    };
    let mut counts = [0, 0];
    for (count, columns) in counts.iter_mut().zip([None, Some(&Vec::new())]) {
        let mut batches =
            execute_stream(scan.scan(&*STATE, columns, &[], None).await?, STATE.task_ctx())?;
        while *count < MAX_ROWS
            && let Some(batch) = batches.try_next().await?
        {
            batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
            *count = MAX_ROWS.min(*count + batch.num_rows());
        }
    }
    assert_eq!(counts[0], counts[1], "the choice of columns has changed the rows");
    Ok(counts[0])
}
