//! One Parquet file, as its footer describes it.

use std::sync::Arc;

use craton_storage::StoredFile;
use craton_types::{Crs, Edges, GeometryType};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};

use crate::columns::{FileColumn, as_scanned, catch_panic, map_leaves};
use crate::geo_metadata::{GEO_KEY, GeoMetadata};

/// Most footers are this short, and so take one read.
const USUAL_FOOTER_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub(super) struct ParquetFile {
    pub stored: Arc<StoredFile>,
    pub metadata: ArrowReaderMetadata,
    pub geo: GeoMetadata,
    pub columns: Vec<FileColumn>,
    /// The first row of each row group, and then the number of rows.
    pub group_starts: Vec<u64>,
    pub footer_bytes: u64,
}

impl ParquetFile {
    pub async fn open(file: Arc<StoredFile>) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            file.error(format!("it is cut off, damaged or not Parquet ({cause})"))
        };
        let mut tail = file.read(file.size.saturating_sub(USUAL_FOOTER_BYTES)..file.size).await?;
        let Some([a, b, c, d, b'P', b'A', b'R', b'1']) = tail.last_chunk().copied() else {
            return Err(damaged(&"it does not end in PAR1"));
        };
        let length = u64::from(u32::from_le_bytes([a, b, c, d])) + 8;
        if length > tail.len() as u64 {
            let start = file
                .size
                .checked_sub(length)
                .ok_or_else(|| damaged(&"its footer is longer than it is"))?;
            tail = file.read(start..file.size).await?;
        }
        let footer = &tail[tail.len() - length as usize..tail.len() - 8];
        let footer = catch_panic(|| ParquetMetaDataReader::decode_metadata(footer));
        let footer = Arc::new(footer.map_err(|cause| damaged(&cause))?);
        let open = || {
            Self::new(Arc::clone(&file), footer, length - 8)
                .map_err(|cause| cause.message().into_owned())
        };
        catch_panic(open).map_err(|cause| file.error(cause))
    }

    fn new(file: Arc<StoredFile>, footer: Arc<ParquetMetaData>, footer_bytes: u64) -> Result<Self> {
        let stored = stored_schema(footer.file_metadata())?;
        let fields = stored
            .fields()
            .iter()
            .map(|field| Field::clone(field).with_data_type(as_scanned(field.data_type())));
        let options = ArrowReaderOptions::new()
            .with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        let mut group_starts = vec![0];
        for group in footer.row_groups() {
            group_starts.push(
                group_starts[group_starts.len() - 1] + group.num_rows().clamp(0, 1 << 40) as u64,
            );
        }
        let about = footer.file_metadata();
        let geo = GeoMetadata::parse(entry(about, GEO_KEY))?;
        let column = |(field, root): (&Arc<Field>, &Arc<parquet::schema::types::Type>)| {
            FileColumn::of_field(
                field,
                &geo,
                declared_type(about, root.get_basic_info().logical_type_ref())?,
            )
        };
        let columns = stored
            .fields()
            .iter()
            .zip(about.schema().get_fields())
            .map(column)
            .collect::<Result<_>>()?;
        let metadata = ArrowReaderMetadata::try_new(footer, options)?;
        Ok(Self { stored: file, metadata, geo, columns, group_starts, footer_bytes })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// Whether Craton wrote the file. A program that rewrites a file puts its own name in
    /// `created_by`, even if it copies the rest of the metadata.
    pub fn is_own(&self) -> bool {
        let writer = self.metadata.metadata().file_metadata().created_by();
        writer.is_some_and(|writer| writer.starts_with(super::WRITER))
    }

    /// The row group that holds `row`.
    pub fn group_of(&self, row: u64) -> usize {
        self.group_starts.partition_point(|start| *start <= row) - 1
    }
}

/// The file's columns, with `INT96` timestamps in microseconds. The library's nanoseconds would
/// wrap round outside the years 1677 to 2262. A file that was written from Arrow names its own
/// units.
fn stored_schema(footer: &FileMetaData) -> Result<Schema> {
    let schema = parquet_to_arrow_schema(footer.schema_descr(), footer.key_value_metadata())?;
    if entry(footer, ARROW_SCHEMA_META_KEY).is_some() {
        return Ok(schema);
    }
    let mut leaves = footer.schema_descr().columns().iter();
    let mut widened = |data_type: &DataType| match leaves.next().map(|leaf| leaf.physical_type()) {
        Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => data_type.clone(),
    };
    let fields = schema.fields().iter().map(|field| {
        Field::clone(field).with_data_type(map_leaves(field.data_type(), &mut widened))
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

/// The name of the table column that a chunk is part of.
pub(super) fn column_name(chunk: &ColumnChunkMetaData) -> &str {
    chunk.column_path().parts().first().map_or("", String::as_str)
}

/// About how many bytes a chunk's values take once decoded.
pub(super) fn decoded_size(chunk: &ColumnChunkMetaData) -> usize {
    chunk
        .uncompressed_size()
        .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
        .clamp(0, 1 << 40) as usize
}

/// The geometry type that Parquet's own `GEOMETRY` or `GEOGRAPHY` stands for.
fn declared_type(
    footer: &FileMetaData,
    logical: Option<&LogicalType>,
) -> Result<Option<GeometryType>> {
    let (crs, edges) = match logical {
        Some(LogicalType::Geometry(geometry)) => (&geometry.crs, Edges::Planar),
        Some(LogicalType::Geography(geography)) => (&geography.crs, Edges::Spherical),
        _ => return Ok(None),
    };
    let crs = match crs.as_deref().map(|crs| (crs, crs.strip_prefix("projjson:"))) {
        None | Some(("", _)) => Some(Crs::lon_lat()),
        Some((crs, None)) => Crs::parse(crs)?,
        Some((_, Some(key))) => {
            let missing = || exec_datafusion_err!("its footer lacks the CRS {key:?}");
            Crs::parse(entry(footer, key).ok_or_else(missing)?)?
        }
    };
    Ok(Some(GeometryType { crs, edges }))
}

fn entry<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}
