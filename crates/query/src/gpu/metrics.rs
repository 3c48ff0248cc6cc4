//! What `EXPLAIN ANALYZE` shows of the devices that an operator used.

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, RatioMetrics,
};

/// One partition's counters.
#[derive(Clone)]
pub(crate) struct DeviceMetrics {
    /// The rows that no GPU saw.
    pub rows_on_cpu: Count,
    all: ExecutionPlanMetricsSet,
    partition: usize,
}

/// The counters that appear once a partition uses a GPU.
pub(super) struct GpuMetrics {
    rows: Count,
    refined_on_cpu: RatioMetrics,
}

impl DeviceMetrics {
    pub fn new(all: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let rows_on_cpu = MetricBuilder::new(all).counter("rows_on_cpu", partition);
        Self { rows_on_cpu, all: all.clone(), partition }
    }

    /// The card is in the counter's name, since labels are lost when partitions are summed.
    pub(super) fn of_gpu(&self, name: &str) -> GpuMetrics {
        let metric = || MetricBuilder::new(&self.all);
        GpuMetrics {
            rows: metric().counter(format!("rows_on_gpu[{name}]"), self.partition),
            refined_on_cpu: metric().ratio_metrics("refined_on_cpu", self.partition),
        }
    }
}

impl GpuMetrics {
    pub fn add(&self, rows: usize, refined_on_cpu: usize) {
        self.rows.add(rows);
        self.refined_on_cpu.add_total(rows);
        self.refined_on_cpu.add_part(refined_on_cpu);
    }
}
