//! What is, and is not, inside the clock when a built-in kernel runs.
//!
//! These assert on the order of events, and on spans that must contain one another.

use std::thread::sleep;
use std::time::{Duration, Instant};

use kernelmark::device::{Binding, Clock, KernelChoice, Launch};
use kernelmark::wgpu_31::wgpu;
use kernelmark::{BenchOptions, Cache, Device, Result, Timing, ToProblem, run_benchmark};

use crate::support::{Own, assert_mentions, assert_ok, assert_within, brief, case};

const PAUSE: Duration = Duration::from_millis(200);

/// Runs `test` with the tuned matrix product ready to launch.
fn with_product(own: &Own, test: impl FnOnce(&dyn Device, &mut dyn Launch)) {
    let (device, problem) = (own.backend(), case("matmul:size=128").to_problem().unwrap());
    let tensors = problem.tensors().iter().map(|spec| Binding::allocate(&device, spec.bytes()));
    let copies = [tensors.collect::<Result<_>>().unwrap()];
    let kernel = device.kernel(&KernelChoice::named("tuned", 1)).unwrap();
    test(&device, kernel.prepare(&device, &problem, &copies).unwrap().as_mut());
}

/// The device's reading for `work`. An unusable one is taken again, as the sampler would.
fn reading_ns(device: &dyn Device, mut work: impl FnMut() -> Result<()>) -> f64 {
    let mut timer = device.timer();
    assert_eq!(timer.clock(), Clock::Device);
    (0..8).find_map(|_| timer.time(&mut work).unwrap()).unwrap()
}

fn is_idle(own: &Own) -> bool {
    own.device.poll(wgpu::PollType::Poll).unwrap().is_queue_empty()
}

#[test]
fn a_host_that_sleeps_before_launching_is_outside_the_clock() {
    let Some(own) = Own::open() else { return };
    with_product(&own, |device, product| {
        let mut awoke = Instant::now();
        let reading = reading_ns(device, || {
            sleep(PAUSE);
            awoke = Instant::now();
            product.launch(0)
        });
        assert_within(Duration::ZERO, reading, awoke.elapsed());
    });
}

#[test]
fn the_clock_spans_every_submission_of_a_call() {
    let Some(own) = Own::open() else { return };
    with_product(&own, |device, product| {
        let start = Instant::now();
        let reading = reading_ns(device, || {
            product.launch(0).and_then(|()| device.synchronize())?;
            sleep(PAUSE);
            product.launch(0)
        });
        assert_within(PAUSE, reading, start.elapsed());
    });
}

/// The host's modes stop their clock when `synchronize` returns.
#[test]
fn synchronizing_submits_what_was_launched_and_waits_for_it() {
    let Some(own) = Own::open() else { return };
    with_product(&own, |device, product| {
        let next_submission = || own.queue.as_core().unwrap().submit(&[]).unwrap();
        device.synchronize().unwrap();
        let before = next_submission();
        product.launch(0).and_then(|()| device.synchronize()).unwrap();
        assert!(is_idle(&own));
        assert!(next_submission() > before + 1);
    });
}

#[test]
fn each_timing_mode_has_its_clock() {
    let Some(own) = Own::open() else { return };
    for (timing, clock) in [
        (Timing::Kernel, Clock::Device),
        (Timing::Dispatch, Clock::Host),
        (Timing::EndToEnd, Clock::Host),
    ] {
        let result = run_benchmark(&case("gelu:n=256"), &own.backend(), &brief().timing(timing));
        let result = result.unwrap();
        assert_ok(&result);
        assert_eq!((result.timing, result.clock), (timing, clock));
    }
}

#[test]
fn an_eviction_has_ended_before_the_clock_starts() {
    let Some(own) = Own::open() else { return };
    with_product(&own, |device, product| {
        // The first reading calibrates the clock, which would wait for an eviction by itself.
        reading_ns(device, || product.launch(0));
        device.evict_caches().unwrap();
        let mut start = Instant::now();
        let reading = reading_ns(device, || {
            assert!(is_idle(&own));
            start = Instant::now();
            product.launch(0)
        });
        assert_within(Duration::ZERO, reading, start.elapsed());
    });
}

#[test]
fn caches_are_cold_by_default_and_the_ceiling_is_measured() {
    let Some(own) = Own::open() else { return };
    let options = BenchOptions::default().warmup_runs(1).runs(3).timing(Timing::Kernel);
    let result = run_benchmark(&case("saxpy:n=256"), &own.backend(), &options).unwrap();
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
