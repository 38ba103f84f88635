//! Attention, on the decode and the prefill path.

use kernelmark_kernels::{AttentionOptions, Engine, Half};
use proptest::prelude::*;
use proptest::sample::select;

use crate::guarded::Guarded;
use crate::support::{Random, U, assert_near, config, dot, engines, size, thread_counts};

/// Each output with its tolerance: an error in a score is a relative error in its weight.
fn reference(
    query: &[f32],
    key: &[f32],
    value: &[f32],
    options: &AttentionOptions,
) -> Vec<(f64, f64)> {
    let &AttentionOptions { heads, kv_heads, q_len, kv_len, dim, causal, scale, .. } = options;
    let mut expected = Vec::new();
    for (row, query) in query.chunks(dim).enumerate() {
        let first = row / q_len / (heads / kv_heads) * kv_len * dim;
        let visible = if causal { kv_len - (q_len - 1 - row % q_len) } else { kv_len };
        let scores: Vec<_> = (key[first..].chunks(dim).take(visible))
            .map(|key| dot(query.iter().copied().zip(key.iter().copied())))
            .map(|(score, unit)| (score * f64::from(scale), unit * f64::from(scale)))
            .collect();
        let max = scores.iter().map(|score| score.0).fold(f64::MIN, f64::max);
        let weights: Vec<_> = scores.iter().map(|score| (score.0 - max).exp()).collect();
        let sum: f64 = weights.iter().sum();
        let slack: f64 = (scores.iter().zip(&weights))
            .map(|((score, unit), weight)| weight / sum * (unit + U * (max - score)))
            .sum();
        let tolerance = 4.0 * (slack + U * (visible as f64).sqrt());
        expected.extend((0..dim).map(|col| {
            let weighted = weights
                .iter()
                .enumerate()
                .map(|(i, weight)| weight * f64::from(value[first + i * dim + col]));
            (weighted.sum::<f64>() / sum, tolerance)
        }));
    }
    expected
}

fn check(options: AttentionOptions, seed: u64, thread_counts: impl IntoIterator<Item = usize>) {
    let random = &mut Random(seed);
    let query = random.floats(options.heads * options.q_len * options.dim);
    let [key, value] =
        [(); 2].map(|()| random.floats(options.kv_heads * options.kv_len * options.dim));
    let expected = reference(&query, &key, &value, &options);
    for mut engine in thread_counts.into_iter().flat_map(engines) {
        let mut out = Guarded::nan(query.len());
        engine.attention(&query, &key, &value, &mut out, &options).unwrap();
        for (i, &(y, tolerance)) in expected.iter().enumerate() {
            assert_near(&engine, i, out[i], y, tolerance);
        }
    }
}

fn check_halves(half: Half, options: AttentionOptions, seed: u64, threads: usize) {
    let (random, mut plain) = (&mut Random(seed), Engine::new(1).unwrap());
    let query = random.floats(options.heads * options.q_len * options.dim);
    let [(key, key_bytes), (value, value_bytes)] = [(); 2].map(|()| {
        let mut floats = random.floats(options.kv_heads * options.kv_len * options.dim);
        let mut bytes = vec![0; 2 * floats.len()];
        plain.narrow(half, &floats, &mut bytes).unwrap();
        plain.widen(half, &bytes, &mut floats).unwrap();
        (floats, bytes)
    });
    let expected = reference(&query, &key, &value, &options);
    for mut engine in engines(threads) {
        let (mut out, cache) = (Guarded::nan(query.len()), [&key_bytes[..], &value_bytes]);
        engine.attention_over_halves(&query, half, cache, &mut out, &options).unwrap();
        for (i, &(y, tolerance)) in expected.iter().enumerate() {
            assert_near(&engine, i, out[i], y, tolerance);
        }
        let cut = cache.map(|bytes| &bytes[1..]);
        assert!(engine.attention_over_halves(&query, half, cut, &mut out, &options).is_err());
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn any_shape_over_keys_and_values_in_16_bits(
        (kv_heads, group) in (1..=3_usize, 1..=3_usize), q_len in select(&[1, 1, 2, 19_usize]),
        (kv_len, dim) in (size(1200), size(140)), half in select(&[Half::F16, Half::Bf16]),
        causal: bool, threads in 1..=3_usize, seed: u64,
    ) {
        let options = AttentionOptions::new(kv_heads * group, q_len, kv_len.max(q_len), dim);
        check_halves(half, options.kv_heads(kv_heads).causal(causal).scale(0.5), seed, threads);
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn any_shape_with_plain_and_harsh_scores(
        (kv_heads, group) in (1..=3_usize, 1..=3_usize), (q_len, kv_len, dim) in (size(50), size(700), size(140)),
        causal: bool, sharpness in select(&[3.0, 300.0_f32]), threads in 1..=3_usize, seed: u64,
    ) {
        let kv_len = if causal { kv_len.max(q_len) } else { kv_len };
        let options = AttentionOptions::new(kv_heads * group, q_len, kv_len, dim).kv_heads(kv_heads).causal(causal);
        check(options.scale(options.scale * sharpness), seed, [threads]);
    }
}

#[test]
fn one_to_seventeen_threads() {
    let prefill = AttentionOptions::new(2, 301, 310, 9).kv_heads(1).causal(true);
    let decode = AttentionOptions::new(1, 1, 7001, 72);
    let speculative = AttentionOptions::new(2, 3, 4099, 40).causal(true);
    for options in [prefill, decode, speculative] {
        check(options.scale(1.0), 3, thread_counts());
    }
}

#[test]
fn a_nan_key_spoils_only_the_queries_that_see_it() {
    for (q_len, dim) in [(3, 20), (40, 20)] {
        let random = &mut Random(4);
        let (query, mut key, value) =
            (random.floats(q_len * dim), random.floats(300 * dim), random.floats(300 * dim));
        key[298 * dim] = f32::NAN;
        for mut engine in engines(1) {
            let mut out = Guarded::nan(query.len());
            let options = AttentionOptions::new(1, q_len, 300, dim).causal(true);
            engine.attention(&query, &key, &value, &mut out, &options).unwrap();
            assert!(
                out.iter().enumerate().all(|(i, y)| y.is_nan() == (i / dim >= q_len - 2)),
                "{engine:?}"
            );
        }
    }
}
