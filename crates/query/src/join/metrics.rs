//! What `EXPLAIN ANALYZE` shows of a spatial join.

use craton_index::MatchCounts;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics,
};

use crate::gpu::DeviceMetrics;

/// One partition's counters.
#[derive(Clone)]
pub(super) struct JoinMetrics {
    pub baseline: BaselineMetrics,
    pub spill: SpillMetrics,
    pub device: DeviceMetrics,
    /// How often a cell of the build side was read from its own files, with no copy on disk.
    pub cells_read_in_place: Count,
    candidates: Count,
    exact_tests: Count,
}

impl JoinMetrics {
    pub fn new(metrics: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        Self {
            baseline: BaselineMetrics::new(metrics, partition),
            spill: SpillMetrics::new(metrics, partition),
            device: DeviceMetrics::new(metrics, partition),
            cells_read_in_place: MetricBuilder::new(metrics)
                .counter("cells_read_in_place", partition),
            candidates: MetricBuilder::new(metrics).counter("candidates", partition),
            exact_tests: MetricBuilder::new(metrics).counter("exact_tests", partition),
        }
    }

    pub fn add(&self, work: MatchCounts) {
        self.candidates.add(work.candidates);
        self.exact_tests.add(work.exact_tests);
    }
}
