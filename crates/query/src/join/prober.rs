//! One partition's search for the pairs that meet a join's whole condition.

use std::sync::Arc;

use craton_functions::query_error;
use craton_index::{Matcher, Pairs, Probes, Tuning};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{FilterBuilder, take};
use datafusion::common::cast::{as_boolean_array, as_uint32_array};
use datafusion::common::{JoinSide, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder,
};

use super::indexed_side::{IndexedSide, evaluate_geometry};
use super::keys::hash_keys;
use super::spec::JoinSpec;

/// The most that a partition spends on refining the index. It takes less under a tight limit.
const MAX_REFINEMENT_MEMORY: usize = 256 << 20;

/// A batch of the right input, part of the way through its search.
pub(super) struct ProbingBatch {
    pub batch: RecordBatch,
    probes: Probes,
    hashes: Vec<u64>,
    next_row: usize,
}

/// Matching rows of the left input and of one batch of the right.
pub(super) struct RowPairs {
    pub left: UInt32Array,
    pub right: UInt32Array,
}

/// Searches the indexed side on behalf of one partition.
pub(super) struct Prober {
    pub indexed: Arc<IndexedSide>,
    pub spec: Arc<JoinSpec>,
    pub metrics: BaselineMetrics,
    matcher: Matcher,
    exact_tests: Count,
    memory: MemoryReservation,
}

impl Prober {
    pub fn new(
        indexed: Arc<IndexedSide>,
        spec: Arc<JoinSpec>,
        expected_probes: usize,
        context: &TaskContext,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let pool = context.memory_pool();
        let memory_limit = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => {
                limit.saturating_sub(pool.reserved()) / (4 * indexed.partitions)
            }
            _ => usize::MAX,
        };
        let tuning =
            Tuning { expected_probes, memory_limit: memory_limit.min(MAX_REFINEMENT_MEMORY) };
        Self {
            matcher: Matcher::new(Arc::clone(&indexed.index), spec.predicate, tuning),
            indexed,
            spec,
            metrics: BaselineMetrics::new(metrics, partition),
            exact_tests: MetricBuilder::new(metrics).counter("exact_tests", partition),
            memory: MemoryConsumer::new("the refined index of a spatial join").register(pool),
        }
    }

    /// Readies a batch of the right input.
    pub fn open(&self, batch: RecordBatch) -> Result<ProbingBatch> {
        let probes = evaluate_geometry(&self.spec.right.geometry, &batch)?;
        let hashes = match self.indexed.by_key {
            Some(_) => hash_keys(&self.spec.right.equal, &batch)?,
            None => Vec::new(),
        };
        Ok(ProbingBatch { batch, probes, hashes, next_row: 0 })
    }

    /// The pairs of the batch's next rows: about `wanted` of them, or `None` when it is done.
    pub fn next_pairs(
        &mut self,
        probing: &mut ProbingBatch,
        wanted: usize,
    ) -> Result<Option<RowPairs>> {
        let ProbingBatch { batch, probes, hashes, next_row } = probing;
        if *next_row == probes.len() {
            return Ok(None);
        }
        let mut pairs = Pairs::with_capacity(wanted.min(probes.len()));
        while *next_row < probes.len() && pairs.len() < wanted {
            let Some(by_key) = &self.indexed.by_key else {
                *next_row =
                    self.matcher.find_pairs(probes, *next_row, &mut pairs).map_err(query_error)?;
                continue;
            };
            for &indexed in by_key.get(hashes[*next_row]) {
                if self.matcher.holds(indexed, probes, *next_row).map_err(query_error)? {
                    pairs.push(indexed, *next_row);
                }
            }
            *next_row += 1;
        }
        self.exact_tests.add(self.matcher.take_work().exact_tests);
        // The matcher keeps to its own limit, so this only tells other operators what is in use.
        self.memory.resize(
            self.matcher.memory_size() + self.indexed.index.memory_size() / self.indexed.partitions,
        );
        let pairs = RowPairs { left: pairs.indexed.into(), right: pairs.probing.into() };
        match &self.spec.filter {
            Some(filter) if !pairs.left.is_empty() => self.apply(filter, batch, &pairs).map(Some),
            _ => Ok(Some(pairs)),
        }
    }

    /// A column of either input, at the rows of `pairs`.
    pub fn column(
        &self,
        column: &ColumnIndex,
        batch: &RecordBatch,
        pairs: &RowPairs,
    ) -> Result<ArrayRef> {
        Ok(match column.side {
            JoinSide::Left => take(&self.indexed.columns[column.index], &pairs.left, None)?,
            _ => take(batch.column(column.index), &pairs.right, None)?,
        })
    }

    fn apply(
        &self,
        filter: &JoinFilter,
        batch: &RecordBatch,
        pairs: &RowPairs,
    ) -> Result<RowPairs> {
        let columns =
            filter.column_indices().iter().map(|column| self.column(column, batch, pairs));
        let options = RecordBatchOptions::new().with_row_count(Some(pairs.left.len()));
        let joined = RecordBatch::try_new_with_options(
            Arc::clone(filter.schema()),
            columns.collect::<Result<_>>()?,
            &options,
        )?;
        let passes = filter.expression().evaluate(&joined)?.into_array(joined.num_rows())?;
        let passes = FilterBuilder::new(as_boolean_array(&passes)?).optimize().build();
        let keep = |rows: &UInt32Array| -> Result<_> {
            Ok(as_uint32_array(&passes.filter(rows)?)?.clone())
        };
        Ok(RowPairs { left: keep(&pairs.left)?, right: keep(&pairs.right)? })
    }
}
