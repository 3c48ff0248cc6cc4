//! Sending a partition's batches through the GPU, and carrying on without it if it fails.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use craton_geometry::Predicate;
pub(crate) use craton_gpu::GpuResults;
use craton_gpu::{Gpu, GpuError, ResidentIndex, SubmissionQueue};
use craton_index::{GeometryIndex, Probes};
use craton_types::{Device, QueryContext, Settings, Warnings};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use futures::TryStreamExt;

use super::cost_probe::CostProbe;
use super::located::{Batches, Located};
use super::metrics::{DeviceMetrics, GpuMetrics};

const DEFAULT_GPU_MEMORY: usize = 1 << 30;
/// Batches are held until their results arrive, so wide rows are submitted before the queue is
/// full.
const MAX_SUBMISSION_BYTES: usize = 16 << 20;

/// An index's copy on the GPU, which the first partition to want it makes for all.
pub(crate) type Upload = Arc<OnDevice>;

#[derive(Debug, Default)]
pub(crate) struct OnDevice {
    resident: OnceLock<Result<Arc<ResidentIndex>, GpuError>>,
    /// Whether some partition's cost probe has started the upload. The other partitions stay on the
    /// CPU meanwhile.
    is_begun: AtomicBool,
}

/// Reads one partition's input, as far ahead as the GPU needs. The batches keep their order.
pub(crate) struct Offload {
    backend: Backend,
    held: VecDeque<(RecordBatch, Probes)>,
    /// The size of the batches that the queue has not submitted yet.
    pending_bytes: usize,
    has_input_ended: bool,
    settings: Settings,
    warnings: Arc<Warnings>,
    metrics: DeviceMetrics,
}

enum Backend {
    Cpu,
    /// No device is looked for until there are points.
    GpuOnceNeeded(Arc<GeometryIndex>, Upload),
    /// The CPU, until this partition or another finds that a card would be faster.
    Probing(Arc<GeometryIndex>, Upload, CostProbe),
    Gpu(Box<SubmissionQueue>, GpuMetrics),
}

impl Offload {
    /// Starts with every batch on the CPU.
    pub fn new(context: &TaskContext, metrics: DeviceMetrics) -> Self {
        let config = context.session_config();
        Self {
            backend: Backend::Cpu,
            held: VecDeque::new(),
            pending_bytes: 0,
            has_input_ended: false,
            settings: Settings::of(config.options()),
            warnings: QueryContext::of(config).warnings(),
            metrics,
        }
    }

    /// Plans to use the GPU, if the settings allow that and it can test `predicate(row of index,
    /// point)`.
    pub fn consider_gpu(
        &mut self,
        index: &Arc<GeometryIndex>,
        predicate: Predicate,
        upload: &Upload,
        expected_rows: usize,
    ) {
        let index = Arc::clone(index);
        let upload = Arc::clone(upload);
        self.backend = match self.settings.device {
            Device::Cpu => Backend::Cpu,
            _ if !ResidentIndex::can_serve(&index, predicate) => Backend::Cpu,
            Device::Gpu => Backend::GpuOnceNeeded(index, upload),
            Device::Auto => Backend::Probing(
                index,
                upload,
                CostProbe::new(expected_rows, self.settings.pool.threads()),
            ),
        };
    }

    /// Stays on the CPU, unless the settings demand the GPU.
    pub fn stop_probing(&mut self) {
        if matches!(self.backend, Backend::Probing(..)) {
            self.backend = Backend::Cpu;
        }
    }

    /// Notes that `rows` were located in the time `spent`.
    pub fn add_time(&mut self, rows: usize, spent: Duration) {
        if let Backend::Probing(.., cost_probe) = &mut self.backend {
            cost_probe.add(rows, spent);
        }
    }

    /// The next batch of `input`, whose geometries `read` gives.
    pub async fn next(
        &mut self,
        input: &mut Batches,
        read: impl Fn(&RecordBatch) -> Result<Probes>,
    ) -> Result<Option<Located>> {
        loop {
            let located = self.pop();
            if located.is_some() || self.has_input_ended {
                return Ok(located);
            }
            let Some(batch) = input.try_next().await? else {
                self.has_input_ended = true;
                self.with_queue(SubmissionQueue::finish);
                continue;
            };
            let rows = batch.num_rows();
            let is_for_cpu = matches!(self.backend, Backend::Cpu);
            if is_for_cpu || rows <= SubmissionQueue::CAPACITY {
                self.push(read(&batch)?, batch)?;
                continue;
            }
            for start in (0..rows).step_by(SubmissionQueue::CAPACITY) {
                let part = batch.slice(start, SubmissionQueue::CAPACITY.min(rows - start));
                self.push(read(&part)?, part)?;
            }
        }
    }

    fn push(&mut self, probes: Probes, batch: RecordBatch) -> Result<()> {
        let can_start = || self.held.is_empty() && !probes.is_empty() && probes.starts_with_point();
        match &self.backend {
            Backend::GpuOnceNeeded(index, upload) if can_start() => {
                self.backend = self.start(index, upload)?
            }
            Backend::Probing(index, upload, cost_probe) if can_start() => {
                if cost_probe.favours_gpu && !upload.is_begun.swap(true, Ordering::Relaxed) {
                    upload.resident.get_or_init(|| self.upload(Gpu::shared_card()?, index));
                }
                // Nobody asked for a card, so the lack of one needs no warning.
                if let Some(resident) = upload.resident.get() {
                    self.backend = resident
                        .as_ref()
                        .map_or(Backend::Cpu, |resident| self.gpu_backend(resident));
                }
            }
            _ => {}
        }
        let mut bytes = self.pending_bytes;
        self.with_queue(|queue| {
            queue.push(&probes)?;
            let is_first = queue.pending_rows() == probes.len();
            bytes = batch.get_array_memory_size() + if is_first { 0 } else { bytes };
            if bytes > MAX_SUBMISSION_BYTES { queue.submit() } else { Ok(()) }
        });
        self.pending_bytes = bytes;
        self.held.push_back((batch, probes));
        Ok(())
    }

    fn pop(&mut self) -> Option<Located> {
        let rows = self.held.front()?.0.num_rows();
        let gpu_results = match &mut self.backend {
            Backend::Gpu(queue, metrics) => {
                let gpu_results = queue.pop()?;
                metrics.add(rows, gpu_results.doubtful_rows());
                Some(gpu_results)
            }
            _ => {
                self.metrics.rows_on_cpu.add(rows);
                None
            }
        };
        self.held.pop_front().map(|(batch, probes)| Located { batch, probes, gpu_results })
    }

    fn start(&self, index: &GeometryIndex, upload: &Upload) -> Result<Backend> {
        match upload.resident.get_or_init(|| self.upload(Gpu::shared()?, index)) {
            Ok(resident) => {
                let gpu = resident.gpu();
                if gpu.is_software() {
                    self.warnings.push(format!(
                        "the GPU is {}, which is software and slower than the CPU path\n\
                         help: install the card's driver, or use --device cpu",
                        gpu.name()
                    ));
                }
                Ok(self.gpu_backend(resident))
            }
            Err(error @ GpuError::NoAdapter(_)) => exec_err!(
                "the device is gpu, but {error}\n\
                 help: install the card's driver, or use --device cpu or SET craton.device = 'cpu'"
            ),
            Err(error) => Ok(self.fall_back(error)),
        }
    }

    fn upload(&self, gpu: Arc<Gpu>, index: &GeometryIndex) -> Result<Arc<ResidentIndex>, GpuError> {
        let limit = self.settings.gpu_memory.unwrap_or(DEFAULT_GPU_MEMORY);
        ResidentIndex::new(gpu, index, limit).map(Arc::new)
    }

    fn gpu_backend(&self, resident: &Arc<ResidentIndex>) -> Backend {
        Backend::Gpu(
            Box::new(SubmissionQueue::new(Arc::clone(resident))),
            self.metrics.of_gpu(resident.gpu().name()),
        )
    }

    fn with_queue(&mut self, step: impl FnOnce(&mut SubmissionQueue) -> Result<(), GpuError>) {
        if let Backend::Gpu(queue, _) = &mut self.backend
            && let Err(error) = step(queue)
        {
            self.backend = self.fall_back(&error);
        }
    }

    fn fall_back(&self, error: &GpuError) -> Backend {
        let help = match error {
            GpuError::TooLarge { .. } => "\nhelp: if the card has room, raise craton.gpu_memory",
            _ => "",
        };
        self.warnings.push(format!("{error}, so the CPU does the work{help}"));
        Backend::Cpu
    }
}
