//! The one scan that every format shares.
//!
//! A format is a [`Table`]: a schema, and work items that can be read in any order. The scan
//! assigns the items to partitions, adds the columns that come from the files' paths, and prunes
//! files by those.

mod bbox_filter;
mod codec;
mod context;
mod coverings;
mod descriptor;
mod in_order;
mod inherited;
mod layout;
mod members;
mod nested;
mod path_columns;
mod pruning;
mod read_ahead;
mod rejects;
mod row_keys;
mod sample_checks;
mod source;
mod summary;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use craton_storage::Listing;
use craton_types::spatial_layout::LayoutPart;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{
    ColumnStatistics, Result, Statistics, TableReference, internal_datafusion_err,
};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::BoxStream;
use path_columns::PathColumns;

use crate::hive::PartitionKey;
use crate::input::Input;

pub use self::nested::NestedPlan;
pub(crate) use self::nested::for_each_node;
pub use bbox_filter::filter_bounds;
pub(crate) use bbox_filter::{BboxFilter, GeometryStorage};
pub use codec::ScanCodec;
pub use context::ScanContext;
pub use coverings::with_coverings;
pub use descriptor::{TableDescriptor, TableOpener};
pub use in_order::execute_in_order;
pub use inherited::InheritedMetadata;
pub(crate) use inherited::main_geometry;
pub(crate) use members::as_member;
pub use members::{MemberPath, PruneStructMembers, UsedMembers};
pub(crate) use pruning::Pruner;
pub(crate) use rejects::check_rejects;
pub use rejects::{has_rejects, write_rejects};
pub use row_keys::with_row_keys;
pub use sample_checks::{relies_on_sample, sample_checks};
pub use summary::{GeometrySummary, TableSummary};

/// A stream of record batches.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A part of one file. What `range` counts is up to the format.
#[derive(Debug, Clone)]
pub struct WorkItem {
    /// The index of the file among the table's files.
    pub file: usize,
    /// The part of the file: bytes or rows, for example.
    pub range: Range<u64>,
}

/// What one partition of a scan asks of a [`Table`].
pub struct Request<'a> {
    /// The indices of the table's columns to read, in ascending order.
    pub column_indices: Vec<usize>,
    /// The members of struct columns that the query uses. A reader may give any value for the others.
    pub members: &'a UsedMembers,
    /// The most rows that a batch may have.
    pub batch_rows: usize,
    /// The filters that are applied above the scan. A reader may use them to skip data, but need
    /// not.
    pub filters: Vec<PhysicalExprRef>,
    /// Where the reader registers its counters, for `EXPLAIN ANALYZE`.
    pub metrics: &'a ExecutionPlanMetricsSet,
    /// The index of the partition.
    pub partition: usize,
    /// The query that the scan is a part of.
    pub context: &'a ScanContext,
}

/// Starts reading one work item.
pub type ItemReader = Box<dyn Fn(WorkItem) -> Result<Batches> + Send + Sync>;

/// Files of one format, whose schema is known.
pub trait Table: Debug + Send + Sync + 'static {
    /// The format's name in a plan.
    fn format(&self) -> &str;

    /// The columns that the files hold, without those that come from their paths.
    fn schema(&self) -> SchemaRef;

    /// Estimates of the number of rows, and of the bytes in each column.
    fn statistics(&self) -> Statistics;

    /// Whether a column's type was inferred from a sample, so that scanning it may raise a
    /// [`SchemaMismatch`](crate::SchemaMismatch).
    fn is_sampled(&self, _column: &Field) -> bool {
        false
    }

    /// The list of bad rows to write when a statement that reads the table runs.
    fn rejects(&self) -> Option<Arc<crate::rejects::Rejects>> {
        None
    }

    /// Divides a scan of the columns at `column_indices` into work items, in the order of their
    /// rows.
    fn work_items(&self, column_indices: &[usize], partitions: usize) -> Vec<WorkItem>;

    /// Divides a scan of the columns at `column_indices` into items that the files' metadata gives
    /// boxes for, by the WKB in column `geometry`. It is `None` for a format that has no such boxes.
    fn layout(
        &self,
        _column_indices: &[usize],
        _geometry: usize,
    ) -> Option<Vec<(WorkItem, LayoutPart)>> {
        None
    }

    /// Makes the reader for one partition.
    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader>;

    /// The columns as the files declare them, if they do.
    fn declared_columns(&self) -> &[crate::columns::FileColumn] {
        &[]
    }

    /// What the files declare about the geometry column `name`.
    fn geometry_summary(&self, _name: &str) -> GeometrySummary {
        GeometrySummary::default()
    }

    /// Whether its reader uses filters only to skip whole work items, and never some of their rows.
    fn prunes_whole_items(&self) -> bool {
        false
    }

    /// A fresh copy of the table for one scan, if its work items share state that must not outlive
    /// the scan. The items of one file then run in one process.
    fn for_one_scan(&self) -> Option<Arc<dyn Table>> {
        None
    }
}

/// A plan that scans `table`, whose files are those of `input`. Columns from paths come last.
pub fn plan(table: Arc<dyn Table>, input: &Input<'_>) -> Result<LogicalPlanBuilder> {
    let path_columns = PathColumns::new(input, &table.schema())?;
    let schema =
        TableSchema::builder(table.schema()).with_table_partition_cols(path_columns.fields).build();
    let file = |(source, values): (&craton_storage::SourceFile, _)| {
        let mut file = PartitionedFile::new(source.name(), source.file.size);
        file.partition_values = values;
        file
    };
    let files = input.sources.iter().zip(path_columns.values).map(file).collect();
    let sources = input.sources.clone().into();
    let provider = provider_as_source(Arc::new(Provider {
        table,
        schema,
        files,
        sources,
        describe: Arc::default(),
    }));
    LogicalPlanBuilder::scan(TableReference::bare(input.name), provider, None)
}

/// A plan that scans `table` as `name`, where the table finds its own files. `parts` has the name and
/// the size of each, and work items count them as files.
pub fn plan_parts(
    table: Arc<dyn Table>,
    name: &str,
    parts: Vec<(String, u64)>,
) -> Result<LogicalPlanBuilder> {
    let provider = Provider {
        schema: TableSchema::builder(table.schema()).build(),
        table,
        files: parts.into_iter().map(|(name, bytes)| PartitionedFile::new(name, bytes)).collect(),
        sources: Arc::default(),
        describe: Arc::default(),
    };
    LogicalPlanBuilder::scan(
        TableReference::bare(name),
        provider_as_source(Arc::new(provider)),
        None,
    )
}

/// The table that `node` scans, if it is a scan of files.
pub(crate) fn table_of(node: &LogicalPlan) -> Option<Arc<dyn Table>> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    Some(Arc::clone(&source_as_provider(&scan.source).ok()?.downcast_ref::<Provider>()?.table))
}

/// Whether the files that `plan` scans hold a column named like one of `keys`.
pub(crate) fn stores_any(plan: &LogicalPlan, keys: &[PartitionKey]) -> Result<bool> {
    let stored = Provider::beneath(plan)?.table.schema();
    Ok(keys.iter().any(|key| path_columns::has_column(&stored, &key.name)))
}

type Describe = Box<dyn Fn() -> Result<TableDescriptor> + Send + Sync>;

/// A [`Table`] as DataFusion's table provider.
#[derive(Clone)]
struct Provider {
    table: Arc<dyn Table>,
    schema: TableSchema,
    files: Arc<[PartitionedFile]>,
    sources: Arc<[craton_storage::SourceFile]>,
    /// Makes its descriptor, if another process can open it.
    describe: Arc<OnceLock<Describe>>,
}

impl Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.fmt(f)
    }
}

impl Provider {
    /// The table of a plan that only projects one scan.
    fn beneath(plan: &LogicalPlan) -> Result<Self> {
        let found = match (plan, plan.inputs().first()) {
            (LogicalPlan::TableScan(scan), _) => {
                source_as_provider(&scan.source)?.downcast_ref().cloned()
            }
            (_, input) => input.map(|input| Self::beneath(input)).transpose()?,
        };
        found.ok_or_else(|| internal_datafusion_err!("a table has no scan"))
    }

    /// A work item as DataFusion holds it.
    fn file_of(&self, item: WorkItem) -> PartitionedFile {
        let file = self.files[item.file].clone();
        file.with_range(item.range.start as i64, item.range.end as i64).with_extension(item)
    }

    /// Configures a scan of the stored columns at `column_indices`, with a partition for each of
    /// `groups`.
    fn config(
        &self,
        groups: Vec<Vec<WorkItem>>,
        column_indices: &[usize],
        source: Arc<dyn FileSource>,
    ) -> FileScanConfigBuilder {
        let file = |item| self.file_of(item);
        let groups =
            groups.into_iter().map(|items| FileGroup::new(items.into_iter().map(file).collect()));
        // DataFusion wants an object store, but never uses it: each `StoredFile` reads itself.
        FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_groups(groups.collect())
            .with_statistics(self.sizes(column_indices))
    }

    /// The statistics of all columns, with the total size of those at `column_indices`.
    fn sizes(&self, column_indices: &[usize]) -> Statistics {
        let mut statistics = self.table.statistics();
        let sizes =
            column_indices.iter().map(|index| statistics.column_statistics[*index].byte_size);
        statistics.total_byte_size = sizes.fold(Precision::Inexact(0), |sum, size| sum.add(&size));
        let columns = self.schema.table_schema().fields().len();
        statistics.column_statistics.resize(columns, ColumnStatistics::new_unknown());
        statistics
    }

    fn stored(&self, projection: Option<&Vec<usize>>) -> Vec<usize> {
        let count = self.schema.file_schema().fields().len();
        projection.map_or_else(
            || (0..count).collect(),
            |indices| indices.iter().copied().filter(|index| *index < count).collect(),
        )
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.sizes(&self.stored(None)))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // A small LIMIT runs as one partition, since users expect it to give the first rows.
        let is_preview = limit.is_some_and(|limit| limit <= state.config().batch_size());
        let partitions = if is_preview { 1 } else { state.config().target_partitions() };
        let column_indices = self.stored(projection);
        let items = self.table.work_items(&column_indices, partitions);
        let context = ScanContext::new(state.config(), state.runtime_env());
        context.query.progress().expect(items.len());

        // With work stealing, DataFusion puts the groups in one queue from which every partition
        // draws. Without it, each group is one contiguous stretch of the input.
        let item_count = items.len();
        let group_count = partitions.clamp(1, item_count.max(1));
        let mut groups = vec![Vec::new(); group_count];
        for (index, item) in items.into_iter().enumerate() {
            groups[index * group_count / item_count].push(item);
        }
        let source = Arc::new(source::ScanSource::new(self.clone(), context));
        let config = self
            .config(groups, &column_indices, source)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

/// Records how the table that `plan` scans was opened, so that another process can open it again.
/// None can open what came through a pipe, so the scan of that stays in this process.
pub fn describe(
    plan: &LogicalPlan,
    listing: &Listing,
    opener: &TableOpener,
    options: &(impl serde::Serialize + Clone + Send + Sync + 'static),
) -> Result<()> {
    if listing.sources.iter().any(|source| source.file.is_piped()) {
        return Ok(());
    }
    let listing = listing.clone();
    let opener = opener.name;
    let options = options.clone();
    let describe = move || TableDescriptor::new(&listing, opener, &options);
    let _ = Provider::beneath(plan)?.describe.set(Box::new(describe));
    Ok(())
}
