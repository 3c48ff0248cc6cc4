//! The one scan that every format shares.
//!
//! A format is a [`Table`]: columns, and work items that can be read in any order. The scan deals
//! the items to partitions, adds the columns that come from the files' paths, and skips files by them.

mod codec;
mod declared;
mod descriptor;
mod duties;
mod in_order;
mod labels;
mod nested;
mod pruning;
mod source;
mod window;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use craton_storage::Listing;
use craton_types::QueryContext;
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
use labels::Labels;

use crate::input::Input;

pub use self::nested::NestedPlan;
pub(crate) use self::nested::for_each_node;
pub use codec::ScanCodec;
pub use declared::{Declared, with_coverings};
pub use descriptor::{TableDescriptor, TableOpener};
pub(crate) use duties::check_rejects;
pub use duties::{relies_on_sample, sample_checks, write_rejects};
pub use in_order::{execute_in_order, run_ahead};
pub(crate) use pruning::Pruner;
pub use window::window_on;
pub(crate) use window::{Stored, Window};

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A part of one file. What `range` counts is up to the format.
#[derive(Debug, Clone)]
pub struct WorkItem {
    pub file: usize,
    pub range: Range<u64>,
}

/// What one partition of a scan wants.
pub struct Request<'a> {
    /// The table's columns, in ascending order.
    pub places: Vec<usize>,
    pub batch_rows: usize,
    /// Conditions that rows will be tested for above the scan, which may prune by them.
    pub filters: Vec<PhysicalExprRef>,
    pub metrics: &'a ExecutionPlanMetricsSet,
    pub partition: usize,
}

pub type ItemReader = Box<dyn Fn(WorkItem) -> Result<Batches> + Send + Sync>;

/// Files of one format, with their columns known.
pub trait Table: Debug + Send + Sync + 'static {
    /// The format's name in a plan.
    fn format(&self) -> &str;

    fn schema(&self) -> SchemaRef;

    /// The rows, and the bytes of each column.
    fn statistics(&self) -> Statistics;

    /// Whether a column's type comes from a sample, so that a scan of it may meet a [`crate::error::SchemaMismatch`].
    fn is_sampled(&self, _column: &Field) -> bool {
        false
    }

    /// The list of bad rows that is to be written when a statement that reads it runs.
    fn rejects(&self) -> Option<Arc<crate::rejects::Rejects>> {
        None
    }

    /// The items, in the order of their rows, for reading the columns at `places`.
    fn work_items(&self, places: &[usize], partitions: usize) -> Vec<WorkItem>;

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader>;

    /// The columns as the files declare them, if they do.
    fn declared_columns(&self) -> &[crate::columns::FileColumn] {
        &[]
    }

    /// The table to use for one scan, if its work items share a state that each scan needs afresh.
    /// The items of one file then run in one process.
    fn for_one_scan(&self) -> Option<Arc<dyn Table>> {
        None
    }
}

/// A plan that scans `table`, whose files are those of `input`. Columns from paths come last.
pub fn plan(table: Arc<dyn Table>, input: &Input<'_>) -> Result<LogicalPlanBuilder> {
    let labels = Labels::new(input, &table.schema())?;
    let schema =
        TableSchema::builder(table.schema()).with_table_partition_cols(labels.fields).build();
    let file = |(source, values): (&craton_storage::SourceFile, _)| {
        let mut file = PartitionedFile::new(source.name(), source.file.size);
        file.partition_values = values;
        file
    };
    let files = input.sources.iter().zip(labels.values).map(file).collect();
    let sources = input.sources.clone().into();
    let provider = provider_as_source(Arc::new(Provider {
        table,
        schema,
        files,
        sources,
        origin: Arc::default(),
    }));
    LogicalPlanBuilder::scan(TableReference::bare(input.name), provider, None)
}

/// The table that `node` scans, if it is a scan of files.
pub(crate) fn table_of(node: &LogicalPlan) -> Option<Arc<dyn Table>> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    Some(Arc::clone(&source_as_provider(&scan.source).ok()?.downcast_ref::<Provider>()?.table))
}

#[derive(Clone)]
struct Provider {
    table: Arc<dyn Table>,
    schema: TableSchema,
    files: Arc<[PartitionedFile]>,
    sources: Arc<[craton_storage::SourceFile]>,
    origin: Arc<OnceLock<TableDescriptor>>,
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

    /// A scan of `groups`, each of which is a partition, that will read the stored columns at `places`.
    fn config(
        &self,
        groups: Vec<Vec<WorkItem>>,
        places: &[usize],
        source: Arc<dyn FileSource>,
    ) -> FileScanConfigBuilder {
        let file = |item: WorkItem| {
            let file = self.files[item.file].clone();
            file.with_range(item.range.start as i64, item.range.end as i64).with_extension(item)
        };
        let groups =
            groups.into_iter().map(|items| FileGroup::new(items.into_iter().map(file).collect()));
        // Each file brings its own means of being read, so the store is never asked.
        FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_groups(groups.collect())
            .with_statistics(self.sizes(places))
    }

    /// The statistics of all columns, with the total size of those at `places`.
    fn sizes(&self, places: &[usize]) -> Statistics {
        let mut statistics = self.table.statistics();
        let sizes = places.iter().map(|place| statistics.column_statistics[*place].byte_size);
        statistics.total_byte_size = sizes.fold(Precision::Inexact(0), |sum, size| sum.add(&size));
        let columns = self.schema.table_schema().fields().len();
        statistics.column_statistics.resize(columns, ColumnStatistics::new_unknown());
        statistics
    }

    fn stored(&self, projection: Option<&Vec<usize>>) -> Vec<usize> {
        let count = self.schema.file_schema().fields().len();
        projection.map_or_else(
            || (0..count).collect(),
            |places| places.iter().copied().filter(|place| *place < count).collect(),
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
        // Whoever asks for a few rows expects the first ones.
        let is_preview = limit.is_some_and(|limit| limit <= state.config().batch_size());
        let partitions = if is_preview { 1 } else { state.config().target_partitions() };
        let places = self.stored(projection);
        let items = self.table.work_items(&places, partitions);
        let progress = QueryContext::of(state.config()).progress();
        progress.expect(items.len());

        // DataFusion lines the groups up in one queue from which every partition draws. A group
        // that runs by itself is one stretch of the input.
        let item_count = items.len();
        let group_count = partitions.clamp(1, item_count.max(1));
        let mut groups = vec![Vec::new(); group_count];
        for (index, item) in items.into_iter().enumerate() {
            groups[index * group_count / item_count].push(item);
        }
        let source = Arc::new(source::ScanSource::new(self.clone(), progress));
        let config = self
            .config(groups, &places, source)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

/// Records how the table that `plan` scans was opened, so that another process can open it again.
pub fn describe(
    plan: &LogicalPlan,
    listing: &Listing,
    opener: &TableOpener,
    options: &impl serde::Serialize,
) -> Result<()> {
    let _ = Provider::beneath(plan)?.origin.set(TableDescriptor::new(listing, opener, options)?);
    Ok(())
}
