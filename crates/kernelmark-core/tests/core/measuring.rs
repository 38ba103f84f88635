//! One arm, against the traps that other harnesses fall into.

use std::time::Duration;

use kernelmark_core::sampler::Outcome;
use kernelmark_core::{BenchOptions, ErrorKind};

use crate::fake::World;

fn median(outcome: Outcome) -> f64 {
    outcome.into_measurement().unwrap().median_ns()
}

#[test]
fn the_budget_sets_the_count_between_its_bounds() {
    for (call_ns, samples) in [(10.0, 1000), (1e6, 100), (1e9, 5)] {
        let world = World::new(0);
        let outcome = world.measure(world.arm('a', || call_ns), &BenchOptions::default());
        assert_eq!(outcome.samples_ns, vec![call_ns; samples]);
    }
}

#[test]
fn fixed_counts_make_exactly_those_calls() {
    let world = World::new(0);
    let outcome =
        world.measure(world.arm('a', || 1e6), &BenchOptions::default().warmup_runs(3).runs(7));
    assert_eq!((outcome.samples_ns.len(), outcome.calls, world.ms()), (7, 1, 10.0));
}

#[test]
fn clearing_the_cache_counts_against_the_budget_and_not_the_time() {
    let outcomes = [5e6, 10e6].map(|flush_ns| {
        let world = World::new(0);
        let mut arm = world.arm('a', || 1000.0);
        (arm.untimed_ns, arm.traits.max_calls) = (flush_ns, 1);
        world.measure(arm, &BenchOptions::default()).samples_ns
    });
    assert_eq!(outcomes, [vec![1000.0; 20], vec![1000.0; 10]]);
}

#[test]
fn a_first_call_that_compiles_is_not_measured_and_does_not_end_the_warm_up() {
    let world = World::new(0);
    let arm = world.arm('a', || match world.ms() {
        0.0 => 2e9,
        ..2020.0 => 3e5,
        _ => 1e5,
    });
    assert!(world.measure(arm, &BenchOptions::default()).samples_ns.iter().all(|ns| *ns == 1e5));
}

#[test]
fn coarse_ticks_get_larger_batches() {
    let world = World::new(0);
    let mut arm = world.arm('a', || 1234.0);
    arm.traits.step_ns = 65_536.0;
    let outcome = world.measure(arm, &BenchOptions::default());
    assert!(outcome.calls as f64 * 1234.0 >= 99.0 * 65_536.0);
    assert!((median(outcome) / 1234.0 - 1.0).abs() < 0.01);
}

#[test]
fn a_sample_that_cannot_be_batched_past_the_tick_is_flagged() {
    let world = World::new(0);
    let mut arm = world.arm('a', || 300.0);
    (arm.traits.step_ns, arm.traits.max_calls) = (100.0, 1);
    assert!(
        world.measure(arm, &BenchOptions::default()).audit.warnings[0].contains("only 3 steps")
    );
}

#[test]
fn unusable_readings_are_dropped_and_counted() {
    let world = World::new(0);
    let mut arm = world.arm('a', || 1e6);
    arm.unusable_every = 5;
    let outcome = world.measure(arm, &BenchOptions::default().warmup_runs(1).runs(40));
    assert_eq!((outcome.dropped, &outcome.samples_ns), (10, &vec![1e6; 40]));
    assert!(outcome.audit.warnings[0].starts_with("10 readings"));
}

#[test]
fn no_usable_reading_is_an_error_and_never_a_zero() {
    let world = World::new(0);
    let mut arm = world.arm('a', || 1e3);
    arm.unusable_every = 1;
    assert_eq!(
        world.measure(arm, &BenchOptions::default()).into_measurement().unwrap_err().kind(),
        ErrorKind::Failed
    );
}

#[test]
fn a_device_that_is_slow_for_150_ms_is_measured_steady() {
    let world = World::new(0);
    let mut arm = world.arm('a', || if world.ms() < 150.0 { 2e5 } else { 1e5 });
    arm.traits.ramp = kernelmark_core::device::DeviceInfo::new("gpu", "any").ramp;
    assert!(world.measure(arm, &BenchOptions::default()).samples_ns.iter().all(|ns| *ns == 1e5));
}

#[test]
fn samples_that_were_still_settling_are_taken_again() {
    let world = World::new(0);
    let outcome = world.measure(
        world.arm('a', || if world.ms() < 90.0 { 2e5 } else { 1e5 }),
        &BenchOptions::default(),
    );
    assert!(outcome.samples_ns.iter().all(|ns| *ns == 1e5) && outcome.audit.warnings.is_empty());
}

#[test]
fn times_that_never_settle_get_a_warning() {
    let world = World::new(0);
    let outcome =
        world.measure(world.arm('a', || 1e5 * (1.0 + world.ms() / 50.0)), &BenchOptions::default());
    assert!(outcome.audit.warnings[0].contains("drifted"));
}

#[test]
fn impossible_options_are_refused_before_any_call() {
    let options = BenchOptions::default;
    for options in [options().runs(0), options().reps(9, 3), options().rep(Duration::MAX)] {
        let world = World::new(0);
        assert_eq!(
            world.measure(world.arm('a', || 1.0), &options).error.unwrap().kind(),
            ErrorKind::Invalid
        );
        assert_eq!(world.ms(), 0.0);
    }
}
