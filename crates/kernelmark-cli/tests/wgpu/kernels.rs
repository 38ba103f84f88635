//! Every shader against the f64 reference, on shapes that fill no tile.

use kernelmark::device::Clock;
use kernelmark::graph::Activation;
use kernelmark::wgpu_31::wgpu;
use kernelmark::{BenchmarkPattern, DType, Graph, Result, Tier, Timing, run_benchmark};
use kernelmark_core::patterns::PATTERNS;

use crate::commands::kernelmark;
use crate::extremes::assert_right_at_extremes;
use crate::support::{Own, assert_mentions, assert_ok, brief, case, check};

const RAGGED: [&str; 13] = [
    "saxpy:n=1027",
    "matmul:m=33,n=47,k=129",
    "gemv:k=131,n=259",
    "softmax:rows=5,cols=1001",
    "layer_norm:rows=7,cols=333",
    "rms_norm:rows=3,cols=4099",
    "gelu:n=2051",
    "glu:n=1029",
    "matmul_bias_relu:m=9,n=67,k=35",
    "ffn:tokens=5,hidden=19,inner=71,gated=1",
    "attention:heads=6,kv_heads=2,q_len=3,kv_len=301,dim=22,causal=1",
    "attention_block:tokens=19,hidden=30,heads=3",
    "linear:m=5,n=47,k=129",
];

/// Checks each case, and that it went through the shader that it is there to test.
fn check_paths(own: &Own, kernel: &str, cases: &[(&str, &str)]) {
    let device = own.backend();
    for (text, shader) in cases {
        let result = check(&device, kernel, &case(text));
        assert_ok(&result);
        assert_mentions(&result.detail, shader);
    }
}

#[test]
fn every_pattern_is_right_and_timed_by_the_device() {
    let Some(own) = Own::open() else { return };
    let device = own.backend();
    for pattern in PATTERNS {
        let text = RAGGED.iter().find(|text| text.split(':').next() == Some(pattern.name));
        let text = text.unwrap_or_else(|| panic!("{} needs a ragged case", pattern.name));
        let result = run_benchmark(&case(text), &device, &brief().timing(Timing::Kernel)).unwrap();
        assert_ok(&result);
        assert_eq!((result.clock, result.samples_ns.len()), (Clock::Device, 7), "{text}");
        assert_mentions(&result.detail, "bounds checks off");
    }
}

#[test]
fn the_unfused_and_naive_kernels_are_right() {
    let Some(own) = Own::open() else { return };
    let device = own.backend();
    RAGGED.iter().for_each(|text| assert_ok(&check(&device, "naive", &case(text))));
    let fusable = RAGGED[7..].iter().chain(&RAGGED[..1]);
    fusable.for_each(|text| assert_ok(&check(&device, "unfused", &case(text))));
    assert_ok(&check(&device, "naive", &case("matmul:m=5,n=6,k=7,batch=2,ta=1,tb=1")));
    check_paths(&own, "unfused", &[(RAGGED[8], "gemm 64×64 + elementwise + elementwise")]);
}

#[test]
fn narrow_types_are_right_as_vectors_and_as_odd_halves() {
    let Some(own) = Own::open() else { return };
    let device = own.backend();
    let has_f16 = own.device.features().contains(wgpu::Features::SHADER_F16);
    let aligned =
        ["matmul:m=20,n=72,k=36", "softmax:rows=3,cols=64", "attention:kv_len=200,dim=16"];
    for dtype in ["bf16"].into_iter().chain(has_f16.then_some("f16")) {
        for text in RAGGED.iter().chain(&aligned) {
            assert_ok(&check(&device, "tuned", &case(&format!("{text},dtype={dtype}"))));
        }
    }
}

#[test]
fn every_way_to_multiply_is_right() {
    let Some(own) = Own::open() else { return };
    let cases = [
        ("matmul:m=1,n=1,k=1", "gemv"),
        ("matmul:m=68,n=132,k=20,ta=1", "gemm 64×64"),
        ("matmul:m=65,n=7,k=19,tb=1,batch=3", "gemm 64×64"),
        ("matmul:m=3,n=70,k=17,ta=1,tb=1,batch=2", "gemm 64×64"),
        ("matmul:m=1100,n=1028,k=20", "gemm 128×128"),
        ("matmul:m=131,n=130,k=19,ta=1,tb=1,batch=16", "gemm 128×128"),
        ("matmul_bias_relu:m=17,n=21,k=1031", "gemm 64×64 + merge"),
        ("matmul:m=3,n=132,k=777,batch=2", "gemv + merge"),
        ("matmul:m=4,n=13,k=260,tb=1,batch=2", "gemv"),
        ("matmul:m=1,n=5,k=9001,tb=1", "gemv + merge"),
    ];
    check_paths(&own, "tuned", &cases);
}

#[test]
fn every_way_to_attend_is_right() {
    let Some(own) = Own::open() else { return };
    let cases = [
        ("attention:kv_len=1,dim=1", "decode"),
        ("attention:heads=2,kv_len=1000,dim=128,batch=2", "decode + merge"),
        // The first queries see nothing of the last part.
        ("attention:q_len=9,kv_len=131,dim=8,causal=1", "decode + merge"),
        // So many queries that each takes all its keys, in several turns.
        ("attention:heads=40,kv_heads=1,q_len=7,kv_len=300,dim=4", "decode"),
        ("attention:heads=4,kv_heads=2,q_len=70,kv_len=133,dim=67,causal=1", "prefill"),
        ("attention:q_len=17,kv_len=65,dim=128", "prefill"),
        ("attention:q_len=2,kv_len=5,dim=515", "softmax"),
    ];
    check_paths(&own, "tuned", &cases);
}

#[test]
fn rows_too_wide_for_registers_are_right() {
    let Some(own) = Own::open() else { return };
    let cases = [
        ("softmax:rows=2,cols=20001", "softmax"),
        ("layer_norm:rows=2,cols=20004", "norm"),
        ("layer_norm:rows=257,cols=768", "norm"),
        ("softmax:rows=1,cols=1", "softmax"),
        ("gelu:n=4096,tanh=1", "elementwise"),
    ];
    check_paths(&own, "tuned", &cases);
}

#[test]
fn the_lowest_float_masks_nan_and_far_tails_give_the_right_answers() {
    let Some(_own) = Own::open() else { return };
    for kernel in ["tuned", "tuned[subgroups=off]", "naive", ".wgsl"] {
        assert_right_at_extremes("wgpu", kernel, |args| {
            let output = kernelmark(args).output().unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            (output.status.code().unwrap(), text)
        });
    }
}

#[test]
fn settings_change_the_shader_and_are_recorded() {
    let Some(own) = Own::open() else { return };
    let reducing = [RAGGED[3], RAGGED[4], RAGGED[10], "matmul:m=2,n=5,k=300,tb=1"];
    let cases = reducing.map(|text| (text, "bounds checks on:"));
    check_paths(&own, "tuned[subgroups=off,bounds_checks=on]", &cases);
}

#[test]
fn a_device_with_default_limits_and_no_features_runs_them_too() {
    let Some(own) = Own::altered(|request| *request = Default::default()) else { return };
    let cases = [
        ("attention:q_len=17,kv_len=20,dim=512,causal=1", "off: decode"),
        ("matmul:m=130,n=130,k=4,batch=16", "gemm 64×64"),
    ];
    check_paths(&own, "tuned", &cases);
}

/// Uses the steps that no built-in pattern does.
struct Medley(DType);

impl BenchmarkPattern for Medley {
    fn name(&self) -> &str {
        "medley"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::builder(self.0);
        let (x, skip) = (graph.input("x", [3, 35, 37]), graph.input("skip", [3, 35, 37]));
        let (gamma, beta) = (graph.parameter("gamma", [37]), graph.parameter("beta", [37]));
        let (per_row, w) = (graph.parameter("per_row", [35, 1]), graph.parameter("w", [3, 12]));
        let bias = graph.parameter("bias", [12]);
        let sum = graph.add(x, skip);
        let normal = graph.layer_norm(sum, gamma, beta, 1e-5);
        let mixed = graph.multiply(normal, sum);
        let weighted = graph.multiply(mixed, per_row);
        let turned = graph.transpose(weighted, 0, 2);
        let rows = graph.reshape(turned, [37 * 35, 3]);
        let product = graph.matmul(rows, w);
        let active = graph.activation(product, Activation::Silu);
        let scaled = graph.scale(active, -0.25);
        let shifted = graph.add(scaled, bias);
        let cube = graph.reshape(shifted, [37, 35, 12]);
        let swapped = graph.transpose(cube, 0, 1);
        graph.finish(swapped)
    }
}

#[test]
fn a_graph_from_outside_the_crate_is_right_and_timed_by_the_device() {
    let Some(own) = Own::open() else { return };
    let device = own.backend();
    let result =
        run_benchmark(&Medley(DType::F32), &device, &brief().timing(Timing::Kernel)).unwrap();
    assert_ok(&result);
    assert_eq!(result.clock, Clock::Device);
    assert_mentions(&result.detail, ": norm + ");
    assert_ok(&check(&device, "tuned", &Medley(DType::BF16)));
}
