//! Activations, SAXPY, sums and products.

use proptest::prelude::*;
use proptest::sample::select;

use crate::guarded::Guarded;
use crate::support::{
    ACTIVATIONS, Random, U, activate, assert_near, config, engines, size, thread_counts,
};

fn check_arithmetic(rows: usize, cols: usize, threads: usize, seed: u64) {
    let (random, len) = (&mut Random(seed), rows * cols);
    let (a, b) = (random.floats(len), random.floats(cols));
    for mut engine in engines(threads) {
        let mut out = Guarded::nan(len);
        engine.add(&a, &b, &mut out).unwrap();
        assert!((0..len).all(|i| out[i] == a[i] + b[i % cols]), "{engine:?}");
        engine.multiply(&a, &b, &mut out).unwrap();
        assert!((0..len).all(|i| out[i] == a[i] * b[i % cols]), "{engine:?}");
        engine.scale(0.3, &a, &mut out).unwrap();
        assert!((0..len).all(|i| out[i] == 0.3 * a[i]), "{engine:?}");
        // Doubling is exact, so fused and unfused multiply-adds agree.
        engine.saxpy(-2.0, &a, &mut out).unwrap();
        assert!((0..len).all(|i| out[i] == 0.3 * a[i] - 2.0 * a[i]), "{engine:?}");
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn arithmetic_is_exact(rows in size(50), cols in size(3000), threads in 1..=3_usize, seed: u64) {
        check_arithmetic(rows, cols, threads, seed);
    }

    #[test]
    fn activations_plain_and_gated(
        activation in select(&ACTIVATIONS), len in size(20_000), threads in 1..=3_usize, seed: u64,
        radius in select(&[1e-3, 1.0, 6.0, 100.0, 1e20_f32]),
    ) {
        let random = &mut Random(seed);
        let (gate, x) = (random.spread(len, 0.0, radius), random.floats(len));
        for mut engine in engines(threads) {
            let (mut plain, mut gated) = (Guarded::nan(len), Guarded::nan(len));
            engine.activation(activation, &gate, &mut plain).unwrap();
            engine.gated_activation(activation, &gate, &x, &mut gated).unwrap();
            for i in 0..len {
                let input = f64::from(gate[i]);
                assert_near(&engine, i, plain[i], activate(activation, input), 3.0 * U * input.abs());
                assert_eq!(gated[i], plain[i] * x[i]);
            }
        }
    }
}

#[test]
fn one_to_seventeen_threads() {
    for threads in thread_counts() {
        check_arithmetic(311, 1009, threads, 1);
    }
}

#[test]
fn activations_at_nan_and_the_infinities() {
    for mut engine in engines(1) {
        for activation in ACTIVATIONS {
            let mut out = [1.0; 4];
            engine
                .activation(
                    activation,
                    &[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0],
                    &mut out,
                )
                .unwrap();
            assert!(out[0].is_nan(), "{engine:?}, {activation:?}");
            assert_eq!(out[1..], [f32::INFINITY, 0.0, 0.0], "{engine:?}, {activation:?}");
        }
    }
}
