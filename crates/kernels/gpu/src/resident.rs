//! A cell index in the GPU's memory.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::cast_slice;
use craton_geometry::{Location, Predicate};
use craton_index::{GeometryIndex, PointEncoder, Probes};

use crate::submission::{Stages, Submission};
use crate::{Gpu, GpuError};

/// Finer cells than this much memory holds would save less than their cache misses cost.
const MAX_REFINEMENT: usize = 128 << 20;

/// The polygons of a [`GeometryIndex`] on a GPU. Any number of [`crate::SubmissionQueue`]s may share it.
#[derive(Debug)]
pub struct ResidentIndex {
    pub(crate) gpu: Arc<Gpu>,
    pub(crate) encoder: PointEncoder,
    /// In the order of the kernel's bindings.
    tables: [wgpu::Buffer; 4],
    /// Buffers that no queue is using. Making them takes longer than a round trip does.
    idle: Mutex<Vec<Submission>>,
}

impl ResidentIndex {
    /// Whether a GPU can find the points for which `predicate(row of index, point)` holds.
    pub fn can_serve(index: &GeometryIndex, predicate: Predicate) -> bool {
        index.is_all_in_cells()
            && !predicate.holds_at(Location::Exterior)
            && [Location::Interior, Location::Boundary].into_iter().any(|at| predicate.holds_at(at))
    }

    /// Uploads an index that a GPU [can serve](Self::can_serve), in at most `memory_limit` bytes.
    pub fn new(
        gpu: Arc<Gpu>,
        index: &GeometryIndex,
        memory_limit: usize,
    ) -> Result<Self, GpuError> {
        let flat = index.flat_cells((memory_limit / 4).min(MAX_REFINEMENT));
        let flat = flat.ok_or_else(|| GpuError::failed("there are no polygons"))?;
        let tables: [&[u8]; 4] = [
            cast_slice(&flat.codes),
            cast_slice(&flat.nodes),
            cast_slice(&flat.pieces),
            cast_slice(&flat.vertices),
        ];
        let sizes = tables.map(|table| table.len() as u64);
        let limits = gpu.device.limits();
        let largest_allowed = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let total = (sizes.iter().sum(), memory_limit as u64);
        for (needed, allowed) in
            sizes.map(|size| (size, largest_allowed)).into_iter().chain([total])
        {
            if needed > allowed {
                return Err(GpuError::TooLarge { needed, allowed });
            }
        }
        let upload = |table: &[u8]| {
            let buffer = gpu.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("index"),
                // A binding must have room for one entry.
                size: table.len().max(size_of::<[u32; 4]>()) as u64,
                usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST,
                mapped_at_creation: false,
            });
            gpu.queue.write_buffer(&buffer, 0, table);
            buffer
        };
        let tables = gpu.guarded(|| Ok(tables.map(upload)))?;
        Ok(Self { gpu, encoder: flat.encoder, tables, idle: Mutex::default() })
    }

    /// The device that it is on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The bytes that it takes there.
    pub fn memory_size(&self) -> u64 {
        self.tables.iter().map(wgpu::Buffer::size).sum()
    }

    /// How long the device takes to run `stages` a number of times over, with nothing to wait for
    /// in between. `probes` are at most [`crate::SubmissionQueue::CAPACITY`].
    pub fn time(
        &self,
        probes: &Probes,
        stages: Stages,
        times: usize,
    ) -> Result<Duration, GpuError> {
        self.gpu.guarded(|| {
            let mut submission = self.take_submission()?;
            let mut took = Duration::ZERO;
            // The first round puts the points on the device, and finds how long the lists are.
            for (stages, times) in [(Stages::Both, 1), (stages, times)] {
                submission.append(&self.encoder, probes)?;
                let start = Instant::now();
                submission.submit(&self.gpu, stages, times)?;
                submission.wait(&self.gpu)?;
                took = start.elapsed();
            }
            Ok(took)
        })
    }

    /// An empty submission.
    pub(crate) fn take_submission(&self) -> Result<Submission, GpuError> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        idle.map_or_else(|| self.gpu.guarded(|| Ok(Submission::new(&self.gpu, &self.tables))), Ok)
    }

    /// Keeps a finished submission's buffers for another use.
    pub(crate) fn put_back(&self, submission: Submission) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(submission);
    }
}
