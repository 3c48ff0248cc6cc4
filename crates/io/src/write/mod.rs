//! Writing a query's result to files, all of it or nothing.
//!
//! Rows are cut into parts, which an [`Encoder`] encodes in parallel and one thread puts together in
//! order. The file is a [`Draft`] until it is whole, and only then takes the place of the old one.

mod arrow_ipc;
mod conform;
mod draft;
mod folder;
mod geo;
mod layout;
mod ogr;
mod on_workers;
mod options;
mod orc;
mod parquet;
mod parts;
mod shapefile;
mod staging;
mod text;

use std::sync::Arc;

use craton_types::{Warnings, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::DataFrame;
pub(crate) use draft::Draft;
pub use draft::write_bytes;
use folder::FolderDraft;
pub(crate) use folder::INCOMPLETE_MARKER;
use futures::{StreamExt, TryStreamExt};
pub use layout::cell_numbers;
pub(crate) use on_workers::{PartsErrand, TargetAddress};
pub use options::WriteOptions;
use parts::{Encoder, Feed};
pub(crate) use staging::{Committed, Pending};

use crate::format::Packing;
use crate::location::{Place, StoredFile, shown};
use crate::print::with_distinct_names;
use crate::scan::Batches;
use crate::wire::OnCluster;
use crate::{Declared, Format, execute_in_order};

/// Where a result goes, and in what form.
#[derive(Clone)]
pub struct Target {
    place: Place,
    name: String,
    format: Format,
    packing: Option<Packing>,
    is_folder: bool,
    /// In a folder that is written piece by piece, what the names of this piece's files start with,
    /// and the digits of the number that follows.
    stem: Option<(String, usize)>,
    options: WriteOptions,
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
struct Setup<'a> {
    target: &'a Target,
    /// With geometry as GeoArrow, and no name twice.
    schema: SchemaRef,
    warnings: Arc<Warnings>,
}

impl Target {
    /// The extension picks the format, unless the options do. A path that ends in a slash is a
    /// folder of files, which are GeoParquet by default.
    pub async fn new(path: &str, options: WriteOptions) -> Result<Self> {
        let name = shown(path);
        let (format, packing, is_folder) = Self::form(&name, &options)?;
        let place = Place::parse(path).await?;
        if matches!(place, Place::Http(_)) {
            return plan_err!(
                "{name}: a web address cannot be written\nhelp: use a path, or an object store's URL"
            );
        }
        if format == Format::Shapefile && (is_folder || !matches!(place, Place::Local(_))) {
            return plan_err!(
                "{name}: a Shapefile's parts cannot all be replaced at once there\nhelp: write a .zip"
            );
        }
        Ok(Self { place, name, format, packing, is_folder, stem: None, options })
    }

    /// Refuses a path whose format cannot be written with `options`, without going to it.
    pub fn check(path: &str, options: &WriteOptions) -> Result<()> {
        Self::form(&shown(path), options).map(drop)
    }

    fn form(name: &str, options: &WriteOptions) -> Result<(Format, Option<Packing>, bool)> {
        let is_folder = name.ends_with('/');
        let by_name = if is_folder { Some(Format::Parquet) } else { Format::of_path(name) };
        let Some(format) = options.format.or(by_name).filter(|format| format.is_writable()) else {
            return plan_err!(
                "{name}: its extension is not that of a format that can be written\n\
                 help: use parquet, orc, arrow, csv, tsv, geojson, geojsonl, shp, zip, gpkg or fgb; end a folder with /"
            );
        };
        options.check(format)?;
        let packing = Packing::split(name).1;
        if packing.is_some() && !matches!(format.family(), Format::Csv | Format::GeoJson) {
            return plan_err!(
                "{name}: only text formats can be compressed as a whole\nhelp: leave out the last extension"
            );
        }
        Ok((format, packing, is_folder))
    }

    /// The files `{stem}-0`, `{stem}-1` and so on in this folder, each of which is whole by itself.
    pub(crate) fn piece(&self, stem: String) -> Self {
        Self { stem: Some((format!("{stem}-"), 1)), ..self.clone() }
    }

    /// The same target, whose Parquet files have no covering column unless the options ask for one.
    pub(crate) fn without_covering(&self) -> Self {
        let mut target = self.clone();
        if target.format == Format::Parquet {
            target.options.covering.get_or_insert(false);
        }
        target
    }

    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    pub(crate) fn options(&self) -> &WriteOptions {
        &self.options
    }

    /// Its path or URL, without secrets.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether writing would replace something.
    pub async fn exists(&self) -> Result<bool> {
        Ok(StoredFile::find(&self.place).await?.is_ok())
    }

    /// Runs `frame` and writes its rows. If that fails or is dropped, what was there stays as it was.
    pub async fn write(&self, frame: DataFrame) -> Result<Written> {
        let mut target = self.clone();
        target.options.declared = Declared::of(frame.logical_plan());
        target.write_declared(frame).await
    }

    async fn write_declared(&self, frame: DataFrame) -> Result<Written> {
        let context = Arc::new(frame.task_ctx());
        let own_schema = Arc::clone(frame.schema().inner());
        if own_schema.fields().is_empty() {
            return plan_err!("the statement has no result to write");
        }
        let files = if self.options.is_spatial {
            let batches =
                layout::sorted(frame, self.options.file_rows.unwrap_or(layout::CELL_ROWS)).await?;
            self.write_exported(&own_schema, batches, &context).await?
        } else {
            let plan = frame.create_physical_plan().await?;
            let workers = OnCluster::workers(&context).filter(|_| self.is_folder);
            match workers.and_then(|workers| Some((workers.remote_plan(&plan)?, workers))) {
                Some((plan, workers)) => {
                    self.write_on(&*workers, plan, &own_schema, &context).await?
                }
                None => {
                    let batches = self.cut(execute_in_order(plan, Arc::clone(&context))?);
                    self.write_exported(&own_schema, batches, &context).await?
                }
            }
        };
        Ok(Written { rows: files.iter().map(|(_, rows)| rows).sum(), schema: own_schema })
    }

    /// The batches, with an empty one wherever a folder's file ends and nowhere else.
    fn cut(&self, batches: Batches) -> Batches {
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed();
        if self.is_folder {
            folder::cut_every(batches, self.options.file_rows.unwrap_or(folder::FILE_ROWS))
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

    /// Writes batches whose geometry is GeoArrow, and among which an empty one ends a file of a
    /// folder. Gives each file's name and rows.
    pub(crate) async fn write_batches(
        &self,
        schema: SchemaRef,
        batches: Batches,
        context: &TaskContext,
    ) -> Result<Vec<(String, u64)>> {
        let config = context.session_config();
        let schema = self.options.declared.mark(schema);
        let setup =
            &Setup { target: self, schema, warnings: config.get_extension().unwrap_or_default() };
        if !matches!(self.format.family(), Format::Parquet | Format::Orc | Format::Arrow) {
            for (column, epoch) in &self.options.declared.epochs {
                let name = &self.name;
                setup.warnings.push(format!(
                    "{name} does not say that the coordinate epoch of column {column} is {epoch}"
                ));
            }
        }
        let feed = Feed::new(batches, config.target_partitions());
        match self.format {
            Format::Parquet => self.run(parquet::Parquet::new(setup)?, feed).await,
            Format::Orc => self.run(orc::Orc::new(setup)?, feed).await,
            Format::Arrow | Format::ArrowStream => {
                self.run(arrow_ipc::ArrowIpc::new(setup)?, feed).await
            }
            Format::Shapefile | Format::Zip => {
                self.run(shapefile::Shapefile::new(setup)?, feed).await
            }
            Format::GeoPackage | Format::FlatGeobuf => {
                self.run(ogr::Ogr::new(setup).await?, feed).await
            }
            _ => self.run(text::Text::new(setup)?, feed).await,
        }
    }

    async fn run<E: Encoder>(&self, encoder: E, mut feed: Feed) -> Result<Vec<(String, u64)>> {
        let encoder = Arc::new(encoder);
        let mut files = Vec::new();
        if !self.is_folder {
            return Ok(vec![(
                self.name.clone(),
                feed.write(&encoder, Draft::new(self.place.clone())?, false).await?,
            )]);
        }
        let folder =
            if self.stem.is_none() { Some(FolderDraft::new(&self.place).await?) } else { None };
        // Even a result without rows has a file, which says what its columns are.
        while files.is_empty() || feed.has_rows().await? {
            let number = files.len();
            let extension = self.format.extension();
            let (stem, digits) = self
                .stem
                .as_ref()
                .map_or((folder::PART, folder::DIGITS), |(stem, digits)| (stem, *digits));
            let name = format!("{stem}{number:0digits$}.{extension}");
            let place = folder.as_ref().map_or(&self.place, |folder| &folder.place).join(&name);
            files.push((name, feed.write(&encoder, Draft::new(place)?, true).await?));
        }
        if let Some(folder) = folder {
            folder.commit().await?;
        }
        Ok(files)
    }
}
