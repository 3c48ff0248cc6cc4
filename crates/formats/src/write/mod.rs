//! Writing a query's result to files atomically.
//!
//! Rows are divided into parts, which an [`Encoder`] encodes in parallel and one thread assembles
//! in order. The file is a [`StagedFile`] until it is complete, and only then replaces the old one.

pub(crate) mod coercion;
pub(crate) mod conform;
mod folder;
mod form;
pub(crate) mod geo;
mod layout;
pub(crate) mod lon_lat;
mod on_workers;
pub(crate) mod options;
mod partitions;
pub(crate) mod parts;

use std::sync::Arc;

use async_trait::async_trait;
use craton_storage::{FileCompression, Format, Location, Pipe, StagedFile, StoredFile, shown};
use craton_types::sink::{PlannedWrite, Sink};
use craton_types::workers::SessionWorkers;
use craton_types::{AccessPolicy, QueryContext, Warnings, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{
    DataFusionError, Result, exec_datafusion_err, plan_datafusion_err, plan_err,
};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::DataFrame;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use self::conform::Conformer;
use self::folder::FolderWrite;
use self::form::Form;
use self::partitions::Partitions;
use self::parts::{Encoder, FileEncoder, PendingRows};
use crate::error::SchemaMismatch;
use crate::names::with_distinct_names;
use crate::scan::{Batches, InheritedMetadata, execute_in_order, relies_on_sample};

pub use layout::{cell_numbers, in_spatial_layout};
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
    is_pipe: bool,
    /// Whether a pipe gets its bytes only once all are made, since the query may have to run again.
    is_held_back: bool,
    /// For a folder that has been staged, or that is written piece by piece: the prefix of the file
    /// names, and the digits of the number that follows it.
    stem: Option<(String, usize)>,
    /// For a staged folder that is appended to: the columns that the rows must be given.
    old_columns: Option<SchemaRef>,
    pub(crate) options: WriteOptions,
}

/// The name and the number of rows of each file that was written.
type Files = Vec<(String, u64)>;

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
                 help: use parquet, orc, arrow, csv, tsv, geojson, geojsonl, shp, zip, gpkg, fgb, gdb, kml, kmz, gpx, \
                 dxf or xlsx; end a folder with /"
            )
        })
    }
}

impl Target {
    /// The extension picks the format, unless the options do. A path that ends in a slash is a
    /// folder of files, which are GeoParquet by default. `-` is standard output.
    pub async fn new(path: &str, options: WriteOptions, access: &AccessPolicy) -> Result<Self> {
        let name = shown(path);
        let location = Location::parse(path, access).await?;
        let pipe = Pipe::to_write(&location)?;
        let form = Form::of(&name, &options, pipe.is_some())?;
        form.check_location(&location, pipe.as_ref(), &options)?;
        let Form { format, compression, is_folder } = form;
        // A File Geodatabase may be named with a slash, as the folder that it is.
        let location = match path.strip_suffix('/') {
            Some(path) if !is_folder => Location::parse(path, access).await?,
            _ => location,
        };
        Ok(Self {
            location,
            name,
            format,
            compression,
            is_folder,
            is_pipe: pipe.is_some(),
            is_held_back: false,
            stem: None,
            old_columns: None,
            options,
        })
    }

    /// Checks that the path's format can be written with `options`, without touching storage.
    pub fn check(path: &str, options: &WriteOptions) -> Result<()> {
        Form::of(&shown(path), options, false).map(drop)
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

    /// The option `layer`, or else the file's name without its extension.
    pub(crate) fn layer_name(&self) -> String {
        let file_name = self.name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let stem = if file_name == "-" { "stdout" } else { Format::stem(file_name) };
        self.options.layer.as_deref().unwrap_or(stem).to_owned()
    }

    /// Whether writing would replace something.
    pub async fn exists(&self) -> Result<bool> {
        Ok(!self.is_pipe && StoredFile::find(&self.location).await?.is_ok())
    }

    /// Whether it is a pipe, to which a write that has failed cannot be made again.
    pub fn is_pipe(&self) -> bool {
        self.is_pipe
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
    ) -> Result<Files> {
        self.write_exported(schema, layout::sorted(frame, self.file_rows()).await?, context).await
    }

    /// Writes the rows of `plan` in their own order. Gives each file's name and rows.
    async fn write_in_order(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        schema: &SchemaRef,
        context: &Arc<TaskContext>,
    ) -> Result<Files> {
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
        if self.is_folder { boundary_every(batches, self.file_rows()) } else { batches }
    }

    fn file_rows(&self) -> usize {
        let usual = if self.options.is_spatial { layout::CELL_ROWS } else { FILE_ROWS };
        self.options.file_rows.unwrap_or(usual)
    }

    /// Like [`Self::write_batches`], for geometry in its internal type.
    async fn write_exported(
        &self,
        own_schema: &SchemaRef,
        batches: Batches,
        context: &TaskContext,
    ) -> Result<Files> {
        let schema = export_schema(own_schema)?;
        self.write_batches(schema, batches.map(|batch| export(&batch?)).boxed(), context).await
    }

    /// Writes batches whose geometry is GeoArrow. In a folder, an empty batch ends the current
    /// file. Gives each file's name and number of rows.
    pub async fn write_batches(
        &self,
        schema: SchemaRef,
        batches: Batches,
        context: &TaskContext,
    ) -> Result<Vec<(String, u64)>> {
        if !self.is_folder {
            return self.write_file(schema, batches, context).await;
        }
        if self.stem.is_some() {
            return self.write_into_folder(schema, batches, context).await;
        }
        let folder = FolderWrite::begin(self, &schema).await?;
        let written = folder.files.write_into_folder(schema, batches, context).await;
        folder.finish(written, false).await
    }

    async fn encoder(
        &self,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Result<Arc<dyn FileEncoder>> {
        let schema = self.options.inherited.mark(schema);
        let warnings = QueryContext::of(context.session_config()).warnings();
        if !matches!(self.format.family(), Format::Parquet | Format::Orc | Format::Arrow) {
            for (column, epoch) in &self.options.inherited.epochs {
                let name = &self.name;
                warnings.push(format!(
                    "{name} does not say that the coordinate epoch of column {column} is {epoch}"
                ));
            }
        }
        let (writer, _) = FormatWriter::of(&self.name, Some(self.format))?;
        (writer.start)(&WriterContext { target: self, schema, warnings }).await
    }

    async fn write_file(
        &self,
        schema: SchemaRef,
        batches: Batches,
        context: &TaskContext,
    ) -> Result<Files> {
        let location = self.location.clone();
        // An append must have its turn before its encoder looks at the old file.
        let (encoder, mut staged) = if self.options.appends {
            let staged = StagedFile::appending(location).await?;
            (self.encoder(schema, context).await?, staged)
        } else {
            (self.encoder(schema, context).await?, StagedFile::new(location)?)
        };
        if self.is_held_back {
            staged.hold_back();
        }
        let mut pending = PendingRows::new(batches, context.session_config().target_partitions());
        Ok(vec![(self.name.clone(), encoder.write(&mut pending, staged, false).await?)])
    }

    /// Writes files into this folder, which has a stem. Each file is committed by itself.
    async fn write_into_folder(
        &self,
        mut schema: SchemaRef,
        mut batches: Batches,
        context: &TaskContext,
    ) -> Result<Files> {
        if let Some(old) = &self.old_columns {
            let conformer = Conformer::new(&schema, old, self)?;
            schema = Arc::clone(&conformer.schema);
            batches = batches.map(move |batch| conformer.apply(&batch?)).boxed();
        }
        if self.options.partition_by.is_empty() {
            let pending = PendingRows::new(batches, context.session_config().target_partitions());
            return self.write_files(&self.encoder(schema, context).await?, pending, "", 0).await;
        }
        let partitions = Partitions::new(&schema, &self.options)?;
        let encoder = self.encoder(Arc::clone(&partitions.stored_schema), context).await?;
        partitions.write(self, encoder, batches, context).await
    }

    /// Writes a file up to each boundary, in `subfolder` and numbered from `first`.
    async fn write_files(
        &self,
        encoder: &Arc<dyn FileEncoder>,
        mut pending: PendingRows,
        subfolder: &str,
        first: usize,
    ) -> Result<Files> {
        let (stem, digits) = self.stem.clone().unwrap_or_default();
        let extension = self.format.extension();
        let mut files = Files::new();
        // Even a result without rows has a file, which says what its columns are.
        while files.is_empty() || pending.has_rows().await? {
            let number = first + files.len();
            let name = format!("{subfolder}{stem}{number:0digits$}.{extension}");
            let staged = StagedFile::new(self.location.join(&name))?;
            files.push((name, Arc::clone(encoder).write(&mut pending, staged, true).await?));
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
        crate::scan::check_rejects(query, &self.location).await
    }

    async fn plan(self: Arc<Self>, frame: DataFrame) -> Result<PlannedWrite> {
        let schema = Arc::clone(frame.schema().inner());
        if schema.fields().is_empty() {
            return plan_err!("the statement has no result to write");
        }
        let mut target = Arc::unwrap_or_clone(self);
        target.options.inherited = InheritedMetadata::of(frame.logical_plan());
        target.is_held_back = target.is_pipe && relies_on_sample(frame.logical_plan())?;
        partitions::partition_keys(&*export_schema(&schema)?, &target.options)?;
        let context = Arc::new(frame.task_ctx());
        let input = if target.options.is_spatial {
            None
        } else {
            Some(frame.clone().create_physical_plan().await?)
        };
        let plan = input.clone();
        let run = Box::pin(async move {
            let files = match plan {
                Some(plan) => target.write_in_order(plan, &schema, &context).await,
                None => target.write_sorted(frame, &schema, &context).await,
            };
            let has_sent_rows = target.is_pipe && !target.is_held_back;
            let files = if has_sent_rows { files.map_err(without_retry) } else { files }?;
            Ok(files.iter().map(|(_, rows)| rows).sum())
        });
        Ok(PlannedWrite { input, run })
    }
}

/// The batch as it is written: with geometry as GeoArrow, and no name twice.
fn export(batch: &RecordBatch) -> Result<RecordBatch> {
    with_distinct_names(&geoarrow::export(batch)?)
}

fn export_schema(own: &SchemaRef) -> Result<SchemaRef> {
    Ok(export(&RecordBatch::new_empty(Arc::clone(own)))?.schema())
}

/// Makes a schema mismatch a plain error, so that the query is not run again.
fn without_retry(error: DataFusionError) -> DataFusionError {
    match error.find_root() {
        DataFusionError::External(cause) if cause.is::<SchemaMismatch>() => {
            exec_datafusion_err!("{cause}")
        }
        _ => error,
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
