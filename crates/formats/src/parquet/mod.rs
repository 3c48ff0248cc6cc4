//! Parquet and GeoParquet files as tables.
//!
//! Planning reads every footer once. The scan's work items are row groups, which it prunes by
//! their statistics and reads a page at a time, so that memory is reused while it is in the cache.

pub(crate) mod checksums;
mod file;
mod large_pages;
mod leaves;
mod members;
mod nan_cases;
pub(crate) mod overture;
mod pruning;
mod reader;
mod single;
mod writer;

use std::sync::Arc;

use craton_storage::Format;
use craton_types::memory::limit_of;
use craton_types::spatial_layout::LayoutPart;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::metrics::MetricBuilder;
use file::{ParquetFile, column_name, decoded_size};
use futures::{FutureExt, StreamExt, stream};
use members::StructMembers;
use parquet::file::metadata::RowGroupMetaData;

use crate::columns::FileColumn;
use crate::input::{FormatReader, Input};
use crate::scan::{self, GeometrySummary, ItemReader, Pruner, Request, WorkItem};
use crate::typed::{UnifiedSchema, open_each};
use crate::write::FormatWriter;

pub use single::OpenParquet;
pub use writer::OWN_FIELD_ID;

/// The start of `created_by` in the files that Craton writes.
pub(crate) const WRITER: &str = "craton version ";

/// A row group is not divided into work items smaller than these limits, since each item must seek
/// to its own first page.
const MIN_ITEM_BYTES: usize = 4 << 20;
const MIN_ITEM_ROWS: u64 = 4096;

/// Files, and the one schema in which they are read.
#[derive(Debug)]
struct Table {
    files: Vec<Arc<ParquetFile>>,
    unified: UnifiedSchema,
}

inventory::submit!(FormatReader {
    families: &[Format::Parquet],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

inventory::submit!(FormatWriter {
    formats: &[Format::Parquet],
    start: |context| Box::pin(async {
        writer::Parquet::new(context).map(FormatWriter::encoding_with)
    }),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    let files = open_each(input, |file| ParquetFile::open(file).boxed()).await?;
    let columns = files.iter().map(|file| (file.stored.name.as_str(), &file.columns[..]));
    let unified = UnifiedSchema::new(columns, input)?;
    let table = Arc::new(Table { files, unified });
    table.unified.visible(scan::plan(Arc::clone(&table) as _, input)?)
}

impl Table {
    /// The size of a row group's values in the columns at `column_indices`.
    fn scanned_bytes(&self, group: &RowGroupMetaData, column_indices: &[usize]) -> usize {
        let is_scanned = |name| {
            self.unified
                .index_of(name)
                .is_some_and(|column_index| column_indices.contains(&column_index))
        };
        group
            .columns()
            .iter()
            .filter(|chunk| is_scanned(column_name(chunk)))
            .map(decoded_size)
            .sum()
    }
}

impl scan::Table for Table {
    fn format(&self) -> &str {
        "parquet"
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.unified.schema)
    }

    fn declared_columns(&self) -> &[FileColumn] {
        &self.unified.columns
    }

    fn geometry_summary(&self, name: &str) -> GeometrySummary {
        let kinds = self.files.iter().map(|file| file.geo.only_kind(name));
        let kind = kinds.reduce(|a, b| a.filter(|a| Some(a) == b.as_ref())).flatten();
        let range = |axis| {
            let ranges = self.files.iter().map(|file| file.geo.extent(name, axis));
            // A box that crosses the antimeridian has its ends the other way round.
            let ranges = ranges.map(|range| range.filter(|[min, max]| min <= max));
            ranges.reduce(|a, b| Some([a?[0].min(b?[0]), a?[1].max(b?[1])])).flatten()
        };
        let extent = range(0).zip(range(1)).map(|(x, y)| [x[0], y[0], x[1], y[1]]);
        GeometrySummary { kind, extent }
    }

    fn prunes_whole_items(&self) -> bool {
        true
    }

    fn statistics(&self) -> Statistics {
        let mut bytes = vec![0_usize; self.unified.schema.fields().len()];
        for file in &self.files {
            for (leaf, first) in
                file.groups().iter().take(1).flat_map(|group| group.columns()).enumerate()
            {
                let Some(column_index) = self.unified.index_of(column_name(first)) else {
                    continue;
                };
                bytes[column_index] += file
                    .groups()
                    .iter()
                    .map(|group| decoded_size(group.column(leaf)))
                    .sum::<usize>();
            }
        }
        let mut statistics = Statistics::new_unknown(&self.unified.schema);
        for (column, bytes) in statistics.column_statistics.iter_mut().zip(bytes) {
            column.byte_size = Precision::Inexact(bytes);
        }
        let rows: u64 = self.files.iter().filter_map(|file| file.group_starts.last()).sum();
        statistics.with_num_rows(Precision::Exact(rows as usize))
    }

    /// One item for each row group. Groups are divided where there are too few to keep all
    /// partitions busy.
    fn work_items(&self, column_indices: &[usize], partitions: usize) -> Vec<WorkItem> {
        let size = |group| self.scanned_bytes(group, column_indices);
        let total: usize = self.files.iter().flat_map(|file| file.groups()).map(size).sum();
        let item_bytes = if partitions > 1 {
            (total / (2 * partitions)).max(MIN_ITEM_BYTES)
        } else {
            usize::MAX
        };
        let mut items = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            for (group, ends) in file.groups().iter().zip(file.group_starts.windows(2)) {
                // A remote row group is never divided, since each part would fetch all of it.
                let parts = file
                    .stored
                    .local_path()
                    .map_or(1.0, |_| size(group) as f64 / item_bytes as f64);
                let step =
                    (ends[1] - ends[0]).div_ceil(parts.round().max(1.0) as u64).max(MIN_ITEM_ROWS);
                let item =
                    |start| WorkItem { file: index, range: start..ends[1].min(start + step) };
                items.extend((ends[0]..ends[1]).step_by(step as usize).map(item));
            }
        }
        items
    }

    /// One part for each row group.
    fn layout(
        &self,
        column_indices: &[usize],
        geometry: usize,
    ) -> Option<Vec<(WorkItem, LayoutPart)>> {
        let name = self.unified.schema.field(geometry).name();
        let mut parts = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let groups = file.groups().iter().zip(file.group_starts.windows(2));
            for (group, ends) in groups.filter(|(_, ends)| ends[0] < ends[1]) {
                let part = LayoutPart {
                    bounds: pruning::bounds_of(file, group, name),
                    rows: (ends[1] - ends[0]) as usize,
                    bytes: self.scanned_bytes(group, column_indices),
                };
                parts.push((WorkItem { file: index, range: ends[0]..ends[1] }, part));
            }
        }
        Some(parts)
    }

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader> {
        let Request { column_indices, batch_rows, filters, metrics, partition, .. } = request;
        let used = request.members.clone();
        let memory_limit = limit_of(&request.context.memory_pool);
        let [groups_read, groups_pruned] = ["row_groups_read", "row_groups_pruned"]
            .map(|name| MetricBuilder::new(metrics).counter(name, partition));
        let (members, filters) = StructMembers::extract(&self.unified.schema, filters)?;
        let pruner = Pruner::new(Arc::clone(&members.schema), filters);
        Ok(Box::new(move |WorkItem { file, range }| {
            let file = &self.files[file];
            let group = file.group_of(range.start);
            let is_read = pruning::may_match(&pruner, &members, file, group);
            let counter = if is_read { &groups_read } else { &groups_pruned };
            counter.add(usize::from(range.start == file.group_starts[group]));
            if !is_read {
                return Ok(stream::empty().boxed());
            }
            let adapter = self.unified.adapter(&column_indices, &file.stored, &file.columns)?;
            reader::read(Arc::clone(file), adapter, &used, range, batch_rows, memory_limit)
        }))
    }
}
