//! Writing GeoPackage, FlatGeobuf and File Geodatabase through GDAL.
//!
//! A layer must declare its kind of geometry before its first row, so the rows are first spooled to
//! disk. An existing GeoPackage or geodatabase is updated in a copy, which keeps its other layers.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::Path;
use std::sync::Arc;

use craton_gdal::{Dataset, ErrorLog, Gdal, Layer, NewFeature, OpenMode};
use craton_geometry::Dimensions;
use craton_storage::{Format, StagedFile, StoredFile};
use craton_types::GeometryType;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, TimeUnit,
    TimestampMillisecondType,
};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::error::DataFusionError;
use tokio::runtime::Handle;

use super::geodatabase;
use super::old_layer::OldLayer;
use crate::names::free_name;
use crate::scan::main_geometry;
use crate::write::coercion::{Coercion, check_distinct_names};
use crate::write::geo::{Summary, is_other_geometry};
use crate::write::parts::{Encoder, PartRows};
use crate::write::{Target, WriterContext};

/// GDAL's codes for a layer of any kind of geometry, and for a layer of none.
const ANY_GEOMETRY: u32 = 0;
const NO_GEOMETRY: u32 = 100;

pub(super) struct Ogr {
    gdal: &'static Gdal,
    format: Format,
    coercion: Coercion,
    geometry: Option<(usize, GeometryType)>,
    layer: String,
    /// Whether a FlatGeobuf gets its index, which puts the rows in its own order.
    is_indexed: bool,
    /// The file whose other layers are kept.
    old_file: Option<StoredFile>,
    /// The layer of that file whose rows are kept.
    old_layer: Option<OldLayer>,
}

/// What must be known of all rows before the layer can be declared.
pub(super) struct Survey {
    summary: Summary,
    /// The [magnitude](geodatabase::magnitude) of each column.
    magnitudes: Vec<u64>,
}

impl Survey {
    fn new(columns: usize) -> Self {
        Self { summary: Summary::EMPTY, magnitudes: vec![0; columns] }
    }

    fn add_magnitudes(&mut self, found: impl Iterator<Item = u64>) {
        self.magnitudes.iter_mut().zip(found).for_each(|(most, found)| *most = found.max(*most));
    }
}

/// The name of GDAL's driver, and the format's name in messages.
fn names_of(format: Format) -> (&'static str, &'static str) {
    match format {
        Format::GeoPackage => ("GPKG", "GeoPackage"),
        Format::FileGeodatabase => ("OpenFileGDB", "File Geodatabase"),
        _ => ("FlatGeobuf", "FlatGeobuf"),
    }
}

/// The type in which the format stores a column of `data_type`, if it has one.
fn stored_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Boolean | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 => data_type.clone(),
        Int8 | UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Timestamp(_, zone) => Timestamp(TimeUnit::Millisecond, zone.as_ref().map(|_| "UTC".into())),
        text if text.is_string() => Utf8,
        bytes if bytes.is_binary() => Binary,
        _ => return None,
    })
}

fn write_error(cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

/// The file that the write replaces, if its other layers are to be kept.
async fn old_file(target: &Target) -> Result<Option<StoredFile>> {
    if target.format == Format::FlatGeobuf || target.is_folder || target.is_pipe() {
        return Ok(None);
    }
    let is_empty = |old: &StoredFile| match old.local_path().and_then(|path| path.read_dir().ok()) {
        Some(mut entries) => entries.next().is_none(),
        None => old.size == 0,
    };
    let Some(old) = StoredFile::find(&target.location).await?.ok().filter(|old| !is_empty(old))
    else {
        return Ok(None);
    };
    let journals = ["gpkg-wal", "gpkg-journal"].map(|journal| old.location.with_extension(journal));
    for journal in journals.iter().filter(|_| target.format == Format::GeoPackage) {
        if StoredFile::find(journal).await?.is_ok() {
            return exec_err!(
                "{} is open in another program, for {} exists\nhelp: close it there",
                target.name,
                journal.name()
            );
        }
    }
    Ok(Some(old))
}

impl Ogr {
    pub async fn new(context: &WriterContext<'_>) -> Result<Self> {
        let target = context.target;
        let format = target.format;
        let (driver, format_name) = names_of(format);
        let gdal = Gdal::for_vectors()
            .and_then(|gdal| gdal.require_any_driver(&[driver]).map(|()| gdal))
            .map_err(|cause| exec_datafusion_err!("{}: {cause}", target.name))?;
        let old_file = old_file(target).await?;
        let appended_to = old_file.as_ref().filter(|_| target.options.appends);
        let old_layer =
            appended_to.map(|file| OldLayer::find(gdal, file, context)).transpose()?.flatten();
        let schema = old_layer.as_ref().map_or(&context.schema, |old| &old.conformer.schema);
        let context = &WriterContext {
            target,
            schema: Arc::clone(schema),
            warnings: Arc::clone(&context.warnings),
        };
        let coercion = Coercion::new(context, format_name, |index, data_type| {
            let old_type = old_layer.as_ref().and_then(|old| old.types.get(index));
            let must_be_text = is_other_geometry(&context.schema, index)
                || (old_type.is_some_and(DataType::is_string) && !data_type.is_string())
                || (format == Format::FlatGeobuf && *data_type == DataType::Date32);
            stored_type(data_type).filter(|_| !must_be_text)
        })?;
        Ok(Self {
            gdal,
            format,
            coercion,
            geometry: main_geometry(&context.schema)?,
            layer: match (format, &target.options.layer) {
                (Format::FileGeodatabase, None) => geodatabase::layer_name(&target.layer_name()),
                _ => target.layer_name(),
            },
            is_indexed: target.options.is_spatial,
            old_file,
            old_layer,
        })
    }

    fn open(&self, path: &Path) -> Result<Dataset> {
        let (driver, format_name) = names_of(self.format);
        let Some(old) = &self.old_file else {
            // Recent GDALs would write version 1.4, of which older ones warn when they read it.
            let options: &[&str] =
                if self.format == Format::GeoPackage { &["VERSION=1.2"] } else { &[] };
            return self.gdal.create(path, driver, options).map_err(write_error);
        };
        match old.local_path().filter(|old| old.is_dir()) {
            Some(folder) => geodatabase::copy(folder, path)?,
            None => Handle::current().block_on(old.copy_to(&mut File::create(path)?))?,
        }
        let opened = self.gdal.open(path, OpenMode::UpdateVector, Some(&[driver]), &[]);
        opened.ok_or_else(|| write_error(format!("what is there is no {format_name} whose other layers could be kept\nhelp: remove it first")))
    }

    /// GDAL's code for the kind that all the geometry has, if it has one.
    fn layer_type(&self, summary: Summary) -> Result<u32> {
        let Some((index, _)) = self.geometry else { return Ok(NO_GEOMETRY) };
        let mut kinds = summary.types().map(|(kind, _)| kind as u32);
        let all = summary.types().map(|(_, dimensions)| dimensions);
        let kind = if self.format == Format::FileGeodatabase {
            geodatabase::shape_kind(summary)? as u32
        } else {
            kinds.next().filter(|first| kinds.all(|kind| kind == *first)).unwrap_or(ANY_GEOMETRY)
        };
        let dimensions = all.clone().fold(Dimensions::Xy, Dimensions::union);
        if self.format != Format::GeoPackage && all.clone().any(|own| own != dimensions) {
            self.coercion.report(index, "geometries without the Z or M of the others get zeros");
        }
        Ok(match dimensions {
            Dimensions::Xyz => kind | 1 << 31,
            _ => kind + 1000 * dimensions as u32,
        })
    }

    fn layer_options(&self, summary: Summary, has_rows: bool) -> Vec<String> {
        if self.format == Format::FlatGeobuf {
            // Without an index, GDAL writes the header only along with the first row.
            return vec![format!(
                "SPATIAL_INDEX={}",
                if self.is_indexed || !has_rows { "YES" } else { "NO" }
            )];
        }
        let fields = self.coercion.schema.fields();
        let usual_key = if self.format == Format::GeoPackage { "fid" } else { "OBJECTID" };
        let key = free_name(usual_key, |name| {
            fields.iter().any(|field| field.name().eq_ignore_ascii_case(name))
        });
        let mut options = vec![format!("FID={key}")];
        if let Some((index, geometry)) = &self.geometry {
            options.push(format!("GEOMETRY_NAME={}", fields[*index].name()));
            if self.format == Format::FileGeodatabase {
                let (grid, rounding) = geodatabase::grid(geometry, summary);
                options.extend(grid);
                self.coercion.report(*index, &rounding);
            }
        }
        options
    }

    /// The indices of the columns that become attribute fields: all but the geometry and the key.
    fn attributes(&self) -> impl Iterator<Item = usize> {
        let geometry = self.geometry.as_ref().map(|(index, _)| *index);
        let others = [geometry, self.key()];
        (0..self.coercion.schema.fields().len())
            .filter(move |index| !others.contains(&Some(*index)))
    }

    fn key(&self) -> Option<usize> {
        self.old_layer.as_ref()?.key
    }

    /// Makes the layer, in the place of any old one of its name.
    fn create_layer<'a>(
        &self,
        dataset: &'a mut Dataset,
        survey: &Survey,
        has_rows: bool,
    ) -> Result<Layer<'a>> {
        let fields = self.coercion.schema.fields();
        check_distinct_names(self.attributes().map(|index| fields[index].name()))?;
        if let Some(old) =
            dataset.layer_names().iter().position(|name| name.eq_ignore_ascii_case(&self.layer))
        {
            dataset.delete_layer(old).map_err(write_error)?;
        }
        let crs = self.geometry.as_ref().and_then(|(_, geometry)| geometry.crs.as_ref());
        let crs = crs.map(|crs| crs.to_gdal()).transpose()?;
        let layer_type = self.layer_type(survey.summary)?;
        let options = self.layer_options(survey.summary, has_rows);
        let mut layer = dataset
            .create_layer(&self.layer, crs.as_ref(), layer_type, &options)
            .map_err(write_error)?;
        // GDAL would choose another name without a word, and the next write would not find this layer.
        if self.format == Format::FileGeodatabase && layer.name() != self.layer {
            return exec_err!(
                "{} cannot name a layer there\nhelp: give the option layer, as in layer '{}'",
                self.layer,
                layer.name()
            );
        }
        for index in self.attributes() {
            let name = fields[index].name();
            let mut data_type = crate::columns::as_scanned(fields[index].data_type());
            if self.format == Format::FileGeodatabase {
                let change;
                (data_type, change) = geodatabase::field_type(&data_type, survey.magnitudes[index]);
                change.iter().for_each(|change| self.coercion.report(index, change));
            }
            let added = layer.add_field(name, &data_type, self.format == Format::FileGeodatabase);
            added.map_err(|cause| write_error(format!("column {name}: {cause}")))?;
        }
        for (index, (name, _)) in self.attributes().zip(layer.fields()) {
            if name != *fields[index].name() {
                self.coercion.report(index, &format!("it is named {name}"));
            }
        }
        Ok(layer)
    }

    fn write_layer(
        &self,
        dataset: &mut Dataset,
        spool: File,
        survey: &Survey,
        log: &ErrorLog,
    ) -> Result<u64> {
        let mut batches = StreamReader::try_new_buffered(spool, None)?.peekable();
        let mut layer = match &self.old_layer {
            Some(old) => {
                old.check_kinds(survey.summary)?;
                dataset.layer(old.index).map_err(write_error)?
            }
            None => self.create_layer(dataset, survey, batches.peek().is_some())?,
        };
        let mut rows = 0;
        for batch in batches {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                rows += 1;
                let is_written = self
                    .write_row(&mut layer, &batch, row)
                    .map_err(|cause| write_error(format!("row {rows}, {cause}")))?;
                if let Some(cause) = log.failure() {
                    return exec_err!("row {rows}: {cause}");
                }
                if !is_written {
                    return exec_err!("row {rows}: GDAL refuses it");
                }
            }
        }
        Ok(rows)
    }

    fn write_row(
        &self,
        layer: &mut Layer<'_>,
        batch: &RecordBatch,
        row: usize,
    ) -> Result<bool, String> {
        let mut feature = layer.new_feature().map_err(|cause| cause.to_string())?;
        for (field_index, index) in
            self.attributes().enumerate().filter(|(_, index)| batch.column(*index).is_valid(row))
        {
            let write_error =
                |cause| format!("column {}: {cause}", batch.schema_ref().field(index).name());
            self.set(&mut feature, field_index, (index, batch.column(index)), row)
                .map_err(write_error)?;
        }
        let keys = self.key().map(|index| batch.column(index)).filter(|keys| keys.is_valid(row));
        if let Some(keys) = keys {
            feature.set_key(keys.as_primitive::<Int64Type>().value(row));
        }
        let column =
            self.geometry.as_ref().map(|(index, _)| batch.column(*index).as_binary::<i32>());
        Ok(feature
            .write(column.filter(|column| column.is_valid(row)).map(|column| column.value(row))))
    }

    fn set(
        &self,
        feature: &mut NewFeature<'_>,
        field_index: usize,
        (index, column): (usize, &ArrayRef),
        row: usize,
    ) -> craton_gdal::Result<()> {
        let mut set_real = |value: f64| {
            if value.is_nan() && self.format == Format::GeoPackage {
                self.coercion.report(index, "NaN becomes NULL");
            }
            feature.set_real(field_index, value);
        };
        let in_range = |time: Option<chrono::NaiveDateTime>| {
            time.filter(|time| (0..=9999).contains(&chrono::Datelike::year(time))).ok_or_else(
                || craton_gdal::Error::Failed("the year is not from 0 to 9999".to_owned()),
            )
        };
        match column.data_type() {
            DataType::Float32 => set_real(column.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => set_real(column.as_primitive::<Float64Type>().value(row)),
            DataType::Boolean => {
                feature.set_integer(field_index, column.as_boolean().value(row).into())
            }
            DataType::Int16 => feature
                .set_integer(field_index, column.as_primitive::<Int16Type>().value(row).into()),
            DataType::Int32 => feature
                .set_integer(field_index, column.as_primitive::<Int32Type>().value(row).into()),
            DataType::Int64 => {
                feature.set_integer(field_index, column.as_primitive::<Int64Type>().value(row))
            }
            DataType::Binary => {
                feature.set_bytes(field_index, column.as_binary::<i32>().value(row))?
            }
            DataType::Date32 => feature.set_time(
                field_index,
                in_range(column.as_primitive::<Date32Type>().value_as_datetime(row))?,
                false,
            ),
            DataType::Timestamp(_, zone) => {
                let time = column.as_primitive::<TimestampMillisecondType>().value_as_datetime(row);
                feature.set_time(field_index, in_range(time)?, zone.is_some());
            }
            _ => feature.set_text(field_index, column.as_string::<i32>().value(row))?,
        }
        Ok(())
    }
}

impl Encoder for Ogr {
    type Part = (Vec<RecordBatch>, Survey);

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let mut batches = Vec::new();
        let mut survey = Survey::new(self.coercion.schema.fields().len());
        while let Some((mut batch, _)) = rows.next().await {
            if let Some(old) = &self.old_layer {
                batch = old.conformer.apply(&batch)?;
            }
            if let Some((index, _)) = self.geometry {
                let wkb = batch.column(index);
                let mut without_box = 0;
                survey.summary.add(wkb, |bounds| without_box += usize::from(bounds.is_empty()))?;
                if self.format == Format::FileGeodatabase && without_box > wkb.null_count() {
                    self.coercion.report(index, "EMPTY may be read back as NULL");
                }
            }
            let batch = self.coercion.apply(&batch)?;
            if self.format == Format::FileGeodatabase {
                survey.add_magnitudes(batch.columns().iter().map(geodatabase::magnitude));
                for (index, column) in batch.columns().iter().enumerate() {
                    if geodatabase::has_fractions_of_seconds(column) {
                        self.coercion.report(index, "times are rounded to seconds");
                    }
                }
            }
            batches.push(batch);
        }
        Ok((batches, survey))
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let mut spool = staged.scratch_file()?;
        let mut survey = Survey::new(self.coercion.schema.fields().len());
        let mut writer = StreamWriter::try_new(BufWriter::new(&spool), &self.coercion.schema)?;
        for part in parts {
            let (batches, found) = part?;
            batches.iter().try_for_each(|batch| writer.write(batch))?;
            survey.summary.merge(found.summary);
            survey.add_magnitudes(found.magnitudes.into_iter());
        }
        writer.into_inner()?.into_inner().map_err(write_error)?;
        spool.rewind()?;

        let log = self.gdal.log();
        // GDAL chooses the format by the extension as well as the driver.
        let path = staged.path().with_extension(self.format.extension());
        let mut dataset = self.open(&path)?;
        if self.format == Format::GeoPackage {
            dataset.begin().map_err(write_error)?;
        }
        let rows = self.write_layer(&mut dataset, spool, &survey, &log)?;
        if self.format == Format::GeoPackage {
            dataset.commit().map_err(write_error)?;
        }
        dataset.close().map_err(write_error)?;
        log.failure().map_or(Ok(()), |cause| Err(write_error(cause)))?;
        if self.format == Format::FlatGeobuf {
            check_flatgeobuf(self.gdal, &path, rows)?;
        }
        Ok(std::fs::rename(path, staged.path())?)
    }
}

/// Reads a new FlatGeobuf back and counts its rows. GDAL silently skips rows that it cannot write,
/// and ignores some disk errors.
fn check_flatgeobuf(gdal: &'static Gdal, path: &Path, rows: u64) -> Result<()> {
    let dataset = gdal.open(path, OpenMode::Vector, Some(&["FlatGeobuf"]), &[]);
    let mut dataset =
        dataset.ok_or_else(|| write_error("GDAL cannot read the file that it wrote"))?;
    let mut layer = dataset.layer(0).map_err(write_error)?;
    match std::iter::from_fn(|| layer.next_feature().map(drop)).count() as u64 {
        found if found == rows => Ok(()),
        found => exec_err!(
            "GDAL wrote only {found} of {rows} rows, as it does where a geometry is NULL or empty\n\
             help: leave such rows out with WHERE NOT ST_IsEmpty(geometry), or write a GeoPackage"
        ),
    }
}
