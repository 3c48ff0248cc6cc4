//! Writing GeoPackage and FlatGeobuf through GDAL.
//!
//! A layer must declare its kind of geometry before its first row, so the rows are first spooled to
//! disk. An existing GeoPackage is updated in a copy, which keeps its other layers.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::Path;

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

use crate::names::free_name;
use crate::scan::main_geometry;
use crate::write::WriterContext;
use crate::write::coercion::Coercion;
use crate::write::geo::Summary;
use crate::write::parts::{Encoder, PartRows};

/// GDAL's codes for a layer of any kind of geometry, and for a layer of none.
const ANY_GEOMETRY: u32 = 0;
const NO_GEOMETRY: u32 = 100;

pub(super) struct Ogr {
    gdal: &'static Gdal,
    coercion: Coercion,
    geometry: Option<(usize, GeometryType)>,
    is_geopackage: bool,
    layer: String,
    /// Whether a FlatGeobuf gets its index, which puts the rows in its own order.
    is_indexed: bool,
    old_geopackage: Option<StoredFile>,
}

fn driver_name(is_geopackage: bool) -> &'static str {
    if is_geopackage { "GPKG" } else { "FlatGeobuf" }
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

impl Ogr {
    pub async fn new(context: &WriterContext<'_>) -> Result<Self> {
        let target = context.target;
        let geometry = main_geometry(&context.schema)?;
        let is_geopackage = target.format == Format::GeoPackage;
        let gdal = Gdal::for_vectors()
            .and_then(|gdal| gdal.require_any_driver(&[driver_name(is_geopackage)]).map(|()| gdal))
            .map_err(|cause| exec_datafusion_err!("{}: {cause}", target.name))?;
        let coercion = Coercion::new(
            context,
            if is_geopackage { "GeoPackage" } else { "FlatGeobuf" },
            |index, data_type| {
                let is_second_geometry =
                    crate::write::geo::is_other_geometry(&context.schema, index);
                stored_type(data_type).filter(|stored| {
                    !is_second_geometry && (is_geopackage || *stored != DataType::Date32)
                })
            },
        )?;
        let old = if is_geopackage && !target.is_folder {
            StoredFile::find(&target.location).await?.ok().filter(|old| old.size > 0)
        } else {
            None
        };
        for journal in old.iter().flat_map(|old| {
            ["gpkg-wal", "gpkg-journal"].map(|journal| old.location.with_extension(journal))
        }) {
            if StoredFile::find(&journal).await?.is_ok() {
                return exec_err!(
                    "{} is open in another program, for {} exists\nhelp: close it there",
                    target.name,
                    journal.name()
                );
            }
        }
        let file_name = target.name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let layer =
            target.options.layer.clone().unwrap_or_else(|| Format::stem(file_name).to_owned());
        Ok(Self {
            gdal,
            coercion,
            geometry,
            is_geopackage,
            layer,
            is_indexed: target.options.is_spatial,
            old_geopackage: old,
        })
    }

    fn open(&self, path: &Path) -> Result<Dataset> {
        let driver = driver_name(self.is_geopackage);
        let Some(old) = &self.old_geopackage else {
            // Recent GDALs would write version 1.4, of which older ones warn when they read it.
            let options: &[&str] = if self.is_geopackage { &["VERSION=1.2"] } else { &[] };
            return self.gdal.create(path, driver, options).map_err(write_error);
        };
        Handle::current().block_on(old.copy_to(&mut File::create(path)?))?;
        let opened = self.gdal.open(path, OpenMode::UpdateVector, Some(&[driver]), &[]);
        opened.ok_or_else(|| write_error("what is there is no GeoPackage whose other layers could be kept\nhelp: remove it first"))
    }

    /// GDAL's code for the kind that all the geometry has, if it has one.
    fn layer_type(&self, summary: Summary) -> u32 {
        let Some((index, _)) = self.geometry else { return NO_GEOMETRY };
        let mut kinds = summary.types().map(|(kind, _)| kind as u32);
        let all = summary.types().map(|(_, dimensions)| dimensions);
        let kind =
            kinds.next().filter(|first| kinds.all(|kind| kind == *first)).unwrap_or(ANY_GEOMETRY);
        let dimensions = all.clone().fold(Dimensions::Xy, Dimensions::union);
        if !self.is_geopackage && all.clone().any(|own| own != dimensions) {
            self.coercion.report(index, "geometries without the Z or M of the others get zeros");
        }
        match dimensions {
            Dimensions::Xyz => kind | 1 << 31,
            _ => kind + 1000 * dimensions as u32,
        }
    }

    fn layer_options(&self, has_rows: bool) -> Vec<String> {
        if !self.is_geopackage {
            // Without an index, GDAL writes the header only along with the first row.
            return vec![format!(
                "SPATIAL_INDEX={}",
                if self.is_indexed || !has_rows { "YES" } else { "NO" }
            )];
        }
        let fields = self.coercion.schema.fields();
        let key = free_name("fid", |name| {
            fields.iter().any(|field| field.name().eq_ignore_ascii_case(name))
        });
        let geometry = self
            .geometry
            .iter()
            .map(|(index, _)| format!("GEOMETRY_NAME={}", fields[*index].name()));
        geometry.chain(["OVERWRITE=YES".to_owned(), format!("FID={key}")]).collect()
    }

    /// The indices of the columns that become attribute fields: all but the geometry.
    fn attributes(&self) -> impl Iterator<Item = usize> {
        (0..self.coercion.schema.fields().len())
            .filter(|index| self.geometry.as_ref().is_none_or(|(own, _)| own != index))
    }

    fn write_layer(
        &self,
        dataset: &mut Dataset,
        spool: File,
        summary: Summary,
        log: &ErrorLog,
    ) -> Result<u64> {
        let mut batches = StreamReader::try_new_buffered(spool, None)?.peekable();
        let crs = self.geometry.as_ref().and_then(|(_, geometry)| geometry.crs.as_ref());
        let crs = crs.map(|crs| crs.to_gdal()).transpose()?;
        let options = self.layer_options(batches.peek().is_some());
        let mut layer = dataset
            .create_layer(&self.layer, crs.as_ref(), self.layer_type(summary), &options)
            .map_err(write_error)?;
        let mut names = std::collections::HashSet::new();
        for field in self.attributes().map(|index| self.coercion.schema.field(index)) {
            if !names.insert(field.name().to_lowercase()) {
                return exec_err!(
                    "two columns are named {}, but for their letter case\nhelp: rename one",
                    field.name()
                );
            }
            let data_type = crate::columns::as_scanned(field.data_type());
            layer
                .add_field(field.name(), &data_type)
                .map_err(|cause| write_error(format!("column {}: {cause}", field.name())))?;
        }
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
            if value.is_nan() && self.is_geopackage {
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
    type Part = (Vec<RecordBatch>, Summary);

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let mut batches = Vec::new();
        let mut summary = Summary::EMPTY;
        while let Some((batch, _)) = rows.next().await {
            self.geometry
                .iter()
                .try_for_each(|(index, _)| summary.add(batch.column(*index), drop))?;
            batches.push(self.coercion.apply(&batch)?);
        }
        Ok((batches, summary))
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let mut spool = staged.scratch_file()?;
        let mut summary = Summary::EMPTY;
        let mut writer = StreamWriter::try_new(BufWriter::new(&spool), &self.coercion.schema)?;
        for part in parts {
            let (batches, found) = part?;
            batches.iter().try_for_each(|batch| writer.write(batch))?;
            summary.merge(found);
        }
        writer.into_inner()?.into_inner().map_err(write_error)?;
        spool.rewind()?;

        let log = self.gdal.log();
        // GDAL chooses the format by the extension as well as the driver.
        let path = staged.path().with_extension(if self.is_geopackage { "gpkg" } else { "fgb" });
        let mut dataset = self.open(&path)?;
        if self.is_geopackage {
            dataset.begin().map_err(write_error)?;
        }
        let rows = self.write_layer(&mut dataset, spool, summary, &log)?;
        if self.is_geopackage {
            dataset.commit().map_err(write_error)?;
        }
        dataset.close().map_err(write_error)?;
        log.failure().map_or(Ok(()), |cause| Err(write_error(cause)))?;
        if !self.is_geopackage {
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
