//! `do_bench` on the user's own device, and the ways in which it could be fooled.
//!
//! No test here expects a duration. Each holds a sample between two spans that were measured in
//! the same call, one that it must contain and one that must contain it, so a busy machine
//! lengthens all three alike.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use kernelmark::wgpu_31::{do_bench, do_bench_paired, wgpu};
use kernelmark::{BenchOptions, CompareOptions, ErrorKind, Measurement, Timing};
use wgpu::CommandEncoder;

use crate::spin::{Spin, Timestamps};
use crate::support::{Own, assert_by_device, assert_mentions, assert_within, brief};

fn time(own: &Own, options: &BenchOptions, record: impl FnMut(&mut CommandEncoder)) -> Measurement {
    do_bench(&own.device, &own.queue, record, options).unwrap()
}

/// Caches are cold, so the one sample is the closure's last call and nothing else.
fn one_cold_sample() -> BenchOptions {
    BenchOptions::default().warmup_runs(1).runs(1)
}

/// Fails unless a sample covers the passes that `record` stamped, and nothing from before `record`
/// returned.
#[track_caller]
fn assert_only_the_commands_are_timed(
    own: &Own,
    mut record: impl FnMut(&mut CommandEncoder, &Timestamps),
) {
    let (stamps, mut recorded) = (Timestamps::new(own), Instant::now());
    let times = time(own, &one_cold_sample(), |encoder| {
        record(encoder, &stamps);
        recorded = Instant::now();
    });
    let since_recording = recorded.elapsed();
    assert_by_device(&times);
    assert_within(stamps.span(own), times.median_ns(), since_recording);
}

#[test]
fn every_dispatch_is_inside_the_clock() {
    let Some(own) = Own::open() else { return };
    let spin = Spin::new(&own, 1);
    for dispatches in [8, 64, 512] {
        assert_only_the_commands_are_timed(&own, |encoder, stamps| {
            spin.record_stamped(encoder, stamps, 1, dispatches);
        });
    }
}

#[test]
fn every_pass_is_inside_the_clock() {
    let Some(own) = Own::open() else { return };
    let spin = Spin::new(&own, 16);
    assert_only_the_commands_are_timed(&own, |encoder, stamps| {
        spin.record_stamped(encoder, stamps, 4, 1);
    });
}

#[test]
fn a_host_that_sleeps_before_recording_adds_nothing() {
    let Some(own) = Own::open() else { return };
    let spin = Spin::new(&own, 1);
    assert_only_the_commands_are_timed(&own, |encoder, stamps| {
        std::thread::sleep(Duration::from_millis(200));
        spin.record_stamped(encoder, stamps, 1, 1);
    });
}

#[test]
fn a_closure_may_compile_on_its_first_call_and_wait_for_the_device() {
    let Some(own) = Own::open() else { return };
    let mut spin = None;
    assert_only_the_commands_are_timed(&own, |encoder, stamps| {
        spin.get_or_insert_with(|| Spin::new(&own, 16)).record_stamped(encoder, stamps, 1, 1);
        own.wait();
    });
}

#[test]
fn work_submitted_on_the_side_is_timed_by_the_host_and_labelled() {
    let Some(own) = Own::open() else { return };
    let (spin, mut on_the_side) = (Spin::new(&own, 16), 0.0);
    let times = time(&own, &one_cold_sample(), |_| on_the_side = spin.host_ns(&own));
    assert_mentions(times.warnings(), "outside the encoder");
    assert!(times.median_ns() >= on_the_side, "{times} leaves out {on_the_side} ns");
}

#[test]
fn without_timestamps_the_host_waits_for_the_device_and_says_so() {
    let Some(own) = Own::altered(|request| request.required_features = wgpu::Features::empty())
    else {
        return;
    };
    let (spin, (sender, until_done)) = (Spin::new(&own, 16), mpsc::channel());
    let times = time(&own, &one_cold_sample(), |encoder| {
        let (start, sender) = (Instant::now(), sender.clone());
        spin.record(encoder, 1);
        encoder.on_submitted_work_done(move || sender.send(start.elapsed()).unwrap());
    });
    own.wait();
    assert_mentions(times.warnings(), "TIMESTAMP_QUERY");
    let until_done = until_done.try_iter().last().unwrap();
    assert!(times.median_ns() >= until_done.as_nanos() as f64, "{times} against {until_done:?}");
}

#[test]
fn each_side_of_a_cold_pair_is_timed_on_its_own_commands() {
    let Some(own) = Own::open() else { return };
    let (spin, stamps) = (Spin::new(&own, 16), [(); 2].map(|()| Timestamps::new(&own)));
    let [much, little] = [(&stamps[0], 8), (&stamps[1], 1)].map(|(stamps, dispatches)| {
        let spin = &spin;
        move |encoder: &mut CommandEncoder| spin.record_stamped(encoder, stamps, 1, dispatches)
    });
    let options = CompareOptions::default().warmup(Duration::ZERO).pairs(8);
    let paired = do_bench_paired(&own.device, &own.queue, much, little, &options).unwrap();
    for (times, stamps) in [&paired.a, &paired.b].into_iter().zip(&stamps) {
        assert_by_device(times);
        let [.., last] = times.samples_ns() else { panic!("{times:?}") };
        assert_within(stamps.span(&own), *last, Duration::MAX);
    }
}

#[test]
fn the_closures_error_or_a_mode_that_needs_tensors_ends_the_measurement() {
    let Some(own) = Own::open() else { return };
    let error =
        do_bench(&own.device, &own.queue, |_| Err::<(), _>("no weights"), &brief()).unwrap_err();
    assert_eq!(error.message(), "no weights");
    let error =
        do_bench(&own.device, &own.queue, |_| (), &brief().timing(Timing::EndToEnd)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
}
