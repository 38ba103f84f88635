//! The built-in kernels against the reference.

use std::io::Write;

use kernelmark::Status;
use kernelmark::record::CheckKind;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{assert_ok, case, check_built_in};

fn any_case() -> impl Strategy<Value = String> {
    let side = || prop_oneof![1..4usize, 1..40usize, 60..140usize];
    (0..12, side(), side(), side(), 1..4usize, 0..2, 0..2).prop_map(|(pattern, x, y, z, few, flag, other)| match pattern {
        0 => format!("saxpy:n={},alpha=-1.5", x * y),
        1 => format!("matmul:m={x},n={y},k={z},batch={few},ta={flag},tb={other}"),
        2 => format!("gemv:k={x},n={}", y * few),
        3 => format!("softmax:rows={x},cols={y}"),
        4 => format!("layer_norm:rows={x},cols={y}"),
        5 => format!("rms_norm:rows={x},cols={y}"),
        6 => format!("gelu:n={},tanh={flag}", x * y),
        7 => format!("glu:n={},gelu={flag}", x * y),
        8 => format!("matmul_bias_relu:m={x},n={y},k={z}"),
        9 => format!("ffn:tokens={x},hidden={y},inner={z},gated={flag}"),
        10 => format!("attention:heads={},kv_heads={few},q_len={},kv_len={y},dim={z},causal={flag},batch={}", few * (other + 1) as usize, x.min(y).min(40), 2 - other),
        _ => format!("attention_block:tokens={},hidden={},heads={few}", x.min(50), y.min(33) * few),
    })
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_kernel_is_right_on_ragged_tiny_and_transposed_shapes(text in any_case(), seed: u64) {
        let multiplies = ["matmul", "gemv", "ffn", "attention_block"].iter().any(|name| text.starts_with(name));
        let variants = ["broadcast-b", "shared-b[threads=2]", "private-b[threads=3]"].into_iter().filter(|_| multiplies);
        for kernel in ["tuned", "tuned[threads=3]", "tuned[isa=portable]", "unfused", "naive"].into_iter().chain(variants) {
            let result = check_built_in(&case(&text), kernel, seed);
            prop_assert_eq!(result.status, Status::Ok, "{}", result);
        }
    }
}

#[test]
fn honest_kernels_pass_on_a_thousand_seeds_with_room_to_spare() {
    for text in [
        "saxpy:n=33",
        "matmul:m=2,n=3,k=4096",
        "matmul:m=5,n=5,k=1",
        "gemv:k=64,n=9",
        "softmax:rows=2,cols=300",
        "layer_norm:rows=2,cols=300",
        "layer_norm:rows=8,cols=2",
        "rms_norm:rows=2,cols=300",
        "gelu:n=99",
        "glu:n=99,gelu=1",
        "matmul_bias_relu:m=3,n=9,k=17",
        "ffn:tokens=2,hidden=8,inner=19,gated=1",
        "attention:q_len=3,kv_len=20,dim=8,causal=1",
        "attention_block:tokens=4,hidden=8,heads=2",
    ] {
        for (seed, kernel) in (0..1000).flat_map(|seed| [(seed, "naive"), (seed, "tuned")]) {
            let result = check_built_in(&case(text), kernel, seed);
            assert_ok(&result);
            assert!(
                result.check.as_ref().unwrap().worst_over_tolerance < 0.3,
                "seed {seed}: {result} {:?}",
                result.check
            );
        }
    }
}

#[test]
fn one_running_sum_over_a_very_wide_row_is_not_accused() {
    for pattern in ["softmax", "layer_norm", "rms_norm"] {
        for cols in [4096, 11_008, 50_257, 393_216] {
            assert_ok(&check_built_in(&case(&format!("{pattern}:rows=2,cols={cols}")), "naive", 0));
        }
    }
    assert_ok(&check_built_in(&case("matmul:m=2,n=2,k=262144"), "naive", 0));
}

#[test]
fn large_cases_get_a_partial_check_and_say_so() {
    for (text, kind) in [
        ("matmul:m=701,n=650,k=2001,batch=2,ta=1,tb=1", CheckKind::Checksum),
        ("attention_block:tokens=2600,hidden=96,heads=3", CheckKind::Sampled),
        ("ffn:tokens=1500,hidden=512,inner=1200", CheckKind::Sampled),
    ] {
        let result = check_built_in(&case(text), "tuned", 0);
        assert_ok(&result);
        assert_eq!(result.check.unwrap().kind, kind, "{text}");
    }
}

#[test]
fn what_cannot_run_is_skipped_and_never_replaced() {
    for (text, kernel, reason) in [
        ("gelu:n=4,dtype=f16", "tuned", "f32"),
        ("gelu:n=4", "shared-b", "multiplies none"),
        ("gelu:n=4", "openblas", "has no gelu"),
        ("matmul:size=4000000", "tuned", "TiB of memory"),
    ] {
        let result = check_built_in(&case(text), kernel, 0);
        assert!(
            result.status == Status::Skipped && result.reason.as_ref().unwrap().contains(reason),
            "{result}"
        );
    }
}

#[test]
fn libraries_are_called_with_the_right_layouts() {
    for library in ["openblas", "blis", "onednn", "mkl"] {
        let probe = check_built_in(&case("matmul:size=2"), library, 0);
        if probe.status == Status::Skipped {
            assert!(
                !std::env::var("KERNELMARK_REQUIRE")
                    .unwrap_or_default()
                    .split(',')
                    .any(|name| name == library),
                "{probe}"
            );
            // Straight to the stream, which the test harness does not capture.
            writeln!(std::io::stderr(), "skipped: {probe}").unwrap();
            continue;
        }
        for case in kernelmark_core::patterns::parse_cases(&[
            "matmul:m={1,5},n={1,70},k={1,33},ta={0,1},tb={0,1},batch=2",
        ])
        .unwrap()
        {
            assert_ok(&check_built_in(&case, library, 0));
        }
        assert_ok(&check_built_in(&case("matmul:size=200"), &format!("{library}[threads=2]"), 0));
    }
}
