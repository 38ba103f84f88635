//! Clocks that no machine at hand has, and cheats that only a clock can show, all scripted.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use kernelmark::device::{Binding, Buffer, Clock, DeviceInfo, KernelChoice, Launch, Timer};
use kernelmark::{
    BenchOptions, BenchResult, Cpu, Device, FnKernel, Kernel, Operation, Problem, Result, Status,
    Timing, run_kernel,
};

use crate::{assert_ok, brief};

const CALL_NS: f64 = 2000.0;

thread_local! {
    /// The true time on the scripted device, which only a kernel's work moves on.
    static NOW_NS: Cell<f64> = const { Cell::new(0.0) };
    /// One letter for each write, read and wait on a [`Logged`] device.
    static EVENTS: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Turns the number of a reading, and the true time that it spans, into what the clock reads.
type Script = Rc<dyn Fn(u32, f64) -> Option<f64>>;

/// The CPU's memory, with a GPU's habits and a scripted clock.
struct Scripted {
    cpu: Cpu,
    info: DeviceInfo,
    clock: ScriptedClock,
    is_logged: bool,
}

#[derive(Clone)]
struct ScriptedClock {
    step_ns: f64,
    script: Script,
    readings: u32,
}

impl Scripted {
    fn new(step_ns: f64, script: impl Fn(u32, f64) -> Option<f64> + 'static) -> Self {
        let clock = ScriptedClock { step_ns, script: Rc::new(script), readings: 0 };
        let info = DeviceInfo::new("scripted", "scripted");
        Self { cpu: Cpu::new(), info, clock, is_logged: false }
    }

    fn run(&self, kernel: &dyn Kernel, options: BenchOptions) -> BenchResult {
        let doubling = Operation::new("double").input("x", [8]).output([8]);
        let doubling = doubling.reference(|x, out| (0..8).for_each(|i| out[i] = 2.0 * x[0][i]));
        run_kernel(&doubling, self, kernel, &options.clear_cache(false)).unwrap()
    }

    fn run_honestly(&self, options: BenchOptions) -> BenchResult {
        let result = self.run(&FnKernel::new("honest", double), options);
        assert_ok(&result);
        result
    }
}

impl Device for Scripted {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        let buffer = self.cpu.allocate(bytes)?;
        Ok(if self.is_logged { Rc::new(Logged(buffer)) } else { buffer })
    }

    fn synchronize(&self) -> Result<()> {
        log('s');
        self.cpu.synchronize()
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        self.cpu.evict_caches()
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        self.cpu.kernel(choice)
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(self.clock.clone())
    }
}

impl Timer for ScriptedClock {
    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn step_ns(&self) -> f64 {
        self.step_ns
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        let start = NOW_NS.get();
        work()?;
        self.readings += 1;
        Ok((self.script)(self.readings, NOW_NS.get() - start))
    }
}

fn double(inputs: &[&[f32]], out: &mut [f32]) {
    out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = 2.0 * x);
    NOW_NS.set(NOW_NS.get() + CALL_NS);
}

#[track_caller]
fn assert_warns(result: &BenchResult, words: &str) {
    assert!(result.warnings.iter().any(|warning| warning.contains(words)), "{result:?}");
}

#[test]
fn a_clock_that_never_reads_gives_way_to_the_hosts() {
    let result = Scripted::new(40.0, |_, _| None).run_honestly(brief());
    assert_eq!(result.clock, Clock::Host);
    assert_warns(&result, "no usable reading");
}

#[test]
fn backward_readings_are_dropped_and_counted() {
    let device = Scripted::new(40.0, |number, ns| (number % 3 != 0).then_some(ns));
    let result = device.run_honestly(brief().runs(20));
    assert_eq!((result.clock, &result.samples_ns[..]), (Clock::Device, &[CALL_NS; 20][..]));
    assert_warns(&result, "were dropped");
}

#[test]
fn steps_of_65_microseconds_make_batches_larger() {
    const STEP: f64 = 65_536.0;
    let coarse = |_, ns: f64| Some((ns / STEP).floor() * STEP).filter(|ns| *ns > 0.0);
    let result = Scripted::new(STEP, coarse).run_honestly(brief());
    let sample_ns = CALL_NS * result.calls_per_sample.unwrap() as f64;
    assert_eq!(result.clock, Clock::Device);
    assert!(sample_ns > 25.0 * STEP, "{sample_ns} ns in {:?} calls", result.calls_per_sample);
}

/// The ramp is waited out by the host's clock. A busy machine can only make the wait longer.
#[test]
fn a_device_that_is_slow_for_150_ms_is_timed_after_that() {
    let start = Instant::now();
    let slow_at_first =
        move |_, _| Some(if start.elapsed() < Duration::from_millis(150) { 3e6 } else { 1e6 });
    let result = Scripted::new(40.0, slow_at_first).run_honestly(BenchOptions::default().runs(9));
    assert_eq!(result.samples_ns, [1e6; 9]);
}

#[test]
fn a_remembered_answer_is_suspect() {
    let (mut key, mut answer) = (Vec::new(), [0.0; 8]);
    let remembers = FnKernel::new("remembers", |inputs, out| {
        if key != inputs[0] {
            key = inputs[0].to_vec();
            double(inputs, &mut answer);
        }
        out.copy_from_slice(&answer);
    });
    let looks_for_nan = FnKernel::new("looks for NaN", |inputs, out| {
        if out[0].is_nan() {
            double(inputs, out);
        }
    });
    for cheat in [remembers, looks_for_nan] {
        // A call that does nothing still takes a few ticks.
        let result = Scripted::new(1.0, |_, ns| Some(ns + 200.0)).run(&cheat, brief());
        assert_eq!((result.status, result.median_ns), (Status::Suspect, None), "{result}");
        assert!(result.reason.unwrap().contains("a call on new contents takes"));
    }
}

fn log(event: char) {
    EVENTS.with_borrow_mut(|events| events.push(event));
}

struct Logged(Rc<dyn Buffer>);

impl Buffer for Logged {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        log('w');
        self.0.write(offset, bytes)
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        log('r');
        self.0.read(offset, bytes)
    }
}

/// Doubles through the buffers' own copies, and logs the whole call as `k`.
#[derive(Default)]
struct Copying(Vec<Vec<Binding>>);

impl Kernel for Copying {
    fn name(&self) -> &str {
        "copying"
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        _: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        Ok(Box::new(Self(copies.to_vec())))
    }
}

impl Launch for Copying {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let (earlier, [x, out]) = (EVENTS.take(), [0, 1].map(|tensor| &self.0[copy][tensor]));
        let mut values = [[0; 4]; 8];
        x.buffer.read(x.offset, values.as_flattened_mut())?;
        let doubled = values.map(|value| (2.0 * f32::from_le_bytes(value)).to_le_bytes());
        out.buffer.write(out.offset, doubled.as_flattened())?;
        EVENTS.set(earlier + "k");
        Ok(())
    }
}

/// The host's clock runs from one wait for the device to the next.
#[test]
fn only_end_to_end_timing_has_the_copies_inside_the_clock() {
    let device = Scripted { is_logged: true, ..Scripted::new(1.0, |_, _| None) };
    let [dispatch, end_to_end] = [Timing::Dispatch, Timing::EndToEnd].map(|timing| {
        assert_ok(&device.run(&Copying::default(), brief().timing(timing)));
        let events = EVENTS.take();
        let is_copied_calls = |span: &&str| !span.is_empty() && span.replace("wkr", "").is_empty();
        events.split('s').filter(is_copied_calls).count()
    });
    assert!(dispatch == 0 && end_to_end >= 6, "{dispatch} and {end_to_end} spans with copies");
}
