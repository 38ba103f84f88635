//! What is, and is not, inside the clock when a built-in kernel runs.

use std::time::{Duration, Instant};

use kernelmark::device::{Binding, Clock, KernelChoice, Launch};
use kernelmark::wgpu_31::wgpu;
use kernelmark::{
    BenchOptions, BenchResult, Cache, Device, Kernel, Problem, Result, Timing, run_benchmark,
    run_kernel,
};

use crate::support::{Own, assert_mentions, assert_ok, brief, case};

/// The tuned kernel, with each call made by `call`.
struct Wrapped<F>(Box<dyn Kernel>, F);

struct Calls<'a, F>(Box<dyn Launch + 'a>, &'a F);

impl<F: Fn(&mut dyn FnMut() -> Result<()>) -> Result<()>> Kernel for Wrapped<F> {
    fn name(&self) -> &str {
        "wrapped"
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        Ok(Box::new(Calls(self.0.prepare(device, problem, copies)?, &self.1)))
    }
}

impl<F: Fn(&mut dyn FnMut() -> Result<()>) -> Result<()>> Launch for Calls<'_, F> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        (self.1)(&mut || self.0.launch(copy))
    }
}

fn least_ns(result: BenchResult) -> f64 {
    assert_ok(&result);
    result.measurement().unwrap().min_ns()
}

fn time(
    device: &dyn Device,
    text: &str,
    options: &BenchOptions,
    call: impl Fn(&mut dyn FnMut() -> Result<()>) -> Result<()>,
) -> f64 {
    let tuned = device.kernel(&KernelChoice::named("tuned", 1)).unwrap();
    least_ns(run_kernel(&case(text), device, &Wrapped(tuned, call), options).unwrap())
}

#[test]
fn a_host_that_sleeps_before_launching_shows_only_in_dispatch_timing() {
    let Some(own) = Own::alone() else { return };
    let device = own.backend();
    let [kernel, dispatch] = [Timing::Kernel, Timing::Dispatch].map(|timing| {
        time(&device, "gelu:n=256", &brief().timing(timing), |launch| {
            std::thread::sleep(Duration::from_millis(1));
            launch()
        })
    });
    assert!(kernel < 0.5e6 && dispatch > 1e6, "{kernel} ns and {dispatch} ns");
}

#[test]
fn the_clock_spans_every_submission_of_a_call() {
    let Some(own) = Own::alone() else { return };
    let device = own.backend();
    let [one, eight] = [1, 8].map(|submissions| {
        time(&device, "matmul:size=128", &brief(), |launch| {
            (0..submissions).try_for_each(|_| launch().and_then(|()| device.synchronize()))
        })
    });
    assert!(eight > 4.0 * one, "{one} ns and {eight} ns");
}

#[test]
fn the_host_modes_wait_for_the_device_and_only_one_copies() {
    let Some(own) = Own::alone() else { return };
    let device = own.backend();
    let time = |text, timing, clock| {
        let result = run_benchmark(&case(text), &device, &brief().timing(timing)).unwrap();
        assert_eq!((result.timing, result.clock), (timing, clock));
        least_ns(result)
    };
    let kernel = time("matmul:size=256", Timing::Kernel, Clock::Device);
    let dispatch = time("matmul:size=256", Timing::Dispatch, Clock::Host);
    assert!(dispatch > 0.5 * kernel, "{dispatch} ns is less than the kernel's {kernel} ns");
    let [dispatch, end_to_end] =
        [Timing::Dispatch, Timing::EndToEnd].map(|timing| time("gelu:n=256", timing, Clock::Host));
    assert!(end_to_end > dispatch, "{end_to_end} ns with copies, and {dispatch} ns without");
}

#[test]
fn evicting_twice_as_much_leaves_an_empty_kernels_time_alone() {
    let Some(own) = Own::alone() else { return };
    let device = own.backend();
    let (mut timer, mut least, mut eviction_ns) =
        (device.timer(), [f64::INFINITY; 2], f64::INFINITY);
    for sweeps in [1, 2].repeat(8) {
        let start = Instant::now();
        (0..sweeps).for_each(|_| drop(device.evict_caches().unwrap()));
        eviction_ns = eviction_ns.min(start.elapsed().as_nanos() as f64);
        let reading = timer.time(&mut || Ok(())).unwrap();
        least[sweeps - 1] = least[sweeps - 1].min(reading.unwrap_or(f64::INFINITY));
    }
    let [once, twice] = least;
    assert!(
        once.max(twice) < eviction_ns / 4.0,
        "{least:?} ns, and an eviction takes {eviction_ns} ns"
    );
    assert!((twice - once).abs() < eviction_ns / 20.0, "{least:?} ns");
}

#[test]
fn caches_are_cold_by_default_and_the_ceiling_is_measured() {
    let Some(own) = Own::alone() else { return };
    let options = BenchOptions::default().warmup_runs(1).runs(3).timing(Timing::Kernel);
    let result = run_benchmark(&case("saxpy:n=500000"), &own.backend(), &options).unwrap();
    assert_ok(&result);
    assert_eq!((result.cache, result.ceiling.unwrap().level.as_str()), (Cache::Cold, "DRAM"));
}

#[test]
fn without_timestamps_the_result_names_the_host_clock_and_why() {
    let Some(own) = Own::altered(|request| request.required_features = wgpu::Features::empty())
    else {
        return;
    };
    let result =
        run_benchmark(&case("gelu:n=256"), &own.backend(), &brief().timing(Timing::Kernel))
            .unwrap();
    assert_ok(&result);
    assert_eq!(result.clock, Clock::Host);
    assert_mentions(&result.warnings, "TIMESTAMP_QUERY");
}
