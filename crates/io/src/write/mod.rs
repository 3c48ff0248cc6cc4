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
mod options;
mod orc;
mod parquet;
mod parts;
mod shapefile;
mod text;

use std::sync::Arc;

use craton_functions::{Warnings, geoarrow};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};
use datafusion::prelude::DataFrame;
pub(crate) use draft::{Draft, finish_interrupted_commit};
use folder::FolderDraft;
pub(crate) use folder::INCOMPLETE_MARKER;
use futures::{StreamExt, TryStreamExt};
pub use options::WriteOptions;
use parts::{Encoder, Feed};

use crate::format::Packing;
use crate::location::{Place, StoredFile, shown};
use crate::print::with_distinct_names;
use crate::{Format, execute_in_order};

/// Where a result goes, and in what form.
pub struct Target {
    place: Place,
    name: String,
    format: Format,
    packing: Option<Packing>,
    is_folder: bool,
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
        Ok(Self { place, name, format, packing, is_folder, options })
    }

    /// Refuses a path whose format cannot be written with `options`, without going to it.
    pub fn check(path: &str, options: &WriteOptions) -> Result<()> {
        Self::form(&shown(path), options).map(drop)
    }

    fn form(name: &str, options: &WriteOptions) -> Result<(Format, Option<Packing>, bool)> {
        let is_folder = name.ends_with('/');
        let by_name = if is_folder { Some(Format::Parquet) } else { Format::of_path(name) };
        let Some(format) = options
            .format
            .or(by_name)
            .filter(|it| !matches!(it, Format::Other | Format::GeometryLines))
        else {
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
        let (context, own_schema) =
            (Arc::new(frame.task_ctx()), Arc::clone(frame.schema().inner()));
        if own_schema.fields().is_empty() {
            return plan_err!("the statement has no result to write");
        }
        let export = |batch: &RecordBatch| with_distinct_names(&geoarrow::export(batch)?);
        let schema = export(&RecordBatch::new_empty(Arc::clone(&own_schema)))?.schema();
        let config = context.session_config();
        let setup =
            &Setup { target: self, schema, warnings: config.get_extension().unwrap_or_default() };
        let threads = config.target_partitions();
        let batches = if self.options.is_spatial {
            layout::sorted(frame, self.options.file_rows.unwrap_or(layout::CELL_ROWS)).await?
        } else {
            let batches =
                execute_in_order(frame.create_physical_plan().await?, Arc::clone(&context))?;
            let batches =
                batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed();
            match self.is_folder {
                true => {
                    folder::cut_every(batches, self.options.file_rows.unwrap_or(folder::FILE_ROWS))
                }
                false => batches,
            }
        };
        let feed = Feed::new(batches.map(move |batch| export(&batch?)).boxed(), threads);
        let rows = match self.format {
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
        };
        Ok(Written { rows: rows?, schema: own_schema })
    }

    async fn run<E: Encoder>(&self, encoder: E, mut feed: Feed) -> Result<u64> {
        let encoder = Arc::new(encoder);
        if !self.is_folder {
            return feed.write(&encoder, Draft::new(self.place.clone())?, false).await;
        }
        let mut folder = FolderDraft::new(&self.place).await?;
        let mut rows = 0;
        // Even a result without rows has a file, which says what its columns are.
        while folder.is_empty() || feed.has_rows().await? {
            rows += feed.write(&encoder, folder.next_file(self.format.extension())?, true).await?;
        }
        folder.commit().await?;
        Ok(rows)
    }
}
