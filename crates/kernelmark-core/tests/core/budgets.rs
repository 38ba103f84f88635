//! Layout luck, slow tails and ramps, and how long a comparison goes on.

use std::time::Duration;

use kernelmark_core::device::{Cache, ThreadPool};
use kernelmark_core::record::{Finding, Verdict};
use kernelmark_core::{BenchOptions, CompareOptions, sampler};

use crate::fake::World;

/// Two arms of `call_ns`, of which B takes `ratio` times as long, under uniform noise of `reach`.
fn compare(call_ns: f64, ratio: f64, reach: f64, options: &CompareOptions) -> (Finding, f64) {
    let world = &World::new(1);
    let [a, b] = [1.0, ratio].map(|by| world.arm('a', move || call_ns * by * world.jitter(reach)));
    (world.compare(a, b, options).finding, world.ms() / 1e3)
}

#[test]
fn the_luck_of_one_layout_is_not_taken_for_a_difference() {
    let verdicts = |ratio: f64, can_relocate| {
        let trial = |seed| {
            let world = &World::new(seed);
            let [mut a, mut b] = [1.0, ratio].map(|by| world.arm('a', move || 100.0 * by));
            for arm in [&mut a, &mut b] {
                (arm.can_relocate, arm.luck) = (can_relocate, world.jitter(0.03));
            }
            world.compare(a, b, &CompareOptions::default().warmup(Duration::ZERO)).finding.verdict
        };
        (0..20).map(trial).collect::<Vec<_>>()
    };
    assert!(verdicts(1.0, false).iter().filter(|it| **it != Verdict::Equivalent).count() > 10);
    assert_eq!(verdicts(1.0, true), [Verdict::Equivalent; 20]);
    assert_eq!(verdicts(1.03, true), [Verdict::Slower; 20]);
}

#[test]
fn the_default_budget_follows_a_long_kernel_and_a_chosen_one_does_not() {
    let (found, seconds) = compare(3e7, 1.0, 0.02, &CompareOptions::default());
    assert!(
        found.verdict == Verdict::Equivalent && (6.0..30.0).contains(&seconds),
        "{found} {seconds}"
    );
    let chosen = CompareOptions::default().time(Duration::from_secs(5));
    let (found, seconds) = compare(3e7, 1.0, 0.02, &chosen);
    assert!(found.verdict == Verdict::Inconclusive && seconds < 6.0, "{found} {seconds}");
}

#[test]
fn a_hopeless_comparison_stops_early_and_forecasts_what_it_would_take() {
    let (found, seconds) = compare(1e7, 1.0, 0.15, &CompareOptions::default());
    assert!(found.verdict == Verdict::Inconclusive && seconds < 15.0, "{found} {seconds}");
    assert!(found.outlook().unwrap().starts_with("B is between "), "{found:?}");
    let forecast = Duration::from_nanos(found.forecast_ns.unwrap());
    let (found, _) = compare(1e7, 1.0, 0.15, &CompareOptions::default().time(4 * forecast));
    assert_eq!(found.verdict, Verdict::Equivalent, "{found} in {forecast:?}");
}

#[test]
fn a_noisy_first_few_seconds_are_not_taken_for_a_hopeless_comparison() {
    let world = &World::new(1);
    let call_ns = || 1e7 * world.jitter(if world.ms() < 4000.0 { 0.06 } else { 0.01 });
    let [a, b] = ['a', 'b'].map(|name| world.arm(name, call_ns));
    assert_eq!(
        world.compare(a, b, &CompareOptions::default()).finding.verdict,
        Verdict::Equivalent
    );
}

#[test]
fn long_calls_get_an_answer_though_most_of_their_pairs_are_disturbed() {
    let verdicts = |ratio: f64| {
        let trial = |seed| {
            let world = &World::new(seed);
            let noise = || world.jitter(if world.one_in(2) { 0.004 } else { 0.3 });
            let [a, b] = [1.0, ratio].map(|by| world.arm('a', move || 2e7 * by * noise()));
            world.compare(a, b, &CompareOptions::default()).finding.verdict
        };
        (0..10).map(trial).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(1.0), [Verdict::Equivalent; 10]);
    assert_eq!(verdicts(1.02), [Verdict::Slower; 10]);
}

#[test]
fn a_second_process_gets_what_is_left_of_the_default_budget_and_all_of_a_chosen_one() {
    let [spent, chosen] = [20, 10].map(Duration::from_secs);
    let seconds = |options: CompareOptions| {
        compare(1e7, 1.0, 0.02, &options.margin(0.0).width(0.0).after_spending(spent)).1.round()
    };
    assert_eq!(seconds(CompareOptions::default()), 7.0);
    assert_eq!(seconds(CompareOptions::default().time(chosen)), 10.0);
}

#[test]
fn costly_checks_are_spaced_out_and_one_always_follows_the_last_pair() {
    let checks = |check_ns| {
        let world = &World::new(1);
        let [mut a, mut b] = ['a', 'b'].map(|name| world.arm(name, || 1e5 * world.jitter(0.1)));
        (a.check_ns, b.check_ns) = (check_ns, check_ns);
        world.compare(a, b, &CompareOptions::default());
        assert_eq!(world.checks.borrow().last(), Some(&world.log.borrow().len()));
        world.checks.borrow().len() / 2
    };
    assert!(checks(0.0) > 5);
    assert_eq!(checks(1e8), 2);
}

#[test]
fn arms_wait_for_each_others_threads_unless_they_are_the_same_threads() {
    let ms = |pools: [(usize, usize); 2]| {
        let world = &World::new(1);
        let [a, b] = pools.map(|(runtime, threads)| {
            let mut arm = world.arm('a', || 1e5);
            (arm.pool, arm.rest_ns) = (Some(ThreadPool { runtime, threads }), 5e6);
            arm
        });
        world.compare(a, b, &CompareOptions::default().pairs(100)).finding.elapsed_ns / 1_000_000
    };
    assert!(ms([(1, 2), (1, 2)]) < 40);
    assert!(ms([(1, 2), (9, 2)]) > 500 && ms([(1, 2), (1, 4)]) > 500);
}

#[test]
fn one_eviction_serves_many_pairs_unless_it_would_leave_an_arms_own_data_warm() {
    // B's first call after an eviction takes `first` times as long as its later ones.
    let compare = |first: f64| {
        let world = &World::new(1);
        let is_first = || world.cold_calls.get().is_none_or(|calls| calls == 0);
        let mut a = world.arm('a', || 3e6 * world.jitter(0.02));
        let mut b = world.arm('b', || 3e6 * if is_first() { first } else { 1.0 });
        for arm in [&mut a, &mut b] {
            (arm.traits.cache, arm.traits.max_calls) = (Cache::Cold, 8);
            (arm.untimed_ns, arm.cold_copies) = (2e7, 8);
        }
        let found = world.compare(a, b, &CompareOptions::default()).finding;
        (found.verdict, (found.elapsed_ns as f64 / found.pairs as f64 / 1e6).round())
    };
    assert_eq!(compare(1.0), (Verdict::Equivalent, 6.0 + 20.0 / 4.0));
    assert_eq!(compare(2.0), (Verdict::Slower, 9.0 + 2.0 * 20.0));
}

#[test]
fn a_rare_slow_call_keeps_a_good_median_from_being_called_faster() {
    let world = World::new(0);
    let mut calls = 0;
    let b = world.arm('b', || {
        calls += 1;
        if calls % 100 == 0 { 5e6 } else { 0.9e5 }
    });
    let found = world.compare(world.arm('a', || 1e5), b, &CompareOptions::default()).finding;
    assert_eq!(found.verdict, Verdict::Inconclusive);
    assert!(found.warnings[0].starts_with("the median call is faster, but"), "{found:?}");
}

#[test]
fn a_slow_ramp_is_waited_out_or_named() {
    let ramp = |length_ms: f64| {
        let world = &World::new(0);
        let call_ns = move || 2e5 * (2.0 - (world.ms() / length_ms).min(1.0)) * world.jitter(0.002);
        let outcome = world.measure(world.arm('a', call_ns), &BenchOptions::default());
        let measurement = outcome.into_measurement().unwrap();
        ((measurement.median_ns() / 1e3).round(), measurement.warnings().concat())
    };
    assert_eq!(ramp(1000.0), (200.0, String::new()));
    assert!(ramp(4000.0).1.contains("drifted down steadily"));

    let world = &World::new(0);
    let ramping = world.arm('b', || 2e5 * (2.0 - (world.ms() / 1000.0).min(1.0)));
    let found = world.compare(world.arm('a', || 3e5), ramping, &CompareOptions::default()).finding;
    assert!(found.warnings.concat().contains("drifted steadily"), "{found:?}");
}

#[test]
fn a_card_that_idled_through_a_check_is_ramped_up_again() {
    let slowest = |is_paired: bool| {
        let world = &World::new(0);
        let [a, b] = ['a', 'b'].map(|name| {
            // The card is at half speed for its first 100 calls after a check.
            let is_waking =
                move || world.log.borrow().len() - world.checks.borrow().last().unwrap_or(&0) < 100;
            let call_ns = move || if is_waking() { 2e5 } else { 1e5 };
            let mut arm = world.arm(name, move || call_ns() * world.jitter(0.05));
            (arm.traits.ramp, arm.traits.max_calls, arm.check_ns) =
                (Duration::from_millis(200), 1, 3e7);
            arm
        });
        let outcomes = match is_paired {
            true => world.compare(a, b, &CompareOptions::default().margin(0.001)).outcomes.into(),
            false => vec![world.measure(a, &BenchOptions::default())],
        };
        assert!(world.checks.borrow().len() > 1);
        outcomes.iter().flat_map(|it| it.samples_ns.clone()).fold(0.0, f64::max)
    };
    assert!(slowest(false) < 1.1e5 && slowest(true) < 1.1e5);
}

#[test]
fn arms_that_are_not_shown_to_differ_share_a_place() {
    let world = &World::new(0);
    let mut arms =
        [1.0, 0.5, 1.03, 0.5, 1.0].map(|by| world.arm('a', move || 1e5 * by * world.jitter(0.01)));
    let arms = arms.iter_mut().map(|arm| arm as _).collect();
    let (options, wall) =
        (CompareOptions::default(), || Duration::from_nanos(world.now_ns.get() as u64));
    let ranking = sampler::rank(arms, &options, 7, &wall);
    assert_eq!(ranking.places, [3, 1, 5, 1, 3]);
    let verdicts: Vec<_> = ranking.findings.iter().map(|finding| finding.verdict).collect();
    assert_eq!(verdicts, [Verdict::Faster, Verdict::Slower, Verdict::Faster, Verdict::Equivalent]);
}
