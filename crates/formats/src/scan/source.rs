//! A [`Table`] as a DataFusion file source.

use std::sync::Arc;
use std::task::Poll;

use craton_types::Progress;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_physical_expr};
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{FutureExt, StreamExt, future, stream};
use object_store::ObjectStore;

use super::{ItemReader, Provider, Request, ScanContext, UsedMembers, WorkItem};

#[derive(Clone)]
pub(super) struct ScanSource {
    pub provider: Provider,
    pub projection: SplitProjection,
    /// The filters that are applied above the scan. The scan only prunes by them.
    pub filters: Vec<PhysicalExprRef>,
    pub members: Arc<UsedMembers>,
    batch_rows: usize,
    context: ScanContext,
    pub metrics: ExecutionPlanMetricsSet,
}

impl ScanSource {
    pub fn new(mut provider: Provider, context: ScanContext) -> Self {
        provider.table = provider.table.for_one_scan().unwrap_or(provider.table);
        let projection = SplitProjection::unprojected(&provider.schema);
        let metrics = ExecutionPlanMetricsSet::new();
        Self {
            provider,
            projection,
            filters: Vec::new(),
            members: Arc::default(),
            batch_rows: 1,
            context,
            metrics,
        }
    }

    /// The conjuncts of the filters in which the index of every column passes `is_wanted`.
    fn filters_on(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<PhysicalExprRef> {
        let all = self.filters.iter().flat_map(split_conjunction);
        all.filter(|filter| collect_columns(filter).iter().all(|column| is_wanted(column.index())))
            .cloned()
            .collect()
    }
}

impl FileSource for ScanSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let first_path_column = self.provider.schema.file_schema().fields().len();
        let request = Request {
            column_indices: self.projection.file_indices.clone(),
            members: &self.members,
            context: &self.context,
            batch_rows: self.batch_rows,
            filters: self.filters_on(|index| index < first_path_column),
            metrics: &self.metrics,
            partition,
        };
        let opener = Opener {
            read: Arc::clone(&self.provider.table).reader(request)?,
            path_filters: self.filters_on(|index| index >= first_path_column),
            first_path_column,
            progress: self.context.query.progress(),
        };
        let projected = ProjectionOpener::try_new(
            self.projection.clone(),
            Arc::new(opener),
            self.provider.schema.file_schema(),
        )?;
        if self.provider.schema.table_partition_cols().is_empty() {
            return Ok(projected);
        }
        let schema = self.projection.source.project_schema(self.provider.schema.table_schema())?;
        Ok(Arc::new(WithSchema(projected, Arc::new(schema))))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.provider.schema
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
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.provider.schema.file_schema(), &merged);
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
        let filters = [self.filters.clone(), filters].concat();
        Ok(result.with_updated_node(Arc::new(Self { filters, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.provider.table.format()
    }

    /// The table has chosen its own work items, so DataFusion must not split them by bytes.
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

/// Gives batches the scan's own schema. DataFusion marks a path column as nullable only in the files
/// where it is NULL, and its operators then fail to combine their batches with the others'.
struct WithSchema(Arc<dyn FileOpener>, SchemaRef);

impl FileOpener for WithSchema {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let schema = Arc::clone(&self.1);
        let relabel = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        };
        let opening = self.0.open(file)?;
        Ok(async move { Ok(opening.await?.map(relabel).boxed()) }.boxed())
    }
}

struct Opener {
    read: ItemReader,
    path_filters: Vec<PhysicalExprRef>,
    first_path_column: usize,
    progress: Arc<Progress>,
}

impl Opener {
    /// Whether `filter` is sure to reject every row of a file whose path columns have these values.
    fn rules_out(&self, filter: &PhysicalExprRef, path_values: &[ScalarValue]) -> Result<bool> {
        let filled = snapshot_physical_expr(Arc::clone(filter))?.transform(|expr| {
            let value = expr
                .downcast_ref::<Column>()
                .and_then(|column| path_values.get(column.index() - self.first_path_column));
            Ok(value.map_or(Transformed::no(expr.clone()), |value| {
                Transformed::yes(lit(value.clone()))
            }))
        })?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row =
            RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
        let answer = match filled.data.evaluate(&row)? {
            ColumnarValue::Scalar(answer) => answer,
            ColumnarValue::Array(answers) => ScalarValue::try_from_array(&answers, 0)?,
        };
        Ok(!is_volatile(filter) && answer != ScalarValue::Boolean(Some(true)))
    }
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let item = file
            .extension::<WorkItem>()
            .ok_or_else(|| internal_datafusion_err!("a file has no work item"))?;
        // An error is ignored here. The filter above the scan raises it again if any row reaches
        // it.
        let is_skipped = |filter| self.rules_out(filter, &file.partition_values).unwrap_or(false);
        let batches = if self.path_filters.iter().any(is_skipped) {
            stream::empty().boxed()
        } else {
            (self.read)(item.clone())?
        };
        let progress = Arc::clone(&self.progress);
        let count = stream::poll_fn(move |_| {
            progress.advance();
            Poll::Ready(None)
        });
        Ok(future::ok(batches.chain(count).boxed()).boxed())
    }
}
