//! One round trip to the GPU, and the buffers for it.
//!
//! Points are encoded straight into memory that the card reads, and one submission then uploads
//! them, runs the kernel and downloads its answers. All but appending must be run within
//! [`Gpu::guarded`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use bytemuck::cast_slice;
use craton_index::{PointEncoder, Probes};
use wgpu::{Buffer, BufferUsages, MapMode};

use crate::{Gpu, GpuError, GpuResults};

/// As in the kernel.
const WORKGROUP_SIZE: usize = 128;
const WORD: u64 = 4;
/// The most rows in one submission. Moving so many takes far longer than submitting them.
pub(crate) const CAPACITY: usize = 1 << 19;
/// The most words for listing the rows of points that are in several polygons. The CPU takes the
/// points whose lists do not fit.
const MAX_LIST_ROOM: usize = CAPACITY;
/// Far longer than any card takes, even with other work in its queue.
const DEVICE_TIMEOUT: Duration = Duration::from_secs(60);

/// The parts of a round trip. They are run apart only to be measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stages {
    /// The upload and the download.
    Transfers,
    /// The kernel, on points that are on the device already.
    Kernel,
    /// The whole trip.
    Both,
}

/// The buffers of one round trip. It takes batches until it is submitted, and is empty again once
/// its results have been read.
#[derive(Debug)]
pub(crate) struct Submission {
    upload: Buffer,
    points: Buffer,
    answers: Buffer,
    download: Buffer,
    bindings: wgpu::BindGroup,
    /// The range of each batch among all the rows.
    batches: Vec<Range<usize>>,
    /// The words of row lists needed for each point in the last round trip. Only overlapping
    /// polygons need any.
    list_share: f64,
    submitted: Option<Submitted>,
}

#[derive(Debug)]
struct Submitted {
    index: wgpu::SubmissionIndex,
    answer_bytes: u64,
    /// Each is signalled when one of the two host buffers is mapped again.
    mapped: [Receiver<Result<(), wgpu::BufferAsyncError>>; 2],
}

/// The size of the kernel's `Points` with `count` of them.
fn point_bytes(count: usize) -> u64 {
    2 * WORD * (1 + count as u64)
}

/// The size of the kernel's `Answers` with as many `words`.
fn answer_bytes(words: usize) -> u64 {
    WORD * (1 + words as u64)
}

impl Submission {
    pub fn new(gpu: &Gpu, tables: &[Buffer]) -> Self {
        let buffer = |size, usage: BufferUsages| {
            let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
            let label = Some("submission");
            gpu.device.create_buffer(&wgpu::BufferDescriptor {
                label,
                size,
                usage,
                mapped_at_creation,
            })
        };
        let up = point_bytes(CAPACITY);
        let down = answer_bytes(CAPACITY + MAX_LIST_ROOM);
        let on_device = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let points = buffer(up, on_device);
        let answers = buffer(down, on_device | BufferUsages::COPY_SRC);
        let entries: Vec<_> = (0..)
            .zip(tables.iter().chain([&points, &answers]))
            .map(|(binding, buffer)| wgpu::BindGroupEntry {
                binding,
                resource: buffer.as_entire_binding(),
            })
            .collect();
        let bindings = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &gpu.kernel().get_bind_group_layout(0),
            entries: &entries,
        });
        Self {
            upload: buffer(up, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC),
            download: buffer(down, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
            points,
            answers,
            bindings,
            batches: Vec::new(),
            list_share: 2.0,
            submitted: None,
        }
    }

    /// The number of rows that have been appended.
    pub fn rows(&self) -> usize {
        self.batches.last().map_or(0, |rows| rows.end)
    }

    /// Adds a batch, for which there must be room.
    pub fn append(&mut self, encoder: &PointEncoder, probes: &Probes) -> Result<(), GpuError> {
        let mut memory = self.upload.get_mapped_range_mut(..).map_err(GpuError::failed)?;
        let first = self.rows();
        encoder.encode(probes, |row, units| {
            let start = point_bytes(first + row) as usize;
            let bytes = cast_slice(units);
            memory.slice(start..start + bytes.len()).copy_from_slice(bytes);
        });
        self.batches.push(first..first + probes.len());
        Ok(())
    }

    /// Submits the work, and does not wait for it.
    pub fn submit(&mut self, gpu: &Gpu, stages: Stages, times: usize) -> Result<(), GpuError> {
        const SPARE_LIST_ROOM: usize = 1024;
        let rows = self.rows();
        let list_room = (1.25 * self.list_share * rows as f64) as usize + SPARE_LIST_ROOM;
        let list_room = list_room.min(MAX_LIST_ROOM);
        let mut header =
            self.upload.get_mapped_range_mut(..point_bytes(0)).map_err(GpuError::failed)?;
        header.copy_from_slice(cast_slice(&[rows as u32, list_room as u32]));
        drop(header);
        self.upload.unmap();

        let answer_bytes = answer_bytes(rows + list_room);
        let mut commands = gpu.device.create_command_encoder(&Default::default());
        for _ in 0..times {
            if stages != Stages::Kernel {
                commands.copy_buffer_to_buffer(&self.upload, 0, &self.points, 0, point_bytes(rows));
            }
            if stages != Stages::Transfers {
                commands.clear_buffer(&self.answers, 0, Some(WORD));
                let mut pass = commands.begin_compute_pass(&Default::default());
                pass.set_pipeline(gpu.kernel());
                pass.set_bind_group(0, &self.bindings, &[]);
                pass.dispatch_workgroups(rows.div_ceil(WORKGROUP_SIZE) as u32, 1, 1);
            }
            if stages != Stages::Kernel {
                commands.copy_buffer_to_buffer(&self.answers, 0, &self.download, 0, answer_bytes);
            }
        }
        let index = gpu.queue.submit([commands.finish()]);
        let index = index.ok_or_else(|| GpuError::failed("it refused the work"))?;
        let map = |buffer: &Buffer, mode, bytes: u64| {
            let (done, mapped) = mpsc::sync_channel(1);
            buffer.map_async(mode, ..bytes, move |outcome| _ = done.send(outcome));
            mapped
        };
        let mapped = [
            map(&self.upload, MapMode::Write, self.upload.size()),
            map(&self.download, MapMode::Read, answer_bytes),
        ];
        self.submitted = Some(Submitted { index, answer_bytes, mapped });
        Ok(())
    }

    /// Waits for the results of each batch.
    pub fn wait(&mut self, gpu: &Gpu) -> Result<Vec<GpuResults>, GpuError> {
        let submitted =
            self.submitted.take().ok_or_else(|| GpuError::failed("nothing was submitted"))?;
        let wait = wgpu::PollType::Wait {
            submission_index: Some(submitted.index),
            timeout: Some(DEVICE_TIMEOUT),
        };
        gpu.device.poll(wait).map_err(GpuError::failed)?;
        // Another thread's poll may be the one that is running these callbacks.
        for mapped in submitted.mapped {
            mapped
                .recv_timeout(DEVICE_TIMEOUT)
                .map_err(GpuError::failed)?
                .map_err(GpuError::failed)?;
        }
        let memory =
            self.download.get_mapped_range(..submitted.answer_bytes).map_err(GpuError::failed)?;
        let answers: &[u32] = cast_slice(&memory);
        let list_words = answers[0];
        let words = Arc::<[u32]>::from(&answers[1..]);
        drop(memory);
        self.download.unmap();

        self.list_share = f64::from(list_words) / self.rows().max(1) as f64;
        Ok(self.batches.drain(..).map(|rows| GpuResults::new(Arc::clone(&words), rows)).collect())
    }
}
