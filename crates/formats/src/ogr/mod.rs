//! The vector formats that are read through GDAL's OGR: GeoPackage, FlatGeobuf, File Geodatabase,
//! KML and more.
//!
//! A layer is one work item. Any failure that GDAL reports ends the query.

mod columns;
mod drivers;
mod geodatabase;
mod gml;
mod old_layer;
mod sqlite;
mod writer;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use craton_gdal::{Dataset, FeatureColumn, Gdal, Layer, LinearWkb, SpatialRef, Value};
use craton_geometry::{Bounds, Geometry};
use craton_storage::{BlockingFile, Format, StoredFile, choice_needed, run_blocking};
use craton_types::{Crs, GeometryType, Inference, Warnings, gdal_error};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use self::columns::Builder;
use crate::columns::{BATCH_BYTES, FileColumn};
use crate::error::ParseError;
use crate::input::{FormatReader, Input};
use crate::names::free_name;
use crate::options::ReadOptions;
use crate::typed::{self, BatchIterator, Linearizer, TypedFile};
use crate::write::FormatWriter;

/// How many features are sampled to infer whether a column's times have a zone.
const SAMPLED_FEATURES: usize = 1000;

inventory::submit!(FormatReader {
    families: &[Format::Other],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

inventory::submit!(FormatWriter {
    formats: &[Format::GeoPackage, Format::FlatGeobuf, Format::FileGeodatabase],
    start: |context| Box::pin(async {
        writer::Ogr::new(context).await.map(FormatWriter::encoding_with)
    }),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    let open = |file: Arc<StoredFile>| {
        let options = input.options.clone();
        let warnings = Arc::clone(&input.warnings);
        let linearizer = Linearizer::new(input);
        async move {
            let file = Arc::new(file.localized().await?);
            run_blocking(move || OgrFile::open(file, &options, linearizer, warnings)).await
        }
        .boxed()
    };
    typed::plan(typed::open_each(input, open).await?, input)
}

#[derive(Debug)]
struct OgrFile {
    stored: Arc<StoredFile>,
    driver: String,
    layer: usize,
    /// The number of features, if the file states it.
    rows: Option<u64>,
    columns: Vec<FileColumn>,
    feature_columns: Vec<FeatureColumn>,
    /// Whether GML is read with no guesses at its types.
    is_text: bool,
    /// If the file ends in zeros, the extent against which each geometry's last coordinate is
    /// checked.
    extent: Option<Bounds>,
    linearizer: Linearizer,
    warnings: Arc<Warnings>,
}

/// The extent that a layer states, if its file ends in zeros that could be coordinates.
///
/// Neither GeoPackage nor FlatGeobuf has a checksum, and a long geometry is often last in them.
fn extent_to_check(
    file: &Arc<StoredFile>,
    driver: &str,
    layer: &Layer<'_>,
) -> Result<Option<Bounds>> {
    if !["GPKG", "FlatGeobuf"].contains(&driver) || file.local_path().is_some_and(Path::is_dir) {
        return Ok(None);
    }
    let mut bytes = BlockingFile::open(file)?;
    let is_suspect = bytes.read_range(file.size.saturating_sub(8)..file.size)? == [0; 8]
        && (driver != "GPKG" || sqlite::check_last_page(&mut bytes)?);
    let extent = is_suspect.then(|| layer.stated_extent()).flatten();
    Ok(extent.map(|[min, max]| Bounds { min, max }))
}

/// Whether `wkb` ends in a y of zero, which `extent` rules out.
fn ends_in_stray_zero(wkb: &[u8], extent: Bounds) -> bool {
    (extent.min[1] > 0.0 || extent.max[1] < 0.0)
        && wkb.ends_with(&[0; 8])
        && Geometry::parse(wkb)
            .is_ok_and(|shape| shape.coords().last().is_some_and(|at| at.y == 0.0))
}

/// The layer that was asked for, or else the only one that has features.
fn choose_layer(file: &StoredFile, dataset: &mut Dataset, asked: Option<&str>) -> Result<usize> {
    let mut names = Vec::new();
    for index in 0..dataset.layer_count() {
        names.push((index, dataset.layer(index).map_err(|cause| file.error(cause))?.name()));
    }
    if asked.is_none() && names.len() > 1 {
        let mut has_features = |index: usize| {
            dataset.layer(index).is_ok_and(|mut layer| {
                let has_first = layer.next_feature().is_some();
                layer.rewind();
                has_first
            })
        };
        let filled: Vec<_> =
            names.iter().filter(|(index, _)| has_features(*index)).cloned().collect();
        names = if filled.len() == 1 { filled } else { names };
    }
    let is_chosen = |name: &str| asked.map_or(names.len() == 1, |asked| asked == name);
    match names.iter().find(|(_, name)| is_chosen(name)) {
        Some((index, _)) => Ok(*index),
        None if names.is_empty() => Err(file.error("it has no vector layer")),
        None => {
            Err(choice_needed(&file.name, names.into_iter().map(|(_, name)| name).collect(), asked))
        }
    }
}

impl OgrFile {
    fn open(
        stored: Arc<StoredFile>,
        options: &ReadOptions,
        linearizer: Linearizer,
        warnings: Arc<Warnings>,
    ) -> Result<Self> {
        stored.check_for_gdal()?;
        let gdal = Gdal::for_vectors().map_err(|cause| stored.error(cause))?;
        let allowed = drivers::allowed(gdal, &stored, options.format)?;
        let mut log = gdal.log();
        let mut dataset = drivers::open(gdal, &stored, &allowed, false, &mut log)?;
        let driver = dataset.driver_name();
        let index = choose_layer(&stored, &mut dataset, options.layer.as_deref())?;
        let mut layer = dataset.layer(index).map_err(|cause| stored.error(cause))?;
        let rows = layer.stated_count();
        let extent = extent_to_check(&stored, &driver, &layer)?;
        let mut fields = layer.fields();
        let path = stored.local_path().unwrap_or(Path::new(""));
        let mut is_text = false;
        if driver == "GML" && gml::may_have_identifiers(path)? {
            let mut dataset =
                drivers::open(gdal, &stored, std::slice::from_ref(&driver), true, &mut log)?;
            let mut as_text = dataset.layer(index).map_err(|cause| stored.error(cause))?;
            // With a schema, nothing is guessed and the two are the same.
            is_text = as_text.fields() != fields;
            if is_text {
                gml::keep_identifiers(&mut fields, &mut as_text)
                    .map_err(|cause| stored.error(cause))?;
            }
        }

        let mut columns = Vec::<FileColumn>::new();
        let mut feature_columns = Vec::new();
        let mut add = |feature_column, mut column: FileColumn| {
            let is_taken = |name: &str| columns.iter().any(|known| known.field.name() == name);
            column.field = column.field.clone().with_name(free_name(column.field.name(), is_taken));
            feature_columns.push(feature_column);
            columns.push(column);
        };
        // A primary key that the user named is data. The driver's default `fid` is only a row
        // number.
        let key = layer.key_name();
        if options.fid || !(key.is_empty() || key == "fid" || key == "fid_2") {
            add(
                FeatureColumn::Key,
                FileColumn::plain(if key.is_empty() { "fid" } else { &key }, DataType::Int64),
            );
        }
        for (index, (name, mut data_type)) in fields.into_iter().enumerate() {
            if let DataType::Timestamp(unit, _) = data_type {
                let limit = if options.inference == Inference::AllRows {
                    usize::MAX
                } else {
                    SAMPLED_FEATURES
                };
                data_type = match sample_zones(&mut layer, FeatureColumn::Field(index), limit) {
                    [true, true] => DataType::Utf8View,
                    [_, has_zones] => DataType::Timestamp(unit, has_zones.then(|| "UTC".into())),
                };
            }
            add(FeatureColumn::Field(index), FileColumn::plain(&name, data_type));
        }
        if let Some(cause) = log.failure() {
            return Err(stored.error(cause));
        }
        for (index, (name, geometry)) in geometry_columns(&layer)?.into_iter().enumerate() {
            add(FeatureColumn::Geometry(index), FileColumn::of_wkb(&name, geometry));
        }
        Ok(Self {
            stored,
            driver,
            layer: index,
            rows,
            columns,
            feature_columns,
            is_text,
            extent,
            linearizer,
            warnings,
        })
    }
}

/// The name and the type of each of a layer's geometry fields.
fn geometry_columns(layer: &Layer<'_>) -> Result<Vec<(String, GeometryType)>> {
    let column = |(name, reference): (String, Option<SpatialRef>)| {
        let name = if name.is_empty() { "geometry".to_owned() } else { name };
        // A GeoPackage stands for an unknown CRS by one of its "Undefined" systems.
        let reference =
            reference.filter(|it| !it.name().is_some_and(|name| name.starts_with("Undefined")));
        let definition = reference.and_then(|reference| reference.to_projjson());
        let crs = definition.map(|text| Crs::parse(&text)).transpose()?.flatten();
        Ok((name, GeometryType::planar(crs)))
    };
    layer.geometry_fields().into_iter().map(column).collect()
}

/// Whether the first `limit` features have times without a zone, and times with one.
fn sample_zones(layer: &mut Layer<'_>, feature_column: FeatureColumn, limit: usize) -> [bool; 2] {
    let mut seen = [false; 2];
    layer.rewind();
    for _ in 0..limit {
        let Some(feature) = layer.next_feature() else { break };
        if let Ok(Value::Time(time)) = feature.value(feature_column, &mut LinearWkb::default()) {
            seen[usize::from(time.offset_minutes.is_some())] = true;
        }
    }
    seen
}

impl TypedFile for OgrFile {
    const FORMAT: &str = "gdal";

    fn stored(&self) -> &Arc<StoredFile> {
        &self.stored
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn may_mismatch(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Timestamp(..))
    }

    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn parts(&self) -> Vec<Range<u64>> {
        vec![Range::default()]
    }

    fn read(
        self: Arc<Self>,
        _: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator> {
        let driver = std::slice::from_ref(&self.driver);
        let gdal = Gdal::for_vectors().map_err(gdal_error)?;
        let dataset = drivers::open(gdal, &self.stored, driver, self.is_text, &mut gdal.log())?;
        let fields: Vec<Field> =
            columns.iter().map(|column| self.columns[*column].field.clone()).collect();
        let feature_columns = columns.iter().map(|column| self.feature_columns[*column]).collect();
        let schema = Arc::new(Schema::new(fields));
        let mut reader = Reader {
            file: self,
            dataset,
            schema,
            feature_columns,
            batch_rows,
            rows_read: 0,
            is_done: false,
        };
        Ok(Box::new(std::iter::from_fn(move || (!reader.is_done).then(|| reader.next_batch()))))
    }
}

struct Reader {
    file: Arc<OgrFile>,
    dataset: Dataset,
    schema: SchemaRef,
    feature_columns: Vec<FeatureColumn>,
    batch_rows: usize,
    rows_read: u64,
    is_done: bool,
}

impl Reader {
    fn next_batch(&mut self) -> Result<RecordBatch> {
        let log = self.dataset.gdal().log();
        let stored = &self.file.stored;
        let mut layer = self.dataset.layer(self.file.layer).map_err(|cause| stored.error(cause))?;
        let mut builders: Vec<Builder> =
            self.schema.fields().iter().map(|field| Builder::new(field.data_type())).collect();
        let mut rows = 0;
        let mut bytes = 0;
        let mut wkb = LinearWkb::default();
        self.is_done = true;
        let has_more = loop {
            if rows == self.batch_rows || bytes > BATCH_BYTES {
                break true;
            }
            let feature = layer.next_feature();
            let row = self.rows_read + 1;
            if let Some(cause) = log.failure() {
                return Err(stored.error(format!("row {row}: {cause}")));
            }
            let Some(feature) = feature else { break false };
            for ((builder, feature_column), field) in
                builders.iter_mut().zip(&self.feature_columns).zip(self.schema.fields())
            {
                let locate = |error: ParseError| {
                    error.column(field.name()).into_error(&format!("{} row {row}", stored.name))
                };
                let value = feature
                    .value(*feature_column, &mut wkb)
                    .map_err(|cause| locate(ParseError::new(cause.to_string())))?;
                if let (FeatureColumn::Geometry(_), Value::Bytes(wkb), Some(extent)) =
                    (feature_column, &value, self.file.extent)
                    && ends_in_stray_zero(wkb, extent)
                {
                    return Err(locate(ParseError::new("it is damaged, and ends in zeros")));
                }
                bytes += builder.append(value).map_err(locate)?;
                if std::mem::take(&mut wkb.is_approximate) {
                    self.file
                        .linearizer
                        .allow(stored)
                        .map_err(|cause| locate(ParseError::new(cause)))?;
                }
            }
            rows += 1;
            self.rows_read = row;
        };
        if let Some(stated) = self.file.rows.filter(|stated| !has_more && *stated > self.rows_read)
        {
            return Err(stored.error(format!(
                "it is cut off or damaged: it has {} of its {stated} rows",
                self.rows_read
            )));
        }
        if let Some(warning) = log.warning() {
            self.file.warnings.push(format!("{}: {warning}", stored.name));
        }
        self.is_done = !has_more;
        let arrays = builders
            .into_iter()
            .zip(self.schema.fields())
            .map(|(builder, field)| builder.finish(field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            arrays.collect::<Result<_>>()?,
            &options,
        )?)
    }
}
