//! Any GPU that wgpu reaches, as a device.

pub mod about;
mod adapters;
mod buffer;
mod closure;
mod errors;
#[cfg(feature = "files")]
mod file;
mod gpu;
mod kernel;
mod launcher;
mod pipeline;
mod probes;
mod ticks;
mod timer;

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

pub use closure::{do_bench, do_bench_paired};
use kernelmark_core::device::{
    Buffer, Ceiling, Device, DeviceInfo, FreeMemory, Kernel, KernelChoice, PeakRate, Timer,
    Workload,
};
use kernelmark_core::launcher::Launcher;
use kernelmark_core::units::bytes;
use kernelmark_core::{DType, ErrorKind, Result};

use self::buffer::GpuBuffer;
use self::gpu::Gpu;
use self::kernel::BuiltIn;
use self::probes::{Probe, Sweep};
use self::timer::{LaunchTimer, Stopwatch};
use super::wgsl::probes::{bandwidth, level};
use super::{BACKENDS, Sensors};
use crate::platform;

/// A wgpu device of your own, for running patterns on. [`open_device`](crate::open_device) opens
/// one for you, by a name such as `wgpu` or `wgpu:1`.
///
/// Its built-in kernels are `tuned`, `unfused` and `naive`.
pub struct Wgpu {
    info: DeviceInfo,
    gpu: Rc<Gpu>,
    stopwatch: OnceCell<Result<Stopwatch>>,
    /// See [`Sweep::evicting_size`].
    evicted: (usize, bool),
    /// What evicts the caches. It reads, since written lines would be flushed during the kernel.
    eviction: OnceCell<Result<(Sweep, Probe)>>,
    /// The card's sensors, which start with the first buffer, and so are no part of opening it.
    sensors: OnceCell<Option<Sensors>>,
}

impl Wgpu {
    /// Uses the features `TIMESTAMP_QUERY`, `SUBGROUP` and `SHADER_F16` if `device` was requested
    /// with them, keeps within its limits, and leaves its error handlers alone.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self::on(Gpu::new(device, queue))
    }

    fn on(gpu: Gpu) -> Self {
        let mut info = DeviceInfo::new("wgpu", &gpu.info.name);
        info.shares_host_memory =
            gpu.is_software() || gpu.info.device_type == wgpu::DeviceType::IntegratedGpu;
        if gpu.is_software() {
            info.ramp = Duration::ZERO;
        }
        let evicted = Sweep::evicting_size(&gpu);
        Self {
            info,
            evicted,
            gpu: Rc::new(gpu),
            stopwatch: OnceCell::new(),
            eviction: OnceCell::new(),
            sensors: OnceCell::new(),
        }
    }

    fn stopwatch(&self) -> &Result<Stopwatch> {
        self.stopwatch.get_or_init(|| Stopwatch::new(&self.gpu))
    }

    fn eviction(&self) -> Result<&(Sweep, Probe)> {
        let prepare = || {
            let sweep = Sweep::new(&self.gpu, self.evicted.0)?;
            sweep.reading(&self.gpu).map(|reading| (sweep, reading))
        };
        self.eviction.get_or_init(prepare).as_ref().map_err(|error| match error.kind() {
            ErrorKind::Unsupported => {
                error.clone().at("evicting the caches").with_help("measure with a warm cache")
            }
            _ => error.clone(),
        })
    }

    fn rate(&self, probe: &Probe) -> Result<f64> {
        probe.best_rate(&self.gpu, self.timer().as_mut())
    }

    fn measure_ceiling(&self, work: &Workload) -> Result<Ceiling> {
        let (gpu, (size, level), warm) = (&self.gpu, level(work, self.evicted.0), &mut None);
        let sweep = match size {
            Some(size) => warm.insert(Sweep::new(gpu, size)?),
            None => &self.eviction()?.0,
        };
        let reading = self.rate(&sweep.reading(gpu)?)?;
        let traffic = bandwidth(work, reading, || self.rate(&sweep.copying(gpu)?))?;
        // The built-in kernels compute in f32 whatever the tensors' type.
        let arithmetic = self.rate(&Probe::arithmetic(gpu, DType::F32)?)?;
        Ok(Ceiling::new(arithmetic, traffic, level))
    }
}

impl Device for Wgpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, size: usize) -> Result<Rc<dyn Buffer>> {
        self.sensors.get_or_init(|| {
            let bus_id = adapters::bus_id(&self.gpu.info)?;
            BACKENDS.iter().find_map(|backend| (backend.sensors)(self.gpu.info.vendor, &bus_id))
        });
        Ok(Rc::new(GpuBuffer::new(&self.gpu, size)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.gpu.synchronize()
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        self.gpu.launch(&self.eviction()?.1.call, 1)?;
        self.gpu.synchronize()?;
        let (size, is_enough) = self.evicted;
        Ok((!is_enough).then(|| {
            format!(
                "wgpu does not tell the size of the cache; {} was read to evict it, which is enough for a cache of half that",
                bytes(size as f64)
            )
        }))
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(BuiltIn::choose(choice)?))
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(LaunchTimer { gpu: &self.gpu, stopwatch: self.stopwatch() })
    }

    fn free_memory(&self) -> FreeMemory {
        let mut free = FreeMemory::default();
        free.host = platform::free_memory();
        free
    }

    fn ceiling(&self, work: &Workload) -> Result<Option<Ceiling>> {
        self.measure_ceiling(work).map(Some)
    }

    fn peak_rates(&self) -> Result<Vec<PeakRate>> {
        let mut rates = Vec::new();
        if self.gpu.has(wgpu::Features::SHADER_F16) {
            rates.push(PeakRate::arithmetic(
                "f16 FMA",
                self.rate(&Probe::arithmetic(&self.gpu, DType::F16)?)?,
            ));
        }
        rates.push(PeakRate::traffic(
            "DRAM copy",
            self.rate(&self.eviction()?.0.copying(&self.gpu)?)?,
        ));
        Ok(rates)
    }

    fn take_peak_readings(&self) -> Option<kernelmark_core::device::GpuPeak> {
        self.sensors.get()?.as_ref().map(|take| take())
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }
}
