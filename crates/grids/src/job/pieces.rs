//! Making the files of one input: those of each tile, and those of each band's seams.

use std::sync::Arc;
use std::time::Instant;

use craton_formats::Target;
use craton_formats::scan::Batches;
use craton_raster::{Regions, Stitcher};
use craton_storage::StoredFile;
use craton_types::geoarrow;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::ledger::Folder;
use super::record::Unit;
use super::seam_file;
use crate::polygonize::{Polygonizer, RasterSource};

/// A file ends after about this much WKB.
const FILE_BYTES: usize = 256 << 20;

/// What all inputs of a run share.
pub(super) struct Shared {
    pub folder: Folder,
    pub target: Target,
    pub polygonizer: Arc<Polygonizer>,
    pub context: Arc<TaskContext>,
    /// How many pieces may be in progress at once.
    pub at_once: usize,
    pub permits: Semaphore,
}

impl Shared {
    pub fn new(
        target: Target,
        polygonizer: Polygonizer,
        context: Arc<TaskContext>,
        at_once: usize,
    ) -> Result<Arc<Self>> {
        let folder = Folder::new(target.location())?;
        let polygonizer = Arc::new(polygonizer);
        Ok(Arc::new(Self {
            folder,
            target,
            polygonizer,
            context,
            at_once,
            permits: Semaphore::new(at_once),
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Piece {
    Tile {
        tile: u64,
        bands: Vec<usize>,
    },
    /// `files` names each tile's open regions, if it has any.
    Seams {
        band: usize,
        files: Vec<Option<String>>,
    },
}

impl Piece {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Tile { bands, .. } if bands.is_empty())
    }
}

pub(super) struct Pieces {
    pub shared: Arc<Shared>,
    /// The name of the input's folder.
    pub key: String,
    pub source: Arc<RasterSource>,
}

pub(super) async fn spawned<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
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

impl Pieces {
    /// The result of each band of the piece.
    pub async fn make(self: Arc<Self>, piece: Piece) -> Vec<(usize, Unit)> {
        match piece {
            Piece::Tile { tile, bands } => self.tile(tile, bands).await,
            Piece::Seams { band, files } => vec![(band, timed(self.seams(band, files)).await)],
        }
    }

    async fn tile(&self, tile: u64, bands: Vec<usize>) -> Vec<(usize, Unit)> {
        let mut reader = None;
        let mut units = Vec::new();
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
                    let name = format!("_b{band}-t{tile}.seam");
                    let bytes = seam_file::encode(&open);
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
        let this = Arc::clone(self);
        let threads = self.shared.context.session_config().target_partitions();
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
        let this = Arc::clone(self);
        let mut stitcher =
            Stitcher::new(self.source.tiling, self.shared.polygonizer.options.connectivity);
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
            let location = folder.location.join(&path);
            let file = StoredFile::find(&location).await?.map_err(|why| location.error(why))?;
            unit.files.push((file.file_name, file.size));
            unit.rows += rows;
        }
        Ok(unit)
    }
}
