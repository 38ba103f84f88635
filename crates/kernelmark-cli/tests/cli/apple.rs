//! The MLX and Metal backends. Each test runs on whichever of the two this machine has.

use kernelmark::device::{Binding, Clock, KernelChoice};
use kernelmark::graph::Activation;
use kernelmark::{
    BenchOptions, BenchmarkPattern, Case, DType, Device, ErrorKind, Graph, Result, Status, Tier,
    Timing, ToProblem, check_kernel, open_device, run_benchmark,
};
use kernelmark_core::patterns::PATTERNS;

use crate::Folder;
use crate::extremes::assert_right_at_extremes;

const RAGGED: [&str; 13] = [
    "saxpy:n=1027",
    "matmul:m={3,33},n=47,k=129,ta={0,1},tb={0,1},batch=2",
    "gemv:k=777,n={259,260}",
    "softmax:rows=5,cols={1001,1032}",
    "layer_norm:rows=7,cols=333",
    "rms_norm:rows=3,cols=4099",
    "gelu:n=2051,tanh={0,1}",
    "glu:n=1029,gelu={0,1}",
    "matmul_bias_relu:m=9,n=67,k=35",
    "ffn:tokens=5,hidden=19,inner=71,gated={0,1}",
    "attention:heads=6,kv_heads=2,q_len={1,3,70},kv_len=301,dim=22,causal={0,1}",
    "attention_block:tokens=19,hidden=30,heads=3",
    "linear:m=5,n=47,k=129",
];

fn on_each(test: impl Fn(&str, &dyn Device)) {
    for name in ["mlx", "metal"] {
        match open_device(name) {
            Ok(device) => test(name, device.as_ref()),
            Err(error) => test_support::skip(name, error.message()),
        }
    }
}

#[track_caller]
fn assert_right(device: &str, kernels: &str, cases: &[&str], dtype: &str) {
    let cases: Vec<String> = cases.iter().map(|case| format!("{case},dtype={dtype}")).collect();
    let words = format!("check --device {device} {kernels} {}", cases.join(" "));
    let report = String::from_utf8(Folder::new().run(&words).stdout).unwrap();
    let last = report.lines().last().unwrap_or_default();
    let (all, ok) = last.split_once(" results: ").expect(&report);
    assert_eq!(ok, format!("{all} ok"), "{report}");
}

#[test]
fn every_pattern_is_right_in_f32() {
    let names = RAGGED.map(|case| case.split(':').next().unwrap());
    assert!(PATTERNS.iter().all(|pattern| names.contains(&pattern.name)));
    on_each(|name, _| assert_right(name, "--kernel tuned --kernel unfused", &RAGGED, "f32"));
}

#[test]
fn the_lowest_float_masks_nan_and_far_tails_give_the_right_answers() {
    let folder = Folder::new();
    on_each(|name, _| {
        for kernel in ["tuned", "unfused"] {
            assert_right_at_extremes(name, kernel, |args| folder.outcome(args));
        }
    });
}

#[test]
fn every_pattern_is_right_in_f16_and_bf16() {
    on_each(|name, _| {
        for dtype in ["f16", "bf16"] {
            assert_right(name, "--kernel unfused", &RAGGED, dtype);
            // On the CPU, MLX takes over a second to compile each kernel.
            let fused = if name == "mlx" { &RAGGED[7..9] } else { &RAGGED };
            assert_right(name, "--kernel tuned", fused, dtype);
        }
    });
}

struct Custom(fn() -> Result<Graph>);

impl BenchmarkPattern for Custom {
    fn name(&self) -> &str {
        "custom"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn graph(&self) -> Result<Graph> {
        self.0()
    }
}

#[test]
fn graphs_of_the_users_own_are_right() {
    let broadcasts_and_transposes = || {
        let mut graph = Graph::builder(DType::F32);
        let x = graph.input("x", [3, 5, 7]);
        let (row, column) = (graph.parameter("row", [7]), graph.input("column", [5, 1]));
        let x = graph.add(x, row);
        let x = graph.multiply(x, column);
        let x = graph.activation(x, Activation::Silu);
        let x = graph.transpose(x, 0, 2);
        graph.finish(x)
    };
    let residual_norm_in_place = || {
        let mut graph = Graph::builder(DType::F32);
        let (out, x) = (graph.in_place([4, 9]), graph.input("x", [4, 9]));
        let gamma = graph.parameter("gamma", [9]);
        let sum = graph.add(out, x);
        let normal = graph.rms_norm(sum, gamma, 1e-5);
        let both = graph.multiply(normal, sum);
        graph.finish(both)
    };
    let a_copy = || {
        let mut graph = Graph::builder(DType::F32);
        let x = graph.input("x", [2, 3]);
        let x = graph.reshape(x, [6]);
        graph.finish(x)
    };
    on_each(|_, device| {
        for graph in [broadcasts_and_transposes, residual_norm_in_place, a_copy] {
            for kernel in ["tuned", "unfused"] {
                let kernel = device.kernel(&KernelChoice::named(kernel, 1)).unwrap();
                let options = BenchOptions::default();
                let result = check_kernel(&Custom(graph), device, &*kernel, &options).unwrap();
                assert_eq!(result.status, Status::Ok, "{result}");
            }
        }
    });
}

#[test]
fn every_timing_mode_is_checked_warm_and_cold() {
    on_each(|name, device| {
        for timing in [Timing::Kernel, Timing::Dispatch, Timing::EndToEnd] {
            for (case, is_cold) in [("saxpy:n=1027", false), ("matmul:size=17", true)] {
                let options = BenchOptions::default().timing(timing).clear_cache(is_cold);
                let case: Case = case.parse().unwrap();
                let result = run_benchmark(&case, device, &options.warmup_runs(1).runs(3)).unwrap();
                let is_by_device = name == "metal" && timing == Timing::Kernel;
                assert_eq!(result.status, Status::Ok, "{result}");
                assert_eq!(result.clock, if is_by_device { Clock::Device } else { Clock::Host });
                assert!(result.median_ns > Some(0.0) && result.ceiling.is_some(), "{result:?}");
            }
        }
    });
}

/// MLX is lazy, and Metal records before it commits: either could leave calls out.
#[test]
fn every_call_of_a_long_batch_runs_inside_the_clock() {
    const CALLS: u64 = 70_000;
    on_each(|_, device| {
        let problem = "saxpy:n=1".parse::<Case>().unwrap().to_problem().unwrap();
        let tensors = [(); 2].map(|()| Binding::allocate(device, 4).unwrap());
        tensors.iter().for_each(|tensor| tensor.buffer.write(0, &1f32.to_le_bytes()).unwrap());
        let kernel = device.kernel(&KernelChoice::named("tuned", 1)).unwrap();
        let mut launch = kernel.prepare(device, &problem, &[tensors.to_vec()]).unwrap();
        let mut timer = device.timer();
        assert!(timer.time(&mut || launch.repeat(0, CALLS)).unwrap() > Some(0.0));
        // Nothing is left over for the next reading.
        assert_eq!(timer.time(&mut || Ok(())).unwrap().unwrap_or(0.0), 0.0);
        let mut out = [0; 4];
        tensors[1].buffer.read(0, &mut out).unwrap();
        assert_eq!(f32::from_le_bytes(out), 1.0 + 2.0 * CALLS as f32);
    });
}

#[test]
fn what_cannot_be_done_is_an_error_and_the_device_goes_on() {
    on_each(|name, device| {
        assert_eq!(device.allocate(1 << 50).err().unwrap().kind(), ErrorKind::Unsupported);
        let buffer = device.allocate(64).unwrap();
        assert_eq!(buffer.write(61, &[0; 4]).unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(buffer.write(60, &[0; 4]), Ok(()));
        let folder = Folder::new();
        folder.assert_exits(&format!("check gelu --device {name}:9"), 2, "there is no");
        folder.assert_exits(
            &format!("check gelu --device {name} --kernel blis"),
            2,
            "does not run",
        );
    });
}

#[test]
fn selftest_catches_every_planted_fault() {
    on_each(|name, _| {
        let words = format!("selftest --device {name} --cache warm --trials 1 --time 10ms");
        let report = Folder::new().stdout(&words);
        assert_eq!(report.matches("caught").count(), 7, "{report}");
    });
}

#[test]
fn every_probe_of_overhead_that_the_backend_has_is_right() {
    on_each(|name, _| {
        let sizes = "--elements 5003 --layers 3 --warmup 0 --runs 2";
        let record = Folder::new().record(&format!("overhead --device {name} {sizes}"));
        let others = record.results.iter().filter(|result| result.status != Status::Ok);
        let others: Vec<String> =
            others.map(|result| format!("{} {}", result.pattern, result.kernel)).collect();
        let lacking: &[&str] = match name {
            "metal" => &["graph_replay checked"],
            _ => &[
                "shader_compile checked",
                "shader_compile checked",
                "shader_compile checked",
                "encode unchecked",
                "encode raw",
                "graph_replay checked",
            ],
        };
        assert_eq!(others, lacking);
    });
}

#[test]
fn metal_files_run_and_their_mistakes_are_named() {
    on_each(|name, _| {
        if name != "metal" {
            return;
        }
        let folder = Folder::new();
        for (pattern, case) in [
            ("gelu", "gelu:n=2051"),
            ("attention_block", "attention_block:tokens=19,hidden=30,heads=3"),
            ("saxpy", "saxpy:n=1027"),
        ] {
            folder.stdout(&format!("new {pattern} {pattern}.metal"));
            let record = folder.record(&format!("run --kernel {pattern}.metal {case} --runs 3"));
            let result = &record.results[0];
            assert_eq!((result.status, result.clock), (Status::Ok, Clock::Device), "{result}");
        }
        let right = std::fs::read_to_string(folder.path("saxpy.metal")).unwrap();
        for (from, to, code, words) in [
            ("return;", "return missing;", 4, "bad.metal:"),
            ("f32:alpha", "n", 4, "is float and is given the i32 `n`"),
            ("block = [\"BLOCK\"]", "block = [99999]", 4, "threads in a group"),
            ("i >= n", "i >= n - 1", 3, "wrong"),
        ] {
            assert!(right.contains(from), "{from}");
            std::fs::write(folder.path("bad.metal"), right.replace(from, to)).unwrap();
            folder.assert_exits("check --kernel bad.metal saxpy:n=1027", code, words);
        }
    });
}

#[test]
fn devices_calls_metal_untested_and_says_what_is_wrong_with_mlx() {
    let folder = Folder::new();
    std::fs::write(folder.path("text"), "not a library").unwrap();
    let mut libraries = vec![("text", "cannot load mlx-c"), ("absent", "cannot load mlx-c")];
    let other = "/lib/x86_64-linux-gnu/libm.so.6";
    if std::fs::exists(other).unwrap() {
        libraries.push((other, "is not mlx-c 0.7"));
    } else {
        test_support::skip("libm", format!("the library that is not MLX should be at {other}"));
    }
    for (library, cause) in libraries {
        let output = folder.command("devices").env("KERNELMARK_MLX", library).output().unwrap();
        let listing = String::from_utf8(output.stdout).unwrap();
        let row = |name| listing.lines().find(|row| row.trim_start().starts_with(name)).unwrap();
        assert!(row("mlx").contains(cause) && listing.contains("install-mlx"), "{listing}");
        assert!(row("metal").contains("untested on hardware"), "{listing}");
    }
}
