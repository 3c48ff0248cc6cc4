//! The part of a job that is one input: its tiles, and then the seams of each band.

use std::sync::Arc;
use std::time::{Duration, Instant};

use craton_functions::geoarrow;
use craton_raster::{Regions, Stitcher};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::ledger::{Entry, Folder, UNFINISHED_MARKER, Unit, entry_name};
use super::{JobSummary, seam_file};
use crate::location::StoredFile;
use crate::raster::{Polygonizer, RasterSource};
use crate::scan::Batches;
use crate::{Progress, Target};

/// The ledger is written at most this often, so a crash costs about this much work.
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// A file ends after about this much WKB.
const FILE_BYTES: usize = 256 << 20;

/// What all inputs of a run share.
pub(super) struct Shared {
    pub folder: Folder,
    pub target: Target,
    pub polygonizer: Arc<Polygonizer>,
    pub context: Arc<TaskContext>,
    /// One for each tile that may be in memory.
    pub permits: Arc<Semaphore>,
}

pub(super) struct InputJob {
    shared: Arc<Shared>,
    /// The name of its folder.
    key: String,
    source: Arc<RasterSource>,
    fingerprint: String,
    progress: Arc<Progress>,
}

async fn spawned<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn(work)
        .join_unwind()
        .await
        .map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))
}

/// The unit that `work` gives, or one that says why it failed, with its time.
async fn timed(work: impl Future<Output = Result<Unit>>) -> Unit {
    let start = Instant::now();
    let unit = work.await.unwrap_or_else(|cause| Unit {
        error: Some(cause.find_root().message().into_owned()),
        ..Unit::default()
    });
    Unit { seconds: start.elapsed().as_secs_f64(), ..unit }
}

impl InputJob {
    pub fn new(
        shared: Arc<Shared>,
        key: String,
        source: RasterSource,
        fingerprint: &str,
    ) -> Arc<Self> {
        let progress: Arc<Progress> =
            shared.context.session_config().get_extension().unwrap_or_default();
        progress.expect(source.tiling.count() as usize + 1);
        Arc::new(Self {
            shared,
            key,
            source: Arc::new(source),
            fingerprint: fingerprint.to_owned(),
            progress,
        })
    }

    pub async fn run(self: Arc<Self>) -> Result<JobSummary> {
        let (tiles, folder, mut entries) =
            (self.source.tiling.count(), &self.shared.folder, self.checked_entries().await?);
        let mut summary = JobSummary {
            tiles_kept: entries.iter().map(|(_, entry)| entry.tiles.len() as u64).sum(),
            ..JobSummary::default()
        };
        let missing = |tile| {
            entries
                .iter()
                .filter(|(_, entry)| !entry.tiles.contains_key(&tile))
                .map(|(band, _)| *band)
                .collect::<Vec<_>>()
        };
        let work: Vec<_> = (0..tiles).map(|tile| (tile, missing(tile))).collect();
        let (this, threads) =
            (Arc::clone(&self), self.shared.context.session_config().target_partitions());
        let start = move |(tile, bands)| {
            spawned(Arc::clone(&this).tile(tile, bands)).map_ok(move |units| (tile, units))
        };
        let (mut running, mut saved) =
            (stream::iter(work).map(start).buffer_unordered(2 * threads).boxed(), Instant::now());
        while let Some((tile, units)) = running.try_next().await? {
            for (band, unit) in units {
                summary.add(&unit, 1);
                entries
                    .iter_mut()
                    .filter(|(own, _)| *own == band)
                    .for_each(|(_, entry)| _ = entry.tiles.insert(tile, unit.clone()));
            }
            self.progress.advance();
            if saved.elapsed() > SAVE_EVERY {
                self.save(&entries).await?;
                saved = Instant::now();
            }
        }
        if summary.tiles_done > 0 || !summary.failures.is_empty() {
            self.save(&entries).await?;
        }
        for (band, entry) in &mut entries {
            let seam_files: Vec<_> = entry
                .tiles
                .values()
                .map(|unit| unit.seam.clone().map(|(name, _)| format!("{}/{name}", self.key)))
                .collect();
            if entry.has_all_tiles(tiles) && entry.seams.is_none() {
                let unit = timed(self.seams(*band, seam_files.clone())).await;
                summary.add(entry.seams.insert(unit), 0);
                folder.save(&entry_name(&self.key, *band), entry).await?;
                for name in seam_files.iter().flatten().filter(|_| entry.is_done(tiles)) {
                    folder.delete(name).await?;
                }
            }
        }
        self.progress.advance();
        Ok(summary)
    }

    /// Each band's entry, holding only what is really there. Files that no entry names are removed.
    async fn checked_entries(&self) -> Result<Vec<(usize, Entry)>> {
        let (folder, mut entries) = (&self.shared.folder, Vec::new());
        let sizes = if self.source.bands.is_empty() {
            Default::default()
        } else {
            folder.list(&self.key).await?
        };
        for &band in &self.source.bands {
            let mut entry = folder.entry(&self.key, band, &self.fingerprint).await?;
            entry.check_against(&sizes);
            if !entry.is_done(self.source.tiling.count()) {
                folder.put(UNFINISHED_MARKER, Vec::new()).await?;
                folder.save(&entry_name(&self.key, band), &entry).await?;
            }
            let seam_files =
                entry.tiles.values().filter(|_| entry.seams.is_none()).flat_map(|unit| &unit.seam);
            let named: std::collections::HashSet<&String> = entry
                .units()
                .flat_map(|unit| &unit.files)
                .chain(seam_files)
                .map(|(name, _)| name)
                .collect();
            let prefix = format!("b{band}-");
            let stale: Vec<&String> = sizes
                .keys()
                .filter(|name| {
                    name.trim_start_matches(['_', '.']).starts_with(&prefix)
                        && !named.contains(name)
                })
                .collect();
            for name in stale {
                folder.delete(&format!("{}/{name}", self.key)).await?;
            }
            entries.push((band, entry));
        }
        Ok(entries)
    }

    async fn save(&self, entries: &[(usize, Entry)]) -> Result<()> {
        for (band, entry) in entries {
            self.shared.folder.save(&entry_name(&self.key, *band), entry).await?;
        }
        Ok(())
    }

    async fn tile(self: Arc<Self>, tile: u64, bands: Vec<usize>) -> Vec<(usize, Unit)> {
        let (_permit, mut reader, mut units) =
            (self.shared.permits.acquire().await, None, Vec::new());
        for band in bands {
            let work = async {
                let reader = match &mut reader {
                    Some(reader) => reader,
                    unopened => unopened.insert(self.source.raster.reader()?),
                };
                let [regions, open] =
                    self.shared.polygonizer.regions(&self.source, reader, band, tile)?;
                let mut unit = Unit::default();
                if !regions.is_empty() {
                    let batches = self.shared.polygonizer.batches(
                        &self.source,
                        band,
                        (regions, Vec::new()),
                        self.batch_rows(),
                    );
                    unit = self
                        .write(format!("b{band}-t{tile}"), stream::iter(batches).boxed())
                        .await?;
                }
                if !open.is_empty() {
                    let (name, bytes) =
                        (format!("_b{band}-t{tile}.seam"), seam_file::encode(&open));
                    let path = format!("{}/{name}", self.key);
                    unit.seam = Some((name, bytes.len() as u64));
                    self.shared.folder.put(&path, bytes).await?;
                }
                Ok(unit)
            };
            units.push((band, timed(work).await));
        }
        units
    }

    /// Stitches a band, given the seam file of each tile that has one.
    async fn seams(self: &Arc<Self>, band: usize, files: Vec<Option<String>>) -> Result<Unit> {
        let (this, threads) =
            (Arc::clone(self), self.shared.context.session_config().target_partitions());
        let load = move |(tile, name): (u64, Option<String>)| {
            let this = Arc::clone(&this);
            async move {
                let Some(name) = name else { return Ok((tile, Regions::default())) };
                let regions =
                    this.shared.folder.get(&name).await?.and_then(|bytes| {
                        seam_file::decode(&bytes, this.source.tiling.window(tile))
                    });
                Result::<_>::Ok((
                    tile,
                    regions.ok_or_else(|| {
                        exec_datafusion_err!(
                            "{name} is missing or damaged\nhelp: remove it, and run again"
                        )
                    })?,
                ))
            }
        };
        let (this, mut stitcher) = (
            Arc::clone(self),
            Stitcher::new(self.source.tiling, self.shared.polygonizer.options.connectivity),
        );
        let trace = move |(tile, open): (u64, Regions)| {
            let regions = (Regions::default(), stitcher.add(tile, &open));
            let mut batches =
                this.shared.polygonizer.batches(&this.source, band, regions, this.batch_rows());
            // The first batch, which is usually all, is made ahead on another thread.
            spawned(async move { stream::iter(batches.next().into_iter().chain(batches)) })
        };
        let loaded = stream::iter((0..).zip(files)).map(load).buffered(threads);
        self.write(
            format!("b{band}-seams"),
            loaded.map_ok(trace).try_buffered(threads).try_flatten().boxed(),
        )
        .await
    }

    fn batch_rows(&self) -> usize {
        self.shared.context.session_config().batch_size()
    }

    async fn write(&self, stem: String, batches: Batches) -> Result<Unit> {
        let Shared { target, polygonizer, context, folder, .. } = &*self.shared;
        let mut bytes = 0;
        let cut = move |batch: RecordBatch| {
            bytes += batch.get_array_memory_size();
            let cut = (bytes >= FILE_BYTES).then(|| batch.slice(0, 0)).inspect(|_| bytes = 0);
            stream::iter([batch].into_iter().chain(cut).map(|batch| geoarrow::export(&batch)))
        };
        let schema =
            geoarrow::export(&RecordBatch::new_empty(Arc::clone(&polygonizer.schema)))?.schema();
        let piece = target.piece(format!("{}/{stem}", self.key));
        let mut unit = Unit::default();
        for (path, rows) in
            piece.write_batches(schema, batches.map_ok(cut).try_flatten().boxed(), context).await?
        {
            let place = folder.place.join(&path);
            let file = StoredFile::find(&place).await?.map_err(|why| place.fault(why))?;
            unit.files.push((file.file_name, file.size));
            unit.rows += rows;
        }
        Ok(unit)
    }
}

impl JobSummary {
    fn add(&mut self, unit: &Unit, tiles: u64) {
        match &unit.error {
            Some(cause) => self.failures.push(cause.clone()),
            None => (self.rows, self.tiles_done) = (self.rows + unit.rows, self.tiles_done + tiles),
        }
    }
}
