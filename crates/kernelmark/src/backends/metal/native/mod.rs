//! A Metal device. None of this has run on hardware: `scripts/metal-test` validates it on a Mac.

mod buffer;
mod dispatch;
#[cfg(feature = "files")]
pub mod file;
mod kernel;
mod launcher;
mod messages;
mod probes;
mod queue;
#[cfg(feature = "files")]
mod reflection;

use std::any::Any;
use std::cell::OnceCell;
use std::rc::Rc;

use kernelmark_core::device::{
    Buffer, Ceiling, Device, DeviceInfo, FreeMemory, GpuPeak, Kernel, KernelChoice, PeakRate,
    Timer, Workload,
};
use kernelmark_core::launcher::Launcher;
use kernelmark_core::units::{bytes, count};
use kernelmark_core::{DType, Error, Result};
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_foundation::{NSProcessInfo, NSProcessInfoThermalState};
use objc2_metal::{MTLCopyAllDevices, MTLDevice, MTLGPUFamily};

use self::buffer::MetalBuffer;
use self::kernel::BuiltIn;
use self::probes::Sweep;
use self::queue::{GpuTimer, Queue};
use crate::backends::Adapter;
use crate::backends::wgsl::probes::{bandwidth, level};
use crate::platform;

/// An object that is known only by its protocol, as most of Metal's are.
type Object<P> = Retained<ProtocolObject<P>>;

/// Metal does not tell a cache's size. This is over twice that of any single die of Apple's.
const EVICTED: usize = 256 << 20;

/// The likeliest first.
fn devices() -> Result<Vec<Object<dyn MTLDevice>>> {
    let mut devices = autoreleasepool(|_| MTLCopyAllDevices().to_vec());
    devices.sort_by_key(|device| device.isLowPower());
    if devices.is_empty() {
        return Err(Error::unsupported("Metal finds no device")
            .with_help("in a virtual machine, turn on its GPU support"));
    }
    Ok(devices)
}

/// The state's name, and whether the system slows its processors in it.
fn thermal_state() -> (&'static str, bool) {
    match NSProcessInfo::processInfo().thermalState() {
        NSProcessInfoThermalState::Nominal => ("nominal", false),
        NSProcessInfoThermalState::Fair => ("fair", false),
        NSProcessInfoThermalState::Serious => ("serious", true),
        _ => ("critical", true),
    }
}

pub(super) fn discover() -> Result<Vec<Adapter>> {
    let adapter = |device: &Object<dyn MTLDevice>| Adapter {
        name: device.name().to_string(),
        driver: format!(
            "Metal, {} memory, thermal state {}; this backend is untested on hardware",
            if device.hasUnifiedMemory() { "unified" } else { "the host's" },
            thermal_state().0
        ),
        is_software: false,
        bus_id: None,
    };
    Ok(devices()?.iter().map(adapter).collect())
}

pub(super) fn open(index: usize) -> Result<Box<dyn Device>> {
    let devices = devices()?;
    let device = devices.get(index).ok_or_else(|| {
        Error::unsupported(format!("there is no metal:{index}"))
            .with_help(format!("`kernelmark devices` lists {}", count(devices.len(), "device")))
    })?;
    let mut info = DeviceInfo::new("metal", device.name().to_string());
    info.shares_host_memory = true;
    Ok(Box::new(Metal { info, queue: Rc::new(Queue::new(device)?), eviction: OnceCell::new() }))
}

struct Metal {
    info: DeviceInfo,
    queue: Rc<Queue>,
    eviction: OnceCell<Result<Sweep>>,
}

impl Metal {
    fn of(device: &dyn Device) -> Result<&Self> {
        (device as &dyn Any).downcast_ref().ok_or_else(|| {
            Error::unsupported(format!("this kernel does not run on {}", device.info().backend))
        })
    }

    /// Whether its SIMD groups can reduce.
    fn has_subgroups(&self) -> bool {
        [MTLGPUFamily::Apple7, MTLGPUFamily::Mac2]
            .into_iter()
            .any(|family| self.queue.device.supportsFamily(family))
    }

    fn eviction(&self) -> Result<&Sweep> {
        let sweep = self.eviction.get_or_init(|| Sweep::new(&self.queue, EVICTED));
        sweep.as_ref().map_err(|error| error.clone().at("evicting the caches"))
    }
}

impl Device for Metal {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, size: usize) -> Result<Rc<dyn Buffer>> {
        Ok(Rc::new(MetalBuffer::new(&self.queue, size)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        self.queue.launch(&self.eviction()?.reading, 1)?;
        self.queue.synchronize()?;
        Ok(Some(format!(
            "Metal does not tell the size of the cache; {} was read to evict it, which is enough for a cache of half that",
            bytes(EVICTED as f64)
        )))
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(BuiltIn::choose(choice)?))
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(GpuTimer(&self.queue))
    }

    fn free_memory(&self) -> FreeMemory {
        let mut free = FreeMemory::default();
        free.host = platform::free_memory();
        free
    }

    fn ceiling(&self, work: &Workload) -> Result<Option<Ceiling>> {
        let (queue, (size, level), warm) = (&self.queue, level(work, EVICTED), &mut None);
        let sweep = match size {
            Some(size) => warm.insert(Sweep::new(queue, size)?),
            None => self.eviction()?,
        };
        let traffic = bandwidth(work, sweep.read_rate(queue)?, || sweep.copy_rate(queue))?;
        // The built-in kernels compute in f32 whatever the tensors' type.
        Ok(Some(Ceiling::new(probes::arithmetic_rate(queue, DType::F32)?, traffic, level)))
    }

    fn peak_rates(&self) -> Result<Vec<PeakRate>> {
        Ok(vec![
            PeakRate::arithmetic("f16 FMA", probes::arithmetic_rate(&self.queue, DType::F16)?),
            PeakRate::traffic("DRAM copy", self.eviction()?.copy_rate(&self.queue)?),
        ])
    }

    fn take_peak_readings(&self) -> Option<GpuPeak> {
        let (mut peak, (state, is_throttled)) = (GpuPeak::default(), thermal_state());
        peak.name = Some(self.info.adapter.clone());
        peak.throttle_reasons.extend(is_throttled.then(|| format!("{state} thermal state")));
        Some(peak)
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }
}
