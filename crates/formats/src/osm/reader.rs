//! Reading the rows of one block.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::Count;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use tokio::sync::mpsc::Sender;

use super::block::{Block, Kind, Object, Objects};
use super::columns::{Attributes, Column};
use super::file::PbfFile;
use super::filters;
use super::geometry::{GeometryBuilder, needs_index};
use super::index::Index;
use super::wire::Decoded;
use crate::columns::BATCH_BYTES;
use crate::scan::ScanContext;

/// Whichever reader polls it builds the index, so none depends on another's being polled.
type PendingIndex = Shared<BoxFuture<'static, Result<Arc<Index>, Arc<DataFusionError>>>>;

/// What the blocks of one file share during one scan.
pub(super) struct FileScan {
    pub file: Arc<PbfFile>,
    state: Mutex<State>,
}

/// The state of one pass over a file's blocks.
#[derive(Default)]
struct State {
    index: Arc<OnceLock<PendingIndex>>,
    blocks_read: usize,
    faults: [u64; 2],
}

impl std::fmt::Debug for FileScan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.file.stored.fmt(f)
    }
}

impl FileScan {
    pub fn new(file: Arc<PbfFile>) -> Self {
        Self { file, state: Mutex::default() }
    }

    /// The index, which is built when the first object needs it.
    async fn index(&self, kinds: &[Kind], context: &ScanContext) -> Result<Arc<Index>> {
        let build = || {
            let indexed: &[Kind] = if kinds.contains(&Kind::Relation) {
                &[Kind::Node, Kind::Way]
            } else {
                &[Kind::Node]
            };
            let pool = Arc::clone(&context.memory_pool);
            let index = Index::build(Arc::clone(&self.file), indexed, pool, context.threads);
            index.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        };
        let index = Arc::clone(&self.state.lock().unwrap_or_else(PoisonError::into_inner).index);
        index.get_or_init(build).clone().await.map_err(DataFusionError::Shared)
    }

    /// Counts a block as read. After the last, it frees the index and warns of the faults.
    fn finish_block(&self, faults: [u64; 2], context: &ScanContext) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.blocks_read += 1;
        state.faults = [0, 1].map(|fault| state.faults[fault] + faults[fault]);
        if state.blocks_read < self.file.blocks.len() {
            return;
        }
        let causes = [
            "nodes or ways that the file lacks\n\
             help: osmium extract --strategy smart cuts an extract so that its objects stay whole",
            "too few valid points, or rings that cross or do not close",
        ];
        for (count, cause) in std::mem::take(&mut *state).faults.into_iter().zip(causes) {
            let objects = match count {
                0 => continue,
                1 => "1 object has a NULL geometry, since it has".to_owned(),
                _ => format!("{count} objects have a NULL geometry, since they have"),
            };
            context.query.warnings().push(format!("{}: {objects} {cause}", self.file.stored.name));
        }
    }
}

/// What one partition of a scan reads from each block.
pub(super) struct BlockReader {
    pub schema: SchemaRef,
    /// The columns of `schema`.
    pub columns: Vec<Column>,
    pub filters: Vec<PhysicalExprRef>,
    /// The kinds of object that the filters allow.
    pub kinds: Vec<Kind>,
    pub batch_rows: usize,
    pub context: ScanContext,
    pub geometries_built: Count,
}

impl BlockReader {
    /// Sends the rows of the block at `range` to `out`.
    pub async fn read(
        &self,
        scan: &FileScan,
        range: Range<u64>,
        out: Sender<Result<RecordBatch>>,
    ) -> Result<()> {
        let start = range.start;
        let damaged = move |damage| scan.file.damaged(start, damage);
        let bytes = scan.file.read(&range)?;
        let block = Block::parse(&bytes).map_err(damaged)?;
        let strings = block.strings().map_err(damaged)?;
        let attributes = Attributes { strings: &strings, milliseconds: block.milliseconds };
        let mut geometries = GeometryBuilder::new(&strings, block.scale, &damaged);
        let with_edits = self.columns.iter().any(|column| column.is_of_edit());
        let mut unread = block.objects(&self.kinds, with_edits);
        let geometry_slot = self.columns.iter().position(|column| *column == Column::Geometry);
        loop {
            let mut objects = self.take_batch(&mut unread, &attributes).map_err(damaged)?;
            if objects.is_empty() {
                scan.finish_block(geometries.faults, &self.context);
                return Ok(());
            }
            let mut batch = self.without_geometry(&objects, &attributes).map_err(damaged)??;
            let Some(slot) = geometry_slot else {
                send(&out, batch).await;
                continue;
            };
            if !self.filters.is_empty() {
                let passing = filters::may_pass(&self.filters, &batch);
                batch = filter_record_batch(&batch, &passing)?;
                objects = passing.values().set_indices().map(|row| objects[row]).collect();
            }
            let mut index = None;
            if objects.iter().any(needs_index) {
                index = Some(scan.index(&self.kinds, &self.context).await?);
            }
            let mut row = 0;
            while row < objects.len() {
                let geometry = geometries.build(&objects[row..], index.as_deref())?;
                let mut columns = batch.slice(row, geometry.len()).columns().to_vec();
                row += geometry.len();
                self.geometries_built.add(geometry.len());
                columns.insert(slot, geometry);
                send(&out, RecordBatch::try_new(Arc::clone(&self.schema), columns)?).await;
            }
        }
    }

    /// Takes as many tagged objects as fit in a batch.
    fn take_batch<'a>(
        &self,
        unread: &mut Objects<'a>,
        attributes: &Attributes<'_>,
    ) -> Decoded<Vec<Object<'a>>> {
        let mut objects = Vec::new();
        let mut bytes = 0;
        while objects.len() < self.batch_rows
            && bytes < BATCH_BYTES
            && let Some(object) = unread.take()?
        {
            if object.is_tagged() {
                bytes += attributes.size(&object, &self.columns)?;
                objects.push(object);
            }
        }
        Ok(objects)
    }

    fn without_geometry(
        &self,
        objects: &[Object<'_>],
        attributes: &Attributes<'_>,
    ) -> Decoded<Result<RecordBatch>> {
        let mut indices = Vec::new();
        let mut columns = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            if let Some(values) = attributes.values(*column, objects)? {
                indices.push(index);
                columns.push(values);
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(objects.len()));
        let batch = self.schema.project(&indices).and_then(|schema| {
            RecordBatch::try_new_with_options(Arc::new(schema), columns, &options)
        });
        Ok(batch.map_err(Into::into))
    }
}

/// Sends a batch, and lets the task be cancelled. It is, as soon as nobody receives.
async fn send(out: &Sender<Result<RecordBatch>>, batch: RecordBatch) {
    let _ = out.send(Ok(batch)).await;
    tokio::task::yield_now().await;
}
