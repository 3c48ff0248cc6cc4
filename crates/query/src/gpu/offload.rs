//! Sending a partition's batches through the GPU, and carrying on without it if it fails.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use craton_geometry::Predicate;
use craton_gpu::{Gpu, GpuError, GpuResults, ResidentIndex, SubmissionQueue};
use craton_index::{GeometryIndex, Probes};
use craton_types::{Device, QueryContext, Settings, Warnings};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::cost_probe::CostProbe;
use super::metrics::{DeviceMetrics, GpuMetrics};

const DEFAULT_GPU_MEMORY: usize = 1 << 30;
/// Batches are held until their verdicts come, so a flight of wide rows leaves before it is full.
const MAX_FLIGHT_BYTES: usize = 16 << 20;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// An index's copy on the GPU, which the first partition to want it makes for all.
pub(crate) type Upload = Arc<OnDevice>;

#[derive(Debug, Default)]
pub(crate) struct OnDevice {
    resident: OnceLock<Result<Arc<ResidentIndex>, GpuError>>,
    /// Whether a partition on trial has begun to make it. The others carry on meanwhile.
    is_begun: AtomicBool,
}

/// A batch and its geometries, with the GPU's verdicts on them if it gave any.
pub(crate) struct Located {
    pub batch: RecordBatch,
    pub probes: Probes,
    pub verdicts: Option<GpuResults>,
}

/// Reads one partition's input, as far ahead as the GPU needs. The batches keep their order.
pub(crate) struct Offload {
    route: Route,
    held: VecDeque<(RecordBatch, Probes)>,
    /// The size of the batches that the lane has not sent yet.
    boarding_bytes: usize,
    has_input_ended: bool,
    settings: Settings,
    warnings: Arc<Warnings>,
    metrics: DeviceMetrics,
}

enum Route {
    Cpu,
    /// No device is looked for until there are points.
    GpuOnceNeeded(Arc<GeometryIndex>, Upload),
    /// The CPU, until this partition or another finds that a card would be faster.
    OnTrial(Arc<GeometryIndex>, Upload, CostProbe),
    Gpu(Box<SubmissionQueue>, GpuMetrics),
}

impl Offload {
    /// One that leaves every batch to the CPU.
    pub fn new(context: &TaskContext, metrics: DeviceMetrics) -> Self {
        let config = context.session_config();
        Self {
            route: Route::Cpu,
            held: VecDeque::new(),
            boarding_bytes: 0,
            has_input_ended: false,
            settings: Settings::of(config.options()),
            warnings: QueryContext::of(config).warnings(),
            metrics,
        }
    }

    /// Takes the GPU, if the settings allow and it can test `predicate(row of index, point)`.
    pub fn aim_at(
        &mut self,
        index: &Arc<GeometryIndex>,
        predicate: Predicate,
        upload: &Upload,
        expected_rows: usize,
    ) {
        let index = Arc::clone(index);
        let upload = Arc::clone(upload);
        self.route = match self.settings.device {
            Device::Cpu => Route::Cpu,
            _ if !ResidentIndex::can_serve(&index, predicate) => Route::Cpu,
            Device::Gpu => Route::GpuOnceNeeded(index, upload),
            Device::Auto => Route::OnTrial(
                index,
                upload,
                CostProbe::new(expected_rows, self.settings.pool.threads()),
            ),
        };
    }

    /// Stays on the CPU, unless the settings demand the GPU.
    pub fn end_trial(&mut self) {
        if matches!(self.route, Route::OnTrial(..)) {
            self.route = Route::Cpu;
        }
    }

    /// Notes that `rows` were located in the time `spent`.
    pub fn add_time(&mut self, rows: usize, spent: Duration) {
        if let Route::OnTrial(.., trial) = &mut self.route {
            trial.add(rows, spent);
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
                self.with_lane(SubmissionQueue::finish);
                continue;
            };
            let rows = batch.num_rows();
            let is_for_cpu = matches!(self.route, Route::Cpu);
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
        match &self.route {
            Route::GpuOnceNeeded(index, upload) if can_start() => {
                self.route = self.start(index, upload)?
            }
            Route::OnTrial(index, upload, trial) if can_start() => {
                if trial.favours_card && !upload.is_begun.swap(true, Ordering::Relaxed) {
                    upload.resident.get_or_init(|| self.upload(Gpu::shared_card()?, index));
                }
                // Nobody asked for a card, so the lack of one needs no warning.
                if let Some(resident) = upload.resident.get() {
                    self.route =
                        resident.as_ref().map_or(Route::Cpu, |resident| self.route_to(resident));
                }
            }
            _ => {}
        }
        let mut bytes = self.boarding_bytes;
        self.with_lane(|lane| {
            lane.push(&probes)?;
            let is_first = lane.pending_rows() == probes.len();
            bytes = batch.get_array_memory_size() + if is_first { 0 } else { bytes };
            if bytes > MAX_FLIGHT_BYTES { lane.submit() } else { Ok(()) }
        });
        self.boarding_bytes = bytes;
        self.held.push_back((batch, probes));
        Ok(())
    }

    fn pop(&mut self) -> Option<Located> {
        let rows = self.held.front()?.0.num_rows();
        let verdicts = match &mut self.route {
            Route::Gpu(lane, metrics) => {
                let verdicts = lane.pop()?;
                metrics.add(rows, verdicts.doubtful_rows());
                Some(verdicts)
            }
            _ => {
                self.metrics.rows_on_cpu.add(rows);
                None
            }
        };
        self.held.pop_front().map(|(batch, probes)| Located { batch, probes, verdicts })
    }

    fn start(&self, index: &GeometryIndex, upload: &Upload) -> Result<Route> {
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
                Ok(self.route_to(resident))
            }
            Err(fault @ GpuError::NoAdapter(_)) => exec_err!(
                "the device is gpu, but {fault}\n\
                 help: install the card's driver, or use --device cpu or SET craton.device = 'cpu'"
            ),
            Err(fault) => Ok(self.fall_back(fault)),
        }
    }

    fn upload(&self, gpu: Arc<Gpu>, index: &GeometryIndex) -> Result<Arc<ResidentIndex>, GpuError> {
        let limit = self.settings.gpu_memory.unwrap_or(DEFAULT_GPU_MEMORY);
        ResidentIndex::new(gpu, index, limit).map(Arc::new)
    }

    fn route_to(&self, resident: &Arc<ResidentIndex>) -> Route {
        Route::Gpu(
            Box::new(SubmissionQueue::new(Arc::clone(resident))),
            self.metrics.of(resident.gpu()),
        )
    }

    fn with_lane(&mut self, step: impl FnOnce(&mut SubmissionQueue) -> Result<(), GpuError>) {
        if let Route::Gpu(lane, _) = &mut self.route
            && let Err(fault) = step(lane)
        {
            self.route = self.fall_back(&fault);
        }
    }

    fn fall_back(&self, fault: &GpuError) -> Route {
        let help = match fault {
            GpuError::TooLarge { .. } => "\nhelp: if the card has room, raise craton.gpu_memory",
            _ => "",
        };
        self.warnings.push(format!("{fault}, so the CPU does the work{help}"));
        Route::Cpu
    }
}
