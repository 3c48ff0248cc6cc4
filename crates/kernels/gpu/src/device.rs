//! Finding a GPU, and turning all the ways in which it can fail into errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pollster::block_on;
use wgpu::{DeviceType, ErrorFilter};

/// Why the GPU gave no answer.
#[derive(Debug, Clone, thiserror::Error)]
pub enum GpuError {
    /// The machine has no GPU that can run the kernel.
    #[error("no GPU was found ({0})")]
    NoAdapter(String),
    /// The index takes more memory than is allowed, or than the card can address.
    #[error("the polygons need {needed} bytes on the GPU, where {allowed} are allowed")]
    TooLarge {
        /// The bytes of the index, or of its largest table.
        needed: u64,
        /// The limit that they exceed.
        allowed: u64,
    },
    /// The device was lost, ran out of memory or refused the work.
    #[error("the GPU failed ({0})")]
    Failed(String),
}

impl GpuError {
    pub(crate) fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(one_line(&cause))
    }
}

fn one_line(cause: &dyn std::fmt::Display) -> String {
    cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An open device with the kernel compiled. Any number of threads may share it.
#[derive(Debug)]
pub struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    kernel: OnceLock<wgpu::ComputePipeline>,
    about: wgpu::AdapterInfo,
    /// Why the device was lost, once it has been.
    lost: Arc<OnceLock<String>>,
}

impl Gpu {
    /// The process's device. It is opened on first use, and again after it has been lost.
    pub fn shared() -> Result<Arc<Self>, GpuError> {
        static SHARED: Mutex<Option<Arc<Gpu>>> = Mutex::new(None);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let gpu = match shared.take().filter(|gpu| gpu.lost.get().is_none()) {
            Some(gpu) => gpu,
            None => Arc::new(Self::open()?),
        };
        Ok(Arc::clone(shared.insert(gpu)))
    }

    /// As [`Self::shared`], but only a discrete card will do, and no other adapter is opened.
    pub fn shared_card() -> Result<Arc<Self>, GpuError> {
        static HAS_CARD: OnceLock<bool> = OnceLock::new();
        // Looking through the adapters loads every driver, and some print errors where they have no device.
        let has_device_file = || {
            ["/dev/dri", "/dev/nvidiactl", "/dev/dxg"].iter().any(|path| Path::new(path).exists())
        };
        let is_card =
            |adapter: wgpu::Adapter| adapter.get_info().device_type == DeviceType::DiscreteGpu;
        if *HAS_CARD.get_or_init(|| {
            (!cfg!(target_os = "linux") || has_device_file()) && best_adapter().is_ok_and(is_card)
        }) {
            Self::shared()
        } else {
            Err(GpuError::NoAdapter("there is no discrete card".to_owned()))
        }
    }

    /// Opens the best adapter, among those that `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` allow.
    pub fn open() -> Result<Self, GpuError> {
        let adapter = best_adapter()?;
        let wanted = wgpu::DeviceDescriptor {
            required_limits: adapter.limits(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&wanted))
            .map_err(|cause| GpuError::NoAdapter(one_line(&cause)))?;
        let lost = Arc::new(OnceLock::new());
        let note = Arc::clone(&lost);
        device.set_device_lost_callback(move |reason, message| {
            _ = note.set(format!("the device was lost: {reason:?} {message}"));
        });
        Ok(Self { device, queue, kernel: OnceLock::new(), about: adapter.get_info(), lost })
    }

    /// The card's name.
    pub fn name(&self) -> &str {
        &self.about.name
    }

    /// The card's name, its API and its driver.
    pub fn description(&self) -> String {
        let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = &self.about;
        one_line(&format!("{name}, {backend:?}, {driver} {driver_info}"))
    }

    /// Whether it is only a program on the CPU, such as Mesa's lavapipe.
    pub fn is_software(&self) -> bool {
        self.about.device_type == DeviceType::Cpu
    }

    /// Closes the device. To the work that is using it, it is lost.
    pub fn close(&self) {
        _ = self.lost.set("the device was closed".to_owned());
        self.device.destroy();
    }

    /// The compiled kernel. Call this only within [`Self::guarded`].
    pub(crate) fn kernel(&self) -> &wgpu::ComputePipeline {
        self.kernel.get_or_init(|| {
            self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some("locate"),
                layout: None,
                module: &self.device.create_shader_module(wgpu::include_wgsl!("locate.wgsl")),
                entry_point: Some("locate"),
                compilation_options: Default::default(),
                cache: None,
            })
        })
    }

    /// Runs calls on the device. wgpu reports their failures aside, or for a lost device by panic.
    pub(crate) fn guarded<T>(
        &self,
        calls: impl FnOnce() -> Result<T, GpuError>,
    ) -> Result<T, GpuError> {
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.device.push_error_scope(filter));
        let outcome = self.guarded_lightly(calls);
        let errors: Vec<_> =
            scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
        match (self.lost.get(), errors.first()) {
            (Some(cause), _) => Err(GpuError::failed(cause)),
            (None, Some(error)) => Err(GpuError::failed(error)),
            (None, None) => outcome,
        }
    }

    /// The same for calls that return their failures. Error scopes are under one lock, for which
    /// sixteen threads would spend most of their time waiting if each batch took it.
    pub(crate) fn guarded_lightly<T>(
        &self,
        calls: impl FnOnce() -> Result<T, GpuError>,
    ) -> Result<T, GpuError> {
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        match self.lost.get() {
            Some(cause) => Err(GpuError::failed(cause)),
            None => outcome.unwrap_or_else(|_| Err(GpuError::failed("its driver gave up"))),
        }
    }
}

fn best_adapter() -> Result<wgpu::Adapter, GpuError> {
    const STORAGE_BUFFERS: u32 = 6;
    let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
    options.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(options.with_env());
    let name = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default();
    let is_usable = |adapter: &wgpu::Adapter| {
        adapter.get_info().name.to_lowercase().contains(&name.to_lowercase())
            && adapter.limits().max_storage_buffers_per_shader_stage >= STORAGE_BUFFERS
    };
    let rank = |adapter: &wgpu::Adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    adapters.into_iter().filter(is_usable).min_by_key(rank).ok_or_else(|| {
        GpuError::NoAdapter(if name.is_empty() {
            "there is no Vulkan, Metal or DirectX 12 adapter".to_owned()
        } else {
            format!("no adapter's name has WGPU_ADAPTER_NAME, which is {name:?}")
        })
    })
}
