//! Idempotent loading of files into a BigQuery table.
//!
//! A [`Ledger`] tells which files the table has. The others are put in batches, each of which is one
//! load job. A job's id follows from the table and from the batch's files, and BigQuery runs no id
//! twice, so a request can be repeated when its reply is lost.

mod client;
mod geography;
mod identity;
mod jobs;
mod ledger;
mod rows;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use craton_formats::{ReadOptions, Target, WriteOptions, execute_in_order, open_table};
use craton_grids::bigquery_schema::{fields, schema_beside, schema_in_folder};
use craton_storage::{Format, Listing, Location, SourceFile, StoredFile};
use craton_types::{AccessPolicy, Crs, GeometryType, Inference, QueryContext, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, cast, ident, lit};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use self::client::Client;
use self::identity::{Identity, hash_of, partitioned_name};
use self::jobs::{Jobs, Payload};
use self::ledger::Ledger;

const ENDPOINT: &str = "https://bigquery.googleapis.com";
/// A table takes 1,500 jobs a day, and failures count.
const MAX_JOBS: u64 = 1000;
/// An upload has about this much, unless that would make too many.
const UPLOAD_BYTES: u64 = 1 << 30;
/// The most that one job reads from Cloud Storage: its files, and a safe share of its 15 TB.
const MAX_URIS: usize = 10_000;
const MAX_STORED_BYTES: u64 = 1 << 40;

/// What to load, and where.
#[derive(Debug, Clone, Default)]
pub struct BigQueryLoad {
    /// A file, folder, glob or URL.
    pub source: String,
    /// `project.dataset.table`. It is created if it does not exist.
    pub table: String,
    /// The project that runs the jobs, if not the table's.
    pub project: Option<String>,
    /// The service's address, if not Google's.
    pub endpoint: Option<String>,
    /// Whether to add the files that it lacks to a table that has rows.
    pub appends: bool,
    /// About how many bytes of files make one job.
    pub batch_bytes: Option<u64>,
    /// How to read the source.
    pub read: ReadOptions,
}

/// A batch that is in the table.
#[derive(Debug, Clone)]
pub struct LoadEvent {
    /// Its number from 1, and the number of batches.
    pub batch: [usize; 2],
    /// The id of its job.
    pub job: String,
    /// Its rows, by BigQuery's count.
    pub rows: u64,
    /// Whether an earlier run had loaded it.
    pub was_loaded: bool,
}

/// The files of one job.
struct Batch {
    /// What the id of its job starts with.
    id: String,
    sources: Vec<SourceFile>,
}

/// What a run has to do.
struct Plan {
    /// The id and rows of each job that has loaded some of the files.
    earlier: BTreeMap<String, u64>,
    batches: Vec<Batch>,
}

impl BigQueryLoad {
    /// Loads every batch that is not in the table yet, and reports each.
    pub async fn run(
        &self,
        state: &SessionState,
        report: &mut (dyn FnMut(LoadEvent) + Send),
    ) -> Result<()> {
        let access = QueryContext::of(state.config()).access();
        access.check_network()?;
        let listing = Listing::new(std::slice::from_ref(&self.source), &access).await?;
        if listing.is_unfinished {
            return plan_err!(
                "{}: its job has not finished\nhelp: see what is missing with craton jobs, and run the job again",
                listing.name
            );
        }
        let formats: Vec<_> =
            listing.sources.iter().map(|source| Format::of_path(&source.file.file_name)).collect();
        let ready = self.ready_schema(&listing, state).await?;
        let ready = if formats.iter().all(|format| *format == formats[0]) { ready } else { None };
        let is_json = ready.is_some() && formats[0] != Some(Format::Parquet);
        let is_stored = ready.is_some()
            && listing.sources.iter().all(|source| source.name().starts_with("gs://"));
        let (fields, columns) = match ready {
            Some(fields) => (fields, None),
            None => {
                let (prepared, frame) = self.prepared(&listing, None, state).await?;
                (fields(&prepared), Some(Arc::clone(frame.schema().inner())))
            }
        };

        let path = jobs::table_path(&self.table)?;
        let client =
            Client::new(self.endpoint.as_deref().unwrap_or(ENDPOINT)).map_err(jobs::load_error)?;
        let project = self.project.clone().unwrap_or_else(|| path[0].clone());
        let mut jobs = Jobs::open(Arc::new(client), project, path, &fields).await?;
        let mut ledger = Ledger::open(&jobs).await?;
        let Plan { earlier, batches } =
            self.plan(&listing.sources, &fields, is_stored, &jobs, &mut ledger).await?;
        ledger.save().await?;

        let count = earlier.len() + batches.len();
        let progress = QueryContext::of(state.config()).progress();
        progress.reset();
        progress.expect(count);
        let mut number = 0;
        let mut announce = |job: String, rows: u64, was_loaded: bool| {
            number += 1;
            report(LoadEvent { batch: [number, count], job, rows, was_loaded });
            progress.advance();
        };
        for (job, rows) in earlier {
            announce(job, rows, true);
        }
        let mut load = json!({"sourceFormat": "PARQUET", "schema": {"fields": fields}});
        if is_json {
            load["sourceFormat"] = "NEWLINE_DELIMITED_JSON".into();
            load["jsonExtension"] = "GEOJSON".into();
        } else if is_stored {
            // The files may have been written with a covering column, which the schema lacks.
            load["ignoreUnknownValues"] = true.into();
        }
        for Batch { id, sources } in batches {
            let payload = async {
                if is_stored {
                    let uris = sources.iter().map(|source| source.name().to_owned()).collect();
                    return Ok(Payload::Stored(uris));
                }
                let listing = Listing { sources: sources.clone(), ..listing.clone() };
                self.stage(listing, columns.as_deref(), is_json, state).await.map(Payload::Upload)
            };
            let (loaded, was_loaded) = jobs.load(&id, &load, payload).await?;
            ledger.note_loaded(&id, &loaded);
            announce(loaded.job, loaded.rows, was_loaded);
        }
        ledger.save().await
    }

    /// Puts the files that the table lacks in batches, and notes those in the ledger.
    async fn plan(
        &self,
        sources: &[SourceFile],
        fields: &Value,
        is_stored: bool,
        jobs: &Jobs,
        ledger: &mut Ledger,
    ) -> Result<Plan> {
        let layer = self.read.layer.as_deref().unwrap_or_default();
        let files = ledger.identify(sources, layer).await?;
        ledger.settle(&files, jobs).await?;
        let mut earlier: BTreeMap<String, u64> = BTreeMap::new();
        let mut new_sources = Vec::new();
        let mut new_files: Vec<&Identity> = Vec::new();
        for (index, entry) in ledger.find(&files)?.into_iter().enumerate() {
            if let Some(entry) = entry {
                earlier.insert(entry.job, entry.batch_rows.parse().unwrap_or(0));
            } else {
                new_sources.push(sources[index].clone());
                new_files.push(&files[index]);
            }
        }
        let has_rows = jobs.has_rows().await?;
        if !has_rows && earlier.values().any(|rows| *rows > 0) {
            return exec_err!(
                "the table has been emptied since some of these files were loaded\n\
                 help: drop it to load them again"
            );
        }

        let total = sources.iter().map(|source| source.file.size).sum();
        let runs = self.batches(&new_sources, total, is_stored);
        let mut old_prefix = None;
        if has_rows && ledger.is_empty() {
            let prefix = self.prefix_without_ledger(&new_sources, &runs, fields, jobs);
            if jobs.outcome(&jobs.project, &format!("{prefix}_0")).await?.is_ok() {
                old_prefix = Some(prefix);
            }
        }
        let expected: Vec<&Identity> =
            runs.iter().flat_map(|run| new_files[run.clone()].iter().copied()).collect();
        if has_rows && !self.appends && old_prefix.is_none() && !ledger.expects(&expected) {
            return exec_err!(
                "the table has rows already, and some of these files are not in it\n\
                 help: add those with --append, or drop the table to load it afresh"
            );
        }
        let mut batches = Vec::new();
        for (number, run) in runs.into_iter().enumerate() {
            let files = &new_files[run.clone()];
            let id = match &old_prefix {
                Some(prefix) => format!("{prefix}_{number}"),
                None => {
                    let batch = json!([jobs.reference(), jobs.created, jobs.project, files]);
                    format!("craton_{}", hash_of(&batch.to_string()))
                }
            };
            ledger.note_planned(&id, files, jobs);
            batches.push(Batch { id, sources: new_sources[run].to_vec() });
        }
        Ok(Plan { earlier, batches })
    }

    /// What the ids of this load's jobs start with if a version of Craton that kept no ledger ran it.
    fn prefix_without_ledger(
        &self,
        sources: &[SourceFile],
        runs: &[Range<usize>],
        fields: &Value,
        jobs: &Jobs,
    ) -> String {
        let mut text = json!([fields, self.read.layer]).to_string();
        for (number, run) in runs.iter().enumerate() {
            for SourceFile { file, .. } in &sources[run.clone()] {
                let name = partitioned_name(&file.name, &file.file_name);
                text.push_str(&format!("{number} {name} {}\n", file.version()));
            }
        }
        text.push_str(&format!("{} \"{}\"", jobs.reference(), jobs.created));
        format!("craton_{}", hash_of(&text))
    }

    /// The schema that was written with the source, if it was made for BigQuery.
    async fn ready_schema(&self, listing: &Listing, state: &SessionState) -> Result<Option<Value>> {
        let location = Location::parse(&self.source, &AccessPolicy::UNRESTRICTED).await?;
        let is_file = Format::of_path(&location.name()).is_some();
        let location =
            if is_file { schema_beside(&location) } else { location.join(&schema_in_folder()) };
        if self.source.contains('*') || matches!(location, Location::Http(_)) {
            return Ok(None);
        }
        let Ok(file) = StoredFile::find_optional(&location).await? else { return Ok(None) };
        let fields: Value = serde_json::from_slice(&file.read(0..1 << 20).await?)
            .map_err(|cause| file.error(cause))?;
        if !is_file {
            return Ok(Some(fields));
        }
        // Other rows may have been written over the file since.
        let table = open_table(listing, &self.read, state).await?;
        let fits = |field: &FieldRef| {
            let crs = GeometryType::of(field.data_type()).map(|geometry| geometry.crs);
            crs.is_none_or(|crs| crs == Some(Crs::lon_lat()))
                && fields
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|listed| listed["name"] == **field.name())
        };
        Ok(table.schema().fields().iter().all(fits).then_some(fields))
    }

    /// The runs of `sources` that make one job each.
    ///
    /// Their size follows from the `total` bytes of the whole source, so that a run which finds the
    /// first batches loaded cuts the rest as the run that loaded them did.
    fn batches(&self, sources: &[SourceFile], total: u64, is_stored: bool) -> Vec<Range<usize>> {
        let usual = if is_stored { MAX_STORED_BYTES } else { UPLOAD_BYTES };
        let limit = self.batch_bytes.unwrap_or(usual).max(total / MAX_JOBS).max(1);
        let mut runs = Vec::new();
        let mut start = 0;
        let mut bytes = 0;
        for (index, source) in sources.iter().enumerate() {
            let end = index + 1;
            bytes += source.file.size;
            if bytes >= limit || (is_stored && end - start == MAX_URIS) || end == sources.len() {
                runs.extend((bytes > 0).then_some(start..end));
                start = end;
                bytes = 0;
            }
        }
        runs
    }

    /// The columns that BigQuery is to get, and the plan from whose rows they are made.
    ///
    /// A batch is given the `columns` of the whole source, since its own files may have fewer or narrower ones.
    async fn prepared(
        &self,
        listing: &Listing,
        columns: Option<&Schema>,
        state: &SessionState,
    ) -> Result<(SchemaRef, DataFrame)> {
        // The table's types cannot widen once it has rows.
        let mut options = self.read.clone();
        options.inference = Inference::AllRows;
        let mut frame = DataFrame::new(state.clone(), open_table(listing, &options, state).await?);
        if let Some(columns) = columns {
            let widened = |field: &FieldRef| {
                let values = match frame.schema().field_with_unqualified_name(field.name()) {
                    Ok(_) => cast(ident(field.name()), field.data_type().clone()),
                    Err(_) => lit(ScalarValue::try_from(field.data_type())?),
                };
                Ok(values.alias(field.name()))
            };
            let widened = columns.fields().iter().map(widened).collect::<Result<Vec<_>>>()?;
            frame = frame.select(widened)?;
        }
        let warnings = QueryContext::of(state.config()).warnings();
        Ok((
            rows::prepared(&RecordBatch::new_empty(Arc::clone(frame.schema().inner())), &warnings)?
                .schema(),
            frame,
        ))
    }

    /// The rows of a batch as one temporary file.
    async fn stage(
        &self,
        listing: Listing,
        columns: Option<&Schema>,
        is_json: bool,
        state: &SessionState,
    ) -> Result<Arc<StoredFile>> {
        let folder = Arc::new(craton_storage::ScratchFolder::new()?);
        let path = folder.path().join("batch.parquet");
        if is_json {
            let mut file = std::fs::File::create(&path)?;
            for source in &listing.sources {
                source.file.copy_to(&mut file).await?;
            }
        } else {
            let (schema, frame) = self.prepared(&listing, columns, state).await?;
            // These scans are no part of the load's own progress.
            let (state, plan) = frame.into_parts();
            let state = QueryContext::of(state.config()).without_progress().attach(state);
            let context = state.task_ctx();
            let warnings = QueryContext::of(state.config()).warnings();
            let batches =
                execute_in_order(state.create_physical_plan(&plan).await?, Arc::clone(&context))?;
            let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
            let batches = batches
                .map(move |batch| geoarrow::export(&rows::prepared(&batch?, &warnings)?))
                .boxed();
            let mut options = WriteOptions::default();
            [("covering", "false"), ("compression", "zstd")]
                .into_iter()
                .try_for_each(|(name, value)| options.set(name, value))?;
            let target = Target::new(
                path.to_str().ok_or_else(|| plan_datafusion_err!("TMPDIR is not UTF-8"))?,
                options,
                &AccessPolicy::UNRESTRICTED,
            )
            .await?;
            target
                .write_batches(
                    geoarrow::export(&RecordBatch::new_empty(schema))?.schema(),
                    batches,
                    &context,
                )
                .await?;
        }
        Ok(Arc::new(StoredFile::on_disk(&path, Some(folder), &AccessPolicy::UNRESTRICTED)?))
    }
}
