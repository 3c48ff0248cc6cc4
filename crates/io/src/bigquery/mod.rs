//! Loading files into a BigQuery table, nothing twice.
//!
//! The files are put in batches, each of which is one load job. A job's id follows from the table, from
//! the files and from the batch's number, and BigQuery runs no id twice. So a rerun finds the jobs of
//! earlier runs, and starts only those that are missing or have failed.

pub(crate) mod auth;
mod client;
mod geography;
mod jobs;
mod rows;

use std::sync::Arc;

use craton_functions::{Crs, GeometryType, Warnings, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, cast, ident, lit};
use futures::{StreamExt, TryStreamExt};
use jobs::{Jobs, Payload};
pub(crate) use rows::polygon_schema;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::job::LEDGER_FOLDER;
use crate::location::{Place, StoredFile};
use crate::{
    Format, Inference, Listing, Progress, ReadOptions, Source, Target, WriteOptions,
    execute_in_order, open_table,
};

/// A table takes 1,500 jobs a day, and failures count.
const MAX_JOBS: u64 = 1000;
/// An upload has about this much, unless that would make too many.
const UPLOAD_BYTES: u64 = 1 << 30;
/// The most that one job reads from Cloud Storage: its files, and a safe share of its 15 TB.
const MAX_URIS: usize = 10_000;
const MAX_STORED_BYTES: u64 = 1 << 40;

/// Where a job's folder keeps the schema of its rows.
pub(crate) fn schema_in_folder() -> String {
    format!("{LEDGER_FOLDER}/schema.json")
}

/// Where the schema of a single file is.
pub(crate) fn schema_beside(file: &Place) -> Place {
    file.with_extension("schema")
}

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
    /// Whether to add to a table that has rows from elsewhere.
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

impl BigQueryLoad {
    /// Loads every batch that is not in the table yet, and reports each.
    pub async fn run(
        &self,
        state: &SessionState,
        report: &mut (dyn FnMut(LoadEvent) + Send),
    ) -> Result<()> {
        let listing = Listing::new(std::slice::from_ref(&self.source)).await?;
        if listing.is_unfinished {
            return plan_err!(
                "{}: its job has not finished\nhelp: see what is missing with craton jobs, and run the job again",
                listing.name
            );
        }
        let formats: Vec<_> =
            listing.sources.iter().map(|source| Format::of_path(&source.file.file_name)).collect();
        let ready = self.ready_schema(&listing, state).await?;
        let ready = ready.filter(|_| formats.iter().all(|format| *format == formats[0]));
        let is_json = ready.is_some() && formats[0] != Some(Format::Parquet);
        let is_stored = ready.is_some()
            && listing.sources.iter().all(|source| source.name().starts_with("gs://"));
        let (fields, columns) = match ready {
            Some(fields) => (fields, None),
            None => {
                let (prepared, frame) = self.prepared(&listing, None, state).await?;
                (rows::fields(&prepared), Some(Arc::clone(frame.schema().inner())))
            }
        };

        let (batches, mut hash) = (self.batches(&listing.sources, is_stored), Sha256::new());
        hash.update(json!([fields, self.read.layer]).to_string());
        for (number, batch) in batches.iter().enumerate() {
            for source in *batch {
                let partitions: String = source
                    .name()
                    .split_inclusive('/')
                    .filter(|part| part.contains('=') && part.ends_with('/'))
                    .collect();
                let file = &source.file;
                hash.update(format!(
                    "{number} {partitions}{} {}\n",
                    file.file_name,
                    file.version()
                ));
            }
        }
        let mut jobs = Jobs::open(self, &fields, hash).await?;
        let progress: Arc<Progress> = state.config().get_extension().unwrap_or_default();
        progress.reset();
        progress.expect(batches.len());
        let mut load = json!({"sourceFormat": "PARQUET", "schema": {"fields": fields}});
        if is_json {
            (load["sourceFormat"], load["jsonExtension"]) =
                ("NEWLINE_DELIMITED_JSON".into(), "GEOJSON".into());
        }
        for (number, batch) in batches.iter().enumerate() {
            let payload = async {
                match is_stored {
                    true => Ok(Payload::Stored(
                        batch.iter().map(|source| source.name().to_owned()).collect(),
                    )),
                    false => self
                        .stage(
                            Listing { sources: batch.to_vec(), ..listing.clone() },
                            columns.as_deref(),
                            is_json,
                            state,
                        )
                        .await
                        .map(Payload::Upload),
                }
            };
            let (job, rows, was_loaded) = jobs.load(number, &load, payload).await?;
            report(LoadEvent { batch: [number + 1, batches.len()], job, rows, was_loaded });
            progress.advance();
        }
        Ok(())
    }

    /// The schema that was written with the source, if it was made for BigQuery.
    async fn ready_schema(&self, listing: &Listing, state: &SessionState) -> Result<Option<Value>> {
        let place = Place::parse(&self.source).await?;
        let is_file = Format::of_path(&place.name()).is_some();
        let place = if is_file { schema_beside(&place) } else { place.join(&schema_in_folder()) };
        if self.source.contains('*') || matches!(place, Place::Http(_)) {
            return Ok(None);
        }
        let Ok(file) = StoredFile::find(&place).await? else { return Ok(None) };
        let fields: Value = serde_json::from_slice(&file.read(0..1 << 20).await?)
            .map_err(|cause| file.fault(cause))?;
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

    fn batches<'a>(&self, sources: &'a [Source], is_stored: bool) -> Vec<&'a [Source]> {
        let total: u64 = sources.iter().map(|source| source.file.size).sum();
        let limit = self
            .batch_bytes
            .unwrap_or(if is_stored { MAX_STORED_BYTES } else { UPLOAD_BYTES })
            .max(total / MAX_JOBS)
            .max(1);
        let (mut bytes, mut count) = (0, 0);
        let is_last = |source: &Source| {
            (bytes, count) = (bytes + source.file.size, count + 1);
            let is_full = bytes >= limit || (is_stored && count == MAX_URIS);
            (bytes, count) = if is_full { (0, 0) } else { (bytes, count) };
            is_full
        };
        let batches = sources.split_inclusive(is_last);
        batches.filter(|batch| batch.iter().any(|source| source.file.size > 0)).collect()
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
        let warnings: Arc<Warnings> = state.config().get_extension().unwrap_or_default();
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
        let folder = Arc::new(tempfile::tempdir()?);
        let path = folder.path().join("batch.parquet");
        if is_json {
            let mut file = std::fs::File::create(&path)?;
            for source in &listing.sources {
                source.file.copy_to(&mut file).await?;
            }
        } else {
            let (schema, frame) = self.prepared(&listing, columns, state).await?;
            // These scans are no part of the load's own progress.
            let (mut state, plan) = frame.into_parts();
            state.config_mut().set_extension(Arc::new(Progress::default()));
            let (context, warnings) =
                (state.task_ctx(), state.config().get_extension::<Warnings>().unwrap_or_default());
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
        Ok(Arc::new(StoredFile::on_disk(&path, Some(folder))?))
    }
}
