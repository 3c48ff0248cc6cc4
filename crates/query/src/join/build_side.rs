//! The build side of a join: the left input's rows in memory, with their index.

use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::condition::Relation;
use craton_index::{
    DistanceIndex, GeometryIndex, IndexBuilder, Metric, Probes, Strategy, ThreadPool,
};
use craton_types::query_error;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::memory_pool::MemoryReservation;

use super::keys::RowsByKey;
use super::spec::{JoinSpec, distance_probes_for};
use crate::compaction::concat_compactly;
use crate::gpu::Upload;

/// The whole build side, or one chunk of it if it has spilled.
pub(super) struct BuildSide {
    pub index: Arc<GeometryIndex>,
    pub on_gpu: Upload,
    /// Present for a join by distance.
    pub by_distance: Option<Arc<DistanceIndex>>,
    /// Present where the equalities narrow the search further than the geometry would.
    pub by_key: Option<RowsByKey>,
    /// The input's columns. Those that the join does not read are placeholders.
    pub columns: Vec<ArrayRef>,
    /// The greatest radius of any row, if the radius is on this side.
    pub max_radius: Option<f64>,
    pub matches: Arc<Matches>,
    _memory: MemoryReservation,
}

/// Which build rows have matched in the partitions that have finished, and how many partitions are
/// still running.
pub(super) struct Matches(Mutex<(Option<BooleanBuffer>, usize)>);

impl Matches {
    pub fn new(partitions: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new((None, partitions))))
    }

    /// Adds the rows that one partition matched. The last partition to finish is given the matches
    /// of all.
    pub fn finish_partition(&self, matched: BooleanBuffer) -> Option<BooleanBuffer> {
        let (rows, running) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *rows = Some(rows.as_ref().map_or_else(|| matched.clone(), |rows| rows | &matched));
        *running = running.saturating_sub(1);
        rows.take_if(|_| *running == 0)
    }
}

/// Gathers batches, scanning each while it is still in the cache.
pub(super) struct BuildSideBuilder {
    spec: Arc<JoinSpec>,
    schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    index: IndexBuilder,
    radii: Vec<f64>,
    key_hashes: Vec<u64>,
    tie_breaks: Vec<u64>,
    counter: RecordBatchMemoryCounter,
    /// What the rows so far will take, with their index.
    pub bytes: usize,
}

impl BuildSideBuilder {
    pub fn new(spec: Arc<JoinSpec>, schema: SchemaRef) -> Self {
        let (batches, radii, key_hashes, tie_breaks) = Default::default();
        let is_on_sphere = matches!(spec.relation, Relation::Spherical(_));
        let index = if is_on_sphere { IndexBuilder::on_sphere() } else { IndexBuilder::default() };
        Self {
            spec,
            schema,
            batches,
            index,
            radii,
            key_hashes,
            tie_breaks,
            counter: RecordBatchMemoryCounter::new(),
            bytes: 0,
        }
    }

    fn kept_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.schema.fields().len()).filter(|index| self.spec.reads(JoinSide::Left, *index))
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let spec = &self.spec;
        let wkb = spec.left.geometries(&batch)?.to_wkb();
        self.index.append(&wkb).map_err(query_error)?;
        self.radii.extend(spec.left.radii(&spec.relation, &batch)?);
        if spec
            .relation
            .metric()
            .and_then(Metric::surface)
            .is_some_and(|it| it.projection.is_some())
        {
            // The index will hold a copy in longitude and latitude.
            self.bytes += wkb.total_buffer_bytes_used() + size_of::<u128>() * wkb.len();
        }
        let wkb: ArrayRef = Arc::new(wkb);
        if matches!(spec.relation, Relation::Nearest(..)) {
            self.tie_breaks.extend(spec.left.tie_breaks(Arc::clone(&wkb), &batch)?);
        } else if !spec.left.equal.is_empty() {
            self.key_hashes.extend(spec.left.key_hashes(&batch)?);
        }
        self.bytes += self.counter.count_batch(&batch)
            + self.counter.count_batch(&RecordBatch::try_from_iter([("", wkb)])?);
        self.bytes += batch.num_rows() * IndexBuilder::BYTES_PER_ROW;
        self.batches.push(batch);
        Ok(())
    }

    pub fn finish(
        self,
        (strategy, pool): (Strategy, &ThreadPool),
        matches: Arc<Matches>,
        memory: MemoryReservation,
    ) -> Result<BuildSide> {
        let rows = self.batches.iter().map(RecordBatch::num_rows).sum();
        let mut columns = vec![new_null_array(&DataType::Null, rows); self.schema.fields().len()];
        for column in self.kept_columns() {
            let parts: Vec<ArrayRef> =
                self.batches.iter().map(|batch| Arc::clone(batch.column(column))).collect();
            columns[column] = if parts.is_empty() {
                new_empty_array(self.schema.field(column).data_type())
            } else {
                concat_compactly(&parts)?
            };
        }
        let index = Arc::new(self.index.finish(strategy, pool));
        let radii = self.spec.left.radius.is_some().then_some(self.radii);
        let max_radius = radii.as_ref().map(|radii| radii.iter().copied().fold(0.0, f64::max));
        let lon_lat = distance_probes_for(&self.spec.relation, Probes::Wkb(index.wkb().clone()))?
            .lon_lat
            .to_wkb();
        let by_distance = match self.spec.relation.clone() {
            Relation::Topological(_) | Relation::Spherical(_) => None,
            Relation::Within(metric, _) => {
                Some(DistanceIndex::within(Arc::clone(&index), lon_lat, metric, radii))
            }
            Relation::Nearest(metric, k) => {
                // A filter may pass over any number of the nearest.
                let k = self.spec.filter.is_none().then_some(k);
                Some(DistanceIndex::nearest(
                    Arc::clone(&index),
                    lon_lat,
                    metric,
                    k,
                    self.tie_breaks,
                ))
            }
        };
        let by_distance = by_distance.transpose().map_err(query_error)?.map(Arc::new);
        let by_key = RowsByKey::if_selective(self.key_hashes);
        Ok(BuildSide {
            index,
            on_gpu: Upload::default(),
            by_distance,
            by_key,
            columns,
            max_radius,
            matches,
            _memory: memory,
        })
    }
}
