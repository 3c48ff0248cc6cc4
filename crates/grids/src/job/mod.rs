//! Polygonizing into a folder, so that a rerun does only what is missing.
//!
//! Each tile of each band gives files of its own: its whole polygons, and the regions that reach a
//! seam. Once a band has all its tiles, those are stitched into one more set of files. Every file's name
//! follows from its input, band and tile, so work that is done twice replaces itself.

mod function;
pub mod fuzzing;
mod input_job;
mod ledger;
mod on_workers;
mod pieces;
mod record;
mod report;
mod revision;
mod seam_file;

use std::collections::BTreeMap;
use std::sync::Arc;

use craton_formats::{Target, WriteOptions};
use craton_storage::markers::{LEDGER_FOLDER, UNFINISHED_MARKER};
use craton_storage::{Listing, Location, SourceFile, run_blocking};
use craton_types::workers::SessionWorkers;
use datafusion::common::{Result, plan_err};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use input_job::InputJob;
use ledger::{Folder, MANIFEST};
use on_workers::Dispatch;
use pieces::{Pieces, Shared};
use record::{Input, KEY_PREFIX, Manifest, VERSION};
use sha2::{Digest, Sha256};

use crate::bigquery_schema;
use crate::polygonize::{PolygonizeOptions, Polygonizer, RasterSource, open_all};

pub use function::JobsFunction;

/// The side of a tile. It is larger than in a query, since each tile makes files.
const TILE_SIDE: u32 = 2048;

/// How to run a job.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// What to make of the rasters.
    pub options: PolygonizeOptions,
    /// Which of how many processes this is, counted from 0. All must be given the same inputs.
    pub shard: Option<(usize, usize)>,
    /// Whether to remove all that the folder's job has made, and begin again.
    pub restarts: bool,
    /// Whether the folder keeps the rows of files and bands that are not among these inputs.
    pub appends: bool,
}

/// What one run did.
#[derive(Debug, Clone, Default)]
pub struct JobSummary {
    /// The rows that it wrote.
    pub rows: u64,
    /// The tiles that it did, counting each band's.
    pub tiles_done: u64,
    /// The tiles that an earlier run had done.
    pub tiles_kept: u64,
    /// Why each file or tile failed.
    pub failures: Vec<String>,
}

/// The name of an input's folder: its stem, and a hash of where it is.
fn key_of(source: &SourceFile) -> String {
    let whole = match source.file.location {
        Location::Local(_) => source.file.local_path().and_then(|path| path.canonicalize().ok()),
        _ => None,
    };
    let hash =
        Sha256::digest(whole.map_or(source.name().to_owned(), |path| path.display().to_string()));
    let plain = source
        .stem()
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' });
    format!("{KEY_PREFIX}{}-{}", plain.take(64).collect::<String>(), hex::encode(&hash[..6]))
}

impl Job {
    /// Runs the job. An error ends it early; the failure of one file or tile is only in the
    /// summary.
    pub async fn run(
        &self,
        listing: &Listing,
        target: Target,
        context: Arc<TaskContext>,
    ) -> Result<JobSummary> {
        let WriteOptions { is_spatial, partition_by, appends, .. } = target.options();
        if *appends {
            return plan_err!("a job does not take the write option append\nhelp: use --append");
        }
        if *is_spatial || !partition_by.is_empty() {
            return plan_err!(
                "a job's files follow its tiles\nhelp: for another layout, convert its folder afterwards"
            );
        }
        let options = self.options.writing_to(&target)?;
        let folder = Folder::new(target.location())?;
        let settings = [
            options.settings(),
            vec![format!("format={}", target.format().extension())],
            target.options().given.clone(),
        ]
        .concat();
        let old = self.old_manifest(&folder, &settings).await?;

        let mut sources: BTreeMap<String, SourceFile> =
            listing.sources.iter().map(|source| (key_of(source), source.clone())).collect();
        for (key, source) in &mut sources {
            // Another spelling of the same path must not change the rows.
            source.label =
                old.inputs.get(key).map_or(source.label.clone(), |input| input.file.clone());
        }
        let listed: Vec<SourceFile> = sources.values().cloned().collect();
        let mut opened = open_all(&listed, &options, TILE_SIDE).await;
        let first = opened.iter().position(Result::is_ok).unwrap_or(opened.len());
        if let Some((Ok(first), others)) = opened[first..].split_first_mut() {
            for other in others {
                if let Some(cause) =
                    other.as_ref().ok().and_then(|other| other.check_crs(first).err())
                {
                    *other = Err(cause);
                }
            }
        }
        let polygonizer = opened
            .iter()
            .flatten()
            .next()
            .map(|first| Polygonizer::new(first, opened.iter().flatten(), options))
            .transpose()?;

        let mut manifest = Manifest { version: VERSION, settings, inputs: old.inputs.clone() };
        for ((key, source), opened) in sources.iter().zip(&opened) {
            let input = manifest.inputs.entry(key.clone()).or_default();
            (input.file, input.error) = (
                source.label.clone(),
                opened.as_ref().err().map(|cause| cause.message().into_owned()),
            );
            if let (Ok(opened), Some(polygonizer)) = (opened, &polygonizer) {
                self.describe(input, opened, polygonizer).await?;
            }
        }
        if let Some((_, other)) = old.inputs.iter().find(|(key, input)| {
            !self.appends && !sources.contains_key(*key) && !input.bands.is_empty()
        }) {
            return Err(foreign_rows(&other.file));
        }
        if self.appends {
            let mut kept = old.clone();
            for (key, opened) in sources.keys().zip(&opened) {
                if let (Some(input), Ok(opened)) = (kept.inputs.get_mut(key), opened) {
                    input.bands.retain(|band| !opened.bands.contains(band));
                }
            }
            revision::check_kept(&folder, kept).await?;
        }
        manifest.inputs.retain(|key, input| sources.contains_key(key) || !input.bands.is_empty());
        if manifest != old {
            folder.put(UNFINISHED_MARKER, Vec::new()).await?;
            folder.save(MANIFEST, &manifest).await?;
        }

        let failures =
            sources.keys().filter_map(|key| manifest.inputs[key].error.clone()).collect();
        let mut summary = JobSummary { failures, ..JobSummary::default() };
        let Some(polygonizer) = polygonizer else { return Ok(summary) };
        if polygonizer.options.is_for_bigquery {
            folder
                .put(
                    &bigquery_schema::schema_in_folder(),
                    bigquery_schema::polygon_schema(&polygonizer.schema)?.into_bytes(),
                )
                .await?;
        }
        let workers = SessionWorkers::of(&context);
        let threads = match &workers {
            // Some pieces wait at the scheduler, so that no worker waits for the client.
            Some(workers) => 3 * workers.threads().await?,
            None => context.session_config().target_partitions(),
        };
        // The files must have no column that their schema for BigQuery lacks.
        let target = if self.options.is_for_bigquery { target.without_covering() } else { target };
        let shared = Shared::new(target, polygonizer, context, threads)?;
        let mut jobs = Vec::new();
        for (file_index, ((key, listed), source)) in sources.iter().zip(opened).enumerate() {
            let Ok(mut source) = source else { continue };
            source.bands = self.share_of(&source.bands, file_index, sources.len());
            let pieces =
                Pieces { shared: Arc::clone(&shared), key: key.clone(), source: Arc::new(source) };
            let dispatch =
                workers.clone().map(|workers| Dispatch { workers, source: listed.clone() });
            jobs.push(InputJob::new(pieces, dispatch, &manifest.inputs[key].fingerprint));
        }
        let runs: Vec<_> = jobs.into_iter().map(InputJob::run).collect();
        let mut runs = stream::iter(runs).buffer_unordered(threads);
        while let Some(done) = runs.try_next().await? {
            summary.rows += done.rows;
            summary.tiles_done += done.tiles_done;
            summary.tiles_kept += done.tiles_kept;
            summary.failures.extend(done.failures);
        }
        let is_whole = report::entries(&shared.folder, &manifest)
            .try_all(async |(input, _, entry)| input.error.is_none() && entry.is_done(input.tiles));
        if is_whole.await? {
            shared.folder.delete(UNFINISHED_MARKER).await?;
        }
        Ok(summary)
    }

    /// What the folder's job has been so far.
    async fn old_manifest(&self, folder: &Folder, settings: &[String]) -> Result<Manifest> {
        let name = folder.location.name();
        let Some(old) = folder.manifest().await? else {
            let files = folder.list("").await?;
            // Another shard may have begun just now.
            return match files
                .keys()
                .find(|file| !file.starts_with(['.', '_']) && !files.contains_key(MANIFEST))
            {
                Some(file) => plan_err!(
                    "{name} holds {file}, and is no job's folder\nhelp: choose a new or empty one"
                ),
                None => Ok(Manifest::default()),
            };
        };
        if self.restarts {
            folder.put(UNFINISHED_MARKER, Vec::new()).await?;
            // The entries go first, so that none outlives its files.
            for own in
                old.inputs.keys().flat_map(|key| [format!("{LEDGER_FOLDER}/{key}"), key.clone()])
            {
                for file in folder.list(&own).await?.keys() {
                    folder.delete(&format!("{own}/{file}")).await?;
                }
            }
            folder.delete(&bigquery_schema::schema_in_folder()).await?;
            return Ok(Manifest::default());
        }
        // A folder may hold a boolean in Python's spelling, as in `covering=True`.
        let respelled =
            old.settings.iter().map(|it| it.replace("=True", "=true").replace("=False", "=false"));
        if old.settings != settings && respelled.collect::<Vec<_>>() != settings {
            let only = |ours: &[String], theirs: &[String]| {
                let differing: Vec<&str> = ours
                    .iter()
                    .filter(|setting| !theirs.contains(setting))
                    .map(String::as_str)
                    .collect();
                if differing.is_empty() { "the defaults".to_owned() } else { differing.join(", ") }
            };
            let then = only(&old.settings, settings);
            let now = only(settings, &old.settings);
            return plan_err!(
                "{name} was made with {then}, not {now}\nhelp: use --restart to replace it, or choose another folder"
            );
        }
        Ok(old)
    }

    async fn describe(
        &self,
        input: &mut Input,
        opened: &RasterSource,
        polygonizer: &Polygonizer,
    ) -> Result<()> {
        let value = polygonizer.schema.field(2).data_type();
        let crs = opened.crs();
        let raster = Arc::clone(&opened.raster);
        let version = run_blocking(move || raster.version()).await?;
        let fingerprint =
            format!("{version} {value} {}", crs.as_ref().map_or("", |crs| crs.as_str()));
        if let Some(band) = input.bands.iter().find(|band| !opened.bands.contains(band))
            && !(self.appends && input.fingerprint == fingerprint)
        {
            return Err(foreign_rows(&format!("band {band} of {}", input.file)));
        }
        input.bands.extend(&opened.bands);
        input.bands.sort_unstable();
        input.bands.dedup();
        input.fingerprint = fingerprint;
        input.tiles = opened.tiling.count();
        Ok(())
    }

    /// The bands of the file at `file_index` among `files` that are this shard's. Shards take whole files,
    /// whose bands are often stored together, unless there are too few to go round.
    fn share_of(&self, bands: &[usize], file_index: usize, files: usize) -> Vec<usize> {
        let (shard, shards) = self.shard.unwrap_or((0, 1));
        let owner =
            |index: usize| if files >= shards { file_index } else { file_index + files * index } % shards;
        bands
            .iter()
            .enumerate()
            .filter(|(index, _)| owner(*index) == shard)
            .map(|(_, band)| *band)
            .collect()
    }
}

fn foreign_rows(origin: &str) -> datafusion::error::DataFusionError {
    datafusion::common::plan_datafusion_err!(
        "the folder holds rows of {origin}, which is not among these inputs\n\
         help: use --append to keep them, or --restart to replace the folder"
    )
}
