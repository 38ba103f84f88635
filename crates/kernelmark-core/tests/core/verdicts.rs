//! Two arms whose true ratio is known.

use std::time::Duration;

use kernelmark_core::CompareOptions;
use kernelmark_core::device::{Cache, Clock};
use kernelmark_core::record::{Finding, Gate, Verdict};

use crate::fake::World;

/// B takes `ratio` times as long as A, and `noise` scales every sample of both.
fn finding(
    seed: u64,
    ratio: f64,
    options: &CompareOptions,
    noise: impl Fn(&World) -> f64,
) -> Finding {
    let world = World::new(seed);
    world
        .compare(
            world.arm('a', || 1e5 * noise(&world)),
            world.arm('b', || 1e5 * ratio * noise(&world)),
            options,
        )
        .finding
}

fn count(trials: u64, verdicts: &[Verdict], trial: impl Fn(u64) -> Finding) -> usize {
    (0..trials).filter(|seed| verdicts.contains(&trial(*seed).verdict)).count()
}

const DIFFERENT: &[Verdict] = &[Verdict::Faster, Verdict::Slower];

#[test]
fn with_no_noise_the_interval_is_the_ratio_and_one_tick() {
    for (ratio, verdict) in
        [(0.5, Verdict::Faster), (1.004, Verdict::Equivalent), (1.006, Verdict::Slower)]
    {
        let found = finding(0, ratio, &CompareOptions::default(), |_| 1.0);
        let (tick, [low, high]) =
            (1.0 + 1.0 / (1e5 * f64::min(ratio, 1.0)), found.interval.unwrap());
        assert!(found.verdict == verdict && (64..=256).contains(&found.pairs), "{found:?}");
        assert!(
            (low * tick * ratio - 1.0).abs() < 1e-9 && (high / tick * ratio - 1.0).abs() < 1e-9,
            "{found}"
        );
    }
}

#[test]
fn drift_outliers_and_periodic_noise_fool_nothing() {
    let noises: [fn(&World) -> f64; 3] = [
        |world| (1.0 + world.ms() / 100.0) * world.jitter(0.01),
        |world| if world.one_in(10) { 20.0 } else { world.jitter(0.01) },
        |world| if world.ms() % 10.0 < 5.0 { 1.5 } else { 1.0 } * world.jitter(0.01),
    ];
    let options = CompareOptions::default();
    for noise in noises {
        assert_eq!(
            count(100, &[Verdict::Equivalent], |seed| finding(seed, 1.0, &options, noise)),
            100
        );
        assert_eq!(
            count(100, &[Verdict::Slower], |seed| finding(seed, 1.01, &options, noise)),
            100
        );
    }
}

#[test]
fn intervals_miss_the_truth_at_most_once_in_a_hundred() {
    // With no margin every look is taken, and each is a chance to be wrong.
    let options = CompareOptions::default().margin(0.0).time(Duration::from_millis(200));
    assert!(
        count(500, DIFFERENT, |seed| finding(seed, 1.0, &options, |world| world.jitter(0.3))) <= 5
    );
}

#[test]
fn random_order_survives_noise_that_strict_alternation_does_not() {
    let every_other_sample = |world: &World| 1.0 + 0.05 * (world.log.borrow().len() % 2) as f64;
    let alarms = |alternate| {
        let options =
            CompareOptions::default().alternate(alternate).time(Duration::from_millis(100));
        count(500, DIFFERENT, |seed| finding(seed, 1.0, &options, every_other_sample))
    };
    assert_eq!(alarms(true), 500);
    assert!(alarms(false) <= 5);
}

#[test]
fn cold_calls_of_a_few_dozen_ticks_get_a_verdict_if_they_start_anywhere_between_ticks() {
    let verdict = |seed: u64, call_ns: [f64; 2], evicting_ns: f64| {
        let world = World::new(seed);
        let [a, b] = call_ns.map(|call_ns| {
            let mut arm = world.arm('a', move || call_ns);
            (arm.traits.clock, arm.traits.cache) = (Clock::Device, Cache::Cold);
            (arm.traits.step_ns, arm.traits.max_calls, arm.untimed_ns) = (500.0, 1, evicting_ns);
            arm
        });
        world.compare(a, b, &CompareOptions::default()).finding.verdict
    };
    for seed in 0..10 {
        let call_ns = 20_037.0 + 3_041.0 * seed as f64;
        assert_eq!(verdict(seed, [call_ns; 2], 40_154.3), Verdict::Equivalent, "{call_ns}");
        assert_eq!(verdict(seed, [call_ns, 1.012 * call_ns], 40_154.3), Verdict::Slower);
    }
    assert_eq!(verdict(0, [20_000.0; 2], 40_000.0), Verdict::Inconclusive);
}

#[test]
fn coarse_ticks_never_make_a_difference() {
    for (ratio, allowed) in
        [(1.0, [Verdict::Equivalent, Verdict::Inconclusive]), (1.05, [Verdict::Slower; 2])]
    {
        let world = World::new(0);
        let [mut a, mut b] = [1.0, ratio].map(|factor| world.arm('a', move || 1234.0 * factor));
        (a.traits.step_ns, b.traits.step_ns) = (65_536.0, 65_536.0);
        let found = world.compare(a, b, &CompareOptions::default()).finding;
        let [low, high] = found.interval.unwrap();
        assert!(
            allowed.contains(&found.verdict) && (low..=high).contains(&ratio.recip()),
            "{found}"
        );
    }
}

#[test]
fn a_bimodal_arm_has_its_median_ratio_and_its_tail_is_named() {
    let world = World::new(0);
    let b = world.arm('b', || if world.one_in(4) { 5e5 } else { 0.9e5 });
    let found = world.compare(world.arm('a', || 1e5), b, &CompareOptions::default()).finding;
    assert_eq!(
        (found.verdict, found.speedup.map(|speedup| (speedup * 900.0).round())),
        (Verdict::Inconclusive, Some(1000.0))
    );
    assert!(found.warnings[0].contains("of B's samples"), "{:?}", found.warnings);
    assert_eq!(
        finding(0, 1.0, &CompareOptions::default(), |world| if world.one_in(4) {
            5.0
        } else {
            1.0
        })
        .warnings,
        [""; 0]
    );
}

#[test]
fn the_first_look_is_completed_whatever_the_budget() {
    let found =
        finding(0, 1.0, &CompareOptions::default().time(Duration::ZERO), |world| world.jitter(0.3));
    assert_eq!((found.verdict, found.pairs), (Verdict::Inconclusive, 16));
}

#[test]
fn an_arm_is_told_of_every_switch_and_of_nothing_else() {
    let world = World::new(3);
    world.compare(world.arm('a', || 1e5), world.arm('b', || 1e5), &CompareOptions::default());
    let log = world.log.borrow();
    let pairs = &log[log.len() - 128..];
    assert!(pairs.windows(2).all(|two| two[1].1 == (two[0].0 != two[1].0)));
    assert!((20..=44).contains(&pairs.chunks(2).filter(|pair| pair[0].0 == 'a').count()));
}

#[test]
fn cores_that_slow_down_while_a_pool_falls_asleep_are_warmed_again() {
    let world = &World::new(3);
    let is_sluggish = || world.now_ns.get() - world.rested_ns.get() < 1e6;
    let arm = |name| world.arm(name, move || if is_sluggish() { 5e4 } else { 2.5e4 });
    let mut spinning = arm('a');
    spinning.rest_ns = 1e7;
    let pairing = world.compare(spinning, arm('b'), &CompareOptions::default());
    for outcome in pairing.outcomes {
        assert_eq!(outcome.into_measurement().unwrap().median_ns(), 2.5e4);
    }
}

#[test]
fn a_gate_trips_only_when_the_slowdown_is_shown_to_pass_it() {
    let options = CompareOptions::default().fail_slower(0.02);
    let gate = |ratio| finding(0, ratio, &options, |world| world.jitter(0.02));
    assert_eq!(
        [0.9, 1.015, 1.02, 1.025].map(|ratio| gate(ratio).gate.unwrap()),
        [Gate::Passed, Gate::Passed, Gate::Undecided, Gate::Tripped]
    );
    assert_eq!(gate(1.015).verdict, Verdict::Slower);
}

#[test]
fn a_family_shares_its_error_rate() {
    let of_family = |family| {
        let mut options = CompareOptions::default().time(Duration::ZERO);
        options.family = family;
        finding(0, 1.0, &options, |world| world.jitter(0.1))
    };
    let (alone, many) = (of_family(1), of_family(1000));
    let width = |finding: &Finding| finding.interval.map(|[low, high]| high / low).unwrap();
    assert!(width(&many) > width(&alone) && width(&many).is_finite());
    assert_eq!((alone.pairs, many.pairs), (16, 23));
}

#[test]
fn a_requested_width_is_reached_though_the_verdict_came_sooner() {
    let found =
        finding(0, 2.0, &CompareOptions::default().width(0.005), |world| world.jitter(0.03));
    let [low, high] = found.interval.unwrap();
    assert!(found.pairs > 64 && high / low <= 1.005, "{found}");
}

#[test]
fn luck_that_lasts_a_process_is_not_taken_for_a_difference() {
    let alarms = count(100, DIFFERENT, |seed| {
        let world = World::new(seed);
        let [mut a, mut b] = ['a', 'b'].map(|name| world.arm(name, || 1e5 * world.jitter(0.001)));
        (a.traits.is_renewable, b.traits.is_renewable) = (true, true);
        world.compare(a, b, &CompareOptions::default().time(Duration::from_millis(300))).finding
    });
    assert_eq!(alarms, 0);
}

#[test]
fn an_arm_with_no_time_gets_no_verdict() {
    let world = World::new(0);
    let mut b = world.arm('b', || 1.0);
    b.unusable_every = 1;
    let pairing = world.compare(world.arm('a', || 1e5), b, &CompareOptions::default());
    assert_eq!(pairing.finding, Finding::default());
    assert!(
        pairing.outcomes[1].error.is_some()
            && pairing.outcomes.iter().all(|outcome| outcome.samples_ns.is_empty())
    );
}
