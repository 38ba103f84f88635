//! Clocks that no adapter at hand has, scripted over the CPU so that they need no driver.

use std::rc::Rc;
use std::time::{Duration, Instant};

use kernelmark::device::{Buffer, Clock, DeviceInfo, KernelChoice, Timer};
use kernelmark::{BenchOptions, BenchResult, Cpu, Device, Kernel, Result, Timing, run_benchmark};

use crate::support::{alone, assert_mentions, assert_ok, brief, case};

/// Turns the number of a reading, and the true time, into what the clock reads.
type Script = Rc<dyn Fn(u32, f64) -> Option<f64>>;

struct Scripted {
    cpu: Cpu,
    info: DeviceInfo,
    clock: ScriptedClock,
}

#[derive(Clone)]
struct ScriptedClock {
    step_ns: f64,
    script: Script,
    readings: u32,
}

impl Device for Scripted {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        self.cpu.allocate(bytes)
    }

    fn synchronize(&self) -> Result<()> {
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
        let start = Instant::now();
        work()?;
        self.readings += 1;
        Ok((self.script)(self.readings, start.elapsed().as_nanos() as f64))
    }
}

fn run(
    step_ns: f64,
    options: BenchOptions,
    script: impl Fn(u32, f64) -> Option<f64> + 'static,
) -> BenchResult {
    let clock = ScriptedClock { step_ns, script: Rc::new(script), readings: 0 };
    let device = Scripted { cpu: Cpu::new(), info: DeviceInfo::new("scripted", "scripted"), clock };
    let result =
        run_benchmark(&case("gelu:n=4096"), &device, &options.timing(Timing::Kernel)).unwrap();
    assert_ok(&result);
    result
}

#[test]
fn a_clock_that_never_reads_gives_way_to_the_hosts() {
    let _turn = alone();
    let result = run(40.0, brief(), |_, _| None);
    assert_eq!(result.clock, Clock::Host);
    assert_mentions(&result.warnings, "no usable reading");
}

#[test]
fn backward_readings_are_dropped_and_counted() {
    let _turn = alone();
    let result = run(40.0, brief().runs(20), |number, ns| (number % 3 != 0).then_some(ns));
    assert_eq!((result.clock, result.samples_ns.len()), (Clock::Device, 20));
    assert_mentions(&result.warnings, "were dropped");
}

#[test]
fn steps_of_65_microseconds_make_batches_larger() {
    const STEP: f64 = 65_536.0;
    let _turn = alone();
    let result =
        run(STEP, brief(), |_, ns| Some((ns / STEP).floor() * STEP).filter(|ns| *ns > 0.0));
    let sample_ns = result.median_ns.unwrap() * result.calls_per_sample.unwrap() as f64;
    assert_eq!(result.clock, Clock::Device);
    assert!(sample_ns > 25.0 * STEP, "{sample_ns} ns in {:?} calls", result.calls_per_sample);
}

#[test]
fn a_device_that_is_slow_for_150_ms_is_timed_after_that() {
    let _turn = alone();
    let (start, options) = (Instant::now(), BenchOptions::default().clear_cache(false).runs(9));
    let slow_at_first =
        move |_, _| Some(if start.elapsed() < Duration::from_millis(150) { 3e6 } else { 1e6 });
    assert_eq!(run(40.0, options, slow_at_first).samples_ns, [1e6; 9]);
}
