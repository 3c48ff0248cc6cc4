//! One Parquet file, as its footer describes it.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::error::DataFusionError;
use object_store::{ObjectMeta, ObjectStore};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, RowGroupMetaData,
};

use super::geometry_columns::GeometryColumns;

#[derive(Debug)]
pub(super) struct ParquetFile {
    pub object: ObjectMeta,
    pub metadata: ArrowReaderMetadata,
    pub geometry_columns: GeometryColumns,
    /// The first row of each row group, and then the number of rows.
    pub group_starts: Vec<u64>,
}

impl ParquetFile {
    pub async fn open(store: Arc<dyn ObjectStore>, object: ObjectMeta) -> Result<Self> {
        let reader = DFParquetMetadata::new(&*store, &object)
            .with_page_index_policy(Some(PageIndexPolicy::Skip));
        let footer = reader.fetch_metadata().await;
        let footer = footer.map_err(|cause| {
            fault(&object, format!("it is cut off, damaged or not Parquet ({})", cause.message()))
        })?;
        Self::new(object.clone(), footer).map_err(|cause| fault(&object, cause.message()))
    }

    fn new(object: ObjectMeta, footer: Arc<ParquetMetaData>) -> Result<Self> {
        let stored = parquet_to_arrow_schema(
            footer.file_metadata().schema_descr(),
            footer.file_metadata().key_value_metadata(),
        )?;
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
        let geometry_columns = GeometryColumns::new(Arc::clone(&footer))?;
        Ok(Self {
            object,
            metadata: ArrowReaderMetadata::try_new(footer, options)?,
            geometry_columns,
            group_starts,
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// The row group that holds `row`.
    pub fn group_of(&self, row: u64) -> usize {
        self.group_starts.partition_point(|start| *start <= row) - 1
    }

    /// An error that names the file.
    pub fn fault(&self, cause: impl Display) -> DataFusionError {
        fault(&self.object, cause)
    }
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

fn fault(object: &ObjectMeta, cause: impl Display) -> DataFusionError {
    DataFusionError::Execution(format!("/{}: {cause}", object.location))
}

/// Text and bytes are scanned as views, which point into the pages that they were read from.
fn as_scanned(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => as_scanned(values),
        other => other.clone(),
    }
}
