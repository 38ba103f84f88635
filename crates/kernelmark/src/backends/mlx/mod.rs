//! Apple's MLX as a device, through its C library, which is loaded at run time.

pub mod about;
mod compiled;
mod ffi;
mod kernel;
mod launcher;
mod lower;
mod memory;
mod stream;

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{
    Buffer, Ceiling, Clock, Device, DeviceInfo, FreeMemory, GpuPeak, Kernel, KernelChoice,
    PeakRate, Timer, Workload,
};
use kernelmark_core::launcher::Launcher;
use kernelmark_core::units::count;
use kernelmark_core::{Error, Result};

use self::ffi::Api;
use self::kernel::BuiltIn;
use self::memory::{MlxBuffer, Queue};
use self::stream::{Place, Stream};
use super::{Adapter, BACKENDS};
use crate::platform;

fn name(api: &Api, place: Place) -> String {
    match place.is_cpu() {
        true => platform::cpu_name(),
        false => place.name(api).unwrap_or_else(|| format!("GPU {}", place.1)),
    }
}

fn discover() -> Result<Vec<Adapter>> {
    let api = Api::get()?;
    let version = api.version()?;
    let adapter = |place: Place| Adapter {
        name: name(api, place),
        driver: format!(
            "MLX {version}, {}",
            if place.is_cpu() { "its CPU device" } else { "its GPU device, untested on hardware" }
        ),
        is_software: place.is_cpu(),
        bus_id: None,
    };
    Ok(Place::all(api)?.into_iter().map(adapter).collect())
}

fn open(index: usize) -> Result<Box<dyn Device>> {
    let api = Api::get()?;
    let places = Place::all(api)?;
    let place = *places.get(index).ok_or_else(|| {
        Error::unsupported(format!("there is no mlx:{index}"))
            .with_help(format!("`kernelmark devices` lists {}", count(places.len(), "device")))
    })?;
    let mut info = DeviceInfo::new("mlx", name(api, place));
    info.shares_host_memory = true;
    if place.is_cpu() {
        info.ramp = Duration::ZERO;
    }
    let queue = Rc::new(Queue::new(Stream::open(api, place)?));
    Ok(Box::new(Mlx { info, queue, native: OnceCell::new() }))
}

struct Mlx {
    info: DeviceInfo,
    queue: Rc<Queue>,
    native: OnceCell<Result<Box<dyn Device>>>,
}

impl Mlx {
    /// The same hardware by its own backend, which knows its caches, ceilings and sensors.
    fn native(&self) -> Result<&dyn Device> {
        let place = self.queue.stream.place;
        let open = || {
            let direct = BACKENDS.iter().filter(|backend| backend.indirection == 0);
            let drivers = direct.filter(|backend| backend.is_host == place.is_cpu());
            let mut opened = drivers
                .filter_map(|backend| Some((backend.driver.as_ref()?.open)(place.1 as usize)));
            opened.find(Result::is_ok).unwrap_or_else(|| {
                Err(Error::unsupported("no other backend can open MLX's device")
                    .with_help("`kernelmark devices` says why"))
            })
        };
        self.native.get_or_init(open).as_deref().map_err(Clone::clone)
    }
}

impl Device for Mlx {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        // Its sensors are read around samples, where there is no time to open it.
        _ = self.native();
        Ok(Rc::new(MlxBuffer::new(&self.queue, bytes)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.finish()
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        let native = self.native().map_err(|error| {
            error.at("evicting the caches").with_help("measure with a warm cache")
        })?;
        let caveat = native.evict_caches()?;
        native.synchronize().map(|()| caveat)
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        super::validate_kernel(choice)?;
        let is_on_gpu = !self.queue.stream.place.is_cpu();
        match (choice.name.as_str(), choice.settings.is_empty()) {
            ("tuned", true) => Ok(Box::new(BuiltIn { fuses: true, is_on_gpu })),
            ("unfused", true) => Ok(Box::new(BuiltIn { fuses: false, is_on_gpu })),
            _ => Err(Error::unsupported(format!("{choice} does not run on mlx"))),
        }
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(Evaluation(&self.queue))
    }

    fn free_memory(&self) -> FreeMemory {
        let mut free = FreeMemory::default();
        free.host = platform::free_memory();
        free
    }

    fn ceiling(&self, work: &Workload) -> Result<Option<Ceiling>> {
        let mut ceiling = self.native()?.ceiling(work)?;
        // MLX's BLAS may use every core, and on Apple's chips their matrix unit.
        ceiling.iter_mut().for_each(|ceiling| ceiling.covers_matrix_units = false);
        Ok(ceiling)
    }

    fn peak_rates(&self) -> Result<Vec<PeakRate>> {
        self.native()?.peak_rates()
    }

    fn take_peak_readings(&self) -> Option<GpuPeak> {
        self.native().ok()?.take_peak_readings()
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }
}

/// MLX is lazy and has no timestamps. This times the evaluation, and not the building of graphs.
struct Evaluation<'a>(&'a Queue);

impl Timer for Evaluation<'_> {
    fn clock(&self) -> Clock {
        Clock::Host
    }

    fn step_ns(&self) -> f64 {
        HOST_CLOCK.step_ns
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        self.0.finish()?;
        self.0.evaluating.take();
        work()?;
        self.0.finish()?;
        Ok(Some(self.0.evaluating.take().as_nanos() as f64))
    }
}
