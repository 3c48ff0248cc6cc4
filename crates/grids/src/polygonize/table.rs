//! The table function. A work item is one tile of all bands, which are often stored together.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use craton_formats::scan::{self, ItemReader, Request, Table, TableOpener, WorkItem};
use craton_formats::{Input, ReadOptions, Target, Written};
use craton_raster::{Regions, Stitched, Stitcher};
use craton_storage::{Format, Listing, StagedFile, run_blocking};
use craton_types::QueryContext;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt, stream};

use super::{PolygonizeOptions, Polygonizer, RasterSource, open_all};
use crate::bigquery_schema;

const TILE_SIDE: u32 = 1024;
/// More tiles than this are refused, for their list alone would fill memory.
const MAX_TILES: u64 = 10_000_000;

const POLYGONIZE: TableOpener = TableOpener {
    name: "polygonize",
    open: |table, state| {
        Box::pin(async move { polygonize(&table.listing().await?, &table.options()?, state).await })
    },
};

inventory::submit!(POLYGONIZE);

/// A plan that gives the polygons of the rasters in `listing`.
pub async fn polygonize(
    listing: &Listing,
    options: &PolygonizeOptions,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let sources = open_all(&listing.sources, options, TILE_SIDE)
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    sources.iter().try_for_each(|source| source.check_crs(&sources[0]))?;
    if sources.iter().map(|source| source.tiling.count()).sum::<u64>() > MAX_TILES {
        return datafusion::common::plan_err!(
            "there are over {MAX_TILES} tiles\nhelp: raise tile_size, or run craton polygonize to a folder"
        );
    }
    let polygonizer = Arc::new(Polygonizer::new(&sources[0], sources.iter(), options.clone())?);
    let table = Polygonized {
        polygonizer,
        sources: sources.into_iter().map(Arc::new).collect(),
        stitchers: Mutex::default(),
    };
    let warnings = QueryContext::of(state.config()).warnings();
    let input = Input {
        name: &listing.name,
        sources: listing.sources.clone(),
        format: Format::Raster,
        options: &ReadOptions::default(),
        warnings,
    };
    let plan = scan::plan(Arc::new(table), &input)?.build()?;
    scan::describe(&plan, listing, &POLYGONIZE, options)?;
    Ok(plan)
}

/// Writes the polygons to one file. For BigQuery, their schema goes beside it.
pub async fn write_polygons(
    listing: &Listing,
    options: &PolygonizeOptions,
    target: &Target,
    state: SessionState,
) -> Result<Written> {
    let plan = polygonize(listing, &options.writing_to(target)?, &state).await?;
    let frame = DataFrame::new(state, plan)
        .select_columns(&["file", "band", "value", "region", "geometry"])?;
    // The file must have no column that its schema for BigQuery lacks.
    let target = if options.is_for_bigquery { target.without_covering() } else { target.clone() };
    let written = target.write(frame).await?;
    if options.is_for_bigquery {
        let mut draft = StagedFile::new(bigquery_schema::schema_beside(target.location()))?;
        let schema = bigquery_schema::polygon_schema(&written.schema)?;
        run_blocking(move || {
            draft
                .out()?
                .write_all(schema.as_bytes())
                .map_err(Into::into)
                .and_then(|()| draft.commit())
        })
        .await?;
    }
    Ok(written)
}

struct Polygonized {
    polygonizer: Arc<Polygonizer>,
    sources: Arc<[Arc<RasterSource>]>,
    /// The stitchers of the files and bands that have been begun but not finished.
    stitchers: Mutex<HashMap<(usize, usize), Stitcher>>,
}

impl std::fmt::Debug for Polygonized {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.sources.iter().map(|source| &source.raster)).finish()
    }
}

impl Polygonized {
    fn stitch(&self, key @ (file, _): (usize, usize), tile: u64, open: &Regions) -> Vec<Stitched> {
        let mut stitchers = self.stitchers.lock().unwrap_or_else(PoisonError::into_inner);
        let start =
            || Stitcher::new(self.sources[file].tiling, self.polygonizer.options.connectivity);
        let stitcher = stitchers.entry(key).or_insert_with(start);
        let whole = stitcher.add(tile, open);
        if stitcher.is_done() {
            stitchers.remove(&key);
        }
        whole
    }
}

impl Table for Polygonized {
    fn format(&self) -> &str {
        "polygonize"
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.polygonizer.schema)
    }

    /// Guesses a polygon for every hundred pixels, and about a byte of WKB for each pixel.
    fn statistics(&self) -> Statistics {
        let pixels = self.sources.iter().map(|source| {
            source.bands.len()
                * source.raster.size.iter().map(|side| *side as usize).product::<usize>()
        });
        let pixels = pixels.sum::<usize>();
        let mut statistics = Statistics::new_unknown(&self.polygonizer.schema);
        for (column, share) in statistics.column_statistics.iter_mut().zip([6, 25, 12, 12, 1]) {
            column.byte_size = Precision::Inexact(pixels / share);
        }
        statistics.with_num_rows(Precision::Inexact(pixels / 100))
    }

    fn work_items(&self, _: &[usize], _: usize) -> Vec<WorkItem> {
        let tiles = |(file, source): (usize, &Arc<RasterSource>)| {
            (0..source.tiling.count()).map(move |tile| WorkItem { file, range: tile..tile + 1 })
        };
        self.sources.iter().enumerate().flat_map(tiles).collect()
    }

    fn reader(
        self: Arc<Self>,
        Request { column_indices, batch_rows, .. }: Request<'_>,
    ) -> Result<ItemReader> {
        Ok(Box::new(move |WorkItem { file, range }| {
            let table = Arc::clone(&self);
            let source = Arc::clone(&self.sources[file]);
            let column_indices = column_indices.clone();
            let reader = source.raster.reader()?;
            let of_band = stream::iter(source.bands.clone()).map(move |band| {
                let [regions, open] =
                    table.polygonizer.regions(&source, &reader, band, range.start)?;
                let stitched = table.stitch((file, band), range.start, &open);
                Result::<_>::Ok(stream::iter(table.polygonizer.batches(
                    &source,
                    band,
                    (regions, stitched),
                    batch_rows,
                )))
            });
            Ok(of_band.try_flatten().map(move |batch| Ok(batch?.project(&column_indices)?)).boxed())
        }))
    }

    fn for_one_scan(&self) -> Option<Arc<dyn Table>> {
        let polygonizer = Arc::clone(&self.polygonizer);
        let sources = Arc::clone(&self.sources);
        Some(Arc::new(Self { polygonizer, sources, stitchers: Mutex::default() }))
    }
}
