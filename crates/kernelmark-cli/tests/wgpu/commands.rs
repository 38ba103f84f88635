//! The command line, with `--device wgpu`.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::{Own, assert_mentions};

/// A path that was right where the test was built, unless `variable` gives another.
fn path(variable: &str, built_in: &str) -> PathBuf {
    std::env::var_os(variable).map_or_else(|| built_in.into(), Into::into)
}

pub fn kernelmark(words: &str) -> Command {
    let mut command = Command::new(path("KERNELMARK_BIN", env!("CARGO_BIN_EXE_kernelmark")));
    command.args(words.split_whitespace());
    command
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success(), "{command:?} gave {status}\n{stdout}\n{stderr}");
    stdout
}

#[track_caller]
fn record(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.args(["--json", "-"]))).unwrap()
}

#[test]
fn the_onnx_cases_are_right_and_timed_by_the_device() {
    let Some(_own) = Own::open() else { return };
    let shared = path("KERNELMARK_SHARED", concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared"));
    let Ok(files) = shared.join("data/onnx").read_dir() else {
        return test_support::skip("onnx-cases", "they are not in ../shared/data/onnx");
    };
    let files: Vec<PathBuf> = files.map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let record = record(
            kernelmark("run --device wgpu --cache warm --warmup 1ms --runs 3 --tensors").arg(&file),
        );
        let result = &record["results"][0];
        assert_eq!(
            [&result["status"], &result["device"], &result["clock"]],
            ["ok", "wgpu", "device"],
            "{file:?}"
        );
        assert!(result["median_ns"].as_f64() > Some(0.0));
    }
}

#[test]
fn a_case_that_cannot_run_leaves_the_others_measured() {
    let Some(_own) = Own::open() else { return };
    let record = record(&mut kernelmark(
        "run gelu:n=99 matmul:size=1000000 gelu:n=100 --device wgpu --cache warm --runs 3",
    ));
    assert_eq!([0, 1, 2].map(|index| &record["results"][index]["status"]), ["ok", "skipped", "ok"]);
}

#[test]
fn the_built_in_kernels_have_no_hazard() {
    let Some(_own) = Own::open() else { return };
    let cases = "softmax:rows=7,cols=101 matmul_bias_relu:m=9,n=21,k=33 glu:n=99 \
        attention:heads=2,q_len=19,kv_len=19,dim=24,causal=1";
    let checked = stdout(&mut kernelmark(&format!("check {cases} --device wgpu --strict")));
    assert!(checked.contains("4 results: 4 ok"), "{checked}");
}

#[test]
fn check_times_nothing() {
    let Some(_own) = Own::open() else { return };
    let record = record(&mut kernelmark("check ffn:tokens=5,hidden=19,inner=71 --device wgpu"));
    assert_eq!(record["results"][0]["status"], "ok");
    assert!(record["results"][0]["median_ns"].is_null());
}

#[test]
fn compare_pairs_a_fused_kernel_with_its_parts() {
    let Some(_own) = Own::open() else { return };
    // A small case stays far below the ceiling, even one that was measured on a busy machine.
    let words = "compare unfused@wgpu tuned@wgpu saxpy:n=256 --cache warm --runs 8";
    let record = record(&mut kernelmark(words));
    let (comparison, results) = (&record["comparisons"][0], &record["results"]);
    assert!(comparison["pairs"] == 8 && comparison["speedup"].is_f64(), "{comparison}");
    assert_eq!([0, 1].map(|side| &results[side]["clock"]), ["device"; 2]);
    let shaders = |side: usize| results[side]["detail"].as_str().unwrap().split(" + ").count();
    assert_eq!(shaders(0), shaders(1) + 1, "{results}");
}

#[test]
fn peak_measures_arithmetic_and_bandwidth() {
    let Some(_own) = Own::open() else { return };
    let peak = &record(&mut kernelmark("peak --device wgpu"))["peaks"][0];
    let ceiling = &peak["ceilings"][0];
    for rate in ["flops_per_s", "bytes_per_s"] {
        assert!(ceiling[rate].as_f64() > Some(0.0), "{peak}");
    }
    assert_mentions(peak["rates"].as_array().unwrap().iter().map(Value::to_string), "DRAM copy");
}

#[test]
fn selftest_catches_every_planted_fault() {
    let Some(_own) = Own::open() else { return };
    let report = stdout(&mut kernelmark("selftest --device wgpu --trials 1 --time 10ms"));
    assert_mentions([&report], "device clock");
    assert_eq!(report.matches("caught").count(), 7, "{report}");
}

#[test]
fn a_software_adapter_is_marked_and_runs_only_when_named() {
    let Some(own) = Own::open() else { return };
    let info = own.device.adapter_info();
    let listing = stdout(&mut kernelmark("devices"));
    let row = listing
        .lines()
        .find(|row| row.trim_start().starts_with("wgpu") && row.contains(&info.name));
    let is_software = info.device_type == kernelmark::wgpu_31::wgpu::DeviceType::Cpu;
    assert_eq!(row.expect(&listing).contains("software"), is_software);
    if is_software {
        let record = record(&mut kernelmark("check gelu:n=99"));
        assert!(
            record["results"].as_array().unwrap().iter().all(|result| result["device"] != "wgpu")
        );
    }
}

#[test]
fn with_no_adapter_devices_says_why_and_a_run_is_skipped() {
    // This build has no OpenGL, so that is a machine with no adapter.
    let listing = stdout(kernelmark("devices").env("WGPU_BACKEND", "gl"));
    assert_mentions([&listing], "missing: wgpu found no");
    assert_mentions([&listing], "help: WGPU_BACKEND is set");
    let record =
        record(kernelmark("check gelu:n=99 --device cpu --device wgpu").env("WGPU_BACKEND", "gl"));
    assert_eq!([0, 1].map(|index| &record["results"][index]["status"]), ["ok", "skipped"]);
}
