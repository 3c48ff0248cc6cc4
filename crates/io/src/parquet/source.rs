//! The scan of Parquet files, as a DataFusion file source whose work items are ranges of rows.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, not_impl_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::{FutureExt, StreamExt, future, stream};
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt};

use super::Table;
use super::file::ParquetFile;
use super::pruning::Pruner;
use super::reader::Columns;

#[derive(Clone)]
pub(super) struct ParquetSource {
    table: Arc<Table>,
    schema: TableSchema,
    projection: SplitProjection,
    /// Conditions that rows will be tested for above the scan, which only prunes by them.
    filters: Vec<PhysicalExprRef>,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ParquetSource {
    pub fn new(table: Arc<Table>) -> Self {
        let schema = TableSchema::from(Arc::clone(&table.schema));
        let (projection, metrics) =
            (SplitProjection::unprojected(&schema), ExecutionPlanMetricsSet::new());
        Self { table, schema, projection, filters: Vec::new(), batch_rows: 1, metrics }
    }
}

impl FileSource for ParquetSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let opener = Opener {
            store,
            columns: Arc::new(Columns::new(
                Arc::clone(&self.table),
                self.projection.file_indices.clone(),
                self.batch_rows,
            )?),
            pruner: Pruner::new(Arc::clone(&self.table), self.filters.clone()),
            groups_read: counter("row_groups_read"),
            groups_pruned: counter("row_groups_pruned"),
        };
        ProjectionOpener::try_new(
            self.projection.clone(),
            Arc::new(opener),
            self.schema.file_schema(),
        )
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_rows, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = SplitProjection::new(
            self.schema.file_schema(),
            &self.projection.source.try_merge(projection)?,
        );
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let result = FilterPushdownPropagation::with_parent_pushdown_result(vec![
            PushedDown::No;
            filters.len()
        ]);
        Ok(result.with_updated_node(Arc::new(Self {
            filters: [self.filters.clone(), filters].concat(),
            ..self.clone()
        })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "parquet"
    }

    /// The ranges count rows, not bytes.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(
            self.projection.source.iter().map(|item| &item.expr).chain(&self.filters),
            visit,
        )
    }
}

struct Opener {
    store: Arc<dyn ObjectStore>,
    columns: Arc<Columns>,
    pruner: Pruner,
    groups_read: Count,
    groups_pruned: Count,
}

impl FileOpener for Opener {
    fn open(&self, item: PartitionedFile) -> Result<FileOpenFuture> {
        let file = item.extension::<Arc<ParquetFile>>().cloned();
        let (file, (start, end)) = (
            file.ok_or_else(|| internal_datafusion_err!("a work item has no footer"))?,
            item.range(),
        );
        let group = file.group_of(start);
        let is_read = self.pruner.may_match(&file, group);
        let counter = if is_read { &self.groups_read } else { &self.groups_pruned };
        counter.add(usize::from(start == file.group_starts[group]));
        if !is_read {
            return Ok(future::ok(stream::empty().boxed()).boxed());
        }
        let (store, columns) = (Arc::clone(&self.store), Arc::clone(&self.columns));
        let open = async move {
            let object = store.get(&file.object.location).await?;
            if (object.meta.size, object.meta.last_modified)
                != (file.object.size, file.object.last_modified)
            {
                return Err(file.fault("it has changed since the query was planned"));
            }
            let GetResultPayload::File(handle, _) = object.payload else {
                return not_impl_err!("Parquet that is not a local file");
            };
            Ok(stream::iter(columns.read(file, handle, start..end)?).boxed())
        };
        Ok(open.boxed())
    }
}
