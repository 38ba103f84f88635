//! `do_bench` on the user's own device, and the ways in which it could be fooled.

use std::time::Duration;

use kernelmark::wgpu_31::{do_bench, do_bench_paired, wgpu};
use kernelmark::{BenchOptions, CompareOptions, ErrorKind, Measurement, Paired, Timing, Verdict};
use wgpu::CommandEncoder;

use crate::support::{Own, Spin, assert_mentions, assert_settles_in, brief};

fn time(own: &Own, options: &BenchOptions, record: impl FnMut(&mut CommandEncoder)) -> Measurement {
    do_bench(&own.device, &own.queue, record, options).unwrap()
}

#[track_caller]
fn assert_by_device(times: &Measurement) {
    assert!(
        times.warnings().iter().all(|warning| !warning.contains("host")),
        "{:?}",
        times.warnings()
    );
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

#[test]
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
fn every_pass_is_inside_the_clock() {
    let Some(own) = Own::alone() else { return };
    let spin = Spin::lasting(&own, 1.0);
    assert_settles_in(3.0..5.0, || {
        let [one, four] = least_ms(
            &own,
            |encoder| spin.record(encoder, 1),
            |encoder| (0..4).for_each(|_| spin.record(encoder, 1)),
        );
        four / one
    });
}

#[test]
fn a_host_that_sleeps_before_recording_adds_nothing() {
    let Some(own) = Own::alone() else { return };
    let spin = Spin::lasting(&own, 0.5);
    let sleepy = |encoder: &mut CommandEncoder| {
        std::thread::sleep(Duration::from_millis(10));
        spin.record(encoder, 1);
    };
    assert_settles_in(0.5..2.0, || {
        let [prompt, late] = least_ms(&own, |encoder| spin.record(encoder, 1), sleepy);
        late / prompt
    });
}

#[test]
fn work_submitted_on_the_side_is_timed_by_the_host_and_labelled() {
    let Some(own) = Own::alone() else { return };
    let spin = Spin::lasting(&own, 2.0);
    let times = time(&own, &brief(), |_| _ = spin.host_ns(&own));
    assert_mentions(times.warnings(), "outside the encoder");
    assert!(times.median_ns() > 1e6, "{times}");
}

#[test]
fn a_closure_may_compile_on_its_first_call_and_wait_for_the_device() {
    let Some(own) = Own::alone() else { return };
    let mut spin = None;
    let times = time(&own, &brief(), |encoder| {
        spin.get_or_insert_with(|| Spin::lasting(&own, 0.5)).record(encoder, 1);
        own.wait();
    });
    assert!(times.median_ns() > 0.2e6, "{times}");
    assert_eq!(times.samples_ns().len(), 7);
}

#[test]
fn without_timestamps_the_host_waits_for_the_device_and_says_so() {
    let Some(own) = Own::altered(|request| request.required_features = wgpu::Features::empty())
    else {
        return;
    };
    let spin = Spin::lasting(&own, 4.0);
    let times = time(&own, &brief(), |encoder| spin.record(encoder, 1));
    assert_mentions(times.warnings(), "TIMESTAMP_QUERY");
    assert!(times.min_ns() > 2e6, "{times}");
}

#[test]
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
fn the_closures_error_or_a_mode_that_needs_tensors_ends_the_measurement() {
    let Some(own) = Own::alone() else { return };
    let error =
        do_bench(&own.device, &own.queue, |_| Err::<(), _>("no weights"), &brief()).unwrap_err();
    assert_eq!(error.message(), "no weights");
    let error =
        do_bench(&own.device, &own.queue, |_| (), &brief().timing(Timing::EndToEnd)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
}
