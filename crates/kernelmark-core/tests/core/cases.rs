//! Cases as people type them.

use kernelmark_core::patterns::{default_suite, parse_cases};
use kernelmark_core::{Case, ToProblem};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn names(text: &str) -> Vec<String> {
    parse_cases(&[text]).unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn each_case_has_one_spelling() {
    for (typed, spelt) in [
        ("matmul: tb=true, size=4, batch=1", "matmul:m=4,n=4,k=4,tb=1"),
        ("attention:dim=8,kv_len=6,kv_heads=6,heads=6", "attention:heads=6,kv_len=6,dim=8"),
        (
            "attention:heads=6,kv_heads=1,kv_len=6,dim=8",
            "attention:heads=6,kv_heads=1,kv_len=6,dim=8",
        ),
        ("rms_norm:rows=1,cols=2,eps=0.00001,dtype=bf16", "rms_norm:rows=1,cols=2,dtype=bf16"),
        ("layer_norm:rows=1,cols=2,eps=0.000000000001", "layer_norm:rows=1,cols=2,eps=1e-12"),
        ("saxpy:alpha=-0.5,n=3", "saxpy:n=3,alpha=-0.5"),
    ] {
        assert_eq!(names(typed), [spelt]);
        assert_eq!(names(spelt), [spelt]);
    }
}

#[test]
fn lists_and_ranges_multiply() {
    assert_eq!(
        names("gemv:k={1,3..4},n=64..200x2"),
        ["1,n=64", "1,n=128", "3,n=64", "3,n=128", "4,n=64", "4,n=128"]
            .map(|rest| format!("gemv:k={rest}"))
    );
    assert_eq!(names("gelu:n={10..30+10,20}"), ["gelu:n=10", "gelu:n=20", "gelu:n=30"]);
}

#[test]
fn a_pattern_with_no_sizes_means_its_suite() {
    assert_eq!(names("matmul").len(), 6);
    assert_eq!(names("rms_norm:dtype=f16")[2], "rms_norm:rows=1,cols=11008,dtype=f16");
    assert_eq!(default_suite().len(), 33);
}

#[test]
fn mistakes_name_their_place_and_remedy() {
    for (text, expected) in [
        ("matmull:size=4", "did you mean `matmul`?"),
        ("softmax:row=4,cols=2", "did you mean `rows`?"),
        ("gelu:n=0", "`n` cannot be `0`"),
        ("gelu:n=-4", "`n` cannot be `-4`"),
        ("gelu:n=99999999999999999999999", "from 1 to 2^48"),
        ("matmul:size=4294967296", "overflows"),
        ("matmul:size=4,m=2", "`size` and `m` are both given"),
        ("matmul:m=4,n=4", "`k` is missing"),
        ("gelu:n=4,n=5", "given twice"),
        ("gelu:n={1,2", "does not end with"),
        ("gelu:n=8..4", "rising range"),
        ("gelu:n=1..8x1", "rising range"),
        ("gelu:n=4,dtype=f64", "unknown dtype"),
        ("rms_norm:rows=1,cols=1,eps=nan", "finite number"),
        ("attention:heads=3,kv_heads=2,kv_len=1,dim=1", "multiple of kv_heads"),
        ("attention:q_len=9,kv_len=1,dim=1,causal=1", "at most kv_len"),
        ("attention_block:tokens=1,hidden=10,heads=3", "multiple of heads"),
    ] {
        let error = parse_cases(&[text]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("in `{text}`")) && error.contains(expected), "{error}");
    }
}

#[test]
fn too_many_cases_are_refused_before_expanding() {
    let error =
        parse_cases(&["matmul:m=1..1000000000,n=1..1000000000,k=1..1000000000"]).unwrap_err();
    assert_eq!(
        error.message(),
        "that is 1000000000000000000000000000 cases, and the limit is 100000"
    );
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_panics_and_what_parses_round_trips(
        text in r"(matmul|gelu|attention|saxpy|é):((size|n|m|kv_len|dim|heads|alpha|batch)=\{?(0|1|7|-1|1e40|18446744073709551615|281474976710656|)(\.\.(9|0|18446744073709551615)([x+][012])?)?\}?,?){0,3}"
    ) {
        for case in parse_cases(&[text]).into_iter().flatten() {
            prop_assert_eq!(case.to_string().parse::<Case>().unwrap().case(), case.to_problem().unwrap().case());
        }
    }
}
