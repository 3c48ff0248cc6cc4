//! The scan of a list of Parquet files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use object_store::ObjectStore;

use super::ParquetFile;
use super::reader::ReaderFactory;

#[derive(Debug)]
pub(super) struct ParquetTable {
    pub schema: SchemaRef,
    pub store_url: ObjectStoreUrl,
    pub store: Arc<dyn ObjectStore>,
    pub files: Vec<ParquetFile>,
}

impl ParquetTable {
    /// The rows, and the bytes of each column before compression.
    fn sizes(&self) -> Statistics {
        let mut statistics = Statistics::new_unknown(&self.schema);
        let groups = || self.files.iter().flat_map(|file| file.footer.row_groups());
        statistics.num_rows =
            Precision::Exact(groups().map(|group| group.num_rows() as usize).sum());
        let mut bytes = vec![0_usize; self.schema.fields().len()];
        for file in &self.files {
            let leaves = file.footer.file_metadata().schema_descr().columns();
            for (leaf, column) in leaves.iter().enumerate() {
                let Some((place, _)) = self.schema.column_with_name(&column.path().parts()[0])
                else {
                    continue;
                };
                let chunks = file.footer.row_groups().iter().map(|group| group.column(leaf));
                bytes[place] +=
                    chunks.map(|chunk| chunk.uncompressed_size().max(0) as usize).sum::<usize>();
            }
        }
        for (column, bytes) in statistics.column_statistics.iter_mut().zip(&bytes) {
            column.byte_size = Precision::Inexact(*bytes);
        }
        statistics.total_byte_size = Precision::Inexact(bytes.iter().sum());
        statistics
    }
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let source = ParquetSource::new(self.schema())
            .with_table_parquet_options(state.default_table_options().parquet)
            .with_parquet_file_reader_factory(Arc::new(ReaderFactory(Arc::clone(&self.store))));
        let files = self.files.iter().map(|file| {
            PartitionedFile::new_from_meta(file.object.clone())
                .with_extension(Arc::clone(&file.footer))
        });
        let config = FileScanConfigBuilder::new(self.store_url.clone(), Arc::new(source))
            .with_file_groups(
                FileGroup::new(files.collect()).split_files(state.config().target_partitions()),
            )
            .with_statistics(self.sizes())
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}
