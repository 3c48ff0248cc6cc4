//! The ledger as a table.

use std::sync::Arc;

use craton_storage::{Location, shown};
use craton_types::AccessPolicy;
use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use datafusion::common::{Result, TableReference};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::{StreamExt, TryStreamExt, stream};

use super::ledger::Folder;
use super::record::{Entry, Input, Manifest, Unit};

const CONCURRENT_READS: usize = 32;
/// The rows by tile are held in memory, and their number is only what the ledger says.
const MAX_TILE_ROWS: u64 = 10_000_000;

/// Each input with each of its bands and that band's entry. An input that has no bands has one `None`.
pub(super) fn entries<'a>(
    folder: &'a Folder,
    manifest: &'a Manifest,
) -> stream::BoxStream<'a, Result<(&'a Input, Option<usize>, Entry)>> {
    let mut reads = Vec::new();
    for (key, input) in &manifest.inputs {
        for band in
            input.bands.iter().copied().map(Some).chain(input.bands.is_empty().then_some(None))
        {
            reads.push(async move {
                Ok((input, band, folder.entry(key, band.unwrap_or(0), &input.fingerprint).await?))
            });
        }
    }
    stream::iter(reads).buffered(CONCURRENT_READS).boxed()
}

struct Row<'a> {
    file: &'a str,
    band: Option<usize>,
    /// The tile's number, or the tiles that are done and all of them.
    tiles: [Option<u64>; 2],
    state: &'static str,
    rows: u64,
    bytes: u64,
    seconds: f64,
    error: Option<String>,
}

impl<'a> Row<'a> {
    fn of<'b>(
        input: &'a Input,
        band: Option<usize>,
        tiles: [Option<u64>; 2],
        is_done: bool,
        units: impl Iterator<Item = &'b Unit> + Clone,
    ) -> Self {
        let error =
            input.error.clone().or_else(|| units.clone().find_map(|unit| unit.error.clone()));
        let state = match () {
            () if error.is_some() => "failed",
            () if is_done => "done",
            () if units.clone().next().is_some() => "begun",
            () => "pending",
        };
        let rows = units.clone().map(|unit| unit.rows).sum();
        let bytes = units.clone().map(Unit::bytes).sum();
        Self {
            file: &input.file,
            band,
            tiles,
            state,
            rows,
            bytes,
            seconds: units.fold(0.0, |sum, unit| sum + unit.seconds),
            error,
        }
    }
}

/// A plan that gives a row for each file and band of the job at `path`, or with `by_tile` for each
/// tile of those, and one with no tile for the regions that cross seams.
pub async fn ledger_table(path: &str, by_tile: bool, access: &AccessPolicy) -> Result<LogicalPlan> {
    let folder = Folder::new(&Location::parse(path, access).await?)?;
    let manifest = folder
        .manifest()
        .await?
        .ok_or_else(|| folder.location.error("it is not the output folder of a job"))?;
    let mut rows = Vec::new();
    let mut entries = entries(&folder, &manifest);
    while let Some((input, band, entry)) = entries.try_next().await? {
        if !by_tile {
            let done = entry.tiles.values().filter(|unit| unit.is_done()).count() as u64;
            rows.push(Row::of(
                input,
                band,
                [Some(done), Some(input.tiles)],
                entry.is_done(input.tiles),
                entry.units(),
            ));
            continue;
        }
        if input.tiles.saturating_add(rows.len() as u64) > MAX_TILE_ROWS {
            return Err(folder.location.error(format!(
                "it has more than the {MAX_TILE_ROWS} tiles that can be listed\nhelp: list its bands instead"
            )));
        }
        let units = (0..input.tiles)
            .map(|tile| (Some(tile), entry.tiles.get(&tile)))
            .chain([(None, entry.seams.as_ref())]);
        rows.extend(units.map(|(tile, unit)| {
            Row::of(input, band, [tile, None], unit.is_some(), unit.into_iter())
        }));
    }

    let integers = |value: &dyn Fn(&Row<'_>) -> Option<u64>| {
        Arc::new(rows.iter().map(|row| value(row).map(u64::cast_signed)).collect::<Int64Array>())
            as ArrayRef
    };
    let texts = |values: Vec<Option<&str>>| Arc::new(StringViewArray::from(values)) as ArrayRef;
    let mut columns = vec![
        ("file", texts(rows.iter().map(|row| Some(row.file)).collect())),
        ("band", integers(&|row| row.band.map(|band| band as u64))),
    ];
    let tile_names: &[&str] = if by_tile { &["tile"] } else { &["tiles_done", "tiles"] };
    columns.extend(
        tile_names
            .iter()
            .enumerate()
            .map(|(index, name)| (*name, integers(&|row| row.tiles[index]))),
    );
    columns.extend([
        ("state", texts(rows.iter().map(|row| Some(row.state)).collect())),
        ("rows", integers(&|row| Some(row.rows))),
        ("bytes", integers(&|row| Some(row.bytes))),
        (
            "seconds",
            Arc::new(Float64Array::from_iter_values(
                rows.iter().map(|row| (row.seconds * 1000.0).round() / 1000.0),
            )),
        ),
        ("error", texts(rows.iter().map(|row| row.error.as_deref()).collect())),
    ]);
    let batch = RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, values)| (name, values, true)),
    )?;
    let table = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?));
    LogicalPlanBuilder::scan(TableReference::bare(shown(path)), table, None)?.build()
}
