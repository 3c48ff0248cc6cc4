//! Reading and indexing the left input, which all partitions share.

use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::{query_error, read_probes};
use craton_index::{GeometryIndex, IndexBuilder, Probes};
use datafusion::arrow::array::{
    Array, ArrayRef, BinaryViewArray, RecordBatch, new_empty_array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinSide, Result};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use futures::future::{BoxFuture, Shared};

use super::keys::{RowsByKey, hash_keys};
use super::spec::JoinSpec;

pub(super) type SharedIndexedSide =
    Shared<BoxFuture<'static, Result<Arc<IndexedSide>, Arc<DataFusionError>>>>;

/// The left input, held in memory.
pub(super) struct IndexedSide {
    pub index: Arc<GeometryIndex>,
    /// The input's columns. Those that the join does not read are placeholders.
    pub columns: Vec<ArrayRef>,
    /// Present where the equalities narrow the search further than the geometry would.
    pub by_key: Option<RowsByKey>,
    pub partitions: usize,
    matches: Mutex<Matches>,
    _memory: MemoryReservation,
}

/// The rows that have matched in the partitions that have finished.
struct Matches {
    rows: BooleanBuffer,
    partitions_running: usize,
}

impl IndexedSide {
    pub async fn build(
        input: Arc<dyn ExecutionPlan>,
        spec: Arc<JoinSpec>,
        partitions: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let memory = MemoryConsumer::new("the indexed side of a spatial join")
            .register(context.memory_pool());
        let schema = input.schema();
        let kept: Vec<usize> =
            (0..schema.fields().len()).filter(|index| spec.reads(JoinSide::Left, *index)).collect();
        let mut batches = execute_stream(input, context)?;
        let (mut index, mut counter) = (IndexBuilder::default(), RecordBatchMemoryCounter::new());
        let (mut held, mut hashes) = (Vec::new(), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let wkb = compact(evaluate_geometry(&spec.left.geometry, &batch)?.to_wkb());
            let columns = batch.project(&kept)?;
            let geometry =
                RecordBatch::try_from_iter([("wkb", Arc::new(wkb.clone()) as ArrayRef)])?;
            let bytes = counter.count_batch(&columns) + counter.count_batch(&geometry);
            memory.try_grow(bytes + batch.num_rows() * IndexBuilder::BYTES_PER_ROW)?;
            index.append(&wkb).map_err(query_error)?;
            if !spec.left.equal.is_empty() {
                hashes.extend(hash_keys(&spec.left.equal, &batch)?);
            }
            held.push(columns);
        }
        let index = Arc::new(index.finish(craton_index::Strategy::Auto));

        let mut columns = vec![new_null_array(&DataType::Null, index.len()); schema.fields().len()];
        for (place, column) in kept.into_iter().enumerate() {
            let parts: Vec<&dyn Array> =
                held.iter().map(|batch| batch.column(place).as_ref()).collect();
            columns[column] = match parts.is_empty() {
                true => new_empty_array(schema.field(column).data_type()),
                false => concat(&parts)?,
            };
        }
        let matches =
            Matches { rows: BooleanBuffer::new_unset(index.len()), partitions_running: partitions };
        let by_key = RowsByKey::if_selective(hashes);
        Ok(Self {
            index,
            columns,
            by_key,
            partitions,
            matches: Mutex::new(matches),
            _memory: memory,
        })
    }

    /// Adds the rows that one partition matched. The last to finish gets those of all.
    pub fn finish_partition(&self, matched: &BooleanBuffer) -> Option<BooleanBuffer> {
        let mut matches = self.matches.lock().unwrap_or_else(PoisonError::into_inner);
        matches.rows = &matches.rows | matched;
        matches.partitions_running = matches.partitions_running.saturating_sub(1);
        (matches.partitions_running == 0).then(|| matches.rows.clone())
    }
}

/// One side's geometries in a batch.
pub(super) fn evaluate_geometry(exprs: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Probes> {
    let values = exprs.iter().map(|expr| expr.evaluate(batch)).collect::<Result<Vec<_>>>()?;
    read_probes(&values, batch.num_rows())
}

/// Copies the WKB out of buffers that a filter has left mostly unused, so as not to hold them.
fn compact(wkb: BinaryViewArray) -> BinaryViewArray {
    let held: usize = wkb.data_buffers().iter().map(|buffer| buffer.len()).sum();
    if wkb.total_buffer_bytes_used() < held / 4 { wkb.gc() } else { wkb }
}
