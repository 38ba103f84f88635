//! NVIDIA and AMD cards, through the CUDA driver or the HIP runtime.
//!
//! The two are one backend: [`vendor`] holds all that differs. Every library is loaded at run
//! time, so nothing here needs a toolkit to build.

pub mod about;
mod ceiling;
mod compiler;
mod context;
mod cublas;
mod driver;
mod evict;
mod ffi;
#[cfg(feature = "files")]
mod file;
mod launcher;
mod lower;
mod memory;
mod module;
mod program;
mod side_streams;
mod stopwatch;
mod stream;
mod telemetry;
#[cfg(test)]
mod tests;
mod timer;
mod tuned;
mod vendor;

use std::any::Any;
use std::cell::OnceCell;
use std::rc::Rc;

use kernelmark_core::device::{
    Buffer, Ceiling, Device, DeviceInfo, FreeMemory, GpuPeak, Kernel, KernelChoice, PeakRate,
    Timer, Workload,
};
use kernelmark_core::launcher::Launcher;
use kernelmark_core::units::{bytes, count};
use kernelmark_core::{Error, Result};
pub use stream::GpuStream;

use self::ceiling::Probes;
use self::compiler::Compiler;
use self::context::{Context, Owned};
use self::driver::Driver;
use self::evict::Evictor;
use self::memory::DeviceBuffer;
use self::stopwatch::Stopwatch;
use self::telemetry::Monitor;
use self::timer::{EventTimer, FallbackTimer};
use self::vendor::Vendor;
use super::Adapter;
use crate::platform;

/// Without a compiler no built-in kernel can run, so the backend counts as missing.
fn discover(vendor: Vendor) -> Result<Vec<Adapter>> {
    let driver = Driver::get(vendor)?;
    let cards: Vec<_> =
        driver.devices()?.into_iter().map(|device| driver.card(device)).collect::<Result<_>>()?;
    let compilers: Vec<_> = cards
        .iter()
        .map(|card| Compiler::find(vendor, driver.version, card.architecture))
        .collect();
    if let (Err(error), true) = (&compilers[0], compilers.iter().all(Result::is_err)) {
        return Err(error.clone().at(&cards[0].name));
    }
    let adapter = |(card, compiler): (driver::Card, Result<Compiler>)| {
        let [major, minor] = driver.version;
        let mut facts = vec![
            format!("{} {major}.{minor}", vendor.facts().platform),
            compiler.map_or_else(|error| error.message().to_owned(), |compiler| compiler.name),
            vendor.architecture(card.architecture),
            count(card.multiprocessors, "multiprocessor"),
        ];
        facts.extend(card.l2_bytes.map(|size| format!("L2 {}", bytes(size as f64))));
        Adapter {
            name: card.name,
            driver: facts.join(", "),
            is_software: false,
            bus_id: card.bus_id,
        }
    };
    Ok(cards.into_iter().zip(compilers).map(adapter).collect())
}

fn open(vendor: Vendor, index: usize) -> Result<Box<dyn Device>> {
    let driver = Driver::get(vendor)?;
    let devices = driver.devices()?;
    let device = devices.get(index).ok_or_else(|| {
        Error::unsupported(format!("there is no {}:{index}", vendor.facts().backend)).with_help(
            format!("the driver finds {}; see `kernelmark devices`", count(devices.len(), "card")),
        )
    })?;
    Ok(Box::new(Gpu::new(Context::open(driver, *device)?)))
}

/// A card. What is costly to set up waits for its first use.
struct Gpu {
    context: Rc<Context>,
    info: DeviceInfo,
    monitor: OnceCell<Option<Monitor>>,
    compiler: OnceCell<Result<Compiler>>,
    stopwatch: OnceCell<Result<Stopwatch>>,
    evictor: OnceCell<Result<Evictor>>,
    probes: OnceCell<Result<Probes>>,
    markers: OnceCell<Result<[Owned; 2]>>,
}

fn once<T>(cell: &OnceCell<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Clone::clone)
}

impl Gpu {
    fn new(context: Rc<Context>) -> Self {
        let (card, vendor) = (&context.card, context.driver.vendor);
        let mut info = DeviceInfo::new(vendor.facts().backend, &card.name);
        info.binds_any_offset = true;
        info.can_leave_work_running = true;
        // L1 is left out: each multiprocessor has its own, and no launch finds it warm.
        info.caches.extend(card.l2_bytes);
        let (monitor, compiler, stopwatch, evictor, probes, markers) = Default::default();
        Self { context, info, monitor, compiler, stopwatch, evictor, probes, markers }
    }

    fn of(device: &dyn Device) -> Result<&Self> {
        (device as &dyn Any).downcast_ref().ok_or_else(|| {
            Error::unsupported(format!("this kernel does not run on {}", device.info().backend))
        })
    }

    fn compiler(&self) -> Result<&Compiler> {
        let Context { driver, card, .. } = self.context.as_ref();
        once(&self.compiler, || Compiler::find(driver.vendor, driver.version, card.architecture))
    }

    /// The stopwatch, if the caller is inside one of its laps.
    fn running_stopwatch(&self) -> Option<&Stopwatch> {
        self.stopwatch.get()?.as_ref().ok().filter(|stopwatch| stopwatch.is_running())
    }

    fn probes(&self) -> Result<&Probes> {
        once(&self.probes, || Probes::new(self, self.stopwatch.get().is_none()))
    }
}

impl Device for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        // The sensors start here, before any work, so that they are no part of opening the card.
        let Context { driver, card, .. } = self.context.as_ref();
        self.monitor.get_or_init(|| Monitor::start(driver.vendor, card.bus_id.as_deref()?));
        Ok(Rc::new(DeviceBuffer::new(&self.context, bytes)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.context.synchronize()
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        once(&self.evictor, || Evictor::new(&self.context, self.compiler().ok()))?.evict()
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        super::validate_kernel(choice)?;
        match (choice.name.as_str(), choice.settings.is_empty(), self.context.driver.vendor) {
            ("tuned", true, _) => Ok(Box::new(tuned::Tuned { fuses: true })),
            ("unfused", true, _) => Ok(Box::new(tuned::Tuned { fuses: false })),
            ("cublas", _, Vendor::Nvidia) => Ok(Box::new(cublas::Peer::new(choice))),
            #[cfg(feature = "files")]
            (super::python::PEER, ..) => super::python::peer(choice),
            _ => Err(Error::unsupported(format!("{choice} does not run on {}", self.info.backend))),
        }
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        match once(&self.stopwatch, || Stopwatch::new(&self.context, self.compiler())) {
            Ok(stopwatch) => Box::new(EventTimer::new(stopwatch)),
            Err(error) => {
                let cause = format!("the device's clock is unusable ({})", error.message());
                Box::new(FallbackTimer::new(&self.context, &cause))
            }
        }
    }

    fn free_memory(&self) -> FreeMemory {
        let mut free = FreeMemory::default();
        (free.host, free.device) = (platform::free_memory(), self.context.free_memory().ok());
        free
    }

    fn ceiling(&self, work: &Workload) -> Result<Option<Ceiling>> {
        self.probes()?.ceiling(self, work).map(Some)
    }

    fn peak_rates(&self) -> Result<Vec<PeakRate>> {
        self.probes()?.rates(self)
    }

    fn take_peak_readings(&self) -> Option<GpuPeak> {
        self.monitor.get()?.as_ref().map(Monitor::take)
    }

    fn raw_stream(&self) -> Option<*mut std::ffi::c_void> {
        Some(self.context.stream)
    }

    fn misses_work_of(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<bool> {
        side_streams::escapes(&self.context, call)
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }
}
