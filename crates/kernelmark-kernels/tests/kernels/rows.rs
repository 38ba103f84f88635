//! Softmax and the norms.

use proptest::prelude::*;
use proptest::sample::select;

use crate::guarded::Guarded;
use crate::support::{Random, U, assert_near, config, engines, size, thread_counts};

const EPS: f32 = 1e-5;

fn check_softmax(x: &[f32], cols: usize, threads: usize) {
    for mut engine in engines(threads) {
        let (mut out, mut in_place) = (Guarded::nan(x.len()), Guarded::new(x.iter().copied()));
        engine.softmax(x, cols, &mut out).unwrap();
        engine.softmax_in_place(&mut in_place, cols).unwrap();
        assert_eq!(*out, *in_place);
        for (row, out) in x.chunks(cols).zip(out.chunks(cols)) {
            let max = f64::from(row.iter().copied().fold(f32::MIN, f32::max));
            let sum: f64 = row.iter().map(|&x| (f64::from(x) - max).exp()).sum();
            for (i, &x) in row.iter().enumerate() {
                let gap = (max - f64::from(x)).min(1e3);
                let y = (-gap).exp() / sum;
                let unit =
                    U * ((cols as f64).sqrt() + 1.0 + gap) * y + f64::from(f32::MIN_POSITIVE);
                assert_near(&engine, i, out[i], y, 3.0 * unit);
            }
        }
    }
}

fn check_norms(random: &mut Random, x: &[f32], cols: usize, threads: usize) {
    let (gamma, beta, residual) =
        (random.floats(cols), random.floats(cols), random.floats(x.len()));
    let added: Vec<f32> = x.iter().zip(&*residual).map(|(x, residual)| x + residual).collect();
    for mut engine in engines(threads) {
        for (centred, fused) in [(false, false), (false, true), (true, false), (true, true)] {
            let (mut sum, mut out) = (Guarded::nan(x.len()), Guarded::nan(x.len()));
            match (centred, fused) {
                (false, false) => engine.rms_norm(x, &gamma, EPS, &mut out),
                (false, true) => engine.add_rms_norm(x, &residual, &gamma, EPS, &mut sum, &mut out),
                (true, false) => engine.layer_norm(x, &gamma, &beta, EPS, &mut out),
                (true, true) => {
                    engine.add_layer_norm(x, &residual, &gamma, &beta, EPS, &mut sum, &mut out)
                }
            }
            .unwrap();
            assert!(!fused || *sum == added);
            for (row, out) in (if fused { &added } else { x }).chunks(cols).zip(out.chunks(cols)) {
                let n = cols as f64;
                let mean =
                    if centred { row.iter().map(|&x| f64::from(x)).sum::<f64>() / n } else { 0.0 };
                let variance = row.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / n;
                let sigma = (variance + f64::from(EPS)).sqrt();
                for i in 0..cols {
                    let (z, gamma) = ((f64::from(row[i]) - mean) / sigma, f64::from(gamma[i]));
                    let y = z * gamma + if centred { f64::from(beta[i]) } else { 0.0 };
                    let unit = U
                        * (n.sqrt() * gamma.abs() * (z.abs() + 1.0 + mean.abs() / sigma) + y.abs());
                    assert_near(&engine, i, out[i], y, 3.0 * unit);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn softmax_on_plain_and_harsh_rows(
        rows in size(30), cols in size(1200), threads in 1..=3_usize, seed: u64, masked: bool,
        (centre, radius) in select(&[(0.0, 1.0), (0.0, 100.0), (-500.0, 60.0_f32)]),
    ) {
        let mut x = Random(seed).spread(rows * cols, centre, radius);
        for (i, x) in x.iter_mut().enumerate() {
            if masked && i % cols % 3 == 1 {
                *x = f32::NEG_INFINITY;
            }
        }
        check_softmax(&x, cols, threads);
    }

    #[test]
    fn norms_on_plain_and_harsh_rows(
        rows in size(30), cols in size(1200), threads in 1..=3_usize, seed: u64,
        (centre, radius) in select(&[(0.0, 1.0), (1000.0, 1.0), (0.0, 1e-3), (5.0, 0.0_f32)]),
    ) {
        let random = &mut Random(seed);
        let x = random.spread(rows * cols, centre, radius);
        check_norms(random, &x, cols, threads);
    }
}

#[test]
fn one_to_seventeen_threads() {
    let random = &mut Random(1);
    let x = random.floats(19 * 11_003);
    for threads in thread_counts() {
        check_softmax(&x, 11_003, threads);
        check_norms(random, &x, 11_003, threads);
    }
}

#[test]
fn a_nan_spoils_its_row_and_no_other() {
    let cols = 75;
    let gamma = vec![1.0; cols];
    for mut engine in engines(1) {
        for place in 0..cols {
            let mut x = Random(2).floats(3 * cols);
            x[cols + place] = f32::NAN;
            let mut outs = [(); 3].map(|()| Guarded::nan(x.len()));
            engine.softmax(&x, cols, &mut outs[0]).unwrap();
            engine.rms_norm(&x, &gamma, EPS, &mut outs[1]).unwrap();
            engine.layer_norm(&x, &gamma, &gamma, EPS, &mut outs[2]).unwrap();
            for out in outs {
                assert!(
                    out.iter().enumerate().all(|(i, y)| y.is_nan() == (i / cols == 1)),
                    "{engine:?}"
                );
            }
        }
    }
}
