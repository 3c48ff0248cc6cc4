//! One partition's search for the pairs that meet a join's whole condition.

use std::sync::Arc;
use std::time::Instant;

use craton_functions::condition::Relation;
use craton_index::{DistanceMatcher, DistanceProbes, EarlyExit, Matcher, Pairs, Tuning};
use craton_types::{interrupt, query_error};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    UInt64Array,
};
use datafusion::arrow::compute::{FilterBuilder, take};
use datafusion::common::cast::{as_boolean_array, as_uint32_array};
use datafusion::common::{JoinSide, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::build_input::free_memory;
use super::build_side::BuildSide;
use super::existence::SurplusPairs;
use super::metrics::JoinMetrics;
use super::nearest::Ranker;
use super::spec::{DISTANCE, JoinSpec, RANK, TIE_BREAK, distance_probes_for};
use crate::compat::guards;
use crate::gpu::{Batches, GpuResults, Located, Offload};

/// The most that a partition spends on refining the index. It takes less under a tight limit.
const MAX_REFINEMENT_MEMORY: usize = 256 << 20;

/// A batch of the right input, part of the way through its search.
pub(super) struct ProbingBatch {
    pub batch: RecordBatch,
    pub probes: DistanceProbes,
    gpu_results: Option<GpuResults>,
    pub radii: Vec<f64>,
    hashes: Vec<u64>,
    pub next_row: usize,
}

/// Matching rows of the left input and of one batch of the right.
pub(super) struct RowPairs {
    pub left: UInt32Array,
    pub right: UInt32Array,
    /// Present for nearest neighbours that were ranked.
    pub distances: Option<Float64Array>,
    /// Present if the join outputs them.
    pub ranks: Option<Int64Array>,
}

impl RowPairs {
    pub fn slice(&self, start: usize, len: usize) -> Self {
        let distances = self.distances.as_ref().map(|distances| distances.slice(start, len));
        let ranks = self.ranks.as_ref().map(|ranks| ranks.slice(start, len));
        Self {
            left: self.left.slice(start, len),
            right: self.right.slice(start, len),
            distances,
            ranks,
        }
    }
}

impl From<Pairs> for RowPairs {
    fn from(pairs: Pairs) -> Self {
        Self {
            left: pairs.indexed.into(),
            right: pairs.probing.into(),
            distances: None,
            ranks: None,
        }
    }
}

pub(super) enum Search {
    Topological(Box<Matcher>),
    Distance(Box<DistanceMatcher>),
}

/// Probes the build side on behalf of one partition.
pub(super) struct Prober {
    pub build_side: Arc<BuildSide>,
    pub spec: Arc<JoinSpec>,
    pub metrics: JoinMetrics,
    pub search: Search,
    /// Present if one match settles a row, as in a semi join.
    surplus_pairs: Option<SurplusPairs>,
    /// Present once such a join has stopped listing all its pairs.
    early_exit: Option<EarlyExit>,
    offload: Offload,
    memory: MemoryReservation,
}

impl Prober {
    pub fn new(
        build_side: Arc<BuildSide>,
        spec: Arc<JoinSpec>,
        expected_probes: usize,
        context: &TaskContext,
        metrics: JoinMetrics,
    ) -> Result<Self> {
        let partitions = context.session_config().target_partitions();
        let memory_limit = (free_memory(context) / (8 * partitions)).min(MAX_REFINEMENT_MEMORY);
        let mut offload = Offload::new(context, metrics.device.clone());
        let search = match (&spec.relation, &build_side.by_distance) {
            (_, Some(index)) => {
                Search::Distance(Box::new(DistanceMatcher::new(Arc::clone(index), memory_limit)))
            }
            (&Relation::Topological(predicate) | &Relation::Spherical(predicate), None) => {
                if build_side.by_key.is_none() {
                    offload.consider_gpu(
                        &build_side.index,
                        predicate,
                        &build_side.on_gpu,
                        expected_probes,
                    );
                }
                let tuning = Tuning { expected_probes, memory_limit };
                Search::Topological(Box::new(Matcher::new(
                    Arc::clone(&build_side.index),
                    predicate,
                    tuning,
                )))
            }
            _ => return internal_err!("a join by distance has no index"),
        };
        let memory = MemoryConsumer::new("the refined index of a spatial join")
            .register(context.memory_pool());
        let surplus_pairs = SurplusPairs::new(&spec, &build_side);
        Ok(Self {
            build_side,
            spec,
            metrics,
            search,
            surplus_pairs,
            early_exit: None,
            offload,
            memory,
        })
    }

    /// Keeps `auto` on the CPU. An index that no other partition shares, and that is soon replaced,
    /// is not worth uploading.
    pub fn without_gpu_cost_probe(mut self) -> Self {
        self.offload.stop_probing();
        self
    }

    /// Reads the next batch of the probe side, and prepares it for searching.
    pub async fn open_next(&mut self, input: &mut Batches) -> Result<Option<ProbingBatch>> {
        let right = &self.spec.right;
        let located = self.offload.next(input, |batch| right.geometries(batch)).await?;
        let Some(Located { batch, probes, gpu_results }) = located else { return Ok(None) };
        let hashes =
            if self.build_side.by_key.is_some() { right.key_hashes(&batch)? } else { Vec::new() };
        let radii = right.radii(&self.spec.relation, &batch)?;
        let probes = distance_probes_for(&self.spec.relation, probes)?;
        Ok(Some(ProbingBatch { batch, probes, gpu_results, radii, hashes, next_row: 0 }))
    }

    /// The pairs of the batch's next rows: about `wanted` of them, or `None` when it is done.
    pub fn next_pairs(
        &mut self,
        probing: &mut ProbingBatch,
        wanted: usize,
    ) -> Result<Option<RowPairs>> {
        if probing.next_row == probing.probes.own.len() {
            return Ok(None);
        }
        let pairs = match self.spec.relation {
            Relation::Nearest(_, k) => {
                let pairs = self.nearest_pairs(probing, k, wanted)?;
                let rows = pairs.right.values().iter().map(|row| u64::from(*row));
                let ranks = self.spec.output.contains(&RANK).then(|| Ranker::default().ranks(rows));
                RowPairs { ranks, ..pairs }
            }
            _ if let Some(mut exit) = self.early_exit.take() => {
                let pairs = self.first_pairs(probing, &mut exit)?;
                self.early_exit = Some(exit);
                pairs
            }
            _ => {
                let first_row = probing.next_row;
                let start = Instant::now();
                let pairs = self.related_pairs(probing, wanted).map_err(query_error)?.into();
                self.offload.add_time(probing.next_row - first_row, start.elapsed());
                let pairs = self.filter(&probing.batch, pairs)?;
                if let Some(surplus) = &mut self.surplus_pairs {
                    surplus.add(probing.next_row - first_row, pairs.left.len());
                    let rows = self.build_side.index.len();
                    self.early_exit = surplus.are_too_many().then(|| EarlyExit::new(rows));
                }
                pairs
            }
        };
        let (work, bytes) = match &mut self.search {
            Search::Topological(matcher) => (matcher.take_counts(), matcher.memory_size()),
            Search::Distance(matcher) => (matcher.take_counts(), matcher.memory_size()),
        };
        self.metrics.add(work);
        // The matcher keeps to its own limit, so this only tells other operators what is in use.
        self.memory.resize(bytes);
        Ok(Some(pairs))
    }

    fn related_pairs(
        &mut self,
        probing: &mut ProbingBatch,
        wanted: usize,
    ) -> craton_geometry::Result<Pairs> {
        let ProbingBatch { probes: distance_probes, gpu_results, radii, hashes, next_row, .. } =
            probing;
        let probes = &distance_probes.own;
        let mut pairs = Pairs::with_capacity(wanted.min(probes.len()));
        while *next_row < probes.len() && pairs.len() < wanted {
            interrupt::check();
            let row = *next_row;
            *next_row = match (&self.build_side.by_key, &mut self.search) {
                (None, Search::Topological(matcher)) => match gpu_results {
                    Some(gpu_results) => {
                        gpu_results.find_pairs(matcher, probes, row, &mut pairs)?
                    }
                    None => matcher.find_pairs(probes, row, &mut pairs)?,
                },
                (None, Search::Distance(matcher)) => {
                    matcher.find_within(distance_probes, radii, row, &mut pairs)?
                }
                (Some(by_key), search) => {
                    for &indexed in by_key.get(hashes[row]) {
                        let holds = match search {
                            Search::Topological(matcher) => matcher.holds(indexed, probes, row)?,
                            Search::Distance(matcher) => {
                                matcher.is_within(indexed, distance_probes, radii, row)?
                            }
                        };
                        if holds {
                            pairs.push(indexed, row);
                        }
                    }
                    row + 1
                }
            };
        }
        Ok(pairs)
    }

    /// A column of either input, or of the pairs themselves, at the rows of `pairs`.
    pub fn column(
        &self,
        column: &ColumnIndex,
        batch: &RecordBatch,
        pairs: &RowPairs,
    ) -> Result<ArrayRef> {
        Ok(match (column.side, &pairs.distances, &self.build_side.by_distance) {
            (JoinSide::Left, ..) => {
                take(&self.build_side.columns[column.index], &pairs.left, None)?
            }
            (JoinSide::Right, ..) => take(batch.column(column.index), &pairs.right, None)?,
            (_, Some(distances), _) if *column == DISTANCE => Arc::new(distances.clone()),
            _ if *column == RANK
                && let Some(ranks) = &pairs.ranks =>
            {
                Arc::new(ranks.clone())
            }
            (_, _, Some(index)) if *column == TIE_BREAK => Arc::new(UInt64Array::from_iter_values(
                pairs.left.values().iter().map(|row| index.tie_break(*row)),
            )),
            _ => return internal_err!("pairs have no column {column:?}"),
        })
    }

    /// Which pairs pass `filter`.
    pub fn test(
        &self,
        filter: &JoinFilter,
        batch: &RecordBatch,
        pairs: &RowPairs,
    ) -> Result<BooleanArray> {
        let columns =
            filter.column_indices().iter().map(|column| self.column(column, batch, pairs));
        let options = RecordBatchOptions::new().with_row_count(Some(pairs.left.len()));
        let joined = RecordBatch::try_new_with_options(
            Arc::clone(filter.schema()),
            columns.collect::<Result<_>>()?,
            &options,
        )?;
        Ok(as_boolean_array(
            &guards::evaluate(filter.expression(), &joined, true)?.into_array(joined.num_rows())?,
        )?
        .clone())
    }

    /// The pairs that pass the join's filter.
    pub fn filter(&self, batch: &RecordBatch, pairs: RowPairs) -> Result<RowPairs> {
        let Some(filter) = &self.spec.filter else { return Ok(pairs) };
        if pairs.left.is_empty() {
            return Ok(pairs);
        }
        let passes = FilterBuilder::new(&self.test(filter, batch, &pairs)?).optimize().build();
        let keep = |rows: &UInt32Array| -> Result<_> {
            Ok(as_uint32_array(&passes.filter(rows)?)?.clone())
        };
        Ok(RowPairs {
            left: keep(&pairs.left)?,
            right: keep(&pairs.right)?,
            distances: None,
            ranks: None,
        })
    }
}
