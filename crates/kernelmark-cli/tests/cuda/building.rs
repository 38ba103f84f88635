//! `build`, with NVIDIA's real compilers and no device.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

const CUB: &str = include_str!("../kernels/hosted/softmax_cub.cu");
const TENSOR_MAP: &str = include_str!("../kernels/hosted/saxpy_tensor_map.cu");
const CONSTANT: &str = include_str!("../kernels/hosted/gemv_constant.cu");

/// The exit code and the output of building `text`, or `None` if there is no nvcc.
fn build(text: &str, options: &[&str]) -> Option<(i32, String)> {
    let Some(toolkits) = std::env::var_os("KERNELMARK_TOOLKITS").map(PathBuf::from) else {
        test_support::skip("nvcc", "KERNELMARK_TOOLKITS is not set");
        return None;
    };
    let folder = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
    fs::write(folder.path().join("k.cu"), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernelmark"));
    command.current_dir(&folder).env("KERNELMARK_CACHE", folder.path());
    let output = command
        .env("PYTHONPATH", toolkits.join("pip"))
        .args(["build", "k.cu"])
        .args(options)
        .output()
        .unwrap();
    Some((
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    ))
}

#[test]
fn cub_and_a_tensor_map_build_and_a_typo_in_either_is_shown_at_its_line() {
    for (text, kernel, right, typo) in [
        (CUB, "cub::", "Sum(storage,", "Sum(storrage,"),
        (TENSOR_MAP, "add_tile: ", "job.alpha * tile", "job.alpha * tilde"),
    ] {
        let Some((code, output)) = build(text, &[]) else { return };
        let has_usage =
            |line: &str| line.contains(kernel) && line.contains(" registers, no spills, ");
        assert!(
            code == 0 && output.contains("for sm_90a") && output.lines().any(has_usage),
            "{output}"
        );
        let line = 1 + text.lines().position(|line| line.contains(right)).unwrap();
        let (code, output) = build(&text.replace(right, typo), &[]).unwrap();
        assert!(
            code == 4 && output.contains(&format!("k.cu({line}): error: identifier")),
            "{output}"
        );
    }
}

#[test]
fn nvcc_takes_over_where_host_code_cannot_be_left_out() {
    let with_host_code =
        format!("{CONSTANT}#include <map>\nstd::map<int, cudaStream_t> streams;\n");
    for (text, compiler) in [(CONSTANT, "with NVRTC"), (&with_host_code, "with nvcc")] {
        let Some((code, output)) = build(text, &["--arch", "sm_80"]) else { return };
        assert!(code == 0 && output.contains(compiler) && output.contains("  gemv: "), "{output}");
    }
}

#[test]
fn spills_are_shown_and_an_architecture_is_checked() {
    let spilling =
        CONSTANT.replace("// block", "// flags = ['--maxrregcount=16']\n// block").replace(
            "float sum = 0;",
            "float held[64], sum = 0;
        _Pragma(\"unroll\") for (int i = 0; i < 64; i++) held[i] = job.b[i * col];
        __syncthreads();
        _Pragma(\"unroll\") for (int i = 0; i < 64; i++) sum += held[i] * job.out[i];",
        );
    let Some((code, output)) = build(&spilling, &[]) else { return };
    assert!(code == 0 && output.contains(" bytes spilled in each thread"), "{output}");
    let (code, output) = build(CONSTANT, &["--arch", "h100"]).unwrap();
    assert!(code == 2 && output.contains("`h100` is not a GPU's architecture"), "{output}");
}
