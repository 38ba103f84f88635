//! Timing by timestamp queries, or by the host's clock with the reason.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use kernelmark_core::clock::{HOST_CLOCK, HostTimer};
use kernelmark_core::device::{Clock, Timer};
use kernelmark_core::{DType, Error, Result};
use wgpu::{BufferUsages, CommandEncoder};

use super::gpu::{Dispatch, Gpu};
use super::pipeline::Pipeline;
use super::probes::Probe;
use super::ticks::{Reading, Ticks};
use crate::backends::wgsl::shader::Shader;

/// A pair of timestamp queries.
struct Queries {
    set: wgpu::QuerySet,
    resolved: wgpu::Buffer,
}

impl Queries {
    fn new(gpu: &Gpu) -> Result<Self> {
        let pair =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        Ok(Self {
            set: gpu.guarded("creating queries", || Ok(gpu.device.create_query_set(&pair)))?,
            resolved: gpu.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?,
        })
    }

    /// Only once the work is done: on Metal a resolve can overtake the pass that it follows.
    fn read(&self, gpu: &Gpu, host_ns: f64) -> Result<Reading> {
        gpu.submit("reading the clock", |encoder| {
            encoder.resolve_query_set(&self.set, 0..2, &self.resolved, 0);
            Ok(())
        })?;
        let mut ticks = [0; 2];
        gpu.read(&self.resolved, 0, 16, |bytes| {
            ticks = [0, 1].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        })?;
        Ok(Reading { ticks, host_ns })
    }

    /// `None` if `work` launched nothing.
    fn around(&self, gpu: &Gpu, work: impl FnOnce() -> Result<()>) -> Result<Option<Reading>> {
        // The first timestamp does not wait for earlier work, such as an eviction.
        gpu.synchronize()?;
        let start = Instant::now();
        let has_launched = gpu.bracketed(&self.set, work)?;
        let host_ns = start.elapsed().as_nanos() as f64;
        has_launched.then(|| self.read(gpu, host_ns)).transpose()
    }
}

/// The device's clock.
pub(super) struct Stopwatch {
    queries: Queries,
    ticks: Cell<Ticks>,
    /// A dispatch that does nothing, since a driver may drop an empty pass and its timestamps.
    marker: Rc<[Dispatch]>,
}

impl Stopwatch {
    /// Fails with the reason if the device has no clock that can be believed.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        if !gpu.has(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::unsupported("the device lacks wgpu's TIMESTAMP_QUERY feature"));
        }
        let (queries, probe) = (Queries::new(gpu)?, Probe::arithmetic(gpu, DType::F32)?);
        let ticks = Ticks::calibrate(gpu.queue.get_timestamp_period().into(), |calls| {
            let reading = queries.around(gpu, || gpu.launch(&probe.call, calls))?;
            reading.ok_or_else(|| Error::failed("the clock's probe launched nothing"))
        })?;
        let nothing = Shader::new("marker", "fn run(group: u32, thread: u32) {}", 1, 1);
        let marker = Pipeline::compile(gpu, &nothing, true)?.bind(|_| (&queries.resolved, 0))?;
        Ok(Self { queries, ticks: Cell::new(ticks), marker: Rc::new([marker]) })
    }

    pub fn step_ns(&self) -> f64 {
        self.ticks.get().step_ns
    }

    /// Records a pass that starts the clock, or one that stops it.
    pub fn mark(&self, encoder: &mut CommandEncoder, is_start: bool) {
        let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
            query_set: &self.queries.set,
            beginning_of_pass_write_index: is_start.then_some(0),
            end_of_pass_write_index: (!is_start).then_some(1),
        });
        let pass =
            wgpu::ComputePassDescriptor { label: Some("kernelmark clock"), timestamp_writes };
        self.marker[0].record(&mut encoder.begin_compute_pass(&pass));
    }

    /// The time between the last two marks, which the host waited `host_ns` for.
    pub fn between_marks(&self, gpu: &Gpu, host_ns: f64) -> Result<Option<f64>> {
        Ok(self.judge(self.queries.read(gpu, host_ns)?))
    }

    fn judge(&self, reading: Reading) -> Option<f64> {
        let mut ticks = self.ticks.get();
        let elapsed = ticks.elapsed_ns(reading);
        self.ticks.set(ticks);
        elapsed
    }
}

pub(super) fn host_clock_warning(reason: &str) -> String {
    format!("these times are by the host's clock and include submission, because {reason}")
}

/// Times the launches of the built-in kernels.
pub(super) struct LaunchTimer<'a> {
    pub gpu: &'a Gpu,
    pub stopwatch: &'a Result<Stopwatch>,
}

impl Timer for LaunchTimer<'_> {
    fn clock(&self) -> Clock {
        if self.stopwatch.is_ok() { Clock::Device } else { Clock::Host }
    }

    fn step_ns(&self) -> f64 {
        self.stopwatch.as_ref().map_or(HOST_CLOCK.step_ns, Stopwatch::step_ns)
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        let gpu = self.gpu;
        let Ok(stopwatch) = self.stopwatch else {
            return HostTimer::new(|| gpu.synchronize()).time(work);
        };
        let reading = match stopwatch.queries.around(gpu, work)? {
            // What the clock reads with nothing inside it.
            None => stopwatch.queries.around(gpu, || gpu.launch(&stopwatch.marker, 1))?,
            reading => reading,
        };
        Ok(reading.and_then(|reading| stopwatch.judge(reading)))
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.stopwatch
            .as_ref()
            .err()
            .map(|reason| host_clock_warning(reason.message()))
            .into_iter()
            .collect()
    }
}
