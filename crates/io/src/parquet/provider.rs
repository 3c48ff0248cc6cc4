//! Planning the scan of Parquet files: its size, and its work items.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::Table;
use super::file::{column_name, decoded_size};
use super::source::ParquetSource;
use crate::work_items::into_groups;

/// A row group is not cut into items smaller than these. Each must find its own first page.
const MIN_ITEM_BYTES: usize = 4 << 20;
const MIN_ITEM_ROWS: u64 = 4096;

#[derive(Debug)]
pub(super) struct Provider(pub Arc<Table>);

impl Provider {
    /// The rows, and the bytes of each column.
    fn sizes(&self) -> Statistics {
        let Table { files, schema, .. } = &*self.0;
        let mut statistics = Statistics::new_unknown(schema);
        statistics.num_rows = Precision::Exact(
            files.iter().filter_map(|file| file.group_starts.last()).sum::<u64>() as usize,
        );
        let mut bytes = vec![0_usize; schema.fields().len()];
        for file in files {
            for (leaf, first) in
                file.groups().iter().take(1).flat_map(|group| group.columns()).enumerate()
            {
                let Ok(place) = schema.index_of(column_name(first)) else { continue };
                bytes[place] += file
                    .groups()
                    .iter()
                    .map(|group| decoded_size(group.column(leaf)))
                    .sum::<usize>();
            }
        }
        for (column, bytes) in statistics.column_statistics.iter_mut().zip(&bytes) {
            column.byte_size = Precision::Inexact(*bytes);
        }
        statistics.total_byte_size = Precision::Inexact(bytes.iter().sum());
        statistics
    }

    /// Each row group as a range of rows, cut in parts where there are too few to keep all busy.
    fn work_items(&self, scanned: &[&str], partitions: usize) -> Vec<PartitionedFile> {
        let size = |group: &parquet::file::metadata::RowGroupMetaData| -> usize {
            group
                .columns()
                .iter()
                .filter(|chunk| scanned.contains(&column_name(chunk)))
                .map(decoded_size)
                .sum()
        };
        let total: usize = self.0.files.iter().flat_map(|file| file.groups()).map(size).sum();
        let item_bytes = if partitions > 1 {
            (total / (2 * partitions)).max(MIN_ITEM_BYTES)
        } else {
            usize::MAX
        };
        let mut items = Vec::new();
        for file in &self.0.files {
            for (group, ends) in file.groups().iter().zip(file.group_starts.windows(2)) {
                let parts = (size(group) as f64 / item_bytes as f64).round().max(1.0) as u64;
                let step = (ends[1] - ends[0]).div_ceil(parts).max(MIN_ITEM_ROWS);
                items.extend((ends[0]..ends[1]).step_by(step as usize).map(|start| {
                    let item = PartitionedFile::new_from_meta(file.object.clone())
                        .with_extension(Arc::clone(file));
                    item.with_range(start as i64, ends[1].min(start + step) as i64)
                }));
            }
        }
        items
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.schema)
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
        let fields = self.0.schema.fields().iter().enumerate();
        let scanned =
            fields.filter(|(place, _)| projection.is_none_or(|places| places.contains(place)));
        let scanned: Vec<&str> = scanned.map(|(_, field)| field.name().as_str()).collect();
        let partitions = state.config().target_partitions();
        let config = FileScanConfigBuilder::new(
            self.0.store_url.clone(),
            Arc::new(ParquetSource::new(Arc::clone(&self.0))),
        )
        .with_file_groups(into_groups(self.work_items(&scanned, partitions), partitions))
        .with_statistics(self.sizes())
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}
