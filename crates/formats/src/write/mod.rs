//! Writing a query's result to files atomically.
//!
//! Rows are divided into parts, which an [`Encoder`] encodes in parallel and one thread assembles
//! in order. The file is a [`StagedFile`] until it is complete, and only then replaces the old one.

pub(crate) mod coercion;
pub(crate) mod geo;
mod layout;
mod on_workers;
pub(crate) mod options;
pub(crate) mod parts;

use std::sync::Arc;

use async_trait::async_trait;
use craton_storage::staged_folder::{DIGITS, PART, StagedFolder};
use craton_storage::{FileCompression, Format, Location, StagedFile, StoredFile, shown};
use craton_types::sink::{PlannedWrite, Sink};
use craton_types::workers::SessionWorkers;
use craton_types::{AccessPolicy, QueryContext, Warnings, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::DataFrame;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use parts::{Encoder, FileEncoder, PendingRows};

use crate::names::with_distinct_names;
use crate::scan::{Batches, InheritedMetadata, execute_in_order};

pub use layout::cell_numbers;
pub use on_workers::TargetAddress;
pub use options::{CsvGeometry, WriteOptions};

/// Where a result goes, and in what form.
#[derive(Clone)]
pub struct Target {
    pub(crate) location: Location,
    pub(crate) name: String,
    pub(crate) format: Format,
    pub(crate) compression: Option<FileCompression>,
    pub(crate) is_folder: bool,
    /// For a folder that is written piece by piece: the prefix of this piece's file names, and the
    /// digits of the number that follows it.
    stem: Option<(String, usize)>,
    pub(crate) options: WriteOptions,
}

/// What was written.
#[derive(Debug, Clone)]
pub struct Written {
    /// The number of rows.
    pub rows: u64,
    /// The columns, with geometry in its internal type.
    pub schema: SchemaRef,
}

/// What an encoder is made from.
pub(crate) struct WriterContext<'a> {
    pub target: &'a Target,
    /// The columns, with geometry as GeoArrow and no name twice.
    pub schema: SchemaRef,
    pub warnings: Arc<Warnings>,
}

/// The writer of some formats. Register it with `inventory::submit!` in the format's module.
pub(crate) struct FormatWriter {
    pub formats: &'static [Format],
    /// Checks that the format can hold the columns, and makes their encoder. It writes nothing.
    pub start: for<'a> fn(&'a WriterContext<'a>) -> StartedEncoder<'a>,
}

type StartedEncoder<'a> = BoxFuture<'a, Result<Arc<dyn FileEncoder>>>;

inventory::collect!(FormatWriter);

impl FormatWriter {
    pub fn encoding_with(encoder: impl Encoder) -> Arc<dyn FileEncoder> {
        Arc::new(encoder)
    }

    /// The writer that is registered for `format`, and that format.
    fn of(name: &str, format: Option<Format>) -> Result<(&'static Self, Format)> {
        let registered = |format| {
            let mut writers = inventory::iter::<Self>();
            Some((writers.find(|writer| writer.formats.contains(&format))?, format))
        };
        format.and_then(registered).ok_or_else(|| {
            plan_datafusion_err!(
                "{name}: its extension is not that of a format that can be written\n\
                 help: use parquet, orc, arrow, csv, tsv, geojson, geojsonl, shp, zip, gpkg or fgb; end a folder with /"
            )
        })
    }
}

impl Target {
    /// The extension picks the format, unless the options do. A path that ends in a slash is a
    /// folder of files, which are GeoParquet by default.
    pub async fn new(path: &str, options: WriteOptions, access: &AccessPolicy) -> Result<Self> {
        let name = shown(path);
        let (format, compression, is_folder) = Self::form(&name, &options)?;
        let location = Location::parse(path, access).await?;
        if let Location::Local(path) = &location {
            let allowed = access.check_write(path);
            allowed.map_err(|cause| location.error(format!("cannot write it: {cause}")))?;
        }
        if matches!(location, Location::Http(_)) {
            return plan_err!(
                "{name}: a web address cannot be written\nhelp: use a path, or an object store's URL"
            );
        }
        if format == Format::Shapefile && (is_folder || !matches!(location, Location::Local(_))) {
            return plan_err!(
                "{name}: a Shapefile's parts cannot all be replaced at once there\nhelp: write a .zip"
            );
        }
        Ok(Self { location, name, format, compression, is_folder, stem: None, options })
    }

    /// Checks that the path's format can be written with `options`, without touching storage.
    pub fn check(path: &str, options: &WriteOptions) -> Result<()> {
        Self::form(&shown(path), options).map(drop)
    }

    fn form(name: &str, options: &WriteOptions) -> Result<(Format, Option<FileCompression>, bool)> {
        let is_folder = name.ends_with('/');
        let by_name = if is_folder { Some(Format::Parquet) } else { Format::of_path(name) };
        let (_, format) = FormatWriter::of(name, options.format.or(by_name))?;
        options.check(format)?;
        let compression = FileCompression::split(name).1;
        if compression.is_some() && !matches!(format.family(), Format::Csv | Format::GeoJson) {
            return plan_err!(
                "{name}: only text formats can be compressed as a whole\nhelp: leave out the last extension"
            );
        }
        Ok((format, compression, is_folder))
    }

    /// A target for the files `{stem}-0`, `{stem}-1` and so on in this folder. Each is committed by
    /// itself.
    pub fn piece(&self, stem: String) -> Self {
        Self { stem: Some((format!("{stem}-"), 1)), ..self.clone() }
    }

    /// The same target, whose Parquet files have no covering column unless the options ask for one.
    pub fn without_covering(&self) -> Self {
        let mut target = self.clone();
        if target.format == Format::Parquet {
            target.options.covering.get_or_insert(false);
        }
        target
    }

    /// Where the file or folder is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The format of the files.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The options that the target was made with.
    pub fn options(&self) -> &WriteOptions {
        &self.options
    }

    /// The path or URL, without secrets.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Fails if the option `rejects` in `plan` names this target, which is to take the plan's rows.
    pub async fn check_apart_from_rejects(&self, plan: &LogicalPlan) -> Result<()> {
        crate::scan::check_rejects(plan, &self.location).await
    }

    /// Whether writing would replace something.
    pub async fn exists(&self) -> Result<bool> {
        Ok(StoredFile::find(&self.location).await?.is_ok())
    }

    /// Runs `frame` and writes its rows. If that fails or is dropped, what was there stays as it
    /// was.
    pub async fn write(&self, frame: DataFrame) -> Result<Written> {
        let schema = Arc::clone(frame.schema().inner());
        let planned = Arc::new(self.clone()).plan(frame).await?;
        Ok(Written { rows: planned.run.await?, schema })
    }

    /// Writes the rows of `frame` in the spatial layout. Gives each file's name and rows.
    async fn write_sorted(
        &self,
        frame: DataFrame,
        schema: &SchemaRef,
        context: &TaskContext,
    ) -> Result<Vec<(String, u64)>> {
        let cell_rows = self.options.file_rows.unwrap_or(layout::CELL_ROWS);
        self.write_exported(schema, layout::sorted(frame, cell_rows).await?, context).await
    }

    /// Writes the rows of `plan` in their own order. Gives each file's name and rows.
    async fn write_in_order(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        schema: &SchemaRef,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<(String, u64)>> {
        if self.is_folder
            && let Some(workers) = SessionWorkers::of(context)
            && let Some(remote) = workers.remote_plan(&plan)
        {
            return self.write_on(&*workers, remote, schema, context).await;
        }
        let batches = self.with_boundaries(execute_in_order(plan, Arc::clone(context))?);
        self.write_exported(schema, batches, context).await
    }

    /// The batches, with a boundary (an empty batch) wherever a folder's file ends and nowhere
    /// else.
    fn with_boundaries(&self, batches: Batches) -> Batches {
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed();
        if self.is_folder {
            boundary_every(batches, self.options.file_rows.unwrap_or(FILE_ROWS))
        } else {
            batches
        }
    }

    /// Like [`Self::write_batches`], for geometry in its internal type.
    async fn write_exported(
        &self,
        own_schema: &SchemaRef,
        batches: Batches,
        context: &TaskContext,
    ) -> Result<Vec<(String, u64)>> {
        let export = |batch: &RecordBatch| with_distinct_names(&geoarrow::export(batch)?);
        let schema = export(&RecordBatch::new_empty(Arc::clone(own_schema)))?.schema();
        self.write_batches(schema, batches.map(move |batch| export(&batch?)).boxed(), context).await
    }

    /// Writes batches whose geometry is GeoArrow. In a folder, an empty batch ends the current
    /// file. Gives each file's name and number of rows.
    pub async fn write_batches(
        &self,
        schema: SchemaRef,
        batches: Batches,
        context: &TaskContext,
    ) -> Result<Vec<(String, u64)>> {
        let config = context.session_config();
        let schema = self.options.inherited.mark(schema);
        let writer_context =
            &WriterContext { target: self, schema, warnings: QueryContext::of(config).warnings() };
        if !matches!(self.format.family(), Format::Parquet | Format::Orc | Format::Arrow) {
            for (column, epoch) in &self.options.inherited.epochs {
                let name = &self.name;
                writer_context.warnings.push(format!(
                    "{name} does not say that the coordinate epoch of column {column} is {epoch}"
                ));
            }
        }
        let pending = PendingRows::new(batches, config.target_partitions());
        let (writer, _) = FormatWriter::of(&self.name, Some(self.format))?;
        self.run((writer.start)(writer_context).await?, pending).await
    }

    async fn run(
        &self,
        encoder: Arc<dyn FileEncoder>,
        mut pending: PendingRows,
    ) -> Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        if !self.is_folder {
            return Ok(vec![(
                self.name.clone(),
                Arc::clone(&encoder)
                    .write(&mut pending, StagedFile::new(self.location.clone())?, false)
                    .await?,
            )]);
        }
        let folder =
            if self.stem.is_none() { Some(StagedFolder::new(&self.location).await?) } else { None };
        // Even a result without rows has a file, which says what its columns are.
        while files.is_empty() || pending.has_rows().await? {
            let number = files.len();
            let extension = self.format.extension();
            let (stem, digits) =
                self.stem.as_ref().map_or((PART, DIGITS), |(stem, digits)| (stem, *digits));
            let name = format!("{stem}{number:0digits$}.{extension}");
            let location =
                folder.as_ref().map_or(&self.location, |folder| &folder.location).join(&name);
            files.push((
                name,
                Arc::clone(&encoder).write(&mut pending, StagedFile::new(location)?, true).await?,
            ));
        }
        if let Some(folder) = folder {
            folder.commit().await?;
        }
        Ok(files)
    }
}

#[async_trait]
impl Sink for Target {
    fn name(&self) -> &str {
        &self.name
    }

    async fn check(&self, query: &LogicalPlan) -> Result<()> {
        self.check_apart_from_rejects(query).await
    }

    async fn plan(self: Arc<Self>, frame: DataFrame) -> Result<PlannedWrite> {
        let schema = Arc::clone(frame.schema().inner());
        if schema.fields().is_empty() {
            return plan_err!("the statement has no result to write");
        }
        let mut target = Arc::unwrap_or_clone(self);
        target.options.inherited = InheritedMetadata::of(frame.logical_plan());
        let context = Arc::new(frame.task_ctx());
        let input = if target.options.is_spatial {
            None
        } else {
            Some(frame.clone().create_physical_plan().await?)
        };
        let plan = input.clone();
        let run = Box::pin(async move {
            let files = match plan {
                Some(plan) => target.write_in_order(plan, &schema, &context).await?,
                None => target.write_sorted(frame, &schema, &context).await?,
            };
            Ok(files.iter().map(|(_, rows)| rows).sum())
        });
        Ok(PlannedWrite { input, run })
    }
}

/// The rows of each file, unless the options say otherwise.
const FILE_ROWS: usize = 8 << 20;

/// The batches with a boundary after every `rows` rows.
fn boundary_every(batches: Batches, rows: usize) -> Batches {
    let mut room = rows;
    let with_boundaries = move |mut batch: RecordBatch| {
        let mut pieces = Vec::new();
        while batch.num_rows() >= room {
            pieces.extend([batch.slice(0, room), batch.slice(0, 0)]);
            batch = batch.slice(room, batch.num_rows() - room);
            room = rows;
        }
        room -= batch.num_rows();
        pieces.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        stream::iter(pieces.into_iter().map(Ok))
    };
    batches.map_ok(with_boundaries).try_flatten().boxed()
}
