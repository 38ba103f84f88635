//! Engines, seeded inputs and tolerances.

use kernelmark_kernels::{Activation, Engine, Isa};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::guarded::Guarded;

/// The unit roundoff of f32.
pub const U: f64 = 1.0 / (1 << 24) as f64;

pub const ACTIVATIONS: [Activation; 4] =
    [Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu];

/// The instruction sets under test.
pub fn isas() -> Vec<Isa> {
    let Ok(name) = std::env::var("KERNELMARK_TEST_ISA") else {
        return Isa::available().collect();
    };
    let demanded: Isa = name.parse().unwrap();
    assert_eq!(Isa::detect(), demanded, "KERNELMARK_TEST_ISA is not what this CPU selects");
    vec![demanded]
}

pub fn engines(threads: usize) -> impl Iterator<Item = Engine> {
    isas().into_iter().map(move |isa| {
        let engine = Engine::with_isa(isa, threads).unwrap();
        assert_eq!((engine.isa(), engine.threads()), (isa, threads));
        engine
    })
}

/// Whether the tests run in an emulator, which is a thousand times slower at vector arithmetic.
pub fn is_emulated() -> bool {
    std::env::var_os("KERNELMARK_TEST_EMULATED").is_some()
}

/// 1 to 17, or in an emulator just two of them.
pub fn thread_counts() -> impl Iterator<Item = usize> {
    (1..=17).filter(|threads| !is_emulated() || [2, 17].contains(threads))
}

/// The same cases on every run, unless the environment says otherwise.
pub fn config(cases: u32) -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Sizes up to `most`, with tiny ones as likely as large ones.
pub fn size(most: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1..=3_usize, 1..=most.min(40), 1..=most]
}

/// A linear congruential generator, whose high bits are random enough for test data.
pub struct Random(pub u64);

impl Random {
    /// Uniform from −1 to 1.
    pub fn signed(&mut self) -> f32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
    }

    pub fn floats(&mut self, len: usize) -> Guarded {
        self.spread(len, 0.0, 1.0)
    }

    pub fn spread(&mut self, len: usize, centre: f32, radius: f32) -> Guarded {
        Guarded::new((0..len).map(|_| centre + radius * self.signed()))
    }
}

#[track_caller]
pub fn assert_near(engine: &Engine, index: usize, actual: f32, expected: f64, tolerance: f64) {
    let error = (f64::from(actual) - expected).abs();
    assert!(
        error <= tolerance,
        "{engine:?}: element {index} is {actual:e}, not {expected:e} ± {tolerance:e}"
    );
}

/// `erf` to about 10⁻¹⁴, by a series whose terms are all positive.
pub fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (mut term, mut sum, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    sum * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
}

pub fn activate(activation: Activation, x: f64) -> f64 {
    use std::f64::consts::{FRAC_2_PI, SQRT_2};
    match activation {
        Activation::Relu => x.max(0.0),
        Activation::Gelu => x * (1.0 + erf(x / SQRT_2)) / 2.0,
        Activation::GeluTanh => {
            x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3))).tanh()) / 2.0
        }
        Activation::Silu => x / (1.0 + (-x).exp()),
        _ => unreachable!("no reference for {activation:?}"),
    }
}

/// A dot product, and the error that an honest f32 sum of its terms stays near.
pub fn dot(terms: impl Iterator<Item = (f32, f32)>) -> (f64, f64) {
    let (mut sum, mut squares, mut count) = (0.0, 0.0, 0.0_f64);
    for (a, b) in terms {
        let term = f64::from(a) * f64::from(b);
        (sum, squares, count) = (sum + term, squares + term * term, count + 1.0);
    }
    (sum, U * count.sqrt() * (squares.sqrt() + sum.abs()))
}
