//! The built-in kernels against the reference.

use kernelmark::record::CheckKind;
use kernelmark::{DType, Status};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{assert_ok, built_in, case, check_built_in, check_one_of_many};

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

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_pattern_is_right_in_f16_and_bf16(text in any_case(), is_f16: bool, seed: u64) {
        let case = case(&format!("{text},dtype={}", if is_f16 { "f16" } else { "bf16" }));
        for kernel in ["tuned[threads=2]", "tuned[isa=portable]", "naive"] {
            let result = check_built_in(&case, kernel, seed);
            prop_assert_eq!((result.status, result.precision.as_deref()), (Status::Ok, None), "{}", result);
        }
    }
}

#[test]
fn matmul_is_right_where_it_packs_16_bits_during_the_call() {
    for text in ["m=3,n=1025,k=1030,tb=1,dtype=f16", "m=33,n=35,k=67,batch=2,dtype=bf16"] {
        assert_ok(&check_built_in(&case(&format!("matmul:{text}")), "tuned[threads=2]", 0));
    }
}

#[test]
fn linear_is_right_in_every_format_and_says_how_it_rounds() {
    let formats = DType::ALL.iter().filter(|dtype| dtype.is_for_weights());
    for (seed, weights) in (0..).zip(formats) {
        for (m, dtype) in [(1, "f32"), (5, "f16"), (41, "f32")] {
            let case = case(&format!("linear:m={m},n=37,k=512,weights={weights},dtype={dtype}"));
            let [best, portable] = ["tuned[threads=2]", "tuned[isa=portable]"]
                .map(|it| check_built_in(&case, it, seed));
            [&best, &portable].into_iter().for_each(assert_ok);
            assert_eq!(portable.precision.as_deref(), weights.has_blocks().then_some("int8"));
            let in_bf16 = best.detail.as_ref().unwrap().ends_with("bf16").then_some("bf16");
            assert_eq!(best.precision.as_deref(), in_bf16.or(portable.precision.as_deref()));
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
            let result = check_one_of_many(&case(text), built_in(kernel).as_ref(), seed, 25);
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
        let check = result.check.unwrap();
        assert_eq!((check.kind, check.is_completed), (kind, true), "{text}");
    }
}

#[test]
fn threads_can_share_a_library_while_each_sets_its_thread_count() {
    let probe = check_built_in(&case("matmul:size=2"), "openblas", 0);
    if probe.status == Status::Skipped {
        return test_support::skip("openblas", probe.reason.unwrap());
    }
    let check = |threads: usize| {
        for seed in 0..4 {
            let kernel = format!("openblas[threads={threads}]");
            let result = check_built_in(&case("matmul:size=96"), &kernel, seed);
            assert_ok(&result);
            assert_eq!(result.detail, probe.detail);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check(2));
        check(1);
    });
}

#[test]
fn what_cannot_run_is_skipped_and_never_replaced() {
    for (text, kernel, reason) in [
        ("matmul:size=4,dtype=f16", "openblas", "takes f32, not f16"),
        ("matmul:size=4", "ggml", "only `linear`"),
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
fn libraries_include_ggml_which_agrees_with_us_on_every_format() {
    let probe = check_built_in(&case("linear:size=2"), "ggml", 0);
    if probe.status == Status::Skipped {
        return test_support::skip("ggml", probe.reason.as_deref().unwrap_or_default());
    }
    for (seed, weights) in (0..).zip(DType::ALL.iter().filter(|dtype| dtype.is_for_weights())) {
        for (shape, kernel) in [("m=1,n=37", "ggml"), ("m=9,n=64", "ggml[threads=2]")] {
            let case = case(&format!("linear:{shape},k=512,weights={weights}"));
            assert_ok(&check_built_in(&case, kernel, seed));
        }
    }
}

#[test]
fn libraries_are_called_with_the_right_layouts() {
    for library in ["openblas", "blis", "onednn", "mkl"] {
        let probe = check_built_in(&case("matmul:size=2"), library, 0);
        if probe.status == Status::Skipped {
            test_support::skip(library, probe.reason.unwrap());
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

#[test]
fn libraries_include_the_primitives_of_onednn_for_layers_and_16_bit_types() {
    let probe = check_built_in(&case("linear:size=2"), "onednn", 0);
    if probe.status == Status::Skipped {
        return test_support::skip("onednn", probe.reason.as_deref().unwrap_or_default());
    }
    let cases = |text| kernelmark_core::patterns::parse_cases(&[text]).unwrap();
    for case in cases("linear:m={1,19},n=70,k=33,dtype={f32,bf16},weights=f32") {
        assert_ok(&check_built_in(&case, "onednn", 0));
        assert_ok(&check_built_in(&case, "onednn[threads=2]", 1));
    }
    let in_bf16 = cases("linear:m=19,n=70,k=33,dtype={f32,bf16},weights=bf16")
        .into_iter()
        .chain(cases("matmul:m=5,n=70,k=33,ta={0,1},tb={0,1},batch=2,dtype=bf16"));
    for case in in_bf16 {
        let result = check_built_in(&case, "onednn", 0);
        if result.status == Status::Skipped {
            assert!(result.reason.as_ref().unwrap().contains("for this CPU"), "{result}");
            return test_support::skip("onednn-bf16", result.reason.unwrap());
        }
        assert_ok(&result);
    }
}
