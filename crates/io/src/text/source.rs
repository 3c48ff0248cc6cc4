//! The scan of text files, as a DataFusion file source whose work items are byte ranges.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStore;
use object_store::path::Path;

use super::batch::Projection;
use super::columns::Columns;
use super::layout::Layout;
use super::pieces::{Framed, Piece, Pieces};
use crate::work_items::into_groups;

pub struct TextSource<L: Layout> {
    files: Arc<Files<L>>,
    columns: Arc<Columns>,
    every_column_used: bool,
    schema: TableSchema,
    projection: SplitProjection,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

struct Files<L: Layout> {
    in_order: Vec<Arc<Pieces<L>>>,
    by_path: HashMap<Path, Arc<Pieces<L>>>,
}

impl<L: Layout> TextSource<L> {
    pub fn new(files: Vec<Arc<Pieces<L>>>, columns: Arc<Columns>, every_column_used: bool) -> Self {
        let entry = |pieces: &Arc<Pieces<L>>| {
            (pieces.framed.file.meta.location.clone(), Arc::clone(pieces))
        };
        let by_path = files.iter().map(entry).collect();
        let schema = TableSchema::from(Arc::new(columns.schema()));
        Self {
            files: Arc::new(Files { in_order: files, by_path }),
            columns,
            every_column_used,
            projection: SplitProjection::unprojected(&schema),
            schema,
            batch_rows: 1,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// The work items, in at most `partitions` groups.
    pub fn file_groups(&self, partitions: usize) -> Vec<FileGroup> {
        let mut items = Vec::new();
        for pieces in &self.files.in_order {
            let meta = &pieces.framed.file.meta;
            let ends = pieces.item_starts().skip(1).chain([meta.size]);
            items.extend(pieces.item_starts().zip(ends).map(|(start, end)| {
                PartitionedFile::from(meta.clone()).with_range(start as i64, end as i64)
            }));
        }
        into_groups(items, partitions)
    }

    fn with(&self, projection: SplitProjection, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            files: Arc::clone(&self.files),
            columns: Arc::clone(&self.columns),
            every_column_used: self.every_column_used,
            schema: self.schema.clone(),
            projection,
            batch_rows,
            metrics: self.metrics.clone(),
        })
    }
}

impl<L: Layout> FileSource for TextSource<L> {
    fn create_file_opener(
        &self,
        _store: Arc<dyn ObjectStore>,
        _config: &FileScanConfig,
        _partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let (columns, indices) = (Arc::clone(&self.columns), self.projection.file_indices.clone());
        let projection =
            Projection::new(columns, indices, self.every_column_used, self.batch_rows)?;
        let opener = Opener { files: Arc::clone(&self.files), projection: Arc::new(projection) };
        ProjectionOpener::try_new(
            self.projection.clone(),
            Arc::new(opener),
            self.schema.file_schema(),
        )
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        self.with(self.projection.clone(), batch_size)
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(self.with(projection, self.batch_rows)))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        L::FORMAT
    }

    /// The ranges are the windows of [`Pieces`], and no others will do.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

struct Opener<L: Layout> {
    files: Arc<Files<L>>,
    projection: Arc<Projection>,
}

impl<L: Layout> FileOpener for Opener<L> {
    fn open(&self, item: PartitionedFile) -> Result<FileOpenFuture> {
        let pieces = self.files.by_path.get(item.path());
        let pieces =
            pieces.ok_or_else(|| internal_datafusion_err!("{} is not scanned", item.path()))?;
        let (framed, projection) = (Arc::clone(&pieces.framed), Arc::clone(&self.projection));
        let stream = Arc::clone(pieces)
            .open(item.range().0)
            .map_ok(move |piece| batches(Arc::clone(&framed), piece, Arc::clone(&projection)))
            .try_flatten();
        Ok(future::ok(stream.boxed()).boxed())
    }
}

/// The rows of a piece, parsed one batch at a time.
fn batches<L: Layout>(
    framed: Arc<Framed<L>>,
    piece: Piece,
    projection: Arc<Projection>,
) -> impl Stream<Item = Result<RecordBatch>> {
    stream::try_unfold(((framed, piece, projection), Some(0)), |(context, position)| async move {
        let (framed, piece, projection) = &context;
        let Some(position) = position else { return Ok(None) };
        let mut batch = projection.new_batch();
        match framed.layout.decode(piece, position, projection, &mut batch) {
            Ok(_) if batch.rows == 0 => Ok(None),
            Ok(next) => Ok(Some((projection.finish(batch)?, (context, next)))),
            Err(fault) => Err(framed.locate(fault, piece.offset).await),
        }
    })
}
