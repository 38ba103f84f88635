//! Measurements of a real adapter, which `scripts/hardware-test` runs with `--include-ignored`.
//!
//! They say whether this adapter's timestamps and costs are what the manual expects. A busy machine
//! can fail them, so what kernelmark itself must do is tested in the other modules.

use std::ops::Range;

use kernelmark::record::Record;
use kernelmark::wgpu_31::{do_bench, do_bench_paired, wgpu};
use kernelmark::{BenchOptions, CompareOptions, Measurement, Paired, Verdict};
use wgpu::CommandEncoder;

use crate::commands::{kernelmark, stdout};
use crate::spin::Spin;
use crate::support::{Own, assert_by_device, brief};

/// Fails unless one of a few measurements lies in `range`. A busy machine spoils some at random,
/// and a fault spoils them all.
#[track_caller]
fn assert_settles_in(range: Range<f64>, measure: impl FnMut() -> f64) {
    let mut seen = Vec::new();
    let is_within = std::iter::repeat_with(measure).take(6).any(|value| {
        seen.push(value);
        range.contains(&value)
    });
    assert!(is_within, "none of {seen:?} is in {range:?}");
}

fn time(own: &Own, options: &BenchOptions, record: impl FnMut(&mut CommandEncoder)) -> Measurement {
    do_bench(&own.device, &own.queue, record, options).unwrap()
}

/// The least time of each, in milliseconds, since a neighbour can only add to it.
fn least_ms(
    own: &Own,
    a: impl FnMut(&mut CommandEncoder),
    b: impl FnMut(&mut CommandEncoder),
) -> [f64; 2] {
    let options = CompareOptions::default().clear_cache(false).pairs(8);
    let Paired { a, b, .. } = do_bench_paired(&own.device, &own.queue, a, b, &options).unwrap();
    assert_by_device(&b);
    [a.min_ns() / 1e6, b.min_ns() / 1e6]
}

fn record(words: &str) -> Record {
    Record::parse(stdout(kernelmark(words).args(["--json", "-"])).as_bytes()).unwrap()
}

#[test]
#[ignore = "times real work, so it needs a quiet machine"]
fn the_device_clock_agrees_with_the_host_on_a_long_dispatch() {
    let Some(own) = Own::alone() else { return };
    let spin = Spin::lasting(&own, 12.0);
    assert_settles_in(0.85..1.15, || {
        let [mut device, mut host] = [f64::INFINITY; 2];
        for _ in 0..6 {
            let times =
                time(&own, &brief().warmup_runs(1).runs(4), |encoder| spin.record(encoder, 1));
            assert_by_device(&times);
            device = device.min(times.min_ns() / 1e6);
            host = (0..4).fold(host, |least, _| least.min(spin.host_ns(&own) / 1e6));
        }
        let ratio = device / host;
        println!(
            "one dispatch: {device:.2} ms by the device, {host:.2} ms by the host, ratio {ratio:.3}"
        );
        ratio
    });
}

#[test]
#[ignore = "times real work, so it needs a quiet machine"]
fn time_grows_in_step_with_the_dispatches() {
    let Some(own) = Own::alone() else { return };
    let spin = Spin::lasting(&own, 0.2);
    for counts in [[8, 64], [64, 512]] {
        assert_settles_in(6.4..10.0, || {
            let [few, many] = counts.map(|count| {
                let spin = &spin;
                move |encoder: &mut CommandEncoder| spin.record(encoder, count)
            });
            let [few, many] = least_ms(&own, few, many);
            println!(
                "{counts:?} dispatches: {few:.2} ms and {many:.2} ms, ratio {:.2}",
                many / few
            );
            many / few
        });
    }
}

#[test]
#[ignore = "times real work, so it needs a quiet machine"]
fn less_work_is_found_faster_with_cold_caches() {
    let Some(own) = Own::alone() else { return };
    let spin = Spin::lasting(&own, 2.0);
    let [four, one] = [4, 1]
        .map(|count| (&spin, count))
        .map(|(spin, count)| move |encoder: &mut CommandEncoder| spin.record(encoder, count));
    let paired =
        do_bench_paired(&own.device, &own.queue, four, one, &CompareOptions::default()).unwrap();
    assert_eq!(paired.verdict, Verdict::Faster, "{paired}");
}

#[test]
#[ignore = "times real work, so it needs a quiet machine"]
fn fusing_and_batching_pay() {
    let Some(_own) = Own::alone() else { return };
    let fusing = record("compare unfused@wgpu tuned@wgpu saxpy:n=65536 --cache warm");
    assert_eq!(fusing.comparisons[0].finding.verdict, Verdict::Faster);
    let probes = record("overhead dispatch_sync dispatch_batch --device wgpu --warmup 0 --runs 3");
    // The least, since a busy host only ever lengthens a sample.
    let least = |case| probes.results.iter().find(|result| result.case == case).unwrap().min_ns();
    assert!(least("dispatch_batch:batch=100") < least("dispatch_sync"));
}

#[test]
#[ignore = "times real work, so it needs a quiet machine"]
fn the_ceilings_are_plausible() {
    let Some(_own) = Own::alone() else { return };
    let ceiling = record("peak --device wgpu").peaks.remove(0).ceilings.remove(0);
    assert!((1e8..1e15).contains(&ceiling.flops_per_s), "{ceiling:?}");
    assert!((1e7..1e14).contains(&ceiling.bytes_per_s), "{ceiling:?}");
}
