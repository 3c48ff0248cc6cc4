//! Takes the place of `offload.rs` in a build without the `gpu` feature. Every batch stays on the CPU.

use std::sync::Arc;
use std::time::Duration;

use craton_geometry::Predicate;
use craton_index::{GeometryIndex, Matcher, Pairs, Probes};
use craton_types::{Device, Settings};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::TaskContext;
use futures::TryStreamExt;

use super::located::{Batches, Located};
use super::metrics::DeviceMetrics;

/// Nothing is uploaded.
pub(crate) type Upload = Arc<()>;

/// There are never any results from a GPU, so this type has no values.
pub(crate) enum GpuResults {}

impl GpuResults {
    pub fn find_any(&self, _: &mut Matcher, _: &Probes) -> craton_geometry::Result<BooleanBuffer> {
        match *self {}
    }

    pub fn find_pairs(
        &self,
        _: &mut Matcher,
        _: &Probes,
        _: usize,
        _: &mut Pairs,
    ) -> craton_geometry::Result<usize> {
        match *self {}
    }
}

/// Reads one partition's input, and fails if the settings demand a GPU for it.
pub(crate) struct Offload {
    device: Device,
    needs_gpu: bool,
    metrics: DeviceMetrics,
}

impl Offload {
    pub fn new(context: &TaskContext, metrics: DeviceMetrics) -> Self {
        let device = Settings::of(context.session_config().options()).device;
        Self { device, needs_gpu: false, metrics }
    }

    pub fn consider_gpu(&mut self, _: &Arc<GeometryIndex>, _: Predicate, _: &Upload, _: usize) {
        self.needs_gpu = self.device == Device::Gpu;
    }

    pub fn stop_probing(&mut self) {}

    pub fn add_time(&mut self, _rows: usize, _spent: Duration) {}

    /// The next batch of `input`, whose geometries `read` gives.
    pub async fn next(
        &mut self,
        input: &mut Batches,
        read: impl Fn(&RecordBatch) -> Result<Probes>,
    ) -> Result<Option<Located>> {
        if self.needs_gpu {
            return not_impl_err!(
                "the device is gpu, but this build of Craton has no GPU support\n\
                 help: enable the craton crate's `gpu` feature, or SET craton.device = 'cpu'"
            );
        }
        let Some(batch) = input.try_next().await? else { return Ok(None) };
        self.metrics.rows_on_cpu.add(batch.num_rows());
        Ok(Some(Located { probes: read(&batch)?, batch, gpu_results: None }))
    }
}
